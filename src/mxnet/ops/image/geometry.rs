//! Cropping and flipping.

use rand::RngExt;
use smallvec::smallvec;

use super::Pictures;
use crate::Result;
use crate::image::Size;
use crate::mxnet::Registry;
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{ShapeMode, View, ViewMut};

attributes! {
    struct Crop { x: usize, y: usize, width: usize, height: usize }
}

#[derive(Clone, Copy)]
struct Flip {
    axis: usize,
    is_random: bool,
}

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("_image_crop", "Cuts a rectangle out of each picture.").plain::<Crop>();
    for (name, summary, axis, is_random) in [
        ("_image_flip_left_right", "Mirrors a picture.", 1, false),
        ("_image_flip_top_bottom", "Turns a picture upside down.", 0, false),
        ("_image_random_flip_left_right", "Mirrors a picture half of the time.", 1, true),
        ("_image_random_flip_top_bottom", "Turns a picture upside down half of the time.", 0, true),
    ] {
        registry.declare(name, summary).build(move |()| Ok(Flip { axis, is_random }));
    }
}

impl Operator for Crop {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let pictures = Pictures::of(inputs[0])?;
        let (&Self { x, y, width, height }, whole) = (self, pictures.size);
        ensure!(width > 0 && height > 0, "the crop of {width}x{height} is empty");
        ensure!(
            x + width <= whole.width && y + height <= whole.height,
            "the crop of {width}x{height} at x={x}, y={y} is outside the {whole} picture"
        );
        Ok(smallvec![pictures.shape_at(Size { width, height })])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let Pictures { size, channels, .. } = Pictures::of(inputs[0].shape)?;
        let pixel_bytes = channels * inputs[0].dtype.size();
        for (index, row) in outputs[0].bytes.chunks_exact_mut(self.width * pixel_bytes).enumerate() {
            let source_row = index / self.height * size.height + self.y + index % self.height;
            row.copy_from_slice(
                &inputs[0].bytes[(source_row * size.width + self.x) * pixel_bytes..][..row.len()],
            );
        }
        Ok(())
    }
}

impl Operator for Flip {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Pictures::single(inputs[0]).map(|_| smallvec![inputs[0].into()])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (input, output) = (inputs[0], &mut outputs[0]);
        if self.is_random && context.generator().random() {
            output.copy_from(input);
            return Ok(());
        }
        let item_bytes = input.shape[self.axis + 1..].iter().product::<usize>() * input.dtype.size();
        let run_bytes = input.shape[self.axis] * item_bytes;
        for (flipped, run) in
            output.bytes.chunks_exact_mut(run_bytes).zip(input.bytes.chunks_exact(run_bytes))
        {
            let items = flipped.chunks_exact_mut(item_bytes).zip(run.rchunks_exact(item_bytes));
            items.for_each(|(target, item)| target.copy_from_slice(item));
        }
        Ok(())
    }

    fn is_deterministic(&self) -> bool {
        !self.is_random
    }
}
