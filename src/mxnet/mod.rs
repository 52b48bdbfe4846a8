//! MXNet 1.9.1's operators, symbols and files, and their way onto the core graph.
//!
//! An operator is declared once. Eager calls, graphs, the generated JVM functions and the docs all use that declaration.

#![forbid(unsafe_code)]

#[macro_use]
mod attributes;
mod checkpoint;
mod eager;
pub mod evidence;
mod executor;
mod import;
mod infer;
mod json;
mod operation;
mod ops;
pub mod params;
mod prelude;
mod registry;
mod symbol;
mod symbol_json;

pub use attributes::{Attribute, AttributeKind, AttributeValue, Attributes, Dims, Settings, Tuple};
pub use checkpoint::{Checkpoint, Outline};
pub use eager::{coded_shape, invoke};
pub use infer::Inferred;
pub use json::Survey;
pub use operation::{Operation, is_annotation};
pub use ops::custom::{CustomKernel, CustomSignature, CustomType, register_custom};
pub use registry::{Argument, Arity, Declaration, Input, Registry, declarations, find};
pub use symbol::{AttributeMap, Entry, Inputs, Node, Symbol};
