//! Both sparse formats as one thing: ascending keys, each with a unit of values.
//!
//! A row-sparse key is a row, and its unit is that row. A CSR key is the row-major position of one value.

use std::sync::Arc;

use crate::Result;
use crate::memory::Block;
use crate::tensor::{Array, Compressed, Shape, SparseFormat, SparseTensor, Spec, Tensor};

/// A sparse array as it was at one moment, whatever other threads store in it later.
pub(super) struct Snapshot {
    pub format: SparseFormat,
    pub shape: Shape,
    pub stored: Arc<Compressed>,
}

impl Snapshot {
    pub(super) fn of(tensor: &SparseTensor) -> Self {
        Self { format: tensor.format(), shape: tensor.spec().shape().into(), stored: tensor.stored() }
    }

    pub(super) fn keys(&self) -> Result<Block<usize>> {
        let mut keys = Block::collect(self.stored.indices.iter().map(|&index| index as usize))?;
        if self.format == SparseFormat::Csr {
            for row in 0..self.shape[0] {
                keys[self.stored.row(row)].iter_mut().for_each(|key| *key += row * self.shape[1]);
            }
        }
        Ok(keys)
    }

    /// The unit of each of `keys`, which is zero where none is stored.
    pub(super) fn values_at(&self, keys: &[usize]) -> Result<Tensor> {
        let own = self.keys()?;
        gather(&self.stored.values, &mut keys.iter().map(|key| own.binary_search(key).ok()))
    }

    /// An array that has new values in the same places.
    pub(super) fn with_values(&self, values: Tensor) -> Result<Array> {
        let (indices, row_starts) =
            (Block::copy_of(&self.stored.indices)?, Block::copy_of(&self.stored.row_starts)?);
        Ok(SparseTensor::new(self.format, &self.shape, Compressed { values, indices, row_starts })?.into())
    }
}

/// The sparse array that has a unit of `values` at each of `keys`.
pub(super) fn assemble(
    format: SparseFormat,
    shape: &[usize],
    keys: &[usize],
    values: Tensor,
) -> Result<Array> {
    let (indices, row_starts) = match format {
        SparseFormat::RowSparse => (Block::collect(keys.iter().map(|&row| row as i64))?, Block::zeroed(0)?),
        SparseFormat::Csr => {
            let start = |row: usize| keys.partition_point(|&key| key < row * shape[1]) as i64;
            let columns = Block::collect(keys.iter().map(|key| (key % shape[1]) as i64))?;
            (columns, Block::collect((0..shape[0] + 1).map(start))?)
        }
    };
    Ok(SparseTensor::new(format, shape, Compressed { values, indices, row_starts })?.into())
}

/// Picks along the first axis. `None` picks zeros.
pub(super) fn gather(
    source: &Tensor,
    picks: &mut dyn ExactSizeIterator<Item = Option<usize>>,
) -> Result<Tensor> {
    let mut shape = Shape::from(source.shape());
    shape[0] = picks.len();
    let unit_bytes = shape[1..].iter().product::<usize>() * source.dtype().size();
    Tensor::build(Spec::new(&shape, source.dtype())?, |gathered| {
        source.read(|source| {
            for (unit, pick) in gathered.bytes.chunks_exact_mut(unit_bytes.max(1)).zip(picks) {
                match pick {
                    Some(at) => unit.copy_from_slice(&source.bytes[at * unit_bytes..][..unit_bytes]),
                    None => unit.fill(0),
                }
            }
        });
        Ok(())
    })
}

/// Collects an iterator that does not know its length, by running it twice.
pub(super) fn collect(keys: impl Iterator<Item = usize> + Clone) -> Result<Block<usize>> {
    let mut collected = Block::for_overwrite(keys.clone().count())?;
    collected.iter_mut().zip(keys).for_each(|(slot, key)| *slot = key);
    Ok(collected)
}

/// Ascending, and each key once.
pub(super) fn distinct(mut keys: Block<usize>) -> Result<Block<usize>> {
    keys.sort_unstable();
    collect(keys.chunk_by(|a, b| a == b).map(|run| run[0]))
}
