//! Bilinear resizing of feature maps.

use crate::mxnet::prelude::*;
use crate::ops::nn::{Alignment, Interpolation, Resize};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_BilinearResize2D", "Resizes images by bilinear interpolation.")
        .inputs(&["data", "like?"])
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
}

impl Operator for BilinearResize {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let [_, _, height, width] = dims(&builder.expected_shape(0)?);
        let alignment = if self.align_corners { Alignment::Corners } else { Alignment::Edges };
        Ok(smallvec![
            builder.emit(Resize::planar([height, width], Interpolation::Linear, alignment), &inputs[..1])?
        ])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let like = inputs.get(1).map(|like| Channels::First.read(like, "like", 2)).transpose()?;
        Channels::First.refine_resized(&mut inputs[0], &mut outputs[0], 2, |axis, extent| {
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
