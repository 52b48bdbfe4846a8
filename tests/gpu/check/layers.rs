//! Forms of the core layers that no MXNet operator lowers to.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::graph::Call;
use remx::ops::Op;
use remx::ops::nn::*;
use remx::tensor::{Array, Tensor};

use crate::support::compare;
use crate::{Gpu, context, fallbacks};

type Case = (Op, &'static [&'static [usize]]);

fn cases() -> Vec<Case> {
    let (layout, same) = (Channels::First, Padding::Same { stride: 2, odd_one_first: false });
    let sliding = Sliding::new(&[3, 2], &[2, 1], &[], &[same, Padding::Fixed([1, 0])]).unwrap();
    let conv = Conv { sliding, groups: 1, layout };
    let cropping = Conv { sliding: sliding.with_padding(&[Padding::Fixed([0, 2]); 2]).unwrap(), ..conv };
    let (pooling, windows) =
        (Pooling::Average { counts_padding: true }, Windows::Sliding(sliding, Rounding::Down));
    let attention = Attention { scale: 0.5, causal: None, interleaves_heads: false };
    let normalise = |over, by| Arc::new(Normalise { over, by, epsilon: 1e-3 });
    vec![
        (Arc::new(conv), &[&[2, 3, 6, 5], &[4, 3, 3, 2], &[4]]),
        (Arc::new(Conv { layout: Channels::Last, ..conv }), &[&[2, 6, 5, 3], &[4, 3, 3, 2], &[4]]),
        (
            Arc::new(ConvTranspose { conv: cropping, extension: [1, 0, 0] }),
            &[&[2, 3, 4, 5], &[3, 2, 3, 2], &[2]],
        ),
        (Arc::new(Conv { groups: 4, layout: Channels::Last, ..conv }), &[&[2, 6, 5, 4], &[4, 1, 3, 2], &[4]]),
        (
            Arc::new(ConvTranspose {
                conv: Conv { groups: 2, layout: Channels::Last, ..cropping },
                extension: [0, 2, 0],
            }),
            &[&[2, 4, 5, 4], &[4, 3, 3, 2], &[6]],
        ),
        (Arc::new(Pool { pooling, windows, layout }), &[&[2, 3, 6, 5]]),
        (Arc::new(attention), &[&[2, 4, 5, 3], &[2, 2, 19, 3], &[2, 2, 19, 6], &[2, 1, 1, 19]]),
        (
            Arc::new(Attention { causal: Some(1), interleaves_heads: true, ..attention }),
            &[&[2, 5, 4, 3], &[2, 7, 2, 3], &[2, 7, 2, 6]],
        ),
        (normalise(Over::Groups(2), Spread::Deviation), &[&[2, 6, 5], &[6], &[6]]),
        (normalise(Over::Planes(Channels::Last), Spread::Deviation), &[&[2, 5, 6], &[6], &[6]]),
        (normalise(Over::From(1), Spread::RootMeanSquare), &[&[2, 6, 5], &[6, 5]]),
        (Arc::new(LocalResponse { size: 4, alpha: 0.5, beta: 0.6, offset: 1.0, layout }), &[&[2, 6, 5]]),
        (
            Arc::new(Resize::planar([6, 6], Interpolation::Nearest(Nearest::HalfDown), Alignment::Edges)),
            &[&[1, 2, 3, 2]],
        ),
        (Arc::new(Resize::planar([5, 3], Interpolation::Linear, Alignment::Origins)), &[&[1, 2, 3, 4]]),
    ]
}

pub fn match_the_cpu(gpu: Gpu) -> String {
    let (mut random, cases) = (Pcg64::seed_from_u64(7), cases());
    for (operator, shapes) in &cases {
        let inputs = Vec::from_iter(shapes.iter().map(|shape| {
            let values = Vec::from_iter(
                (0..shape.iter().product()).map(|_: usize| random.random_range(-1.0..1.0_f32)),
            );
            Array::from(Tensor::from_slice(shape, &values).unwrap())
        }));
        let name = format!("{:?}", operator.as_core().unwrap());
        let [got, want] = [Some(gpu), None].map(|device| {
            let inputs = Vec::from_iter(inputs.iter().map(|input| input.placed(device).unwrap()));
            let results = Call { name: &name, device, context: &context() }.run(
                operator,
                &Vec::from_iter(&inputs),
                &[],
            );
            results.unwrap()[0].to_dense().unwrap()
        });
        assert_eq!(compare(&got, &want, 1e-4, 1e-4), Ok(()), "{name}");
        assert_eq!(fallbacks::warnings().pop(), None);
    }
    format!("{} calls", cases.len())
}
