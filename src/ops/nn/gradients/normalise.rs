//! The gradient of normalising by statistics of the data itself.

use super::softmax::sum_pairs;
use crate::ops::nn::{Normalise, Over, Spread};
use crate::ops::prelude::*;
use crate::ops::tensor::Arithmetic::Multiply;

impl Normalise {
    /// A shape for the data, and one for `count` parameters that broadcasts to it.
    fn aligned(&self, data: &[usize], count: usize) -> Result<[Shape; 2]> {
        let (view, axes): (Shape, _) = match self.over {
            Over::Axis(_) | Over::From(_) => (data.into(), self.over.axes(data.len())?),
            Over::Planes(layout) => {
                let axis = resolve_axis(layout.axis(), data.len())?;
                (data.into(), axis..axis + 1)
            }
            Over::Groups(_) => {
                (smallvec![data[0], count, data[1..].iter().product::<usize>() / count.max(1)], 1..2)
            }
        };
        let parameters =
            view.iter().enumerate().map(|(axis, &extent)| if axes.contains(&axis) { extent } else { 1 });
        let parameters = parameters.collect();
        Ok([view, parameters])
    }
}

impl Differentiable for Normalise {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, shape) = (step.inputs[0], builder.shape(step.inputs[0])?);
        let Some(&scale) = step.inputs.get(1) else {
            return Ok(smallvec![Some(builder.emit(NormaliseGradient(*self), &[step.gradient, data])?)]);
        };
        let [view, parameters] = self.aligned(&shape, builder.shape(scale)?.iter().product())?;
        let gradient = builder.reshape(step.gradient, &view)?;
        step.each(|index| match index {
            0 => {
                let scale = builder.reshape(scale, &parameters)?;
                let scaled = builder.binary(Multiply, gradient, scale)?;
                let scaled = builder.reshape(scaled, &shape)?;
                builder.emit(NormaliseGradient(*self), &[scaled, data])
            }
            1 => {
                let normalised = builder.emit(*self, &[data])?;
                let normalised = builder.reshape(normalised, &view)?;
                let products = builder.binary(Multiply, gradient, normalised)?;
                builder.sum_to(products, &parameters)
            }
            _ => builder.sum_to(gradient, &parameters),
        })
    }
}

/// For a layer without parameters. The inputs are the gradient and the data.
#[derive(Clone, Copy, Debug, PartialEq)]
struct NormaliseGradient(Normalise);

impl NormaliseGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, len, inner] = self.0.over.lines(inputs[0].shape)?;
        let (gradients, data) =
            (transposed(cpu, inputs[0].values, len, inner)?, transposed(cpu, inputs[1].values, len, inner)?);
        let count = if self.0.by == Spread::Length { T::one() } else { T::count(len) };
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let (gradient, values) = (row(&gradients, index, len), row(&data, index, len));
                    let [mean, factor] = self.0.statistics(values);
                    let offset = if self.0.by == Spread::Deviation {
                        sum(gradient, |term| term) / count
                    } else {
                        T::zero()
                    };
                    update(output, values, |_, value| (value - mean) * factor);
                    let slope =
                        sum_pairs(gradient, output, |gradient, normalised| gradient * normalised) / count;
                    update(output, gradient, |normalised, gradient| {
                        (gradient - offset - normalised * slope) * factor
                    });
                },
            );
            Ok(())
        })
    }
}

impl Operator for NormaliseGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![inputs[0].into()])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self(*self.0.channels_last(rank)?.operator.downcast()?), Twin::ALL)
    }
}
