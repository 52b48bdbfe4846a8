//! The tensor operators: arithmetic, shapes, indexing, reductions and ordering.
//!
//! Operators that only move elements do so by their size, through `strided`. Those that compute do so in
//! float32, float64 or int64, and convert the other dtypes on the way in and out.

#[macro_use]
mod arrangement;

pub(crate) mod arithmetic;
pub(crate) mod binary;
mod cast;
mod coordinates;
mod create;
pub(crate) mod dot;
mod expand;
mod fold;
pub(crate) mod gather;
pub(crate) mod join;
mod order;
pub(crate) mod permute;
pub(crate) mod reduce;
mod reshape;
mod search;
mod select;
mod sequence;
pub(crate) mod slice;
mod special;
mod statistics;
pub(crate) mod unary;

use crate::mxnet::Registry;

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    unary::declare(registry);
    binary::declare(registry);
    cast::declare(registry);
    create::declare(registry);
    reshape::declare(registry);
    expand::declare(registry);
    permute::declare(registry);
    slice::declare(registry);
    join::declare(registry);
    gather::declare(registry);
    select::declare(registry);
    coordinates::declare(registry);
    sequence::declare(registry);
    reduce::declare(registry);
    search::declare(registry);
    statistics::declare(registry);
    order::declare(registry);
    dot::declare(registry);
}
