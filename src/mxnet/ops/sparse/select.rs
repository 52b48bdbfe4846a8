//! Picking rows out of sparse arrays, and stacking them.

use std::ops::Range;

use super::Call;
use super::operators::row_numbers;
use super::snapshot::{Snapshot, assemble, collect, distinct, gather};
use crate::Result;
use crate::memory::Block;
use crate::mxnet::ops::tensor::slice::Slice;
use crate::ops::tensor::Gather;
use crate::tensor::{Array, SparseFormat, Tensor, resolve_axis};

/// The row-sparse input at `data`, and the rows that the other input names.
fn rows_to_pick(call: &Call<'_>, data: usize) -> Result<Option<(Snapshot, Block<usize>)>> {
    let Some(input) = call.sparse_in(SparseFormat::RowSparse, data) else { return Ok(None) };
    let rows = call.inputs[1 - data].to_dense()?.read(|indices| row_numbers(indices, input.shape[0]))?;
    Ok(Some((input, rows)))
}

pub(super) fn retain(call: &Call<'_>) -> Result<Option<Array>> {
    let Some((input, rows)) = rows_to_pick(call, 0)? else { return Ok(None) };
    let rows = distinct(rows)?;
    assemble(input.format, &input.shape, &rows, input.values_at(&rows)?).map(Some)
}

pub(super) fn embed(call: &Call<'_>) -> Result<Option<Array>> {
    let Some((weights, rows)) = rows_to_pick(call, 1)? else { return Ok(None) };
    Ok(Some(weights.values_at(&rows)?.reshaped(call.output.shape())?.into()))
}

/// A CSR slice is CSR. Whole rows of a row-sparse array are dense.
pub(super) fn slice(call: &Call<'_>) -> Result<Option<Array>> {
    let (Some(input), Some(slice)) = (call.sparse(0), call.operation.downcast::<Slice>()) else {
        return Ok(None);
    };
    let Some(rows) = unbroken_range(slice, 0, &input.shape) else { return Ok(None) };
    let rows = Block::collect(rows)?;
    if input.format == SparseFormat::Csr {
        return unbroken_range(slice, 1, &input.shape)
            .map(|columns| csr_rows(&input, &rows, columns))
            .transpose();
    }
    let is_whole = |axis: usize| unbroken_range(slice, axis, &input.shape) == Some(0..input.shape[axis]);
    (1..input.shape.len()).all(is_whole).then(|| Ok(input.values_at(&rows)?.into())).transpose()
}

fn unbroken_range(slice: &Slice, axis: usize, shape: &[usize]) -> Option<Range<usize>> {
    let taken = slice.along(axis, shape[axis]);
    (taken.step == 1).then(|| taken.first..taken.first + taken.count)
}

/// Rows of a CSR matrix, by a vector of indices.
pub(super) fn take(call: &Call<'_>) -> Result<Option<Array>> {
    let (Some(input), Some(take)) =
        (call.sparse_in(SparseFormat::Csr, 0), call.operation.downcast::<Gather>())
    else {
        return Ok(None);
    };
    if call.output.shape().len() != 2 || resolve_axis(take.axis, 2)? != 0 {
        return Ok(None);
    }
    let indices = call.inputs[1].to_dense()?.to_block::<i64>()?;
    let mut rows = Block::for_overwrite(indices.len())?;
    for (row, &index) in rows.iter_mut().zip(indices.iter()) {
        *row = take.out_of_range.resolve(index, input.shape[0])?;
    }
    csr_rows(&input, &rows, 0..input.shape[1]).map(Some)
}

fn csr_rows(input: &Snapshot, rows: &[usize], columns: Range<usize>) -> Result<Array> {
    let (stored, width) = (&input.stored, columns.len());
    let column = |at: usize| stored.indices[at] as usize;
    let places = |&row: &usize| stored.row(row).filter(|&at| columns.contains(&column(at)));
    let keys_of = |(index, row)| places(row).map(move |at| index * width + column(at) - columns.start);
    let keys = collect(rows.iter().enumerate().flat_map(keys_of))?;
    let values =
        gather(&stored.values, &mut collect(rows.iter().flat_map(places))?.iter().copied().map(Some))?;
    assemble(SparseFormat::Csr, &[rows.len(), width], &keys, values)
}

/// CSR matrices, one below another.
pub(super) fn concatenate(call: &Call<'_>) -> Result<Option<Array>> {
    let Some(inputs) = call.all_sparse() else { return Ok(None) };
    let shape = call.output.shape();
    if inputs[0].format != SparseFormat::Csr || inputs.iter().any(|input| input.shape[1] != shape[1]) {
        return Ok(None);
    }
    let mut keys = Block::for_overwrite(inputs.iter().map(|input| input.stored.indices.len()).sum())?;
    let values = Tensor::zeros(&[keys.len()], call.output.dtype())?;
    let (mut start, mut first_key) = (0, 0);
    for input in &inputs {
        let end = start + input.stored.indices.len();
        keys[start..end].iter_mut().zip(input.keys()?.iter()).for_each(|(slot, key)| *slot = first_key + key);
        values.rows(start..end)?.copy_from(&input.stored.values)?;
        (start, first_key) = (end, first_key + input.shape[0] * shape[1]);
    }
    assemble(SparseFormat::Csr, shape, &keys, values).map(Some)
}
