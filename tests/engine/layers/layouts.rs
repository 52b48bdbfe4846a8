use std::sync::Arc;

use remx::ops::Op;
use remx::ops::nn::*;
use remx::ops::tensor::{Border, Pad};

use super::{Grid, trials};

#[test]
fn channels_last_forms_agree_with_channels_first() {
    for mut trial in trials(6) {
        let (channels, layout) = (trial.pick(&[4, 12, 76]), Channels::First);
        let [data, each, filter] =
            [&[2, channels, 5, 4][..], &[channels], &[channels, 1, 4, 4]].map(|shape| trial.grid(shape));
        let regions =
            Grid { shape: vec![2, 5], values: vec![1.0, 0.5, 1.0, 3.0, 4.5, 0.0, -2.0, -1.0, 9.0, 2.0] };
        let conv = Conv {
            sliding: Sliding::new(&[4, 4], &[2, 2], &[], &[Padding::Fixed([1, 2]); 2]).unwrap(),
            groups: channels,
            layout,
        };
        let pool =
            |windows| Arc::new(Pool { pooling: Pooling::Average { counts_padding: false }, windows, layout });
        let normalise = |over, by| Arc::new(Normalise { over, by, epsilon: 1e-3 });
        let resize = |size, interpolation| Arc::new(Resize::planar(size, interpolation, Alignment::Edges));
        let align = RoiAlign {
            size: [2, 2],
            scale: 0.5,
            samples: 0,
            is_aligned: false,
            is_position_sensitive: false,
            layout,
        };
        let widths = [[0, 0], [0, 0], [1, 2], [3, 0]].into();
        let cases: Vec<(Op, Vec<&Grid>)> = vec![
            (Arc::new(conv), vec![&filter, &each]),
            (Arc::new(ConvTranspose { conv, extension: [1, 0, 0] }), vec![&filter]),
            (resize([10, 8], Interpolation::Nearest(Nearest::HalfUp)), vec![]),
            (resize([7, 3], Interpolation::Linear), vec![]),
            (resize([3, 9], Interpolation::Cubic(-0.75)), vec![]),
            (pool(Windows::Adaptive([3, 2])), vec![]),
            (pool(Windows::Whole), vec![]),
            (pool(Windows::Sliding(conv.sliding, Rounding::UpInside)), vec![]),
            (Arc::new(align), vec![&regions]),
            (Arc::new(RoiAlign { is_position_sensitive: true, ..align }), vec![&regions]),
            (Arc::new(Pad { widths, border: Border::Reflect }), vec![]),
            (Arc::new(LocalResponse { size: 4, alpha: 0.5, beta: 0.75, offset: 2.0, layout }), vec![]),
            (normalise(Over::Axis(1), Spread::Length), vec![]),
            (normalise(Over::Planes(layout), Spread::Deviation), vec![&each, &each]),
            (Arc::new(PRelu { axis: 1 }), vec![&each]),
            (Arc::new(Softmax::along(1)), vec![]),
        ];
        for (operator, others) in cases {
            let wanted = trial.run_core(&operator, &[&[&data], &others[..]].concat()).channels_last();
            let (twin, moved) = (operator.channels_last(4).unwrap().operator, data.channels_last());
            let got = trial.run_core(&twin, &[&[&moved], &others[..]].concat());
            trial.assert_close(&format!("{:?}", twin.as_core().unwrap()), &got, &wanted);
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
