//! Element types, shapes, and dense and sparse arrays.

#[macro_use]
mod dtype;
mod cast;
mod dense;
mod locks;
mod partial;
mod shape;
mod sparse;
mod view;

pub use cast::cast_bytes;
pub use dense::Tensor;
pub use dtype::{DType, Element};
pub use locks::Locks;
pub use partial::PartialShape;
pub use shape::{MAX_RANK, Shape, ShapeMode, Spec, element_count, resolve_axis, show};
pub use sparse::{Compressed, SparseFormat, SparseTensor};
pub use view::{Values, View, ViewMut};

use crate::Result;

/// What an `NDArray` is. Clones share their elements.
#[derive(Clone, Debug)]
pub enum Array {
    Dense(Tensor),
    Sparse(SparseTensor),
}

impl Array {
    pub fn spec(&self) -> &Spec {
        match self {
            Self::Dense(tensor) => tensor.spec(),
            Self::Sparse(tensor) => tensor.spec(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Sparse(_))
    }

    /// The array itself if it is dense, otherwise a dense copy.
    pub fn to_dense(&self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor.clone()),
            Self::Sparse(tensor) => tensor.to_dense(),
        }
    }

    /// Overwrites the elements with those of `source`, converting its dtype and storage format.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        match self {
            Self::Dense(tensor) => tensor.copy_from(&source.to_dense()?),
            Self::Sparse(tensor) => tensor.copy_from(source),
        }
    }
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
