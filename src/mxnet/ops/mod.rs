//! MXNet's operators, by family. Most lower to core operators; the long tail has its kernels here.

pub(crate) mod custom;
pub(crate) mod detection;
pub(crate) mod image;
pub(crate) mod linalg;
pub(crate) mod nn;
pub(crate) mod numpy;
pub(crate) mod optimizer;
pub(crate) mod random;
pub(crate) mod sparse;
pub(crate) mod tensor;
