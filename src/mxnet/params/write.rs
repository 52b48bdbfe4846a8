//! Writing what MXNet 1.9.1 loads.

use std::io::{self, Write};
use std::path::Path;

use super::{DENSE_STORAGE, FILE_MAGIC, Params, RECORD_V2, RECORD_V3};
use crate::Result;
use crate::tensor::files::replace_file;
use crate::tensor::{Array, DType, ShapeMode, SparseFormat, SparseTensor};

const CPU_DEVICE: [i32; 2] = [1, 0];

pub fn save(path: &Path, params: &Params, mode: ShapeMode) -> Result<()> {
    replace_file(path, |sink| write(sink, params, mode))
}

/// MXNet loads a file only in the shape mode that it was written in, and sparse arrays only in the
/// legacy one. So a file that has any is a legacy file, whatever `mode` says.
pub fn write(sink: &mut dyn Write, params: &Params, mode: ShapeMode) -> io::Result<()> {
    let Params { arrays, names } = params;
    if !names.is_empty() && names.len() != arrays.len() {
        return Err(io::Error::other(format!("{} arrays have {} names", arrays.len(), names.len())));
    }
    let mode = if arrays.iter().any(Array::is_sparse) { ShapeMode::Legacy } else { mode };
    sink.write_all(bytemuck::bytes_of(&[FILE_MAGIC, 0, arrays.len() as u64]))?;
    arrays.iter().try_for_each(|array| write_record(sink, array, mode))?;
    sink.write_all(&(names.len() as u64).to_le_bytes())?;
    names.iter().try_for_each(|name| {
        sink.write_all(&(name.len() as u64).to_le_bytes())?;
        sink.write_all(name.as_bytes())
    })
}

/// Writes one bare array record, as `NDArray.serialize` gives it.
pub fn write_record(sink: &mut dyn Write, array: &Array, mode: ShapeMode) -> io::Result<()> {
    let tensor = match array {
        Array::Dense(tensor) => tensor,
        Array::Device(tensor) => &tensor.download().map_err(io::Error::other)?,
        Array::Sparse(tensor) => return write_sparse(sink, tensor),
    };
    // In V2, no axes would mean no array.
    let version = if mode == ShapeMode::NumPy || tensor.shape().is_empty() { RECORD_V3 } else { RECORD_V2 };
    write_numbers(sink, &[version.cast_signed(), DENSE_STORAGE])?;
    write_shape_and_dtype(sink, tensor.shape(), tensor.dtype())?;
    tensor.read(|view| sink.write_all(view.bytes))
}

fn write_sparse(sink: &mut dyn Write, tensor: &SparseTensor) -> io::Result<()> {
    let stored = tensor.stored();
    let index_arrays: &[&[i64]] = match tensor.format() {
        SparseFormat::RowSparse => &[&stored.indices],
        SparseFormat::Csr => &[&stored.row_starts, &stored.indices],
    };
    write_numbers(sink, &[RECORD_V2.cast_signed(), tensor.format() as i32])?;
    write_shape(sink, stored.values.shape())?;
    write_shape_and_dtype(sink, tensor.spec().shape(), tensor.spec().dtype())?;
    for indices in index_arrays {
        write_numbers(sink, &[DType::I64.id()])?;
        write_shape(sink, &[indices.len()])?;
    }
    stored.values.read(|view| sink.write_all(view.bytes))?;
    index_arrays.iter().try_for_each(|indices| sink.write_all(bytemuck::cast_slice(indices)))
}

fn write_shape_and_dtype(sink: &mut dyn Write, shape: &[usize], dtype: DType) -> io::Result<()> {
    write_shape(sink, shape)?;
    write_numbers(sink, &CPU_DEVICE)?;
    write_numbers(sink, &[dtype.id()])
}

fn write_shape(sink: &mut dyn Write, shape: &[usize]) -> io::Result<()> {
    write_numbers(sink, &[shape.len() as i32])?;
    shape.iter().try_for_each(|&extent| sink.write_all(&(extent as i64).to_le_bytes()))
}

fn write_numbers(sink: &mut dyn Write, numbers: &[i32]) -> io::Result<()> {
    sink.write_all(bytemuck::cast_slice(numbers))
}
