//! What a file holds, in its subgraphs and functions too.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{ops, proto};
use crate::Result;

/// It can be had even if the file has operators that we lack.
#[derive(Debug)]
pub struct Survey {
    /// The program that wrote the file, and its version.
    pub producer: String,
    /// The version of each domain. ONNX's own is named `ai.onnx`.
    pub opsets: BTreeMap<String, i64>,
    /// How often each operator occurs. A function's nodes count once, however often it is called.
    pub operators: BTreeMap<String, usize>,
    pub unsupported: Vec<String>,
    /// The elements of all stored tensors.
    pub weight_count: usize,
}

/// A model's own functions, by domain, name and overload.
pub(super) struct Functions<'a>(HashMap<[&'a str; 3], &'a proto::Function>);

impl<'a> Functions<'a> {
    pub fn of(model: &'a proto::Model) -> Self {
        let entry = |function: &'a proto::Function| {
            ([proto::domain(&function.domain), &function.name, &function.overload], function)
        };
        Self(model.functions.iter().map(entry).collect())
    }

    pub fn called_by(&self, node: &'a proto::Node) -> Option<&'a proto::Function> {
        self.0.get(&[proto::domain(&node.domain), &node.operator, &node.overload]).copied()
    }
}

/// The version of each domain that holds in a graph or a function.
#[derive(Clone, Copy)]
pub(super) struct Opsets<'a> {
    pub function: &'a [proto::Opset],
    pub model: &'a [proto::Opset],
}

impl Opsets<'_> {
    /// The row for a node's operator and its domain's version, or else how to name what we lack.
    pub fn declaration(self, node: &proto::Node) -> Result<(&'static ops::Declaration, i64), String> {
        let domain = proto::domain(&node.domain);
        let version_in = |opsets: &[proto::Opset]| {
            opsets
                .iter()
                .filter(|opset| proto::domain(&opset.domain) == domain)
                .map(|opset| opset.version)
                .max()
        };
        let rows = ops::named(domain, &node.operator);
        match version_in(self.function).or_else(|| version_in(self.model)) {
            _ if rows.is_empty() => Err(node.title()),
            None => Err(format!("{} (the model states no opset for it)", node.title())),
            Some(version) => match rows.iter().filter(|row| row.since <= version).max_by_key(|row| row.since)
            {
                Some(row) => Ok((row, version)),
                None => Err(format!("{} (of opset {version})", node.title())),
            },
        }
    }
}

impl Survey {
    pub(super) fn of(model: &proto::Model, main: &proto::Graph) -> Self {
        let (mut operators, mut unsupported) = (BTreeMap::new(), BTreeSet::new());
        let (functions, mut called) = (Functions::of(model), BTreeSet::new());
        let mut pending = vec![(&main.nodes, Opsets { function: &[], model: &model.opsets })];
        while let Some((nodes, opsets)) = pending.pop() {
            for node in nodes {
                pending.extend(node.bodies().map(|body| (&body.nodes, opsets)));
                if let Some(function) = functions.called_by(node) {
                    if called.insert(std::ptr::from_ref(function)) {
                        pending.push((&function.nodes, Opsets { function: &function.opsets, ..opsets }));
                    }
                    continue;
                }
                *operators.entry(node.title()).or_default() += 1;
                unsupported.extend(opsets.declaration(node).err());
            }
        }
        let version = |opset: &proto::Opset| {
            (if opset.domain.is_empty() { "ai.onnx" } else { &opset.domain }.to_owned(), opset.version)
        };
        let count = |header: &proto::TensorHeader| {
            header
                .dims
                .iter()
                .map(|&extent| usize::try_from(extent).unwrap_or(0))
                .fold(1, usize::saturating_mul)
        };
        Self {
            producer: format!("{} {}", model.producer_name, model.producer_version).trim().to_owned(),
            opsets: model.opsets.iter().map(version).collect(),
            operators,
            unsupported: unsupported.into_iter().collect(),
            weight_count: tensors(model, main).into_iter().map(count).fold(0, usize::saturating_add),
        }
    }

    /// Refuses a model that has anything unsupported, and names all of it.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.unsupported.is_empty(),
            "the graph has unsupported operators: {}",
            self.unsupported.join(", ")
        );
        Ok(())
    }
}

/// Every stored tensor.
pub(super) fn tensors<'a>(model: &'a proto::Model, main: &'a proto::Graph) -> Vec<&'a proto::TensorHeader> {
    let attributes_of = |nodes: &'a [proto::Node]| nodes.iter().flat_map(|node| &node.attributes);
    let parts = |sparse: &'a proto::SparseTensor| [&sparse.values, &sparse.indices];
    let in_functions =
        model.functions.iter().flat_map(|function| attributes_of(&function.nodes).chain(&function.defaults));
    let (mut graphs, mut attributes, mut tensors) = (vec![main], Vec::from_iter(in_functions), Vec::new());
    while let Some(graph) = graphs.pop() {
        tensors.extend(graph.initializers.iter().chain(graph.sparse_initializers.iter().flat_map(parts)));
        attributes.extend(attributes_of(&graph.nodes));
        for attribute in attributes.drain(..) {
            tensors.extend(attribute.tensor.as_deref());
            tensors.extend(attribute.sparse_tensor.as_deref().into_iter().flat_map(parts));
            graphs.extend(attribute.graph.as_deref());
        }
    }
    tensors.into_iter().map(|tensor| &tensor.header).collect()
}
