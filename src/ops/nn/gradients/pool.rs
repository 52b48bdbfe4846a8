//! The gradient of pooling.

use std::hint::select_unpredictable as select;

use crate::memory::Block;
use crate::ops::nn::{Pool, Pooling};
use crate::ops::prelude::*;
use crate::ops::rules::with_channels_last;

/// Channels that go through a window together.
const LANES: usize = 8;

impl Differentiable for Pool {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let operator = PoolGradient { pool: *self, shape: builder.shape(step.inputs[0])? };
        let is_linear = matches!(self.pooling, Pooling::Sum | Pooling::Average { .. });
        let inputs = [step.gradient, step.inputs[0], step.outputs[0]];
        Ok(smallvec![Some(builder.emit(operator, &inputs[..if is_linear { 1 } else { 3 }])?)])
    }
}

/// The inputs are the gradient and, for a maximum or a norm, the pooling's data and output. Of equal maxima, the first
/// gets the gradient.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolGradient {
    pub pool: Pool,
    /// The data's.
    pub shape: Shape,
}

/// What a window covers along one axis: its first pixel, the step, its taps inside, and those with the padding's.
type Span = [usize; 4];

/// One image, with its channels last. The window being worked on covers the pixels that start at `taps`.
struct Sample<'a, T> {
    gradient: &'a [T],
    data: &'a [T],
    pooled: &'a [T],
    channels: usize,
}

impl<T: Real> Sample<'_, T> {
    #[inline(always)]
    fn send_to_maximum(&self, at: usize, taps: &[usize], output: &mut [T]) {
        let last_tap = taps.last().copied().unwrap_or_default();
        for first in (0..self.channels).step_by(LANES) {
            let lanes = LANES.min(self.channels - first);
            // Lanes past the last channel have no gradient to give, so whole vectors serve wherever they fit.
            if at + first + LANES <= self.pooled.len() && last_tap + first + LANES <= output.len() {
                let (maxima, gradient) =
                    (&self.pooled[at + first..][..LANES], &self.gradient[at + first..][..LANES]);
                let mut left: [T; LANES] =
                    std::array::from_fn(|lane| select(lane < lanes, gradient[lane], T::zero()));
                for &tap in taps {
                    give(
                        &mut left,
                        maxima,
                        &self.data[tap + first..][..LANES],
                        &mut output[tap + first..][..LANES],
                    );
                }
                continue;
            }
            for channel in first..first + lanes {
                if let Some(tap) =
                    taps.iter().find(|&tap| self.data[tap + channel] == self.pooled[at + channel])
                {
                    output[tap + channel] += self.gradient[at + channel];
                }
            }
        }
    }

    fn send_through_norm(&self, power: i32, at: usize, taps: &[usize], output: &mut [T]) {
        for channel in (0..self.channels).filter(|channel| !self.pooled[at + channel].is_zero()) {
            let (gradient, norm) = (self.gradient[at + channel], self.pooled[at + channel]);
            for place in taps.iter().map(|tap| tap + channel) {
                output[place] += gradient * (self.data[place] / norm).powi(power - 1);
            }
        }
    }
}

/// Moves what is `left` of the gradient to those `targets` whose value is the maximum.
#[inline(always)]
fn give<T: Real>(left: &mut [T; LANES], maxima: &[T], values: &[T], targets: &mut [T]) {
    let given: [T; LANES] =
        std::array::from_fn(|lane| select(values[lane] == maxima[lane], left[lane], T::zero()));
    *left = std::array::from_fn(|lane| select(values[lane] == maxima[lane], T::zero(), left[lane]));
    let sums: [T; LANES] = std::array::from_fn(|lane| targets[lane] + given[lane]);
    targets.copy_from_slice(&sums);
}

impl PoolGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let Pool { layout, pooling, .. } = self.pool;
        let (image, result) = (layout.image(&self.shape), layout.image(inputs[0].shape));
        let arrays: SmallVec<[_; 3]> =
            inputs.iter().map(|&input| layout.read_as(Channels::Last, cpu, input)).collect::<Result<_>>()?;
        let spans_along = |axis: usize| {
            Block::<Span>::collect((0..result.size[axis]).map(|position| {
                let span = self.pool.span(&image, &result, axis, position);
                [span.inside.start, span.step, span.taps, span.padded]
            }))
        };
        let spans = [spans_along(0)?, spans_along(1)?, spans_along(2)?];
        let most_taps =
            spans.iter().map(|spans| spans.iter().map(|span| span[2]).max().unwrap_or(0)).product();
        let (channels, [_, height, width]) = (image.channels, image.size);
        let (image_len, result_len) = (channels * image.pixels(), channels * result.pixels());
        layout.write_as(Channels::Last, cpu, &mut outputs[0], |output| {
            try_for_rows(
                cpu,
                output,
                image_len,
                4 * image_len,
                #[inline(always)]
                |index, output| {
                    let of_sample =
                        |array: usize, len| arrays.get(array).map_or(&[][..], |array| row(array, index, len));
                    let (gradient, data, pooled) =
                        (of_sample(0, result_len), of_sample(1, image_len), of_sample(2, result_len));
                    let (sample, mut taps) =
                        (Sample { gradient, data, pooled, channels }, cpu.scratch(most_taps)?);
                    let (taps, mut at): (&mut [usize], _) = (&mut taps, 0);
                    output.fill(T::zero());
                    for deep in spans[0].iter() {
                        for down in spans[1].iter() {
                            for across in spans[2].iter() {
                                let mut count = 0;
                                for z in 0..deep[2] {
                                    for y in 0..down[2] {
                                        let line = (deep[0] + z * deep[1]) * height + down[0] + y * down[1];
                                        for x in 0..across[2] {
                                            taps[count] =
                                                (line * width + across[0] + x * across[1]) * channels;
                                            count += 1;
                                        }
                                    }
                                }
                                let taps = &taps[..count];
                                let divisor = match pooling {
                                    Pooling::Average { counts_padding: true } => {
                                        deep[3] * down[3] * across[3]
                                    }
                                    Pooling::Average { counts_padding: false } => count,
                                    _ => 1,
                                };
                                match pooling {
                                    Pooling::Max => sample.send_to_maximum(at, taps, output),
                                    Pooling::Norm(power) => sample.send_through_norm(power, at, taps, output),
                                    Pooling::Sum | Pooling::Average { .. } => {
                                        let (share, terms) =
                                            (T::count(divisor).recip(), &gradient[at..at + channels]);
                                        for &tap in taps {
                                            update(&mut output[tap..], terms, |sum, term| sum + term * share);
                                        }
                                    }
                                }
                                at += channels;
                            }
                        }
                    }
                    Ok(())
                },
            )
        })
    }
}

impl Operator for PoolGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![self.shape.clone()])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let pool = Pool { layout: self.pool.layout.moved()?, ..self.pool };
        Twin::of(Self { pool, shape: with_channels_last(&self.shape, rank)? }, Twin::ALL)
    }
}
