//! A graph bound to arrays that its user keeps writing to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cpu::{self, Packer};
use super::gpu::{DevicePlan, Weights};
use super::run::Plan;
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Device, Settings};
use crate::graph::{Graph, passes};
use crate::memory::Spares;
use crate::ops::Context;
use crate::tensor::{Array, DType, DeviceTensor, Spec, Tensor, place};

pub struct Executor {
    target: Target,
    cpu: Cpu,
    inputs: Vec<Array>,
    outputs: Mutex<Vec<Array>>,
}

enum Target {
    Host(Host),
    Device(DevicePlan),
}

/// It runs what a model would, with the inputs that are marked steady as the weights.
struct Host {
    graph: Graph,
    packer: Packer,
    arenas: Arc<Spares>,
    /// With the versions of the steady inputs that were packed for it.
    plan: Mutex<Option<(Vec<u64>, Arc<Plan>)>>,
}

impl Executor {
    /// `inputs` are those of `graph`, and lie on `device`.
    pub fn bind(
        mut graph: Graph,
        inputs: Vec<Array>,
        device: Option<&'static Device>,
        cpu: &Cpu,
    ) -> Result<Self> {
        for (&id, input) in graph.inputs.iter().zip(&inputs) {
            let value = &mut graph.values[id];
            let (name, found) = (value.name.as_deref().unwrap_or_default(), input.device());
            ensure!(
                found == device,
                "{name} is on {}, but the symbol is bound on {}",
                place(found),
                place(device)
            );
            value.fact = input.spec().into();
            // Only the host's dense arrays tell when they are written to.
            value.is_steady &= matches!(input, Array::Dense(_));
        }
        let outline = graph.outline();
        graph.assume_shapes(&Vec::from_iter(inputs.iter().map(|input| input.spec().shape())), &outline)?;
        passes::prepare(&mut graph, cpu)?;
        passes::specialise(&mut graph, cpu)?;

        let blank = |&id: &usize| {
            let spec = graph.spec(id).map_or_else(|| Spec::new(&[0], DType::F32), Ok)?;
            Ok(match device {
                None => Tensor::zeros(spec.shape(), spec.dtype())?.into(),
                Some(device) => Array::Device(DeviceTensor::filled(device, spec, 0.0)?),
            })
        };
        let outputs = Mutex::new(graph.outputs.iter().map(blank).collect::<Result<_>>()?);
        let target = match device {
            None => Target::Host(Host {
                graph,
                packer: Packer::default(),
                arenas: Spares::new(1),
                plan: Mutex::default(),
            }),
            Some(device) => Target::Device(DevicePlan::new(
                graph,
                device,
                Settings::configured().precision,
                &Weights::new(),
                cpu,
            )?),
        };
        Ok(Self { target, cpu: cpu.with_own_scratch(), inputs, outputs })
    }

    /// The arrays that each `forward` refills. Only an output whose shape depends on data is replaced
    /// instead; before the first `forward` it is empty.
    pub fn outputs(&self) -> Vec<Array> {
        self.outputs.lock().clone()
    }

    pub fn forward(&self) -> Result<()> {
        let results: Vec<Array> = match &self.target {
            Target::Host(host) => {
                let inputs = self.inputs.iter().map(Array::to_dense).collect::<Result<Vec<_>>>()?;
                let inputs = Vec::from_iter(&inputs);
                let plan = host.current_plan(&inputs, &self.cpu)?;
                plan.run(&self.cpu, &host.arenas, &inputs, None)?.into_iter().map(Array::Dense).collect()
            }
            Target::Device(plan) => {
                let inputs = Vec::from_iter(self.inputs.iter().filter_map(Array::on_device));
                let context = Context { cpu: &self.cpu, mode: plan.plan.graph.mode };
                plan.run_on_arrays(&inputs, &context)?.into_iter().map(Array::Device).collect()
            }
        };
        for (output, result) in self.outputs.lock().iter_mut().zip(results) {
            if output.spec() == result.spec() {
                output.copy_from(&result)?;
            } else {
                *output = result;
            }
        }
        Ok(())
    }
}

impl Host {
    /// After a write, the layers that it did not touch find their packed weights in the former plan.
    fn current_plan(&self, inputs: &[&Tensor], cpu: &Cpu) -> Result<Arc<Plan>> {
        let steady = self.graph.inputs.iter().zip(inputs).filter(|&(&id, _)| self.graph.values[id].is_steady);
        let versions: Vec<_> = steady.map(|(_, input)| input.version()).collect();
        let mut latest = self.plan.lock();
        if let Some((_, plan)) = latest.as_ref().filter(|(packed, _)| *packed == versions) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(cpu.enter(|cpu| cpu::place(self.graph.clone(), &self.packer, inputs, cpu))?);
        *latest = Some((versions, plan.clone()));
        Ok(plan)
    }
}
