//! Fully known shapes.

use std::fmt;

use smallvec::SmallVec;

use super::DType;
use crate::Result;

pub const MAX_RANK: usize = 64;

pub type Shape = SmallVec<[usize; 6]>;

/// How users spell shapes. Inside the engine 0 is always a real extent.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum ShapeMode {
    /// 0 is an unknown extent, `()` an unknown shape, and a scalar has the shape `(1)`.
    #[default]
    Legacy,
    /// -1 is an unknown extent, and zero-size and zero-dimensional arrays exist.
    NumPy,
}

/// The number of elements. Even the product of the extents that are not 0 must not overflow, so that
/// strides and partial products of a shape that passes need no further checks.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "a shape has {} axes, and the limit is {MAX_RANK}", shape.len());
    let bound = shape.iter().try_fold(size_of::<f64>(), |bound, &extent| bound.checked_mul(extent.max(1)));
    ensure!(bound.is_some_and(|bound| bound <= isize::MAX as usize), "the size of {} overflows", show(shape));
    Ok(shape.iter().product())
}

/// The position of an axis that may count from the end.
pub fn resolve_axis(axis: impl Into<i64>, rank: usize) -> Result<usize> {
    let axis = axis.into();
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    position
        .filter(|&position| position < rank)
        .ok_or_else(|| failure!("axis {axis} is out of range for {rank} axes"))
}

/// Writes a shape or another tuple as `(2,3)`.
pub fn show<T: fmt::Display>(items: &[T]) -> String {
    format!("({})", items.iter().map(T::to_string).collect::<Vec<_>>().join(","))
}

/// A shape whose size is known not to overflow, and a dtype.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Spec {
    shape: Shape,
    dtype: DType,
}

impl Spec {
    pub fn new(shape: &[usize], dtype: DType) -> Result<Self> {
        element_count(shape)?;
        Ok(Self { shape: Shape::from_slice(shape), dtype })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn byte_len(&self) -> usize {
        self.count() * self.dtype.size()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", show(&self.shape), self.dtype)
    }
}
