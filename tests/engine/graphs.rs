//! Planned and rewritten graphs against the same operators called one at a time.

use std::collections::HashMap;

use proptest::prelude::*;
use remx::cpu::{Cpu, Isa};
use remx::graph::passes;
use remx::mxnet::{AttributeMap, Inputs, Node, Symbol};
use remx::ops::Context;
use remx::plan::Model;
use remx::tensor::{Array, DType, PartialShape, ShapeMode, Tensor};

use crate::networks::{Network, settled};
use crate::support::{compare, values};

fn context() -> Context<'static> {
    Context::new(ShapeMode::Legacy)
}

fn open(network: &Network) -> remx::Result<Model> {
    network.open(&network.symbol(), Cpu::configured())
}

/// Runs each node eagerly, in `dtype`.
fn node_by_node(network: &Network, dtype: DType) -> Vec<Tensor> {
    let symbol = network.symbol();
    let mut results: HashMap<&str, Vec<Array>> = HashMap::new();
    for node in symbol.nodes() {
        let mut inputs: Vec<_> = node
            .inputs()
            .iter()
            .flat_map(|input| results[&**input.node.name()].get(input.index).cloned())
            .collect();
        if inputs.len() < node.inputs().len() {
            inputs.push(Tensor::zeros(&inputs[0].spec().shape()[..1], dtype).unwrap().into());
        }
        let outputs = match node.operation() {
            Some(operation) => operation.call(&Vec::from_iter(&inputs), &context()).unwrap().into_vec(),
            None => {
                Vec::from_iter(network.value_of(node.name()).map(|value| value.cast(dtype).unwrap().into()))
            }
        };
        results.insert(node.name(), outputs);
    }
    symbol
        .outputs()
        .iter()
        .map(|output| results[&**output.node.name()][output.index].to_dense().unwrap())
        .collect()
}

fn assert_close(got: &[Tensor], want: &[Tensor], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    for (got, want) in got.iter().zip(want) {
        assert_eq!(compare(got, &want.cast(got.dtype()).unwrap(), tolerance, tolerance), Ok(()));
    }
}

fn operators(model: &Model, data: &Tensor) -> Vec<String> {
    model.steps(&[data.shape()]).unwrap().into_iter().map(|step| step.operator).collect()
}

/// The tail of Gluon's SSD or YOLO, over `(batch, anchors, classes + 4)`. Rounded scores tie often.
fn detector(seed: u64, [batch, anchors, classes]: [usize; 3], is_ssd: bool, nms: &str) -> Network {
    let (mut network, data) = Network::new(seed, &[batch, anchors, classes + 4]);
    let boxes = network.chain(&["slice_axis axis=2 begin=-4 end=None", "sort axis=-1"], &data);
    let scores = network.chain(&["slice_axis axis=2 begin=0 end=-4", "_mul_scalar scalar=8", "round"], &data);
    let numbers = network.apply(&format!("_arange start={classes}"), &[]);
    let zeros = network.apply("zeros_like", &[&scores]);
    let ids = network.apply("broadcast_add", &[&zeros, &numbers]);
    let rows = if is_ssd {
        let class_rows = |class: usize| {
            let column = format!("slice_axis axis=-1 begin={class} end={}", class + 1);
            let [ids, scores] = [&ids, &scores].map(|all| network.apply(&column, &[all]));
            network.apply("Concat dim=-1", &[&ids, &scores, &boxes])
        };
        let parts: Vec<_> = (0..classes).map(class_rows).collect();
        network.apply("Concat dim=1", &Vec::from_iter(&parts))
    } else {
        let [ids, scores] =
            [&ids, &scores].map(|all| network.chain(&["transpose axes=(2,0,1)", "expand_dims axis=-1"], all));
        let boxes = network.chain(&["expand_dims axis=0", &format!("tile reps=({classes},1,1,1)")], &boxes);
        let rows = network.apply("Concat dim=-1", &[&ids, &scores, &boxes]);
        network.chain(&["transpose axes=(1,0,2,3)", "Reshape shape=(0,-1,6)"], &rows)
    };
    let best = network.chain(
        &[&format!("_contrib_box_nms id_index=0 topk=10 {nms}"), "slice_axis axis=1 begin=0 end=8"],
        &rows,
    );
    network.outputs.push(best);
    network
}

proptest! {
    #![proptest_config(settled(200))]

    #[test]
    fn a_model_gives_what_its_operators_give_in_float64(seed: u64) {
        let network = Network::random(seed);
        let want = node_by_node(&network, DType::F64);
        for isa in Isa::available() {
            let model = network.open(&network.symbol(), &Cpu::new(isa, 2).unwrap()).unwrap();
            assert_close(&model.run(&[&network.data]).unwrap(), &want, 2e-4);
        }
    }

    #[test]
    fn a_rewritten_graph_equals_its_plain_run(seed: u64) {
        let network = Network::random(seed);
        let plain = network.graph(&network.symbol()).unwrap().run_plain(&[&network.data], Cpu::configured()).unwrap();
        assert_close(&open(&network).unwrap().run(&[&network.data]).unwrap(), &plain, 2e-4);
    }

    #[test]
    fn gathering_the_best_rows_changes_no_detection(
        seed: u64,
        sizes in (1..3_usize, 20..300_usize, 2..6_usize),
        is_ssd: bool,
        threshold in -9..9,
    ) {
        let network = detector(seed, sizes.into(), is_ssd, &format!("valid_thresh={threshold}"));
        let model = open(&network).unwrap();
        prop_assert!(operators(&model, &network.data).contains(&"BestRows".to_owned()));
        assert_close(&model.run(&[&network.data]).unwrap(), &node_by_node(&network, DType::F32), 0.0);
    }
}

#[test]
fn a_suppression_may_read_another() {
    let (mut network, data) = Network::new(1, &[2, 200, 6]);
    let calls = [
        "_contrib_box_nms topk=40 valid_thresh=-1",
        "slice_axis axis=1 begin=0 end=32",
        "_contrib_box_nms topk=8 valid_thresh=-1 score_index=0",
        "slice_axis axis=1 begin=0 end=8",
    ];
    let best = network.chain(&calls, &data);
    network.outputs.push(best);
    let got = open(&network).unwrap().run(&[&network.data]).unwrap();
    assert_close(&got, &node_by_node(&network, DType::F32), 0.0);
}

#[test]
fn tied_weights_stay_one_tensor() {
    let (mut network, data) = Network::new(1, &[2, 4]);
    let weight = network.constant(&[4, 4]);
    let output = (0..3).fold(data, |x, _| {
        let turned = network.apply("transpose", &[&weight]);
        network.apply("FullyConnected num_hidden=4 no_bias=True", &[&x, &turned])
    });
    let mut graph = network.graph(&output).unwrap();
    passes::prepare(&mut graph, Cpu::configured()).unwrap();
    assert_eq!(graph.values.iter().filter(|value| value.fact.value.is_some()).count(), 1);
}

#[test]
fn weights_follow_the_dtype_of_the_input() {
    let mut network = Network::random(3);
    network.data = network.data.cast(DType::F64).unwrap();
    let got = open(&network).unwrap().run(&[&network.data]).unwrap();
    assert_eq!(got[0].dtype(), DType::F64);
    assert_close(&got, &node_by_node(&network, DType::F64), 1e-12);
}

#[test]
fn a_weight_whose_dtype_nothing_decides_follows_the_input() {
    let (mut network, data) = Network::new(1, &[2, 3]);
    let dense = network.apply("FullyConnected num_hidden=3", &[&data]);
    let row = network.constant(&[1, 3]);
    let rows = network.apply("broadcast_like", &[&row, &dense]);
    let sum = network.apply("broadcast_add", &[&dense, &rows]);
    network.outputs.push(sum);
    let mut weights = network.weights();
    for weight in &mut weights.arrays {
        *weight = weight.to_dense().unwrap().cast(DType::BF16).unwrap().into();
    }
    let graph = network.symbol().with_weights(weights, &network.inputs(), ShapeMode::Legacy).unwrap();
    let model = Model::open(graph, Cpu::configured()).unwrap();
    assert_close(&model.run(&[&network.data]).unwrap(), &node_by_node(&network, DType::F32), 2e-2);
}

#[test]
fn a_half_precision_model_rounds_only_its_outputs() {
    let (mut network, data) = Network::new(1, &[2, 3, 9, 9]);
    let layer = "Convolution kernel=(3,3) num_filter=8";
    let middle = network.chain(&[layer, "relu", "Pooling kernel=(2,2) pool_type=avg", layer], &data);
    let last = network.chain(&["_mul_scalar scalar=2", "FullyConnected num_hidden=4", "softmax"], &middle);
    network.outputs.extend([middle, last]);
    let mut weights = network.weights();
    for weight in &mut weights.arrays {
        *weight = weight.to_dense().unwrap().cast(DType::F16).unwrap().into();
    }
    let graph = network.symbol().with_weights(weights, &[("data".to_owned(), DType::F16)], ShapeMode::Legacy);
    let model = Model::open(graph.unwrap(), Cpu::configured()).unwrap();
    let outputs = model.run(&[&network.data]).unwrap();
    assert!(outputs.iter().all(|output| output.dtype() == DType::F16));
    assert_close(&outputs, &node_by_node(&network, DType::F32), 3e-3);
    assert_eq!(operators(&model, &network.data).iter().filter(|step| *step == "Cast").count(), 3);
}

#[test]
fn a_missing_or_misshapen_weight_is_named() {
    let (mut network, data) = Network::new(1, &[1, 6]);
    let output = network.apply("FullyConnected num_hidden=2", &[&data]);
    let mut weights = network.weights();
    weights.names[1] = "arg:another".into();
    let error = output.with_weights(weights, &network.inputs(), ShapeMode::Legacy).err().unwrap();
    assert!(error.to_string().contains("needs node1_bias"), "{error}");

    network.outputs.push(output);
    let error = open(&network).unwrap().output_specs(&[&[1, 7]]).unwrap_err();
    assert!(error.to_string().contains("data (1,7), node1_weight (2,6)"), "{error}");
}

#[test]
fn a_shape_may_depend_on_data() {
    let (mut network, data) = Network::new(1, &[3, 2]);
    let mask = network.chain(&["slice_axis axis=1 begin=0 end=1", "Reshape shape=(-1,)"], &data);
    let rows = network.apply("_contrib_boolean_mask", &[&data, &mask]);
    let (identity, bias) = (network.constant(&[4, 2]), network.constant(&[4]));
    let output = network.apply("FullyConnected num_hidden=4", &[&rows, &identity, &bias]);
    network.outputs.push(output);
    let model = open(&network).unwrap();
    for first_column in [[1.0, 0.0, 2.0], [0.0, 0.0, 3.0_f32]] {
        network.data =
            Tensor::from_slice(&[3, 2], first_column.map(|flag| [flag, 5.0]).as_flattened()).unwrap();
        assert_close(&model.run(&[&network.data]).unwrap(), &node_by_node(&network, DType::F32), 1e-6);
    }
}

#[test]
fn a_state_takes_its_batch_size_from_its_consumer() {
    let (mut network, data) = Network::new(1, &[5, 3]);
    let state = network.apply("_zeros shape=(0,3)", &[]);
    let sum = network.apply("elemwise_add", &[&data, &state]);
    assert_eq!(network.shape(&Symbol::group([&state, &sum]))[..], [5, 3]);
    network.outputs.push(sum);
    assert_close(&open(&network).unwrap().run(&[&network.data]).unwrap(), &[network.data.clone()], 0.0);
}

#[test]
fn a_chain_of_100_000_nodes_needs_no_stack() {
    let add_one = |x: Symbol, index: usize| {
        let settings = [("scalar".to_owned(), "1".to_owned())].into();
        Symbol::apply(
            "_plus_scalar",
            &format!("n{index}"),
            settings,
            AttributeMap::new(),
            Inputs::Positional(&[&x]),
        )
        .unwrap()
    };
    let run = move || {
        let chain = (0..100_000).fold(Symbol::variable("x", AttributeMap::new()), add_one);
        let chain = Symbol::from_json(chain.to_json().as_bytes()).unwrap();
        let shapes = chain.infer_shapes(|_: &Node| PartialShape::known(&[2]), ShapeMode::Legacy).unwrap();
        assert_eq!(shapes.outputs, [PartialShape::known(&[2])]);
        let x = Tensor::zeros(&[2], DType::F32).unwrap();
        let executor = chain.bind(None, &[&x.clone().into()], &[], &context()).unwrap();
        let output = executor.outputs()[0].to_dense().unwrap();
        x.write(|x| x.fill(5.0));
        executor.forward().unwrap();
        assert_eq!(values(&output), [100_005.0; 2]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}
