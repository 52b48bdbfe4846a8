//! The products of multi-head attention, on projections stored as `[time, batch, heads, parts, width]`.

use crate::memory::Block;
use crate::mxnet::prelude::*;
use crate::ops::tensor::{Arithmetic, MatMul};

pub(super) fn declare(registry: &mut Registry) {
    let mut declare = |name, summary, inputs: &[&'static str], product, parts| {
        registry.declare(name, summary).inputs(inputs).build(move |Heads { heads }| {
            check_positive("heads", heads).map(|()| Attention { heads, product, parts })
        });
    };
    let (scores, mixture) =
        ("The scaled products of queries and keys.", "The values, weighted by attention.");
    declare("_contrib_interleaved_matmul_selfatt_qk", scores, &["queries_keys_values"], Product::Scores, 3);
    declare(
        "_contrib_interleaved_matmul_selfatt_valatt",
        mixture,
        &["queries_keys_values", "attention"],
        Product::Mixture,
        3,
    );
    declare("_contrib_interleaved_matmul_encdec_qk", scores, &["queries", "keys_values"], Product::Scores, 2);
    declare(
        "_contrib_interleaved_matmul_encdec_valatt",
        mixture,
        &["keys_values", "attention"],
        Product::Mixture,
        2,
    );
    registry
        .declare("_contrib_div_sqrt_dim", "Divides the data by the square root of its last extent.")
        .build(|()| Ok(DivideByRoot));
}

attributes! {
    struct Heads { heads: usize }
}

#[derive(Clone, Copy, PartialEq)]
enum Product {
    Scores,
    Mixture,
}

struct Attention {
    heads: usize,
    product: Product,
    /// The interleaved input holds queries, keys and values, or only the last two.
    parts: usize,
}

/// Copies `part` of `parts` out of each of `matrices` heads, as `[matrices, time, width]`.
fn gather<T: Real>(
    cpu: &Cpu,
    data: Input<T>,
    matrices: usize,
    part: usize,
    parts: usize,
) -> Result<Block<T>> {
    let (steps, mut gathered) = (data.shape[0], cpu.scratch(data.values.len() / parts)?);
    let width = gathered.len() / matrices / steps.max(1);
    for_rows(cpu, &mut gathered, width, 0, |index, values| {
        values.copy_from_slice(row(
            data.values,
            (index % steps * matrices + index / steps) * parts + part,
            width,
        ));
    });
    Ok(gathered)
}

impl Attention {
    fn interleaved_input(&self) -> usize {
        usize::from(self.product == Product::Scores && self.parts == 2)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (interleaved, parts) = (inputs[self.interleaved_input()], self.parts);
        let [keys, batch, features] = dims(interleaved.shape);
        let (matrices, width) = (batch * self.heads, features / parts / self.heads);
        if self.product == Product::Scores {
            let left = gather(cpu, inputs[0], matrices, 0, if parts == 3 { 3 } else { 1 })?;
            let right = gather(cpu, interleaved, matrices, parts - 2, parts)?;
            let (alpha, gemm) = ((width as f64).sqrt().recip(), Gemm::new(inputs[0].shape[0], keys, width));
            return T::multiply(
                Gemm { batch: matrices, transpose_b: true, alpha, ..gemm },
                cpu,
                &left,
                &right,
                outputs[0].values,
            );
        }
        let (queries, values) = (outputs[0].shape[0], gather(cpu, interleaved, matrices, parts - 1, parts)?);
        let mut mixed = cpu.scratch(outputs[0].values.len())?;
        T::multiply(
            Gemm { batch: matrices, ..Gemm::new(queries, width, keys) },
            cpu,
            inputs[1].values,
            &values,
            &mut mixed,
        )?;
        for_rows(cpu, outputs[0].values, width, 0, |index, values| {
            values.copy_from_slice(row(&mixed, index % matrices * queries + index / matrices, width));
        });
        Ok(())
    }
}

impl Operator for Attention {
    of_one_float_dtype!();
    differentiable!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [keys, batch, interleaved] = inputs[self.interleaved_input()].axes("the keys and values")?;
        divide(interleaved, self.parts * self.heads, "features")?;
        let (features, matrices) =
            (divide(interleaved, self.parts, "features")?, product(&[batch, Some(self.heads)]));
        if self.product == Product::Mixture {
            inputs[1].constrain("attention", [matrices, keys.filter(|_| self.parts == 3), keys])?;
            return outputs[0].constrain("output", [inputs[1].extent(1), batch, features]);
        }
        if self.parts == 2 {
            inputs[0].constrain("queries", [None, batch, features])?;
        }
        outputs[0].constrain("output", [matrices, inputs[0].extent(0), keys])
    }
}

impl Attention {
    /// What [`gather`] copies.
    fn part(&self, builder: &mut dyn Builder, data: ValueId, part: usize, parts: usize) -> Result<ValueId> {
        let [steps, batch, features] = dims(&builder.shape(data)?);
        let (matrices, width) = (batch * self.heads, features / parts / self.heads);
        let data = builder.reshape(data, &[steps, matrices, parts, width])?;
        let part = builder.slice_axis(data, 2, part..part + 1)?;
        builder.shuffle(part, &[steps, matrices, width], &[1, 0, 2], &[matrices, steps, width])
    }
}

/// Undoes [`Attention::part`] for all parts.
fn interleave(builder: &mut dyn Builder, parts: &[ValueId]) -> Result<ValueId> {
    let joined = builder.concat(parts, 2)?;
    builder.transpose(joined, &[1, 0, 2])
}

impl Differentiable for Attention {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (interleaved, parts) = (step.inputs[self.interleaved_input()], self.parts);
        let of_columns = MatMul { transpose_a: true, transpose_b: false };
        if self.product == Product::Mixture {
            let (gradient, values) = (
                self.part(builder, step.gradient, 0, 1)?,
                self.part(builder, interleaved, parts - 1, parts)?,
            );
            let (by_values, zeros) =
                (builder.emit(of_columns, &[step.inputs[1], gradient])?, builder.zeros_like(values)?);
            let by_attention =
                builder.emit(MatMul { transpose_a: false, transpose_b: true }, &[gradient, values])?;
            return Ok(smallvec![
                Some(interleave(builder, &[zeros, zeros, by_values][3 - parts..])?),
                Some(by_attention)
            ]);
        }
        let queries = self.part(builder, step.inputs[0], 0, if parts == 3 { 3 } else { 1 })?;
        let keys = self.part(builder, interleaved, parts - 2, parts)?;
        let root = (builder.extent(keys, 2)? as f64).sqrt();
        let gradient = builder.with_scalar(Arithmetic::Divide, step.gradient, root)?;
        let (by_queries, by_keys) =
            (builder.matmul(gradient, keys)?, builder.emit(of_columns, &[gradient, queries])?);
        let zeros = builder.zeros_like(keys)?;
        Ok(if parts == 3 {
            smallvec![Some(interleave(builder, &[by_queries, by_keys, zeros])?)]
        } else {
            smallvec![
                Some(interleave(builder, &[by_queries])?),
                Some(interleave(builder, &[by_keys, zeros])?)
            ]
        })
    }
}

struct DivideByRoot;

impl Operator for DivideByRoot {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let root = (builder.shape(inputs[0])?.last().copied().unwrap_or(1) as f64).sqrt();
        let divisor = if builder.dtype(inputs[0])?.is_float() { root } else { root.floor() };
        Ok(smallvec![builder.with_scalar(Arithmetic::Divide, inputs[0], divisor)?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)
    }
}
