//! A plan whose steps have been turned into programs, and the loop that queues them.

use std::collections::HashMap;
use std::time::Instant;

use super::place::{Placed, place};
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

/// A graph's constants on a device.
pub(in crate::plan) type Weights = HashMap<ValueId, DeviceTensor>;

pub(in crate::plan) struct DevicePlan {
    pub plan: Plan,
    pub device: &'static Device,
    /// For each step, unless it runs on the host.
    programs: Vec<Option<Program>>,
    constants: Weights,
    scratch_len: usize,
}

/// Where the values of one pass lie.
pub(super) struct Frame<'a> {
    pub inputs: &'a [u64],
    pub arena: u64,
}

/// Gives the constants of `graph` on the device, and uploads those that are not among `present`.
pub(in crate::plan) fn upload_constants(
    graph: &Graph,
    device: &'static Device,
    present: &Weights,
) -> Result<Weights> {
    let upload = |(id, constant)| match present.get(&id) {
        Some(weight) => Ok((id, weight.clone())),
        None => Ok((id, DeviceTensor::uploaded(device, constant)?)),
    };
    (0..graph.values.len()).filter_map(|id| Some((id, graph.constant(id)?))).map(upload).collect()
}

impl DevicePlan {
    /// `graph` has been optimised for its input shapes. Its `weights` are on the device already.
    pub fn new(
        graph: Graph,
        device: &'static Device,
        precision: Precision,
        weights: &Weights,
        cpu: &Cpu,
    ) -> Result<Self> {
        let Placed { plan, programs } = place(graph, precision, cpu)?;
        let graph = &plan.graph;
        for (step, _) in graph.steps.iter().zip(&programs).filter(|(_, program)| program.is_none()) {
            note_host_copy(
                &step.origin.operator,
                &Vec::from_iter(step.inputs.iter().flat_map(|&id| &plan.specs[id])),
            );
        }
        let scratch_len = programs.iter().flatten().map(|program| program.scratch_len).max().unwrap_or(0);
        let constants = upload_constants(graph, device, weights)?;
        Ok(Self { plan, device, programs, constants, scratch_len })
    }

    /// The bytes for a pass's intermediate values and scratch memory.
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
        let (graph, mut unplanned) = (&self.plan.graph, Unplanned::new());
        for (step, program) in graph.steps.iter().zip(&self.programs) {
            let start = Instant::now();
            let outcome = match program {
                Some(program) => {
                    let [inputs, outputs] = [&step.inputs, &step.outputs]
                        .map(|ids| Vec::from_iter(ids.iter().map(|&id| self.address(id, frame))));
                    let scratch = frame.arena + self.scratch_start() as u64;
                    lane.run(program, &Addresses { inputs: &inputs, outputs: &outputs, scratch })
                }
                None => context
                    .check_interruption()
                    .and_then(|()| self.run_on_host(step, lane, frame, &mut unplanned, context)),
            };
            let shapes = step.inputs.iter().map(|&id| &graph.fact(id).shape);
            outcome.map_err(|error| step.explain(error, shapes))?;
            if let Some(profile) = &mut profile {
                lane.finish()?;
                profile
                    .push(LayerTime { time: start.elapsed(), step: self.describe(step, program.as_ref()) });
            }
        }
        Ok(unplanned)
    }

    /// The place of a value that has a planned shape.
    pub(super) fn address(&self, id: ValueId, frame: &Frame<'_>) -> u64 {
        let root = self.plan.roots[id];
        match self.plan.graph.values[root].source {
            Source::Input(position) => frame.inputs[position],
            Source::Constant => self.constants.get(&root).map_or(0, DeviceTensor::address),
            Source::Step => frame.arena + self.plan.ranges[root].start as u64,
        }
    }

    pub(super) fn planned_spec(&self, id: ValueId) -> &Spec {
        self.plan.specs[id].as_ref().expect("the value is not among the unplanned")
    }
}
