//! Reductions over axes: sums, products, norms and extremes.

use super::fold::{Fold, Reduced};
use super::number::Number;
use crate::cuda::{Fields, Slot};
use crate::ops::prelude::*;
use crate::ops::rules::distinct_axes;
use crate::ops::strided::{Axis, Strided};

/// A norm below this may have lost digits when float64 elements were squared.
const LEAST_SAFE_NORM: f64 = 1e-140;
/// On a GPU, lines are cut into parts until there are so many, or until they are this short.
const ENOUGH_LINES: usize = 2048;
const SHORTEST_PART: usize = 4096;

/// Over no elements, each gives its neutral element. An extreme is NaN if any element is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reduction {
    Sum,
    Mean,
    Product,
    Max,
    Min,
    /// Leaves out NaNs.
    SumOfNumbers,
    /// Leaves out NaNs.
    ProductOfNumbers,
    SumOfMagnitudes,
    SumOfSquares,
    /// The root of the sum of squares.
    Length,
}

/// What is done to each total.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Last {
    Nothing,
    Divide,
    Root,
}

impl Reduction {
    pub fn is_extreme(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    fn steps(self) -> (Fold, Last) {
        match self {
            Self::Sum => (Fold::Sum, Last::Nothing),
            Self::Mean => (Fold::Sum, Last::Divide),
            Self::Product => (Fold::Product, Last::Nothing),
            Self::Max => (Fold::Max, Last::Nothing),
            Self::Min => (Fold::Min, Last::Nothing),
            Self::SumOfNumbers => (Fold::SumOfNumbers, Last::Nothing),
            Self::ProductOfNumbers => (Fold::ProductOfNumbers, Last::Nothing),
            Self::SumOfMagnitudes => (Fold::SumOfMagnitudes, Last::Nothing),
            Self::SumOfSquares => (Fold::SumOfSquares, Last::Nothing),
            Self::Length => (Fold::SumOfSquares, Last::Root),
        }
    }

    /// Turns the totals of `count` elements of `dtype` each into results.
    fn finish<W: Number>(self, totals: &mut [W], count: usize, dtype: DType) {
        match self {
            Self::Mean if count > 0 || W::DTYPE.is_float() => {
                totals.iter_mut().for_each(|total| *total = total.over(W::from_i64(count as i64)));
            }
            Self::Length => totals.iter_mut().for_each(|total| *total = W::from_f64(total.to_f64().sqrt())),
            Self::Max | Self::Min if count == 0 && !dtype.is_float() => {
                let [least, greatest] = integer_limits(dtype);
                totals.fill(W::from_i64(if self == Self::Max { least } else { greatest }));
            }
            _ => {}
        }
    }
}

/// The least and the greatest integer of `dtype`, once they are wrapped to its width.
fn integer_limits(dtype: DType) -> [i64; 2] {
    let is_signed = with_element!(dtype, T => T::from_i64(-1) < T::default());
    let least = if is_signed { -1 << (8 * dtype.size() - 1) } else { 0 };
    [least, !least]
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    pub reduction: Reduction,
    /// Negative ones count from the end. If there are none, each element is reduced on its own.
    pub axes: SmallVec<[i32; 4]>,
    pub keeps_axes: bool,
}

impl Reduce {
    /// The axes that are reduced, in ascending order.
    pub fn positions(&self, rank: usize) -> Result<Shape> {
        let mut positions = distinct_axes(&self.axes, rank)?;
        positions.sort_unstable();
        Ok(positions)
    }
}

impl Operator for Reduce {
    differentiable!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Some(data) = inputs[0].extents() else { return Ok(()) };
        let reduced = self.positions(data.len())?;
        let remaining = |(axis, &extent): (usize, &Extent)| {
            if reduced.contains(&axis) { self.keeps_axes.then_some(Some(1)) } else { Some(extent) }
        };
        learn(&mut outputs[0], data.iter().enumerate().filter_map(remaining))
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let moved = |&axis: &i32| Twin::axis(axis, rank).map(|axis| axis as i32);
        let axes = self.axes.iter().map(moved).collect::<Option<_>>().filter(|_| self.keeps_axes)?;
        Twin::of(Self { axes, ..*self }, 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, data, output) = (context.cpu, inputs[0], &mut outputs[0]);
        let reduced = self.positions(data.shape.len())?;
        let axes: Reduced =
            data.shape.iter().enumerate().map(|(axis, &extent)| (extent, reduced.contains(&axis))).collect();
        let (count, (fold, last)) = (data.count() / output.count(), self.reduction.steps());
        macro_rules! reduce {
            ($stored:ty => $total:ty) => {
                fold.reduce::<$stored, $total>(
                    cpu,
                    &data.to()?,
                    &axes,
                    &|totals| self.reduction.finish(totals, count, data.dtype),
                    output,
                )?
            };
        }
        match data.dtype {
            DType::F32 | DType::F16 | DType::BF16 if self.reduction.is_extreme() => reduce!(f32 => f32),
            DType::F32 | DType::F16 | DType::BF16 => reduce!(f32 => f64),
            dtype if dtype == DType::F64 || last == Last::Root => reduce!(f64 => f64),
            DType::U64 => reduce!(u64 => u64),
            DType::U8 => reduce!(u8 => i64),
            _ => reduce!(i64 => i64),
        }
        let is_doubtful = |norm: &f64| !(LEAST_SAFE_NORM..f64::INFINITY).contains(norm) && !norm.is_nan();
        if last == Last::Root && data.dtype == DType::F64 && output.as_view().to()?.iter().any(is_doubtful) {
            return Fold::Hypot.reduce::<f64, f64>(cpu, data.values(), &axes, &|_| {}, output);
        }
        Ok(())
    }
}

impl GpuKernel for Reduce {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (mut data, output) = (inputs[0], outputs[0]);
        // The square of a float64 may overflow.
        let steps = match self.reduction {
            Reduction::Length if data.computed_dtype() != DType::F32 => {
                data = work.read_as(data, DType::F64);
                (Fold::Hypot, Last::Nothing)
            }
            reduction => reduction.steps(),
        };
        reduce_on_gpu(
            work,
            output,
            data,
            &self.positions(data.shape.len()).ok()?,
            steps,
            data.count() / output.count(),
        )
    }
}

/// Reduces the axes at `positions`. If those hold the totals of parts, `divisor` counts the elements of all of them.
fn reduce_on_gpu(
    work: &mut Work,
    output: Operand<'_>,
    data: Operand<'_>,
    positions: &[usize],
    (fold, last): (Fold, Last),
    divisor: usize,
) -> Option<()> {
    let ((kernel, data), axes) = (work.reduction(c"reduce", data)?, Axis::all_of(data.shape));
    let walk = |is_reduced: bool| {
        let chosen = (0..axes.len()).filter(|axis| positions.contains(axis) == is_reduced);
        Work::walk(&Strided::new(0, chosen.map(|axis| axes[axis])))
    };
    let (results, len) = (output.count(), data.count() / output.count());
    let inner = positions.last().map_or(1, |&axis| axes[axis].stride.cast_unsigned());
    let shortest = if inner == 1 { SHORTEST_PART } else { SHORTEST_PART / 8 };
    let part_len = len.div_ceil((ENOUGH_LINES / results).min(len / shortest).max(1));
    let shape = [len.div_ceil(part_len), results];
    let launch = |work: &mut Work, output: Slot, partial: Slot| {
        let more = arguments![
            Fields::divisor(results),
            len,
            walk(false)?,
            walk(true)?,
            fold as usize,
            last as usize,
            divisor
        ];
        work.in_teams(
            kernel,
            arguments![output, partial, data],
            [shape[0] * results / inner, part_len, inner],
            1,
            more,
        );
        Some(())
    };
    if shape[0] == 1 {
        return work.write_as(output, data.dtype, |work, output| launch(work, output.slot, Slot::Absent));
    }
    let partial = work.scratch(&shape, if data.dtype.is_float() { DType::F64 } else { DType::I64 });
    launch(work, Slot::Absent, partial.slot)?;
    let fold = match fold {
        Fold::SumOfNumbers | Fold::SumOfMagnitudes | Fold::SumOfSquares => Fold::Sum,
        Fold::ProductOfNumbers => Fold::Product,
        same => same,
    };
    reduce_on_gpu(work, output, partial, &[0], (fold, last), divisor)
}
