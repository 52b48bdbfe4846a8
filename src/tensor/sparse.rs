//! Compressed tensors.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Array, DType, Shape, Spec, Tensor, cast_bytes, show};
use crate::memory::Block;
use crate::{Error, Result};

/// The discriminants are MXNet's storage type ids, as in params files.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SparseFormat {
    RowSparse = 1,
    Csr = 2,
}

/// The stored part of a sparse tensor. Its indices are in range, and ascend within a row.
#[derive(Debug)]
pub struct Compressed {
    /// `(stored rows, the remaining axes)` for row-sparse, `(stored values)` for CSR.
    pub values: Tensor,
    /// The row of each stored row, or the column of each stored value.
    pub indices: Block<i64>,
    /// Where each row starts among the values, then their count. Empty for row-sparse.
    pub row_starts: Block<i64>,
}

/// Clones share the stored part, which is only ever replaced as a whole.
#[derive(Clone, Debug)]
pub struct SparseTensor {
    format: SparseFormat,
    spec: Spec,
    stored: Arc<RwLock<Arc<Compressed>>>,
}

impl SparseTensor {
    pub fn new(format: SparseFormat, shape: &[usize], stored: Compressed) -> Result<Self> {
        let spec = Spec::new(shape, stored.values.dtype())?;
        stored.check(format, shape)?;
        Ok(Self { format, spec, stored: Arc::new(RwLock::new(Arc::new(stored))) })
    }

    pub fn from_dense(format: SparseFormat, dense: &Tensor) -> Result<Self> {
        let (rows, row_len) = rows_of(format, dense.shape())?;
        let unit = if format == SparseFormat::Csr { 1 } else { row_len };
        let stored = dense.read(|view| {
            let mut nonzero = Block::<u8>::for_overwrite(view.count())?;
            cast_bytes(view.bytes, view.dtype, &mut nonzero, DType::Bool);
            let kept = || {
                nonzero
                    .chunks(unit.max(1))
                    .enumerate()
                    .filter(|(_, unit)| unit.contains(&1))
                    .map(|(at, _)| at)
            };
            let mut indices = Block::<i64>::for_overwrite(kept().count())?;
            let mut row_starts =
                Block::<i64>::zeroed(if format == SparseFormat::Csr { rows + 1 } else { 0 })?;
            for (index, at) in indices.iter_mut().zip(kept()) {
                *index = if format == SparseFormat::Csr { at % row_len } else { at } as i64;
                if format == SparseFormat::Csr {
                    row_starts[at / row_len + 1] += 1;
                }
            }
            (1..row_starts.len()).for_each(|row| row_starts[row] += row_starts[row - 1]);
            let spec = Spec::new(&values_shape(format, view.shape, indices.len()), view.dtype)?;
            let unit_bytes = unit * view.dtype.size();
            let values = Tensor::build(spec, |values| {
                for (target, at) in values.bytes.chunks_mut(unit_bytes.max(1)).zip(kept()) {
                    target.copy_from_slice(&view.bytes[at * unit_bytes..][..unit_bytes]);
                }
                Ok(())
            })?;
            Ok::<_, Error>(Compressed { values, indices, row_starts })
        })?;
        Self::new(format, dense.shape(), stored)
    }

    pub fn format(&self) -> SparseFormat {
        self.format
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn stored(&self) -> Arc<Compressed> {
        self.stored.read().clone()
    }

    pub fn to_dense(&self) -> Result<Tensor> {
        let (stored, dtype) = (self.stored(), self.spec.dtype());
        let (_, row_len) = rows_of(self.format, self.spec.shape())?;
        let mut dense = Block::<u8>::zeroed(self.spec.byte_len())?;
        stored.values.read(|values| {
            let mut place = |from: usize, to: usize, unit: usize| {
                let bytes = unit * dtype.size();
                dense[to * bytes..][..bytes].copy_from_slice(&values.bytes[from * bytes..][..bytes]);
            };
            if self.format == SparseFormat::RowSparse {
                stored.indices.iter().enumerate().for_each(|(at, &row)| place(at, row as usize, row_len));
            }
            for (row, ends) in stored.row_starts.windows(2).enumerate() {
                for at in ends[0] as usize..ends[1] as usize {
                    place(at, row * row_len + stored.indices[at] as usize, 1);
                }
            }
        });
        Tensor::from_bytes(dense, self.spec.clone())
    }

    /// A copy with its own storage.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let stored = self.stored();
        let (indices, row_starts) = (Block::copy_of(&stored.indices)?, Block::copy_of(&stored.row_starts)?);
        Self::new(
            self.format,
            self.spec.shape(),
            Compressed { values: stored.values.cast(dtype)?, indices, row_starts },
        )
    }

    /// A copy in the other format, made through the rows that hold values, or `self` in its own format.
    fn to_format(&self, format: SparseFormat) -> Result<Self> {
        let (stored, shape) = (self.stored(), self.spec.shape());
        let (rows, row_len) = rows_of(format, shape)?;
        let converted = match (self.format, format) {
            (SparseFormat::RowSparse, SparseFormat::Csr) => {
                let packed = Self::from_dense(format, &stored.values)?.stored();
                let before = |row: usize| stored.indices.partition_point(|&index| index < row as i64);
                let row_starts = Block::collect((0..rows + 1).map(|row| packed.row_starts[before(row)]))?;
                Compressed {
                    values: packed.values.clone(),
                    indices: Block::copy_of(&packed.indices)?,
                    row_starts,
                }
            }
            (SparseFormat::Csr, SparseFormat::RowSparse) => {
                let used = || (0..rows).filter(|&row| !stored.row(row).is_empty());
                let mut indices = Block::<i64>::for_overwrite(used().count())?;
                indices.iter_mut().zip(used()).for_each(|(index, row)| *index = row as i64);
                let start = |at: usize| stored.row_starts[indices.get(at).map_or(rows, |&row| row as usize)];
                let packed = Compressed {
                    values: stored.values.clone(),
                    indices: Block::copy_of(&stored.indices)?,
                    row_starts: Block::collect((0..indices.len() + 1).map(start))?,
                };
                let values = Self::new(self.format, &[indices.len(), row_len], packed)?.to_dense()?;
                Compressed { values, indices, row_starts: Block::zeroed(0)? }
            }
            _ => return Ok(self.clone()),
        };
        Self::new(format, shape, converted)
    }

    /// `source` in `format`. It shares its elements with `source` if that has the format already.
    pub fn from_array(format: SparseFormat, source: &Array) -> Result<Self> {
        match source {
            Array::Sparse(sparse) => sparse.to_format(format),
            dense => Self::from_dense(format, &dense.to_dense()?),
        }
    }

    pub(super) fn copy_from(&self, source: &Array) -> Result<()> {
        let (shape, source_shape) = (self.spec.shape(), source.spec().shape());
        ensure!(shape == source_shape, "cannot copy {} into {}", show(source_shape), show(shape));
        let copy = Self::from_array(self.format, source)?.cast(self.spec.dtype())?;
        *self.stored.write() = copy.stored();
        Ok(())
    }
}

impl Compressed {
    /// Where the values and the columns of a CSR row lie.
    pub fn row(&self, row: usize) -> Range<usize> {
        self.row_starts[row] as usize..self.row_starts[row + 1] as usize
    }

    fn check(&self, format: SparseFormat, shape: &[usize]) -> Result<()> {
        let (rows, row_len) = rows_of(format, shape)?;
        let count = self.indices.len();
        let (found, needed) = (self.values.shape(), values_shape(format, shape, count));
        ensure!(
            found == &needed[..],
            "{count} indices need values of shape {}, not {}",
            show(&needed),
            show(found)
        );
        if format == SparseFormat::RowSparse {
            return check_ascending(&self.indices, rows);
        }
        let starts = &self.row_starts;
        ensure!(
            starts.len() == rows + 1 && starts[0] == 0 && starts[rows] == count as i64 && starts.is_sorted(),
            "the row starts of a csr array must be {} numbers that rise from 0 to {count}",
            rows + 1
        );
        starts
            .windows(2)
            .try_for_each(|ends| check_ascending(&self.indices[ends[0] as usize..ends[1] as usize], row_len))
    }
}

fn check_ascending(indices: &[i64], extent: usize) -> Result<()> {
    if let Some(index) = indices.iter().find(|&&index| !(0..extent as i64).contains(&index)) {
        bail!("the sparse index {index} is outside 0..{extent}");
    }
    match indices.windows(2).find(|pair| pair[0] >= pair[1]) {
        Some(pair) => bail!("sparse indices must ascend, but {} follows {}", pair[1], pair[0]),
        None => Ok(()),
    }
}

/// The number of rows and the length of each.
fn rows_of(format: SparseFormat, shape: &[usize]) -> Result<(usize, usize)> {
    match (format, shape) {
        (SparseFormat::Csr, &[rows, columns]) => Ok((rows, columns)),
        (SparseFormat::RowSparse, [rows, rest @ ..]) => Ok((*rows, rest.iter().product())),
        (SparseFormat::Csr, _) => bail!("a csr array has two axes, not the shape {}", show(shape)),
        (SparseFormat::RowSparse, []) => bail!("a row_sparse array cannot be a scalar"),
    }
}

fn values_shape(format: SparseFormat, shape: &[usize], stored: usize) -> Shape {
    let rest = if format == SparseFormat::Csr { &[] } else { &shape[1..] };
    std::iter::once(stored).chain(rest.iter().copied()).collect()
}
