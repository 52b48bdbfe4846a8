//! Parts that the operators' shape and dtype rules share.
//!
//! Extents are added and multiplied with saturation. A shape that overflows is then refused by its user.

use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::ops::{Operator, Shapes};
use crate::tensor::{PartialShape, Shape, ShapeMode, resolve_axis, show};

/// The length of an axis, if it is known.
pub(super) type Extent = Option<usize>;
pub(super) type Extents = SmallVec<[Extent; 6]>;

/// `Operator::shapes` for an operator whose `refine` is its whole shape rule.
macro_rules! shapes_from_refine {
    () => {
        fn shapes(
            &self,
            inputs: &[&[usize]],
            mode: $crate::tensor::ShapeMode,
        ) -> $crate::Result<$crate::ops::Shapes> {
            $crate::ops::tensor::rules::refined_shapes(self, inputs, mode)
        }
    };
}

/// The dtype rule of an operator whose output is like one input, and whose others may be of any dtype.
macro_rules! dtype_of_input {
    ($index:literal) => {
        fn dtypes(&self, inputs: &[$crate::tensor::DType]) -> $crate::Result<$crate::ops::DTypes> {
            Ok(smallvec::smallvec![inputs[$index]])
        }

        fn default_input_dtype(&self, _: usize, _: $crate::tensor::DType) -> $crate::tensor::DType {
            $crate::tensor::DType::F32
        }
    };
}

/// The shape rule of an operator that works element by element.
macro_rules! elementwise {
    () => {
        fn shapes(
            &self,
            inputs: &[&[usize]],
            _: $crate::tensor::ShapeMode,
        ) -> $crate::Result<$crate::ops::Shapes> {
            $crate::ops::tensor::rules::common_shape(inputs)
        }

        fn is_elementwise(&self) -> bool {
            true
        }
    };
}

/// Says that an operator takes nothing from its inputs but their shapes and dtypes.
macro_rules! reads_shapes_only {
    () => {
        fn input_use(&self, _: usize) -> $crate::ops::InputUse {
            $crate::ops::InputUse::ShapeOnly
        }
    };
}

pub(super) fn refined_shapes(
    operator: &dyn Operator,
    inputs: &[&[usize]],
    mode: ShapeMode,
) -> Result<Shapes> {
    let mut inputs: SmallVec<[_; 4]> = inputs.iter().map(|shape| PartialShape::known(shape)).collect();
    let mut outputs: SmallVec<[_; 2]> = smallvec![PartialShape::default(); operator.output_count()];
    operator.refine(&mut inputs, &mut outputs, mode)?;
    let complete =
        |shape: &PartialShape| shape.complete().ok_or_else(|| failure!("the shape {shape} is not complete"));
    outputs.iter().map(complete).collect()
}

/// The shapes of an operator with one output.
pub(super) fn one_shape<'a>(extents: impl IntoIterator<Item = &'a usize>) -> Result<Shapes> {
    Ok(smallvec![extents.into_iter().copied().collect()])
}

/// The shape that all of `inputs` have.
pub(super) fn common_shape(inputs: &[&[usize]]) -> Result<Shapes> {
    match inputs.iter().find(|&&shape| shape != inputs[0]) {
        Some(other) => {
            bail!("the inputs must have one shape, but are {} and {}", show(inputs[0]), show(other))
        }
        None => Ok(smallvec![Shape::from_slice(inputs[0])]),
    }
}

pub(super) fn require_shape(name: &str, shape: &[usize], needed: &[usize]) -> Result<()> {
    ensure!(shape == needed, "{name} must have the shape {}, not {}", show(needed), show(shape));
    Ok(())
}

/// Adds `extents` to what is known of `shape`.
pub(super) fn learn(shape: &mut PartialShape, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
    shape.merge(&PartialShape::new(extents))
}

pub(super) fn known(shape: &[usize]) -> Extents {
    shape.iter().copied().map(Some).collect()
}

pub(super) fn product(extents: &[Extent]) -> Extent {
    extents.iter().try_fold(1_usize, |product, &extent| Some(product.saturating_mul(extent?)))
}

/// Writes extents as `(2,?)`.
pub(super) fn show_extents(extents: &[Extent]) -> String {
    PartialShape::new(extents.iter().copied()).to_string()
}

/// The positions of `axes`, none of which may be named twice.
pub(super) fn distinct_axes(axes: &[i64], rank: usize) -> Result<Shape> {
    let mut positions = Shape::new();
    for &axis in axes {
        let position = resolve_axis(axis, rank)?;
        ensure!(!positions.contains(&position), "the axes {} name axis {position} twice", show(axes));
        positions.push(position);
    }
    Ok(positions)
}

/// A shape as `[outer, len, inner]`, where `len` is the extent of one axis.
#[derive(Clone, Copy)]
pub(super) struct Along {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Along {
    pub fn axis(shape: &[usize], axis: usize) -> Self {
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        Self { outer, len: shape[axis], inner }
    }

    /// Without an axis, the array counts as flat.
    pub fn axis_or_flat(shape: &[usize], axis: Option<i32>) -> Result<Self> {
        Ok(match axis {
            Some(axis) => Self::axis(shape, resolve_axis(axis, shape.len())?),
            None => Self { outer: 1, len: shape.iter().product(), inner: 1 },
        })
    }

    /// Where the element at `index` of a line lies. Lines are numbered as `[outer, inner]`.
    pub fn position(&self, line: usize, index: usize) -> usize {
        (line / self.inner * self.len + index) * self.inner + line % self.inner
    }
}
