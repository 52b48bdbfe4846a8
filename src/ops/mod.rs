//! Operators. Each is declared once; eager calls, graphs, the generated JVM functions and the docs all
//! use that declaration.

#[macro_use]
mod attributes;
#[macro_use]
pub(crate) mod gpu;
mod context;
mod eager;
mod operation;
mod operator;
mod registry;

pub(crate) mod detection;
pub(crate) mod image;
pub(crate) mod linalg;
pub(crate) mod nn;
pub(crate) mod random;
pub(crate) mod sparse;
pub(crate) mod tensor;

pub use attributes::{Attribute, AttributeKind, AttributeValue, Attributes, Dims, Settings, Tuple};
pub use context::{Context, seed};
pub use eager::{Arrays, invoke};
pub use gpu::{GpuKernel, Operand, Work};
pub use operation::{Operation, is_annotation};
pub use operator::{DTypes, InputUse, Operator, Shapes, common_dtype};
pub use registry::{Argument, Arity, Declaration, Input, Registry, declarations, find};
