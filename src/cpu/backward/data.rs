//! Deconvolution by weights that serve only once, as in the gradient of a convolution's data.

use crate::Result;
use crate::cpu::simd::{LINE, Vector, dispatch, kernel};
use crate::cpu::tasks::{STREAM_CHUNK, Shared, runs, volume};
use crate::cpu::window::Axis;
use crate::cpu::{
    Activation, ConvGeometry, ConvWeights, Cpu, DeconvWeights, DenseWeights, Extent, Padding, Residual, Tail,
    Window,
};

/// Scattering takes an image at a time, so it needs this many to occupy the threads.
const FEWEST_SCATTERED_IMAGES: usize = 4;
/// The patches that are scattered at once stay in cache.
const PATCH_FLOATS: usize = 24 << 10;

/// The arguments are those of [`DeconvWeights`].
pub struct Deconvolution<'a> {
    pub geometry: ConvGeometry,
    pub weights: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub extent: Extent,
    pub output_size: [usize; 2],
}

impl Deconvolution<'_> {
    pub fn run(&self, cpu: &Cpu, input: &[f32], tail: Tail, output: &mut [f32]) -> Result<()> {
        let ConvGeometry { in_channels, out_channels, groups, window } = self.geometry;
        window.assert_valid();
        assert_eq!(self.weights.len(), volume([in_channels, out_channels / groups, window.taps()]));
        assert_eq!(input.len(), self.extent.floats(in_channels));
        assert_eq!(output.len(), self.extent.resized(self.output_size).floats(out_channels));
        let has_values = !input.is_empty() && !output.is_empty();
        if has_values && self.scatters() && tail.activation == Activation::Identity {
            return self.scatter(cpu, input, tail.residual, output);
        }
        if let Some(window) = self.mirrored_window().filter(|_| has_values) {
            let geometry = ConvGeometry { window, ..self.geometry };
            let weights = ConvWeights::pack(cpu, geometry, &self.mirrored_weights(cpu)?, None, self.bias)?;
            return weights.run(cpu, input, self.extent, tail, output);
        }
        let weights = DeconvWeights::pack(cpu, self.geometry, self.weights, None, self.bias)?;
        weights.run(cpu, input, self.extent, self.output_size, tail, output)
    }

    /// The travel of the convolution that this undoes: its input is the output here.
    fn axes(&self) -> [Axis; 2] {
        self.geometry.window.axes(self.extent.resized(self.output_size), self.extent)
    }

    /// A convolution would multiply many zeros if the output is much larger than the input, or has few channels.
    fn scatters(&self) -> bool {
        let ConvGeometry { in_channels, out_channels, groups, window } = self.geometry;
        let [down, across] = self.axes();
        let grows = 2 * down.input * across.input > 3 * down.output * across.output;
        let is_fixed = window.padding.iter().all(|padding| matches!(padding, Padding::Fixed(_)));
        (grows || out_channels < LINE / 2)
            && (groups, self.bias, is_fixed) == (1, None, true)
            && in_channels >= LINE / 2
            && self.extent.batch >= FEWEST_SCATTERED_IMAGES
    }

    /// At a stride of 1, it is a convolution with this window.
    fn mirrored_window(&self) -> Option<Window> {
        let window = self.geometry.window;
        let padding = |index: usize, axis: Axis| {
            let Padding::Fixed([cropped, _]) = window.padding[index] else { return None };
            let before = (axis.span() - 1).checked_sub(cropped)?;
            let after = (axis.input + cropped).checked_sub(axis.output)?;
            (axis.stride == 1 && before.max(after) <= i32::MAX as usize)
                .then_some(Padding::Fixed([before, after]))
        };
        let [down, across] = self.axes();
        Some(Window { padding: [padding(0, down)?, padding(1, across)?], ..window })
    }

    /// The weights with inputs and outputs exchanged, and the taps in reverse.
    fn mirrored_weights(&self, cpu: &Cpu) -> Result<crate::memory::Block<f32>> {
        let ConvGeometry { in_channels, out_channels, groups, window } = self.geometry;
        let (inputs, outputs, taps) = (in_channels / groups, out_channels / groups, window.taps());
        let mut filters = cpu.scratch(self.weights.len())?;
        let together = STREAM_CHUNK.div_ceil(inputs * taps).next_multiple_of(LINE);
        cpu.for_chunks(&mut filters, together * inputs * taps, |task, chunk| {
            for input in 0..inputs {
                for (output, filter) in (task * together..).zip(chunk.chunks_exact_mut(inputs * taps)) {
                    let start = ((output / outputs * inputs + input) * outputs + output % outputs) * taps;
                    let source = self.weights[start..start + taps].iter().rev();
                    filter[input * taps..].iter_mut().zip(source).for_each(|(slot, &weight)| *slot = weight);
                }
            }
        });
        Ok(filters)
    }

    /// Multiplies each pixel by the weights, which gives a patch, and adds that to the output.
    fn scatter(&self, cpu: &Cpu, input: &[f32], residual: Residual, output: &mut [f32]) -> Result<()> {
        let ConvGeometry { in_channels, out_channels, window, .. } = self.geometry;
        let (taps, batch) = (window.taps(), self.extent.batch);
        let width = taps * out_channels;
        let mut matrix = cpu.scratch(self.weights.len())?;
        crate::cpu::transpose(cpu, self.weights, out_channels, taps, &mut matrix);
        let weights = DenseWeights::of_factor(cpu, [in_channels, width], &matrix, false, 1.0)?;
        let (pixels, image_len) = (self.extent.height * self.extent.width, output.len() / batch);
        let together = pixels.div_ceil(pixels.div_ceil((PATCH_FLOATS / width).max(48)));
        let (serial, axes, target) = (cpu.serial(), self.axes(), Shared(output.as_mut_ptr()));
        cpu.try_for_each(batch, |image| {
            // SAFETY: each task has its own image.
            let output =
                unsafe { std::slice::from_raw_parts_mut(target.get().add(image * image_len), image_len) };
            match residual {
                Residual::None => output.fill(0.0),
                Residual::BeforeActivation(values) | Residual::AfterActivation(values) => {
                    output.copy_from_slice(&values[image * image_len..][..image_len]);
                }
            }
            let mut patches = serial.scratch(volume([together, width]))?;
            for run in runs(pixels, together) {
                let rows = &input[(image * pixels + run.start) * in_channels..][..run.len() * in_channels];
                let patches = &mut patches[..run.len() * width];
                weights.run(&serial, rows, run.len(), Tail::default(), patches)?;
                dispatch!(cpu, V => add_patches::<V>(axes, out_channels, run.start, patches, output));
            }
            Ok(())
        })
    }
}

/// Adds `[pixel][tap][channel]`, from the `first` pixel on, to where those taps lie in `image`.
fn add_patches<V: Vector>(
    [down, across]: [Axis; 2],
    channels: usize,
    first: usize,
    patches: &[f32],
    image: &mut [f32],
) {
    let (mut y, mut x) = (first / across.output, first % across.output);
    kernel!(
        V,
        for patch in patches.chunks_exact(down.kernel * across.kernel * channels) {
            let columns = across.taps_inside(x);
            // Without dilation, the taps of a row are neighbours.
            let together = if across.dilation == 1 { columns.len() } else { 1 };
            for tap_y in down.taps_inside(y) {
                let mut tap_x = columns.start;
                while tap_x < columns.end {
                    let pixel = down.source(y, tap_y) * across.input + across.source(x, tap_x);
                    let terms = &patch[(tap_y * across.kernel + tap_x) * channels..][..together * channels];
                    add::<V>(terms, &mut image[pixel * channels..]);
                    tap_x += together;
                }
            }
            x += 1;
            if x == across.output {
                (x, y) = (0, y + 1);
            }
        }
    );
}

/// Adds `terms` to the start of `sums`. The lanes past the last term add zero, which spares a masked store.
#[inline(always)]
fn add<V: Vector>(terms: &[f32], sums: &mut [f32]) {
    let mut at = 0;
    while at < terms.len() {
        (V::read(&sums[at..]) + V::read(&terms[at..])).write(&mut sums[at..]);
        at += V::LANES;
    }
}
