//! Operators that recorded calls cannot pin down, checked against the laws that define them.

mod image;
mod linalg;
mod random;
mod sparse;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::mxnet::invoke;
use remx::ops::{Arrays, Context};
use remx::tensor::{Array, ShapeMode, Tensor};

use crate::support::seeded;

/// `attrs` is written as `key=value`, separated by spaces.
fn try_call(name: &str, attrs: &str, inputs: &[&Array]) -> remx::Result<Arrays> {
    let settings: Vec<_> = attrs.split_whitespace().map(|attr| attr.split_once('=').unwrap()).collect();
    invoke(name, &settings, inputs, &Context::new(ShapeMode::NumPy))
}

#[track_caller]
fn call(name: &str, attrs: &str, inputs: &[&Array]) -> Array {
    try_call(name, attrs, inputs).unwrap().remove(0)
}

#[track_caller]
fn assert_refused(name: &str, attrs: &str, inputs: &[&Array], wording: &str) {
    let message = try_call(name, attrs, inputs).unwrap_err().to_string();
    assert!(message.contains(name) && message.contains(wording), "{message}");
}

fn array(shape: &[usize], values: &[f64]) -> Array {
    Tensor::from_slice(shape, values).unwrap().into()
}

fn values(array: &Array) -> Vec<f64> {
    crate::support::values(&array.to_dense().unwrap())
}

/// Small whole numbers, so that sums and products of them are exact.
fn whole_numbers(count: usize, seed: u64) -> Vec<f64> {
    let mut generator = Pcg64::seed_from_u64(seed);
    (0..count).map(|_| generator.random_range(-9..=9).into()).collect()
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    let is_near = |(&got, &want)| crate::support::is_close(got, want, 0.0, tolerance);
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_near),
        "{what}: {actual:?} is not {expected:?}"
    );
}
