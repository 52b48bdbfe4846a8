//! Kernels on plain slices, the choice of instruction set, and the threads that run them.

mod context;
mod denormals;
mod isa;
mod team;

pub use context::Cpu;
pub use isa::Isa;
