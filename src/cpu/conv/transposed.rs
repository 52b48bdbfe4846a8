//! Deconvolution. The outputs that share a position modulo the stride, a phase, all use the same taps, so
//! each phase is an ordinary convolution and no product with an inserted zero is ever formed.

use super::upscaling::Upscaling;
use super::{ConvGeometry, ConvWeights};
use crate::Result;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, dispatch};
use crate::cpu::tail::{Place, Sink};
use crate::cpu::tasks::{runs, volume};
use crate::cpu::window::Axis;
use crate::cpu::{Cpu, Extent, Tail, Window};
use crate::memory::Block;

/// A deconvolution's weights, packed for any input size.
pub struct DeconvWeights {
    geometry: ConvGeometry,
    /// Those phases that have taps.
    phases: Vec<([Phase; 2], ConvWeights)>,
    bias: Option<Block<f32>>,
    /// If there is one, it does all the work.
    upscaling: Option<Box<Upscaling>>,
}

/// The taps along one axis that serve the outputs `first_output + n * stride`.
#[derive(Clone, Copy)]
struct Phase {
    first_output: usize,
    /// The tap that reads the earliest input, and the step back to each next one.
    last_tap: usize,
    tap_step: usize,
    taps: usize,
    /// The convolution's dilation and origin.
    dilation: usize,
    origin: isize,
}

impl Phase {
    fn all(window: &Window, axis: usize) -> impl Iterator<Item = Self> {
        let [kernel, stride, dilation] =
            [window.kernel, window.stride, window.dilation].map(|pair| pair[axis]);
        // A deconvolution's output holds a whole stride for each input.
        let [padding, _] = window.padding_around(axis, stride);
        let tap_step = (1..kernel).find(|step| step * dilation % stride == 0).unwrap_or(kernel);
        (0..tap_step).map(move |first_tap| {
            let taps = (kernel - first_tap).div_ceil(tap_step);
            let last_tap = first_tap + (taps - 1) * tap_step;
            // Input `i` reaches output `i * stride + shift` through the last tap.
            let shift = (last_tap * dilation) as isize - padding as isize;
            let (first_output, origin) =
                (shift.rem_euclid(stride as isize) as usize, -shift.div_euclid(stride as isize));
            let dilation = if taps > 1 { tap_step * dilation / stride } else { 1 };
            Self { first_output, last_tap, tap_step, taps, dilation, origin }
        })
    }

    fn axis(&self, input: usize, output: usize, stride: usize) -> Axis {
        let output = output.saturating_sub(self.first_output).div_ceil(stride);
        Axis { input, output, kernel: self.taps, stride: 1, dilation: self.dilation, origin: self.origin }
    }

    fn tap(&self, index: usize) -> usize {
        self.last_tap - index * self.tap_step
    }
}

impl DeconvWeights {
    /// `weights` is `[in, out / groups, height, width]`. `scale` and `bias` are as for a convolution, and the
    /// window's padding is what is cropped from the top and the left.
    pub fn pack(
        cpu: &Cpu,
        geometry: ConvGeometry,
        weights: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        geometry.assert_valid();
        let (window, inputs, outputs) = (geometry.window, geometry.group_inputs(), geometry.group_outputs());
        assert_eq!(weights.len(), volume([geometry.in_channels, outputs, window.taps()]));
        let mut phases = Vec::new();
        if Upscaling::suits(geometry) {
            let upscaling = Some(Box::new(Upscaling::pack(cpu, geometry, weights, scale, bias)?));
            return Ok(Self { geometry, phases, bias: None, upscaling });
        }
        for down in Phase::all(&window, 0).filter(|_| !weights.is_empty()) {
            for across in Phase::all(&window, 1) {
                let tap = |index: usize| {
                    down.tap(index / across.taps) * window.kernel[1] + across.tap(index % across.taps)
                };
                let taps = Block::collect((0..down.taps * across.taps).map(tap))?;
                let mut filters = cpu.scratch(geometry.out_channels * inputs * taps.len())?;
                cpu.for_chunks(&mut filters, inputs * taps.len(), |output, filter| {
                    for (input, values) in
                        (output / outputs * inputs..).zip(filter.chunks_exact_mut(taps.len()))
                    {
                        let source = &weights[(input * outputs + output % outputs) * window.taps()..];
                        values.iter_mut().zip(&*taps).for_each(|(value, &tap)| *value = source[tap]);
                    }
                });
                let window = Window { kernel: [down.taps, across.taps], ..Window::POINT };
                let layer =
                    ConvWeights::pack(cpu, ConvGeometry { window, ..geometry }, &filters, scale, None)?;
                phases.try_reserve(1).map_err(crate::Error::failed)?;
                phases.push(([down, across], layer));
            }
        }
        Ok(Self { geometry, phases, bias: bias.map(Block::copy_of).transpose()?, upscaling: None })
    }

    pub fn geometry(&self) -> &ConvGeometry {
        &self.geometry
    }

    /// Deconvolves NHWC to NHWC of `output_size`. Outputs that no input reaches hold the bias.
    pub fn run(
        &self,
        cpu: &Cpu,
        input: &[f32],
        extent: Extent,
        output_size: [usize; 2],
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        let (channels, stride) = (self.geometry.out_channels, self.geometry.window.stride);
        assert_eq!(input.len(), extent.floats(self.geometry.in_channels));
        assert_eq!(output.len(), extent.resized(output_size).floats(channels));
        if output.is_empty() {
            return Ok(());
        }
        if let Some(upscaling) = &self.upscaling {
            return dispatch!(cpu, V => upscaling.run::<V>(cpu, input, extent, output_size, tail, output));
        }
        let sink = Sink::new(output, channels, self.bias.as_deref(), tail);
        let spread = Spread { sink, batch: extent.batch, size: output_size, channels };
        let largest = extent.resized([0, 1].map(|axis| output_size[axis].div_ceil(stride[axis])));
        let mut sums = cpu.scratch(largest.floats(channels) + LINE)?;
        if self.phases.len() < volume(stride) {
            sums.fill(0.0);
            dispatch!(cpu, V => spread.run::<V>(cpu, &sums, 0, [0, 0], [1, 1]));
        }
        for ([down, across], layer) in &self.phases {
            let axes = [
                down.axis(extent.height, output_size[0], stride[0]),
                across.axis(extent.width, output_size[1], stride[1]),
            ];
            let len = extent.resized(axes.map(|axis| axis.output)).floats(channels);
            if let Some(job) = layer.job(input, extent.batch, axes, Tail::default(), &mut sums[..len]) {
                layer.convolve(cpu, &job)?;
                let first = [down.first_output, across.first_output];
                dispatch!(cpu, V => spread.run::<V>(cpu, &sums, channels, first, stride));
            }
        }
        Ok(())
    }
}

/// Finishes the sums of one phase into their places in the output.
struct Spread<'a> {
    sink: Sink<'a>,
    batch: usize,
    size: [usize; 2],
    channels: usize,
}

impl Spread<'_> {
    /// `sums` has a pixel every `sums_stride` floats, and a vector to spare at its end.
    fn run<V: Vector>(
        &self,
        cpu: &Cpu,
        sums: &[f32],
        sums_stride: usize,
        first: [usize; 2],
        step: [usize; 2],
    ) {
        let [height, width] = [0, 1].map(|axis| (self.size[axis] - first[axis]).div_ceil(step[axis]));
        assert!(sums.len() >= (self.batch * height * width - 1) * sums_stride + self.channels + V::LANES);
        let threads = cpu.threads_for(volume([self.batch, height, width, self.channels, LINE]));
        cpu.for_each_on(threads, self.batch * height, &|row| {
            let start =
                (row / height * self.size[0] + first[0] + row % height * step[0]) * self.size[1] + first[1];
            for pixels in runs(width, TILE_ROWS) {
                for channels in runs(self.channels, V::TILE_COLUMNS) {
                    let source = sums[(row * width + pixels.start) * sums_stride + channels.start..].as_ptr();
                    let offset = (start + pixels.start * step[1]) * self.channels + channels.start;
                    let place = Place {
                        offset,
                        stride: step[1] * self.channels,
                        channel: channels.start,
                        width: channels.len(),
                    };
                    // SAFETY: the length of `sums` was checked, and each task writes to its own output row.
                    unsafe { self.sink.finish_from::<V>(source, sums_stride, place, pixels.len()) };
                }
            }
        });
    }
}
