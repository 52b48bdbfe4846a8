//! Normalising each channel by statistics that were learned.

use crate::cuda::Formula;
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

impl Elementwise for BatchNorm {
    fn express(&self, expression: &mut Expression, inputs: &[Term], dtype: DType) -> Option<Term> {
        let computed = if dtype == DType::F64 { dtype } else { DType::F32 };
        let [data, gamma, beta, mean, variance] =
            [0, 1, 2, 3, 4].map(|index| expression.convert(inputs[index], computed));
        let epsilon = expression.number(self.epsilon, computed);
        let variance = expression.apply(Formula::Add, &[variance, epsilon]);
        let mut scale = expression.apply(Formula::ReciprocalSqrt, &[variance]);
        if !self.ignores_scale {
            scale = expression.apply(Formula::Multiply, &[scale, gamma]);
        }
        let steps = [(Formula::Subtract, mean), (Formula::Multiply, scale), (Formula::Add, beta)];
        let result = steps
            .into_iter()
            .fold(data, |value, (formula, operand)| expression.apply(formula, &[value, operand]));
        Some(expression.convert(result, dtype))
    }

    fn parameter_shape(&self, index: usize, count: usize, rank: usize) -> Option<Shape> {
        (index > 0).then(|| along_channels(count, self.axis, rank))
    }
}

/// The shape in which `count` values, one for each channel or one for all, broadcast to an array of `rank` axes.
pub(super) fn along_channels(count: usize, axis: i32, rank: usize) -> Shape {
    let axis = resolve_axis(axis, rank).ok();
    (0..rank).map(|at| if Some(at) == axis { count } else { 1 }).collect()
}
