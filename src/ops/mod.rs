//! Typed operators: attributes, rules for facts, and kernels. Nothing here knows a format's names.

// What operators are made of.
#[macro_use]
mod operator;
#[macro_use]
pub(crate) mod gpu;
#[macro_use]
mod gradient;
#[macro_use]
pub(crate) mod real;
#[macro_use]
pub(crate) mod rules;
#[macro_use]
pub(crate) mod strided;
mod builder;
mod calls;
mod context;
pub(crate) mod eager;
pub(crate) mod elimination;
mod fact;
pub(crate) mod images;
mod interruption;
pub(crate) mod map;
pub(crate) mod prelude;
pub(crate) mod rows;
pub(crate) mod tasks;

// The core operators.
mod integer_sums;
pub mod nn;
mod quantise;
pub mod tensor;

pub use builder::{Builder, Composite, ValueId, ValueIds};
pub(crate) use calls::Specs;
pub use context::{Context, seed};
pub use eager::Arrays;
pub use fact::Fact;
pub(crate) use fact::agree;
pub use gpu::{GpuKernel, Operand, Work};
pub use gradient::{Backward, Differentiable, Gradients};
pub(crate) use integer_sums::check_bytes;
pub use integer_sums::{Factor, IntegerSums};
pub use interruption::interruptible;
pub use operator::{Core, DTypes, InputUse, Op, Operator, Shapes, Twin, common_dtype};
pub use quantise::{Dequantise, FitScale, Quantise, Sharing};
