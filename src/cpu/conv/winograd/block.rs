//! Runs a plan. A task is one band of output channels of one block of tiles; a thread transforms a block's
//! input once and keeps it for as long as its tasks stay in that block.

use std::ops::Range;

use super::Plan;
use super::kernels::{
    Filters, OutputTile, Patch, chunk_channels, filter_stride, transform_filters, transform_input,
    transform_output,
};
use super::method::{MAX_SPAN, with_method};
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::conv::Job;
use crate::cpu::gemm::staged::{DEPTH_STEP, Staged, strips, term_offset};
use crate::cpu::gemm::tile::Upcoming;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, odd_lines};
use crate::cpu::tail::Place;
use crate::cpu::tasks::{part, runs, volume};
use crate::cpu::window::Axis;

/// A workspace holds the three arrays of a [`Staged`] product for each point: the inputs, by chunk of channels; the
/// filters, for one column of points at a time; and the products.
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

impl<'a> Blocks<'a> {
    pub fn new<V: Vector>(plan: &'a Plan, job: &'a Job<'a>, zeros: &'a [f32]) -> Self {
        let strips = plan.tiles(job).div_ceil(plan.blocks).div_ceil(TILE_ROWS);
        let inputs = job.geometry.group_inputs();
        let chunk_depth = inputs.div_ceil(inputs.div_ceil(chunk_channels::<V>())).next_multiple_of(LINE);
        Self {
            plan,
            job,
            zeros,
            points: plan.tile.span(),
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
            (self.plan.tile.filters() * filter_stride::<V>(), points * points * self.product_stride);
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
        let ([down, across], side) = (self.plan.grid, self.plan.tile.side);
        let first_output = |axis: usize, tile: usize| match self.job.axes[axis].dilation {
            1 => tile * side,
            dilation => tile / dilation * dilation * side + tile % dilation,
        };
        let (row, mut x) = (task.tiles.start / across, task.tiles.start % across);
        let (mut image, mut y) = (row / down, row % down);
        for (strip, tiles) in strips(task.tiles.len()).enumerate() {
            for slot in 0..tiles.len() {
                visit(strip, slot, image, [first_output(0, y), first_output(1, x)]);
                x += 1;
                if x == across {
                    (x, y, image) = if y + 1 == down { (0, 0, image + 1) } else { (0, y + 1, image) };
                }
            }
        }
    }

    /// # Safety
    /// `inputs` is a workspace's array of that name.
    unsafe fn transform_inputs<V: Vector>(&self, task: &Task, inputs: *mut f32) {
        let (job, points, stride) = (self.job, self.points, self.input_stride);
        let channels = job.geometry.group_inputs();
        let mut patch: Patch = [[self.zeros.as_ptr(); MAX_SPAN]; MAX_SPAN];
        let mut last_channels = [[[0.0; LINE]; MAX_SPAN]; MAX_SPAN];
        self.for_tiles(task, |strip, slot, image, [top, left]| {
            let [down, across] = job.axes;
            let (first, last) = (across.source(left, 0), across.source(left, points - 1));
            for y in 0..points {
                let row = down.source(top, y);
                match job.pixel(image, row, first).filter(|_| last < across.input) {
                    Some(start) => (0..points).for_each(|x| {
                        patch[y][x] = start.wrapping_add(x * across.dilation * job.geometry.in_channels)
                    }),
                    None => (0..points).for_each(|x| {
                        patch[y][x] =
                            job.pixel(image, row, across.source(left, x)).unwrap_or(self.zeros.as_ptr())
                    }),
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
                    with_method!(transform_input::<V>[self.plan.tile](
                        &patch, first, vectors, target, stride
                    ));
                    if rest > 0 {
                        // A vector that is only partly there is read from a copy padded with zeros.
                        let done = vectors * V::LANES;
                        for (y, x) in (0..points).flat_map(|y| (0..points).map(move |x| (y, x))) {
                            last_channels[y][x]
                                .as_mut_ptr()
                                .copy_from_nonoverlapping(patch[y][x].add(first + done), rest);
                            patch[y][x] = last_channels[y][x].as_ptr();
                        }
                        with_method!(transform_input::<V>[self.plan.tile](
                            &patch,
                            0,
                            1,
                            target.add(term_offset(done)),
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
        let (order, tile) = (self.job.order, self.plan.tile);
        let filters_of = |task: &Task, channel: usize| {
            weights.column(task.group, task.columns.start).wrapping_add(order.line(channel) * LINE)
        };
        let strips = task.tiles.len().div_ceil(TILE_ROWS);
        for (index, chunk) in runs(channels, self.chunk_depth).enumerate() {
            let filters = Filters {
                runs: std::array::from_fn(|run| filters_of(task, chunk.start + run * LINE)),
                tap_stride: order.run * LINE,
                panel_stride: weights.stride(),
                depth: chunk.len(),
                vectors,
            };
            let mut upcoming = Upcoming {
                next: if chunk.end < channels { filters_of(task, chunk.end) } else { filters_of(next, 0) },
                panel_stride: weights.stride(),
                step: (4 * order.taps * LINE).div_ceil(points * points * strips).min(LINE),
            };
            for x in 0..points {
                // SAFETY: the filters are part of the packed weights, and all offsets stay inside their
                // arrays.
                unsafe {
                    if x < tile.filters() {
                        with_method!(transform_filters::<V>[tile](&filters, x, arrays.filters));
                    }
                    let mut column = Staged {
                        products: points,
                        depth: chunk.len().next_multiple_of(DEPTH_STEP),
                        left: arrays.inputs.add((index * points + x) * points * self.input_stride),
                        left_stride: self.input_stride,
                        strip_stride: TILE_ROWS * self.chunk_depth,
                        right: arrays.filters,
                        right_stride: filter_stride::<V>(),
                        last_right: tile.filters() - 1,
                        sums: arrays.products.add(x * points * self.product_stride),
                        sums_stride: self.product_stride,
                        resume: index > 0,
                        upcoming,
                        destination: None,
                    };
                    column.run::<V>(task.tiles.len(), vectors);
                    upcoming = column.upcoming;
                }
            }
        }
    }

    /// # Safety
    /// `products` is a workspace's array of that name, and no other thread has this task.
    unsafe fn write_outputs<V: Vector>(&self, task: &Task, products: *const f32) {
        let ([down, across], channels, side) =
            (self.job.axes, self.job.geometry.out_channels, self.plan.tile.side);
        let (channel, width) =
            (task.group * self.job.geometry.group_outputs() + task.columns.start, task.columns.len());
        self.for_tiles(task, |strip, slot, image, [top, left]| {
            let inside = |axis: Axis, first: usize| match axis.dilation {
                1 => side.min(axis.output - first),
                dilation => side.min((axis.output - first).div_ceil(dilation)),
            };
            let offset = ((image * down.output + top) * across.output + left) * channels + channel;
            let tile = OutputTile {
                sink: &self.job.sink,
                place: Place { offset, stride: across.dilation * channels, channel, width },
                row_stride: down.dilation * across.output * channels,
                size: [inside(down, top), inside(across, left)],
            };
            // SAFETY: the products are this tile's, and only pixels inside the output are written.
            unsafe {
                let products = products.add((strip * TILE_ROWS + slot) * V::TILE_COLUMNS);
                with_method!(transform_output::<V>[self.plan.tile](products, self.product_stride, &tile));
            }
        });
    }
}
