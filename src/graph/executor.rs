//! A symbol bound to arrays that its user keeps writing to.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::flat::{Graph, Source};
use super::plan::Plan;
use super::{Node, Symbol};
use crate::Result;
use crate::cpu::Cpu;
use crate::memory::Spares;
use crate::ops::Context;
use crate::tensor::{Array, DType, Spec, Tensor};

pub struct Executor {
    plan: Plan,
    cpu: Cpu,
    arenas: Arc<Spares>,
    inputs: Vec<Array>,
    outputs: Mutex<Vec<Tensor>>,
}

impl Executor {
    /// `arguments` and `auxiliary` are in the order of [`Symbol::variables`]. Training labels are not looked at.
    pub fn bind(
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
        let specs = graph.infer_specs(
            ids.iter().copied().zip(inputs.iter().map(|input| input.spec().clone())),
            context.mode,
        )?;
        graph.values.iter_mut().zip(specs).for_each(|(value, spec)| value.spec = spec);
        ids.iter().enumerate().for_each(|(position, &id)| graph.values[id].source = Source::Input(position));

        let plan = Plan::new(graph, context)?;
        let blank = |spec: Option<Spec>| match spec {
            Some(spec) => Tensor::zeros(spec.shape(), spec.dtype()),
            None => Tensor::zeros(&[0], DType::F32),
        };
        let outputs = Mutex::new(plan.output_specs().into_iter().map(blank).collect::<Result<_>>()?);
        Ok(Self { plan, cpu: context.cpu.clone(), arenas: Spares::new(1), inputs, outputs })
    }

    /// The tensors that each `forward` refills. Only an output whose shape depends on data is replaced
    /// instead; before the first `forward` it is empty.
    pub fn outputs(&self) -> Vec<Tensor> {
        self.outputs.lock().clone()
    }

    pub fn forward(&self) -> Result<()> {
        let inputs = self.inputs.iter().map(Array::to_dense).collect::<Result<Vec<_>>>()?;
        let results = self.plan.run(&self.cpu, &self.arenas, &Vec::from_iter(&inputs), None)?;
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
