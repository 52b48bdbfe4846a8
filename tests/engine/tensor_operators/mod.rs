//! The tensor operators against references that compute one element at a time from its coordinates.

mod computing;
mod core_operators;
mod hostile;
mod inference;
mod moving;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::cpu::{Cpu, Isa};
use remx::mxnet::invoke;
use remx::ops::Context;
use remx::tensor::{Array, DType, ShapeMode, Tensor};

use crate::support::{compare, values};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn dtypes() -> impl Strategy<Value = DType> {
    let numbers = Vec::from_iter(DType::ALL.into_iter().filter(|&dtype| dtype != DType::Bool));
    prop_oneof![Just(DType::F32), prop::sample::select(numbers)]
}

/// Mostly small shapes, and some that are large enough for several threads.
fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let large = prop_oneof![
        Just(vec![131, 1031]),
        Just(vec![3, 5, 7001]),
        Just(vec![2, 397, 131]),
        Just(vec![33_001, 1, 3]),
    ];
    prop_oneof![
        20 => prop::collection::vec(1..6_usize, 1..6),
        6 => prop::collection::vec(1..40_usize, 1..3),
        1 => large.prop_shuffle(),
    ]
}

/// An array as the references see it.
#[derive(Clone, Debug)]
struct Plain {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Plain {
    /// Whole numbers that every dtype holds exactly.
    fn random(shape: &[usize], seed: u64) -> Self {
        let mut generator = Pcg64::seed_from_u64(seed);
        Self::from_fn(shape, |_| generator.random_range(1..120).into())
    }

    fn from_fn(shape: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut values = Vec::new();
        for_coordinates(shape, |at| values.push(value(at)));
        Self { shape: shape.to_vec(), values }
    }

    fn vector(values: &[f64]) -> Self {
        Self { shape: vec![values.len()], values: values.to_vec() }
    }

    /// The position of the element whose coordinate on each axis is `coordinate(axis)`.
    fn position(&self, coordinate: impl Fn(usize) -> usize) -> usize {
        (0..self.shape.len()).fold(0, |position, axis| position * self.shape[axis] + coordinate(axis))
    }

    fn at(&self, coordinate: impl Fn(usize) -> usize) -> f64 {
        self.values[self.position(coordinate)]
    }

    fn tensor(&self, dtype: DType) -> Tensor {
        Tensor::from_slice(&self.shape, &self.values).unwrap().cast(dtype).unwrap()
    }
}

fn for_coordinates(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut at = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&at);
        if let Some(axis) = (0..shape.len()).rfind(|&axis| at[axis] + 1 < shape[axis]) {
            at[axis] += 1;
            at[axis + 1..].fill(0);
        }
    }
}

/// Reads a call that is written as `name key=value key=value`.
fn parse(call: &str) -> (&str, Vec<(&str, &str)>) {
    let mut words = call.split(' ');
    (words.next().unwrap(), words.map(|word| word.split_once('=').unwrap()).collect())
}

fn try_call(call: &str, inputs: &[Tensor], mode: ShapeMode) -> remx::Result<Vec<Tensor>> {
    let ((name, settings), cpu) = (parse(call), Cpu::new(Isa::best(), 2).unwrap());
    let inputs: Vec<Array> = inputs.iter().cloned().map(Array::from).collect();
    let outputs = invoke(name, &settings, &Vec::from_iter(&inputs), &Context { cpu: &cpu, mode })?;
    outputs.iter().map(Array::to_dense).collect()
}

fn call(call: &str, inputs: &[Tensor]) -> Vec<Tensor> {
    try_call(call, inputs, ShapeMode::NumPy).unwrap()
}

/// Asserts that a call with inputs of `dtype` gives exactly `wanted`, in that dtype.
#[track_caller]
fn check(text: &str, dtype: DType, inputs: &[&Plain], wanted: &Plain) {
    let inputs: Vec<_> = inputs.iter().map(|input| input.tensor(dtype)).collect();
    assert_eq!(compare(&call(text, &inputs)[0], &wanted.tensor(dtype), 0.0, 0.0), Ok(()), "{text}");
}

fn with(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    (0..shape.len()).map(|index| if index == axis { extent } else { shape[index] }).collect()
}
