//! A plan whose steps have been turned into programs, and the loop that queues them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::late::Late;
use super::place::{Placed, place};
use super::weights::{Derived, Weights};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Addresses, Buffer, Device, Lane, Precision, Program};
use crate::graph::{Graph, Source, Step};
use crate::ops::gpu::note_host_copy;
use crate::ops::{Context, ValueId};
use crate::plan::run::{Plan, Unplanned};
use crate::plan::{LayerTime, PlannedStep};
use crate::tensor::{DeviceTensor, Spec, Tensor};

/// Scratch memory starts at a multiple of this.
const ALIGNMENT: usize = 256;

pub(in crate::plan) struct DevicePlan {
    pub plan: Plan,
    pub device: &'static Device,
    /// For each step, unless it runs on the host.
    programs: Vec<Option<Program>>,
    constants: HashMap<ValueId, Arc<DeviceTensor>>,
    scratch_len: usize,
}

/// Where the values of one pass lie.
pub(super) struct Frame<'a> {
    pub inputs: &'a [u64],
    pub arena: u64,
}

impl DevicePlan {
    /// `graph` has been optimised for its input shapes. It uploads the `weights` that no other plan holds.
    pub fn new(
        graph: Graph,
        device: &'static Device,
        precision: Precision,
        weights: &Weights,
        cpu: &Cpu,
    ) -> Result<Self> {
        let Placed { plan, programs, derived } = place(graph, precision, cpu)?;
        let graph = &plan.graph;
        let lacks_kernel = |step: &Step| plan.is_planned(step) || !step.operator.has_gpu_kernel();
        for (step, _) in graph
            .steps
            .iter()
            .zip(&programs)
            .filter(|(step, program)| program.is_none() && lacks_kernel(step))
        {
            note_host_copy(
                &step.origin.operator,
                &Vec::from_iter(step.inputs.iter().flat_map(|&id| &plan.specs[id])),
            );
        }
        let context = Context { cpu, mode: graph.mode };
        let mut constants = HashMap::new();
        let read = graph.steps.iter().flat_map(|step| &step.inputs).chain(&graph.outputs);
        for root in read.map(|&id| plan.roots[id]) {
            if let Some(constant) =
                derived.get(&root).cloned().or_else(|| graph.constant(root).map(Derived::itself))
            {
                constants.insert(root, weights.upload(&constant, device, &context)?);
            }
        }
        let settle = |(step, program): (&Step, Option<Program>)| {
            context.check_interruption()?;
            let shapes = step.inputs.iter().map(|&id| &graph.fact(id).shape);
            let settled = program.map(|program| program.settle(device, precision)).transpose();
            settled.map_err(|error| step.explain(error, shapes))
        };
        let programs = graph.steps.iter().zip(programs).map(settle).collect::<Result<Vec<_>>>()?;
        let scratch_len = programs.iter().flatten().map(|program| program.scratch_len).max().unwrap_or(0);
        Ok(Self { plan, device, programs, constants, scratch_len })
    }

    /// The bytes for a pass's intermediate values, scratch memory and workspace.
    pub fn arena_len(&self) -> usize {
        self.scratch_start() + self.scratch_len
    }

    fn scratch_start(&self) -> usize {
        self.plan.arena_len().next_multiple_of(ALIGNMENT)
    }

    pub fn steps(&self) -> Vec<PlannedStep> {
        let steps = self.plan.graph.steps.iter().zip(&self.programs);
        steps.map(|(step, program)| self.describe(step, program.as_ref())).collect()
    }

    fn describe(&self, step: &Step, program: Option<&Program>) -> PlannedStep {
        super::listing::describe(step, &self.plan.graph, program.is_some())
    }

    pub(super) fn is_all_on_device(&self) -> bool {
        self.programs.iter().all(Option::is_some)
    }

    /// Runs on arrays that are on the device, in order with all other work on them.
    pub fn run_on_arrays(
        &self,
        inputs: &[&DeviceTensor],
        context: &Context<'_>,
    ) -> Result<Vec<DeviceTensor>> {
        let arena = Buffer::new(self.device, self.arena_len())?;
        let lane = &mut self.device.array_lane();
        let inputs = inputs.iter().map(|input| input.aligned(lane)).collect::<Result<Vec<_>>>()?;
        let frame = Frame {
            inputs: &Vec::from_iter(inputs.iter().map(DeviceTensor::address)),
            arena: arena.address(),
        };
        let unplanned = self.queue(lane, &frame, context, None)?;
        let copy = |id: &ValueId| {
            let spec = unplanned.get(id).map_or_else(|| self.planned_spec(*id), Tensor::spec);
            let output = DeviceTensor::allocate(self.device, spec.clone())?;
            match unplanned.get(id) {
                Some(tensor) => tensor.read(|view| lane.upload(output.address(), view.bytes))?,
                None => lane.copy(self.address(*id, &frame), output.address(), spec.byte_len())?,
            }
            Ok(output)
        };
        self.plan.graph.outputs.iter().map(copy).collect()
    }

    /// Queues each step, and waits only where the host has a part to play.
    pub(super) fn queue(
        &self,
        lane: &mut Lane,
        frame: &Frame<'_>,
        context: &Context<'_>,
        mut profile: Option<&mut Vec<LayerTime>>,
    ) -> Result<Unplanned> {
        let (graph, mut late) = (&self.plan.graph, Late::default());
        for (step, program) in graph.steps.iter().zip(&self.programs) {
            let start = Instant::now();
            let outcome = match program {
                Some(program) => {
                    let [inputs, outputs] = [&step.inputs, &step.outputs]
                        .map(|ids| Vec::from_iter(ids.iter().map(|&id| self.address(id, frame))));
                    let scratch = frame.arena + self.scratch_start() as u64;
                    if program.can_fault() {
                        lane.blame(format!("node '{}', {}", step.origin.name, step.origin.operator));
                    }
                    lane.run(program, &Addresses { inputs: &inputs, outputs: &outputs, scratch })
                }
                None => context
                    .check_interruption()
                    .and_then(|()| self.run_late(step, lane, frame, &mut late, context)),
            };
            let shapes = step.inputs.iter().map(|&id| &graph.fact(id).shape);
            outcome.map_err(|error| step.explain(error, shapes))?;
            if let Some(profile) = &mut profile {
                lane.finish()?;
                profile
                    .push(LayerTime { time: start.elapsed(), step: self.describe(step, program.as_ref()) });
            }
        }
        late.bring_to_host(&graph.outputs, lane)?;
        Ok(late.on_host)
    }

    /// The place of a value that has a planned shape.
    pub(super) fn address(&self, id: ValueId, frame: &Frame<'_>) -> u64 {
        let root = self.plan.roots[id];
        match self.plan.graph.values[root].source {
            Source::Input(position) => frame.inputs[position],
            Source::Constant => self.constants.get(&root).map_or(0, |constant| constant.address()),
            Source::Step => frame.arena + self.plan.ranges[root].start as u64,
        }
    }

    pub(super) fn planned_spec(&self, id: ValueId) -> &Spec {
        self.plan.specs[id].as_ref().expect("the value is not among the unplanned")
    }
}
