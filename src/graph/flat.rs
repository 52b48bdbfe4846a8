//! A graph as a list of steps over numbered values: the form that is inferred, rewritten and planned.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{AttributeMap, Entry, Node, Symbol};
use crate::cuda::Program;
use crate::ops::{self, AttributeValue, Operation, Operator};
use crate::tensor::{DType, Spec, Tensor};
use crate::{Error, Result};

pub(super) type ValueId = usize;
pub(super) type ValueIds = SmallVec<[ValueId; 4]>;

#[derive(Clone)]
pub(super) struct Graph {
    /// Each comes after those whose outputs it reads.
    pub steps: Vec<Step>,
    pub values: Vec<Value>,
    pub outputs: Vec<ValueId>,
}

#[derive(Clone)]
pub(super) struct Value {
    pub source: Source,
    /// `None` before inference, and for good if the shape depends on data.
    pub spec: Option<Spec>,
}

#[derive(Clone)]
pub(super) enum Source {
    /// A variable that has not been given a role yet.
    Variable(Arc<Node>),
    /// The caller's tensor at this position.
    Input(usize),
    Constant(Tensor),
    /// A shape and dtype with no elements, for the operators that read nothing else.
    Outline,
    Step,
}

#[derive(Clone)]
pub(super) struct Step {
    pub name: Arc<str>,
    /// The declared name of the operator, or what a pass made of it.
    pub kind: &'static str,
    pub operator: Arc<dyn Operator>,
    pub attributes: Arc<AttributeMap>,
    pub inputs: ValueIds,
    pub outputs: ValueIds,
}

impl Graph {
    /// `inputs_of` decides whether training labels are part of the graph.
    pub fn lower(symbol: &Symbol, inputs_of: fn(&Node) -> &[Entry]) -> Self {
        let mut graph = Self { steps: Vec::new(), values: Vec::new(), outputs: Vec::new() };
        let mut first_values = HashMap::new();
        let value_of = |first_values: &HashMap<usize, ValueId>, entry: &Entry| {
            first_values[&entry.node.identity()] + entry.index
        };
        for node in symbol.nodes_through(inputs_of) {
            first_values.insert(node.identity(), graph.values.len());
            let Some(operation) = node.operation() else {
                graph.add_value(Source::Variable(node.clone()), None);
                continue;
            };
            let outputs = (0..node.output_count()).map(|_| graph.add_value(Source::Step, None)).collect();
            graph.steps.push(Step {
                name: node.name().clone(),
                kind: operation.name(),
                operator: operation.operator().clone(),
                attributes: node.attributes().clone(),
                inputs: inputs_of(node).iter().map(|input| value_of(&first_values, input)).collect(),
                outputs,
            });
        }
        graph.outputs = symbol.outputs().iter().map(|output| value_of(&first_values, output)).collect();
        graph
    }

    pub fn add_value(&mut self, source: Source, spec: Option<Spec>) -> ValueId {
        self.values.push(Value { source, spec });
        self.values.len() - 1
    }

    pub fn variables(&self) -> impl Iterator<Item = (ValueId, &Arc<Node>)> {
        self.values.iter().enumerate().filter_map(|(id, value)| match &value.source {
            Source::Variable(node) => Some((id, node)),
            _ => None,
        })
    }

    pub fn constant(&self, id: ValueId) -> Option<&Tensor> {
        match &self.values[id].source {
            Source::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn set_constant(&mut self, id: ValueId, tensor: Tensor) {
        self.values[id] = Value { spec: Some(tensor.spec().clone()), source: Source::Constant(tensor) };
    }

    pub fn spec(&self, id: ValueId) -> Option<&Spec> {
        self.values[id].spec.as_ref()
    }

    pub fn shape(&self, id: ValueId) -> Option<&[usize]> {
        self.spec(id).map(Spec::shape)
    }

    /// What a GPU does for `step`, unless it is left to the host.
    pub fn gpu_program(&self, step: &Step) -> Option<Program> {
        let specs = |ids: &[ValueId]| ids.iter().map(|&id| self.spec(id)).collect::<Option<Vec<_>>>();
        step.operator.gpu_program(&specs(&step.inputs)?, &specs(&step.outputs)?)
    }

    pub fn is_float32(&self, id: ValueId) -> bool {
        self.spec(id).is_some_and(|spec| spec.dtype() == DType::F32)
    }
}

impl Step {
    /// A step of an operator that only passes make.
    pub fn internal(
        name: &Arc<str>,
        kind: &'static str,
        operator: impl Operator,
        inputs: &[ValueId],
        output: ValueId,
    ) -> Self {
        Self {
            name: name.clone(),
            kind,
            operator: Arc::new(operator),
            attributes: Arc::default(),
            inputs: inputs.into(),
            outputs: ValueIds::from_slice(&[output]),
        }
    }

    /// A step of a declared operator.
    pub fn declared(
        name: &Arc<str>,
        kind: &str,
        attributes: AttributeMap,
        inputs: &[ValueId],
        outputs: &[ValueId],
    ) -> Result<Self> {
        let is_setting =
            |key: &str| ops::find(kind).is_some_and(|declaration| declaration.has_attribute(key));
        let settings: Vec<_> = attributes
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(|(key, _)| is_setting(key))
            .collect();
        let operation = Operation::new(kind, &settings, inputs.len())?;
        Ok(Self {
            name: name.clone(),
            kind: operation.name(),
            operator: operation.operator().clone(),
            attributes: attributes.into(),
            inputs: inputs.into(),
            outputs: outputs.into(),
        })
    }

    /// The value of a declared attribute, if it is a `T`.
    pub fn attribute<T: AttributeValue>(&self, name: &str) -> Option<T> {
        let declared = ops::find(self.kind)?.attributes.iter().find(|attribute| attribute.name == name)?;
        let given = self.attributes.get(name).map(|text| (name, text.as_str()));
        declared.read(given.as_slice()).ok()
    }

    pub fn has_word(&self, attribute: &str, word: &str) -> bool {
        self.attribute::<String>(attribute).is_some_and(|text| text == word)
    }

    pub fn downcast<O: Operator>(&self) -> Option<&O> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    /// Names the node in an error, with what is known of its inputs.
    pub fn explain<D: Display>(&self, error: Error, inputs: impl Iterator<Item = D>) -> Error {
        let inputs: Vec<_> = inputs.take(8).map(|input| input.to_string()).collect();
        error.within(format_args!("node '{}', {}({})", self.name, self.kind, inputs.join(", ")))
    }
}
