//! The gradient of resampling: each output gives its share back to the pixels that made it.

use super::{Alignment, Resize};
use crate::ops::prelude::*;
use crate::ops::rules::with_channels_last;
use crate::tensor::Values;

impl Differentiable for Resize {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let operator = ResizeGradient { resize: self.clone(), shape: builder.shape(step.inputs[0])? };
        Ok(smallvec![Some(builder.emit(operator, &[step.gradient])?)])
    }
}

#[derive(Clone, Debug, PartialEq)]
struct ResizeGradient {
    resize: Resize,
    /// The data's.
    shape: Shape,
}

impl ResizeGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (mut shape, mut values) =
            (Shape::from_slice(inputs[0].shape), Values::Borrowed(inputs[0].values));
        if values.is_empty() {
            outputs[0].values.fill(T::zero());
            return Ok(());
        }
        for resized in &self.resize.axes {
            let (extent, [outer, len, inner]) =
                (self.shape[resized.axis], split(&shape, resized.axis..resized.axis + 1));
            let (taps, mut next) =
                (self.resize.taps::<T>(cpu, resized, extent)?, cpu.scratch(outer * extent * inner)?);
            let is_filled = |position| {
                matches!(self.resize.alignment, Alignment::Crop(_))
                    && !(0.0..=(extent - 1) as f32).contains(&self.resize.place(resized, extent, position))
            };
            for_rows(
                cpu,
                &mut next,
                extent * inner,
                len * inner * taps.each,
                #[inline(always)]
                |index, sums: &mut [T]| {
                    sums.fill(T::zero());
                    for position in (0..len).filter(|&position| !is_filled(position)) {
                        let terms = row(&values, index * len + position, inner);
                        let pixels = row(&taps.pixels, position, taps.each);
                        for (&pixel, &weight) in pixels.iter().zip(row(&taps.weights, position, taps.each)) {
                            update(row_mut(sums, pixel, inner), terms, |sum, term| sum + term * weight);
                        }
                    }
                },
            );
            (shape[resized.axis], values) = (extent, Values::Converted(next));
        }
        outputs[0].values.copy_from_slice(&values);
        Ok(())
    }
}

impl Operator for ResizeGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![self.shape.clone()])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let resize = self.resize.channels_last(rank)?.operator.downcast::<Resize>()?.clone();
        Twin::of(Self { resize, shape: with_channels_last(&self.shape, rank)? }, 1)
    }
}
