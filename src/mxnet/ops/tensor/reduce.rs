//! Reductions over axes: sums, products, norms and extremes.

use smallvec::smallvec;

use super::arithmetic::Number;
use super::fold::{Fold, Reduced};
use crate::Result;
use crate::cuda::arguments;
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{Extent, Extents, distinct_axes, learn};
use crate::ops::strided::{Axis, Strided};
use crate::ops::{Context, DTypes, GpuKernel, Operand, Operator, Work};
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
}

attributes! {
    pub(crate) struct ReducedAxes { axis: Option<Dims> = "None", keepdims: bool = "false", exclude: bool = "false" }

    struct Norm { ord: i32 = "2", axis: Option<Dims> = "None", out_dtype: Option<DType> = "None", keepdims: bool = "false" }
}

impl ReducedAxes {
    /// The axes that are reduced. If none is named, they all are.
    pub(crate) fn positions(&self, rank: usize) -> Result<Shape> {
        let named = distinct_axes(self.axis.as_deref().unwrap_or_default(), rank)?;
        Ok((0..rank).filter(|axis| named.is_empty() || named.contains(axis) != self.exclude).collect())
    }

    /// Even in the NumPy mode, dropping all axes leaves one of extent 1.
    pub(super) fn refine(
        &self,
        data: &PartialShape,
        output: &mut PartialShape,
        needs_elements: bool,
    ) -> Result<()> {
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
    on_gpu!();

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
            DType::F32 | DType::F16 | DType::BF16 if self.is_extreme() => reduce!(f32 => f32),
            DType::F32 | DType::F16 | DType::BF16 => reduce!(f32 => f64),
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

impl GpuKernel for Reduction {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output) = (inputs[0], outputs[0]);
        let (axes, positions) = (Axis::all_of(data.shape), self.axes.positions(data.shape.len()).ok()?);
        let walk = |is_reduced: bool| {
            let chosen = (0..axes.len()).filter(|axis| positions.contains(axis) == is_reduced);
            Work::walk(&Strided::new(0, chosen.map(|axis| axes[axis])))
        };
        // The square of a float64 may overflow.
        let (fold, last) = match self.last {
            Last::Root if data.dtype == DType::F64 => (Fold::Hypot, Last::Nothing),
            last => (self.fold, last),
        };
        let inner = positions.last().map_or(1, |&axis| axes[axis].stride.cast_unsigned());
        let lines = [output.count() / inner, data.count() / output.count(), inner];
        work.each_line(
            c"reduce",
            [output, data],
            lines,
            arguments![walk(false)?, walk(true)?, fold as usize, last as usize],
        )
    }
}
