//! The tensor engine behind remx. Each module uses only those declared above it.

#[macro_use]
mod error;

pub mod memory;

pub mod cpu;

pub mod cuda;

pub mod image;

#[macro_use]
pub mod tensor;

#[macro_use]
pub mod ops;

pub mod graph;

pub mod plan;

pub mod mxnet;

pub mod onnx;

pub mod networks;

mod jni;

pub use error::{Error, ErrorKind, Result};
