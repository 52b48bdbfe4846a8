//! A network's first layer, with a large window at stride 2, as a small one at stride 1 for Winograd's method.
//!
//! Each square of four pixels becomes one pixel with four times the channels, and so does each square of taps.

use super::{ConvGeometry, ConvWeights, Job};
use crate::Result;
use crate::cpu::simd::LINE;
use crate::cpu::tasks::volume;
use crate::cpu::{Cpu, Extent, Window};
use crate::memory::Block;

/// Channels that each pixel of a square has room for.
const ROOM: usize = LINE / 4;
/// Smaller layers do not repay the transforms.
const FEWEST_OUTPUTS: usize = 32;
const FEWEST_PIXELS: usize = 400;

pub(super) struct Stem(ConvWeights);

impl Stem {
    /// Gives nothing for other layers.
    pub fn pack(
        cpu: &Cpu,
        geometry: ConvGeometry,
        weights: &[f32],
        scale: Option<&[f32]>,
    ) -> Result<Option<Self>> {
        let ConvGeometry { in_channels, out_channels, groups, window } = geometry;
        let [side, _] = window.kernel;
        let suits = (groups, window.kernel, window.stride, window.dilation) == (1, [side; 2], [2; 2], [1; 2])
            && (5..=8).contains(&side)
            && (3..=ROOM).contains(&in_channels)
            && out_channels >= FEWEST_OUTPUTS;
        if !suits {
            return Ok(None);
        }
        let taps = side.div_ceil(2);
        let mut folded = Block::for_overwrite(volume([out_channels, LINE, taps, taps]))?;
        folded.fill(0.0);
        for (index, filter) in weights.chunks_exact(side * side).enumerate() {
            for (tap, &weight) in filter.iter().enumerate() {
                let (y, x) = (tap / side, tap % side);
                let channel = index / in_channels * LINE + (y % 2 * 2 + x % 2) * ROOM + index % in_channels;
                folded[(channel * taps + y / 2) * taps + x / 2] = weight;
            }
        }
        let window = Window { kernel: [taps; 2], ..Window::POINT };
        let geometry = ConvGeometry { in_channels: LINE, window, ..geometry };
        ConvWeights::pack(cpu, geometry, &folded, scale, None).map(|layer| Some(Self(layer)))
    }

    pub fn suits(job: &Job) -> bool {
        job.axes.iter().all(|axis| axis.stride == 2) && job.output_pixels() >= FEWEST_PIXELS
    }

    /// The job's input is NCHW if `planar`.
    pub fn run(&self, cpu: &Cpu, job: &Job, planar: bool) -> Result<()> {
        let layer = &self.0;
        let [height, width] = job.axes.map(|axis| axis.output + axis.kernel.div_ceil(2) - 1);
        let extent = Extent { batch: job.batch, height, width };
        let mut input = cpu.scratch(extent.floats(LINE))?;
        cpu.for_chunks(&mut input, width * LINE, |row, squares| {
            fold_row(job, planar, row / height, row % height, squares.as_chunks_mut().0)
        });
        let (weights, order, axes) = (&layer.packed.panels, layer.packed.order, layer.axes(extent));
        layer.convolve(cpu, &Job { geometry: &layer.geometry, weights, order, axes, input: &input, ..*job })
    }
}

fn fold_row(job: &Job, planar: bool, image: usize, y: usize, squares: &mut [[f32; LINE]]) {
    let ([down, across], channels) = (job.axes, job.geometry.in_channels);
    let (pixels, step) = (down.input * across.input, if planar { 1 } else { channels });
    squares.fill([0.0; LINE]);
    for corner in 0..4 {
        let row = down.source(y, corner / 2);
        // The last square sticks out of a window of odd size, and what no window covers must not reach the output.
        let is_inside =
            |x: &usize| across.source(*x, corner % 2) < across.input && 2 * x + corner % 2 < across.reach();
        let first = (0..squares.len())
            .find(is_inside)
            .filter(|_| row < down.input && 2 * y + corner / 2 < down.reach());
        let Some((first, last)) = first.zip((0..squares.len()).rfind(is_inside)) else { continue };
        let start =
            image * pixels * channels + (row * across.input + across.source(first, corner % 2)) * step;
        for channel in 0..channels {
            let values =
                job.input[start + channel * if planar { pixels } else { 1 }..].iter().step_by(2 * step);
            for (square, &value) in squares[first..=last].iter_mut().zip(values) {
                square[corner * ROOM + channel] = value;
            }
        }
    }
}
