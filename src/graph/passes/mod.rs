//! Rewrites that make a graph faster and leave its outputs as they are. They know no format and no device.

mod activations;
mod attention;
mod best_rows;
mod fuse;
mod normalisations;
mod provenance;
mod simplify;
mod weights;

use std::sync::LazyLock;

use super::pattern::{Rule, apply};
use super::{Graph, Rewriter};
use crate::Result;
use crate::cpu::Cpu;

type Rules = LazyLock<Vec<Rule>>;

/// The rewrites that need no input shape. They run once, when a model opens.
pub fn prepare(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    lower(graph, cpu)?;
    apply(&simplify::RULES, graph, cpu)?;
    // Scalars are folded into a layer only where an activation gives them their input.
    apply(&activations::RULES, graph, cpu)?;
    apply(&weights::RULES, graph, cpu)
}

/// The rewrites for one set of input shapes. They run once for each plan.
pub fn specialise(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    lower(graph, cpu)?;
    apply(&simplify::RULES, graph, cpu)?;
    simplify::merge_duplicates(graph, cpu)?;
    apply(&activations::RULES, graph, cpu)?;
    apply(&normalisations::RULES, graph, cpu)?;
    apply(&attention::RULES, graph, cpu)?;
    best_rows::gather_before_suppression(graph);
    apply(&fuse::RULES, graph, cpu)
}

/// Infers each value's fact, lowers the composites whose needs are met, and computes what is constant.
pub fn lower(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    Rewriter::walk(graph, cpu, &mut Rewriter::resolve)
}
