//! The gradient of a convolution's weights: for each tap, a sum over all pixels of input times output gradient.
//!
//! A task takes a block of the weights and a slice of the pixels. Both follow from the shapes alone, and the slices
//! are added up in order, so the result is the same on any number of threads.

use std::ops::Range;

use super::{depthwise, patches, winograd};
use crate::Result;
use crate::cpu::simd::{LINE, Vector, dispatch};
use crate::cpu::tasks::{STREAM_CHUNK, Shared, part, volume};
use crate::cpu::window::Axis;
use crate::cpu::{ConvGeometry, Cpu, Extent};

/// Pixels are sliced until there are this many tasks.
const WANTED_TASKS: usize = 32;

/// Its arrays are NHWC, have the sizes that the other fields give, and are not empty.
pub(super) struct Job<'a> {
    pub geometry: ConvGeometry,
    pub batch: usize,
    pub axes: [Axis; 2],
    pub input: &'a [f32],
    pub gradient: &'a [f32],
}

/// How a method cuts up its work.
pub(super) struct Cut {
    pub groups: usize,
    /// The input and the output channels of a group, and the most of each in a block.
    pub channels: [usize; 2],
    pub block: [usize; 2],
    /// What is summed over, such as pixels, and the fewest that repay a task.
    pub terms: usize,
    pub fewest_terms: usize,
    pub workspace: usize,
}

/// A method leaves a task's sums at the start of its workspace, as `[tap][input][padded outputs]`.
pub(super) struct Task {
    /// Channels of the whole arrays.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    pub terms: Range<usize>,
}

impl Task {
    pub fn padded_outputs(&self) -> usize {
        self.outputs.len().next_multiple_of(LINE)
    }
}

type Method<'a> = &'a (dyn Fn(&Job, &Task, &mut [f32]) + Sync);

/// Writes `weights`, which is OIHW, from the NHWC `input` and the `gradient` of an output of `output_size`.
pub fn weight_gradient(
    cpu: &Cpu,
    geometry: ConvGeometry,
    (input, extent): (&[f32], Extent),
    (gradient, output_size): (&[f32], [usize; 2]),
    weights: &mut [f32],
) -> Result<()> {
    let ConvGeometry { in_channels, out_channels, groups, window } = geometry;
    window.assert_valid();
    assert!(groups > 0 && in_channels.is_multiple_of(groups) && out_channels.is_multiple_of(groups));
    let output = extent.resized(output_size);
    assert_eq!((input.len(), gradient.len()), (extent.floats(in_channels), output.floats(out_channels)));
    assert_eq!(weights.len(), volume([out_channels, in_channels / groups, window.taps()]));
    if input.is_empty() || gradient.is_empty() {
        weights.fill(0.0);
        return Ok(());
    }
    let job = Job { geometry, batch: extent.batch, axes: window.axes(extent, output), input, gradient };
    dispatch!(cpu, V => job.choose::<V>(cpu, weights))
}

impl Job<'_> {
    /// The input and the output channels of a group.
    pub fn group_channels(&self) -> [usize; 2] {
        [self.geometry.in_channels, self.geometry.out_channels].map(|count| count / self.geometry.groups)
    }

    pub fn taps(&self) -> usize {
        self.geometry.window.taps()
    }

    pub fn output_pixels(&self) -> usize {
        self.batch * self.axes[0].output * self.axes[1].output
    }

    fn choose<V: Vector>(&self, cpu: &Cpu, weights: &mut [f32]) -> Result<()> {
        if self.geometry.groups > 1 && self.group_channels() == [1, 1] {
            self.run(cpu, &depthwise::cut(self), &depthwise::sum::<V>, weights)
        } else if winograd::pays(self) {
            self.run(cpu, &winograd::cut(self), &winograd::sum::<V>, weights)
        } else {
            self.run(cpu, &patches::cut(self), &patches::sum::<V>, weights)
        }
    }

    fn run(&self, cpu: &Cpu, cut: &Cut, method: Method, weights: &mut [f32]) -> Result<()> {
        let ([inputs, outputs], taps, len) = (cut.channels, self.taps(), weights.len());
        let [down, across] = [0, 1].map(|side| cut.channels[side].div_ceil(cut.block[side]));
        let blocks = cut.groups * down * across;
        // A power of two divides evenly among the usual numbers of threads.
        let slices = 1 << (WANTED_TASKS / blocks).min(cut.terms / cut.fewest_terms).max(1).ilog2();
        let mut later_slices = cpu.scratch::<f32>(volume([slices - 1, len]))?;
        let (first, later) = (Shared(weights.as_mut_ptr()), Shared(later_slices.as_mut_ptr()));
        let threads = cpu.threads_for(volume([self.output_pixels(), len]));
        cpu.for_each_in_workspace(threads, slices * blocks, cut.workspace, &|index, workspace| {
            let (slice, group) = (index / blocks, index % blocks / (down * across));
            let channels = |side: usize, block: usize| {
                let (start, first) = (block * cut.block[side], group * cut.channels[side]);
                first + start..first + cut.channels[side].min(start + cut.block[side])
            };
            let task = Task {
                inputs: channels(0, index / across % down),
                outputs: channels(1, index % across),
                terms: part(cut.terms, slices, slice),
            };
            method(self, &task, &mut workspace.floats);
            let target = if slice == 0 { first.get() } else { later.get().wrapping_add((slice - 1) * len) };
            let (stride, count) = (task.padded_outputs(), task.inputs.len());
            let sums = &workspace.floats[..taps * count * stride];
            // Sixteen filters at a time use up each line of the sums while it is in cache.
            for column in (0..task.outputs.len()).step_by(LINE) {
                let filters =
                    task.outputs.start + column..task.outputs.end.min(task.outputs.start + column + LINE);
                debug_assert!(filters.end <= cut.groups * outputs);
                for (row, input) in task.inputs.clone().enumerate() {
                    for tap in 0..taps {
                        let line = &sums[(tap * count + row) * stride + column..];
                        for (filter, &sum) in filters.clone().zip(line) {
                            // SAFETY: this weight is in the task's own block of its own slice.
                            unsafe {
                                *target.add((filter * inputs + input - group * inputs) * taps + tap) = sum
                            };
                        }
                    }
                }
            }
        })?;
        if slices > 1 {
            let (later, chunk_len) = (&*later_slices, (4 * STREAM_CHUNK / slices).next_multiple_of(LINE));
            cpu.for_chunks(weights, chunk_len, |index, chunk| {
                for slice in later.chunks_exact(len) {
                    chunk.iter_mut().zip(&slice[index * chunk_len..]).for_each(|(sum, term)| *sum += term);
                }
            });
        }
        Ok(())
    }
}

/// The size of equal blocks of whole `grain`s that cover `count`, and are at most about `most`.
pub(super) fn block_size(count: usize, most: usize, grain: usize) -> usize {
    count.div_ceil(count.div_ceil(most)).next_multiple_of(grain).min(count)
}
