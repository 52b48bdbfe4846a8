//! The weight gradient for any window: each pixel's patch of the input, times that pixel's gradient.

use super::outer::Outer;
use super::weights::{Cut, Job, Task, block_size};
use crate::cpu::simd::{LINE, Vector, kernel};
use crate::cpu::tasks::{runs, volume};

/// A block's sums and factors then fit in a second-level cache together.
const MOST_ROWS: usize = 288;
const MOST_COLUMNS: usize = 128;
const FACTOR_FLOATS: usize = 48 << 10;
/// The widest tile of any instruction set.
pub(super) const WIDEST_TILE: usize = 4 * LINE;

fn layout(rows: usize, columns: usize) -> Outer {
    // Whole vectors are stored, so there is one to spare. An odd number of lines spreads over the cache's sets.
    let left_stride = (rows + LINE).next_multiple_of(LINE) | LINE;
    let depth = (FACTOR_FLOATS / (left_stride + columns)).clamp(8, 128);
    Outer { rows, columns, depth, left_stride, sums_stride: columns.next_multiple_of(LINE) }
}

pub(super) fn cut(job: &Job) -> Cut {
    let channels @ [inputs, outputs] = job.group_channels();
    let most_inputs = (MOST_ROWS / job.taps()).max(1);
    let block = [
        block_size(inputs, most_inputs, if most_inputs >= LINE { LINE } else { 1 }),
        block_size(outputs, MOST_COLUMNS, LINE),
    ];
    let largest = layout(job.taps() * block[0], block[1]);
    // A smaller block has room for more terms.
    let factors = volume([8, largest.left_stride + MOST_COLUMNS]).max(FACTOR_FLOATS) + 128 * WIDEST_TILE;
    Cut {
        groups: job.geometry.groups,
        channels,
        block,
        terms: job.output_pixels(),
        fewest_terms: 512,
        workspace: volume([largest.rows, largest.sums_stride]).saturating_add(factors),
    }
}

pub(super) fn sum<V: Vector>(job: &Job, task: &Task, workspace: &mut [f32]) {
    let outer = layout(job.taps() * task.inputs.len(), task.outputs.len());
    let (sums, factors) = workspace.split_at_mut(outer.rows * outer.sums_stride);
    let (left, right) = factors.split_at_mut(outer.depth * outer.left_stride);
    for run in runs(task.terms.len(), outer.depth) {
        let first = task.terms.start + run.start;
        gather_patches::<V>(job, task, first, outer.left_stride, &mut left[..run.len() * outer.left_stride]);
        gather_gradients::<V>(job, task, &outer, first..first + run.len(), right);
        outer.add::<V>(left, right, run.len(), run.start == 0, sums);
    }
}

/// Fills each `stride` floats of `patches` with the `[tap][input]` of one pixel, from the `first` on.
fn gather_patches<V: Vector>(job: &Job, task: &Task, first: usize, stride: usize, patches: &mut [f32]) {
    let ([down, across], channels, count) = (job.axes, job.geometry.in_channels, task.inputs.len());
    let (mut image, mut y, mut x) =
        (first / across.output / down.output, first / across.output % down.output, first % across.output);
    let (inside_rows, inside_columns) = (down.interior(), across.interior());
    let has_whole_rows = count == channels && across.dilation == 1;
    let (input, row_len) = (job.input, across.kernel * count);
    assert!(down.kernel * row_len + V::LANES <= stride && task.inputs.end <= channels);
    kernel!(
        V,
        for patch in patches.chunks_exact_mut(stride) {
            let target = patch.as_mut_ptr();
            let is_inside = inside_rows.contains(&y) && inside_columns.contains(&x);
            for tap_y in 0..down.kernel {
                let source_y = down.source(y, tap_y);
                let pixel = |source_x| ((image * down.input + source_y) * across.input + source_x) * channels;
                if is_inside && has_whole_rows {
                    // SAFETY: all these taps are in the image, and the patch has a vector to spare.
                    unsafe {
                        copy::<V>(input, pixel(across.source(x, 0)), row_len, target.add(tap_y * row_len))
                    };
                    continue;
                }
                for tap_x in 0..across.kernel {
                    let source_x = across.source(x, tap_x);
                    // SAFETY: as above, for one tap.
                    unsafe {
                        let target = target.add(tap_y * row_len + tap_x * count);
                        if source_y < down.input && source_x < across.input {
                            copy::<V>(input, pixel(source_x) + task.inputs.start, count, target);
                        } else {
                            for at in (0..count).step_by(V::LANES) {
                                V::zero().store(target.add(at));
                            }
                        }
                    }
                }
            }
            x += 1;
            if x == across.output {
                (x, y) = (0, y + 1);
            }
            if y == down.output {
                (y, image) = (0, image + 1);
            }
        }
    );
}

/// Copies `count` floats from `start` on, and up to a vector of whatever follows them.
///
/// # Safety
/// `source` has those floats, and `target` has room for whole vectors.
#[inline(always)]
unsafe fn copy<V: Vector>(source: &[f32], start: usize, count: usize, target: *mut f32) {
    let mut at = 0;
    while at < count {
        // SAFETY: the caller's contract, and the load stops at the end of `source`.
        unsafe {
            V::load_up_to(source.as_ptr().add(start + at), source.len() - start - at).store(target.add(at))
        };
        at += V::LANES;
    }
}

fn gather_gradients<V: Vector>(
    job: &Job,
    task: &Task,
    outer: &Outer,
    pixels: std::ops::Range<usize>,
    right: &mut [f32],
) {
    let (gradient, channels) = (job.gradient, job.geometry.out_channels);
    kernel!(
        V,
        for (term, pixel) in pixels.enumerate() {
            // The lanes past the block's last column are never used.
            let values = &gradient[pixel * channels + task.outputs.start..];
            for column in (0..outer.columns).step_by(V::LANES) {
                V::read(&values[column..])
                    .write(&mut right[outer.right_offset::<V>(term, column)..][..V::LANES]);
            }
        }
    );
}
