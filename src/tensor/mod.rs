//! Element types, shapes, and dense and sparse arrays.

#[macro_use]
mod dtype;
mod cast;
mod dense;
mod device;
pub mod files;
mod locks;
mod partial;
mod shape;
mod sparse;
mod storage;
mod view;

pub use cast::cast_bytes;
pub use dense::Tensor;
pub use device::DeviceTensor;
pub(crate) use device::fill_launch;
pub use dtype::{DType, Element};
pub use locks::Locks;
pub use partial::PartialShape;
pub use shape::{MAX_RANK, Shape, ShapeMode, Spec, element_count, resolve_axis, show};
pub use sparse::{Compressed, SparseFormat, SparseTensor};
pub use view::{Values, View, ViewMut};

use crate::Result;
use crate::cuda::Device;

/// What an `NDArray` is. Clones share their elements.
#[derive(Clone, Debug)]
pub enum Array {
    Dense(Tensor),
    Sparse(SparseTensor),
    Device(DeviceTensor),
}

impl Array {
    pub fn spec(&self) -> &Spec {
        match self {
            Self::Dense(tensor) => tensor.spec(),
            Self::Sparse(tensor) => tensor.spec(),
            Self::Device(tensor) => tensor.spec(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Sparse(_))
    }

    pub fn on_device(&self) -> Option<&DeviceTensor> {
        if let Self::Device(tensor) = self { Some(tensor) } else { None }
    }

    /// `None` is the host.
    pub fn device(&self) -> Option<&'static Device> {
        self.on_device().map(DeviceTensor::device)
    }

    /// The array itself if it is on `device`, otherwise a copy there.
    pub fn placed(&self, device: Option<&'static Device>) -> Result<Self> {
        match device {
            _ if device == self.device() => Ok(self.clone()),
            Some(device) if self.is_sparse() => {
                bail!(
                    "sparse arrays are for the CPU only, so the {} array cannot be on {device}",
                    self.spec()
                )
            }
            Some(device) => Ok(Self::Device(DeviceTensor::uploaded(device, &self.to_dense()?)?)),
            None => Ok(self.to_dense()?.into()),
        }
    }

    /// The array itself if it is dense and on the host, otherwise such a copy.
    pub fn to_dense(&self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor.clone()),
            Self::Sparse(tensor) => tensor.to_dense(),
            Self::Device(tensor) => tensor.download(),
        }
    }

    /// Overwrites the elements with those of `source`, converting its dtype, storage format and device.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        match (self, source) {
            (Self::Dense(tensor), _) => tensor.copy_from(&source.to_dense()?),
            (Self::Sparse(tensor), _) => tensor.copy_from(source),
            (Self::Device(tensor), Self::Device(source)) => tensor.assign(source),
            (Self::Device(tensor), _) => tensor.upload(&source.to_dense()?),
        }
    }
}

/// Names a device, or the host, as a `Context` does.
pub fn place(device: Option<&Device>) -> String {
    device.map_or_else(|| "the cpu".to_owned(), ToString::to_string)
}

impl From<Tensor> for Array {
    fn from(tensor: Tensor) -> Self {
        Self::Dense(tensor)
    }
}

impl From<SparseTensor> for Array {
    fn from(tensor: SparseTensor) -> Self {
        Self::Sparse(tensor)
    }
}
