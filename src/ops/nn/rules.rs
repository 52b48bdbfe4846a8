//! Shape rules are written once, on partial shapes. They then serve both inference and the checks of a call.

use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::ops::{Operator, Shapes};
use crate::tensor::{PartialShape, ShapeMode};

/// The length of an axis, if it is known.
pub(crate) type Extent = Option<usize>;

pub(crate) trait Rule {
    /// The extents of the array `name`, which must have `N` axes.
    fn axes<const N: usize>(&self, name: &str) -> Result<[Extent; N]>;
    /// The extents, if the rank is known, which must be at least `rank`.
    fn at_least(&self, name: &str, rank: usize) -> Result<Option<SmallVec<[Extent; 5]>>>;
    /// Says that the array `name` has these extents.
    fn constrain(&mut self, name: &str, extents: impl IntoIterator<Item = Extent>) -> Result<()>;
}

impl Rule for PartialShape {
    fn axes<const N: usize>(&self, name: &str) -> Result<[Extent; N]> {
        let Some(extents) = self.extents() else { return Ok([None; N]) };
        extents.try_into().map_err(|_| failure!("{name} must have {N} axes, but is {self}"))
    }

    fn at_least(&self, name: &str, rank: usize) -> Result<Option<SmallVec<[Extent; 5]>>> {
        ensure!(self.rank().unwrap_or(rank) >= rank, "{name} must have at least {rank} axes, but is {self}");
        Ok(self.extents().map(SmallVec::from_slice))
    }

    fn constrain(&mut self, name: &str, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
        self.merge(&Self::new(extents)).map_err(|error| error.within(name))
    }
}

/// It saturates, and `constrain` then refuses the shape as too large.
pub(crate) fn product(extents: &[Extent]) -> Extent {
    extents.iter().try_fold(1_usize, |product, &extent| Some(product.saturating_mul(extent?)))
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
    items
        .try_into()
        .map_err(|_| failure!("{name} is {}, but must have {N} items", crate::tensor::show(items)))
}

/// Says that the first output has the shape of the first input.
pub(crate) fn keep_shape(inputs: &mut [PartialShape], outputs: &mut [PartialShape]) -> Result<()> {
    PartialShape::unify([&mut inputs[0], &mut outputs[0]])
}

pub(crate) fn shapes_by_refining(
    operator: &dyn Operator,
    inputs: &[&[usize]],
    mode: ShapeMode,
) -> Result<Shapes> {
    let mut inputs: SmallVec<[PartialShape; 5]> =
        inputs.iter().map(|shape| PartialShape::known(shape)).collect();
    let mut outputs: SmallVec<[PartialShape; 3]> =
        smallvec![PartialShape::default(); operator.output_count()];
    operator.refine(&mut inputs, &mut outputs, mode)?;
    let complete =
        |shape: &PartialShape| shape.complete().ok_or_else(|| failure!("an output's shape is {shape}"));
    outputs.iter().map(complete).collect()
}

/// Writes those methods of `Operator` that follow from others: `shapes` from `refine`, `dtypes` for
/// inputs of one float dtype, and `run` from a method `compute<T: Real>`.
macro_rules! derive_methods {
    (shapes) => {
        fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<$crate::ops::Shapes> {
            $crate::ops::nn::rules::shapes_by_refining(self, inputs, mode)
        }
    };
    (dtypes) => {
        fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
            float_dtypes(inputs, self.output_count())
        }
    };
    (run) => {
        fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
            use $crate::ops::nn::real::{needs_f64, run_as};
            if needs_f64(inputs, outputs) {
                run_as::<f64>(inputs, outputs, &|inputs, outputs| self.compute(context.cpu, inputs, outputs))
            } else {
                run_as::<f32>(inputs, outputs, &|inputs, outputs| self.compute(context.cpu, inputs, outputs))
            }
        }
    };
    ($($method:ident),+) => { $(derive_methods!($method);)+ };
}

pub(crate) use derive_methods;
