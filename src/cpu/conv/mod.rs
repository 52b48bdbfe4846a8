//! Two-dimensional convolution on NHWC.

mod depthwise;
mod direct;
mod parts;
mod separable;
mod stem;
mod transposed;
mod upscaling;
mod winograd;

use std::sync::Arc;

pub use self::parts::Part;
pub use self::separable::Separable;
use self::stem::Stem;
pub use self::transposed::DeconvWeights;
pub(super) use self::winograd::points::Points;
use super::gemm::panels::{PanelShape, Panels, TapOrder};
use super::simd::{LINE, Vector, dispatch};
use super::tail::Sink;
use super::tasks::volume;
use super::window::Axis;
use super::{Cpu, Extent, Padding, Tail, Window, transpose};
use crate::Result;
use crate::memory::Block;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ConvGeometry {
    pub in_channels: usize,
    pub out_channels: usize,
    pub groups: usize,
    pub window: Window,
}

impl ConvGeometry {
    /// The size of a convolution's output, which is empty if the window does not fit.
    pub fn output(&self, input: Extent) -> Extent {
        let (axes, padded) = (self.window.axes(input, input), self.window.padded(input));
        let size = [0, 1].map(|at| {
            padded[at].checked_sub(axes[at].span()).map_or(0, |travel| travel / axes[at].stride + 1)
        });
        input.resized(size)
    }

    /// Whether it only mixes the channels of each pixel.
    pub fn is_pointwise(&self) -> bool {
        let Window { kernel, stride, padding, .. } = self.window;
        (self.groups, kernel, stride, padding) == (1, [1, 1], [1, 1], [Padding::NONE; 2])
    }

    /// Whether each of several input channels is a group of its own.
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels
    }

    fn group_inputs(&self) -> usize {
        self.in_channels / self.groups
    }

    fn group_outputs(&self) -> usize {
        self.out_channels / self.groups
    }

    /// Winograd's method reads all taps of a few channels at once; the direct method all channels of a tap.
    fn tap_order(&self) -> TapOrder {
        let (window, inputs) = (self.window, self.group_inputs());
        let run = window.stride[0] * LINE;
        let in_runs =
            matches!((window.kernel, window.stride), ([3, 3], [1, 1] | [2, 2])) && inputs.is_multiple_of(run);
        TapOrder { taps: window.taps(), run: if in_runs && inputs > 0 { run } else { inputs.max(1) } }
    }

    fn assert_valid(&self) {
        self.window.assert_valid();
        let divides = |channels: usize| channels.is_multiple_of(self.groups);
        assert!(self.groups > 0 && divides(self.in_channels) && divides(self.out_channels), "{self:?}");
    }
}

/// How to compute the layers that Winograd's method suits. All others are direct.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Algorithm {
    /// Whichever is estimated to be fastest for the input's shape.
    #[default]
    Fastest,
    /// The plain sum, which rounds least.
    Direct,
    /// Winograd's method on output tiles of about this side. Larger tiles round more.
    Winograd(usize),
}

/// A convolution's weights, packed for any input size, ISA and algorithm.
pub struct ConvWeights {
    geometry: ConvGeometry,
    algorithm: Algorithm,
    packed: Arc<Packed>,
}

struct Packed {
    order: TapOrder,
    panels: Panels,
    bias: Option<Block<f32>>,
    stem: Option<Stem>,
}

/// One run of a convolution. Its input and sink have the sizes that the other fields give, and its output is
/// not empty: the kernels rely on that.
#[derive(Clone, Copy)]
struct Job<'a> {
    geometry: &'a ConvGeometry,
    weights: &'a Panels,
    order: TapOrder,
    batch: usize,
    axes: [Axis; 2],
    input: &'a [f32],
    sink: Sink<'a>,
}

impl Job<'_> {
    fn output_pixels(&self) -> usize {
        self.batch * self.axes[0].output * self.axes[1].output
    }

    /// The address of an input pixel, unless it is in the padding.
    #[inline(always)]
    fn pixel(&self, image: usize, y: usize, x: usize) -> Option<*const f32> {
        let [down, across] = &self.axes;
        let index = || ((image * down.input + y) * across.input + x) * self.geometry.in_channels;
        (y < down.input && x < across.input).then(|| self.input.as_ptr().wrapping_add(index()))
    }

    /// What stands in for a pixel of padding.
    fn zero_pixel(&self, cpu: &Cpu) -> Result<Block<f32>> {
        let mut zeros = cpu.scratch(self.geometry.in_channels)?;
        zeros.fill(0.0);
        Ok(zeros)
    }
}

impl ConvWeights {
    /// `weights` is OIHW. The layer computes `convolution * scale + bias`, with a value for each output
    /// channel.
    pub fn pack(
        cpu: &Cpu,
        geometry: ConvGeometry,
        weights: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        geometry.assert_valid();
        let taps = geometry.window.taps();
        let groups = if geometry.is_depthwise() { 1 } else { geometry.groups };
        let shape = PanelShape {
            groups,
            depth: volume([taps, geometry.group_inputs()]),
            columns: geometry.out_channels / groups,
        };
        let order = geometry.tap_order();
        let panels = Panels::of_weights(cpu, shape, order, weights, scale)?;
        let (bias, stem) =
            (bias.map(Block::copy_of).transpose()?, Stem::pack(cpu, geometry, weights, scale)?);
        let packed = Arc::new(Packed { order, panels, bias, stem });
        Ok(Self { geometry, algorithm: Algorithm::Fastest, packed })
    }

    /// The same layer at another stride. The two share their weights.
    pub fn with_stride(&self, stride: [usize; 2]) -> Self {
        let geometry = ConvGeometry { window: Window { stride, ..self.geometry.window }, ..self.geometry };
        geometry.assert_valid();
        Self { geometry, algorithm: self.algorithm, packed: self.packed.clone() }
    }

    pub fn with_algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    pub fn geometry(&self) -> &ConvGeometry {
        &self.geometry
    }

    /// Convolves NHWC to NHWC.
    pub fn run(
        &self,
        cpu: &Cpu,
        input: &[f32],
        extent: Extent,
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        let job = self.job(input, extent.batch, self.axes(extent), tail, output);
        job.map_or(Ok(()), |job| self.convolve(cpu, &job))
    }

    /// Runs a pointwise layer on the channels of several arrays, as if they had been joined.
    pub fn run_on_parts(&self, cpu: &Cpu, parts: &[Part], tail: Tail, output: &mut [f32]) -> Result<()> {
        assert!(self.geometry.is_pointwise());
        let pixels = output.len() / self.geometry.out_channels;
        dispatch!(cpu, V => parts::run::<V>(cpu, &self.packed.panels, parts, pixels, self.sink(output, tail)))
    }

    /// Convolves NCHW to NHWC.
    pub fn run_planar(
        &self,
        cpu: &Cpu,
        input: &[f32],
        extent: Extent,
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        let Some(job) = self.job(input, extent.batch, self.axes(extent), tail, output) else { return Ok(()) };
        if direct::is_narrow(&job) {
            return dispatch!(cpu, V => self.convolve_narrow::<V>(cpu, &job, true));
        }
        let mut interleaved = cpu.scratch(input.len())?;
        transpose(cpu, input, self.geometry.in_channels, extent.height * extent.width, &mut interleaved);
        self.convolve(cpu, &Job { input: &interleaved, ..job })
    }

    fn axes(&self, input: Extent) -> [Axis; 2] {
        self.geometry.window.axes(input, self.geometry.output(input))
    }

    fn sink<'a>(&'a self, output: &'a mut [f32], tail: Tail<'a>) -> Sink<'a> {
        Sink::new(output, self.geometry.out_channels, self.packed.bias.as_deref(), tail)
    }

    /// Gives nothing if there is nothing to compute.
    fn job<'a>(
        &'a self,
        input: &'a [f32],
        batch: usize,
        axes: [Axis; 2],
        tail: Tail<'a>,
        output: &'a mut [f32],
    ) -> Option<Job<'a>> {
        let (geometry, [down, across]) = (&self.geometry, axes);
        assert_eq!(input.len(), volume([batch, down.input, across.input, geometry.in_channels]));
        assert_eq!(output.len(), volume([batch, down.output, across.output, geometry.out_channels]));
        (!output.is_empty()).then(|| Job {
            geometry,
            weights: &self.packed.panels,
            order: self.packed.order,
            batch,
            axes,
            input,
            sink: self.sink(output, tail),
        })
    }

    fn convolve(&self, cpu: &Cpu, job: &Job) -> Result<()> {
        dispatch!(cpu, V => self.convolve_with::<V>(cpu, job))
    }

    fn convolve_with<V: Vector>(&self, cpu: &Cpu, job: &Job) -> Result<()> {
        if self.geometry.is_depthwise() {
            depthwise::run::<V>(cpu, job)
        } else if let Some(plan) = winograd::Plan::choose::<V>(cpu, job, self.algorithm) {
            plan.run::<V>(cpu, job)
        } else if direct::is_narrow(job) {
            self.convolve_narrow::<V>(cpu, job, false)
        } else {
            direct::run::<V>(cpu, job)
        }
    }

    fn convolve_narrow<V: Vector>(&self, cpu: &Cpu, job: &Job, planar: bool) -> Result<()> {
        match &self.packed.stem {
            Some(stem) if self.algorithm != Algorithm::Direct && Stem::suits(job) => {
                stem.run(cpu, job, planar)
            }
            _ => direct::run_narrow::<V>(cpu, job, planar),
        }
    }
}
