//! Matrix products.

use std::iter::zip;

use crate::cuda::Product;
use crate::ops::prelude::*;
use crate::ops::rules::{broadcast, broadcast_shapes, show_extents};
use crate::ops::strided::Strided;
use crate::tensor::Values;

/// Multiplies the matrices in the last two axes, and broadcasts the axes before those. A vector is a row on
/// the left and a column on the right, and the product lacks that axis.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MatMul {
    pub transpose_a: bool,
    pub transpose_b: bool,
}

/// The axes of one side of a product.
struct Factor<'a, E> {
    batch: &'a [E],
    /// A vector has none.
    kept: Option<E>,
    summed: E,
}

impl MatMul {
    fn factors<'a, E: Copy>(&self, lhs: &'a [E], rhs: &'a [E]) -> Result<[Factor<'a, E>; 2]> {
        let factor = |shape: &'a [E], sums_first: bool| match *shape {
            [] => Err(failure!("a scalar is no factor of a matrix product")),
            [summed] => Ok(Factor { batch: &[], kept: None, summed }),
            [ref batch @ .., summed, kept] if sums_first => Ok(Factor { batch, kept: Some(kept), summed }),
            [ref batch @ .., kept, summed] => Ok(Factor { batch, kept: Some(kept), summed }),
        };
        Ok([factor(lhs, self.transpose_a)?, factor(rhs, !self.transpose_b)?])
    }

    /// The sizes of the product, and the shape of each factor once it is broadcast to the whole batch.
    fn sizes(&self, lhs: &[usize], rhs: &[usize]) -> Result<(Gemm, [Shape; 2])> {
        let [left, right] = self.factors(lhs, rhs)?;
        let batch = broadcast_shapes(left.batch, right.batch)?;
        let gemm = Gemm {
            batch: batch.iter().product(),
            transpose_a: self.transpose_a && left.kept.is_some(),
            transpose_b: self.transpose_b && right.kept.is_some(),
            ..Gemm::new(left.kept.unwrap_or(1), right.kept.unwrap_or(1), left.summed)
        };
        let whole = |matrix: &[usize]| batch.iter().chain(matrix).copied().collect();
        Ok((gemm, [whole(&lhs[left.batch.len()..]), whole(&rhs[right.batch.len()..])]))
    }
}

impl Operator for MatMul {
    differentiable!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (Some(lhs), Some(rhs)) = (inputs[0].extents(), inputs[1].extents()) else { return Ok(()) };
        let [left, right] = self.factors(lhs, rhs)?;
        let sums_agree = left.summed.zip(right.summed).is_none_or(|(left, right)| left == right);
        let batch = broadcast(left.batch, right.batch).ok().filter(|_| sums_agree);
        let batch = batch
            .ok_or_else(|| failure!("cannot multiply {} by {}", show_extents(lhs), show_extents(rhs)))?;
        learn(&mut outputs[0], batch.into_iter().chain(left.kept).chain(right.kept))
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, output) = (context.cpu, &mut outputs[0]);
        let (gemm, [left, right]) = self.sizes(inputs[0].shape, inputs[1].shape)?;
        macro_rules! multiply {
            ($T:ty, $multiply:expr) => {
                output.write_as::<$T>(|product| {
                    let a = matrices(cpu, inputs[0], gemm.m * gemm.k, &left)?;
                    $multiply(gemm, cpu, &a, &matrices(cpu, inputs[1], gemm.k * gemm.n, &right)?, product)
                })
            };
        }
        match output.dtype {
            DType::F64 => multiply!(f64, f64::multiply),
            dtype if dtype.is_float() => multiply!(f32, f32::multiply),
            _ => multiply!(i64, multiply_integers),
        }
    }
}

/// A factor as the kernels take it: one matrix of `len` elements for the whole batch, or one for each product.
fn matrices<'a, T: Element>(
    cpu: &Cpu,
    factor: View<'a>,
    len: usize,
    whole: &[usize],
) -> Result<Values<'a, T>> {
    let (values, count) = (factor.cast::<T>()?, element_count(whole)?);
    if [len, count].contains(&values.len()) {
        return Ok(values);
    }
    let mut repeated = cpu.scratch::<T>(count)?;
    Strided::broadcast(factor.shape, whole).copy(
        cpu,
        View::of(factor.shape, &values),
        &mut ViewMut::of(whole, &mut repeated),
    );
    Ok(Values::Converted(repeated))
}

fn multiply_integers(gemm: Gemm, cpu: &Cpu, a: &[i64], b: &[i64], product: &mut [i64]) -> Result<()> {
    let Gemm { m, n, k, .. } = gemm;
    let (a_row, a_column) = if gemm.transpose_a { (1, m) } else { (k, 1) };
    let (b_row, b_column) = if gemm.transpose_b { (1, k) } else { (n, 1) };
    for_rows(cpu, product, n, n * k, |index, sums| {
        sums.fill(0);
        for depth in 0..k {
            let factor = a[index / m * m * k % a.len() + index % m * a_row + depth * a_column];
            let terms = b[index / m * k * n % b.len() + depth * b_row..].iter().step_by(b_column);
            zip(&mut *sums, terms)
                .for_each(|(sum, &term)| *sum = sum.wrapping_add(factor.wrapping_mul(term)));
        }
    });
    Ok(())
}

impl GpuKernel for MatMul {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (Gemm { batch, m, n, k, transpose_a, transpose_b, .. }, wholes) =
            self.sizes(inputs[0].shape, inputs[1].shape).ok()?;
        let mut product = Product { real: outputs[0].real()?, batch, m, n, k, transpose_a, transpose_b };
        let mut slots = [inputs[0].slot, inputs[1].slot, outputs[0].slot];
        if inputs[1].count() == k * n && !transpose_a {
            (product.batch, product.m) = (1, batch * m);
        } else {
            for ((slot, &factor), whole) in zip(zip(&mut slots, inputs), &wholes) {
                if factor.count() < i32::try_from(element_count(whole).ok()?).ok()? as usize {
                    let repeated = work.scratch(whole, factor.dtype);
                    work.gather(repeated, factor, &Strided::broadcast(factor.shape, whole))?;
                    *slot = repeated.slot;
                }
            }
        }
        work.multiply(product, slots);
        Some(())
    }
}
