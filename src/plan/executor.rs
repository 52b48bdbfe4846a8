//! A graph bound to arrays that its user keeps writing to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cpu::{self, Packer};
use super::gpu::{DevicePlan, Weights};
use super::run::Plan;
use super::training::{BoundGraph, Report, Trainer, Workplace};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Device, Settings};
use crate::graph::{Graph, passes};
use crate::memory::Spares;
use crate::ops::Context;
use crate::tensor::{Array, DType, DeviceTensor, Spec, Tensor, place};

pub struct Executor {
    /// For predictions.
    target: Target,
    trainer: Trainer,
    cpu: Cpu,
    /// Predictions and training take turns with one arena.
    arenas: Arc<Spares>,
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
    /// With the versions of the steady inputs that were packed for it.
    plan: Mutex<Option<(Vec<u64>, Arc<Plan>)>>,
}

impl Executor {
    /// The inputs lie on `device`.
    pub fn bind(
        BoundGraph { mut graph, inputs, .. }: BoundGraph,
        trainer: Trainer,
        device: Option<&'static Device>,
        cpu: &Cpu,
    ) -> Result<Self> {
        for (&id, input) in graph.inputs.iter().zip(&inputs) {
            let (name, found) = (graph.values[id].name.as_deref().unwrap_or_default(), input.device());
            ensure!(
                found == device,
                "{name} is on {}, but the symbol is bound on {}",
                place(found),
                place(device)
            );
        }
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
            None => Target::Host(Host { graph, packer: Packer::default(), plan: Mutex::default() }),
            Some(device) => Target::Device(DevicePlan::new(
                graph,
                device,
                Settings::configured().precision_of_arrays(),
                &Weights::default(),
                cpu,
            )?),
        };
        Ok(Self { target, trainer, cpu: cpu.with_own_scratch(), arenas: Spares::new(1), inputs, outputs })
    }

    /// The arrays that each `forward` refills. Only an output whose shape depends on data is replaced
    /// instead; before the first `forward` it is empty.
    pub fn outputs(&self) -> Vec<Array> {
        self.outputs.lock().clone()
    }

    /// Fails with the names of all operators that lack a gradient which was asked for.
    pub fn check_gradients(&self) -> Result<()> {
        self.trainer.check_rules(&self.cpu)
    }

    /// Has each pass from the next forward one on report what its nodes have computed.
    pub fn set_monitored(&self, is_monitored: bool) -> Result<()> {
        self.trainer.set_monitored(is_monitored)
    }

    /// Predicts.
    pub fn forward(&self) -> Result<()> {
        self.forward_as(false).map(drop)
    }

    /// In training, layers may draw random numbers and update their states.
    pub fn forward_as(&self, is_training: bool) -> Result<Vec<Report>> {
        self.trainer.forward(is_training, self.workplace(), (&self.inputs, &|| self.predict()))
    }

    /// Sends the gradients of the outputs back through the last forward pass. A loss needs none in `heads`.
    /// `gradients` has an array for each request but the null ones.
    pub fn backward(&self, heads: &[Option<&Array>], gradients: &[&Array]) -> Result<Vec<Report>> {
        let (outputs, given) = (self.outputs.lock().len(), heads.len());
        ensure!(
            given <= outputs,
            "the graph has {outputs} outputs, but there are {given} gradients for them"
        );
        self.trainer.backward(heads, gradients, self.workplace())
    }

    fn workplace(&self) -> Workplace<'_> {
        Workplace { cpu: &self.cpu, arenas: &self.arenas, outputs: &self.outputs }
    }

    fn predict(&self) -> Result<()> {
        let results: Vec<Array> = match &self.target {
            Target::Host(host) => {
                let inputs = self.inputs.iter().map(Array::to_dense).collect::<Result<Vec<_>>>()?;
                let inputs = Vec::from_iter(&inputs);
                let plan = host.current_plan(&inputs, &self.cpu)?;
                plan.run(&self.cpu, &self.arenas, &inputs, None)?.into_iter().map(Array::Dense).collect()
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
