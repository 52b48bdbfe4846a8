//! The weight gradient where each channel has a filter of its own, and a vector holds neighbouring channels.

use super::weights::{Cut, Job, Task, block_size};
use crate::cpu::simd::{LINE, Vector, kernel};
use crate::cpu::tasks::volume;

const MOST_CHANNELS: usize = 128;
/// Vectors whose sums are in flight together.
const TOGETHER: usize = 4;

/// It counts as one group with one input channel. Its terms are rows of the output.
pub(super) fn cut(job: &Job) -> Cut {
    let channels = job.geometry.out_channels;
    Cut {
        groups: 1,
        channels: [1, channels],
        block: [1, block_size(channels, MOST_CHANNELS, LINE)],
        terms: job.batch * job.axes[0].output,
        fewest_terms: 256_usize.div_ceil(job.axes[1].output),
        workspace: volume([job.taps(), MOST_CHANNELS]),
    }
}

pub(super) fn sum<V: Vector>(job: &Job, task: &Task, workspace: &mut [f32]) {
    let ([down, across], channels, stride) = (job.axes, job.geometry.out_channels, task.padded_outputs());
    let sums = &mut workspace[..job.taps() * stride];
    sums.fill(0.0);
    kernel!(
        V,
        for line in task.terms.clone() {
            let (image, y) = (line / down.output, line % down.output);
            for tap_x in 0..across.kernel {
                let is_outside = |x: &usize| across.source(*x, tap_x) >= across.input;
                let first = (0..across.output).take_while(is_outside).count();
                let count = (first..across.output).len()
                    - (first..across.output).rev().take_while(is_outside).count();
                for tap_y in down.taps_inside(y).filter(|_| count > 0) {
                    let pixel = (image * down.input + down.source(y, tap_y)) * across.input
                        + across.source(first, tap_x);
                    let run = Run {
                        inputs: &job.input[pixel * channels + task.outputs.start..],
                        gradients: &job.gradient
                            [(line * across.output + first) * channels + task.outputs.start..],
                        steps: [across.stride * channels, channels],
                        count,
                    };
                    let sums = &mut sums[(tap_y * across.kernel + tap_x) * stride..][..stride];
                    let mut channel = 0;
                    while channel + TOGETHER * V::LANES <= task.outputs.len() {
                        run.add::<V, TOGETHER>(channel, V::LANES, sums);
                        channel += TOGETHER * V::LANES;
                    }
                    while channel < task.outputs.len() {
                        run.add::<V, 1>(channel, V::LANES.min(task.outputs.len() - channel), sums);
                        channel += V::LANES;
                    }
                }
            }
        }
    );
}

/// The pixels of one row that one tap multiplies.
struct Run<'a> {
    inputs: &'a [f32],
    gradients: &'a [f32],
    steps: [usize; 2],
    count: usize,
}

impl Run<'_> {
    /// Adds the products of `N` vectors of `lanes` channels each.
    #[inline(always)]
    fn add<V: Vector, const N: usize>(&self, channel: usize, lanes: usize, sums: &mut [f32]) {
        let [input_end, gradient_end] =
            self.steps.map(|step| (self.count - 1) * step + channel + (N - 1) * V::LANES + lanes);
        assert!(input_end <= self.inputs.len() && gradient_end <= self.gradients.len());
        let mut totals = [V::zero(); N];
        for pixel in 0..self.count {
            for n in 0..N {
                let at = channel + n * V::LANES;
                // SAFETY: the ends were checked above.
                totals[n] = unsafe {
                    let input = V::load_up_to(self.inputs.as_ptr().add(pixel * self.steps[0] + at), lanes);
                    input.mul_add(
                        V::load_up_to(self.gradients.as_ptr().add(pixel * self.steps[1] + at), lanes),
                        totals[n],
                    )
                };
            }
        }
        for n in 0..N {
            let place = &mut sums[channel + n * V::LANES..][..V::LANES];
            (V::read(place) + totals[n]).write(place);
        }
    }
}
