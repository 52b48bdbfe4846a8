//! `ArrayNatives`: making, viewing, copying and compressing arrays.

use std::ops::Range;
use std::sync::Arc;

use super::gpu::{device, moved};
use super::{Failure, natives, shape_mode, shape_of};
use crate::memory::Block;
use crate::mxnet::coded_shape;
use crate::tensor::{Array, Compressed, DType, DeviceTensor, SparseFormat, SparseTensor, Spec, Tensor};

type Result<T> = std::result::Result<T, Failure>;

const DENSE: i32 = 0;

natives! { "ArrayNatives":
    fn create(dims: Vec<i64>, dtype: i32, value: f64, gpu: i32) -> Arc<Array> {
        let (shape, dtype) = (shape_of(&dims)?, DType::from_id(dtype)?);
        if let Some(device) = device(gpu)? {
            return shared(Array::Device(DeviceTensor::filled(device, Spec::new(&shape, dtype)?, value)?));
        }
        if value.to_bits() == 0 {
            return shared(Tensor::zeros(&shape, dtype)?);
        }
        shared(Tensor::build(Spec::new(&shape, dtype)?, |view| {
            view.fill(value);
            Ok(())
        })?)
    }

    /// The ids of the dtype and the storage format, then the extents.
    fn describe(array: Arc<Array>) -> Vec<i64> {
        let dtype = array.spec().dtype();
        let extents = array.spec().shape().iter().map(|&extent| extent as i64);
        Ok([dtype.id(), format_id(&array)].into_iter().map(i64::from).chain(extents).collect())
    }

    /// A view of a range of rows, under the given shape.
    fn rows(array: Arc<Array>, start: i32, stop: i32, dims: Vec<i64>) -> Arc<Array> {
        view(&array, Some(start as usize..stop as usize), &shape_of(&dims)?)
    }

    fn reshape(array: Arc<Array>, dims: Vec<i64>, reverse: bool, numpy: bool) -> Arc<Array> {
        if dims.iter().all(|&extent| extent > 0) {
            return view(&array, None, &shape_of(&dims)?);
        }
        view(&array, None, &coded_shape(array.spec().shape(), &dims, reverse, shape_mode(numpy))?)
    }

    fn copy(source: Arc<Array>, target: Arc<Array>) -> () {
        Ok(target.copy_from(&source)?)
    }

    /// A copy in the given dtype and storage format, on the given device.
    fn convert(array: Arc<Array>, dtype: i32, format: i32, gpu: i32) -> Arc<Array> {
        let dtype = DType::from_id(dtype)?;
        let is_only_moved = dtype == array.spec().dtype() && array.device() != device(gpu)?;
        let converted = match (&*array, sparse_format(format)) {
            (Array::Sparse(sparse), None) => sparse.cast(dtype)?.to_dense()?.into(),
            (_, None) if is_only_moved => Array::clone(&array),
            (Array::Dense(tensor), None) => tensor.cast(dtype)?.into(),
            (Array::Device(tensor), None) => Array::Device(tensor.converted(dtype)?),
            (_, Some(format)) => SparseTensor::from_array(format, &array)?.cast(dtype)?.into(),
        };
        Ok(moved(converted, gpu)?)
    }

    /// A sparse array from a copy of its parts. Without row starts it is row-sparse.
    fn compress(values: Arc<Array>, indices: Block<i64>, starts: Option<Block<i64>>, dims: Vec<i64>) -> Arc<Array> {
        let format = if starts.is_some() { SparseFormat::Csr } else { SparseFormat::RowSparse };
        let row_starts = starts.map_or_else(|| Block::zeroed(0), Ok)?;
        let values = values.to_dense()?.cast(values.spec().dtype())?;
        shared(SparseTensor::new(format, &shape_of(&dims)?, Compressed { values, indices, row_starts })?)
    }

    fn storedValues(array: Arc<Array>) -> Arc<Array> {
        shared(stored(&array)?.values.cast(array.spec().dtype())?)
    }

    fn storedIndices(array: Arc<Array>, row_starts: bool) -> Arc<Array> {
        let stored = stored(&array)?;
        let indices = if row_starts { &stored.row_starts } else { &stored.indices };
        shared(Tensor::from_slice(&[indices.len()], indices)?)
    }
}

fn shared(array: impl Into<Array>) -> Result<Arc<Array>> {
    Ok(Arc::new(array.into()))
}

fn format_id(array: &Array) -> i32 {
    match array {
        Array::Dense(_) | Array::Device(_) => DENSE,
        Array::Sparse(sparse) => sparse.format() as i32,
    }
}

fn sparse_format(id: i32) -> Option<SparseFormat> {
    [SparseFormat::RowSparse, SparseFormat::Csr].into_iter().find(|&format| format as i32 == id)
}

/// Some or all rows, under another shape.
fn view(array: &Array, rows: Option<Range<usize>>, shape: &[usize]) -> Result<Arc<Array>> {
    fn of<S>(tensor: &Tensor<S>, rows: Option<Range<usize>>, shape: &[usize]) -> crate::Result<Tensor<S>> {
        rows.map_or_else(|| tensor.reshaped(shape), |rows| tensor.rows(rows)?.reshaped(shape))
    }
    match array {
        Array::Dense(tensor) => shared(of(tensor, rows, shape)?),
        Array::Device(tensor) => shared(Array::Device(of(tensor, rows, shape)?)),
        Array::Sparse(_) => {
            Err(failure!("a sparse array has no views: call toDense on the {} array", array.spec()).into())
        }
    }
}

fn stored(array: &Array) -> crate::Result<Arc<Compressed>> {
    match array {
        Array::Sparse(sparse) => Ok(sparse.stored()),
        Array::Dense(_) | Array::Device(_) => bail!("the {} array is not sparse", array.spec()),
    }
}
