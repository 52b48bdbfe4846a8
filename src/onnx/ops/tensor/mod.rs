//! The operators on plain arrays.

pub(super) mod arithmetic;
pub(super) mod functions;
pub(super) mod generators;
pub(super) mod indexing;
pub(super) mod movement;
pub(super) mod products;
pub(super) mod reductions;
pub(super) mod shapes;
pub(super) mod unique;
