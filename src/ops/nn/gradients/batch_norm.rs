//! Batch normalisation while a network learns: the batch's own statistics, and the gradients.

use std::hint::select_unpredictable as select;
use std::sync::Arc;

use super::channels::{Lines, channels_at, per_channel, store};
use crate::ops::nn::BatchNorm;
use crate::ops::prelude::*;

fn statistics_dtype(data: DType) -> Result<DType> {
    Ok(if check_float(data)? == DType::F64 { DType::F64 } else { DType::F32 })
}

/// The mean and the variance of each channel, in one pass over the data. They keep its other axes, with an extent of 1.
/// No gradient flows through them: [`ByOwnMoments`] accounts for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchMoments {
    pub axis: i32,
}

impl BatchMoments {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [channels, inner] = channels_at(inputs[0].shape, self.axis)?;
        let (data, lines) = (transposed(cpu, inputs[0].values, channels, inner)?, Lines::new(channels));
        ensure!(!data.is_empty(), "an empty batch has no statistics");
        // Squares are taken around a rough mean, or else a large mean would cancel all digits of the variance.
        let count = data.len() / channels;
        let samples = count.min(7);
        let pivots = lines.repeat(cpu, |channel| {
            let sample = |index: usize| data[(2 * index + 1) * count / (2 * samples) * channels + channel];
            (0..samples).map(sample).sum::<T>() / T::count(samples)
        })?;
        let sums = lines.sums(
            cpu,
            data.len(),
            #[inline(always)]
            |start, sums: &mut [T], squares| {
                for ((sum, square), (&value, &pivot)) in
                    sums.iter_mut().zip(squares).zip(data[start..].iter().zip(&*pivots))
                {
                    *sum += value - pivot;
                    *square += (value - pivot) * (value - pivot);
                }
            },
        )?;
        for channel in 0..channels {
            let (offset, square) = (sums[channel] / count as f64, sums[channels + channel] / count as f64);
            outputs[0].values[channel] = T::of(Element::to_f64(pivots[channel]) + offset);
            outputs[1].values[channel] = T::of(square - offset * offset).at_least(T::zero());
        }
        Ok(())
    }
}

impl Operator for BatchMoments {
    core_operator!();
    computed_as_real!();
    constant_gradient!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![per_channel(inputs[0], self.axis)?; 2])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![statistics_dtype(inputs[0])?; 2])
    }

    fn output_count(&self) -> usize {
        2
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { axis: Twin::axis(self.axis, rank)? as i32 }, 1)
    }
}

/// A normalisation whose mean and variance are the [`BatchMoments`] of its data. Only its gradient differs.
pub struct ByOwnMoments(pub BatchNorm);

impl Operator for ByOwnMoments {
    composite!();
    differentiable!(by 0..=2);

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(self.0, inputs)?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.0.refine(inputs, outputs, mode)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        self.0.dtypes(inputs)
    }
}

impl Differentiable for ByOwnMoments {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        BatchNormGradient { layer: self.0, by_own_moments: true, rectifies: false }.send_back(builder, step)
    }
}

impl Differentiable for BatchNorm {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        BatchNormGradient { layer: *self, by_own_moments: false, rectifies: false }.send_back(builder, step)
    }
}

/// The inputs are the gradient and then the layer's. The outputs are the gradients of the data, the scale and the shift.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchNormGradient {
    pub layer: BatchNorm,
    pub by_own_moments: bool,
    /// Whether the gradient is that of a rectifier after the layer.
    pub rectifies: bool,
}

impl BatchNormGradient {
    fn send_back(self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let found = builder.emit_all(Arc::new(self), &[&[step.gradient], step.inputs].concat())?;
        Ok(smallvec![
            Some(found[0]),
            (!self.layer.ignores_scale).then_some(found[1]),
            Some(found[2]),
            None,
            None
        ])
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [channels, inner] = channels_at(inputs[0].shape, self.layer.axis)?;
        let (gradient, data) = (
            transposed(cpu, inputs[0].values, channels, inner)?,
            transposed(cpu, inputs[1].values, channels, inner)?,
        );
        let ([gamma, beta, mean, variance], lines) =
            ([2, 3, 4, 5].map(|at| inputs[at].values), Lines::new(channels));
        let precision =
            |channel: usize| (Element::to_f64(variance[channel]) + self.layer.epsilon).sqrt().recip();
        let scale = |channel: usize| {
            precision(channel) * if self.layer.ignores_scale { 1.0 } else { Element::to_f64(gamma[channel]) }
        };
        let (means, scales) = (lines.repeat(cpu, |at| mean[at])?, lines.repeat(cpu, |at| T::of(scale(at)))?);
        // The rectifier's input is computed again, which is faster than reading it. Without one, every gradient passes.
        let floors = lines.repeat(cpu, |at| if self.rectifies { -beta[at] } else { T::nan() })?;
        let passed = |gradient: T, scaled: T, floor: T| select(scaled <= floor, T::zero(), gradient);

        let mut sums = lines.sums(
            cpu,
            data.len(),
            #[inline(always)]
            |start, products: &mut [T], totals| {
                let len = totals.len();
                let [gradient, data, means, scales, floors] =
                    [&gradient[start..], &data[start..], &means, &scales, &floors];
                let (gradient, data, means) = (&gradient[..len], &data[..len], &means[..len]);
                let (scales, floors, products) = (&scales[..len], &floors[..len], &mut products[..len]);
                for at in 0..len {
                    let deviation = data[at] - means[at];
                    let gradient = passed(gradient[at], deviation * scales[at], floors[at]);
                    products[at] += gradient * deviation;
                    totals[at] += gradient;
                }
            },
        )?;
        let (by_scale, by_shift) = sums.split_at_mut(channels);
        by_scale.iter_mut().enumerate().for_each(|(channel, sum)| *sum *= precision(channel));
        store(by_scale, &mut outputs[1]);
        store(by_shift, &mut outputs[2]);

        let share = channels as f64 / data.len() as f64;
        let through_moments = |term: f64| if self.by_own_moments { T::of(term * share) } else { T::zero() };
        let slopes = lines.repeat(cpu, |at| through_moments(by_scale[at] * scale(at) * precision(at)))?;
        let offsets = lines.repeat(cpu, |at| through_moments(by_shift[at] * scale(at)))?;
        write_transposed(cpu, outputs[0].values, channels, inner, |output| {
            for_rows(
                cpu,
                output,
                lines.len,
                0,
                #[inline(always)]
                |index, output| {
                    let (start, len) = (index * lines.len, output.len());
                    let (gradient, data) = (&gradient[start..][..len], &data[start..][..len]);
                    let (means, scales, floors) = (&means[..len], &scales[..len], &floors[..len]);
                    let (slopes, offsets) = (&slopes[..len], &offsets[..len]);
                    for at in 0..len {
                        let deviation = data[at] - means[at];
                        let gradient = passed(gradient[at], deviation * scales[at], floors[at]);
                        output[at] = gradient * scales[at] - (deviation * slopes[at] + offsets[at]);
                    }
                },
            );
            Ok(())
        })
    }
}

impl Operator for BatchNormGradient {
    core_operator!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let parameters = per_channel(inputs[1], self.layer.axis)?;
        Ok(smallvec![inputs[1].into(), parameters.clone(), parameters])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[1], inputs[2], inputs[3]])
    }

    fn output_count(&self) -> usize {
        3
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let layer = BatchNorm { axis: Twin::axis(self.layer.axis, rank)? as i32, ..self.layer };
        Twin::of(Self { layer, ..*self }, 2)
    }
}
