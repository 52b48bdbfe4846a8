//! Reductions over axes: sums, products, norms, extremes and the places of extremes.

use smallvec::smallvec;

use super::arithmetic::{Number, with_number};
use super::fold::{Fold, Lines, Reduced};
use super::map::{PIECE, Piece, grown, tuned};
use super::rules::{Along, Extent, Extents, distinct_axes, learn};
use super::tasks::in_chunks;
use crate::Result;
use crate::cpu::Cpu;
use crate::ops::{Context, DTypes, Dims, Operator, Registry};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, View, ViewMut};

const REDUCTIONS: [(&str, &[&str], &str, Fold, Last); 7] = [
    ("sum", &["_sparse_sum", "sum_axis"], "Adds the elements over the given axes.", Fold::Sum, Last::Nothing),
    ("mean", &["_sparse_mean"], "Averages the elements over the given axes.", Fold::Sum, Last::Divide),
    (
        "nansum",
        &[],
        "Adds the elements that are not NaN over the given axes.",
        Fold::SumOfNumbers,
        Last::Nothing,
    ),
    ("prod", &[], "Multiplies the elements over the given axes.", Fold::Product, Last::Nothing),
    (
        "nanprod",
        &[],
        "Multiplies the elements that are not NaN over the given axes.",
        Fold::ProductOfNumbers,
        Last::Nothing,
    ),
    ("max", &["max_axis"], "The greatest element over the given axes.", Fold::Max, Last::Nothing),
    ("min", &["min_axis"], "The least element over the given axes.", Fold::Min, Last::Nothing),
];

/// A norm below this may have lost digits when float64 elements were squared.
const LEAST_SAFE_NORM: f64 = 1e-140;
/// A long row is searched for its extreme by blocks of this length.
const SEARCH_BLOCK: usize = 256;

pub(super) fn declare(registry: &mut Registry) {
    for (name, aliases, summary, fold, last) in REDUCTIONS {
        registry
            .declare(name, summary)
            .aliases(aliases)
            .build(move |axes| Ok(Reduction { axes, fold, last, dtype: None }));
    }
    registry.declare("norm", "The L1 or L2 norm over the given axes.").aliases(&["_sparse_norm"]).build(
        |Norm { ord, axis, out_dtype, keepdims }| {
            let (fold, last) = match ord {
                1 => (Fold::SumOfMagnitudes, Last::Nothing),
                2 => (Fold::SumOfSquares, Last::Root),
                _ => bail!("ord must be 1 or 2, not {ord}"),
            };
            Ok(Reduction {
                axes: ReducedAxes { axis, keepdims, exclude: false },
                fold,
                last,
                dtype: out_dtype,
            })
        },
    );
    for (name, summary, fold) in [
        (
            "argmax",
            "The index of the first greatest element along an axis, or in the flattened array.",
            Fold::Max,
        ),
        (
            "argmin",
            "The index of the first least element along an axis, or in the flattened array.",
            Fold::Min,
        ),
    ] {
        registry.declare(name, summary).build(move |axis| Ok(Search { axis, fold }));
    }
    registry
        .declare("argmax_channel", "The index of the first greatest element along the second axis.")
        .build(|()| Ok(Search { axis: SearchedAxis { axis: Some(1), keepdims: false }, fold: Fold::Max }));
}

attributes! {
    pub(crate) struct ReducedAxes { axis: Option<Dims> = "None", keepdims: bool = "false", exclude: bool = "false" }

    struct Norm { ord: i32 = "2", axis: Option<Dims> = "None", out_dtype: Option<DType> = "None", keepdims: bool = "false" }

    struct SearchedAxis { axis: Option<i32> = "None", keepdims: bool = "false" }
}

impl ReducedAxes {
    /// The axes that are reduced. If none is named, they all are.
    pub(crate) fn positions(&self, rank: usize) -> Result<Shape> {
        let named = distinct_axes(self.axis.as_deref().unwrap_or_default(), rank)?;
        Ok((0..rank).filter(|axis| named.is_empty() || named.contains(axis) != self.exclude).collect())
    }

    /// Even in the NumPy mode, dropping all axes leaves one of extent 1.
    fn refine(&self, data: &PartialShape, output: &mut PartialShape, needs_elements: bool) -> Result<()> {
        let Some(data) = data.extents() else { return Ok(()) };
        let reduced = self.positions(data.len())?;
        if needs_elements && let Some(axis) = reduced.iter().find(|&&axis| data[axis] == Some(0)) {
            bail!("axis {axis} is empty, so it has no extreme");
        }
        let remaining = |(axis, &extent): (usize, &Extent)| {
            if reduced.contains(&axis) { self.keepdims.then_some(Some(1)) } else { Some(extent) }
        };
        let extents: Extents = data.iter().enumerate().filter_map(remaining).collect();
        if extents.is_empty() && !self.keepdims { output.require(&[1]) } else { learn(output, extents) }
    }
}

/// What is done to each total.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Last {
    Nothing,
    Divide,
    Root,
}

pub(crate) struct Reduction {
    pub axes: ReducedAxes,
    fold: Fold,
    last: Last,
    dtype: Option<DType>,
}

impl Reduction {
    fn is_extreme(&self) -> bool {
        matches!(self.fold, Fold::Max | Fold::Min)
    }

    fn finish<W: Number>(&self, totals: &mut [W], count: usize) {
        match self.last {
            Last::Divide if count > 0 || W::DTYPE.is_float() => {
                totals.iter_mut().for_each(|total| *total = total.over(W::from_i64(count as i64)));
            }
            Last::Root => totals.iter_mut().for_each(|total| *total = W::from_f64(total.to_f64().sqrt())),
            _ => {}
        }
    }
}

impl Operator for Reduction {
    shapes_from_refine!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.axes.refine(&inputs[0], &mut outputs[0], self.is_extreme())
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype.unwrap_or(inputs[0])])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, data, output) = (context.cpu, inputs[0], &mut outputs[0]);
        let reduced = self.axes.positions(data.shape.len())?;
        let axes: Reduced =
            data.shape.iter().enumerate().map(|(axis, &extent)| (extent, reduced.contains(&axis))).collect();
        let count = data.count() / output.count();
        macro_rules! reduce {
            ($stored:ty => $total:ty) => {
                self.fold.reduce::<$stored, $total>(
                    cpu,
                    &data.to()?,
                    &axes,
                    &|totals| self.finish(totals, count),
                    output,
                )?
            };
        }
        match data.dtype {
            DType::F32 | DType::F16 if self.is_extreme() => reduce!(f32 => f32),
            DType::F32 | DType::F16 => reduce!(f32 => f64),
            dtype if dtype == DType::F64 || self.last == Last::Root => reduce!(f64 => f64),
            DType::U8 => reduce!(u8 => i64),
            _ => reduce!(i64 => i64),
        }
        let is_doubtful = |norm: &f64| !(LEAST_SAFE_NORM..f64::INFINITY).contains(norm) && !norm.is_nan();
        if self.last == Last::Root
            && data.dtype == DType::F64
            && output.as_view().to()?.iter().any(is_doubtful)
        {
            return Fold::Hypot.reduce::<f64, f64>(cpu, data.values(), &axes, &|_| {}, output);
        }
        Ok(())
    }
}

/// Finds where the extreme of each line is. A NaN is more extreme than any number.
struct Search {
    axis: SearchedAxis,
    fold: Fold,
}

impl Operator for Search {
    shapes_from_refine!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let axis = self.axis.axis.map(|axis| Dims(smallvec![axis.into()]));
        ReducedAxes { axis, keepdims: self.axis.keepdims, exclude: false }.refine(
            &inputs[0],
            &mut outputs[0],
            true,
        )
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, along) = (context.cpu, Along::axis_or_flat(inputs[0].shape, self.axis.axis)?);
        outputs[0].write_as::<i64>(|indices| {
            with_number!(inputs[0].dtype, T => {
                let values = inputs[0].to::<T>()?;
                let unit = along.inner.min(PIECE);
                in_chunks(cpu, indices, unit, unit * along.len, &|first, chunk| match along.inner {
                    1 => self.search_rows(cpu, &values[first * along.len..], along.len, chunk),
                    _ => self.search_columns(cpu, &values, along, first * unit, chunk),
                });
            });
            Ok(())
        })
    }
}

impl Search {
    fn search_rows<T: Number>(&self, cpu: &Cpu, values: &[T], len: usize, indices: &mut [i64]) {
        let beats = |value: T, best: T| !matches_extreme(best, self.more_extreme(value, best));
        for (row, index) in values.chunks_exact(len).zip(indices) {
            let mut best = (0, row[0]);
            for (number, block) in row.chunks(SEARCH_BLOCK).enumerate() {
                let mut extreme = [T::ZERO];
                self.fold.apply(cpu, block, Lines::Rows(block.len()), &mut extreme);
                if beats(extreme[0], best.1) {
                    best = (number * SEARCH_BLOCK, extreme[0]);
                }
            }
            *index = (best.0
                + row[best.0..].iter().take_while(|&&value| !matches_extreme(value, best.1)).count())
                as i64;
        }
    }

    fn more_extreme<T: Number>(&self, a: T, b: T) -> T {
        if self.fold == Fold::Max { a.greater(b) } else { a.lesser(b) }
    }

    /// Finds the extremes of some columns, and then goes up the rows to where each first appears.
    fn search_columns<T: Number>(
        &self,
        cpu: &Cpu,
        values: &[T],
        along: Along,
        mut first: usize,
        mut indices: &mut [i64],
    ) {
        let mut buffer = Piece::<T>::new();
        while !indices.is_empty() {
            let width = indices.len().min(PIECE).min(along.inner - first % along.inner);
            let ((piece, rest), extremes) = (indices.split_at_mut(width), grown(&mut buffer, width));
            let columns = &values[along.position(first, 0)..];
            self.fold.apply(
                cpu,
                columns,
                Lines::Columns { height: along.len, stride: along.inner },
                extremes,
            );
            tuned::<T, _>(
                cpu,
                #[inline(always)]
                || {
                    for row in (0..along.len).rev() {
                        let pairs = columns[row * along.inner..].iter().zip(&*extremes);
                        for (index, (&value, &extreme)) in piece.iter_mut().zip(pairs) {
                            *index = std::hint::select_unpredictable(
                                matches_extreme(value, extreme),
                                row as i64,
                                *index,
                            );
                        }
                    }
                },
            );
            (first, indices) = (first + width, rest);
        }
    }
}

/// Whether `value` is the `extreme` of its line. A line that has a NaN has that as its extreme.
#[inline(always)]
fn matches_extreme<T: Number>(value: T, extreme: T) -> bool {
    (value == extreme) | value.is_nan()
}
