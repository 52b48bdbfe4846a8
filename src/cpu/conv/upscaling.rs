//! Deconvolution whose windows touch and do not overlap: one product gives each pixel its whole square of outputs.

use super::ConvGeometry;
use crate::Result;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector};
use crate::cpu::tail::{Place, Sink};
use crate::cpu::tasks::{runs, volume};
use crate::cpu::{Activation, Cpu, DenseWeights, Extent, Padding, Tail};
use crate::memory::Block;

/// Pixels that a task multiplies at once, at least.
const STRIP: usize = 192;

pub(super) struct Upscaling {
    geometry: ConvGeometry,
    /// Its outputs are `[tap][channel]`, padded to whole lines.
    layer: DenseWeights,
    columns: usize,
    bias: Block<f32>,
}

impl Upscaling {
    pub fn suits(ConvGeometry { groups, window, in_channels, .. }: ConvGeometry) -> bool {
        (groups, window.kernel, window.dilation, window.padding)
            == (1, window.stride, [1; 2], [Padding::NONE; 2])
            && in_channels > 0
    }

    pub fn pack(
        cpu: &Cpu,
        geometry: ConvGeometry,
        weights: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        let (ConvGeometry { in_channels, out_channels, .. }, taps) = (geometry, geometry.window.taps());
        let columns = (taps * out_channels).next_multiple_of(LINE);
        let mut matrix = cpu.scratch(volume([columns, in_channels]))?;
        cpu.for_chunks(&mut matrix, in_channels, |column, filter| {
            let (tap, channel) = (column / out_channels, column % out_channels);
            let scale = scale.map_or(1.0, |scale| scale[channel]);
            for (input, weight) in filter.iter_mut().enumerate() {
                *weight = if tap < taps {
                    weights[(input * out_channels + channel) * taps + tap] * scale
                } else {
                    0.0
                };
            }
        });
        let bias =
            Block::collect((0..columns).map(|column| bias.map_or(0.0, |bias| bias[column % out_channels])))?;
        let layer = DenseWeights::pack(cpu, columns, in_channels, &matrix, None, Some(&bias))?;
        Ok(Self { geometry, layer, columns, bias })
    }

    /// The lengths have been checked, and the output is not empty.
    pub fn run<V: Vector>(
        &self,
        cpu: &Cpu,
        input: &[f32],
        extent: Extent,
        [height, width]: [usize; 2],
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        let ConvGeometry { in_channels, out_channels, window, .. } = self.geometry;
        let (row_len, square_width) = (width * out_channels, window.kernel[1] * out_channels);
        // Only slopes tell the channels apart, so other tails take a row as it comes.
        let period =
            if matches!(tail.activation, Activation::Prelu(_)) { out_channels } else { V::TILE_COLUMNS };
        let (sink, serial) = (Sink::new(output, out_channels, None, tail), cpu.serial());
        let together = STRIP.div_ceil(extent.width.max(1));
        let strips = height.div_ceil(together * window.kernel[0]);
        cpu.try_for_each(extent.batch * strips, |task| {
            let (image, top) = (task / strips, task % strips * together);
            let pixels = extent.height.saturating_sub(top).min(together) * extent.width;
            let (mut squares, mut row) =
                (serial.scratch(pixels * self.columns)?, serial.scratch(row_len + LINE)?);
            let first = (image * extent.height + top.min(extent.height)) * extent.width;
            let strip = &input[first * in_channels..][..pixels * in_channels];
            self.layer.run(&serial, strip, pixels, Tail::default(), &mut squares)?;
            for y in top * window.kernel[0]..height.min((top + together) * window.kernel[0]) {
                let sources =
                    squares.chunks_exact(self.columns).skip((y / window.kernel[0] - top) * extent.width);
                let mut sources =
                    sources.take(extent.width).map(|square| &square[y % window.kernel[0] * square_width..]);
                for target in row[..row_len].chunks_mut(square_width) {
                    target.copy_from_slice(&sources.next().unwrap_or(&self.bias)[..target.len()]);
                }
                // SAFETY: the row has a vector to spare, and each task writes its own rows of the output.
                unsafe {
                    finish_row::<V>(&sink.advanced((image * height + y) * row_len), &row, row_len, period)
                };
            }
            Ok(())
        })
    }
}

/// Finishes `len` sums as pixels of `period` channels. The last pixel may be shorter.
///
/// # Safety
/// `sums` has a vector to spare, and this thread owns as many values at the start of the sink.
unsafe fn finish_row<V: Vector>(sink: &Sink, sums: &[f32], len: usize, period: usize) {
    let whole = runs(len / period, TILE_ROWS).map(|pixels| (pixels, period));
    for (pixels, width) in whole.chain([(len / period..len / period + 1, len % period)]) {
        for channels in runs(width, V::TILE_COLUMNS) {
            let offset = pixels.start * period + channels.start;
            let place = Place { offset, stride: period, channel: channels.start, width: channels.len() };
            // SAFETY: the caller's contract.
            unsafe { sink.finish_from::<V>(sums[offset..].as_ptr(), period, place, pixels.len()) };
        }
    }
}
