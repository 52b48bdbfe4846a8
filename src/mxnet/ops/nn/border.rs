//! Adding a border to images, and cutting one off.

use crate::mxnet::prelude::*;
use crate::ops::tensor::{self, Border, Progression, Slice};

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("Pad", "Adds a border to the spatial axes of 4-D or 5-D data.").aliases(&["pad"]).build(
        |pad: Pad| {
            let widths = &pad.pad_width;
            ensure!(
                matches!(widths.len(), 8 | 10) && widths[..4] == [0; 4],
                "pad_width is {}, but must have 8 or 10 items, of which the first four are 0",
                show(widths)
            );
            Ok(pad)
        },
    );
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
    struct Pad { mode: Mode, pad_width: Dims<usize>, constant_value: f64 = "0" }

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
}

impl Operator for Pad {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let mut inputs = ValueIds::from_slice(inputs);
        let border = match self.mode {
            Mode::Constant => {
                inputs.push(builder.scalar(self.constant_value, builder.dtype(inputs[0])?)?);
                Border::Constant
            }
            Mode::Edge => Border::Edge,
            Mode::Reflect => Border::Reflect,
        };
        Ok(smallvec![
            builder.emit(tensor::Pad { widths: self.pad_width.as_chunks().0.into(), border }, &inputs)?
        ])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        Channels::First.refine_resized(
            &mut inputs[0],
            &mut outputs[0],
            self.widths().len(),
            |axis, extent| {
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
            },
        )
    }
}

impl Crop {
    fn start(&self, axis: usize, extent: usize, kept: usize) -> usize {
        if self.center_crop { extent.saturating_sub(kept) / 2 } else { self.offset[axis] }
    }
}

impl Operator for Crop {
    composite!();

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

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (shape, kept) = (builder.shape(inputs[0])?, builder.expected_shape(0)?);
        let taken = |axis: usize| {
            let first = axis.checked_sub(2).map_or(0, |spatial| self.start(spatial, shape[axis], kept[axis]));
            Progression::of(first..first + kept[axis])
        };
        Ok(smallvec![builder.slice(inputs[0], Slice { axes: (0..shape.len()).map(taken).collect() })?])
    }
}
