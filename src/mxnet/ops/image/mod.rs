//! Operators on pictures.

mod border;
mod colour;
mod decode;
mod geometry;
mod normalize;
mod resize;

use crate::Result;
use crate::image::Size;
use crate::mxnet::Registry;
use crate::tensor::{Shape, show};

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    border::declare(registry);
    colour::declare(registry);
    decode::declare(registry);
    geometry::declare(registry);
    normalize::declare(registry);
    resize::declare(registry);
}

/// The shape of one channels-last picture, or of a batch of them.
#[derive(Clone, Copy)]
struct Pictures {
    batch: Option<usize>,
    size: Size,
    channels: usize,
}

impl Pictures {
    fn of(shape: &[usize]) -> Result<Self> {
        let (batch, height, width, channels) = match *shape {
            [height, width, channels] => (None, height, width, channels),
            [batch, height, width, channels] => (Some(batch), height, width, channels),
            _ => bail!("the shape {} is not (height,width,channels) or a batch of that", show(shape)),
        };
        Ok(Self { batch, size: Size { width, height }, channels })
    }

    fn single(shape: &[usize]) -> Result<Self> {
        ensure!(shape.len() == 3, "the shape {} is not (height,width,channels)", show(shape));
        Self::of(shape)
    }

    fn shape_at(self, size: Size) -> Shape {
        self.batch.into_iter().chain([size.height, size.width, self.channels]).collect()
    }

    fn pixels(self) -> usize {
        self.size.width * self.size.height
    }
}
