//! A symbol and its weights, until they become a graph.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::evidence::{self, Stored};
use super::params::{Params, variable_name};
use super::{Entry, Node, Symbol};
use crate::Result;
use crate::graph::Graph;
use crate::ops::Fact;
use crate::tensor::{DType, ShapeMode};

pub struct Checkpoint {
    outline: Arc<Outline>,
    weights: Mutex<Params>,
}

/// What is left of a checkpoint once its weights are packed.
pub struct Outline {
    symbol: Symbol,
    stored: HashMap<String, Stored>,
}

impl Checkpoint {
    pub fn new(symbol: Symbol, weights: Params) -> Result<Self> {
        let named = weights.names.iter().zip(&weights.arrays);
        let stored = named.map(|(name, array)| Ok((variable_name(name).to_owned(), Stored::of(array)?)));
        let outline = Arc::new(Outline { symbol, stored: stored.collect::<Result<_>>()? });
        Ok(Self { outline, weights: Mutex::new(weights) })
    }

    pub fn outline(&self) -> Arc<Outline> {
        self.outline.clone()
    }

    /// The variables that the outputs depend on and the weights lack, with what they declare.
    pub fn inputs(&self) -> Vec<(String, Fact)> {
        let Outline { symbol, stored } = &*self.outline;
        let declared = |variable: &Arc<Node>| Fact {
            dtype: variable.declared_dtype(),
            shape: variable.declared_shape(ShapeMode::Legacy),
            value: None,
        };
        let free =
            symbol.needed_variables().into_iter().filter(|variable| !stored.contains_key(&**variable.name()));
        free.map(|variable| (variable.name().to_string(), declared(variable))).collect()
    }

    pub fn output_names(&self) -> Vec<String> {
        self.outline.symbol.outputs().iter().map(Entry::name).collect()
    }

    pub fn layer_names(&self) -> Vec<String> {
        self.layers().iter().map(Entry::name).collect()
    }

    /// Uses the weights up. An output is named as `layer_names` has it, or as its node is.
    pub fn graph(
        &self,
        inputs: &[(String, DType)],
        outputs: Option<&[&str]>,
        mode: ShapeMode,
    ) -> Result<Graph> {
        let chosen = |names: &[&str]| {
            let layers = self.layers();
            let find = |name: &&str| {
                let layer =
                    layers.iter().find(|layer| layer.name() == *name || **layer.node.name() == **name);
                layer.cloned().ok_or_else(|| failure!("the graph has no layer named '{name}'"))
            };
            names.iter().map(find).collect::<Result<Symbol>>()
        };
        let symbol = outputs.map_or_else(|| Ok(self.outline.symbol.clone()), chosen)?;
        symbol.with_weights(std::mem::take(&mut *self.weights.lock()), inputs, mode)
    }

    fn layers(&self) -> Vec<Entry> {
        let internals = self.outline.symbol.internals();
        internals.outputs().iter().filter(|entry| entry.node.operation().is_some()).cloned().collect()
    }
}

impl Outline {
    /// The first of `inputs` takes the photo.
    pub fn evidence<'a>(&'a self, inputs: Vec<&'a str>, mode: ShapeMode) -> evidence::Graph<'a> {
        evidence::Graph { symbol: &self.symbol, inputs, weights: &self.stored, mode }
    }
}
