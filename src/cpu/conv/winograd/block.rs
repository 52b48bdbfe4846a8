//! Runs a plan. A task is one band of output channels of one block of tiles; a thread transforms a block's
//! input once and keeps it for as long as its tasks stay in that block.

use std::ops::Range;

use super::Plan;
use super::kernels::{
    CHUNK_CHANNELS, Column, DEPTH_STEP, Filters, OutputTile, Patch, channel_offset, filter_stride, multiply,
    transform_filters, transform_input, transform_output,
};
use super::points::MAX_POINTS;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::conv::Job;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, with_tile};
use crate::cpu::tail::Place;
use crate::cpu::tasks::{part, parts, runs, volume};

/// Calls `$kernel::<$vector, P>` for a number of points that is known only at run time.
macro_rules! with_points {
    ($kernel:ident::<$vector:ident>[$points:expr] $arguments:tt) => {
        match $points {
            4 => $kernel::<$vector, 4> $arguments,
            5 => $kernel::<$vector, 5> $arguments,
            6 => $kernel::<$vector, 6> $arguments,
            7 => $kernel::<$vector, 7> $arguments,
            _ => $kernel::<$vector, 8> $arguments,
        }
    };
}

/// A workspace holds three arrays, in the order in which the products go through them:
/// - inputs, `[chunk of channels][point][strip][line of channels][tile][LINE]`
/// - filters, `[point of one column][panel][channel][LINE]`
/// - products, `[point][strip][tile][TILE_COLUMNS]`
///
/// Every stride between points is an odd number of lines, so that the points fall into different cache sets.
pub(super) struct Blocks<'a> {
    plan: &'a Plan,
    job: &'a Job<'a>,
    zeros: &'a [f32],
    /// Along a tile's side.
    points: usize,
    chunk_depth: usize,
    input_stride: usize,
    product_stride: usize,
}

#[derive(Clone, Copy)]
struct Arrays {
    inputs: *mut f32,
    filters: *mut f32,
    products: *mut f32,
}

struct Task {
    tiles: Range<usize>,
    group: usize,
    columns: Range<usize>,
}

impl Task {
    fn strips(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        parts(self.tiles.len(), self.tiles.len().div_ceil(TILE_ROWS))
    }
}

impl<'a> Blocks<'a> {
    pub fn new<V: Vector>(plan: &'a Plan, job: &'a Job<'a>, zeros: &'a [f32]) -> Self {
        let strips = plan.tiles(job).div_ceil(plan.blocks).div_ceil(TILE_ROWS);
        let inputs = job.geometry.group_inputs();
        let chunk_depth = inputs.div_ceil(inputs.div_ceil(CHUNK_CHANNELS)).next_multiple_of(LINE);
        let odd_lines = |floats: usize| floats | LINE;
        Self {
            plan,
            job,
            zeros,
            points: plan.side + 2,
            chunk_depth,
            input_stride: odd_lines(strips * TILE_ROWS * chunk_depth),
            product_stride: odd_lines(strips * TILE_ROWS * V::TILE_COLUMNS),
        }
    }

    pub fn run<V: Vector>(&self, cpu: &Cpu) -> Result<()> {
        let (geometry, points) = (self.job.geometry, self.points);
        let outputs = geometry.group_outputs();
        let bands = outputs.div_ceil(V::TILE_COLUMNS);
        let task = |index: usize| {
            let (block, first) = (index / bands / geometry.groups, index % bands * V::TILE_COLUMNS);
            let tiles = part(self.plan.tiles(self.job), self.plan.blocks, block);
            Task {
                tiles,
                group: index / bands % geometry.groups,
                columns: first..outputs.min(first + V::TILE_COLUMNS),
            }
        };
        let inputs_len =
            volume([geometry.group_inputs().div_ceil(self.chunk_depth), points * points, self.input_stride]);
        let (filters_len, products_len) =
            (points * filter_stride::<V>(), points * points * self.product_stride);
        let (tasks, floats) = (
            self.plan.blocks * geometry.groups * bands,
            inputs_len.saturating_add(filters_len + products_len),
        );
        cpu.for_each_in_workspace(self.plan.threads, tasks, floats, &|index, workspace| {
            let (task, next, inputs) = (task(index), task(index + 1), workspace.floats.as_mut_ptr());
            // SAFETY: the workspace was sized for these arrays, and each task has its own tiles and channels.
            unsafe {
                let arrays = Arrays {
                    inputs,
                    filters: inputs.add(inputs_len),
                    products: inputs.add(inputs_len + filters_len),
                };
                if workspace.switch_to(index / bands) {
                    self.transform_inputs::<V>(&task, arrays.inputs);
                }
                self.multiply::<V>(&task, &next, arrays);
                self.write_outputs::<V>(&task, arrays.products);
            }
        })
    }

    /// Calls `visit(strip, tile in strip, image, first output)` for each of a task's tiles.
    #[inline(always)]
    fn for_tiles(&self, task: &Task, mut visit: impl FnMut(usize, usize, usize, [usize; 2])) {
        let ([down, across], side) = (self.plan.grid, self.plan.side);
        let first_output = |axis: usize, tile: usize| match self.job.axes[axis].dilation {
            1 => tile * side,
            dilation => tile / dilation * dilation * side + tile % dilation,
        };
        for (strip, tiles) in task.strips().enumerate() {
            for (slot, tile) in tiles.enumerate() {
                let (row, x) = ((task.tiles.start + tile) / across, (task.tiles.start + tile) % across);
                visit(strip, slot, row / down, [first_output(0, row % down), first_output(1, x)]);
            }
        }
    }

    /// # Safety
    /// `inputs` is a workspace's array of that name.
    unsafe fn transform_inputs<V: Vector>(&self, task: &Task, inputs: *mut f32) {
        let (job, points, stride) = (self.job, self.points, self.input_stride);
        let channels = job.geometry.group_inputs();
        let mut patch: Patch = [[self.zeros.as_ptr(); MAX_POINTS]; MAX_POINTS];
        let mut last_channels = [[[0.0; LINE]; MAX_POINTS]; MAX_POINTS];
        self.for_tiles(task, |strip, slot, image, [top, left]| {
            for y in 0..points {
                for x in 0..points {
                    let pixel = job.pixel(image, job.axes[0].source(top, y), job.axes[1].source(left, x));
                    patch[y][x] = pixel.unwrap_or(self.zeros.as_ptr());
                }
            }
            for (index, chunk) in runs(channels, self.chunk_depth).enumerate() {
                let (first, vectors, rest) =
                    (task.group * channels + chunk.start, chunk.len() / V::LANES, chunk.len() % V::LANES);
                // SAFETY: the patch holds whole pixels, and the target is this tile's place in this chunk.
                unsafe {
                    let target = inputs.add(
                        index * points * points * stride + strip * TILE_ROWS * self.chunk_depth + slot * LINE,
                    );
                    with_points!(transform_input::<V>[points](&patch, first, vectors, target, stride));
                    if rest > 0 {
                        // A vector that is only partly there is read from a copy padded with zeros.
                        let done = vectors * V::LANES;
                        for (y, x) in (0..points).flat_map(|y| (0..points).map(move |x| (y, x))) {
                            last_channels[y][x]
                                .as_mut_ptr()
                                .copy_from_nonoverlapping(patch[y][x].add(first + done), rest);
                            patch[y][x] = last_channels[y][x].as_ptr();
                        }
                        with_points!(transform_input::<V>[points](
                            &patch,
                            0,
                            1,
                            target.add(channel_offset(done)),
                            stride
                        ));
                    }
                }
            }
        });
    }

    /// # Safety
    /// `arrays` are a workspace's, and hold the task's transformed input.
    unsafe fn multiply<V: Vector>(&self, task: &Task, next: &Task, arrays: Arrays) {
        let (weights, points, channels) = (self.job.weights, self.points, self.job.geometry.group_inputs());
        let vectors = task.columns.len().div_ceil(V::LANES);
        let run = self.job.order.run;
        let run_stride = if run == LINE { 9 * LINE * LINE } else { LINE * LINE };
        let chunk_start = |task: &Task, channel: usize| {
            weights.column(task.group, task.columns.start).wrapping_add(channel / LINE * run_stride)
        };
        let strips = task.tiles.len().div_ceil(TILE_ROWS);
        let (tiles, longer) = (task.tiles.len() / strips, task.tiles.len() % strips);
        for (index, chunk) in runs(channels, self.chunk_depth).enumerate() {
            let filters = Filters {
                start: chunk_start(task, chunk.start),
                tap_stride: run * LINE,
                run_stride,
                panel_stride: weights.stride(),
                depth: chunk.len(),
                vectors,
            };
            let mut column = Column {
                points,
                strips,
                depth: chunk.len().next_multiple_of(DEPTH_STEP),
                inputs: arrays.inputs,
                strip_stride: TILE_ROWS * self.chunk_depth,
                input_stride: self.input_stride,
                filters: arrays.filters,
                products: arrays.products,
                product_stride: self.product_stride,
                resume: index > 0,
                upcoming: if chunk.end < channels {
                    chunk_start(task, chunk.end)
                } else {
                    chunk_start(next, 0)
                },
                upcoming_stride: weights.stride(),
                upcoming_step: (4 * 9 * LINE).div_ceil(points * points * strips).min(LINE),
            };
            for x in 0..points {
                // SAFETY: the filters are part of the packed weights, and all offsets stay inside their
                // arrays.
                unsafe {
                    with_points!(transform_filters::<V>[points](&filters, x, arrays.filters));
                    column.inputs = arrays.inputs.add((index * points + x) * points * self.input_stride);
                    column.products = arrays.products.add(x * points * self.product_stride);
                    for (tiles, strips) in [(tiles + 1, longer), (tiles, strips - longer)] {
                        if strips > 0 {
                            column.strips = strips;
                            with_tile!(multiply::<V>[tiles, vectors](&mut column));
                        }
                    }
                }
            }
        }
    }

    /// # Safety
    /// `products` is a workspace's array of that name, and no other thread has this task.
    unsafe fn write_outputs<V: Vector>(&self, task: &Task, products: *const f32) {
        let ([down, across], channels, side) =
            (self.job.axes, self.job.geometry.out_channels, self.plan.side);
        let (channel, width) =
            (task.group * self.job.geometry.group_outputs() + task.columns.start, task.columns.len());
        let mut tile = OutputTile([[[0.0; 4 * LINE]; MAX_POINTS - 2]; MAX_POINTS - 2]);
        self.for_tiles(task, |strip, slot, image, [top, left]| {
            let pixels = side.min((across.output - left).div_ceil(across.dilation));
            // SAFETY: the products are this tile's, and only pixels inside the output are written.
            unsafe {
                let products = products.add((strip * TILE_ROWS + slot) * V::TILE_COLUMNS);
                with_points!(transform_output::<V>[self.points](
                    products,
                    self.product_stride,
                    width.div_ceil(V::LANES),
                    &mut tile
                ));
                for (row, y) in tile.0[..side].iter().zip((top..down.output).step_by(down.dilation)) {
                    let offset = ((image * down.output + y) * across.output + left) * channels + channel;
                    let place = Place { offset, stride: across.dilation * channels, channel, width };
                    self.job.sink.finish_from::<V>(row.as_ptr().cast(), row[0].len(), place, pixels);
                }
            }
        });
    }
}
