//! ONNX files: the protobuf, opsets and external data. Their operators lower straight to the core's.

#![forbid(unsafe_code)]

mod elements;
mod file;
mod import;
mod node;
mod ops;
mod order;
mod proto;
mod size;
mod storage;
mod stream;
mod survey;
mod table;

pub use file::{Dimension, OnnxFile, Port};
use ops::Declaration;
pub use ops::NEWEST_OPSET;
pub use survey::Survey;
pub use table::operator_table;

/// How deeply the bodies of `If`, `Loop` and `Scan` and the calls of functions may nest, all counted together.
pub const MAX_DEPTH: usize = 24;
