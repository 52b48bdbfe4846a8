use remx::image::{ChannelOrder, DecodeOptions, Photo, PixelFormat, Size};

use super::{SIZE, assert_unreadable, assert_within, decode, fixture, pixels_of};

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
fn every_exif_orientation_is_applied() {
    let others = ["exif-6.tiff", "exif-6.webp"].map(String::from);
    for name in (2..=8).map(|tag| format!("exif-{tag}.png")).chain(others) {
        assert_within(0, &decode(&fixture(&name)).expect(&name), clean().as_flattened(), &name);
    }
}

fn exif_segment(tag: u16, kind: u8, value: u8) -> Vec<u8> {
    let entry = [&tag.to_le_bytes()[..], &[kind, 0, 1, 0, 0, 0, value, 0, 0, 0]].concat();
    [b"\xff\xe1\0\x22Exif\0\0II*\0\x08\0\0\0\x01\0", &entry[..], &[0; 4]].concat()
}

#[test]
fn the_first_exif_segment_turns_a_jpeg_and_for_mxnet_only_if_it_leads() {
    let plain = fixture("clean.jpg");
    let (jfif, rest) = plain[2..].split_at(18);
    let (short, long) = (exif_segment(274, 3, 6), exif_segment(274, 4, 6));
    let (upright, silent) = (exif_segment(274, 3, 1), exif_segment(296, 3, 2));
    let cases: [([&[u8]; 2], [bool; 2]); 6] = [
        ([&short, jfif], [true, true]),
        ([&long, jfif], [true, true]),
        ([jfif, &short], [true, false]),
        ([&short, &silent], [true, true]),
        ([&silent, &short], [false, false]),
        ([&upright, &short], [false, false]),
    ];
    for (index, ([first, second], expected)) in cases.into_iter().enumerate() {
        let bytes = [&plain[..2], first, second, rest].concat();
        let open = |upright| Photo::open(&bytes, DecodeOptions { upright, ..Default::default() }).unwrap();
        assert_eq!([true, false].map(|upright| open(upright).size() != SIZE), expected, "case {index}");
    }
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
    assert_unreadable(decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"), "HEIC is not supported");
    assert_unreadable(decode(b"\0\0\0\x18ftypmif1\0\0\0\0miafavif"), "AVIF is not supported");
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
