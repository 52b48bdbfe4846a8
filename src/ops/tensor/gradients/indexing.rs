//! The gradients of gathers and scatters, each of which is the other's.

use std::iter::zip;

use crate::ops::prelude::*;
use crate::ops::tasks::in_chunks;
use crate::ops::tensor::number::Number;
use crate::ops::tensor::{
    Arithmetic, Gather, GatherElements, GatherSlices, OutOfRange, ScatterElements, ScatterSlices, positions,
};

impl Differentiable for Gather {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let shape = builder.shape(step.inputs[0])?;
        let operator =
            AddRows { axis: resolve_axis(self.axis, shape.len())?, shape, out_of_range: self.out_of_range };
        Ok(smallvec![Some(builder.emit(operator, &[step.gradient, step.inputs[1]])?), None])
    }
}

/// The reverse of `Gather`: an array of zeros, with the slices of the first input added at the indices of the second.
#[derive(Clone, Debug, PartialEq)]
pub struct AddRows {
    pub shape: Shape,
    pub axis: usize,
    pub out_of_range: OutOfRange,
}

impl AddRows {
    /// Each thread adds to its own rows, in the order of the indices, so the sums do not depend on the threads.
    fn add<T: Number>(&self, cpu: &Cpu, slices: &[T], rows: &[usize], totals: &mut [T]) {
        let Along { len, inner, .. } = Along::axis(&self.shape, self.axis);
        let add_block = |group: usize, first: usize, block: &mut [T]| {
            block.fill(T::ZERO);
            let own = first..first + block.len() / inner;
            for (&at, slice) in zip(rows, row(slices, group, rows.len() * inner).chunks_exact(inner)) {
                if own.contains(&at) {
                    update(row_mut(block, at - first, inner), slice, T::plus);
                }
            }
        };
        if totals.len() == len * inner {
            let block_rows = len.div_ceil(if totals.len() < TASK_ELEMENTS { 1 } else { cpu.threads() });
            cpu.for_chunks(totals, block_rows * inner, |index, block| {
                add_block(0, index * block_rows, block)
            });
        } else {
            in_chunks(cpu, totals, len * inner, (len + rows.len()) * inner, &|first, groups| {
                zip(first.., groups.chunks_exact_mut(len * inner))
                    .for_each(|(group, block)| add_block(group, 0, block));
            });
        }
    }
}

impl Operator for AddRows {
    core_operator!();
    dtype_of_input!(0);

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs[0].require(&self.shape)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let rows = positions(inputs[1], |_, index| self.out_of_range.resolve(index, self.shape[self.axis]))?;
        with_number!(outputs[0].dtype, T => outputs[0].write_as::<T>(|totals| {
            self.add(context.cpu, &inputs[0].to()?, &rows, totals);
            Ok(())
        }))
    }
}

fn scatter_into_zeros(
    builder: &mut dyn Builder,
    scatter: impl Operator,
    step: &Backward<'_>,
) -> Result<Gradients> {
    let zeros = builder.zeros_like(step.inputs[0])?;
    Ok(smallvec![Some(builder.emit(scatter, &[zeros, step.inputs[1], step.gradient])?), None])
}

impl Differentiable for GatherElements {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let Self { axis, out_of_range } = *self;
        scatter_into_zeros(
            builder,
            ScatterElements { axis, combine: Some(Arithmetic::Add), out_of_range },
            step,
        )
    }
}

impl Differentiable for GatherSlices {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        ensure!(self.batch_axes == 0, "a gather within batches has no gradient");
        let scatter = ScatterSlices { combine: Some(Arithmetic::Add), out_of_range: self.out_of_range };
        scatter_into_zeros(builder, scatter, step)
    }
}

/// Of several updates that replace one element, each gets its gradient.
fn reverse_scatter(
    builder: &mut dyn Builder,
    (scatter, combine): (impl Operator + Copy, Option<Arithmetic>),
    gather: impl Operator + Copy,
    step: &Backward<'_>,
) -> Result<Gradients> {
    step.each(|index| match (index, combine) {
        (0, None) => {
            let zeros = builder.zeros_like(step.inputs[2])?;
            builder.emit(scatter, &[step.gradient, step.inputs[1], zeros])
        }
        (0, Some(Arithmetic::Add)) => Ok(step.gradient),
        (_, None | Some(Arithmetic::Add)) => builder.emit(gather, &[step.gradient, step.inputs[1]]),
        (_, Some(other)) => Err(failure!("a scatter that combines by {other:?} has no gradient")),
    })
}

impl Differentiable for ScatterElements {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let gather = GatherElements { axis: self.axis, out_of_range: self.out_of_range };
        reverse_scatter(builder, (*self, self.combine), gather, step)
    }
}

impl Differentiable for ScatterSlices {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let gather = GatherSlices { batch_axes: 0, out_of_range: self.out_of_range };
        reverse_scatter(builder, (*self, self.combine), gather, step)
    }
}
