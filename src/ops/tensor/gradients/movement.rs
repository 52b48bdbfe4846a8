//! The gradients of the operators that move elements by shapes alone.

use std::iter::zip;

use super::AddRows;
use crate::ops::prelude::*;
use crate::ops::rules::with_channels_last;
use crate::ops::tensor::number::Number;
use crate::ops::tensor::{
    Arithmetic, Border, Concat, Expand, Identity, OutOfRange, Pad, Range, Reshape, Slice, Transpose,
};

/// The data, through which no gradient flows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopGradient;

impl Operator for StopGradient {
    core_operator!();
    constant_gradient!();
    elementwise!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        Identity.run(context, inputs, outputs)
    }

    fn is_reshape(&self) -> bool {
        true
    }
}

impl Differentiable for Identity {
    fn backward(&self, _: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| Ok(step.gradient))
    }
}

impl Differentiable for Reshape {
    fn backward(&self, _: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| Ok(step.gradient))
    }
}

impl Differentiable for Transpose {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let mut inverse = self.axes.clone();
        self.axes.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
        step.each(|_| builder.transpose(step.gradient, &inverse))
    }
}

impl Differentiable for Expand {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| builder.sum_to(step.gradient, &builder.shape(step.inputs[0])?))
    }
}

impl Differentiable for Concat {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let axis = resolve_axis(self.axis, builder.rank(step.gradient)?)?;
        let lengths: Shape =
            step.inputs.iter().map(|&part| builder.extent(part, axis)).collect::<Result<_>>()?;
        Ok(builder.split(step.gradient, axis, lengths)?.into_iter().map(Some).collect())
    }
}

impl Differentiable for Pad {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (shape, mut inner) = (builder.shape(step.inputs[0])?, step.gradient);
        for (axis, &widths) in self.widths.iter().enumerate().filter(|(_, widths)| **widths != [0, 0]) {
            let len = shape[axis];
            inner = if self.border == Border::Constant {
                builder.slice_axis(inner, axis, widths[0]..widths[0] + len)?
            } else {
                let places =
                    builder.emit(Range { start: 0.0, step: 1.0, count: len, dtype: DType::I64 }, &[])?;
                let sources =
                    builder.emit(Self { widths: smallvec![widths], border: self.border }, &[places])?;
                let mut folded = builder.shape(inner)?;
                folded[axis] = len;
                builder.emit(
                    AddRows { shape: folded, axis, out_of_range: OutOfRange::Refuse },
                    &[inner, sources],
                )?
            };
        }
        step.each(|index| {
            if index == 0 {
                return Ok(inner);
            }
            let (whole, inner) = (builder.sum_to(step.gradient, &[1])?, builder.sum_to(inner, &[1])?);
            builder.binary(Arithmetic::Subtract, whole, inner)
        })
    }
}

impl Differentiable for Slice {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let operator = PlaceSlices { shape: builder.shape(step.inputs[0])?, slices: vec![self.clone()] };
        Ok(smallvec![Some(builder.emit(operator, &[step.gradient])?)])
    }
}

/// An array of zeros, with each input added to its slice.
#[derive(Clone, Debug, PartialEq)]
pub struct PlaceSlices {
    pub shape: Shape,
    pub slices: Vec<Slice>,
}

impl PlaceSlices {
    fn add<T: Number>(&self, parts: &[View<'_>], totals: &mut [T]) -> Result<()> {
        totals.fill(T::ZERO);
        for (slice, part) in zip(&self.slices, parts).filter(|(_, part)| !part.bytes.is_empty()) {
            let (layout, part) = (slice.layout(&self.shape), part.to::<T>()?);
            let run = layout.columns();
            if run.stride == 1 {
                layout.row_starts().for_each(|index, at| {
                    update(&mut totals[at..][..run.extent], row(&part, index, run.extent), T::plus);
                });
            } else {
                layout.for_each(|index, at| totals[at] = totals[at].plus(part[index]));
            }
        }
        Ok(())
    }
}

impl Operator for PlaceSlices {
    core_operator!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        outputs[0].require(&self.shape)?;
        zip(&self.slices, inputs.chunks_mut(1))
            .try_for_each(|(slice, part)| slice.refine(outputs, part, mode))
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        with_number!(outputs[0].dtype, T => outputs[0].write_as::<T>(|totals| self.add(inputs, totals)))
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let turn = |slice: &Slice| Some(Slice { axes: with_channels_last(&slice.axes, rank)? });
        let slices = self.slices.iter().map(turn).collect::<Option<_>>()?;
        Twin::of(Self { shape: with_channels_last(&self.shape, rank)?, slices }, Twin::ALL)
    }
}
