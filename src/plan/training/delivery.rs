//! Handing a pass's results to the arrays that wait for them.

use std::sync::Arc;

use super::Request;
use crate::Result;
use crate::cpu::{Cpu, vectorize};
use crate::ops::rows::update;
use crate::ops::tasks::in_chunks;
use crate::ops::tensor::{Arithmetic, Binary};
use crate::ops::{Context, Operator};
use crate::tensor::{Array, DType, Tensor, View};

/// A step that hands on its one input, whose place in the arena is then free. Its output is empty.
#[derive(Clone)]
pub(super) enum Delivery {
    /// To the executor's output of this position.
    Output(usize),
    /// To the graph's input of this position.
    State(usize),
    /// To the array of this request.
    Gradient(usize),
    Report(Arc<str>),
}

impl Operator for Delivery {}

/// An array for each request.
#[derive(Clone, Copy, Default)]
pub(super) struct Targets<'a> {
    pub gradients: &'a [&'a Array],
    pub requests: &'a [Request],
}

/// `target` has the shape and dtype of `value`.
pub(super) fn write(cpu: &Cpu, value: View<'_>, target: &Array) -> Result<()> {
    let Array::Dense(tensor) = target else { return target.copy_from(&Tensor::copy_of(value)?.into()) };
    let size = value.dtype.size();
    tensor.write(|target| {
        in_chunks(cpu, target.bytes, size, 1, &|first, chunk| {
            chunk.copy_from_slice(&value.bytes[first * size..][..chunk.len()]);
        });
    });
    Ok(())
}

/// `target` has the shape and dtype of `value`.
pub(super) fn add(context: &Context<'_>, value: View<'_>, target: &Array) -> Result<()> {
    if let (Array::Dense(tensor), DType::F32) = (target, value.dtype) {
        tensor.write(|target| {
            in_chunks(context.cpu, target.values::<f32>(), 1, 1, &|first, totals| {
                vectorize(
                    context.cpu,
                    #[inline(always)]
                    || update(totals, &value.values()[first..], |total, term| total + term),
                );
            });
        });
        return Ok(());
    }
    let add: &dyn Operator = &Binary::new(Arithmetic::Add);
    let mut sums = target.to_dense()?.read(|totals| add.evaluate(context, &[totals, value]))?;
    target.copy_from(&sums.remove(0).into())
}

pub(super) fn clear(target: &Array) -> Result<()> {
    match target {
        Array::Dense(tensor) => tensor.write(|elements| elements.bytes.fill(0)),
        _ => target.copy_from(&Tensor::zeros(target.spec().shape(), target.spec().dtype())?.into())?,
    }
    Ok(())
}
