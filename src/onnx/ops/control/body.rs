//! A subgraph that runs as a model, and the outputs that its runs pile up.

use std::iter::zip;
use std::sync::Arc;

use parking_lot::Mutex;

use super::unless_unsuited;
use crate::graph::{Graph, Source};
use crate::memory::Block;
use crate::onnx::Port;
use crate::onnx::node::Subgraph;
use crate::onnx::ops::prelude::*;
use crate::plan::Model;
use crate::tensor::Spec;

pub struct Body {
    pub graph: Graph,
    /// Its own inputs, without the captured values.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// A file need not state the dtypes of a body's inputs, so it opens when they are first known.
    model: Mutex<Option<Arc<Model>>>,
}

impl Body {
    pub fn new(Subgraph { graph, inputs, outputs }: Subgraph) -> Self {
        Self { graph, inputs, outputs, model: Mutex::default() }
    }

    pub fn run(&self, context: &Context<'_>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let dtypes: DTypes = inputs.iter().map(|input| input.dtype()).collect();
        self.model(context, &dtypes)?.run_within(context.cpu, inputs)
    }

    /// The spec of each output that does not depend on values. It is `None` if the body cannot take these inputs.
    pub fn foresee(&self, context: &Context<'_>, inputs: &[Spec]) -> Result<Option<Vec<Option<Spec>>>> {
        let (dtypes, shapes): (DTypes, Vec<_>) =
            inputs.iter().map(|spec| (spec.dtype(), spec.shape())).unzip();
        unless_unsuited(self.model(context, &dtypes).and_then(|model| model.output_specs(&shapes)))
    }

    /// Adds the steps to the enclosing graph.
    pub fn inline(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let graph = &self.graph;
        let mut outer = Vec::from_iter(graph.values.iter().map(|value| match value.source {
            Source::Input(position) => Some(inputs[position]),
            Source::Constant | Source::Step => {
                value.fact.value.clone().map(|tensor| builder.constant(tensor))
            }
        }));
        for step in &graph.steps {
            let inputs: ValueIds = step.inputs.iter().filter_map(|&id| outer[id]).collect();
            let outputs = (builder.emit_all(step.operator.clone(), &inputs))
                .map_err(|error| step.explain(error, inputs.iter().map(|&id| builder.fact(id))))?;
            zip(&step.outputs, outputs).for_each(|(&id, output)| outer[id] = Some(output));
        }
        Ok(graph.outputs.iter().filter_map(|&id| outer[id]).collect())
    }

    /// The outputs from `first` on, piled up over no runs. `inputs` are what the first run would have had.
    pub fn empty_piles(&self, context: &Context<'_>, inputs: &[Spec], first: usize) -> Result<Vec<Tensor>> {
        let foreseen = self.foresee(context, inputs)?.unwrap_or_default();
        let pile = |(index, port): (usize, &Port)| {
            let (shape, dtype) = match foreseen.get(index).and_then(Option::as_ref) {
                Some(spec) => (Shape::from_slice(spec.shape()), Some(spec.dtype())),
                None => (
                    port.shape().extents().into_iter().flatten().map(|extent| extent.unwrap_or(0)).collect(),
                    port.dtype,
                ),
            };
            let dtype = dtype
                .ok_or_else(|| failure!("the body never ran, and its output '{}' has no dtype", port.name))?;
            Tensor::zeros(&[&[0], &shape[..]].concat(), dtype)
        };
        self.outputs.iter().enumerate().skip(first).map(pile).collect()
    }

    fn model(&self, context: &Context<'_>, dtypes: &[DType]) -> Result<Arc<Model>> {
        context.check_interruption()?;
        let mut opened = self.model.lock();
        if let Some(model) = &*opened {
            for ((name, first), dtype) in zip(model.inputs(), dtypes) {
                ensure!(first == dtype, "the body's input '{name}' changes from {first} to {dtype}");
            }
            return Ok(model.clone());
        }
        let mut graph = self.graph.clone();
        zip(&self.graph.inputs, dtypes).for_each(|(&id, &dtype)| graph.values[id].fact.dtype = Some(dtype));
        Ok(opened.insert(Arc::new(Model::open(graph, &context.cpu.detached())?)).clone())
    }
}

/// An output of each run, stacked along a new first axis.
pub struct Pile {
    item: Spec,
    count: usize,
    bytes: Block<u8>,
}

impl Pile {
    /// Adds one run's outputs.
    pub fn add(piles: &mut Vec<Self>, items: &[Tensor]) -> Result<()> {
        for item in &items[piles.len()..] {
            piles.push(Self { item: item.spec().clone(), count: 0, bytes: Block::for_overwrite(0)? });
        }
        zip(piles, items).try_for_each(|(pile, item)| pile.push(item))
    }

    pub fn spec(item: &Spec, count: usize) -> Result<Spec> {
        Spec::new(&[&[count], item.shape()].concat(), item.dtype())
    }

    pub fn stacked(self) -> Result<Tensor> {
        let spec = Self::spec(&self.item, self.count)?;
        Tensor::from_bytes(Block::copy_of(&self.bytes[..spec.byte_len()])?, spec)
    }

    fn push(&mut self, item: &Tensor) -> Result<()> {
        ensure!(*item.spec() == self.item, "a stacked output changes from {} to {}", self.item, item.spec());
        let (used, len) = (self.count * self.item.byte_len(), self.item.byte_len());
        if used + len > self.bytes.len() {
            let mut grown = Block::for_overwrite(2 * used + len)?;
            grown[..used].copy_from_slice(&self.bytes[..used]);
            self.bytes = grown;
        }
        item.read(|item| self.bytes[used..][..len].copy_from_slice(item.bytes));
        self.count += 1;
        Ok(())
    }
}
