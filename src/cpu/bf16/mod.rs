//! Dense layers and convolutions that multiply in bfloat16. They add, and take and give their values, in
//! float32.
//!
//! A task rounds a block of rows into its workspace, a row being the pixels under one window, and multiplies
//! that by a band of the weights.

mod kernels;
mod model;
mod unit;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use self::kernels::{HALF, Line, SIDE, Square, Step, Work};
pub use self::unit::Bf16Unit;
use super::cache::cache_floats;
use super::simd::{TILE_ROWS, Vector, dispatch};
use super::tail::{Place, Sink};
use super::tasks::{part, runs, volume};
use super::window::Axis;
use super::{ConvGeometry, Cpu, Extent, Tail, Window};
use crate::Result;
use crate::memory::Block;

pub struct Bf16Weights {
    unit: &'static Bf16Unit,
    /// A dense layer is a pointwise one.
    geometry: ConvGeometry,
    /// `[group][panel][step]`, padded with zeros. Terms go by tap, and then by channel.
    panels: Block<Step>,
    bias: Option<Block<f32>>,
}

fn pointwise(outputs: usize, inputs: usize) -> ConvGeometry {
    ConvGeometry { in_channels: inputs, out_channels: outputs, groups: 1, window: Window::POINT }
}

/// The terms of each sum, and the columns of each group.
fn depth_and_columns(geometry: &ConvGeometry) -> (usize, usize) {
    let ConvGeometry { in_channels, out_channels, groups, window } = *geometry;
    (volume([window.taps(), in_channels / groups]), out_channels / groups)
}

impl Bf16Weights {
    /// Whether `cpu` asks for bfloat16, and the layer gains by it. A thin one would mostly multiply padding.
    /// Without tiles bfloat16 is at most twice as fast, and Winograd's method in float32 saves more.
    pub fn suits_conv(cpu: &Cpu, geometry: &ConvGeometry) -> bool {
        let ((depth, columns), window) = (depth_and_columns(geometry), geometry.window);
        let takes_winograd = [window.kernel, window.stride, window.dilation] == [[3, 3], [1, 1], [1, 1]];
        let is_wide = depth >= SIDE && columns >= SIDE;
        is_wide && cpu.bf16_unit().is_some_and(|unit| unit.has_tiles || !takes_winograd)
    }

    pub fn suits_dense(cpu: &Cpu, outputs: usize, inputs: usize) -> bool {
        Self::suits_conv(cpu, &pointwise(outputs, inputs))
    }

    /// `weights` is `[outputs, inputs]`.
    pub fn of_dense(
        cpu: &Cpu,
        outputs: usize,
        inputs: usize,
        weights: &[f32],
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        Self::of_conv(cpu, pointwise(outputs, inputs), weights, bias)
    }

    /// `weights` is OIHW, and not empty. `cpu` asks for bfloat16.
    pub fn of_conv(cpu: &Cpu, geometry: ConvGeometry, weights: &[f32], bias: Option<&[f32]>) -> Result<Self> {
        geometry.window.assert_valid();
        let unit = cpu.bf16_unit().expect("bfloat16 was asked for");
        let ((depth, columns), taps) = (depth_and_columns(&geometry), geometry.window.taps());
        assert!(!weights.is_empty() && weights.len() == volume([geometry.out_channels, depth]));
        assert_eq!(geometry.out_channels, geometry.groups * columns);
        let (steps, group_panels) = (depth.div_ceil(SIDE), columns.div_ceil(SIDE));
        let mut panels: Block<Step> = Block::zeroed(volume([geometry.groups, group_panels, steps]))?;
        cpu.for_chunks(&mut panels, steps, |index, panel| {
            let (group, first) = (index / group_panels, index % group_panels * SIDE);
            let filters = weights[(group * columns + first) * depth..].chunks_exact(depth);
            for (column, filter) in filters.take(SIDE.min(columns - first)).enumerate() {
                let terms = (0..taps).flat_map(|tap| filter[tap..].iter().step_by(taps));
                terms.enumerate().for_each(|(term, &weight)| {
                    let lane = &mut panel[term / SIDE][column / HALF][term % SIDE / 2][column % HALF];
                    cast_slice_mut::<u32, u16>(std::slice::from_mut(lane))[term % 2] = model::rounded(weight);
                });
            }
        });
        Ok(Self { unit, geometry, panels, bias: bias.map(Block::copy_of).transpose()? })
    }

    /// `input` is `[rows, inputs]` and `output` is `[rows, outputs]`.
    pub fn run_dense(
        &self,
        cpu: &Cpu,
        input: &[f32],
        rows: usize,
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        self.run_conv(cpu, input, Extent { batch: rows, height: 1, width: 1 }, tail, output)
    }

    /// Convolves NHWC to NHWC.
    pub fn run_conv(
        &self,
        cpu: &Cpu,
        input: &[f32],
        extent: Extent,
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        let (geometry, result) = (&self.geometry, self.geometry.output(extent));
        assert_eq!(input.len(), extent.floats(geometry.in_channels));
        assert_eq!(output.len(), result.floats(geometry.out_channels));
        if output.is_empty() {
            return Ok(());
        }
        let ((depth, columns), rows) = (depth_and_columns(geometry), result.pixels());
        let (steps, panels, squares) = (depth.div_ceil(SIDE), columns.div_ceil(SIDE), rows.div_ceil(SIDE));
        // Rows that lie an even number of lines apart would share few sets of the first-level cache.
        let stride = steps | 1;
        let square_floats = volume([SIDE, stride, HALF]);
        let threads = cpu.threads_for(volume([output.len(), depth]));
        let wanted = if threads > 1 { 4 * threads } else { 1 };
        // A block stays in cache. Threads get their own rows, or their own weights if those are larger.
        let fewest = squares.div_ceil((cache_floats() / 2 / square_floats).clamp(1, 16));
        let blocks = if rows > columns { fewest.max(wanted).min(squares) } else { fewest };
        let bands = wanted.div_ceil(blocks * geometry.groups).min(panels);

        let windows = Windows { weights: self, input, axes: geometry.window.axes(extent, result) };
        let sink = Sink::new(output, geometry.out_channels, self.bias.as_deref(), tail);
        let workspace_floats = volume([squares.div_ceil(blocks), square_floats]);
        let tasks = geometry.groups * blocks * bands;
        cpu.for_each_in_workspace(threads, tasks, workspace_floats, &|task, workspace| {
            let (group, block) = (task / bands / blocks, part(squares, blocks, task / bands % blocks));
            let (block, band) =
                (block.start * SIDE..rows.min(block.end * SIDE), part(panels, bands, task % bands));
            if workspace.switch_to(task / bands) {
                for (pixel, row) in block.clone().zip(workspace.floats.chunks_exact_mut(stride * HALF)) {
                    windows.round(pixel, group, &mut cast_slice_mut(row)[..steps * SIDE]);
                }
            }
            let finish = |panel: usize, row: usize, sums: &Square| {
                let (column, row) = ((band.start + panel) * SIDE, block.start + row);
                let channels = group * columns + column..group * columns + columns.min(column + SIDE);
                let rows = row..block.end.min(row + SIDE);
                let row_len = geometry.out_channels;
                // SAFETY: the sink holds all rows and channels, and each task has its own.
                dispatch!(cpu, V => unsafe { finish::<V>(&sink, row_len, sums, rows, channels) });
            };
            (self.unit.multiply)(&Work {
                lines: cast_slice::<f32, Line>(&workspace.floats),
                stride,
                rows: block.len(),
                panels: &self.panels[(group * panels + band.start) * steps..][..band.len() * steps],
                steps,
                finish: &finish,
            });
        })
    }
}

/// The windows of one run.
struct Windows<'a> {
    weights: &'a Bf16Weights,
    input: &'a [f32],
    axes: [Axis; 2],
}

impl Windows<'_> {
    /// Fills `row` with a group's channels under an output pixel's window, and then with zeros.
    fn round(&self, pixel: usize, group: usize, row: &mut [u16]) {
        let (Bf16Weights { unit, geometry, .. }, [down, across]) = (self.weights, &self.axes);
        let (line, x) = (pixel / across.output, pixel % across.output);
        let (image, y) = (line / down.output, line % down.output);
        let (inputs, inside) = (geometry.in_channels / geometry.groups, across.taps_inside(x));
        let adjacent_taps = if geometry.groups == 1 && across.dilation == 1 { across.kernel } else { 1 };
        let mut filled = 0;
        for tap_y in down.taps_inside(y) {
            for taps in runs(inside.len(), adjacent_taps) {
                let tap_x = inside.start + taps.start;
                let source =
                    (image * down.input + down.source(y, tap_y)) * across.input + across.source(x, tap_x);
                let values =
                    &self.input[source * geometry.in_channels + group * inputs..][..taps.len() * inputs];
                let start = (tap_y * across.kernel + tap_x) * inputs;
                row[filled..start].fill(0);
                filled = start + values.len();
                (unit.narrow)(values, &mut row[start..filled]);
            }
        }
        row[filled..].fill(0);
    }
}

/// Adds the bias to a square of sums, applies the tail and stores them.
///
/// # Safety
/// The rows, of `row_len` floats, and the channels are in the sink, fit a square, and are this thread's.
unsafe fn finish<V: Vector>(
    sink: &Sink,
    row_len: usize,
    sums: &Square,
    rows: Range<usize>,
    channels: Range<usize>,
) {
    let sums: &[f32] = cast_slice(&sums.0);
    for strip in runs(rows.len(), TILE_ROWS) {
        for columns in runs(channels.len(), V::TILE_COLUMNS) {
            let channel = channels.start + columns.start;
            let offset = (rows.start + strip.start) * row_len + channel;
            let place = Place { offset, stride: row_len, channel, width: columns.len() };
            let first = sums[strip.start * SIDE + columns.start..].as_ptr();
            // SAFETY: the caller's contract; a square's rows are whole vectors.
            unsafe { sink.finish_from::<V>(first, SIDE, place, strip.len()) };
        }
    }
}
