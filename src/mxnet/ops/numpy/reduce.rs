//! Reductions and statistics. Without an axis they are over all elements, and an empty list of axes reduces none.

use super::recipe::{Typing, cast_all, recipe};
use crate::mxnet::prelude::*;
use crate::ops::rules::distinct_axes;
use crate::ops::tensor::{ArgReduce, Arithmetic, Reduction, Unary};

type Axes = Option<Dims<i32>>;

const REDUCTIONS: [(&str, &[&str], &str, Reduction, Typing); 5] = [
    ("_np_sum", &[], "Adds the elements over the given axes.", Reduction::Sum, Typing::Total),
    (
        "_np_prod",
        &["_np_product"],
        "Multiplies the elements over the given axes.",
        Reduction::Product,
        Typing::Total,
    ),
    ("_npi_mean", &[], "Averages the elements over the given axes.", Reduction::Mean, Typing::Real),
    ("_np_max", &["_np_amax"], "The greatest element over the given axes.", Reduction::Max, Typing::Promoted),
    ("_np_min", &["_np_amin"], "The least element over the given axes.", Reduction::Min, Typing::Promoted),
];

const QUANTIFIERS: [(&str, &[&str], &str, Reduction); 2] = [
    ("_np_all", &[], "Whether no element over the given axes is 0.", Reduction::Min),
    ("_np_any", &["_np_sometrue"], "Whether some element over the given axes is not 0.", Reduction::Max),
];

pub(super) fn declare(registry: &mut Registry) {
    for (name, aliases, summary, reduction, typing) in REDUCTIONS {
        registry.declare(name, summary).aliases(aliases).build(move |given: Totals| {
            ensure!(given.initial.is_none(), "initial is not supported");
            recipe(typing.unless(given.dtype), move |b, x, dtype| given.reduce(b, reduction, x[0], dtype))
        });
    }
    for (name, aliases, summary, reduction) in QUANTIFIERS {
        registry.declare(name, summary).aliases(aliases).build(move |Truths { axis, keepdims }| {
            recipe(Typing::Fixed(DType::Bool), move |b, x, _| {
                let (axes, truths) = (listed(&axis, b.rank(x[0])?), b.cast(x[0], DType::Bool)?);
                let bits = b.cast(truths, DType::U8)?;
                b.reduce(reduction, bits, &axes, keepdims)
            })
        });
    }
    for (name, summary, takes_root) in [
        ("_npi_var", "The variance over the given axes.", false),
        ("_npi_std", "The standard deviation over the given axes.", true),
    ] {
        registry.declare(name, summary).build(move |given: Spread| {
            recipe(Typing::Promoted.unless(given.dtype), move |b, x, dtype| {
                let variance = given.variance(b, x[0], dtype)?;
                if takes_root { b.unary(Unary::Sqrt, variance) } else { Ok(variance) }
            })
        });
    }
    for (name, summary, finds_greatest) in [
        ("_npi_argmax", "The int64 index of the first greatest element along an axis, or of all.", true),
        ("_npi_argmin", "The int64 index of the first least element along an axis, or of all.", false),
    ] {
        registry.declare(name, summary).build(move |given: Search| {
            recipe(Typing::Fixed(DType::I64), move |b, x, _| given.find(b, x[0], finds_greatest))
        });
    }
    registry
        .declare("_npi_average", "The weighted mean over the given axes.")
        .inputs(&["a", "weights?"])
        .build(|given: Average| {
            ensure!(!given.returned, "returned=True is not supported");
            let names: &'static [&'static str] = if given.weighted { &["a", "weights"] } else { &["a"] };
            let average = recipe(Typing::Real, move |b, x, dtype| given.compute(b, x, dtype))?;
            Ok(average.with_inputs(names))
        });
    registry
        .declare("_npi_norm", "A norm of vectors, or the Frobenius norm of matrices.")
        .build(|given: Norm| recipe(Typing::Real, move |b, x, dtype| given.compute(b, x[0], dtype)));
    registry.declare("_npi_diff", "The differences between neighbours along an axis, taken n times.").build(
        |Differences { n, axis }| recipe(Typing::Promoted, move |b, x, _| differences(b, x[0], n, axis)),
    );
}

attributes! {
    struct Totals {
        axis: Axes = "None",
        dtype: Option<DType> = "None",
        keepdims: bool = "false",
        initial: Option<f64> = "None",
    }

    struct Truths { axis: Axes = "None", keepdims: bool = "false" }

    struct Spread { axis: Axes = "None", dtype: Option<DType> = "None", ddof: i32 = "0", keepdims: bool = "false" }

    struct Search { axis: Option<i32> = "None", keepdims: bool = "false" }

    struct Average { axis: Axes = "None", returned: bool = "false", weighted: bool = "true" }

    struct Norm { ord: f64 = "2", axis: Axes = "None", keepdims: bool = "false", flag: i32 = "-1" }

    struct Differences { n: usize = "1", axis: i32 = "-1" }
}

pub(super) fn listed(axes: &Axes, rank: usize) -> SmallVec<[i32; 4]> {
    axes.as_ref().map_or_else(|| (0..rank as i32).collect(), |axes| axes.0.clone())
}

/// How many elements each result is made of.
fn count(b: &dyn Builder, data: ValueId, axes: &[i32]) -> Result<f64> {
    distinct_axes(axes, b.rank(data)?)?
        .iter()
        .map(|&axis| b.extent(data, axis).map(|len| len as f64))
        .product()
}

impl Totals {
    fn reduce(
        &self,
        b: &mut dyn Builder,
        reduction: Reduction,
        mut data: ValueId,
        dtype: DType,
    ) -> Result<ValueId> {
        let (axes, given) = (listed(&self.axis, b.rank(data)?), b.dtype(data)?);
        let is_empty = count(b, data, &axes).is_ok_and(|count| count == 0.0);
        ensure!(!(is_empty && reduction.is_extreme()), "an empty axis has no extreme");
        if given != dtype {
            // The totals are rounded only once.
            data =
                b.cast(data, if given.is_float() || dtype.is_float() { DType::F64 } else { DType::I64 })?;
        }
        b.reduce(reduction, data, &axes, self.keepdims)
    }
}

impl Spread {
    fn variance(&self, b: &mut dyn Builder, data: ValueId, dtype: DType) -> Result<ValueId> {
        let (axes, given) = (listed(&self.axis, b.rank(data)?), b.dtype(data)?);
        let freedom = (count(b, data, &axes)? - f64::from(self.ddof)).max(0.0);
        let is_narrow = |dtype: DType| dtype.is_float() && dtype != DType::F64;
        let data =
            b.cast(data, if is_narrow(given) && is_narrow(dtype) { DType::F32 } else { DType::F64 })?;
        let means = b.reduce(Reduction::Mean, data, &axes, true)?;
        let deviations = b.binary(Arithmetic::Subtract, data, means)?;
        let squares = b.reduce(Reduction::SumOfSquares, deviations, &axes, self.keepdims)?;
        b.with_scalar(Arithmetic::Divide, squares, freedom)
    }
}

impl Search {
    fn find(&self, b: &mut dyn Builder, data: ValueId, finds_greatest: bool) -> Result<ValueId> {
        let (lines, axis) = b.flat_without_axis(data, self.axis)?;
        let search = ArgReduce { finds_greatest, axis, keeps_axis: self.keepdims, dtype: DType::I64 };
        let indices = b.emit(search, &[lines])?;
        if self.keepdims && self.axis.is_none() {
            b.reshape(indices, &vec![1; b.rank(data)?])
        } else {
            Ok(indices)
        }
    }
}

impl Average {
    fn compute(&self, b: &mut dyn Builder, inputs: &[ValueId], dtype: DType) -> Result<ValueId> {
        let (inputs, shape) = (cast_all(b, inputs, dtype)?, b.shape(inputs[0])?);
        let axes = listed(&self.axis, shape.len());
        let Some(mut weights) = inputs.get(1).copied() else {
            return b.reduce(Reduction::Mean, inputs[0], &axes, false);
        };
        let given = b.shape(weights)?;
        if given != shape {
            let mut line: Shape = smallvec![1; shape.len()];
            match distinct_axes(&axes[..], shape.len())?[..] {
                [axis] if given[..] == [shape[axis]] => line[axis] = shape[axis],
                _ => bail!(
                    "the weights are {}, and fit neither {} nor its one axis",
                    show(&given),
                    show(&shape)
                ),
            }
            weights = b.reshape(weights, &line)?;
        }
        let terms = b.binary(Arithmetic::Multiply, inputs[0], weights)?;
        let totals = b.reduce(Reduction::Sum, terms, &axes, false)?;
        let scales = b.reduce(Reduction::Sum, weights, &axes, false)?;
        b.binary(Arithmetic::Divide, totals, scales)
    }
}

impl Norm {
    /// The values of `flag` for the Frobenius norm, and for that of the flattened array.
    const EUCLIDEAN: [i32; 2] = [1, -2];
    const NUCLEAR: i32 = 2;

    fn compute(&self, b: &mut dyn Builder, data: ValueId, dtype: DType) -> Result<ValueId> {
        let (axes, data) = (listed(&self.axis, b.rank(data)?), b.cast(data, dtype)?);
        let is_euclidean = Self::EUCLIDEAN.contains(&self.flag);
        let is_of_vectors = axes.len() == 1 && self.flag != Self::NUCLEAR;
        ensure!(
            is_euclidean || is_of_vectors,
            "of the norms over several axes, only Frobenius's is supported"
        );
        if is_euclidean || self.ord == 2.0 {
            return b.reduce(Reduction::Length, data, &axes, self.keepdims);
        }
        b.precisely(data, |b, data| {
            let sizes = b.unary(Unary::Abs, data)?;
            if self.ord.is_infinite() {
                let extreme = if self.ord > 0.0 { Reduction::Max } else { Reduction::Min };
                return b.reduce(extreme, sizes, &axes, self.keepdims);
            }
            let term = if self.ord == 0.0 { Arithmetic::NotEqual } else { Arithmetic::Power };
            let terms = b.with_scalar(term, sizes, self.ord)?;
            let totals = b.reduce(Reduction::Sum, terms, &axes, self.keepdims)?;
            if self.ord == 0.0 {
                Ok(totals)
            } else {
                b.with_scalar(Arithmetic::Power, totals, self.ord.recip())
            }
        })
    }
}

fn differences(b: &mut dyn Builder, mut data: ValueId, times: usize, axis: i32) -> Result<ValueId> {
    const MOST_TIMES: usize = 1 << 10;
    ensure!(times <= MOST_TIMES, "n is {times}, more than the limit of {MOST_TIMES}");
    let axis = resolve_axis(axis, b.rank(data)?)?;
    for len in (1..=b.extent(data, axis)?).rev().take(times) {
        let (later, earlier) = (b.slice_axis(data, axis, 1..len)?, b.slice_axis(data, axis, 0..len - 1)?);
        data = b.binary(Arithmetic::Subtract, later, earlier)?;
    }
    Ok(data)
}
