//! The CPU's choices for an optimised graph: packed weights, strides, joined layers and layouts.

pub(super) mod integers;
mod layout;
mod learning;
mod pack;
mod packed;
mod parts;
mod separable;
mod strides;
mod widen;

pub(super) use layout::keep_channels_last;
pub(super) use learning::Repacked;
pub(super) use pack::Packer;
pub(super) use packed::Packed;

use super::run::Plan;
use crate::Result;
use crate::cpu::Cpu;
use crate::graph::{Graph, Rewriter};
use crate::tensor::Tensor;

/// `inputs` are needed only if some of them are steady.
pub(super) fn place(mut graph: Graph, packer: &Packer, inputs: &[&Tensor], cpu: &Cpu) -> Result<Plan> {
    rewrite(&mut graph, packer, inputs, cpu)?;
    Plan::arrange(graph)
}

/// All of `place` but the arena.
pub(super) fn rewrite(graph: &mut Graph, packer: &Packer, inputs: &[&Tensor], cpu: &Cpu) -> Result<()> {
    learning::tune(graph, cpu)?;
    packer.pack(graph, inputs, cpu)?;
    integers::keep_in_bytes(graph, cpu)?;
    strides::hoist_strides(graph);
    separable::join_separable(graph);
    widen::keep_single_precision(graph);
    keep_channels_last(graph);
    integers::measure_in_any_layout(graph);
    Rewriter::walk(graph, cpu, &mut Rewriter::fold)?;
    parts::read_in_place(graph);
    Ok(())
}
