//! Element-wise operators. Each lines up its inputs' values and runs the dense kernel on those.

use super::Call;
use super::snapshot::{Snapshot, assemble, collect, distinct, gather};
use crate::Result;
use crate::tensor::{Array, SparseFormat, Tensor};

pub(super) fn zeros_like(call: &Call<'_>) -> Result<Option<Array>> {
    let empty = |input: Snapshot| assemble(input.format, &input.shape, &[], input.values_at(&[])?);
    call.sparse(0).map(empty).transpose()
}

/// Applies the operator to the stored values, and leaves the rest 0.
pub(super) fn map_stored(call: &Call<'_>) -> Result<Option<Array>> {
    let map = |input: Snapshot| input.with_values(call.run_on(std::slice::from_ref(&input.stored.values))?);
    call.sparse(0).map(map).transpose()
}

pub(super) fn map_nonzero(call: &Call<'_>) -> Result<Option<Array>> {
    let image_of_zero = call.run_on(&[Tensor::zeros(&[1], call.inputs[0].spec().dtype())?])?;
    if image_of_zero.to_block::<f64>()?[0] == 0.0 { map_stored(call) } else { Ok(None) }
}

/// Applies the operator wherever any input has a value.
pub(super) fn merge(call: &Call<'_>) -> Result<Option<Array>> {
    let Some(inputs) = call.all_sparse() else { return Ok(None) };
    let all_keys = inputs.iter().map(Snapshot::keys).collect::<Result<Vec<_>>>()?;
    let keys = distinct(collect(all_keys.iter().flat_map(|keys| keys.iter().copied()))?)?;
    let values = inputs.iter().map(|input| input.values_at(&keys)).collect::<Result<Vec<_>>>()?;
    assemble(inputs[0].format, call.output.shape(), &keys, call.run_on(&values)?).map(Some)
}

/// Multiplies or divides one input's stored values by what the other input has in their places.
pub(super) fn scale(call: &Call<'_>) -> Result<Option<Array>> {
    let (lhs_format, rhs_format) =
        (call.sparse(0).map(|lhs| lhs.format), call.sparse(1).map(|rhs| rhs.format));
    let leader = match (call.operation.name(), lhs_format, rhs_format) {
        (_, Some(lhs), Some(rhs)) if lhs != rhs => return Ok(None),
        ("elemwise_mul", None, _) => 1,
        ("elemwise_mul", ..)
        | ("_scatter_elemwise_div", Some(SparseFormat::RowSparse), _)
        | ("broadcast_mul" | "broadcast_div", Some(SparseFormat::Csr), None) => 0,
        _ => return Ok(None),
    };
    let Some(pattern) = call.sparse(leader).filter(|input| &input.shape[..] == call.output.shape()) else {
        return Ok(None);
    };
    let keys = pattern.keys()?;
    let factors = match call.sparse(1 - leader) {
        Some(other) => other.values_at(&keys)?,
        None => dense_values_at(&call.inputs[1 - leader].to_dense()?, &pattern, &keys)?,
    };
    let mut operands = [pattern.stored.values.clone(), factors];
    operands.rotate_left(leader);
    pattern.with_values(call.run_on(&operands)?).map(Some)
}

/// For a CSR pattern, `dense` may be broadcast along either axis.
fn dense_values_at(dense: &Tensor, pattern: &Snapshot, keys: &[usize]) -> Result<Tensor> {
    if pattern.format == SparseFormat::RowSparse {
        return gather(dense, &mut keys.iter().copied().map(Some));
    }
    let extent = |from_end: usize| dense.shape().iter().rev().nth(from_end).copied().unwrap_or(1);
    let (rows, columns, width) = (extent(1), extent(0), pattern.shape[1]);
    let position = |key: &usize| Some(key / width % rows * columns + key % width % columns);
    gather(&dense.reshaped(&[rows * columns])?, &mut keys.iter().map(position))
}
