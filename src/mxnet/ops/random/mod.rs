//! Random numbers, and the densities of their distributions.

mod density;
mod discrete;
mod distribution;
mod sample;

use crate::Result;
use crate::mxnet::{Dims, Registry};
use crate::tensor::{PartialShape, Shape, ShapeMode, show};

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    density::declare(registry);
    discrete::declare(registry);
    sample::declare(registry);
}

fn stated_shape(shape: Option<&Dims>, mode: ShapeMode) -> Result<Shape> {
    let extents = shape.ok_or_else(|| failure!("the attribute shape is required"))?;
    let shape = PartialShape::spelled(extents, mode).complete();
    shape.ok_or_else(|| failure!("shape is {}, which leaves the size unknown", show(extents)))
}
