//! Parts that the operators' shape and dtype rules share.
//!
//! Extents are added and multiplied with saturation. A shape that overflows is then refused by its user.

use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::ops::Shapes;
use crate::tensor::{PartialShape, Shape, resolve_axis, show};

/// The length of an axis, if it is known.
pub(crate) type Extent = Option<usize>;
pub(crate) type Extents = SmallVec<[Extent; 6]>;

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

/// Says that an operator works element by element, which is also its shape rule.
macro_rules! elementwise {
    () => {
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

/// Says that a composite lowers to operators that have no GPU kernel.
macro_rules! host_only {
    () => {
        fn has_gpu_kernel(&self) -> bool {
            false
        }
    };
}

/// The shapes of an operator with one output.
pub(crate) fn one_shape<'a>(extents: impl IntoIterator<Item = &'a usize>) -> Result<Shapes> {
    Ok(smallvec![extents.into_iter().copied().collect()])
}

/// The shape that all of `inputs` have.
pub(crate) fn common_shape(inputs: &[&[usize]]) -> Result<Shapes> {
    match inputs.iter().find(|&&shape| shape != inputs[0]) {
        Some(other) => {
            bail!("the inputs must have one shape, but are {} and {}", show(inputs[0]), show(other))
        }
        None => Ok(smallvec![Shape::from_slice(inputs[0])]),
    }
}

pub(crate) fn require_shape(name: &str, shape: &[usize], needed: &[usize]) -> Result<()> {
    ensure!(shape == needed, "{name} must have the shape {}, not {}", show(needed), show(shape));
    Ok(())
}

/// Adds `extents` to what is known of `shape`.
pub(crate) fn learn(shape: &mut PartialShape, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
    shape.merge(&PartialShape::new(extents))
}

pub(crate) fn known(shape: &[usize]) -> Extents {
    shape.iter().copied().map(Some).collect()
}

pub(crate) fn product(extents: &[Extent]) -> Extent {
    extents.iter().try_fold(1_usize, |product, &extent| Some(product.saturating_mul(extent?)))
}

/// Writes extents as `(2,?)`.
pub(crate) fn show_extents(extents: &[Extent]) -> String {
    PartialShape::new(extents.iter().copied()).to_string()
}

/// The extent of the axis that has `later` axes after it. One that a shape lacks is 1.
pub(crate) fn from_end(extents: &[Extent], later: usize) -> Extent {
    extents.iter().rev().nth(later).copied().unwrap_or(Some(1))
}

/// The shape to which both broadcast, by NumPy's rules.
pub(crate) fn broadcast(lhs: &[Extent], rhs: &[Extent]) -> Result<Extents> {
    let extent = |later| match (from_end(lhs, later), from_end(rhs, later)) {
        (Some(1), other) | (other, Some(1)) | (None, other) | (other, None) => Ok(other),
        (left, right) if left == right => Ok(left),
        _ => bail!("the shapes {} and {} do not broadcast", show_extents(lhs), show_extents(rhs)),
    };
    (0..lhs.len().max(rhs.len())).rev().map(extent).collect()
}

pub(crate) fn broadcast_shapes(lhs: &[usize], rhs: &[usize]) -> Result<Shape> {
    Ok(broadcast(&known(lhs), &known(rhs))?.into_iter().flatten().collect())
}

/// One item for each of `rank` axes, in their order once axis 1 has been moved to the end.
pub(crate) fn with_channels_last<T: Copy, L: FromIterator<T>>(items: &[T], rank: usize) -> Option<L> {
    let [batch, channels, rest @ ..] = items else { return None };
    (items.len() == rank).then(|| [batch].into_iter().chain(rest).chain([channels]).copied().collect())
}

/// The positions of `axes`, none of which may be named twice.
pub(crate) fn distinct_axes<A: Copy + Into<i64> + std::fmt::Display>(
    axes: &[A],
    rank: usize,
) -> Result<Shape> {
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
pub(crate) struct Along {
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

pub(crate) trait Rule {
    /// The extents of the array `name`, which must have `N` axes.
    fn axes<const N: usize>(&self, name: &str) -> Result<[Extent; N]>;
    /// The extents, if the rank is known, which must be at least `rank`.
    fn at_least(&self, name: &str, rank: usize) -> Result<Option<Extents>>;
    /// Says that the array `name` has these extents.
    fn constrain(&mut self, name: &str, extents: impl IntoIterator<Item = Extent>) -> Result<()>;
}

impl Rule for PartialShape {
    fn axes<const N: usize>(&self, name: &str) -> Result<[Extent; N]> {
        let Some(extents) = self.extents() else { return Ok([None; N]) };
        extents.try_into().map_err(|_| failure!("{name} must have {N} axes, but is {self}"))
    }

    fn at_least(&self, name: &str, rank: usize) -> Result<Option<Extents>> {
        ensure!(self.rank().unwrap_or(rank) >= rank, "{name} must have at least {rank} axes, but is {self}");
        Ok(self.extents().map(SmallVec::from_slice))
    }

    fn constrain(&mut self, name: &str, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
        self.merge(&Self::new(extents)).map_err(|error| error.within(name))
    }
}

/// `extent` divided into `parts`, which must come out even.
pub(crate) fn divide(extent: Extent, parts: usize, what: &str) -> Result<Extent> {
    let Some(extent) = extent else { return Ok(None) };
    ensure!(parts > 0 && extent.is_multiple_of(parts), "{extent} {what} do not divide into {parts} parts");
    Ok(Some(extent / parts))
}

pub(crate) fn check_positive(name: &str, value: usize) -> Result<()> {
    ensure!(value > 0, "{name} is 0, but must be at least 1");
    Ok(())
}

/// The items of a list attribute that must have `N` of them.
pub(crate) fn exactly<const N: usize, T: Copy + std::fmt::Display>(
    name: &str,
    items: &[T],
) -> Result<[T; N]> {
    items.try_into().map_err(|_| failure!("{name} is {}, but must have {N} items", show(items)))
}

/// Says that the first output has the shape of the first input.
pub(crate) fn keep_shape(inputs: &mut [PartialShape], outputs: &mut [PartialShape]) -> Result<()> {
    PartialShape::unify([&mut inputs[0], &mut outputs[0]])
}

/// The dtype rule of an operator whose inputs and outputs all have one float dtype.
macro_rules! of_one_float_dtype {
    () => {
        fn dtypes(&self, inputs: &[$crate::tensor::DType]) -> $crate::Result<$crate::ops::DTypes> {
            $crate::ops::real::float_dtypes(inputs, self.output_count())
        }
    };
}
