//! A GPU's choices for an optimised graph, as far as they need no device.

use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Precision, Program};
use crate::graph::{Graph, Rewriter, Step};
use crate::ops::ValueId;
use crate::ops::nn::Fused;
use crate::plan::run::Plan;

pub(in crate::plan) struct Placed {
    pub plan: Plan,
    /// For each step, unless it runs on the host.
    pub programs: Vec<Option<Program>>,
}

/// `graph` has been optimised for its input shapes.
pub(in crate::plan) fn place(mut graph: Graph, precision: Precision, cpu: &Cpu) -> Result<Placed> {
    Rewriter::walk(&mut graph, cpu, &mut |rewriter, step| {
        let comes_apart = step.downcast::<Fused>().is_some() && program(step, rewriter.graph).is_none();
        if comes_apart { rewriter.lower(step) } else { Ok(None) }
    })?;
    let plan = Plan::arrange(graph)?;
    let planned = |step| program(step, &plan.graph).filter(|_| plan.is_planned(step));
    let programs =
        plan.graph.steps.iter().map(|step| Some(Program { precision, ..planned(step)? })).collect();
    Ok(Placed { plan, programs })
}

/// What a GPU does for `step`, unless it is left to the host.
fn program(step: &Step, graph: &Graph) -> Option<Program> {
    let specs = |ids: &[ValueId]| ids.iter().map(|&id| graph.spec(id)).collect::<Option<Vec<_>>>();
    step.operator.gpu_program(&Vec::from_iter(&specs(&step.inputs)?), &Vec::from_iter(&specs(&step.outputs)?))
}
