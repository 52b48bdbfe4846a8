use std::collections::HashSet;

use super::{array, assert_near, assert_refused, call, seeded, values};

const PIXELS: [f64; 9] = [10.0, 100.0, 200.0, 250.0, 30.0, 90.0, 5.0, 5.0, 5.0];

#[test]
fn flips_keep_the_middle_of_an_odd_side() {
    let reversed = [&PIXELS[6..], &PIXELS[3..6], &PIXELS[..3]].concat();
    assert_eq!(values(&call("_image_flip_left_right", "", &[&array(&[1, 3, 3], &PIXELS)])), reversed);
    assert_eq!(values(&call("_image_flip_top_bottom", "", &[&array(&[3, 1, 3], &PIXELS)])), reversed);
}

#[test]
fn a_random_flip_happens_half_of_the_time() {
    let _generator = seeded(1);
    let square = array(&[2, 2, 1], &[0.0, 1.0, 2.0, 3.0]);
    for (name, flipped) in [("left_right", [1.0, 0.0, 3.0, 2.0]), ("top_bottom", [2.0, 3.0, 0.0, 1.0])] {
        let results: Vec<_> =
            (0..400).map(|_| values(&call(&format!("_image_random_flip_{name}"), "", &[&square]))).collect();
        let count = |wanted: &[f64]| results.iter().filter(|result| *result == wanted).count();
        assert!((150..=250).contains(&count(&flipped)) && count(&flipped) + count(&values(&square)) == 400);
    }
}

#[test]
fn no_saturation_leaves_the_grey_of_all_three_channels() {
    let _generator = seeded(2);
    let grey = call("_image_random_saturation", "min_factor=0 max_factor=0", &[&array(&[1, 3, 3], &PIXELS)]);
    assert_near(&values(&grey), &[[84.49; 3], [102.62; 3], [5.0; 3]].concat(), 1e-3, "grey");
}

#[test]
fn jitter_stays_within_its_amounts() {
    let _generator = seeded(3);
    let picture = array(&[1, 3, 3], &PIXELS);
    let jittered = |brightness: f64| {
        let attrs = format!("brightness={brightness} contrast=0 saturation=0 hue=0");
        values(&call("_image_random_color_jitter", &attrs, &[&picture]))
    };
    assert_eq!(jittered(0.0), PIXELS);
    let factors: HashSet<_> = (0..300).map(|_| (jittered(0.25)[1] / 10.0).round() as i32).collect();
    assert_eq!(factors, (8..=12).collect());
}

#[test]
fn a_border_wider_than_the_picture_keeps_folding() {
    let row = array(&[1, 3, 1], &[1.0, 2.0, 3.0]);
    let bordered = |kind| {
        values(&call("_cvcopyMakeBorder", &format!("top=0 bot=0 left=5 right=0 type={kind}"), &[&row]))
    };
    assert_eq!(bordered(2)[..5], [2.0, 3.0, 3.0, 2.0, 1.0]);
    assert_eq!(bordered(3)[..5], [2.0, 3.0, 1.0, 2.0, 3.0]);
    assert_eq!(bordered(4)[..5], [2.0, 1.0, 2.0, 3.0, 2.0]);
}

#[test]
fn bad_values_are_named() {
    let picture = array(&[1, 3, 3], &PIXELS);
    assert_refused("_cvimresize", "w=2 h=2 interp=9", &[&picture], "interp is 9");
    assert_refused("_cvimresize", "w=0 h=2", &[&picture], "0x2");
    assert_refused("_cvimresize", "w=2000000000 h=2000000000", &[&picture], "overflows");
    assert_refused("_image_normalize", "mean=(1,2)", &[&array(&[3, 3, 1], &PIXELS)], "mean is (1,2)");
    assert_refused("_cvimread", "filename=absent/phöto.jpg", &[], "absent/phöto.jpg");
}
