//! The tensor operators: arithmetic, shapes, indexing, reductions and ordering.

#[macro_use]
pub(super) mod arrangement;

pub(super) mod binary;
mod cast;
mod coordinates;
mod create;
pub(super) mod dot;
mod expand;
mod gather;
mod join;
mod order;
mod permute;
pub(super) mod reduce;
mod reshape;
mod search;
mod select;
mod sequence;
pub(super) mod slice;
mod statistics;
mod unary;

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
