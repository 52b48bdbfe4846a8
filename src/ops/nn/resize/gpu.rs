//! Resampling on a GPU, by up to two neighbouring axes at a time.

use super::{Alignment, Interpolation, Resize, Resized};
use crate::cuda::{Fields, Launch, fields};
use crate::ops::nn::pool::each_pixel;
use crate::ops::prelude::*;
use crate::ops::strided::Strided;

impl Interpolation {
    /// The kernels' `Filter`.
    pub(in crate::ops::nn) fn filter(self) -> Fields {
        match self {
            Self::Nearest(rounding) => fields![rounding as usize, 0.0_f32],
            Self::Linear => fields![5_usize, 0.0_f32],
            Self::Cubic(coefficient) => fields![6_usize, coefficient],
        }
    }
}

impl GpuKernel for Resize {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output) = (inputs[0], outputs[0]);
        if let Some(layout) = self.repetition(data.shape) {
            return work.gather(output, data, &layout);
        }
        let pairs = self.axes.chunk_by(|a, b| a.axis + 1 == b.axis).flat_map(|run| run.chunks(2));
        let (stages, real) = (Vec::from_iter(pairs), data.real()?);
        let filler = if let Alignment::Crop(filler) = self.alignment { Some(filler) } else { None };
        // A later stage would blend the filler.
        (stages.len() == 1 || (filler.is_none() && !stages.is_empty())).then_some(())?;
        let (mut shape, mut source) = (Shape::from_slice(data.shape), data.slot);
        for (number, &stage) in stages.iter().enumerate() {
            let inner = shape[stage[stage.len() - 1].axis + 1..].iter().product();
            let mut axes = stage.iter().map(|resized| self.on_axis(resized, data.shape[resized.axis]));
            let (down, across) = (axes.next()??, axes.next().unwrap_or_else(|| Some(on_no_axis()))?);
            stage.iter().for_each(|resized| shape[resized.axis] = resized.extent);
            i32::try_from(element_count(&shape).ok()?).ok()?;
            let target = if number + 1 == stages.len() { output } else { work.scratch(&shape, data.dtype) };
            let (count, mut arguments) = each_pixel(target, Operand { slot: source, ..data }, inner);
            arguments.extend(arguments![down, across, self.interpolation.filter(), self.excludes_outside]);
            arguments.extend(arguments![filler.is_some(), real.argument(filler.unwrap_or_default().into())]);
            work.launch(Launch::for_each(Source::Windows.kernel(real, c"resize"), count, arguments));
            source = target.slot;
        }
        Some(())
    }
}

/// The kernel's `Resized` for an axis of one pixel that stays so.
fn on_no_axis() -> Fields {
    let terms = [0.0_f32, 0.0, 0.0, 0.0, 1.0, 0.0, 1.0].map(Fields::from);
    fields![Fields::divisor(1), 1_usize, 1_usize, Fields::from_iter(terms)]
}

impl Resize {
    /// Where the output's elements lie in the data, if each pixel is only repeated.
    fn repetition(&self, shape: &[usize]) -> Option<Strided> {
        let Interpolation::Nearest(rounding) = self.interpolation else { return None };
        let [Image { batch, size: [_, height, width], inner, .. }, _] = self.planes(shape)?;
        let repeats = |resized: &Resized, extent: usize| {
            let copies = (resized.extent / extent).max(1);
            let is_copy =
                |position| rounding.pixel(self.place(resized, extent, position), extent) == position / copies;
            (resized.extent == copies * extent && (0..resized.extent).all(is_copy)).then_some(copies)
        };
        let repeated =
            [batch * height, repeats(&self.axes[0], height)?, width, repeats(&self.axes[1], width)?, inner];
        Some(Strided::broadcast(&[batch * height, 1, width, 1, inner], &repeated))
    }

    /// The kernel's `Resized`, whose terms give what `place` does, to the last bit.
    fn on_axis(&self, resized: &Resized, extent: usize) -> Option<Fields> {
        let (last, gaps, [from, to]) =
            ((extent - 1) as f32, (resized.extent.max(2) - 1) as f32, resized.crop);
        let [factor, divisor] = match (self.interpolation, self.alignment) {
            (Interpolation::Nearest(_), Alignment::Corners) => [last, gaps],
            (Interpolation::Nearest(_), _) => [1.0, resized.factor(extent)],
            _ => [self.step(resized, extent), 1.0],
        };
        let terms = match self.alignment {
            Alignment::EdgesOrFirst | Alignment::Crop(_) if resized.extent == 1 => {
                [self.place(resized, extent, 0), 0.0, 0.0, 0.0, 1.0, 0.0]
            }
            Alignment::Edges | Alignment::EdgesOrFirst => [0.0, 0.5, factor, 1.0, divisor, 0.5],
            Alignment::Middles => [
                (extent as f32 - resized.extent as f32 * factor / divisor) / 2.0,
                0.5,
                factor,
                1.0,
                divisor,
                0.5,
            ],
            Alignment::Corners | Alignment::Origins => [0.0, 0.0, factor, 1.0, divisor, 0.0],
            Alignment::EdgeToOrigin => [0.0, 0.5, factor, 1.0, divisor, 0.0],
            Alignment::Crop(_) => [from * last, 0.0, to - from, last, gaps, 0.0],
        };
        let (taps, widening) = self.reach(resized, extent);
        i32::try_from(taps).ok()?;
        Some(fields![
            Fields::divisor(resized.extent),
            extent,
            taps,
            Fields::from_iter(terms.map(Fields::from)),
            widening
        ])
    }
}
