//! ONNX models, against the outputs of ONNX's reference and of ONNX Runtime.

mod cases;
mod damage;
mod files;
mod fixtures;
mod integers;
mod judge;
mod recorded;
mod refusals;
mod writing;
