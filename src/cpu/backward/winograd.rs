//! The weight gradient of 3x3 filters at stride 1, with a quarter of the multiplications.
//!
//! A 4x4 tile of the gradient is a filter that takes a 6x6 tile of the input to 3x3 results. The transform of the
//! results is linear, so the products are summed over all tiles first, and transformed once.

use std::ops::Range;

use super::outer::Outer;
use super::patches::WIDEST_TILE;
use super::weights::{Cut, Job, Task, block_size};
use crate::cpu::conv::Points;
use crate::cpu::simd::{LINE, Vector, kernel};
use crate::cpu::tasks::runs;

const SIDE: usize = 4;
const POINTS: usize = SIDE + 2;
const PLANES: usize = POINTS * POINTS;
const MOST_CHANNELS: usize = 64;
/// Tiles that are transformed at once.
const DEPTH: usize = 32;
/// What transforming one channel at one point costs, in multiply-adds.
const TRANSFORM_COST: usize = 12;

type Transforms = Points<POINTS, SIDE>;

static ZEROS: [f32; MOST_CHANNELS] = [0.0; MOST_CHANNELS];

fn grid(job: &Job) -> [usize; 2] {
    job.axes.map(|axis| axis.output.div_ceil(SIDE))
}

pub(super) fn pays(job: &Job) -> bool {
    if job.axes.iter().any(|axis| (axis.kernel, axis.stride, axis.dilation) != (3, 1, 1)) {
        return false;
    }
    let Cut { block: [inputs, outputs], terms, .. } = cut(job);
    let [padded_inputs, outputs] = [inputs, outputs].map(|count| count.next_multiple_of(8));
    let for_each_tile = inputs * outputs + TRANSFORM_COST * (padded_inputs + outputs);
    PLANES * (terms * for_each_tile + TRANSFORM_COST * inputs * outputs)
        < 9 * job.output_pixels() * inputs * outputs
}

/// The floats in one plane of the sums, of the left factor and of the right. An odd number of lines keeps the planes
/// in different sets of the cache.
fn plane_lens(inputs: usize, outputs: usize, tile_columns: usize) -> [usize; 3] {
    let sums = inputs * outputs.next_multiple_of(LINE);
    [sums, DEPTH * inputs.next_multiple_of(LINE), DEPTH * outputs.next_multiple_of(tile_columns)]
        .map(|len| len | LINE)
}

pub(super) fn cut(job: &Job) -> Cut {
    let (channels, [down, across]) = (job.group_channels(), grid(job));
    let block = channels.map(|count| block_size(count, MOST_CHANNELS, LINE));
    let lens = plane_lens(block[0], block[1], WIDEST_TILE);
    Cut {
        groups: job.geometry.groups,
        channels,
        block,
        terms: job.batch * down * across,
        fewest_terms: 4 * DEPTH,
        workspace: 9 * lens[0] + PLANES * lens.iter().sum::<usize>(),
    }
}

pub(super) fn sum<V: Vector>(job: &Job, task: &Task, workspace: &mut [f32]) {
    let (rows, columns, sums_stride) = (task.inputs.len(), task.outputs.len(), task.padded_outputs());
    let outer = Outer { rows, columns, depth: DEPTH, left_stride: rows.next_multiple_of(LINE), sums_stride };
    let [sums_len, left_len, right_len] = plane_lens(rows, columns, V::TILE_COLUMNS);
    let (taps, rest) = workspace.split_at_mut(9 * rows * sums_stride);
    let (sums, rest) = rest.split_at_mut(PLANES * sums_len);
    let (left, rest) = rest.split_at_mut(PLANES * left_len);
    let right = &mut rest[..PLANES * right_len];
    for run in runs(task.terms.len(), DEPTH) {
        for (term, tile) in (task.terms.start + run.start..task.terms.start + run.end).enumerate() {
            let ([down, across], [height, width]) = (job.axes, grid(job));
            let (image, top, start) =
                (tile / width / height, tile / width % height * SIDE, tile % width * SIDE);
            let inputs = Tile::<POINTS>::new(
                (job.input, job.geometry.in_channels, &task.inputs),
                [down.input, across.input],
                [image, down.source(top, 0), across.source(start, 0)],
            );
            inputs.transform::<V>(left, |channel| term * outer.left_stride + channel);
            let gradients = Tile::<SIDE>::new(
                (job.gradient, job.geometry.out_channels, &task.outputs),
                [down.output, across.output],
                [image, top, start],
            );
            gradients.transform::<V>(right, |channel| outer.right_offset::<V>(term, channel));
        }
        let factors = left.chunks_exact(left_len).zip(right.chunks_exact(right_len));
        for ((left, right), sums) in factors.zip(sums.chunks_exact_mut(sums_len)) {
            outer.add::<V>(left, right, run.len(), run.start == 0, sums);
        }
    }
    transform_sums::<V>(&outer, sums, taps);
}

/// The addresses of some channels of a square of pixels. Those outside the image hold zeros.
struct Tile<const N: usize> {
    pixels: [[*const f32; N]; N],
    channels: usize,
}

impl<const N: usize> Tile<N> {
    /// A coordinate before the image has wrapped around.
    #[inline(always)]
    fn new(
        (values, stride, channels): (&[f32], usize, &Range<usize>),
        [height, width]: [usize; 2],
        [image, top, start]: [usize; 3],
    ) -> Self {
        assert!(channels.len() <= MOST_CHANNELS && channels.end <= stride);
        let origin = values[image * height * width * stride..][..height * width * stride].as_ptr();
        let mut pixels = [[ZEROS.as_ptr(); N]; N];
        for (row, line) in pixels.iter_mut().enumerate() {
            for (column, pixel) in line.iter_mut().enumerate() {
                let (y, x) = (top.wrapping_add(row), start.wrapping_add(column));
                if y < height && x < width {
                    *pixel = origin.wrapping_add((y * width + x) * stride + channels.start);
                }
            }
        }
        Self { pixels, channels: channels.len() }
    }

    /// Stores each vector of channels at `place(first channel)` in each of the `planes`.
    #[inline(always)]
    fn transform<V: Vector>(&self, planes: &mut [f32], place: impl Fn(usize) -> usize) {
        let plane_len = planes.len() / PLANES;
        kernel!(
            V,
            for channel in (0..self.channels).step_by(V::LANES) {
                let (offset, lanes) = (place(channel), self.channels - channel);
                assert!(offset + V::LANES <= plane_len);
                let mut half_done = [[V::zero(); N]; POINTS];
                for y in 0..N {
                    let mut row = [V::zero(); N];
                    for x in 0..N {
                        // SAFETY: each address is that of `channels` floats.
                        row[x] = unsafe { V::load_up_to(self.pixels[y][x].add(channel), lanes) };
                    }
                    let row = at_points(&row);
                    for x in 0..POINTS {
                        half_done[x][y] = row[x];
                    }
                }
                let mut target = planes.as_mut_ptr().wrapping_add(offset);
                for column in &half_done {
                    for value in at_points(column) {
                        // SAFETY: the place is inside each plane.
                        unsafe { value.store(target) };
                        target = target.wrapping_add(plane_len);
                    }
                }
            }
        );
    }
}

/// Transforms a line of the input, or of the gradient.
#[inline(always)]
fn at_points<V: Vector, const N: usize>(values: &[V; N]) -> [V; POINTS] {
    match values.first_chunk() {
        Some(inputs) => Transforms::input(inputs),
        None => Transforms::filter([values[0], values[1], values[2], values[3]]),
    }
}

fn transform_sums<V: Vector>(outer: &Outer, sums: &[f32], taps: &mut [f32]) {
    let (plane_len, tap_len) = (sums.len() / PLANES, taps.len() / 9);
    kernel!(
        V,
        for row in 0..outer.rows {
            for column in (0..outer.columns).step_by(V::LANES) {
                let offset = row * outer.sums_stride + column;
                let mut half_done = [[V::zero(); POINTS]; 3];
                for x in 0..POINTS {
                    let mut products = [V::zero(); POINTS];
                    for y in 0..POINTS {
                        products[y] = V::read(&sums[(x * POINTS + y) * plane_len + offset..][..V::LANES]);
                    }
                    let results = Transforms::output(&products);
                    for y in 0..3 {
                        half_done[y][x] = results[y];
                    }
                }
                for y in 0..3 {
                    let results = Transforms::output(&half_done[y]);
                    for x in 0..3 {
                        results[x].write(&mut taps[(3 * y + x) * tap_len + offset..][..V::LANES]);
                    }
                }
            }
        }
    );
}
