//! What the passes make of small graphs, and how plans are kept and renewed.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use remx::cpu::Cpu;
use remx::mxnet::Symbol;
use remx::ops::Context;
use remx::plan::{Executor, PlannedStep};
use remx::tensor::{Array, ShapeMode, Tensor};

use crate::networks::Network;
use crate::support::compare;

/// Compares the plan with its file in `plans/`. With `REMX_RECORD` set, it writes that file instead.
fn assert_plan(name: &str, network: &Network, output: &Symbol) {
    let steps = network.open(output, Cpu::configured()).unwrap().steps(&[network.data.shape()]).unwrap();
    let mut text = String::new();
    for PlannedStep { name, operator, shapes } in steps {
        writeln!(text, "{name:8}{operator:40}{shapes}").unwrap();
    }
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/engine/plans/{name}.txt"));
    if env::var_os("REMX_RECORD").is_some() {
        fs::write(&file, &text).unwrap();
    }
    assert_eq!(text, fs::read_to_string(file).unwrap());
}

const WIDE: &str = "Convolution kernel=(3,3) pad=(1,1) num_filter=8";
const POINT: &str = "Convolution kernel=(1,1) num_filter=8";

#[test]
fn a_residual_stage() {
    let (mut network, data) = Network::new(1, &[1, 3, 12, 12]);
    let first = network.chain(&[WIDE, "_contrib_BatchNormWithReLU"], &data);
    let second = network.chain(&[WIDE, "BatchNorm_v1", "Dropout"], &first);
    let sum = network.apply("elemwise_add", &[&second, &first]);
    let tail = ["relu", &format!("{POINT} stride=(2,2)"), "Pooling global_pool=True pool_type=avg"];
    let pooled = network.chain(&tail, &sum);
    let output = network.chain(&["FullyConnected num_hidden=4", "BatchNorm", "SoftmaxOutput"], &pooled);
    assert_plan("residual", &network, &output);
}

#[test]
fn a_mobile_block_with_a_spelled_out_activation() {
    let (mut network, data) = Network::new(1, &[1, 3, 12, 12]);
    let x = network.chain(&[WIDE, "BatchNorm"], &data);
    let gate = network.chain(&["_plus_scalar scalar=3", "clip a_min=0 a_max=6", "_div_scalar scalar=6"], &x);
    let x = network.apply("elemwise_mul", &[&x, &gate]);
    let depthwise = format!("{WIDE} num_group=8");
    let y = network.chain(
        &[POINT, "relu", &depthwise, "_maximum_scalar scalar=0", "_minimum_scalar scalar=6", POINT],
        &x,
    );
    let sum = network.apply("broadcast_add", &[&x, &y]);
    let joined = network.apply("Concat dim=1", &[&sum, &x]);
    let output = network.chain(&["BatchNorm", "LeakyReLU act_type=prelu"], &joined);
    assert_plan("mobile", &network, &output);
}

#[test]
fn scalars_after_spelled_out_activations() {
    let (mut network, mut x) = Network::new(1, &[1, 3, 12, 12]);
    for layer in [WIDE, POINT] {
        let y = network.apply(layer, &[&x]);
        let gate = network.chain(&["_plus_scalar scalar=3", "clip a_min=0 a_max=6"], &y);
        let y = network.apply("elemwise_mul", &[&y, &gate]);
        x = network
            .chain(&["_div_scalar scalar=6", "_mul_scalar scalar=1.5", "_plus_scalar scalar=0.25"], &y);
    }
    let output = network.apply(WIDE, &[&x]);
    assert_plan("scalars", &network, &output);
}

#[test]
fn a_transformer_block_in_small_steps() {
    let (mut network, data) = Network::new(1, &[2, 5, 3, 8]);
    let normalised = network.spelled_normalisation(&data, 3, true);
    let mixed = network.spelled_attention(&normalised, true);
    let output = network.spelled_normalisation(&mixed, 3, false);
    assert_plan("transformer", &network, &output);
}

#[test]
fn arithmetic_on_shapes() {
    let (mut network, data) = Network::new(1, &[2, 6, 5]);
    let extents = ["shape_array", "slice_axis axis=0 begin=2 end=3", "Cast dtype=float32", "sqrt"];
    let root = network.chain(&extents, &data);
    let scaled = network.apply("broadcast_div", &[&data, &root]);
    let positions = network.chain(&["_contrib_arange_like axis=2", "sin"], &data);
    let placed = network.apply("broadcast_add", &[&scaled, &positions]);
    let output = network.chain(&["transpose axes=(1,0,2)", "SwapAxis dim1=0 dim2=1", "Flatten"], &placed);
    assert_plan("shapes", &network, &output);
}

/// Binds the network's own tensors, so that a write to one reaches both the executor and the next model.
fn bind(network: &Network) -> Executor {
    let symbol = network.symbol();
    let (arguments, states) = symbol.variables();
    let label = || Tensor::zeros(&[1], network.data.dtype()).unwrap();
    let [arguments, states] = [arguments, states].map(|variables| {
        let tensors =
            variables.iter().map(|variable| network.value_of(variable.name()).cloned().unwrap_or_else(label));
        Vec::from_iter(tensors.map(Array::from))
    });
    let context = Context::new(ShapeMode::Legacy);
    symbol.bind(None, &Vec::from_iter(&arguments), &Vec::from_iter(&states), &context).unwrap()
}

#[test]
fn an_executor_sees_a_write_to_any_of_its_arrays() {
    for seed in 0..12 {
        let network = Network::random(seed);
        let (symbol, executor) = (network.symbol(), bind(&network));
        for variable in symbol.needed_variables() {
            executor.forward().unwrap();
            let tensor = network.value_of(variable.name()).unwrap();
            tensor.write(|view| view.values::<f32>().iter_mut().for_each(|value| *value *= 0.75));
            assert_forward(&executor, &network, &format!("{seed}: {}", variable.name()));
        }
    }
}

#[test]
fn arrays_may_be_views_of_one() {
    let (mut network, data) = Network::new(1, &[1, 8, 4, 4]);
    let output = network.chain(&[POINT, "tanh", POINT], &data);
    network.outputs.push(output);
    network.join_weights();
    assert_forward(&bind(&network), &network, "views");
}

#[test]
fn a_layer_may_compute_the_weights_of_another() {
    let layer = "FullyConnected num_hidden=4";
    for calls in [&[layer][..], &[layer, "relu"]] {
        let (mut network, data) = Network::new(1, &[2, 4]);
        let first = network.constant(&[4, 4]);
        let (x, second) = (network.apply(layer, &[&data, &first]), network.chain(calls, &first));
        let output = network.apply(layer, &[&x, &second]);
        network.outputs.push(output);
        assert_forward(&bind(&network), &network, &calls.join(", "));
    }
}

fn assert_forward(executor: &Executor, network: &Network, case: &str) {
    executor.forward().unwrap();
    let plain = network.graph(&network.symbol()).unwrap().run_plain(&[&network.data], Cpu::configured());
    for (got, want) in executor.outputs().iter().zip(&plain.unwrap()) {
        assert_eq!(compare(&got.to_dense().unwrap(), want, 2e-4, 2e-4), Ok(()), "{case}");
    }
}
