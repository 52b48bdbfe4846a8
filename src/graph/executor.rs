//! A symbol bound to arrays that its user keeps writing to.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::flat::{Graph, Source};
use super::gpu::{DevicePlan, Weights};
use super::plan::Plan;
use super::{Node, Symbol};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::Device;
use crate::memory::Spares;
use crate::ops::Context;
use crate::tensor::{Array, DType, DeviceTensor, Spec, Tensor, place};

pub struct Executor {
    plan: Planned,
    cpu: Cpu,
    inputs: Vec<Array>,
    outputs: Mutex<Vec<Array>>,
}

enum Planned {
    Host(Plan, Arc<Spares>),
    Device(DevicePlan),
}

impl Executor {
    /// `arguments` and `auxiliary` are in the order of [`Symbol::variables`]. Training labels are not looked at.
    pub fn bind(
        symbol: &Symbol,
        arguments: &[&Array],
        auxiliary: &[&Array],
        context: &Context<'_>,
    ) -> Result<Self> {
        Self::bind_on(None, symbol, arguments, auxiliary, context)
    }

    /// Like `bind`, for the arrays of a GPU if one is given.
    pub fn bind_on(
        device: Option<&'static Device>,
        symbol: &Symbol,
        arguments: &[&Array],
        auxiliary: &[&Array],
        context: &Context<'_>,
    ) -> Result<Self> {
        let variables = symbol.variables();
        let mut bound = HashMap::new();
        for (role, nodes, arrays) in
            [("arguments", variables.0, arguments), ("auxiliary states", variables.1, auxiliary)]
        {
            ensure!(
                nodes.len() == arrays.len(),
                "the symbol has {} {role}, not {}",
                nodes.len(),
                arrays.len()
            );
            bound.extend(nodes.iter().map(|node| node.identity()).zip(arrays.iter().copied()));
        }
        let mut graph = Graph::lower(symbol, Node::needed_inputs);
        let (ids, inputs): (Vec<_>, Vec<_>) =
            graph.variables().map(|(id, variable)| (id, bound[&variable.identity()].clone())).unzip();
        if let Some(((_, variable), input)) =
            graph.variables().zip(&inputs).find(|(_, input)| input.device() != device)
        {
            bail!(
                "{} is on {}, but the symbol is bound on {}",
                variable.name(),
                place(input.device()),
                place(device)
            );
        }
        let specs = graph.infer_specs(
            ids.iter().copied().zip(inputs.iter().map(|input| input.spec().clone())),
            context.mode,
        )?;
        graph.values.iter_mut().zip(specs).for_each(|(value, spec)| value.spec = spec);
        ids.iter().enumerate().for_each(|(position, &id)| graph.values[id].source = Source::Input(position));

        let plan = match device {
            None => Planned::Host(Plan::new(graph, context)?, Spares::new(1)),
            Some(device) => Planned::Device(DevicePlan::new(graph, device, &Weights::new(), context)?),
        };
        let (Planned::Host(arranged, _) | Planned::Device(DevicePlan { plan: arranged, .. })) = &plan;
        let blank = |spec: Option<Spec>| {
            let spec = spec.map_or_else(|| Spec::new(&[0], DType::F32), Ok)?;
            Ok(match device {
                None => Tensor::zeros(spec.shape(), spec.dtype())?.into(),
                Some(device) => Array::Device(DeviceTensor::filled(device, spec, 0.0)?),
            })
        };
        let outputs = Mutex::new(arranged.output_specs().into_iter().map(blank).collect::<Result<_>>()?);
        Ok(Self { plan, cpu: context.cpu.clone(), inputs, outputs })
    }

    /// The arrays that each `forward` refills. Only an output whose shape depends on data is replaced
    /// instead; before the first `forward` it is empty.
    pub fn outputs(&self) -> Vec<Array> {
        self.outputs.lock().clone()
    }

    pub fn forward(&self) -> Result<()> {
        let results: Vec<Array> = match &self.plan {
            Planned::Host(plan, arenas) => {
                let inputs = self.inputs.iter().map(Array::to_dense).collect::<Result<Vec<_>>>()?;
                plan.run(&self.cpu, arenas, &Vec::from_iter(&inputs), None)?
                    .into_iter()
                    .map(Array::Dense)
                    .collect()
            }
            Planned::Device(plan) => {
                let inputs = Vec::from_iter(self.inputs.iter().filter_map(Array::on_device));
                let context = Context { cpu: &self.cpu, mode: plan.plan.mode };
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
