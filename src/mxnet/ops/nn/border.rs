//! Adding a border to images, and cutting one off.

use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Pad", "Adds a border to the spatial axes of 4-D or 5-D data.")
        .aliases(&["pad"])
        .unlisted(&["layout"])
        .build(|pad: Pad| {
            let widths = &pad.pad_width;
            ensure!(
                matches!(widths.len(), 8 | 10) && widths[..4] == [0; 4],
                "pad_width is {}, but must have 8 or 10 items, of which the first four are 0",
                show(widths)
            );
            Ok(pad)
        });
    registry
        .declare("Crop", "Cuts images to a given size, or to that of a second input.")
        .inputs(&["data[]"])
        .build(|crop: Crop| {
            ensure!(matches!(crop.num_args, 1 | 2), "num_args is {}, but must be 1 or 2", crop.num_args);
            exactly::<2, _>("offset", &crop.offset)?;
            Ok(crop)
        });
}

choices! {
    enum Mode { Constant = "constant", Edge = "edge", Reflect = "reflect" }
}

attributes! {
    struct Pad { mode: Mode, pad_width: Dims<usize>, constant_value: f64 = "0", layout: Channels = "NCHW" }

    struct Crop {
        num_args: usize,
        offset: Dims<usize> = "(0,0)",
        h_w: Dims<usize> = "(0,0)",
        center_crop: bool = "false",
    }
}

impl Pad {
    /// The widths before and after each spatial axis.
    fn widths(&self) -> &[[usize; 2]] {
        self.pad_width[4..].as_chunks().0
    }

    /// What `position` of the output shows, unless that is the constant.
    fn source(&self, position: usize, before: usize, extent: usize) -> Option<usize> {
        match (position.checked_sub(before), self.mode) {
            (Some(inside), _) if inside < extent => Some(inside),
            (_, Mode::Constant) => None,
            (None, Mode::Edge) => Some(0),
            (Some(_), Mode::Edge) => Some(extent - 1),
            (None, Mode::Reflect) => Some(before - position),
            (Some(beyond), Mode::Reflect) => Some(2 * (extent - 1) - beyond),
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (image, result) = (self.layout.image(inputs[0].shape), self.layout.image(outputs[0].shape));
        let mut before = [0; 3];
        before
            .iter_mut()
            .rev()
            .zip(self.widths().iter().rev())
            .for_each(|(before, widths)| *before = widths[0]);
        let source = |axis: usize, position| self.source(position, before[axis], image.size[axis]);
        let (inner, constant) = (image.inner, T::of(self.constant_value));
        for_rows(cpu, outputs[0].values, result.line_len(), 0, |index, line| {
            let [plane, z, y] = result.locate_line(index);
            let Some((z, y)) = source(0, z).zip(source(1, y)) else { return line.fill(constant) };
            let values = image.line(inputs[0].values, [plane, z, y]);
            line[before[2] * inner..][..values.len()].copy_from_slice(values);
            for x in (0..before[2]).chain(before[2] + image.size[2]..result.size[2]) {
                match source(2, x) {
                    Some(from) => row_mut(line, x, inner).copy_from_slice(row(values, from, inner)),
                    None => row_mut(line, x, inner).fill(constant),
                }
            }
        });
        Ok(())
    }
}

impl Operator for Pad {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.layout.refine_resized(&mut inputs[0], &mut outputs[0], self.widths().len(), |axis, extent| {
            let (Some(extent), [before, after]) = (extent, self.widths()[axis]) else { return Ok(None) };
            let needed = match self.mode {
                Mode::Constant => 0,
                Mode::Edge => 1,
                Mode::Reflect => before.max(after) + 1,
            };
            ensure!(
                extent >= needed,
                "pad_width {} needs an extent of {needed}, not {extent}",
                show(&self.pad_width)
            );
            Ok(Some(before + extent + after))
        })
    }
}

impl Crop {
    fn start(&self, axis: usize, extent: usize, kept: usize) -> usize {
        if self.center_crop { extent.saturating_sub(kept) / 2 } else { self.offset[axis] }
    }
}

impl Operator for Crop {
    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let size = match inputs.get(1) {
            Some(like) => like.axes("the second input").map(|[_, _, height, width]| [height, width])?,
            None => {
                ensure!(!self.h_w.contains(&0), "h_w is {}, but must be positive", show(&self.h_w));
                exactly("h_w", &self.h_w)?.map(Some)
            }
        };
        Channels::First.refine_resized(&mut inputs[0], &mut outputs[0], 2, |axis, extent| {
            if let Some((extent, kept)) = extent.zip(size[axis]) {
                let start = self.start(axis, extent, kept);
                ensure!(start + kept <= extent, "a crop of {kept} from {start} exceeds the extent {extent}");
            }
            Ok(size[axis])
        })
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[0]])
    }

    fn input_use(&self, index: usize) -> InputUse {
        if index == 0 { InputUse::Values } else { InputUse::ShapeOnly }
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let ([_, _, height, width], [_, _, kept_height, kept_width]) =
            (dims(inputs[0].shape), dims(outputs[0].shape));
        let (top, left, size) =
            (self.start(0, height, kept_height), self.start(1, width, kept_width), inputs[0].dtype.size());
        for_rows(context.cpu, outputs[0].bytes, kept_width * size, 0, |index, line| {
            let start = (index / kept_height * height + top + index % kept_height) * width + left;
            line.copy_from_slice(&inputs[0].bytes[start * size..][..line.len()]);
        });
        Ok(())
    }
}
