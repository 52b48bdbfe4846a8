//! The types and layouts that a plan keeps its values in.

use std::sync::Arc;

use remx::cuda::{Precision, live_bytes};
use remx::graph::{Graph, Origin};
use remx::ops::nn::Attention;
use remx::plan::Model;
use remx::tensor::{DType, Tensor};

use crate::networks::Network;
use crate::support::values;
use crate::{Gpu, context, fallbacks, models};

/// With the greatest error that each may have, as a share of the greatest output.
const PRECISIONS: [(Precision, f64); 4] = [
    (Precision::Float32, 2e-5),
    (Precision::Tf32, 5e-3),
    (Precision::Float16, 1e-2),
    (Precision::BFloat16, 8e-2),
];

fn open(gpu: Gpu, precision: Precision, network: &Network) -> Model {
    Model::open_on(Some((gpu, precision)), network.graph(&network.symbol()).unwrap(), context().cpu).unwrap()
}

fn error(got: &Tensor, want: &Tensor) -> f64 {
    assert_eq!((got.dtype(), got.shape()), (DType::F32, want.shape()));
    let (got, want) = (values(got), values(want));
    assert!(got.iter().all(|value| value.is_finite()));
    let greatest = want.iter().fold(f64::MIN_POSITIVE, |greatest, value| value.abs().max(greatest));
    got.iter().zip(want).map(|(got, want)| (got - want).abs() / greatest).fold(0.0, f64::max)
}

fn greatest_error(gpu: Gpu, precision: Precision, network: &Network) -> f64 {
    let (model, want) =
        (open(gpu, precision, network), models::open(None, network).run(&[&network.data]).unwrap());
    let runs = (0..3).flat_map(|_| model.run(&[&network.data]).unwrap());
    runs.zip(want.iter().cycle()).map(|(got, want)| error(&got, want)).fold(0.0, f64::max)
}

fn residual_network() -> Network {
    const CONVOLUTION: &str = "Convolution kernel=(3,3) pad=(1,1) num_filter=32";
    let (mut network, data) = Network::new(3, &[1, 3, 16, 16]);
    let x = network.chain(&[CONVOLUTION, "relu", "Pooling kernel=(2,2) pool_type=max"], &data);
    let y = network
        .chain(&["BatchNorm", "relu", "Convolution kernel=(3,3) pad=(1,1) num_filter=32 num_group=32"], &x);
    let y = network.apply(CONVOLUTION, &[&y]);
    let sum = network.apply("elemwise_add", &[&x, &y]);
    let head =
        ["relu", CONVOLUTION, "Pooling global_pool=True pool_type=avg", "FullyConnected num_hidden=16"];
    network.outputs = vec![network.chain(&head, &sum)];
    network
}

pub fn are_as_exact_as_their_type(gpu: Gpu) -> String {
    let mut errors = Vec::new();
    for (precision, limit) in PRECISIONS {
        let networks = (0..6).map(Network::random).chain([residual_network()]);
        let error = networks.map(|network| greatest_error(gpu, precision, &network)).fold(0.0, f64::max);
        errors.push(format!("{error:.1e} in {}", precision.name()));
        assert!(error < limit, "{errors:?}");
    }
    assert!(fallbacks::warnings().iter().all(|warning| warning.starts_with("Pad(")));
    format!("the greatest error is {}", errors.join(", "))
}

pub fn spare_what_16_bits_cannot_hold(gpu: Gpu) -> String {
    let (mut network, data) = Network::new(6, &[4, 16]);
    let x = network.apply("FullyConnected num_hidden=16", &[&data]);
    let squares =
        ["_mul_scalar scalar=1000", "square", "_plus_scalar scalar=1", "sqrt", "FullyConnected num_hidden=8"];
    let boxes = ["_plus_scalar scalar=200", "_plus_scalar scalar=0.01", "_minus_scalar scalar=200"];
    network.outputs = vec![network.chain(&squares, &x), network.chain(&boxes, &x)];
    for (precision, limit) in PRECISIONS {
        let error = greatest_error(gpu, precision, &network);
        assert!(error < limit, "{error} in {precision:?}");
    }
    "squares between layers, and arithmetic after the last".into()
}

/// Exporters hide a key with float32's least number or with an infinity, and may hide all of a padded row.
pub fn keep_masks_working(gpu: Gpu) -> String {
    let data = Network::new(8, &[1, 2, 4, 8]).0.data;
    let masks = [[0.0, f32::MIN, 0.5, f32::NEG_INFINITY], [f32::MIN; 4]];
    let [some, all] = masks.map(|mask| Tensor::from_slice(&[1, 1, 1, 4], &mask).unwrap());
    let open = |gpu| {
        let mut graph = Graph::new(context().mode);
        let (x, mask) =
            (graph.add_input("x", data.spec().into()), graph.add_input("mask", some.spec().into()));
        let attention = Arc::new(Attention { scale: 0.5, causal: None, interleaves_heads: false });
        graph.outputs =
            graph.add_step(Origin::new("attention", "Attention"), attention, &[x, x, x, mask]).to_vec();
        Model::open_on(gpu, graph, context().cpu).unwrap()
    };
    let want = open(None).run(&[&data, &some]).unwrap().remove(0);
    for (precision, limit) in PRECISIONS {
        let model = open(Some((gpu, precision)));
        let error = error(&model.run(&[&data, &some]).unwrap()[0], &want);
        assert!(error < limit, "{error} in {precision:?}");
        let padded = values(&model.run(&[&data, &all]).unwrap()[0]);
        assert!(padded.iter().all(|value| value.is_finite()) && padded.iter().any(|&value| value != 0.0));
    }
    "some keys hidden, and all".into()
}

pub fn store_their_type_with_channels_last(gpu: Gpu) -> String {
    let network = residual_network();
    let [single, half] = [Precision::Float32, Precision::Float16].map(|precision| {
        let (before, model) = (live_bytes(), open(gpu, precision, &network));
        let steps = model.steps(&[network.data.shape()]).unwrap();
        let transpositions = steps.iter().filter(|step| step.operator.contains("Transpose"));
        assert_eq!(transpositions.count(), 1, "only the input is moved: {steps:#?}");
        let weights = live_bytes() - before;
        model.steps(&[&[2, 3, 20, 20]]).unwrap();
        assert_eq!(live_bytes() - before, weights, "plans share their weights");

        model.run(&[&network.data]).unwrap();
        let (working, arena) =
            (live_bytes() - before - weights, model.arena_bytes(&[network.data.shape()]).unwrap());
        assert!((arena..arena + (1 << 20)).contains(&working), "{working} bytes for an arena of {arena}");
        [weights, arena]
    });
    assert!(half[0] * 100 < single[0] * 52, "{half:?} and {single:?}");
    format!("weights and arena with workspace: {single:?} bytes in float32, {half:?} in float16")
}
