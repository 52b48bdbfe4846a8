//! Binding a symbol to arrays.

use std::collections::{HashMap, HashSet};

use super::import::Imported;
use super::{Node, Symbol};
use crate::Result;
use crate::cuda::Device;
use crate::ops::Context;
use crate::plan::Executor;
use crate::tensor::Array;

/// The inputs under which operators take what was learned. A variable that is one of these is seldom written to.
const LEARNED_INPUTS: [&str; 6] = ["weight", "bias", "gamma", "beta", "moving_mean", "moving_var"];

impl Symbol {
    /// `arguments` and `auxiliary` are in the order of [`Symbol::variables`], and lie on `device`. Training labels
    /// are not looked at.
    pub fn bind(
        &self,
        device: Option<&'static Device>,
        arguments: &[&Array],
        auxiliary: &[&Array],
        context: &Context<'_>,
    ) -> Result<Executor> {
        let variables = self.variables();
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
        let Imported { mut graph, variables } = self.import(Node::needed_inputs, context.mode);
        let learned = self.learned_nodes();
        for (&id, variable) in graph.inputs.iter().zip(&variables) {
            graph.values[id].is_steady = learned.contains(&variable.identity());
        }
        let inputs = variables.iter().map(|variable| bound[&variable.identity()].clone()).collect();
        Executor::bind(graph, inputs, device, context.cpu)
    }

    fn learned_nodes(&self) -> HashSet<usize> {
        let mut learned = HashSet::new();
        for node in self.nodes() {
            let Some(operation) = node.operation() else { continue };
            let inputs = node.inputs().iter().enumerate();
            let weights =
                inputs.filter(|(index, _)| LEARNED_INPUTS.contains(&&*operation.input_name(*index)));
            learned.extend(weights.map(|(_, input)| input.node.identity()));
        }
        learned
    }
}
