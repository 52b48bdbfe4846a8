//! What a model's concurrent calls each have to themselves on a GPU, and the calls.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

use super::plan::{DevicePlan, Frame};
use crate::Result;
use crate::cuda::{Buffer, Device, Lane, Pinned, Precision, Recording};
use crate::ops::Context;
use crate::plan::LayerTime;
use crate::plan::run::Unplanned;
use crate::tensor::{Array, DeviceTensor, Spec, Tensor};

/// A device is saturated long before this many streams, so further callers wait.
const MOST_WORKERS: usize = 8;
const ALIGNMENT: usize = 256;

pub(in crate::plan) struct Workers {
    pub device: &'static Device,
    pub precision: Precision,
    pool: Mutex<Pool>,
    returned: Condvar,
}

#[derive(Default)]
struct Pool {
    /// The most recently used last.
    idle: Vec<Worker>,
    busy: usize,
}

/// One of the [`MOST_WORKERS`] places, which is given back also after a failure.
struct Turn<'a>(&'a Workers, Option<Worker>);

/// Recordings go before the lane, and the lane before the memory, that they refer to.
struct Worker {
    stages: Vec<(Weak<DevicePlan>, Stage)>,
    lane: Lane,
    /// The inputs and then the arena, for the largest plan so far.
    memory: Option<Buffer>,
    /// The inputs that come from the host, and then the outputs that go there.
    staging: Option<Pinned>,
}

/// How far a worker has come with a plan. A shape that is seen only once costs no capture.
enum Stage {
    SeenOnce,
    Recorded(Recording),
    Unrecordable,
}

impl Workers {
    pub fn new(device: &'static Device, precision: Precision) -> Self {
        Self { device, precision, pool: Mutex::default(), returned: Condvar::new() }
    }

    /// `inputs` have the planned specs, and each lies on the host or on the device. The outputs go to the host, unless
    /// the device `keeps_outputs` and has them.
    pub fn run(
        &self,
        plan: &Arc<DevicePlan>,
        inputs: &[Array],
        keeps_outputs: bool,
        context: &Context<'_>,
        profile: Option<&mut Vec<LayerTime>>,
    ) -> Result<Vec<Array>> {
        let mut turn = {
            let mut pool = self.pool.lock();
            self.returned.wait_while(&mut pool, |pool| pool.busy == MOST_WORKERS);
            pool.busy += 1;
            Turn(self, pool.idle.pop())
        };
        let worker = match turn.1.take() {
            Some(worker) => worker,
            None => Worker { stages: Vec::new(), lane: Lane::new(self.device)?, memory: None, staging: None },
        };
        turn.1.insert(worker).run(plan, inputs, keeps_outputs, context, profile)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut pool = self.0.pool.lock();
        pool.idle.extend(self.1.take());
        pool.busy -= 1;
        self.0.returned.notify_one();
    }
}

impl Worker {
    fn run(
        &mut self,
        plan: &Arc<DevicePlan>,
        inputs: &[Array],
        keeps_outputs: bool,
        context: &Context<'_>,
        profile: Option<&mut Vec<LayerTime>>,
    ) -> Result<Vec<Array>> {
        let (device, outputs) = (plan.device, &plan.plan.graph.outputs);
        let (input_ranges, inputs_len) =
            one_after_another(inputs.iter().map(|input| input.spec().byte_len()));
        let (upload_ranges, uploads_len) = one_after_another(
            inputs.iter().map(|input| if input.device().is_some() { 0 } else { input.spec().byte_len() }),
        );
        let (download_ranges, downloads_len) =
            one_after_another(outputs.iter().map(|&id| {
                plan.plan.specs[id].as_ref().filter(|_| !keeps_outputs).map_or(0, Spec::byte_len)
            }));
        self.reserve(device, inputs_len + plan.arena_len(), uploads_len + downloads_len)?;
        let Self { stages, lane, memory: Some(memory), staging: Some(staging) } = self else {
            unreachable!("both have been reserved")
        };

        // A recording holds these addresses, so even the device's own arrays are copied to them.
        let addresses: Vec<_> =
            input_ranges.iter().map(|range| memory.address() + range.start as u64).collect();
        let frame = Frame { inputs: &addresses, arena: memory.address() + inputs_len as u64 };
        let (staged_inputs, staged_outputs) = staging.split_at_mut(uploads_len);
        let mut copies = Vec::new();
        for ((input, &address), range) in inputs.iter().zip(&addresses).zip(&upload_ranges) {
            match input.on_device() {
                Some(tensor) => copies.push((tensor.address(), address, tensor.spec().byte_len())),
                None => {
                    input.to_dense()?.read(|view| staged_inputs[range.clone()].copy_from_slice(view.bytes))
                }
            }
        }
        copy_among_arrays(device, &copies)?;
        let uploads =
            addresses.iter().zip(upload_ranges).map(|(&address, range)| (address, &staged_inputs[range]));
        let mut rest = &mut *staged_outputs;
        let downloads = outputs.iter().zip(&download_ranges).map(|(&id, range)| {
            let part =
                rest.split_off_mut(..range.len().next_multiple_of(ALIGNMENT)).expect("it has been reserved");
            (plan.address(id, &frame), &mut part[..range.len()])
        });

        stages.retain(|(planned, _)| planned.strong_count() > 0);
        let known = stages.iter().position(|(planned, _)| planned.as_ptr() == Arc::as_ptr(plan));
        let stage = known.map(|at| &stages[at].1);
        let mut unplanned = Unplanned::new();
        let work = |lane: &mut Lane| match stage {
            Some(Stage::Recorded(recording)) if profile.is_none() => lane.replay(recording),
            _ => plan.queue(lane, &frame, context, profile).map(|values| unplanned = values),
        };
        lane.exchange(uploads, work, downloads)?;
        match known.map(|at| &mut stages[at].1) {
            None => stages.push((Arc::downgrade(plan), Stage::SeenOnce)),
            Some(stage @ Stage::SeenOnce) => *stage = record(plan, lane, &frame, context),
            Some(_) => {}
        }

        copies.clear();
        let output = |(id, range): (&usize, Range<usize>)| match unplanned.get(id) {
            Some(tensor) => Ok(tensor.cast(tensor.dtype())?.into()),
            None if keeps_outputs => {
                let output = DeviceTensor::allocate(device, plan.planned_spec(*id).clone())?;
                copies.push((plan.address(*id, &frame), output.address(), output.spec().byte_len()));
                Ok(Array::Device(output))
            }
            None => Tensor::build(plan.planned_spec(*id).clone(), |output| {
                output.bytes.copy_from_slice(&staged_outputs[range]);
                Ok(())
            })
            .map(Array::from),
        };
        let outputs = outputs.iter().zip(download_ranges).map(output).collect::<Result<_>>()?;
        copy_among_arrays(device, &copies).map(|()| outputs)
    }

    fn reserve(&mut self, device: &'static Device, memory_len: usize, staging_len: usize) -> Result<()> {
        if self.memory.as_ref().is_none_or(|memory| memory.len() < memory_len) {
            // The recordings hold addresses within the former memory.
            self.stages.clear();
            self.memory = None;
            let memory = Buffer::new(device, memory_len)?;
            device.finish()?;
            self.memory = Some(memory);
        }
        if self.staging.as_ref().is_none_or(|staging| staging.len() < staging_len) {
            self.staging = None;
            self.staging = Some(Pinned::new(device, staging_len)?);
        }
        Ok(())
    }
}

/// Makes copies, each from an address to an address of a length, in order with all other work on arrays, and waits.
fn copy_among_arrays(device: &'static Device, copies: &[(u64, u64, usize)]) -> Result<()> {
    if copies.is_empty() {
        return Ok(());
    }
    let queue = |lane: &mut Lane| copies.iter().try_for_each(|&(from, to, len)| lane.copy(from, to, len));
    device.array_lane().exchange([], queue, [])
}

fn record(plan: &DevicePlan, lane: &mut Lane, frame: &Frame<'_>, context: &Context<'_>) -> Stage {
    if !plan.is_all_on_device() {
        return Stage::Unrecordable;
    }
    match lane.record(|lane| plan.queue(lane, frame, context, None).map(drop)) {
        Ok(recording) => Stage::Recorded(recording),
        Err(error) => {
            log::warn!("the model runs on {} without a CUDA graph, and so more slowly: {error}", plan.device);
            Stage::Unrecordable
        }
    }
}

/// Aligned ranges of these lengths, and where the next would start.
fn one_after_another(lens: impl Iterator<Item = usize>) -> (Vec<Range<usize>>, usize) {
    let mut next = 0;
    let range = |len: usize| {
        let start = next;
        next += len.next_multiple_of(ALIGNMENT);
        start..start + len
    };
    (lens.map(range).collect(), next)
}
