//! Decoding and resizing, against what Pillow and OpenCV made in `make_fixtures.py` and `make_codings.py`.

mod codings;
mod decoding;
mod resizing;

use remx::image::{ChannelOrder, DecodeOptions, Photo, Size};
use remx::{ErrorKind, Result};

/// The size of every fixture when it is upright.
const SIZE: Size = Size { width: 20, height: 12 };

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/engine/photos/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).expect(name)
}

fn pixels_of(photo: Photo, order: ChannelOrder) -> Result<Vec<u8>> {
    let mut pixels = vec![0; photo.size().values(order.channels())?];
    photo.write_pixels(order, &mut pixels)?;
    Ok(pixels)
}

fn decode(bytes: &[u8]) -> Result<Vec<u8>> {
    pixels_of(Photo::open(bytes, DecodeOptions::default())?, ChannelOrder::Rgb)
}

#[track_caller]
fn assert_unreadable<T>(result: Result<T>, wording: &str) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), ErrorKind::UnreadablePhoto);
    assert!(error.to_string().contains(wording), "{error}");
}

#[track_caller]
fn assert_within<T: Copy + Into<f32>>(levels: u8, actual: &[T], expected: &[u8], what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let errors = actual.iter().zip(expected).map(|(&a, &b)| (a.into() - f32::from(b)).abs());
    let worst = errors.max_by(f32::total_cmp).unwrap();
    assert!(worst <= f32::from(levels), "{what} is off by {worst}");
}
