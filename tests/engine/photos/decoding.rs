use image::codecs::jpeg::JpegEncoder;
use remx::ErrorKind;
use remx::image::{ChannelOrder, DecodeOptions, Photo, PixelFormat, Size};

use super::{SIZE, assert_within, decode, fixture, pixels_of};

const ONE_OF_EACH_KIND: [&str; 9] = [
    "clean.jpg",
    "progressive.jpg",
    "clean.png",
    "palette.gif",
    "clean.bmp",
    "clean.webp",
    "lossy.webp",
    "clean.tiff",
    "palette.tiff",
];

fn clean() -> Vec<[u8; 3]> {
    (0..12).flat_map(|y| (0..20).map(move |x| [40 + 9 * x, 220 - 15 * y, 30 + 4 * x + 6 * y])).collect()
}

fn clean_grey() -> Vec<u8> {
    let luma = |[r, g, b]: [f32; 3]| (0.299 * r + 0.587 * g + 0.114 * b).round() as u8;
    clean().into_iter().map(|rgb| luma(rgb.map(f32::from))).collect()
}

#[track_caller]
fn assert_unreadable<T>(result: remx::Result<T>, wording: &str) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), ErrorKind::UnreadablePhoto);
    assert!(error.to_string().contains(wording), "{error}");
}

#[test]
fn lossless_encodings_give_the_clean_pixels() {
    for (kind, suffixes) in [
        ("clean", "png bmp tiff webp"),
        ("alpha", "png bmp tiff webp"),
        ("palette", "png bmp tiff gif"),
        ("16-bit", "png tiff"),
        ("cmyk", "tiff"),
        ("big", "tiff"),
    ] {
        for name in suffixes.split(' ').map(|suffix| format!("{kind}.{suffix}")) {
            assert_within(0, &decode(&fixture(&name)).expect(&name), clean().as_flattened(), &name);
        }
    }
}

#[test]
fn lossy_encodings_come_close_to_the_clean_pixels() {
    for name in ["clean.jpg", "progressive.jpg", "cmyk.jpg", "exif-6.jpg", "jpeg.tiff"] {
        assert_within(4, &decode(&fixture(name)).expect(name), clean().as_flattened(), name);
    }
    // Lossy WebP always halves the colour resolution.
    assert_within(12, &decode(&fixture("lossy.webp")).unwrap(), clean().as_flattened(), "lossy.webp");
}

#[test]
fn grey_encodings_fill_all_three_channels() {
    let expected: Vec<u8> = clean_grey().into_iter().flat_map(|level| [level; 3]).collect();
    for name in "grey.png grey.bmp grey.tiff grey.gif grey.jpg grey-alpha.png grey-alpha.tiff".split(' ') {
        assert_within(1, &decode(&fixture(name)).expect(name), &expected, name);
    }
}

#[test]
fn decodes_to_bgr_and_to_grey() {
    let bgr: Vec<u8> = clean().into_iter().flat_map(|[r, g, b]| [b, g, r]).collect();
    for (name, levels) in [("clean.png", 1), ("clean.jpg", 4)] {
        let bytes = fixture(name);
        let photo = Photo::open(&bytes, DecodeOptions::default()).unwrap();
        assert_within(levels, &pixels_of(photo, ChannelOrder::Bgr).unwrap(), &bgr, name);
        assert_within(levels, &pixels_of(photo, ChannelOrder::Grey).unwrap(), &clean_grey(), name);
    }
}

#[test]
fn exif_orientation_is_applied_unless_switched_off() {
    let others = ["exif-6.tiff", "exif-6.webp"].map(String::from);
    for name in (2..=8).map(|tag| format!("exif-{tag}.png")).chain(others) {
        assert_within(0, &decode(&fixture(&name)).expect(&name), clean().as_flattened(), &name);
    }
    let bytes = fixture("exif-6.jpg");
    let size = |upright| Photo::open(&bytes, DecodeOptions { upright, ..Default::default() }).unwrap().size();
    assert_eq!((size(true), size(false)), (SIZE, Size { width: 12, height: 20 }));
}

#[test]
fn raw_pixels_must_fill_their_size() {
    let bgra: Vec<u8> = clean().into_iter().flat_map(|[r, g, b]| [b, g, r, 7]).collect();
    let photo = Photo::from_pixels(&bgra, SIZE, PixelFormat::Bgra).unwrap();
    assert_eq!(pixels_of(photo, ChannelOrder::Rgb).unwrap(), clean().as_flattened());
    assert_unreadable(Photo::from_pixels(&bgra, SIZE, PixelFormat::Bgr), "960 bytes are not 20x12");
    assert_unreadable(Photo::from_pixels(&[], Size { width: 0, height: 3 }, PixelFormat::Grey), "no pixels");
}

#[test]
fn empty_and_foreign_files_are_unreadable() {
    assert_unreadable(decode(b""), "empty");
    assert_unreadable(decode(b"<html>not found</html>"), "not a JPEG, PNG");
}

#[test]
fn a_truncated_file_is_unreadable_unless_all_its_pixels_are_there() {
    for name in ONE_OF_EACH_KIND {
        let bytes = fixture(name);
        let whole = decode(&bytes).unwrap();
        for len in 0..bytes.len() {
            match decode(&bytes[..len]) {
                Ok(pixels) => assert!(pixels == whole, "{name} cut to {len} of {} bytes", bytes.len()),
                Err(error) => assert_eq!(error.kind(), ErrorKind::UnreadablePhoto, "{name}: {error}"),
            }
        }
    }
}

#[test]
fn a_jpeg_cut_in_half_is_unreadable_but_trailing_data_is_harmless() {
    let noise: Vec<u8> = (0..96 * 96 * 3u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut bytes = Vec::new();
    JpegEncoder::new(&mut bytes).encode(&noise, 96, 96, image::ExtendedColorType::Rgb8).unwrap();
    assert_unreadable(decode(&bytes[..bytes.len() / 2]), "truncated");
    assert_eq!(decode(&[&bytes[..], b"a motion photo's video"].concat()).unwrap(), decode(&bytes).unwrap());
}

#[test]
fn an_altered_file_never_panics() {
    let options = DecodeOptions { max_pixels: 10_000, upright: true };
    for name in ONE_OF_EACH_KIND {
        let bytes = fixture(name);
        for (at, mask) in (0..bytes.len().min(400)).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
            let mut altered = bytes.clone();
            altered[at] ^= mask;
            if let Err(error) = Photo::open(&altered, options).and_then(|it| pixels_of(it, ChannelOrder::Rgb))
            {
                assert_eq!(error.kind(), ErrorKind::UnreadablePhoto, "{name} at {at}: {error}");
            }
        }
    }
}

#[test]
fn the_pixel_limit_is_checked_from_the_header() {
    for name in ONE_OF_EACH_KIND {
        let bytes = fixture(name);
        let open = |max_pixels| Photo::open(&bytes, DecodeOptions { max_pixels, upright: true });
        assert_eq!(open(240).unwrap().size(), SIZE);
        assert_unreadable(open(239), "20x12, which is over the limit of 239");
    }
    let mut huge = fixture("clean.jpg");
    let frame = huge.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    huge[frame + 5..frame + 9].fill(0xee);
    assert_unreadable(Photo::open(&huge, DecodeOptions::default()), "limit of 200000000");
}
