//! Matrix products.

use crate::mxnet::prelude::*;
use crate::ops::rules::show_extents;
use crate::ops::tensor::MatMul;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("dot", "The product that sums over the last axis of lhs and the first of rhs.")
        .aliases(&["_sparse_dot"])
        .inputs(&["lhs", "rhs"])
        .build(|options| Ok(Dot { options, is_batched: false }));
    registry
        .declare("batch_dot", "The products of two batches of matrices.")
        .inputs(&["lhs", "rhs"])
        .build(|options| Ok(Dot { options, is_batched: true }));
}

choices! {
    pub(crate) enum Storage { Csr = "csr", Dense = "default", RowSparse = "row_sparse" }
}

attributes! {
    pub(crate) struct DotOptions {
        transpose_a: bool = "false",
        transpose_b: bool = "false",
        forward_stype: Option<Storage> = "None",
    }
}

pub(crate) struct Dot {
    pub options: DotOptions,
    is_batched: bool,
}

/// The axes of one side of a product.
struct Factor<'a, E> {
    batch: &'a [E],
    kept: &'a [E],
    summed: E,
}

impl Dot {
    fn factors<'a, E: Copy>(&self, lhs: &'a [E], rhs: &'a [E]) -> Result<[Factor<'a, E>; 2]> {
        let least = if self.is_batched { 3 } else { 1 };
        let ranks = [lhs.len(), rhs.len()];
        ensure!(
            lhs.len().min(rhs.len()) >= least,
            "both sides need at least {least} axes, but have {ranks:?}"
        );
        let factor = |shape: &'a [E], sums_first: bool| {
            let (batch, matrix) = shape.split_at(if self.is_batched { shape.len() - 2 } else { 0 });
            let last = matrix.len() - 1;
            let (summed, kept) =
                if sums_first { (matrix[0], &matrix[1..]) } else { (matrix[last], &matrix[..last]) };
            Factor { batch, kept, summed }
        };
        Ok([factor(lhs, self.options.transpose_a), factor(rhs, !self.options.transpose_b)])
    }
}

impl Operator for Dot {
    composite!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (Some(lhs), Some(rhs)) = (inputs[0].extents(), inputs[1].extents()) else { return Ok(()) };
        let [left, right] = self.factors(lhs, rhs)?;
        let agree = |(a, b): (&Extent, &Extent)| a.zip(*b).is_none_or(|(a, b)| a == b);
        let batches = || left.batch.iter().zip(right.batch);
        let fits = left.batch.len() == right.batch.len()
            && batches().all(agree)
            && agree((&left.summed, &right.summed));
        ensure!(fits, "cannot multiply {} by {}", show_extents(lhs), show_extents(rhs));
        if lhs.len() == 1 && rhs.len() == 1 {
            return outputs[0].require(&[1]);
        }
        learn(
            &mut outputs[0],
            batches().map(|(a, b)| a.or(*b)).chain(left.kept.iter().chain(right.kept).copied()),
        )
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let dtype = common_dtype(inputs)?;
        ensure!(dtype.is_float(), "the inputs must be floating-point, not {dtype}");
        Ok(smallvec![dtype])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let DotOptions { transpose_a, transpose_b, .. } = self.options;
        let product = MatMul { transpose_a, transpose_b };
        if self.is_batched || (builder.rank(inputs[0])?, builder.rank(inputs[1])?) == (2, 2) {
            return Ok(smallvec![builder.emit(product, inputs)?]);
        }
        let (lhs, rhs) = (builder.shape(inputs[0])?, builder.shape(inputs[1])?);
        let [left, right] = self.factors(&lhs, &rhs)?;
        let mut matrix = |input, Factor { kept, summed, .. }: Factor<'_, usize>, sums_first| {
            let kept = kept.iter().product();
            builder.reshape(input, &if sums_first { [summed, kept] } else { [kept, summed] })
        };
        let matrices = [matrix(inputs[0], left, transpose_a)?, matrix(inputs[1], right, !transpose_b)?];
        let product = builder.emit(product, &matrices)?;
        Ok(smallvec![builder.reshape(product, &builder.expected_shape(0)?)?])
    }
}
