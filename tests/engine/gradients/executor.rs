//! What an executor does around the rules: requests, repeated passes, modes and refusals.

use std::iter::zip;

use remx::cpu::{Cpu, Isa};
use remx::mxnet::Symbol;
use remx::ops::Context;
use remx::plan::Request;
use remx::tensor::{Array, ShapeMode, Tensor};

use super::Given::{Any, Between, Exactly, Fixed};
use super::{Trial, apply, single, variable};
use crate::support::{Target, seeded, values};

fn vector(values: &[f64]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

#[test]
fn a_backward_pass_can_be_repeated_and_can_add() {
    let square = apply("square", &[], &[&apply("_mul_scalar", &[("scalar", "2")], &[&variable("x")])]);
    let fourth = apply("square", &[], &[&square]);
    for is_training in [true, false] {
        let trial = Trial::new(&fourth, &[Exactly(&[2], &[1.0, 2.0])], Request::Add);
        trial.gradients[0].1.copy_from(&vector(&[1.0, 1.0]).into()).unwrap();
        trial.executor.forward_as(is_training).unwrap();
        assert_eq!(trial.backward(&[vector(&[1.0, 0.0])]).unwrap(), [[65.0, 1.0]]);
        assert_eq!(trial.backward(&[vector(&[1.0, 1.0])]).unwrap(), [[129.0, 513.0]]);
        assert_eq!(values(&trial.outputs()[0]), [16.0, 256.0]);
    }
}

#[test]
fn gradients_stop_and_pass_where_the_graph_says() {
    let gradient = |symbol: &Symbol| {
        let trial = Trial::new(symbol, &[Exactly(&[2], &[0.4, -3.0])], Request::Write);
        trial.executor.forward_as(true).unwrap();
        trial.backward(&[vector(&[2.0, 5.0])]).unwrap().remove(0)
    };
    let x = variable("x");
    assert_eq!(gradient(&x), [2.0, 5.0]);
    assert_eq!(gradient(&apply("BlockGrad", &[], &[&x])), [0.0, 0.0]);
    assert_eq!(gradient(&apply("elemwise_mul", &[], &[&x, &apply("BlockGrad", &[], &[&x])])), [0.8, -15.0]);
    assert_eq!(gradient(&apply("_contrib_round_ste", &[], &[&x])), [2.0, 5.0]);
    assert_eq!(gradient(&apply("_contrib_gradientmultiplier", &[("scalar", "-2")], &[&x])), [-4.0, -10.0]);
    assert_eq!(gradient(&apply("Cast", &[("dtype", "float16")], &[&x])), [2.0, 5.0]);
    // A loss sends its gradient even from behind a block.
    assert_eq!(
        gradient(&apply("BlockGrad", &[], &[&apply("MakeLoss", &[("grad_scale", "3")], &[&x])])),
        [3.0, 3.0]
    );
}

#[test]
fn dropout_sends_gradients_through_the_elements_that_it_kept() {
    let _generator = seeded(1);
    for (mode, is_training, drops) in
        [("training", true, true), ("training", false, false), ("always", false, true)]
    {
        let symbol = single("Dropout", &[("p", "0.25"), ("mode", mode)], 1);
        let trial = Trial::new(&symbol, &[Between(1.0, 2.0, &[40_001])], Request::Write);
        trial.executor.forward_as(is_training).unwrap();
        let (data, output) = (values(&trial.inputs[0]), values(&trial.outputs()[0]));
        let gradient = trial.backward(&trial.inputs).unwrap().remove(0);
        assert_eq!(gradient, output);
        let scale = if drops { 1.0 / 0.75 } else { 1.0 };
        assert!(zip(data, &output).all(|(value, &result)| result == 0.0 || result == value * scale));
        // Six standard deviations.
        let (dropped, expected) =
            (output.iter().filter(|&&result| result == 0.0).count(), if drops { 10_000 } else { 0 });
        assert!(dropped.abs_diff(expected) <= expected / 19, "{dropped} were dropped");
    }
}

#[test]
fn a_seed_repeats_a_mask_on_any_number_of_threads() {
    let data = Array::from(vector(&vec![1.0; 100_001]));
    let [one, three, other] = [(1, 5), (3, 5), (3, 6)].map(|(threads, seed)| {
        let context = Context { cpu: &Cpu::new(Isa::best(), threads).unwrap(), mode: ShapeMode::Legacy };
        let executor = single("Dropout", &[], 1).bind(None, &[&data], &[], &context).unwrap();
        let _generator = seeded(seed);
        executor.forward_as(true).unwrap();
        values(&executor.outputs()[0].to_dense().unwrap())
    });
    assert!(one == three && one != other);
}

#[test]
fn random_slopes_are_those_of_the_gradient() {
    let _generator = seeded(2);
    let symbol = single("LeakyReLU", &[("act_type", "rrelu")], 1).output(0).unwrap();
    let trial = Trial::new(&symbol, &[Between(-2.0, -1.0, &[100])], Request::Write);
    trial.executor.forward_as(true).unwrap();
    let slopes = trial.backward(&[vector(&[1.0; 100])]).unwrap().remove(0);
    assert!(slopes.iter().all(|slope| (0.125..0.335).contains(slope)) && slopes[0] != slopes[1]);
    let leaked = zip(values(&trial.inputs[0]), slopes).map(|(value, slope)| value * slope);
    assert_eq!(values(&trial.outputs()[0]), Vec::from_iter(leaked));
}

#[test]
fn all_operators_without_a_gradient_are_named() {
    let (x, mask) = (variable("x"), variable("mask"));
    let lacking = [
        apply("linalg_potrf", &[], &[&x]),
        apply("linalg_inverse", &[], &[&x]),
        apply("_contrib_boolean_mask", &[], &[&x, &mask]),
        apply("BlockGrad", &[], &[&apply("linalg_det", &[], &[&x])]),
    ];
    let given = [Exactly(&[2, 2], &[2.0, 0.0, 0.0, 2.0]), Fixed(&[2], &[1.0, 0.0])];
    let trial = Trial::new(&Symbol::group(&lacking), &given, Request::Write);
    let message = trial.executor.check_gradients().unwrap_err().to_string();
    assert!(["potrf", "inverse", "boolean_mask"].iter().all(|name| message.contains(name)), "{message}");
    assert!(!message.contains("linalg_det"), "{message}");
    assert_eq!(trial.executor.forward_as(true).unwrap_err().to_string(), message);
    for _ in 0..2 {
        trial.executor.forward().unwrap();
        assert_eq!(trial.backward(&[]).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_backward_pass_that_would_be_wrong_is_refused() {
    let trial = Trial::new(&single("exp", &[], 1), &[Any(&[2])], Request::Write);
    let refusal = |heads: &[Tensor]| trial.backward(heads).unwrap_err().to_string();
    let head = [vector(&[1.0, 1.0])];
    assert!(refusal(&head).contains("needs a forward pass"));
    trial.executor.forward().unwrap();
    trial.inputs[0].copy_from(&head[0]).unwrap();
    assert!(refusal(&head).contains("call forward again"));
    trial.executor.forward().unwrap();
    assert!(refusal(&[]).contains("output 0 is no loss"));
    assert!(refusal(&[vector(&[1.0])]).contains("output 0 is (2), but its gradient is (1)"));
    // The compiler's `exp` and the system's may differ in the last bit.
    assert_eq!(trial.backward(&head).unwrap(), [[std::hint::black_box(1_f64).exp(); 2]]);
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn gradients_and_states_reach_arrays_on_a_gpu() {
    let gpu = Target::Gpu.gpu();
    let placed = |shape: &[usize], values: &[f32]| {
        Array::from(Tensor::from_slice(shape, values).unwrap()).placed(gpu).unwrap()
    };
    let [scale, shift, mean, variance, gradient] =
        [1.0, 0.0, 0.0, 1.0, 10.0].map(|value| placed(&[1], &[value]));
    let (data, head) = (placed(&[2, 1], &[2.0, 6.0]), placed(&[2, 1], &[1.0, 2.0]));
    let symbol = single("BatchNorm", &[("momentum", "0.5"), ("eps", "0")], 5);
    let (requests, context) = ([Request::Null, Request::Null, Request::Add], Context::new(ShapeMode::Legacy));
    let executor = symbol
        .bind_for_training(gpu, &[&data, &scale, &shift], &[&mean, &variance], &requests, &context)
        .unwrap();
    executor.forward_as(true).unwrap();
    executor.backward(&[Some(&head)], &[&gradient]).unwrap();
    let results = [&executor.outputs()[0], &mean, &gradient].map(|array| values(&array.to_dense().unwrap()));
    assert_eq!(results, [vec![-1.0, 1.0], vec![2.0], vec![13.0]]);
}
