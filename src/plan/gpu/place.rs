//! A GPU's choices for an optimised graph, as far as they need no device.

use std::collections::HashMap;

use super::chains;
use super::layout::lay_out;
use super::narrow::narrow;
use super::weights::{Derived, derive_constants};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Precision, Program, Rehearsal};
use crate::graph::{Graph, Rewriter, Step, passes};
use crate::ops::nn::Fused;
use crate::ops::{Context, ValueId};
use crate::plan::run::Plan;
use crate::tensor::DType;

pub(in crate::plan) struct Placed {
    pub plan: Plan,
    /// For each step, unless it runs on the host.
    pub programs: Vec<Option<Program>>,
    /// The constants that are converted from others.
    pub derived: HashMap<ValueId, Derived>,
}

/// `graph` has been optimised for its input shapes.
pub(in crate::plan) fn place(mut graph: Graph, precision: Precision, cpu: &Cpu) -> Result<Placed> {
    Rewriter::walk(&mut graph, cpu, &mut |rewriter, step| {
        let comes_apart = step.downcast::<Fused>().is_some() && program(step, rewriter.graph).is_none();
        if comes_apart { rewriter.lower(step) } else { Ok(None) }
    })?;
    match precision {
        Precision::Float16 => narrow(&mut graph, DType::F16),
        Precision::BFloat16 => narrow(&mut graph, DType::BF16),
        Precision::Float32 | Precision::Tf32 => {}
    }
    lay_out(&mut graph);
    let context = Context { cpu, mode: graph.mode };
    let derived = derive_constants(&mut graph, &context)?;
    chains::fuse(&mut graph);
    let plan = Plan::arrange(graph)?;
    let planned = |step| program(step, &plan.graph).filter(|_| plan.is_planned(step));
    let programs = plan.graph.steps.iter().map(planned).collect();
    Ok(Placed { plan, programs, derived })
}

/// Describes each way of computing the layers of `graph` to NVIDIA's libraries, which needs no device. `gpu` has one's
/// properties in cuDNN's JSON. It fails if a library finds fault with a description.
pub fn rehearse(
    mut graph: Graph,
    input_shapes: &[&[usize]],
    precision: Precision,
    gpu: &str,
    cpu: &Cpu,
) -> Result<Vec<Rehearsal>> {
    let (outline, mut found) = (graph.outline(), Vec::new());
    passes::prepare(&mut graph, cpu)?;
    graph.assume_shapes(input_shapes, &outline)?;
    passes::specialise(&mut graph, cpu)?;
    for program in place(graph, precision, cpu)?.programs.iter().flatten() {
        program.rehearse(gpu, precision, &mut found)?;
    }
    Ok(found)
}

/// What a GPU does for `step`, unless it is left to the host.
pub(super) fn program(step: &Step, graph: &Graph) -> Option<Program> {
    let specs = |ids: &[ValueId]| ids.iter().map(|&id| graph.spec(id)).collect::<Option<Vec<_>>>();
    step.operator.gpu_program(&Vec::from_iter(&specs(&step.inputs)?), &Vec::from_iter(&specs(&step.outputs)?))
}
