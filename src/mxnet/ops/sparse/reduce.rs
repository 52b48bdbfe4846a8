//! Reductions of sparse matrices.

use super::Call;
use super::snapshot::assemble;
use crate::Result;
use crate::memory::Block;
use crate::tensor::{Array, SparseFormat, Tensor};

/// Whether the reduction of a matrix keeps its rows, and its columns.
fn kept_axes(call: &Call<'_>) -> Result<(bool, bool)> {
    let count: usize = call.shape_for(&[&[2, 3]])?.iter().product();
    Ok((count.is_multiple_of(2), count.is_multiple_of(3)))
}

/// `sum`, `mean` and `_square_sum` of floating-point matrices.
pub(super) fn sum(call: &Call<'_>) -> Result<Option<Array>> {
    let (name, dtype) = (call.operation.name(), call.output.dtype());
    let Some(input) = call.sparse(0).filter(|input| input.shape.len() == 2 && dtype.is_float()) else {
        return Ok(None);
    };
    let (keeps_rows, keeps_columns) = kept_axes(call)?;
    let (is_by_row, squares) = (input.format == SparseFormat::RowSparse, name == "_square_sum");
    let stays_sparse = is_by_row && squares && keeps_rows && call.output.shape().len() == 2;
    if stays_sparse {
        let sums = call.run_on(std::slice::from_ref(&input.stored.values))?;
        return assemble(input.format, call.output.shape(), &input.keys()?, sums).map(Some);
    }
    let (columns, unit) = (input.shape[1], if is_by_row { input.shape[1] } else { 1 });
    let row_stride = if keeps_columns { columns } else { 1 };
    let (keys, mut sums) = (input.keys()?, Block::<f64>::zeroed(call.output.count())?);
    for (index, &value) in input.stored.values.to_block::<f64>()?.iter().enumerate() {
        let position = keys[index / unit] * unit + index % unit;
        let row_start = if keeps_rows { position / columns * row_stride } else { 0 };
        sums[row_start + if keeps_columns { position % columns } else { 0 }] +=
            if squares { value * value } else { value };
    }
    if name == "mean" {
        let terms = (input.shape[0] * columns) as f64 / sums.len() as f64;
        sums.iter_mut().for_each(|sum| *sum /= terms);
    }
    Ok(Some(Tensor::from_block(call.output.shape(), sums)?.cast(dtype)?.into()))
}

/// The norm of a whole matrix, to which zeros add nothing.
pub(super) fn norm(call: &Call<'_>) -> Result<Option<Array>> {
    let Some(input) = call.sparse(0).filter(|input| input.shape.len() == 2) else { return Ok(None) };
    if kept_axes(call)? != (false, false) {
        return Ok(None);
    }
    let values = input.stored.values.reshaped(&[1, input.stored.values.spec().count()])?;
    Ok(Some(call.run_on(&[values])?.reshaped(call.output.shape())?.into()))
}

/// `getnnz`, which counts stored zeros too.
pub(super) fn count_stored(call: &Call<'_>) -> Result<Option<Array>> {
    let Some(input) = call.sparse_in(SparseFormat::Csr, 0) else { return Ok(None) };
    let (stored, kept) = (&input.stored, kept_axes(call)?);
    let mut counts = Block::<i64>::zeroed(call.output.count())?;
    match kept {
        (true, _) => {
            counts.iter_mut().enumerate().for_each(|(row, count)| *count = stored.row(row).len() as i64)
        }
        (_, true) => stored.indices.iter().for_each(|&column| counts[column as usize] += 1),
        _ => counts[0] = stored.indices.len() as i64,
    }
    Ok(Some(Tensor::from_block(call.output.shape(), counts)?.into()))
}
