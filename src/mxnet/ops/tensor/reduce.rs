//! Reductions over axes: sums, products, norms and extremes.

use crate::mxnet::prelude::*;
use crate::ops::rules::distinct_axes;
use crate::ops::tensor::Reduction;

const REDUCTIONS: [(&str, &[&str], &str, Reduction); 7] = [
    ("sum", &["_sparse_sum", "sum_axis"], "Adds the elements over the given axes.", Reduction::Sum),
    ("mean", &["_sparse_mean"], "Averages the elements over the given axes.", Reduction::Mean),
    ("nansum", &[], "Adds the elements that are not NaN over the given axes.", Reduction::SumOfNumbers),
    ("prod", &[], "Multiplies the elements over the given axes.", Reduction::Product),
    (
        "nanprod",
        &[],
        "Multiplies the elements that are not NaN over the given axes.",
        Reduction::ProductOfNumbers,
    ),
    ("max", &["max_axis"], "The greatest element over the given axes.", Reduction::Max),
    ("min", &["min_axis"], "The least element over the given axes.", Reduction::Min),
];

pub(super) fn declare(registry: &mut Registry) {
    for (name, aliases, summary, reduction) in REDUCTIONS {
        registry
            .declare(name, summary)
            .aliases(aliases)
            .build(move |axes| Ok(Reducing { axes, reduction, dtype: None }));
    }
    registry.declare("norm", "The L1 or L2 norm over the given axes.").aliases(&["_sparse_norm"]).build(
        |Norm { ord, axis, out_dtype, keepdims }| {
            let reduction = match ord {
                1 => Reduction::SumOfMagnitudes,
                2 => Reduction::Length,
                _ => bail!("ord must be 1 or 2, not {ord}"),
            };
            Ok(Reducing { axes: ReducedAxes { axis, keepdims, exclude: false }, reduction, dtype: out_dtype })
        },
    );
}

attributes! {
    pub(crate) struct ReducedAxes { axis: Option<Dims> = "None", keepdims: bool = "false", exclude: bool = "false" }

    struct Norm { ord: i32 = "2", axis: Option<Dims> = "None", out_dtype: Option<DType> = "None", keepdims: bool = "false" }
}

impl ReducedAxes {
    /// The axes that are reduced. If none is named, they all are.
    fn positions(&self, rank: usize) -> Result<Shape> {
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

pub(crate) struct Reducing {
    pub axes: ReducedAxes,
    pub reduction: Reduction,
    pub dtype: Option<DType>,
}

impl Operator for Reducing {
    composite!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.axes.refine(&inputs[0], &mut outputs[0], self.reduction.is_extreme())
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype.unwrap_or(inputs[0])])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (mut data, rank, keeps_axes) = (inputs[0], builder.rank(inputs[0])?, self.axes.keepdims);
        let axes: SmallVec<[i32; 4]> = self.axes.positions(rank)?.iter().map(|&axis| axis as i32).collect();
        let given = builder.dtype(data)?;
        let wanted = self.dtype.unwrap_or(given);
        if wanted != given {
            // The totals are rounded only once, to the dtype that is asked for.
            let has_fractions = given.is_float() || self.reduction == Reduction::Length;
            data = builder.cast(data, if has_fractions { DType::F64 } else { DType::I64 })?;
        }
        let mut totals = builder.reduce(self.reduction, data, &axes, keeps_axes)?;
        if axes.len() == rank && !keeps_axes {
            totals = builder.reshape(totals, &[1])?;
        }
        Ok(smallvec![builder.cast(totals, wanted)?])
    }
}
