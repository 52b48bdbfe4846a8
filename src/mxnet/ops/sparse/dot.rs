//! Matrix products in which no sparse operand is expanded.

use std::ops::{AddAssign, Mul, Range};

use super::snapshot::{Snapshot, assemble, distinct};
use super::{Call, format_of};
use crate::Result;
use crate::cpu::Cpu;
use crate::memory::Block;
use crate::mxnet::ops::tensor::dot::Dot;
use crate::tensor::{Array, DType, Element, SparseFormat, SparseTensor, Tensor};

/// Multiply-adds that are worth handing to another thread.
const WORK_PER_TASK: usize = 1 << 16;

trait Number: Element + AddAssign + Mul<Output = Self> {}

impl Number for f32 {}
impl Number for f64 {}

pub(super) fn multiply(call: &Call<'_>) -> Result<Option<Array>> {
    let Some(dot) = call.operation.downcast::<Dot>() else { return Ok(None) };
    let is_matrix_or_vector = |input: &&Array| matches!(input.spec().shape().len(), 1 | 2);
    if !call.inputs.iter().all(is_matrix_or_vector) {
        return Ok(None);
    }
    let transposed = [dot.options.transpose_a, dot.options.transpose_b];
    let usual = match (call.sparse(0).map(|lhs| lhs.format), call.sparse(1).map(|rhs| rhs.format)) {
        _ if call.output.shape().len() != 2 => None,
        (Some(SparseFormat::Csr), None | Some(SparseFormat::RowSparse)) if transposed == [true, false] => {
            Some(SparseFormat::RowSparse)
        }
        (None, Some(SparseFormat::Csr)) if !transposed[0] => Some(SparseFormat::Csr),
        _ => None,
    };
    let format = dot.options.forward_stype.map_or(usual, format_of);
    if call.output.dtype() == DType::F64 {
        product::<f64>(call, transposed, format)
    } else {
        product::<f32>(call, transposed, format)
    }
}

fn product<T: Number>(
    call: &Call<'_>,
    transposed: [bool; 2],
    format: Option<SparseFormat>,
) -> Result<Option<Array>> {
    // A vector is a row on the left and a column on the right.
    let is_vector = |index: usize| call.inputs[index].spec().shape().len() == 1;
    let [turn_lhs, turn_rhs] = [is_vector(0) || transposed[0], !is_vector(1) && transposed[1]];
    let (mut lhs, rhs) = (Matrix::<T>::of(call.inputs[0])?, Matrix::<T>::of(call.inputs[1])?);

    // A sparse result is computed only in the rows, or the columns, that can hold anything.
    let is_matrix = call.output.shape().len() == 2;
    let used_rows = if is_matrix && format == Some(SparseFormat::RowSparse) && turn_lhs {
        lhs.pack_columns()?
    } else {
        None
    };
    let (lhs, mut rhs) = (lhs.turned_if(turn_lhs)?, rhs.turned_if(turn_rhs)?);
    let used_columns =
        if is_matrix && format == Some(SparseFormat::Csr) { rhs.pack_columns()? } else { None };

    let (shape, dtype) = (call.output.shape(), call.output.dtype());
    let values = Tensor::from_block(&[lhs.rows, rhs.columns], lhs.times(&rhs, call.context.cpu)?)?;
    let values = if dtype == T::DTYPE { values } else { values.cast(dtype)? };
    Ok(Some(match (used_rows, used_columns, format) {
        (Some(rows), ..) => assemble(SparseFormat::RowSparse, shape, &rows, values)?,
        (_, Some(columns), _) => {
            let key = |at: usize| at / columns.len() * shape[1] + columns[at % columns.len()];
            let keys = Block::collect((0..values.spec().count()).map(key))?;
            assemble(SparseFormat::Csr, shape, &keys, values.reshaped(&[keys.len()])?)?
        }
        (.., Some(format)) => SparseTensor::from_dense(format, &values.reshaped(shape)?)?.into(),
        (.., None) => values.reshaped(shape)?.into(),
    }))
}

struct Matrix<T> {
    rows: usize,
    columns: usize,
    values: Block<T>,
    layout: Layout,
}

enum Layout {
    Dense,
    RowSparse { rows: Block<usize> },
    Csr { starts: Block<usize>, columns: Block<usize> },
}

impl<T: Number> Matrix<T> {
    /// A vector becomes one column.
    fn of(array: &Array) -> Result<Self> {
        let shape = array.spec().shape();
        let sizes = |numbers: &[i64]| Block::collect(numbers.iter().map(|&number| number as usize));
        let (values, layout) = match array {
            Array::Dense(_) | Array::Device(_) => (array.to_dense()?.to_block()?, Layout::Dense),
            Array::Sparse(tensor) => {
                let Snapshot { format, stored, .. } = Snapshot::of(tensor);
                let layout = match format {
                    SparseFormat::RowSparse => Layout::RowSparse { rows: sizes(&stored.indices)? },
                    SparseFormat::Csr => {
                        Layout::Csr { starts: sizes(&stored.row_starts)?, columns: sizes(&stored.indices)? }
                    }
                };
                (stored.values.to_block()?, layout)
            }
        };
        Ok(Self { rows: shape[0], columns: shape.get(1).copied().unwrap_or(1), values, layout })
    }

    /// Where a row's values lie.
    fn row(&self, row: usize) -> Range<usize> {
        let whole = |at: usize| at * self.columns..(at + 1) * self.columns;
        match &self.layout {
            Layout::Dense => whole(row),
            Layout::RowSparse { rows } => rows.binary_search(&row).map_or(0..0, whole),
            Layout::Csr { starts, .. } => starts[row]..starts[row + 1],
        }
    }

    /// The column and the value of everything that a row stores.
    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        self.row(row).enumerate().map(|(offset, at)| match &self.layout {
            Layout::Csr { columns, .. } => (columns[at], self.values[at]),
            _ => (offset, self.values[at]),
        })
    }

    /// Drops the empty columns of a CSR matrix, and says which are left.
    fn pack_columns(&mut self) -> Result<Option<Block<usize>>> {
        let Layout::Csr { columns, .. } = &mut self.layout else { return Ok(None) };
        let used = distinct(Block::copy_of(columns)?)?;
        columns.iter_mut().for_each(|column| *column = used.partition_point(|other| other < column));
        self.columns = used.len();
        Ok(Some(used))
    }

    /// The transpose of a sparse matrix is CSR.
    fn turned_if(self, turn: bool) -> Result<Self> {
        if !turn {
            return Ok(self);
        }
        let (rows, columns, count) = (self.columns, self.rows, self.values.len());
        if let Layout::Dense = self.layout {
            let values =
                Block::collect((0..count).map(|at| self.values[at % columns * rows + at / columns]))?;
            return Ok(Self { rows, columns, values, layout: Layout::Dense });
        }
        let mut starts = Block::<usize>::zeroed(rows + 1)?;
        self.for_each_entry(|_, column, _| starts[column + 1] += 1);
        (0..rows).for_each(|row| starts[row + 1] += starts[row]);
        let mut next = Block::copy_of(&starts)?;
        let (mut values, mut indices) = (Block::for_overwrite(count)?, Block::for_overwrite(count)?);
        self.for_each_entry(|row, column, value| {
            (values[next[column]], indices[next[column]]) = (value, row);
            next[column] += 1;
        });
        Ok(Self { rows, columns, values, layout: Layout::Csr { starts, columns: indices } })
    }

    fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, T)) {
        let visit_row = |row: usize| self.entries(row).for_each(|(column, value)| visit(row, column, value));
        match &self.layout {
            Layout::RowSparse { rows } => rows.iter().copied().for_each(visit_row),
            _ => (0..self.rows).for_each(visit_row),
        }
    }

    /// The dense product. Each of its rows is a weighted sum of rows of `rhs`.
    fn times(&self, rhs: &Self, cpu: &Cpu) -> Result<Block<T>> {
        let mut product = Block::<T>::zeroed(self.rows.saturating_mul(rhs.columns))?;
        let mean_row_len = |matrix: &Self| (matrix.values.len() / matrix.rows.max(1)).max(1);
        let rows_per_task = (WORK_PER_TASK / mean_row_len(self) / mean_row_len(rhs)).max(1);
        cpu.for_chunks(&mut product, rows_per_task.saturating_mul(rhs.columns), |task, rows| {
            for (row, sums) in (task * rows_per_task..).zip(rows.chunks_exact_mut(rhs.columns)) {
                self.entries(row).for_each(|(inner, weight)| rhs.add_row(inner, weight, sums));
            }
        });
        Ok(product)
    }

    fn add_row(&self, row: usize, weight: T, sums: &mut [T]) {
        let places = self.row(row);
        let values = &self.values[places.clone()];
        match &self.layout {
            Layout::Csr { columns, .. } => {
                columns[places]
                    .iter()
                    .zip(values)
                    .for_each(|(&column, &value)| sums[column] += weight * value);
            }
            _ => sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * value),
        }
    }
}
