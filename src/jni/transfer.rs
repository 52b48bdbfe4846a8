//! `TransferNatives`: bulk copies between tensors and the JVM's arrays and buffers, on the caller's thread.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use jni::Env;
use jni::objects::{JByteArray, JByteBuffer, JDoubleArray, JFloatArray, JIntArray, JLongArray};
use jni::objects::{JPrimitiveArray, TypeArray};

use super::{Failure, natives, shape_of};
use crate::tensor::{Array, Element, Spec, Tensor, View, ViewMut};

type Result<T> = std::result::Result<T, Failure>;

natives! { "TransferNatives":
    fn fromFloats[env](values: JFloatArray<'local>, dims: Vec<i64>) -> Arc<Array> {
        Ok(Arc::new(tensor_from(env, &values, &shape_of(&dims)?)?.into()))
    }

    fn fromDoubles[env](values: JDoubleArray<'local>, dims: Vec<i64>) -> Arc<Array> {
        Ok(Arc::new(tensor_from(env, &values, &shape_of(&dims)?)?.into()))
    }

    fn readFloats[env](array: Arc<Array>, first: i64, target: JFloatArray<'local>) -> () {
        read_into(env, &array, first as usize, &target)
    }

    fn readDoubles[env](array: Arc<Array>, first: i64, target: JDoubleArray<'local>) -> () {
        read_into(env, &array, first as usize, &target)
    }

    fn readInts[env](array: Arc<Array>, target: JIntArray<'local>) -> () {
        read_into(env, &array, 0, &target)
    }

    fn readLongs[env](array: Arc<Array>, first: i64, target: JLongArray<'local>) -> () {
        read_into(env, &array, first as usize, &target)
    }

    fn readBytes[env](array: Arc<Array>, target: JByteArray<'local>) -> () {
        read_into(env, &array, 0, &target)
    }

    fn readRaw[env](array: Arc<Array>, target: JByteArray<'local>, offset: i32) -> () {
        Ok(array.to_dense()?.read(|view| target.set_region(env, offset, cast_slice(view.bytes)))?)
    }

    fn readDirect[env](array: Arc<Array>, target: JByteBuffer<'local>, offset: i32) -> () {
        let start = buffer_address(env, &target, offset, array.spec())?;
        // SAFETY: the buffer has room from `start` on, and outlives the call. No tensor lies in it.
        array.to_dense()?.read(|view| unsafe { start.copy_from(view.bytes.as_ptr(), view.bytes.len()) });
        Ok(())
    }

    fn fill(array: Arc<Array>, value: f64) -> () {
        overwrite(&array, |view| {
            view.fill(value);
            Ok(())
        })
    }

    fn writeFloats[env](array: Arc<Array>, values: JFloatArray<'local>) -> () {
        overwrite(&array, |view| write_from(env, &values, view))
    }

    fn writeDoubles[env](array: Arc<Array>, values: JDoubleArray<'local>) -> () {
        overwrite(&array, |view| write_from(env, &values, view))
    }

    fn writeRaw[env](array: Arc<Array>, source: JByteArray<'local>, offset: i32) -> () {
        overwrite(&array, |view| Ok(source.get_region(env, offset, cast_slice_mut(view.bytes))?))
    }

    fn writeDirect[env](array: Arc<Array>, source: JByteBuffer<'local>, offset: i32) -> () {
        let start = buffer_address(env, &source, offset, array.spec())?;
        overwrite(&array, |view| {
            // SAFETY: as in `readDirect`.
            unsafe { start.copy_to(view.bytes.as_mut_ptr(), view.bytes.len()) };
            Ok(())
        })
    }
}

/// A new tensor with the elements of a JVM array.
pub(super) fn tensor_from<T: Element + TypeArray>(
    env: &Env<'_>,
    values: &JPrimitiveArray<'_, T>,
    shape: &[usize],
) -> Result<Tensor> {
    build(Spec::new(shape, T::DTYPE)?, |view| write_from(env, values, view))
}

fn build(spec: Spec, write: impl FnOnce(&mut ViewMut<'_>) -> Result<()>) -> Result<Tensor> {
    let mut outcome = Ok(());
    let tensor = Tensor::build(spec, |view| {
        outcome = write(view);
        Ok(())
    })?;
    outcome.map(|()| tensor)
}

/// Lets `write` set every element. A sparse array is compressed again afterwards, and a GPU's is uploaded.
fn overwrite(array: &Array, write: impl FnOnce(&mut ViewMut<'_>) -> Result<()>) -> Result<()> {
    match array {
        Array::Dense(tensor) => tensor.write(write),
        Array::Sparse(_) | Array::Device(_) => {
            Ok(array.copy_from(&build(array.spec().clone(), write)?.into())?)
        }
    }
}

fn write_from<T: Element + TypeArray>(
    env: &Env<'_>,
    values: &JPrimitiveArray<'_, T>,
    view: &mut ViewMut<'_>,
) -> Result<()> {
    let (given, needed) = (values.len(env)?, view.count());
    if given != needed {
        return Err(failure!("{given} values cannot fill an array of {needed} elements").into());
    }
    Ok(view.write_as(|elements| values.get_region(env, 0, elements).map_err(crate::Error::failed))?)
}

/// Fills `target` with the elements from number `first` on.
fn read_into<T: Element + TypeArray>(
    env: &Env<'_>,
    array: &Array,
    first: usize,
    target: &JPrimitiveArray<'_, T>,
) -> Result<()> {
    let (count, size) = (target.len(env)?, array.spec().dtype().size());
    // Only what is wanted leaves a GPU.
    let (tensor, first) = match array {
        Array::Device(tensor) => {
            (tensor.reshaped(&[tensor.spec().count()])?.rows(first..first + count)?.download()?, 0)
        }
        _ => (array.to_dense()?, first),
    };
    let wanted: Range<usize> = first * size..(first + count) * size;
    tensor.read(|view| {
        let part = View { shape: &[count], dtype: view.dtype, bytes: &view.bytes[wanted] };
        Ok(target.set_region(env, 0, &part.cast::<T>()?)?)
    })
}

/// The address of byte `offset` of a direct buffer, which is checked to hold an array from there on.
fn buffer_address(env: &Env<'_>, buffer: &JByteBuffer<'_>, offset: i32, spec: &Spec) -> Result<*mut u8> {
    let capacity = env.get_direct_buffer_capacity(buffer)?;
    let fits = |&offset: &usize| offset <= capacity && spec.byte_len() <= capacity - offset;
    let offset = usize::try_from(offset).ok().filter(fits);
    let offset = offset.ok_or_else(|| failure!("a {spec} array does not fit in the rest of the buffer"))?;
    Ok(env.get_direct_buffer_address(buffer)?.wrapping_add(offset))
}
