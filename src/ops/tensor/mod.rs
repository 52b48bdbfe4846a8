//! The core operators on plain arrays: arithmetic, movement, indexing, reductions and ordering.
//!
//! Operators that only move elements do so by their size, through `strided`. Those that compute do so in
//! float32, float64 or 64-bit integers, and convert the other dtypes on the way in and out.

#[macro_use]
mod number;

mod arithmetic;
mod binary;
mod building;
mod cast;
mod concat;
mod cumulative;
mod einsum;
mod fill;
mod fold;
mod gather;
mod gradients;
mod indices;
mod lookup;
mod matmul;
mod movement;
mod pad;
mod reduce;
mod scatter;
mod search;
mod select;
mod special;
mod top_k;
mod unary;
mod unary_kernels;

pub use arithmetic::Arithmetic;
pub use binary::{Binary, Compare, Scalar};
pub use cast::Cast;
pub use concat::Concat;
pub(crate) use concat::{align, learn_extent};
pub use cumulative::Cumulative;
pub(crate) use einsum::Equation;
pub(crate) use fill::Constant;
pub use fill::{Fill, Range};
pub use gather::{Gather, GatherElements, GatherSlices};
pub use gradients::{AddRows, PlaceSlices, StopGradient, UnaryGradient};
pub use indices::OutOfRange;
pub(crate) use indices::{gather_rows, positions};
pub use matmul::MatMul;
pub use movement::{Expand, Identity, Progression, Reshape, Slice, Transpose};
pub use pad::{Border, Pad};
pub use reduce::{Reduce, Reduction};
pub use scatter::{ScatterElements, ScatterSlices};
pub use search::ArgReduce;
pub use select::{NonZero, Select};
pub use top_k::TopK;
pub use unary::Unary;
