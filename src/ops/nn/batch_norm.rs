//! Normalising each channel by statistics that were learned.

use crate::ops::prelude::*;

/// The inputs are data and, for each channel, a scale, a shift, a mean and a variance. Those may be of any float dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchNorm {
    pub epsilon: f64,
    pub axis: i32,
    /// Whether the scale counts as 1, whatever it holds.
    pub ignores_scale: bool,
}

impl BatchNorm {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [data, gamma, beta, mean, variance] = std::array::from_fn(|index| inputs[index].values);
        let axis = resolve_axis(self.axis, inputs[0].shape.len())?;
        let [_, channels, inner] = split(inputs[0].shape, axis..axis + 1);
        let mut scale = cpu.scratch::<T>(channels)?;
        update(&mut scale, variance, |_, variance| (variance + T::of(self.epsilon)).sqrt().recip());
        if !self.ignores_scale {
            update(&mut scale, gamma, |scale, gamma| scale * gamma);
        }
        let scale = &*scale;
        if inner == 1 {
            for_rows(
                cpu,
                outputs[0].values,
                channels,
                0,
                #[inline(always)]
                |index, pixel| {
                    let terms = row(data, index, channels).iter().zip(mean).zip(scale).zip(beta);
                    for (slot, (((&value, &mean), &scale), &beta)) in pixel.iter_mut().zip(terms) {
                        *slot = (value - mean) * scale + beta;
                    }
                },
            );
        } else {
            for_rows(
                cpu,
                outputs[0].values,
                inner,
                0,
                #[inline(always)]
                |index, plane| {
                    let [mean, scale, beta] = [mean, scale, beta].map(|values| values[index % channels]);
                    update(plane, row(data, index, inner), |_, value| (value - mean) * scale + beta);
                },
            );
        }
        Ok(())
    }
}

impl Operator for BatchNorm {
    core_operator!();
    differentiable!(by 0..=2);
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(rank) = inputs[0].rank() else { return Ok(()) };
        let channels = inputs[0].extent(resolve_axis(self.axis, rank)?);
        let mut parameters = inputs[1..].iter_mut().zip(["scale", "shift", "moving mean", "moving variance"]);
        parameters.try_for_each(|(shape, name)| shape.constrain(name, [channels]))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        inputs.iter().try_for_each(|&dtype| check_float(dtype).map(drop))?;
        Ok(smallvec![inputs[0]])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { axis: Twin::axis(self.axis, rank)? as i32, ..*self }, 1)
    }
}

impl GpuKernel for BatchNorm {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output) = (inputs[0], outputs[0]);
        let axis = resolve_axis(self.axis, data.shape.len()).ok()?;
        let [_, channels, inner] = split(data.shape, axis..axis + 1);
        let [gamma, beta, mean, variance] =
            [1, 2, 3, 4].map(|index| work.read_as(inputs[index], data.computed_dtype()));
        let gamma = (!self.ignores_scale).then_some(gamma);
        let arguments = arguments![
            output,
            data,
            data.count(),
            channels,
            inner,
            gamma,
            beta,
            mean,
            variance,
            self.epsilon
        ];
        work.each_element(Source::Elementwise, c"batch_norm", output, arguments)
    }
}
