//! ONNX models, against the outputs of ONNX's reference and of ONNX Runtime.

mod cases;
mod judge;
