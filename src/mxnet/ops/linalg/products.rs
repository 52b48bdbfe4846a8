//! General matrix products.

use super::{batched, declare_public, matrices, multiply, real_dtypes};
use crate::memory::Block;
use crate::mxnet::prelude::*;
use crate::ops::tensor::Arithmetic;

attributes! {
    struct Product {
        transpose_a: bool = "false",
        transpose_b: bool = "false",
        alpha: f64 = "1",
        beta: f64 = "1",
        axis: i32 = "-2",
    }
    struct PlainProduct {
        transpose_a: bool = "false",
        transpose_b: bool = "false",
        alpha: f64 = "1",
        axis: i32 = "-2",
    }
    struct Gram { transpose: bool = "false", alpha: f64 = "1" }
}

pub(super) fn declare(registry: &mut Registry) {
    declare_public(registry, "_linalg_gemm", "Computes alpha * A * B + beta * C for each matrix.")
        .inputs(&["A", "B", "C"])
        .plain::<Product>();
    declare_public(registry, "_linalg_gemm2", "Computes alpha * A * B for each matrix.")
        .inputs(&["A", "B"])
        .build(|PlainProduct { transpose_a, transpose_b, alpha, axis }| {
            Ok(Product { transpose_a, transpose_b, alpha, beta: 0.0, axis })
        });
    declare_public(registry, "_linalg_syrk", "Multiplies each matrix by its own transpose.").plain::<Gram>();
}

impl Product {
    /// The axis of the matrices' rows, and the product's sizes.
    fn plan(&self, a: &[usize], b: &[usize]) -> Result<(usize, Gemm)> {
        matrices(a)?;
        let (rows, last) = (resolve_axis(self.axis, a.len())?, a.len() - 1);
        ensure!(rows < last, "axis is {}, but the last axis holds the columns", self.axis);
        let batch_axes = || (0..last).filter(|&axis| axis != rows);
        ensure!(
            a.len() == b.len() && batch_axes().all(|axis| a[axis] == b[axis]),
            "the shapes {} and {} differ in their batch axes",
            show(a),
            show(b)
        );
        let Self { transpose_a, transpose_b, alpha, beta, .. } = *self;
        let (m, k) = if transpose_a { (a[last], a[rows]) } else { (a[rows], a[last]) };
        let (depth, n) = if transpose_b { (b[last], b[rows]) } else { (b[rows], b[last]) };
        ensure!(k == depth, "cannot multiply {m}x{k} by {depth}x{n} matrices");
        let batch = batch_axes().map(|axis| a[axis]).product();
        Ok((rows, Gemm { batch, m, n, k, transpose_a, transpose_b, alpha, beta }))
    }
}

impl Operator for Product {
    differentiable!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let (rows, gemm) = self.plan(inputs[0], inputs[1])?;
        let mut shape = Shape::from(inputs[0]);
        (shape[rows], shape[inputs[0].len() - 1]) = (gemm.m, gemm.n);
        if let Some(&addend) = inputs.get(2) {
            ensure!(addend == &shape[..], "C is {}, but the product is {}", show(addend), show(&shape));
        }
        Ok(smallvec![shape])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        real_dtypes(inputs, 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let ((rows, gemm), output) = (self.plan(inputs[0].shape, inputs[1].shape)?, &mut outputs[0]);
        let last = output.shape.len() - 1;
        // The batch axes between the rows and the columns interleave this many matrices.
        let interleaved: usize = output.shape[rows + 1..last].iter().product();
        if interleaved == 1 {
            inputs.get(2).into_iter().for_each(|&addend| output.copy_from(addend));
            return multiply(&gemm, context.cpu, inputs[0], inputs[1], output);
        }
        let element_bytes = output.dtype.size();
        let separate = |input: &View| -> Result<Block<u8>> {
            let mut bytes = Block::for_overwrite(input.bytes.len())?;
            swap_axes(
                input.bytes,
                [input.shape[rows], interleaved, input.shape[last] * element_bytes],
                &mut bytes,
            );
            Ok(bytes)
        };
        let (a, b) = (separate(&inputs[0])?, separate(&inputs[1])?);
        let mut c = inputs.get(2).map_or_else(|| Block::for_overwrite(output.bytes.len()), separate)?;
        let (a, b) = (View { bytes: &a, ..inputs[0] }, View { bytes: &b, ..inputs[1] });
        multiply(&gemm, context.cpu, a, b, &mut ViewMut { bytes: &mut c, ..*output })?;
        swap_axes(&c, [interleaved, gemm.m, gemm.n * element_bytes], output.bytes);
        Ok(())
    }
}

impl Differentiable for Product {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (a, b, gradient) = (step.inputs[0], step.inputs[1], step.gradient);
        step.each(|index| {
            let (factors, transpose_a, transpose_b) = match index {
                0 if self.transpose_a => ([b, gradient], self.transpose_b, true),
                0 => ([gradient, b], false, !self.transpose_b),
                1 if self.transpose_b => ([gradient, a], true, self.transpose_a),
                1 => ([a, gradient], !self.transpose_a, false),
                _ => return builder.with_scalar(Arithmetic::Multiply, gradient, self.beta),
            };
            builder.emit(Self { transpose_a, transpose_b, beta: 0.0, ..*self }, &factors)
        })
    }
}

/// Turns each `[first, second, run]` block of bytes into `[second, first, run]`.
fn swap_axes(source: &[u8], [first, second, run]: [usize; 3], target: &mut [u8]) {
    for (index, bytes) in source.chunks_exact(run.max(1)).enumerate() {
        let (block, i, j) = (index / (first * second), index / second % first, index % second);
        target[((block * second + j) * first + i) * run..][..run].copy_from_slice(bytes);
    }
}

impl Gram {
    fn plan(&self, shape: &[usize]) -> Result<Gemm> {
        let (batch, rows, columns) = matrices(shape)?;
        let (side, depth) = if self.transpose { (columns, rows) } else { (rows, columns) };
        Ok(Gemm {
            batch: batch.iter().product(),
            transpose_a: self.transpose,
            transpose_b: !self.transpose,
            alpha: self.alpha,
            ..Gemm::new(side, side, depth)
        })
    }
}

impl Operator for Gram {
    differentiable!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let side = self.plan(inputs[0])?.m;
        Ok(smallvec![batched(matrices(inputs[0])?.0, &[side, side])])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        real_dtypes(inputs, 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        multiply(&self.plan(inputs[0].shape)?, context.cpu, inputs[0], inputs[0], &mut outputs[0])
    }
}

impl Differentiable for Gram {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, Self { transpose, alpha }) = (step.inputs[0], self.clone());
        let product = Product { transpose_a: transpose, transpose_b: !transpose, alpha, beta: 0.0, axis: -2 };
        let sides =
            product.backward(builder, &Backward { inputs: &[data, data], wanted: &[true, true], ..*step })?;
        let sides = Vec::from_iter(sides.into_iter().flatten());
        step.each(|_| builder.binary(Arithmetic::Add, sides[0], sides[1]))
    }
}
