//! `GpuNatives`: the GPUs, and moving arrays between them and the host.

use std::sync::Arc;

use super::natives;
use crate::Result;
use crate::cuda::{self, Device, Settings};
use crate::tensor::Array;

natives! { "GpuNatives":
    fn configure(path: Option<String>, cache: Option<String>, precision: Option<String>) -> () {
        let precision = precision.map(|name| name.parse()).transpose();
        let precision = precision.map_err(|error: crate::Error| error.within("remx.cuda.precision"))?;
        Settings::new(path.as_deref(), cache.as_deref(), precision.unwrap_or_default()).configure();
        Ok(())
    }

    fn count() -> i32 {
        Ok(cuda::device_count() as i32)
    }

    fn names() -> Vec<String> {
        Ok(cuda::device_names()?)
    }

    fn finish(gpu: i32) -> () {
        Ok(device(gpu)?.map_or(Ok(()), Device::finish)?)
    }

    fn finishAll() -> () {
        Ok(cuda::finish_all()?)
    }

    fn placed(array: Arc<Array>, gpu: i32) -> Arc<Array> {
        Ok(Arc::new(array.placed(device(gpu)?)?))
    }
}

/// The JVM names a GPU by its number, and the host by -1.
pub(super) fn device(gpu: i32) -> Result<Option<&'static Device>> {
    usize::try_from(gpu).ok().map(Device::get).transpose()
}

/// A new array, moved to `gpu` unless it is there.
#[inline]
pub(super) fn moved(array: Array, gpu: i32) -> Result<Arc<Array>> {
    let device = device(gpu)?;
    Ok(Arc::new(if array.device() == device { array } else { array.placed(device)? }))
}
