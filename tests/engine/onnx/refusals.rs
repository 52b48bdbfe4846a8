//! What cannot run is refused with its cause, and what never ends can be interrupted.

use std::collections::HashMap;

use remx::ErrorKind;
use remx::onnx::{MAX_DEPTH, NEWEST_OPSET, OnnxFile};
use remx::ops::interruptible;
use remx::tensor::Tensor;

use super::writing::*;
use crate::support::values;

fn function(name: &str, nodes: &[Bytes]) -> Bytes {
    let nodes = nodes.iter().flat_map(|node| field(7, node)).collect();
    field(25, [field(1, name), field(10, "local"), names(4, "x"), names(5, "y"), nodes].concat())
}

fn from_x_to_y(nodes: &[Bytes]) -> Bytes {
    model(&[input("x", FLOAT), nodes.concat(), output("y")])
}

#[test]
fn unsupported_operators_are_all_named() {
    let branch = [node("acme.Warp", "x", "inner", &[]), output("inner")];
    let nodes = [
        node("StringSplit", "x", "a", &[]),
        node("If", "a", "b", &[body("then_branch", &branch), body("else_branch", &branch)]),
        node("local.F", "b", "y", &[]),
    ];
    let unused = function("G", &[node_fields("NeverCalled", "x", "y", &[])]);
    let bytes =
        [from_x_to_y(&nodes), function("F", &[node_fields("SequenceAt", "x", "y", &[])]), unused].concat();
    assert_refused(
        open(&bytes),
        "test.onnx: the graph has unsupported operators: SequenceAt, StringSplit, acme.Warp",
    );
    let survey = OnnxFile::from_bytes("", &bytes, HashMap::new()).unwrap().survey();
    assert_eq!((survey.unsupported.len(), survey.operators["acme.Warp"], survey.operators["If"]), (3, 2, 1));
}

#[test]
fn a_faulty_graph_is_refused_with_its_cause() {
    let copy = |from, to| node("Identity", from, to, &[]);
    let of_weight = |weight| model(&[weight, output("w")]);
    let signal = [input("x", FLOAT), node("DFT", "x", "y", &[]), output("y")];
    for (bytes, reason) in [
        (from_x_to_y(&[copy("z", "y")]), "node 'y', Identity: the graph has no value named 'z'"),
        (from_x_to_y(&[copy("z", "y"), copy("y", "z")]), "a cycle"),
        (from_x_to_y(&[copy("x", "y"), copy("x", "y")]), "'y' is computed twice"),
        (from_x_to_y(&[copy("", "y")]), "input 0 is missing"),
        (from_x_to_y(&[copy("x x", "y")]), "takes at most 1"),
        (from_x_to_y(&[copy("x", "y z")]), "gives at most 1"),
        (from_x_to_y(&[node("DFT", "x", "y", &[integer("axis", 1)])]), "not supported in opset 21: axis"),
        (from_x_to_y(&[node("DFT", "x", "y", &[body("inverse", &[])])]), "inverse: it must be an integer"),
        (model_of_opset(16, &signal), "DFT (of opset 16)"),
        (model_of_opset(NEWEST_OPSET as u64 + 1, &signal), "the newest supported is"),
        (model(&[input("x", 8), output("x")]), "input 'x': string tensors are not supported"),
        (of_weight(weight(17, 1, &[field(9, [0])])), "weight 'w': float8 tensors are not supported"),
        (of_weight(weight(FLOAT, 1 << 40, &[field(9, [0; 8])])), "needs 4398046511104 bytes and has 8"),
        (of_weight(weight(7, 1 << 40, &[field(7, [0; 8])])), "truncated or corrupt"),
        (of_weight(weight(FLOAT, u64::MAX, &[])), "the extent -1"),
        (Vec::new(), "it holds no graph"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "not an ONNX model"),
    ] {
        assert_refused(open(&bytes), reason);
    }
}

#[test]
fn elements_may_come_singly_and_in_several_runs() {
    let single = |value: f32| [varint(4 << 3 | 5), value.to_le_bytes().to_vec()].concat();
    let floats = weight(FLOAT, 3, &[single(1.5), field(4, bytemuck::bytes_of(&[2_f32, 3.]))]);
    let integers = weight(7, 3, &[field(7, [1, 2]), number(7, -3_i64 as u64)]);
    for (weight, want) in [(floats, [1.5, 2., 3.]), (integers, [1., 2., -3.])] {
        assert_eq!(values(&open(&model(&[weight, output("w")])).unwrap().run(&[]).unwrap()[0]), want);
    }
}

fn nested_branches(depth: usize) -> Bytes {
    let nest = |inner: Bytes, _| {
        node(
            "If",
            "go",
            "y",
            &[body("then_branch", &[inner, output("y")]), body("else_branch", &[output("x")])],
        )
    };
    from_x_to_y(&[input("go", BOOL), (0..depth).fold(node("Det", "x", "y", &[]), nest)])
}

#[test]
fn nesting_has_a_limit_that_a_thread_of_the_jvm_can_bear() {
    let deepest = || {
        let (x, go) =
            (Tensor::from_slice(&[1, 1], &[3_f32]).unwrap(), Tensor::from_slice(&[], &[1_u8]).unwrap());
        assert_eq!(open(&nested_branches(MAX_DEPTH)).unwrap().run(&[&x, &go]).unwrap()[0].shape(), [0; 0]);
        assert_refused(open(&nested_branches(MAX_DEPTH + 1)), "nested more than 24 deep");
        assert_refused(open(&nested_branches(2000)), "nested more than 24 deep");
        let calls_itself = function("F", &[node_fields("local.F", "x", "y", &[])]);
        let bytes = [from_x_to_y(&[node("local.F", "x", "y", &[])]), calls_itself].concat();
        assert_refused(open(&bytes), "nested more than 24 deep");
    };
    // The JVM's default is 1 MB, and unoptimised frames are several times larger.
    let stack = if cfg!(debug_assertions) { 2 << 20 } else { 512 << 10 };
    std::thread::Builder::new().stack_size(stack).spawn(deepest).unwrap().join().unwrap();
}

#[test]
fn functions_that_multiply_without_bound_are_refused() {
    let level = |level: usize| {
        let call = |output| node_fields(&format!("local.F{}", level + 1), "x", output, &[]);
        function(&format!("F{level}"), &["a", "b", "c", "y"].map(call))
    };
    let last = function("F20", &[node_fields("Identity", "x", "y", &[])]);
    let bytes =
        [from_x_to_y(&[node("local.F0", "x", "y", &[])]), (0..20).flat_map(level).collect(), last].concat();
    assert_refused(open(&bytes), "more than the limit of");
}

#[test]
fn a_long_chain_needs_no_stack() {
    let link = |index: usize| node("Identity", &format!("v{}", index + 1), &format!("v{index}"), &[]);
    let bytes = model(&[input("v20000", FLOAT), (0..20000).flat_map(link).collect(), output("v0")]);
    assert_eq!(
        values(&open(&bytes).unwrap().run(&[&Tensor::from_slice(&[], &[7_f32]).unwrap()]).unwrap()[0]),
        [7.]
    );
}

#[test]
fn an_endless_loop_can_be_interrupted() {
    let endless = |carried: &str| {
        let parts = [input("i", 7), input("on", BOOL), input("v", FLOAT), output("on"), output("v")];
        node("Loop", &format!("- - {carried}"), "y", &[body("body", &parts)])
    };
    let (running, x) =
        (open(&from_x_to_y(&[endless("x")])).unwrap(), Tensor::from_slice(&[], &[1_f32]).unwrap());
    for _ in 0..2 {
        assert_eq!(interruptible(|| true, || running.run(&[&x])).unwrap_err().kind(), ErrorKind::Interrupted);
    }
    let of_constants = model(&[weight(FLOAT, 1, &[field(9, [0; 4])]), endless("w"), output("y")]);
    assert_eq!(interruptible(|| true, || open(&of_constants)).err().unwrap().kind(), ErrorKind::Interrupted);
}
