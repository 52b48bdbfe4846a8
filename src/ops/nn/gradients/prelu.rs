//! The gradients of the rectifier whose slope is learned.

use std::hint::select_unpredictable as select;
use std::iter::zip;
use std::sync::Arc;

use super::channels::{Lines, channels_at, per_channel, store};
use crate::ops::nn::PRelu;
use crate::ops::prelude::*;

impl Differentiable for PRelu {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let inputs = [step.gradient, step.inputs[0], step.inputs[1]];
        Ok(builder.emit_all(Arc::new(PReluGradient(*self)), &inputs)?.into_iter().map(Some).collect())
    }
}

/// The inputs are the gradient, the data and the slopes. The outputs are the gradients of the last two.
#[derive(Clone, Copy, Debug, PartialEq)]
struct PReluGradient(PRelu);

impl PReluGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let slopes = inputs[2].values;
        let [channels, inner] =
            if slopes.len() == 1 { [1, 1] } else { channels_at(inputs[0].shape, self.0.axis)? };
        let (gradient, data) = (
            transposed(cpu, inputs[0].values, channels, inner)?,
            transposed(cpu, inputs[1].values, channels, inner)?,
        );
        let lines = Lines::new(channels);
        let sums = lines.sums(
            cpu,
            data.len(),
            #[inline(always)]
            |start, sums: &mut [T], _| {
                for (sum, (&gradient, &value)) in zip(sums, zip(&gradient[start..], &data[start..])) {
                    *sum += select(value > T::zero(), T::zero(), gradient * value);
                }
            },
        )?;
        store(&sums, &mut outputs[1]);
        let slopes = lines.repeat(cpu, |channel| slopes[channel])?;
        write_transposed(cpu, outputs[0].values, channels, inner, |output| {
            for_rows(
                cpu,
                output,
                lines.len,
                0,
                #[inline(always)]
                |index, output| {
                    let sources = zip(&gradient[index * lines.len..], &data[index * lines.len..]);
                    for ((slot, &slope), (&gradient, &value)) in zip(zip(output, &*slopes), sources) {
                        *slot = select(value > T::zero(), gradient, gradient * slope);
                    }
                },
            );
            Ok(())
        })
    }
}

impl Operator for PReluGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let data = inputs[1];
        let slopes =
            if inputs[2] == [1] { smallvec![1; data.len()] } else { per_channel(data, self.0.axis)? };
        Ok(smallvec![data.into(), slopes])
    }

    fn output_count(&self) -> usize {
        2
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self(PRelu { axis: Twin::axis(self.0.axis, rank)? as i32 }), 2)
    }
}
