//! The ways in which exporters spell attention.

use std::sync::Arc;

use remx::cpu::Cpu;
use remx::graph::{Graph, Origin};
use remx::ops::nn::Softmax;
use remx::ops::tensor::{Arithmetic, Binary, Compare, MatMul, Reshape, Select, Transpose};
use remx::ops::{Operator, ValueId};
use remx::plan::Model;
use remx::tensor::{Shape, ShapeMode, Tensor};

use crate::networks::Network;
use crate::support::compare;

/// Batch, length, heads and width.
const SHAPE: [usize; 4] = [2, 3, 4, 5];
const PRODUCT: MatMul = MatMul { transpose_a: false, transpose_b: false };

fn add(graph: &mut Graph, operator: impl Operator, inputs: &[ValueId]) -> ValueId {
    graph.add_step(Origin::new("", ""), Arc::new(operator), inputs)[0]
}

fn transpose(graph: &mut Graph, input: ValueId, axes: &[usize]) -> ValueId {
    add(graph, Transpose { axes: Shape::from_slice(axes) }, &[input])
}

fn reshape(graph: &mut Graph, input: ValueId, shape: &[usize]) -> ValueId {
    add(graph, Reshape { shape: Shape::from_slice(shape) }, &[input])
}

/// The planned steps of what `build` makes of its input, once they have been checked against the plain run.
fn plan(build: impl FnOnce(&mut Graph, ValueId) -> ValueId) -> Vec<String> {
    let (data, mut graph) = (Network::new(1, &SHAPE).0.data, Graph::new(ShapeMode::Legacy));
    let input = graph.add_input("data", data.spec().into());
    graph.outputs = vec![build(&mut graph, input)];
    let want = graph.run_plain(&[&data], Cpu::configured()).unwrap();
    let model = Model::open(graph, Cpu::configured()).unwrap();
    assert_eq!(compare(&model.run(&[&data]).unwrap()[0], &want[0], 1e-5, 1e-5), Ok(()));
    model.steps(&[&SHAPE]).unwrap().into_iter().map(|step| step.operator).collect()
}

/// As PyTorch exports it. `mask` has a term for each query, and `fill` stands in for undefined weights.
fn guarded(mask: [f32; 3], fill: f32) -> Vec<String> {
    plan(|graph, input| {
        let heads = transpose(graph, input, &[0, 2, 1, 3]);
        let stack = reshape(graph, heads, &[8, 3, 5]);
        let stack = transpose(graph, stack, &[0, 2, 1]);
        let key = reshape(graph, stack, &[2, 4, 5, 3]);
        let scores = add(graph, PRODUCT, &[heads, key]);
        let mask = graph.add_constant(Tensor::from_slice(&[3, 1], &mask).unwrap());
        let scores = add(graph, Binary::new(Arithmetic::Add), &[scores, mask]);
        let weights = add(graph, Softmax::along(-1), &[scores]);
        let is_nan = add(graph, Compare(Arithmetic::NotEqual), &[weights, weights]);
        let fill = graph.add_constant(Tensor::from_slice(&[1], &[fill]).unwrap());
        let weights = add(graph, Select, &[is_nan, fill, weights]);
        let mixed = add(graph, PRODUCT, &[weights, heads]);
        transpose(graph, mixed, &[0, 2, 1, 3])
    })
}

#[test]
fn with_zeros_for_a_query_that_sees_no_key() {
    let hiding = [0.0, f32::NEG_INFINITY, 0.0];
    assert_eq!(guarded(hiding, 0.0), ["Attention"]);
    assert_eq!(guarded([0.0; 3], 0.0), ["Attention"]);
    assert!(guarded(hiding, 1.0).contains(&"Select".to_owned()));
}

#[test]
fn with_positions_in_columns() {
    let steps = plan(|graph, input| {
        let query = transpose(graph, input, &[0, 1, 3, 2]);
        let scores = add(graph, PRODUCT, &[query, input]);
        let weights = add(graph, Softmax::along(-1), &[scores]);
        let turned = transpose(graph, weights, &[0, 1, 3, 2]);
        add(graph, PRODUCT, &[input, turned])
    });
    assert!(steps.iter().filter(|step| *step != "Transpose").eq(["Attention"]));
}
