//! Steps that cannot be planned ahead, since a shape depends on data, as after a threshold or a suppression.
//!
//! Each is lowered as it comes, and runs where its data is: on the device while that holds a large array of its own.
//! The few rows that remain, and the arithmetic on their shapes, cost less on the host than a launch does.

use std::collections::HashMap;

use super::plan::{DevicePlan, Frame};
use crate::Result;
use crate::cuda::{Addresses, Buffer, Lane, Precision};
use crate::graph::{Graph, Source, Step, passes};
use crate::ops::tensor::Identity;
use crate::ops::{Context, Operator, ValueId};
use crate::plan::run::Unplanned;
use crate::tensor::{DeviceTensor, Spec, Tensor};

/// An array of so many elements is worth a launch.
const LARGE: usize = 1024;

/// The values of a pass that have no planned shape. One may be in both places.
#[derive(Default)]
pub(super) struct Late {
    pub on_host: Unplanned,
    on_device: HashMap<ValueId, DeviceTensor>,
}

/// Elements on the device, with their owner unless the plan is that.
#[derive(Clone)]
struct Resident {
    address: u64,
    spec: Spec,
    owner: Option<DeviceTensor>,
}

impl From<DeviceTensor> for Resident {
    fn from(tensor: DeviceTensor) -> Self {
        Self { address: tensor.address(), spec: tensor.spec().clone(), owner: Some(tensor) }
    }
}

impl Resident {
    fn download(&self, lane: &mut Lane) -> Result<Tensor> {
        Tensor::build(self.spec.clone(), |copy| lane.download(self.address, copy.bytes))
    }
}

impl Late {
    pub fn bring_to_host(&mut self, ids: &[ValueId], lane: &mut Lane) -> Result<()> {
        for id in ids {
            if let Some(tensor) = self.on_device.get(id).filter(|_| !self.on_host.contains_key(id)) {
                self.on_host.insert(*id, Resident::from(tensor.clone()).download(lane)?);
            }
        }
        Ok(())
    }
}

impl DevicePlan {
    /// Runs a step that has no program.
    pub(super) fn run_late(
        &self,
        step: &Step,
        lane: &mut Lane,
        frame: &Frame<'_>,
        late: &mut Late,
        context: &Context<'_>,
    ) -> Result<()> {
        let may_stay = !self.plan.is_planned(step) && step.operator.has_gpu_kernel();
        if may_stay && self.run_on_device(step, lane, frame, late, context)? {
            return Ok(());
        }
        late.bring_to_host(&step.inputs, lane)?;
        self.run_on_host(step, lane, frame, &mut late.on_host, context)
    }

    fn resident(&self, id: ValueId, frame: &Frame<'_>, late: &Late) -> Option<Resident> {
        let Some(spec) = self.plan.specs[id].clone() else {
            return late.on_device.get(&id).cloned().map(Resident::from);
        };
        Some(Resident { address: self.address(id, frame), spec, owner: None })
            .filter(|resident| resident.address != 0)
    }

    /// Says whether it did. A step that it cannot lower or check is left to the host, which says why.
    fn run_on_device(
        &self,
        step: &Step,
        lane: &mut Lane,
        frame: &Frame<'_>,
        late: &mut Late,
        context: &Context<'_>,
    ) -> Result<bool> {
        let graph = &self.plan.graph;
        let on_host = |id: ValueId| late.on_host.get(&id).or(graph.constant(id));
        let is_large = |id| {
            on_host(id).is_none()
                && self.resident(id, frame, late).is_some_and(|resident| resident.spec.count() >= LARGE)
        };
        if !step.inputs.iter().any(|&id| is_large(id)) {
            return Ok(false);
        }
        let mut fragment = Graph { is_training: graph.is_training, ..Graph::new(graph.mode) };
        let (mut inputs, mut residents) = (Vec::new(), HashMap::new());
        for &id in &step.inputs {
            let resident = self.resident(id, frame, late);
            // A lowering may ask for the elements of the small ones.
            let own = match (on_host(id), &resident) {
                (Some(tensor), _) => fragment.add_constant(tensor.clone()),
                (None, Some(resident)) if is_large(id) => fragment.add_input("", (&resident.spec).into()),
                (None, Some(resident)) => fragment.add_constant(resident.download(lane)?),
                (None, None) => fragment.add_value(Source::Constant, graph.fact(id).clone()),
            };
            inputs.push(own);
            residents.extend(resident.map(|resident| (own, resident)));
        }
        fragment.outputs = fragment.add_step(step.origin.clone(), step.operator.clone(), &inputs).to_vec();
        for (&ours, &theirs) in step.outputs.iter().zip(&fragment.outputs) {
            fragment.values[theirs].fact = graph.fact(ours).clone();
        }
        if passes::lower(&mut fragment, context.cpu).is_err()
            || !self.run_fragment(&fragment, &mut residents, lane, context)?
        {
            return Ok(false);
        }
        for (&id, result) in step.outputs.iter().zip(&fragment.outputs) {
            let resident = residents.get(result);
            match (&self.plan.specs[id], fragment.constant(*result), resident) {
                (Some(_), Some(tensor), _) => {
                    tensor.read(|view| lane.upload(self.address(id, frame), view.bytes))?
                }
                (None, Some(tensor), _) => drop(late.on_host.insert(id, tensor.clone())),
                (Some(spec), None, Some(resident)) if *spec == resident.spec => {
                    let copy = |lane: &mut Lane| {
                        lane.copy(resident.address, self.address(id, frame), spec.byte_len())
                    };
                    lane.exchange([], copy, [])?;
                }
                (None, None, Some(Resident { owner: Some(tensor), .. })) => {
                    drop(late.on_device.insert(id, tensor.clone()))
                }
                (None, None, Some(resident)) => {
                    // The arena's bytes will be used again.
                    let Some(copy) = self.call(&Identity, &[resident], lane, context)? else {
                        return Ok(false);
                    };
                    late.on_device.insert(id, copy[0].clone());
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn run_fragment(
        &self,
        fragment: &Graph,
        residents: &mut HashMap<ValueId, Resident>,
        lane: &mut Lane,
        context: &Context<'_>,
    ) -> Result<bool> {
        for step in &fragment.steps {
            for &id in &step.inputs {
                if let Some(tensor) = fragment.constant(id).filter(|_| !residents.contains_key(&id)) {
                    let copy = DeviceTensor::allocate(self.device, tensor.spec().clone())?;
                    self.device.finish()?;
                    tensor.read(|view| lane.upload(copy.address(), view.bytes))?;
                    residents.insert(id, copy.into());
                }
            }
            let inputs: Option<Vec<_>> = step.inputs.iter().map(|id| residents.get(id)).collect();
            let Some(inputs) = inputs.filter(|_| !step.operator.is_composite()) else { return Ok(false) };
            let Some(results) = self.call(&*step.operator, &inputs, lane, context)? else { return Ok(false) };
            residents.extend(step.outputs.iter().copied().zip(results.into_iter().map(Resident::from)));
        }
        Ok(true)
    }

    /// Memory comes and goes in the order of the array lane, so `lane` waits for that, and finishes its work.
    fn call(
        &self,
        operator: &dyn Operator,
        inputs: &[&Resident],
        lane: &mut Lane,
        context: &Context<'_>,
    ) -> Result<Option<Vec<DeviceTensor>>> {
        let specs = Vec::from_iter(inputs.iter().map(|input| &input.spec));
        let Ok(Some((program, outputs))) = operator.plan_call(&specs, context) else { return Ok(None) };
        let program = program.settle(self.device, Precision::Float32)?;
        let results = outputs
            .into_iter()
            .map(|spec| DeviceTensor::allocate(self.device, spec))
            .collect::<Result<Vec<_>>>()?;
        let scratch = Buffer::new(self.device, program.scratch_len)?;
        self.device.finish()?;
        let addresses = Addresses {
            inputs: &Vec::from_iter(inputs.iter().map(|input| input.address)),
            outputs: &Vec::from_iter(results.iter().map(DeviceTensor::address)),
            scratch: scratch.address(),
        };
        // An earlier step's fault has its node's name, and this one's gets it from the caller.
        lane.finish()?;
        lane.blame_no_node();
        lane.exchange([], |lane| lane.run(&program, &addresses), [])?;
        operator.trim(&specs, results, lane).map(Some)
    }
}
