//! Running sums, histograms and the comparison of whole arrays.

use crate::mxnet::prelude::*;
use crate::ops::rules::{common_shape, one_shape};
use crate::ops::tensor::Cumulative;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_np_cumsum", "The running sums along an axis, or of the flattened array.")
        .aliases(&["cumsum"])
        .inputs(&["a"])
        .plain::<RunningSum>();
    registry
        .declare("_histogram", "Counts the elements in each bin, and gives the counts and the bins' edges.")
        .inputs(&["data", "bins?"])
        .build(Histogram::new);
    registry
        .declare(
            "_contrib_allclose",
            "Gives 1 if all elements of a are within the tolerances of those of b, or else 0.",
        )
        .inputs(&["a", "b"])
        .plain::<AllClose>();
}

attributes! {
    struct RunningSum { axis: Option<i32> = "None", dtype: Option<DType> = "None" }

    struct Bins { bin_cnt: Option<usize> = "None", range: Option<Tuple<f64>> = "None" }

    struct AllClose { rtol: f32 = "1e-5", atol: f32 = "1e-8", equal_nan: bool = "true" }
}

impl Operator for RunningSum {
    composite!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let along = Along::axis_or_flat(inputs[0], self.axis)?;
        if self.axis.is_some() { one_shape(inputs[0]) } else { one_shape([&along.len]) }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let dtype = self.dtype.unwrap_or(inputs[0]);
        Ok(smallvec![if dtype == DType::Bool { DType::I64 } else { dtype }])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let terms = builder.cast(inputs[0], self.dtypes(&[builder.dtype(inputs[0])?])?[0])?;
        let (terms, axis) = builder.flat_without_axis(terms, self.axis)?;
        Ok(smallvec![builder.emit(Cumulative { axis, multiplies: false }, &[terms])?])
    }
}

enum Histogram {
    Even {
        count: usize,
        low: f64,
        high: f64,
    },
    /// The edges are the second input.
    Given,
}

impl Histogram {
    fn new(bins: Bins) -> Result<Self> {
        match (bins.bin_cnt, bins.range.as_deref()) {
            (None, None) => Ok(Self::Given),
            (Some(count @ 1..), Some(&[low, high])) if low <= high && (high - low).is_finite() => {
                let margin = if low == high { 0.5 } else { 0.0 };
                Ok(Self::Even { count, low: low - margin, high: high + margin })
            }
            (count, range) => bail!(
                "bin_cnt {} must be positive, and range {} a lower and an upper bound",
                count.unwrap_or_default(),
                show(range.unwrap_or_default())
            ),
        }
    }
}

impl Operator for Histogram {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let count = match (self, inputs.last()) {
            (&Self::Even { count, .. }, _) => count,
            (Self::Given, Some(&&[edges @ (2..)])) => edges - 1,
            _ => bail!("bins must be a vector of at least 2 edges, but is {}", show(inputs[1])),
        };
        Ok(smallvec![smallvec![count], smallvec![count + 1]])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64, common_dtype(inputs)?])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (counts, edges) = outputs.split_at_mut(1);
        match *self {
            Self::Even { count, low, high } => edges[0].write_as::<f64>(|edges| {
                for (index, edge) in edges.iter_mut().enumerate() {
                    *edge = (high * index as f64 + low * (count - index) as f64) / count as f64;
                }
                Ok(())
            })?,
            Self::Given => edges[0].copy_from(inputs[1]),
        }
        let (counts, edges) = (counts[0].values::<i64>(), edges[0].as_view().to::<f64>()?);
        let range = match *self {
            Self::Even { low, high, .. } => low..=high,
            Self::Given => edges[0]..=edges[counts.len()],
        };
        let inner_edges = &edges[1..counts.len()];
        counts.fill(0);
        for value in inputs[0].to::<f64>()?.iter().filter(|value| range.contains(value)) {
            counts[inner_edges.partition_point(|edge| edge <= value)] += 1;
        }
        Ok(())
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        matches!(self, Self::Given).then_some(&["data", "bins"])
    }

    fn output_count(&self) -> usize {
        2
    }
}

impl Operator for AllClose {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        common_shape(inputs).and(one_shape(&[]))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        common_dtype(inputs).map(|_| smallvec![DType::U8])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let is_close = |(&a, &b): (&f64, &f64)| {
            a == b
                || (self.equal_nan && a.is_nan() && b.is_nan())
                || (b.is_finite() && (a - b).abs() <= f64::from(self.atol) + f64::from(self.rtol) * b.abs())
        };
        outputs[0].bytes[0] = inputs[0].to()?.iter().zip(&*inputs[1].to()?).all(is_close).into();
        Ok(())
    }
}
