//! The engine through its public API. It is one binary, since each costs a link.

mod architectures;
mod attention;
mod bfloat16;
mod checkpoints;
mod copies;
mod formats;
mod gradients;
mod graphs;
mod laws;
mod layering;
mod layers;
mod networks;
mod numpy_mode;
mod onnx;
mod photos;
mod plans;
mod recorded_calls;
mod signatures;
mod support;
mod tensor_operators;
mod threads;
mod updates;
