use super::{Grid, trials};

#[test]
fn channels_last_forms_agree_with_channels_first() {
    for mut trial in trials(6) {
        let channels = trial.pick(&[4, 12, 76]);
        let [data, filter] = [&[2, channels, 5, 4][..], &[channels, 1, 4, 4]].map(|shape| trial.grid(shape));
        let regions =
            Grid { shape: vec![2, 5], values: vec![1.0, 0.5, 1.0, 3.0, 4.5, 0.0, -2.0, -1.0, 9.0, 2.0] };
        for (name, attrs, extra) in [
            ("UpSampling", "scale=2 sample_type=nearest", None),
            ("UpSampling", "scale=2 sample_type=bilinear", Some(&filter)),
            ("_contrib_BilinearResize2D", "height=7 width=3 align_corners=False", None),
            ("_contrib_AdaptiveAvgPooling2D", "output_size=(3,2)", None),
            ("_contrib_AdaptiveAvgPooling2D", "output_size=1", None),
            ("_contrib_ROIAlign", "pooled_size=(2,3) spatial_scale=1", Some(&regions)),
            (
                "_contrib_ROIAlign",
                "pooled_size=(2,2) spatial_scale=0.5 position_sensitive=True",
                Some(&regions),
            ),
            ("LRN", "nsize=5 alpha=0.5", None),
            ("L2Normalization", "mode=channel", None),
            ("L2Normalization", "mode=spatial", None),
        ] {
            let wanted =
                trial.try_run(name, attrs, &Vec::from_iter([&data].into_iter().chain(extra))).unwrap();
            let moved = data.channels_last();
            let inputs = Vec::from_iter([&moved].into_iter().chain(extra));
            trial.check(name, &format!("{attrs} layout=NHWC"), &inputs, &[&wanted[0].channels_last()]);
        }
    }
}

#[test]
fn softmax_is_the_same_along_any_axis() {
    for mut trial in trials(24) {
        let shape = [2, trial.pick(&[1, 2, 21]), trial.pick(&[1, 5, 40, 300])];
        let data = trial.grid(&shape);
        let weight = |index: &[usize]| (data.at(index) * 4.0).exp();
        let wanted = Grid::from_fn(&shape, |index| {
            weight(index) / (0..shape[1]).map(|class| weight(&[index[0], class, index[2]])).sum::<f64>()
        });
        trial.check("softmax", "axis=1 temperature=0.25", &[&data], &[&wanted]);
        trial.check("softmax", "temperature=0.25", &[&data.channels_last()], &[&wanted.channels_last()]);
    }
}
