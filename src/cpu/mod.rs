//! Kernels on plain slices, the choice of instruction set, and the threads that run them.
//!
//! Images are NHWC. Every kernel is a safe function that asserts its lengths and overwrites all of its
//! output.

#![allow(unsafe_code)]
// Iterator adaptors may not be inlined, which would spill a register tile and lose its instruction set.
#![allow(clippy::needless_range_loop)]

mod attention;
mod backward;
mod bf16;
mod cache;
mod context;
mod conv;
mod denormals;
mod gemm;
pub mod int8;
mod isa;
mod math;
mod pool;
mod precision;
mod rows;
mod simd;
mod tail;
mod tasks;
mod team;
#[cfg(test)]
mod tests;
mod transpose;
mod window;

pub use attention::{Attention, Mask};
pub use backward::{Deconvolution, weight_gradient};
pub use bf16::{Bf16Unit, Bf16Weights};
pub use context::Cpu;
pub use conv::{Algorithm, ConvGeometry, ConvWeights, DeconvWeights, Part, Separable};
pub use denormals::outside_pass;
pub use gemm::{DenseWeights, Gemm};
pub use isa::Isa;
pub use math::Function;
pub use pool::{Pooling, pool};
pub use precision::Precision;
pub use rows::{layer_norm, softmax};
pub use simd::vectorize;
pub use tail::{Activation, Residual, Tail};
pub use transpose::transpose;
pub use window::{Extent, Padding, Window};
