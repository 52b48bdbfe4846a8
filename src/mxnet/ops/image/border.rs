//! OpenCV's `copyMakeBorder`.

use smallvec::smallvec;

use super::Pictures;
use crate::Result;
use crate::image::Size;
use crate::memory::Block;
use crate::mxnet::{Registry, Tuple};
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{DType, Element, ShapeMode, View, ViewMut};

attributes! {
    struct Border {
        top: usize,
        bot: usize,
        left: usize,
        right: usize,
        r#type: usize = "0",
        value: f64 = "0",
        values: Tuple<f64> = "()",
    }
}

const CONSTANT: usize = 0;
const REPLICATE: usize = 1;
const REFLECT: usize = 2;
const WRAP: usize = 3;
const REFLECT_PAST_EDGE: usize = 4;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "_cvcopyMakeBorder",
            "Surrounds a picture with a constant, replicated, reflected or wrapped border.",
        )
        .inputs(&["src"])
        .plain::<Border>();
}

impl Border {
    /// Which of `len` pixels shows at `position`, after a border of `before`.
    fn source(&self, position: usize, before: usize, len: usize) -> Option<usize> {
        let (offset, len) = (position as i64 - before as i64, len as i64);
        let folded = |period: i64, mirror: i64| {
            let phase = offset.rem_euclid(period.max(1));
            if phase < len { phase } else { mirror - phase }
        };
        let source = match self.r#type {
            _ if (0..len).contains(&offset) => offset,
            REPLICATE => offset.clamp(0, len - 1),
            REFLECT => folded(2 * len, 2 * len - 1),
            WRAP => offset.rem_euclid(len),
            REFLECT_PAST_EDGE => folded(2 * len - 2, 2 * len - 2),
            _ => return None,
        };
        Some(source as usize)
    }

    /// The bytes of a constant border's pixel. Channels beyond `values` are 0, and integers saturate.
    fn constant(&self, channels: usize, dtype: DType) -> Result<Block<u8>> {
        let level = |channel: usize| {
            let level =
                if self.values.is_empty() { self.value } else { *self.values.get(channel).unwrap_or(&0.0) };
            match dtype {
                DType::U8 => level.round_ties_even().clamp(0.0, 255.0),
                DType::I8 => level.round_ties_even().clamp(-128.0, 127.0),
                _ if dtype.is_float() => level,
                _ => level.round_ties_even(),
            }
        };
        let levels = (0..channels).map(level);
        with_element!(dtype, T => Ok(Block::collect(levels.map(<T as Element>::from_f64))?.into_bytes()))
    }
}

impl Operator for Border {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let picture = Pictures::single(inputs[0])?;
        ensure!(self.r#type <= REFLECT_PAST_EDGE, "type is {}, not 0 to 4", self.r#type);
        ensure!(self.r#type == CONSTANT || picture.pixels() > 0, "an empty picture has nothing to repeat");
        let Size { width, height } = picture.size;
        Ok(smallvec![
            picture.shape_at(Size {
                width: self.left + width + self.right,
                height: self.top + height + self.bot
            })
        ])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (input, output) = (inputs[0], &mut outputs[0]);
        let Pictures { size, channels, .. } = Pictures::single(input.shape)?;
        let constant = self.constant(channels, input.dtype)?;
        let pixel_bytes = constant.len();
        for (y, row) in output.bytes.chunks_exact_mut(output.shape[1] * pixel_bytes).enumerate() {
            let source_row = self.source(y, self.top, size.height);
            for (x, pixel) in row.chunks_exact_mut(pixel_bytes).enumerate() {
                pixel.copy_from_slice(match source_row.zip(self.source(x, self.left, size.width)) {
                    Some((y, x)) => &input.bytes[(y * size.width + x) * pixel_bytes..][..pixel_bytes],
                    None => &constant,
                });
            }
        }
        Ok(())
    }
}
