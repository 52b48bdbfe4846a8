//! Rewrites that make a graph faster and leave its outputs as they are. They know no format and no device.

use super::{Graph, Rewriter};
use crate::Result;
use crate::cpu::Cpu;

/// The rewrites that need no input shape. They run once, when a model opens.
pub fn prepare(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    lower(graph, cpu)
}

/// The rewrites for one set of input shapes. They run once for each plan.
pub fn specialise(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    lower(graph, cpu)
}

/// Infers each value's fact, lowers the composites whose needs are met, and computes what is constant.
pub fn lower(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    Rewriter::walk(graph, cpu, &mut Rewriter::resolve)
}
