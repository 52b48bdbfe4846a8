//! Binding a symbol to arrays.

use std::collections::{HashMap, HashSet};
use std::iter::zip;
use std::sync::Arc;

use super::import::Imported;
use super::{Node, Operation, Symbol};
use crate::Result;
use crate::cuda::Device;
use crate::graph::{Graph, Probe};
use crate::ops::{Context, Op};
use crate::plan::{BoundGraph, Executor, Form, Request, Trainer};
use crate::tensor::{Array, ShapeMode};

/// The inputs under which operators take what was learned. A variable that is one of these is seldom written to.
const LEARNED_INPUTS: [&str; 6] = ["weight", "bias", "gamma", "beta", "moving_mean", "moving_var"];

/// A symbol with its arrays. Variables are known by their identity.
struct Binding {
    symbol: Symbol,
    arrays: HashMap<usize, Array>,
    /// The arguments whose gradients are asked for.
    wanted: Vec<usize>,
    /// The custom operators of this binding, by their nodes.
    customs: HashMap<usize, Op>,
    mode: ShapeMode,
}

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
        self.bind_for_training(device, arguments, auxiliary, &vec![Request::Null; arguments.len()], context)
    }

    /// Like `bind`, with a request for each argument's gradient. [`Executor::check_gradients`] tells at once whether
    /// they can be met.
    pub fn bind_for_training(
        &self,
        device: Option<&'static Device>,
        arguments: &[&Array],
        auxiliary: &[&Array],
        requests: &[Request],
        context: &Context<'_>,
    ) -> Result<Executor> {
        let (argument_nodes, auxiliary_nodes) = self.variables();
        for (role, needed, given) in [
            ("arguments", argument_nodes.len(), arguments.len()),
            ("auxiliary states", auxiliary_nodes.len(), auxiliary.len()),
            ("gradients to ask for", argument_nodes.len(), requests.len()),
        ] {
            ensure!(needed == given, "the symbol has {needed} {role}, not {given}");
        }
        let variables = argument_nodes.iter().chain(&auxiliary_nodes).map(|node| node.identity());
        let arrays: HashMap<_, _> =
            zip(variables.clone(), arguments.iter().chain(auxiliary).map(|&array| array.clone())).collect();
        let (wanted, requests): (Vec<_>, Vec<_>) =
            zip(variables, requests.iter().copied()).filter(|(_, request)| *request != Request::Null).unzip();
        let customs = self.bind_customs(&arrays)?;
        let calls_program = !customs.is_empty();
        let binding = Binding { symbol: self.clone(), arrays, wanted, customs, mode: context.mode };

        let prediction = binding.graph(Form { has_labels: false, is_monitored: false })?;
        let is_random = prediction.graph.steps.iter().any(|step| !step.operator.is_deterministic());
        let keeps_predictions = calls_program || (is_random && !requests.is_empty());
        let trainer = Trainer::new(Box::new(move |form| binding.graph(form)), requests, keeps_predictions);
        Executor::bind(prediction, trainer, device, context.cpu)
    }

    fn bind_customs(&self, arrays: &HashMap<usize, Array>) -> Result<HashMap<usize, Op>> {
        let mut customs = HashMap::new();
        for node in self.nodes() {
            let Some(custom) = node.operation().and_then(Operation::custom) else { continue };
            let states = node.inputs()[custom.argument_count()..]
                .iter()
                .map(|state| arrays.get(&state.node.identity()).cloned());
            let states: Option<_> = states.collect();
            let states = states
                .ok_or_else(|| failure!("the auxiliary states of '{}' must be variables", node.name()))?;
            customs.insert(node.identity(), custom.bound_to(states));
        }
        Ok(customs)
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

impl Binding {
    fn graph(&self, form: Form) -> Result<BoundGraph> {
        let inputs_of = if form.has_labels { Node::inputs } else { Node::needed_inputs };
        let Imported { mut graph, variables } = self.symbol.import(inputs_of, self.mode);
        let inputs =
            Vec::from_iter(variables.iter().map(|variable| self.arrays[&variable.identity()].clone()));
        let mut nodes = self.symbol.nodes_through(inputs_of);
        nodes.retain(|node| node.operation().is_some());
        for (step, node) in zip(&mut graph.steps, &nodes) {
            if let Some(bound) = self.customs.get(&node.identity()) {
                step.operator = bound.clone();
            }
        }
        let learned = self.symbol.learned_nodes();
        for ((&id, variable), input) in zip(zip(&graph.inputs, &variables), &inputs) {
            let value = &mut graph.values[id];
            value.fact = input.spec().into();
            // Only the host's dense arrays tell when they are written to.
            value.is_steady = learned.contains(&variable.identity()) && matches!(input, Array::Dense(_));
        }
        let outline = graph.outline();
        graph.assume_shapes(&Vec::from_iter(inputs.iter().map(|input| input.spec().shape())), &outline)?;

        let positions: HashMap<_, _> =
            zip(variables.iter().map(|variable| variable.identity()), 0..).collect();
        let wanted = self.wanted.iter().map(|variable| positions.get(variable).copied()).collect();
        let reported = if form.is_monitored { watch(&mut graph, &nodes) } else { Vec::new() };
        Ok(BoundGraph { graph, inputs, wanted, reported })
    }
}

/// Has a graph that was just imported from `nodes` report each node's outputs, whose names it gives, and the gradients
/// of its inputs.
fn watch(graph: &mut Graph, nodes: &[&Arc<Node>]) -> Vec<Arc<str>> {
    let operations = nodes.iter().filter_map(|node| node.operation());
    let mut names = Vec::new();
    for (node, (mut step, operation)) in zip(std::mem::take(&mut graph.steps), operations).enumerate() {
        let origin = step.origin.clone();
        for (index, input) in
            step.inputs.iter_mut().enumerate().filter(|(index, _)| !operation.is_state(*index))
        {
            let name = format!("{}_backward_{}", origin.name, operation.input_name(index)).into();
            *input = graph.add_step(origin.clone(), Arc::new(Probe { name, node }), &[*input])[0];
        }
        let name = |index| Arc::from(format!("{}_{}", origin.name, operation.output_name(index)));
        names.extend((0..step.outputs.len()).map(name));
        graph.outputs.extend(&step.outputs);
        graph.steps.push(step);
    }
    names
}
