//! Graphs of operators: describing them, inferring their shapes, rewriting them for speed and running them.
//!
//! Graphs may be as deep as they are large, so nothing here recurses.

mod arena;
mod executor;
mod flat;
mod gpu;
mod infer;
mod json;
mod model;
mod passes;
mod plan;
mod symbol;

pub use executor::Executor;
pub use infer::Inferred;
pub use json::Survey;
pub use model::Model;
pub use plan::LayerTime;
pub use symbol::{AttributeMap, Entry, Inputs, Node, Symbol};
