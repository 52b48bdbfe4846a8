//! The column-wise Kronecker product.

use smallvec::smallvec;

use super::real_dtypes;
use crate::Result;
use crate::mxnet::Registry;
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, ShapeMode, View, ViewMut, show};

struct KhatriRao;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("khatri_rao", "The Kronecker product of the matrices, column by column.")
        .inputs(&["args[]"])
        .build(|()| Ok(KhatriRao));
}

impl Operator for KhatriRao {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let columns = inputs[0].last().copied().unwrap_or(0);
        let rows = inputs.iter().try_fold(1_usize, |rows, shape| match **shape {
            [more, width] if width == columns => Ok(rows.saturating_mul(more)),
            _ => bail!("the shape {} is not a matrix of {columns} columns", show(shape)),
        })?;
        Ok(smallvec![smallvec![rows, columns]])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        real_dtypes(inputs, 1)
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let columns = outputs[0].shape[1];
        outputs[0].write_as(|product: &mut [f64]| {
            product.fill(1.0);
            // Each matrix is one digit of the result's row number, and the last is the fastest.
            let mut repeats = 1;
            for input in inputs.iter().rev() {
                let (factors, rows) = (input.to::<f64>()?, input.shape[0]);
                for (index, row) in product.chunks_exact_mut(columns).enumerate() {
                    let factors = &factors[index / repeats % rows * columns..];
                    row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
                }
                repeats *= rows;
            }
            Ok(())
        })
    }
}
