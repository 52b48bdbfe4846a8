//! Reading every version of the format.

use std::io::BufReader;
use std::path::Path;

use bytemuck::Pod;

use super::{DENSE_STORAGE, FILE_MAGIC, Params, RECORD_V1, RECORD_V2, RECORD_V3};
use crate::memory::Block;
use crate::tensor::files::{Source, with_file};
use crate::tensor::{Array, Compressed, DType, MAX_RANK, Shape, SparseFormat, SparseTensor, Spec, Tensor};
use crate::{Error, Result};

/// By its first bytes, whatever it is called.
pub fn is_params_file(path: &Path) -> bool {
    // The magic alone is also a likely length of a safetensors header.
    let start = with_file(path, |mut file, len| Source::new(&mut file, len).number::<[u64; 2]>());
    start.is_ok_and(|start| start == [FILE_MAGIC, 0])
}

pub fn load(path: &Path) -> Result<Params> {
    with_file(path, |file, len| Reader(Source::new(&mut BufReader::new(file), len)).file())
}

pub fn parse(bytes: &[u8]) -> Result<Params> {
    Reader(Source::new(&mut &*bytes, bytes.len() as u64)).file()
}

/// Reads one bare array record, as `NDArray.serialize` gives it.
pub fn parse_record(bytes: &[u8]) -> Result<Array> {
    Reader(Source::new(&mut &*bytes, bytes.len() as u64)).record()
}

struct Reader<'a>(Source<'a>);

impl Reader<'_> {
    fn file(&mut self) -> Result<Params> {
        ensure!(self.0.remaining() > 0, "the params file is empty");
        let magic: u64 = self.0.number()?;
        ensure!(
            !magic.to_le_bytes().starts_with(b"PK"),
            "this is a ZIP archive, not an MXNet 1.x params file"
        );
        ensure!(magic == FILE_MAGIC, "this is not an MXNet params file");
        let [_reserved, count]: [u64; 2] = self.0.number()?;
        ensure!(
            count <= self.0.remaining() / 4,
            "the file is truncated or corrupt: it cannot hold {count} arrays"
        );
        let record =
            |index| self.record().map_err(|error| error.within(format_args!("array {index} of {count}")));
        let arrays = (1..=count).map(record).collect::<Result<_>>()?;
        let name_count: u64 = self.0.number()?;
        ensure!(
            name_count == 0 || name_count == count,
            "the file is corrupt: {count} arrays have {name_count} names"
        );
        Ok(Params { arrays, names: (0..name_count).map(|_| self.name()).collect::<Result<_>>()? })
    }

    fn name(&mut self) -> Result<String> {
        let len: u64 = self.0.number()?;
        let bytes = self.0.block::<u8>(usize::try_from(len).map_err(Error::failed)?)?;
        // 1.9.1's JVM package wrote characters beyond U+FFFF as two surrogates.
        let name = simd_cesu8::mutf8::decode(&bytes);
        name.map(Into::into).map_err(|_| failure!("the name '{}' is not UTF-8", bytes.escape_ascii()))
    }

    fn record(&mut self) -> Result<Array> {
        let version: u32 = self.0.number()?;
        let storage = if matches!(version, RECORD_V2 | RECORD_V3) { self.0.number()? } else { DENSE_STORAGE };
        let format =
            [SparseFormat::RowSparse, SparseFormat::Csr].into_iter().find(|&format| format as i32 == storage);
        if let Some(format) = format {
            return self.sparse(format);
        }
        // An array that was never given a value has the storage type -1.
        ensure!(storage == DENSE_STORAGE || storage == -1, "unknown storage type {storage}");
        let shape = match version {
            RECORD_V1 | RECORD_V2 | RECORD_V3 => self.shape()?,
            rank => {
                Some(self.extents::<u32>(rank.into())?.into_iter().map(|extent| extent as usize).collect())
            }
        };
        let Some(shape) = shape.filter(|shape| version == RECORD_V3 || !shape.is_empty()) else {
            return Ok(Tensor::zeros(&[0], DType::F32)?.into());
        };
        let dtype = self.dtype_after_context()?;
        Ok(self.tensor(&shape, dtype)?.into())
    }

    fn sparse(&mut self, format: SparseFormat) -> Result<Array> {
        let (values_shape, shape) = (self.known_shape()?, self.known_shape()?);
        let dtype = self.dtype_after_context()?;
        let index_arrays = if format == SparseFormat::Csr { 2 } else { 1 };
        let headers = (0..index_arrays)
            .map(|_| Ok((self.0.number()?, self.known_shape()?)))
            .collect::<Result<Vec<_>>>()?;
        let values = self.tensor(&values_shape, dtype)?;
        let mut arrays = headers
            .iter()
            .map(|(dtype, shape)| self.tensor(shape, *dtype)?.to_block())
            .collect::<Result<Vec<_>>>()?;
        let indices = arrays.pop().expect("both formats end with indices");
        let row_starts = match arrays.pop() {
            // An all-zero csr array may come without its row starts.
            Some(starts) if starts.is_empty() => Block::zeroed(shape.first().map_or(0, |rows| rows + 1))?,
            Some(starts) => starts,
            None => Block::zeroed(0)?,
        };
        Ok(SparseTensor::new(format, &shape, Compressed { values, indices, row_starts })?.into())
    }

    /// `None` if the rank or an extent is unknown.
    fn shape(&mut self) -> Result<Option<Shape>> {
        let rank: i32 = self.0.number()?;
        if rank == -1 {
            return Ok(None);
        }
        let extents = self.extents::<i64>(rank.into())?;
        ensure!(extents.iter().all(|&extent| extent >= -1), "the file is corrupt: a shape is {extents:?}");
        Ok(extents.into_iter().map(|extent| usize::try_from(extent).ok()).collect())
    }

    fn known_shape(&mut self) -> Result<Shape> {
        self.shape()?.ok_or_else(|| failure!("the file is corrupt: a sparse array has an unknown shape"))
    }

    fn extents<T: Pod>(&mut self, rank: i64) -> Result<Vec<T>> {
        ensure!((0..=MAX_RANK as i64).contains(&rank), "the file is corrupt: a shape has {rank} axes");
        (0..rank).map(|_| self.0.number()).collect()
    }

    fn dtype_after_context(&mut self) -> Result<i32> {
        let [_device_type, _device_id, dtype]: [i32; 3] = self.0.number()?;
        Ok(dtype)
    }

    fn tensor(&mut self, shape: &[usize], dtype: i32) -> Result<Tensor> {
        self.0.tensor(Spec::new(shape, DType::from_id(dtype)?)?)
    }
}
