//! Every coding of every format, whole and damaged.

use remx::ErrorKind;
use remx::image::{ChannelOrder, DecodeOptions, Photo};

use super::{assert_unreadable, assert_within, decode, fixture, pixels_of};

struct Coding {
    name: String,
    bytes: Vec<u8>,
    /// The pixels that the reference library reads, and how many levels ours may differ.
    expected: Vec<u8>,
    levels: u8,
}

fn codings() -> Vec<Coding> {
    let (index, pixels) =
        (String::from_utf8(fixture("codings/index.txt")).unwrap(), fixture("codings/pixels.rgb"));
    let pictures: Vec<&[u8]> = pixels.chunks(19 * 18 * 3).collect();
    let coding = |line: &str| {
        let [name, picture, levels] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        Coding {
            name: name.to_owned(),
            bytes: fixture(&format!("codings/{name}")),
            expected: pictures[picture.parse::<usize>().unwrap()].to_vec(),
            levels: levels.parse().unwrap(),
        }
    };
    index.lines().map(coding).collect()
}

fn jpegs() -> impl Iterator<Item = Coding> {
    codings().into_iter().filter(|coding| coding.name.ends_with(".jpg"))
}

#[test]
fn each_gives_the_pixels_of_its_reference() {
    for Coding { name, bytes, expected, levels } in codings() {
        assert_within(levels, &decode(&bytes).expect(&name), &expected, &name);
    }
}

#[test]
fn a_jpeg_needs_no_end_marker_and_may_have_a_trailer() {
    for Coding { name, bytes, expected, levels } in jpegs() {
        let open = &bytes[..bytes.len() - 2];
        for end in
            [&b""[..], b"\xff", b"\0\0\0\0a maker's trailer", b"\xff\xd9a motion photo's \xff\xda video"]
        {
            assert_within(levels, &decode(&[open, end].concat()).expect(&name), &expected, &name);
        }
    }
}

/// Arithmetic coding may leave out any number of final zeros, so a cut before a marker does not show.
#[test]
fn an_end_marker_does_not_make_a_cut_jpeg_whole() {
    for Coding { bytes, .. } in jpegs().filter(|coding| !coding.name.contains("arithmetic")) {
        assert_unreadable(decode(&[&bytes[..bytes.len() - 5], b"\xff\xd9"].concat()), "truncated");
    }
}

#[test]
fn a_cut_file_is_unreadable_unless_all_its_pixels_are_there() {
    for Coding { name, bytes, .. } in codings().into_iter().filter(|it| it.name != "exif-after-pixels.png") {
        let whole = decode(&bytes).unwrap();
        // Arithmetic coding cut within its last blocks is valid coding of other values.
        let unclear = if name.contains("arithmetic") { 8 } else { 0 };
        for len in 0..bytes.len() - unclear {
            match decode(&bytes[..len]) {
                Ok(pixels) => assert!(pixels == whole, "{name} cut to {len} of {} bytes", bytes.len()),
                Err(error) => assert_eq!(error.kind(), ErrorKind::UnreadablePhoto, "{name}: {error}"),
            }
        }
    }
}

#[test]
fn an_altered_file_is_read_or_refused_without_a_panic() {
    let options = DecodeOptions { max_pixels: 10_000, upright: true };
    for Coding { name, bytes, .. } in codings() {
        for (at, mask) in (0..bytes.len().min(400)).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
            let mut altered = bytes.clone();
            altered[at] ^= mask;
            if let Err(error) = Photo::open(&altered, options).and_then(|it| pixels_of(it, ChannelOrder::Rgb))
            {
                assert_eq!(error.kind(), ErrorKind::UnreadablePhoto, "{name} at {at}: {error}");
                assert!(!error.to_string().contains("the decoder failed"), "{name} at {at}: {error}");
            }
        }
    }
}
