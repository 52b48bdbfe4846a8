//! The gradients of convolution and of its transpose. Each one's data gradient is the other.

use bytemuck::{cast_slice, cast_slice_mut};

use super::channels::BiasGradient;
use crate::ops::nn::{Conv, ConvTranspose, Padding};
use crate::ops::prelude::*;
use crate::ops::tensor::{Progression, Slice};

impl Differentiable for Conv {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, weight, gradient) = (step.inputs[0], step.inputs[1], step.gradient);
        step.each(|index| match index {
            0 => builder.emit(self.transposed_for(&builder.shape(data)?)?, &[gradient, weight]),
            1 => builder.emit(ConvWeightGradient(*self), &[gradient, data]),
            _ => builder.emit(BiasGradient { axis: self.layout.axis() }, &[gradient]),
        })
    }
}

impl Conv {
    /// What takes an output back to the shape of the data.
    fn transposed_for(&self, data: &[usize]) -> Result<ConvTranspose> {
        let size = self.layout.image(data).size;
        let (mut padding, mut extension) = (SmallVec::<[_; 3]>::new(), [0; 3]);
        for (at, (axis, &extent)) in
            self.sliding.axes().iter().zip(&size[3 - self.sliding.rank()..]).enumerate()
        {
            padding.push(Padding::Fixed(axis.padding_around(extent)));
            extension[at] = axis.travel(extent)? % axis.stride;
        }
        Ok(ConvTranspose { conv: Self { sliding: self.sliding.with_padding(&padding)?, ..*self }, extension })
    }
}

impl Differentiable for ConvTranspose {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, weight, gradient) = (step.inputs[0], step.inputs[1], step.gradient);
        step.each(|index| match index {
            0 => {
                // An extension of a stride or more gives the convolution positions that the data lacks.
                let (whole, shape) = (builder.emit(self.conv, &[gradient, weight])?, builder.shape(data)?);
                builder.slice(
                    whole,
                    Slice { axes: shape.iter().map(|&extent| Progression::of(0..extent)).collect() },
                )
            }
            1 => builder.emit(ConvWeightGradient(self.conv), &[data, gradient]),
            _ => builder.emit(BiasGradient { axis: self.conv.layout.axis() }, &[gradient]),
        })
    }
}

/// The inputs are the gradient and the data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConvWeightGradient(pub Conv);

impl ConvWeightGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (Conv { layout, sliding, groups }, weights) = (self.0, &mut *outputs[0].values);
        let (result, image) = (layout.image(inputs[0].shape), layout.image(inputs[1].shape));
        let tuned = self.0.tuned(image.channels, result.channels).filter(|_| T::IS_F32);
        let wanted = if tuned.is_some() { Channels::Last } else { Channels::First };
        let (gradient, data) =
            (layout.read_as(wanted, cpu, inputs[0])?, layout.read_as(wanted, cpu, inputs[1])?);
        if let Some(geometry) = tuned {
            let (data, size) = ((cast_slice(&data), image.extent()), [result.size[1], result.size[2]]);
            return cpu::weight_gradient(
                cpu,
                geometry,
                data,
                (cast_slice(&gradient), size),
                cast_slice_mut(weights),
            );
        }
        let (depth, positions) = (weights.len() / result.channels, result.pixels());
        let gemm = Gemm {
            batch: groups,
            transpose_b: true,
            beta: 1.0,
            ..Gemm::new(result.channels / groups, depth, positions)
        };
        let mut columns = cpu.scratch((groups * depth).saturating_mul(positions))?;
        weights.fill(T::zero());
        (0..image.batch).filter(|_| positions > 0).try_for_each(|index| {
            let planes = row(&data, index, image.channels * image.pixels());
            sliding.unfold(cpu, planes, image.size, result.size, &mut columns);
            T::multiply(gemm, cpu, row(&gradient, index, result.channels * positions), &columns, weights)
        })
    }
}

impl Operator for ConvWeightGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let Conv { layout, sliding, groups } = self.0;
        let leading = [layout.image(inputs[0]).channels, layout.image(inputs[1]).channels / groups];
        Ok(smallvec![leading.into_iter().chain(sliding.axes().iter().map(|axis| axis.kernel)).collect()])
    }
}
