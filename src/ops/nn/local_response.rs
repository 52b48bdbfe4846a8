//! Scaling each value by the energy of its neighbouring channels.

use crate::ops::prelude::*;

/// Divides by `(offset + alpha * mean square) ^ beta`, where the mean is over `size` channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalResponse {
    pub size: usize,
    pub alpha: f32,
    pub beta: f32,
    pub offset: f32,
    pub layout: Channels,
}

impl LocalResponse {
    /// The channels, and the distance between neighbouring ones.
    pub(super) fn channels(&self, shape: &[usize]) -> Result<[usize; 2]> {
        let axis = resolve_axis(self.layout.axis(), shape.len())?;
        let [_, channels, step] = split(shape, axis..axis + 1);
        Ok([channels, step])
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [channels, step] = self.channels(inputs[0].shape)?;
        let (len, radius) = (channels * step, (self.size / 2).min(channels - 1));
        let (alpha, offset) = (T::of(self.alpha) / T::count(self.size), T::of(self.offset));
        for_rows(
            cpu,
            outputs[0].values,
            len,
            4 * len,
            #[inline(always)]
            |index, block| {
                let values = row(inputs[0].values, index, len);
                update(block, values, |_, value| value * value);
                for shift in (1..=radius).map(|distance| distance * step) {
                    update(block, &values[shift..], |energy, value| energy + value * value);
                    // An even size has one more channel after the centre than before it.
                    if shift <= ((self.size - 1) / 2).saturating_mul(step) {
                        update(&mut block[shift..], values, |energy, value| energy + value * value);
                    }
                }
                block.iter_mut().for_each(|energy| *energy = offset + alpha * *energy);
                if self.beta == 0.75 {
                    update(block, values, |base, value| value / (base.sqrt() * base.sqrt().sqrt()));
                } else {
                    update(block, values, |base, value| value * base.powf(T::of(-self.beta)));
                }
            },
        );
        Ok(())
    }
}

impl Operator for LocalResponse {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        check_positive("size", self.size)?;
        inputs[0].at_least("data", 3)?;
        keep_shape(inputs, outputs)
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self { layout: self.layout.moved()?, ..*self }, 1)
    }
}

impl GpuKernel for LocalResponse {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output, [channels, step]) = (inputs[0], outputs[0], self.channels(inputs[0].shape).ok()?);
        let size = i32::try_from(self.size).ok()?;
        let arguments =
            arguments![output, data, data.count(), channels, step, size, self.alpha, self.beta, self.offset];
        work.each_element(Source::Windows, c"local_response", output, arguments)
    }
}
