use remx::image::{
    ChannelOrder, DecodeOptions, Filter, Fit, Layout, Photo, PixelFormat, Placement, Preprocess, Size, resize,
};

use super::{SIZE, assert_within, decode, fixture};

const REFERENCE_SIZES: [(usize, usize); 4] = [(7, 5), (10, 6), (31, 17), (9, 20)];

fn tensor(photo: Photo, preprocess: Preprocess, (width, height): (usize, usize)) -> (Vec<f32>, Placement) {
    let mut values = vec![f32::NAN; width * height * preprocess.order.channels()];
    let placement = photo.write_tensor(&preprocess, Size { width, height }, &mut values).unwrap();
    (values, placement)
}

fn row_of(pixels: &[u8], format: PixelFormat) -> Photo<'_> {
    Photo::from_pixels(pixels, Size { width: pixels.len() / format.channels(), height: 1 }, format).unwrap()
}

#[test]
fn filters_are_within_one_level_of_opencv_and_pillow() {
    let noise = fixture("noise.png");
    let photo = Photo::open(&noise, DecodeOptions::default()).unwrap();
    for (filter, reference) in [
        (Filter::Nearest, "opencv-nearest.rgb"),
        (Filter::Linear, "opencv-linear.rgb"),
        (Filter::Cubic, "opencv-cubic.rgb"),
        (Filter::Area, "opencv-area.rgb"),
        (Filter::Lanczos, "opencv-lanczos4.rgb"),
        (Filter::Antialiased, "pillow-bilinear.rgb"),
    ] {
        let preprocess = Preprocess { filter, layout: Layout::Nhwc, ..Default::default() };
        let actual = REFERENCE_SIZES.map(|size| tensor(photo, preprocess, size).0).concat();
        assert_within(1, &actual, &fixture(reference), reference);
    }
}

#[test]
fn antialiasing_rounds_where_pillow_does() {
    let noise = fixture("noise.png");
    let photo = Photo::open(&noise, DecodeOptions::default()).unwrap();
    let preprocess = Preprocess { filter: Filter::Antialiased, layout: Layout::Nhwc, ..Default::default() };
    let actual = REFERENCE_SIZES.map(|size| tensor(photo, preprocess, size).0).concat();
    let expected = fixture("pillow-bilinear.rgb");
    // Only exact ties may fall the other way.
    let differing =
        actual.iter().zip(&expected).filter(|&(&ours, &pillows)| ours != f32::from(pillows)).count();
    assert!(differing * 50 < expected.len(), "{differing} of {} values differ", expected.len());
}

#[test]
fn nearest_centre_picks_the_pixel_under_each_centre() {
    let ramp: Vec<u8> = (0..37).collect();
    let preprocess =
        Preprocess { filter: Filter::NearestCentre, order: ChannelOrder::Grey, ..Default::default() };
    for width in 1..80 {
        let expected: Vec<u8> = (0..width).map(|x| ((x as f64 + 0.5) * 37.0 / width as f64) as u8).collect();
        assert_within(
            0,
            &tensor(row_of(&ramp, PixelFormat::Grey), preprocess, (width, 1)).0,
            &expected,
            "ramp",
        );
    }
}

#[test]
fn each_picture_of_a_batch_is_resized_alone() {
    let pictures = ["noise.png", "clean.png"].map(|name| decode(&fixture(name)).unwrap());
    let resized = |input: &[u8]| {
        let mut output = vec![0; input.len() / 240 * 35];
        resize(input, SIZE, 3, Filter::Cubic, Size { width: 7, height: 5 }, &mut output).unwrap();
        output
    };
    assert_eq!(resized(&pictures.concat()), [resized(&pictures[0]), resized(&pictures[1])].concat());
}

#[test]
fn mean_and_std_follow_their_colours_in_every_order_and_layout() {
    let photo = row_of(&[30, 20, 10, 60, 40, 20], PixelFormat::Bgr);
    let values = |order, layout| {
        let (mean, std) = ([10.0, 0.0, 20.0], [1.0, 2.0, 5.0]);
        tensor(photo, Preprocess { mean, std, order, layout, ..Default::default() }, (2, 1)).0
    };
    assert_eq!(values(ChannelOrder::Rgb, Layout::Nchw), [0.0, 10.0, 10.0, 20.0, 2.0, 8.0]);
    assert_eq!(values(ChannelOrder::Bgr, Layout::Nchw), [2.0, 8.0, 10.0, 20.0, 0.0, 10.0]);
    assert_eq!(values(ChannelOrder::Bgr, Layout::Nhwc), [2.0, 10.0, 0.0, 8.0, 20.0, 10.0]);
    assert_eq!(values(ChannelOrder::Grey, Layout::Nchw), [8.0, 26.0]);
}

#[test]
fn a_letterbox_centres_the_photo_and_says_where() {
    let preprocess = Preprocess { fit: Fit::Letterbox, order: ChannelOrder::Grey, ..Default::default() };
    let photo = row_of(&[9; 4], PixelFormat::Grey);
    let (values, placement) = tensor(photo, preprocess, (4, 4));
    assert_eq!(values, [[0.0; 4], [9.0; 4], [0.0; 4], [0.0; 4]].concat());
    assert_eq!(placement, Placement { left: 0.0, top: 0.25, width: 1.0, height: 0.25 });
    assert_eq!(tensor(photo, preprocess, (8, 1)).0, [0.0, 0.0, 9.0, 9.0, 9.0, 9.0, 0.0, 0.0]);
}

#[test]
fn a_rotated_photo_gives_the_upright_ones_tensor() {
    let letterboxed = |name: &str| {
        let bytes = fixture(name);
        let preprocess = Preprocess { fit: Fit::Letterbox, ..Default::default() };
        tensor(Photo::open(&bytes, DecodeOptions::default()).unwrap(), preprocess, (10, 14))
    };
    for tag in 2..=8 {
        assert_eq!(letterboxed(&format!("exif-{tag}.png")), letterboxed("clean.png"), "orientation {tag}");
    }
}
