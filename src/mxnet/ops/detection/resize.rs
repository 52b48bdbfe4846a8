//! Bilinear resizing of feature maps.

use crate::mxnet::ops::nn::bilinear::Between;
use crate::mxnet::ops::nn::gpu::images;
use crate::mxnet::prelude::*;

const LINES_PER_TASK: usize = 64;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_BilinearResize2D", "Resizes images by bilinear interpolation.")
        .inputs(&["data", "like?"])
        .unlisted(&["layout"])
        .plain::<BilinearResize>();
}

choices! {
    enum Mode {
        Like = "like", OddScale = "odd_scale", Size = "size", EvenDown = "to_even_down", EvenUp = "to_even_up",
        OddDown = "to_odd_down", OddUp = "to_odd_up",
    }
}

attributes! {
    struct BilinearResize {
        height: usize = "1",
        width: usize = "1",
        scale_height: Option<f32> = "None",
        scale_width: Option<f32> = "None",
        mode: Mode = "size",
        align_corners: bool = "true",
        layout: Channels = "NCHW",
    }
}

impl BilinearResize {
    /// The new extent of the height (0) or the width (1), unless it comes from another input.
    fn resized(&self, axis: usize, extent: usize) -> Result<usize> {
        let (scale, parity) = ([self.scale_height, self.scale_width][axis], extent % 2);
        let resized = match (self.mode, scale) {
            (Mode::Size, Some(scale)) => (extent as f32 * scale) as usize,
            (Mode::Size | Mode::Like, _) => [self.height, self.width][axis],
            (Mode::OddScale, Some(scale)) => {
                (((extent - parity) as f32 * scale) as usize).saturating_add(parity)
            }
            (Mode::OddScale, None) => bail!("the mode odd_scale needs scale_height and scale_width"),
            (Mode::EvenDown, _) => extent - parity,
            (Mode::EvenUp, _) => extent + parity,
            (Mode::OddDown, _) => extent + parity - 1,
            (Mode::OddUp, _) => extent - parity + 1,
        };
        ensure!(resized > 0, "resizing leaves nothing of the extent {extent}");
        Ok(resized)
    }

    /// Where `position` of `resized` lies among `extent` pixels. Like MXNet, it works in single precision.
    fn source(&self, position: usize, extent: usize, resized: usize) -> f32 {
        if self.align_corners {
            (extent - 1) as f32 / (resized.max(2) - 1) as f32 * position as f32
        } else {
            extent as f32 / resized as f32 * (position as f32 + 0.5) - 0.5
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (image, result) = (self.layout.image(inputs[0].shape), self.layout.image(outputs[0].shape));
        if image.size == result.size {
            outputs[0].values.copy_from_slice(inputs[0].values);
            return Ok(());
        }
        let between = |axis: usize, position| {
            Between::clamped(
                T::of(self.source(position, image.size[axis], result.size[axis])),
                image.size[axis],
            )
            .0
        };
        let (mut columns, mut weights) =
            (cpu.scratch::<[usize; 2]>(result.size[2])?, cpu.scratch::<[T; 2]>(result.size[2])?);
        for (x, (columns, weights)) in columns.iter_mut().zip(weights.iter_mut()).enumerate() {
            let [left, right] = between(2, x);
            (*columns, *weights) = ([left.0, right.0], [left.1, right.1]);
        }
        let len = result.line_len();
        try_for_rows(
            cpu,
            outputs[0].values,
            LINES_PER_TASK * len,
            0,
            #[inline(always)]
            |task, lines| {
                // The two source lines, resized along their width, serve all output lines between them.
                let (mut resized, mut held) = (cpu.scratch(2 * len)?, [None; 2]);
                for (index, line) in (task * LINES_PER_TASK..).zip(lines.chunks_exact_mut(len)) {
                    let [plane, _, y] = result.locate_line(index);
                    let [(top, up), (bottom, down)] = between(1, y);
                    for y in [top, bottom] {
                        if held[y % 2].replace([plane, y]) != Some([plane, y]) {
                            let source = image.line(inputs[0].values, [plane, 0, y]);
                            resize_line(source, &columns, &weights, row_mut(&mut resized, y % 2, len));
                        }
                    }
                    let (above, below) = (row(&resized, top % 2, len), row(&resized, bottom % 2, len));
                    blend([above, below], [up, down], line);
                }
                Ok(())
            },
        )
    }
}

#[inline(always)]
fn blend<T: Real>([first, second]: [&[T]; 2], weights: [T; 2], output: &mut [T]) {
    for ((slot, &first), &second) in output.iter_mut().zip(first).zip(second) {
        *slot = weights[0] * first + weights[1] * second;
    }
}

/// Each pixel of `line` blends two `columns` of `source`.
#[inline(always)]
fn resize_line<T: Real>(source: &[T], columns: &[[usize; 2]], weights: &[[T; 2]], line: &mut [T]) {
    let (channels, taps) = (line.len() / columns.len(), columns.iter().zip(weights));
    if channels == 1 {
        for (slot, (&[left, right], weights)) in line.iter_mut().zip(taps) {
            *slot = weights[0] * source[left] + weights[1] * source[right];
        }
    } else {
        for (pixel, (&[left, right], &weights)) in line.chunks_exact_mut(channels).zip(taps) {
            blend([row(source, left, channels), row(source, right, channels)], weights, pixel);
        }
    }
}

impl Operator for BilinearResize {
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let like = inputs.get(1).map(|like| self.layout.read(like, "like", 2)).transpose()?;
        self.layout.refine_resized(&mut inputs[0], &mut outputs[0], 2, |axis, extent| {
            ensure!(extent != Some(0), "images without pixels cannot be resized");
            like.as_ref().map_or_else(
                || extent.map(|extent| self.resized(axis, extent)).transpose(),
                |like| Ok(like.size[axis]),
            )
        })
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..1], 1)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        (self.mode == Mode::Like).then_some(&["data", "like"])
    }

    fn input_use(&self, index: usize) -> InputUse {
        if index == 0 { InputUse::Values } else { InputUse::ShapeOnly }
    }
}

impl GpuKernel for BilinearResize {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output) = (inputs[0], outputs[0]);
        let images = images(&self.layout.image(data.shape), &self.layout.image(output.shape));
        work.each_element(
            Source::Windows,
            c"resize",
            output,
            arguments![output, data, output.count(), images, self.align_corners],
        )
    }
}
