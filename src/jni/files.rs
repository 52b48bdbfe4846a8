//! `FileNatives`: arrays in files and in single records.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytemuck::cast_slice;
use jni::Env;
use jni::objects::JByteArray;

use super::convert::java_len;
use super::{Bytes, natives, shape_mode};
use crate::Error;
use crate::mxnet::params::{self, Params};
use crate::tensor::Array;
use crate::tensor::files::ArrayFormat;

natives! { "FileNatives":
    fn load(path: String) -> Arc<Params> {
        let path = Path::new(&path);
        // MXNet writes its own format under any extension.
        Ok(Arc::new(match ArrayFormat::by_extension(path) {
            Some(format) if !params::is_params_file(path) => format.load(path)?.into(),
            _ => params::load(path)?,
        }))
    }

    fn names(params: Arc<Params>) -> Vec<String> {
        Ok(params.names.clone())
    }

    fn arrays(params: Arc<Params>) -> Vec<Arc<Array>> {
        Ok(params.arrays.iter().cloned().map(Arc::new).collect())
    }

    fn save(path: String, names: Vec<String>, arrays: Vec<Arc<Array>>, numpy: bool) -> () {
        let path = Path::new(&path);
        if let Some(format) = ArrayFormat::by_extension(path) {
            let tensors = arrays.iter().map(|array| array.to_dense()).collect::<crate::Result<Vec<_>>>()?;
            return Ok(format.save(path, &names, &tensors)?);
        }
        let arrays = arrays.into_iter().map(Arc::unwrap_or_clone).collect();
        Ok(params::save(path, &Params { arrays, names }, shape_mode(numpy))?)
    }

    fn deserialize(record: Bytes) -> Arc<Array> {
        Ok(Arc::new(params::parse_record(&record)?))
    }

    fn serialize[env](array: Arc<Array>, numpy: bool) -> JByteArray<'local> {
        // The record is written twice, first to measure it, and another thread may resize a sparse array.
        let array = match &*array {
            Array::Sparse(sparse) => sparse.cast(sparse.spec().dtype())?.into(),
            dense => dense.clone(),
        };
        let write = |env: &Env<'_>, target: Option<&JByteArray<'_>>| {
            let mut sink = Sink { env, target, len: 0 };
            params::write_record(&mut sink, &array, shape_mode(numpy)).map_err(Error::failed).map(|()| sink.len)
        };
        let len = java_len(write(env, None)?)?;
        let record = JByteArray::new(env, len as usize)?;
        write(env, Some(&record))?;
        Ok(record)
    }
}

/// Counts bytes, and copies them into `target` if there is one.
struct Sink<'a> {
    env: &'a Env<'a>,
    target: Option<&'a JByteArray<'a>>,
    len: usize,
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(target) = self.target {
            target.set_region(self.env, self.len as i32, cast_slice(bytes)).map_err(io::Error::other)?;
        }
        self.len += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
