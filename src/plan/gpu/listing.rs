//! A GPU's steps as people read them.

use super::place::{Placed, place};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::Precision;
use crate::graph::{Graph, Step};
use crate::ops::ValueId;
use crate::plan::PlannedStep;

pub(super) fn describe(step: &Step, graph: &Graph, is_on_device: bool) -> PlannedStep {
    let mut described = PlannedStep::of(step, graph);
    let is_sized = |&id: &ValueId| graph.spec(id).is_some();
    if !is_on_device
        && step.operator.has_gpu_kernel()
        && !step.inputs.iter().chain(&step.outputs).all(is_sized)
    {
        described.operator += " when small";
    }
    // The JVM knows a host step by this ending.
    described.operator += if is_on_device { "" } else { " on the CPU" };
    described
}

/// `graph` has been optimised for its input shapes.
pub(in crate::plan) fn steps_without_device(
    graph: Graph,
    precision: Precision,
    cpu: &Cpu,
) -> Result<Vec<PlannedStep>> {
    let Placed { plan, programs, .. } = place(graph, precision, cpu)?;
    let steps = plan.graph.steps.iter().zip(&programs);
    Ok(steps.map(|(step, program)| describe(step, &plan.graph, program.is_some())).collect())
}
