//! The one graph that lies between the model formats and the devices.
//!
//! Graphs may be as deep as they are large, so no traversal recurses.

mod eager;
pub mod evidence;
mod gradient;
mod infer;
mod links;
pub mod passes;
mod pattern;
mod plain;
mod rewriter;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

pub use eager::Call;
pub use gradient::{Differentiated, Probe, Tape};
pub(crate) use links::Links;
pub(crate) use plain::Tensors;
pub(crate) use rewriter::Rewriter;

use crate::cpu::Cpu;
use crate::ops::{Fact, Op, Operator, ValueId, ValueIds};
use crate::tensor::{DType, Shape, ShapeMode, Spec, Tensor};
use crate::{Error, Result};

/// A list of steps over numbered values.
#[derive(Clone)]
pub struct Graph {
    /// Each comes after those whose outputs it reads.
    pub steps: Vec<Step>,
    pub values: Vec<Value>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub mode: ShapeMode,
    /// Whether its composites lower to what they do while a network learns.
    pub is_training: bool,
    pub updates: Vec<Update>,
}

/// An output that is the new value of an input, both by position.
#[derive(Clone, Copy)]
pub struct Update {
    pub input: usize,
    pub output: usize,
}

#[derive(Clone)]
pub struct Value {
    pub source: Source,
    pub fact: Fact,
    /// Inputs and weights have one, for errors.
    pub name: Option<Arc<str>>,
    /// Whether its elements can be had ahead of a run, and seldom change. Work on such values is worth doing ahead.
    pub is_steady: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Source {
    /// The caller's tensor at this position.
    Input(usize),
    /// Its fact holds the elements, unless nothing reads more than its shape.
    Constant,
    Step,
}

/// The node of a model's file that a step comes from, as its author would name it.
#[derive(Debug)]
pub struct Origin {
    pub name: Arc<str>,
    pub operator: String,
}

#[derive(Clone)]
pub struct Step {
    pub origin: Arc<Origin>,
    pub operator: Op,
    pub inputs: ValueIds,
    pub outputs: ValueIds,
}

impl Origin {
    pub fn new(name: impl Into<Arc<str>>, operator: &str) -> Arc<Self> {
        Arc::new(Self { name: name.into(), operator: operator.to_owned() })
    }
}

impl Graph {
    pub fn new(mode: ShapeMode) -> Self {
        Self {
            steps: Vec::new(),
            values: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            mode,
            is_training: false,
            updates: Vec::new(),
        }
    }

    pub fn add_input(&mut self, name: impl Into<Arc<str>>, fact: Fact) -> ValueId {
        let id = self.add_value(Source::Input(self.inputs.len()), fact);
        self.values[id].name = Some(name.into());
        self.inputs.push(id);
        id
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> ValueId {
        self.add_value(Source::Constant, tensor.into())
    }

    /// A constant that errors can name.
    pub fn add_weight(&mut self, name: impl Into<Arc<str>>, tensor: Tensor) -> ValueId {
        let id = self.add_constant(tensor);
        self.values[id].name = Some(name.into());
        id
    }

    /// Appends a step as it is, and gives its outputs. Nothing is known of them until a pass has run.
    pub fn add_step(&mut self, origin: Arc<Origin>, operator: Op, inputs: &[ValueId]) -> ValueIds {
        let outputs = self.add_outputs(&*operator);
        self.steps.push(Step { origin, operator, inputs: inputs.into(), outputs: outputs.clone() });
        outputs
    }

    pub(crate) fn add_value(&mut self, source: Source, fact: Fact) -> ValueId {
        self.values.push(Value { source, is_steady: fact.value.is_some(), fact, name: None });
        self.values.len() - 1
    }

    /// A value for a step to give, with the shape of another.
    pub(crate) fn add_like(&mut self, id: ValueId, dtype: DType) -> ValueId {
        let shape = self.fact(id).shape.clone();
        self.add_value(Source::Step, Fact { dtype: Some(dtype), shape, value: None })
    }

    fn add_outputs(&mut self, operator: &dyn Operator) -> ValueIds {
        (0..operator.output_count()).map(|_| self.add_value(Source::Step, Fact::default())).collect()
    }

    pub fn fact(&self, id: ValueId) -> &Fact {
        &self.values[id].fact
    }

    pub fn constant(&self, id: ValueId) -> Option<&Tensor> {
        self.fact(id).value.as_ref()
    }

    pub fn spec(&self, id: ValueId) -> Option<Spec> {
        self.fact(id).spec()
    }

    pub fn shape(&self, id: ValueId) -> Option<Shape> {
        self.fact(id).shape.complete()
    }

    /// Puts the inputs in the order of `names`, which must name each of them once.
    pub fn order_inputs(&mut self, names: &[&str]) -> Result<()> {
        let name_of = |id: ValueId| self.values[id].name.as_deref().unwrap_or_default();
        let ordered: Vec<_> = names
            .iter()
            .flat_map(|&name| self.inputs.iter().copied().find(|&id| name_of(id) == name))
            .collect();
        if names.len() != self.inputs.len() || !self.inputs.iter().all(|id| ordered.contains(id)) {
            let own = Vec::from_iter(self.inputs.iter().map(|&id| name_of(id)));
            bail!("the model's inputs are [{}], not [{}]", own.join(", "), names.join(", "));
        }
        ordered
            .iter()
            .enumerate()
            .for_each(|(position, &id)| self.values[id].source = Source::Input(position));
        self.inputs = ordered;
        Ok(())
    }

    /// The operators that would run through a copy on the host whatever their dtypes and shapes, in order of name.
    pub fn operators_without_gpu_kernel(mut self) -> Result<Vec<String>> {
        passes::lower(&mut self, Cpu::configured())?;
        let lacking = self.steps.iter().filter(|step| !step.operator.has_gpu_kernel());
        Ok(BTreeSet::from_iter(lacking.map(|step| step.origin.operator.clone())).into_iter().collect())
    }

    /// The same graph without the elements of its constants.
    pub fn outline(&self) -> Self {
        let mut outline = self.clone();
        outline.values.iter_mut().for_each(Value::release);
        outline
    }

    /// Drops the steps, and the elements of the constants, that no output depends on.
    pub fn remove_unused(&mut self) {
        let is_used = self.needed_for(&self.outputs);
        self.steps.retain(|step| step.outputs.iter().any(|&id| is_used[id]));
        self.values
            .iter_mut()
            .zip(is_used)
            .filter(|(_, is_used)| !is_used)
            .for_each(|(value, _)| value.release());
    }

    /// For each value, whether one of `wanted` depends on it.
    pub fn needed_for(&self, wanted: &[ValueId]) -> Vec<bool> {
        let mut is_needed = vec![false; self.values.len()];
        wanted.iter().for_each(|&id| is_needed[id] = true);
        for step in self.steps.iter().rev() {
            if step.outputs.iter().any(|&id| is_needed[id]) {
                step.inputs.iter().for_each(|&id| is_needed[id] = true);
            }
        }
        is_needed
    }

    /// A value as an error shows it.
    fn describe(&self, id: ValueId, fact: impl Display) -> String {
        self.values[id].name.as_ref().map_or_else(|| fact.to_string(), |name| format!("{name} {fact}"))
    }
}

impl Value {
    fn release(&mut self) {
        if self.fact.value.take().is_some() {
            self.is_steady = false;
        }
    }
}

impl Step {
    pub fn downcast<O: Operator>(&self) -> Option<&O> {
        self.operator.downcast()
    }

    /// Another step that stems from the same node.
    pub(crate) fn sibling(&self, operator: impl Operator, inputs: &[ValueId], output: ValueId) -> Self {
        let outputs = ValueIds::from_slice(&[output]);
        Self { origin: self.origin.clone(), operator: Arc::new(operator), inputs: inputs.into(), outputs }
    }

    /// Names the node in an error, with what is known of its inputs.
    pub fn explain<D: Display>(&self, error: Error, inputs: impl Iterator<Item = D>) -> Error {
        let inputs: Vec<_> = inputs.take(8).map(|input| input.to_string()).collect();
        let Origin { name, operator } = &*self.origin;
        error.within(format_args!("node '{name}', {operator}({})", inputs.join(", ")))
    }
}
