//! The rectifier whose slope below zero is learned.

use super::batch_norm::along_channels;
use crate::cuda::Formula;
use crate::ops::prelude::*;

/// The inputs are data and slopes: one for each channel along `axis`, or one for all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PRelu {
    pub axis: i32,
}

#[inline(always)]
fn leak<T: Real>(value: T, slope: T) -> T {
    if value > T::zero() { value } else { value * slope }
}

impl PRelu {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (Input { shape, values }, slopes, output) =
            (inputs[0], inputs[1].values, &mut *outputs[0].values);
        if let [slope] = *slopes {
            map_into(cpu, values, output, |value| leak(value, slope));
            return Ok(());
        }
        let axis = resolve_axis(self.axis, shape.len())?;
        match split(shape, axis..axis + 1) {
            [_, channels, 1] => for_rows(
                cpu,
                output,
                channels,
                0,
                #[inline(always)]
                |index, pixel| {
                    let sources = row(values, index, channels).iter().zip(slopes);
                    pixel
                        .iter_mut()
                        .zip(sources)
                        .for_each(|(slot, (&value, &slope))| *slot = leak(value, slope));
                },
            ),
            [_, channels, len] => for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, plane| {
                    let slope = slopes[index % channels];
                    update(plane, row(values, index, len), |_, value| leak(value, slope));
                },
            ),
        }
        Ok(())
    }
}

impl Operator for PRelu {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let [slopes] = inputs[1].axes("slopes")?;
        let Some(rank) = inputs[0].rank().filter(|_| slopes.is_some_and(|slopes| slopes != 1)) else {
            return Ok(());
        };
        let channels = inputs[0].extent(resolve_axis(self.axis, rank)?);
        inputs[1].constrain("slopes", [channels])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { axis: Twin::axis(self.axis, rank)? as i32 }, 1)
    }
}

impl Elementwise for PRelu {
    fn express(&self, expression: &mut Expression, inputs: &[Term], _: DType) -> Option<Term> {
        Some(expression.apply(Formula::Leaky, inputs))
    }

    fn parameter_shape(&self, index: usize, count: usize, rank: usize) -> Option<Shape> {
        (index > 0).then(|| along_channels(count, self.axis, rank))
    }
}
