//! The CPU's choices for an optimised graph: packed weights, strides, joined layers and layouts.

mod layout;
mod learning;
mod pack;
mod packed;
mod parts;
mod separable;
mod strides;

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
    learning::tune(&mut graph, cpu)?;
    packer.pack(&mut graph, inputs, cpu)?;
    strides::hoist_strides(&mut graph);
    separable::join_separable(&mut graph);
    layout::keep_channels_last(&mut graph);
    Rewriter::walk(&mut graph, cpu, &mut Rewriter::fold)?;
    parts::read_in_place(&mut graph);
    Plan::arrange(graph)
}
