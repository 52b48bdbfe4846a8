//! Resizing with OpenCV's filters.

use smallvec::smallvec;

use super::Pictures;
use crate::Result;
use crate::image::{Filter, Sample, Size, resize};
use crate::mxnet::{Dims, Registry};
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, Element, ShapeMode, View, ViewMut, show};

attributes! {
    struct ToSides { w: usize, h: usize, interp: i32 = "1" }
    struct ToSize { size: Dims<usize> = "()", keep_ratio: bool = "false", interp: i32 = "1" }
}

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_cvimresize", "Resizes a picture to w by h pixels.")
        .inputs(&["src"])
        .build(|to: ToSides| Resize::new(Size { width: to.w, height: to.h }, false, to.interp));
    registry
        .declare("_image_resize", "Resizes pictures to (width, height), or their shorter side to one size.")
        .build(|to: ToSize| match *to.size {
            [side] => Resize::new(Size { width: side, height: side }, to.keep_ratio, to.interp),
            [width, height] => Resize::new(Size { width, height }, false, to.interp),
            _ => bail!("size is {}, not one side or (width,height)", show(&to.size)),
        });
}

struct Resize {
    size: Size,
    /// Whether only the shorter side takes its length from `size`.
    keeps_ratio: bool,
    filter: Filter,
}

impl Resize {
    fn new(size: Size, keeps_ratio: bool, interp: i32) -> Result<Self> {
        ensure!(size.width > 0 && size.height > 0, "cannot resize to {size}");
        let filter = match interp {
            0 => Filter::Nearest,
            // 5 is OpenCV's bit-exact variant of 1.
            1 | 5 => Filter::Linear,
            2 => Filter::Cubic,
            3 => Filter::Area,
            4 => Filter::Lanczos,
            _ => bail!("interp is {interp}, not 0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos)"),
        };
        Ok(Self { size, keeps_ratio, filter })
    }

    fn target(&self, from: Size) -> Size {
        let shorter = from.width.min(from.height);
        let scaled = |side: usize| side.saturating_mul(self.size.width) / shorter;
        if self.keeps_ratio {
            Size { width: scaled(from.width), height: scaled(from.height) }
        } else {
            self.size
        }
    }

    fn run_as<T: Sample + Element>(&self, input: View<'_>, output: &mut ViewMut<'_>) -> Result<()> {
        let Pictures { size, channels, .. } = Pictures::of(input.shape)?;
        let values = input.to::<T>()?;
        output.write_as(|resized| resize(&values, size, channels, self.filter, self.target(size), resized))
    }
}

impl Operator for Resize {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let pictures = Pictures::of(inputs[0])?;
        ensure!(pictures.pixels() > 0, "cannot resize a picture of {} pixels", pictures.size);
        Ok(smallvec![pictures.shape_at(self.target(pictures.size))])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let dtype = inputs[0];
        let blends = dtype.is_float() || dtype == DType::U8;
        ensure!(blends || self.filter == Filter::Nearest, "{dtype} pictures resize only with interp=0");
        Ok(smallvec![dtype])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        match inputs[0].dtype {
            DType::U8 => self.run_as::<u8>(inputs[0], &mut outputs[0]),
            DType::F16 | DType::F32 => self.run_as::<f32>(inputs[0], &mut outputs[0]),
            _ => self.run_as::<f64>(inputs[0], &mut outputs[0]),
        }
    }
}
