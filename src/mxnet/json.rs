//! Symbols to and from their JSON files.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::ops::custom;
use super::symbol_json::{self, GraphFile, Link, NodeRecord};
use super::{AttributeMap, Entry, Node, Operation, Symbol, find};
use crate::Result;
use crate::tensor::ShapeMode;
use crate::tensor::files::{read_file, replace_file};

/// What a symbol file holds. It can be had even if the file has operators that we lack.
pub struct Survey {
    pub variables: Vec<String>,
    /// The nodes that give the outputs.
    pub outputs: Vec<String>,
    /// How often each operator occurs.
    pub operators: BTreeMap<String, usize>,
    pub unsupported: Vec<String>,
}

impl Survey {
    pub fn from_json(text: &[u8]) -> Result<Self> {
        Ok(Self::of(&symbol_json::parse(text)?))
    }

    fn of(file: &GraphFile) -> Self {
        let (mut variables, mut operators) = (Vec::new(), BTreeMap::new());
        for node in &file.nodes {
            match &node.operator {
                Some(operator) => *operators.entry(operator.clone()).or_default() += 1,
                None => variables.push(node.name.clone()),
            }
        }
        let is_unregistered = |node: &NodeRecord| {
            node.operator.as_deref() == Some(custom::NAME)
                && !node.attributes.get(custom::TYPE_KEY).is_some_and(|name| custom::is_registered(name))
        };
        let is_lacking = |name: &&String| {
            find(name).is_none() || (*name == custom::NAME && file.nodes.iter().any(is_unregistered))
        };
        let unsupported = operators.keys().filter(is_lacking).cloned().collect();
        let outputs = file.heads.iter().map(|&(node, _)| file.nodes[node].name.clone()).collect();
        Self { variables, outputs, operators, unsupported }
    }
}

impl Symbol {
    pub fn load(path: &Path) -> Result<Self> {
        read_file(path, Self::from_json)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = self.to_json();
        replace_file(path, |sink| sink.write_all(text.as_bytes()))
    }

    pub fn from_json(text: &[u8]) -> Result<Self> {
        let file = symbol_json::parse(text)?;
        let unsupported = Survey::of(&file).unsupported;
        // A custom operator's own error tells what to register.
        ensure!(
            unsupported.iter().all(|name| name == custom::NAME),
            "the graph has unsupported operators: {}",
            unsupported.join(", ")
        );
        let mut nodes = Vec::with_capacity(file.nodes.len());
        for record in file.nodes {
            let name = record.name.clone();
            let node = read_node(record, &nodes, file.omits_auxiliary_inputs)
                .map(|node| node.with_numpy_shapes(file.has_numpy_shapes));
            nodes.push(node.map_err(|error| error.within(format_args!("node '{name}'")))?);
        }
        file.heads.iter().map(|&head| entry(&nodes, head)).collect()
    }

    pub fn to_json(&self) -> String {
        let nodes = self.nodes();
        let numbers: HashMap<_, _> =
            nodes.iter().enumerate().map(|(number, node)| (node.identity(), number)).collect();
        let links = |entries: &[Entry]| -> Vec<Link> {
            entries.iter().map(|entry| (numbers[&entry.node.identity()], entry.index)).collect()
        };
        let record = |node: &&Arc<Node>| NodeRecord {
            operator: node.operation().map(|operation| operation.name().to_owned()),
            name: node.name().to_string(),
            attributes: written_attributes(node),
            inputs: links(node.inputs()),
        };
        let has_numpy_shapes = self.shape_mode(ShapeMode::Legacy) == ShapeMode::NumPy;
        symbol_json::write(nodes.iter().map(record).collect(), &links(self.outputs()), has_numpy_shapes)
    }
}

fn entry(nodes: &[Arc<Node>], (node, index): Link) -> Result<Entry> {
    let node = nodes[node].clone();
    ensure!(
        index < node.output_count(),
        "output {index} of '{}' exists only in training, or not at all",
        node.name()
    );
    Ok(Entry { node, index })
}

fn read_node(record: NodeRecord, earlier: &[Arc<Node>], omits_auxiliary_inputs: bool) -> Result<Arc<Node>> {
    let NodeRecord { operator, name, attributes, inputs } = record;
    let Some(operator) = operator else { return Ok(Node::variable(&name, attributes).node) };
    // MXNet takes whatever an operator without settings carries as annotations.
    let has_settings = find(&operator).is_some_and(|declaration| !declaration.attributes.is_empty());
    let settings: Vec<_> = attributes
        .iter()
        .filter(|_| has_settings)
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .collect();
    let operation = Operation::new(&operator, &settings, inputs.len())?;
    let mut inputs = inputs.iter().map(|&link| entry(earlier, link).map(Some)).collect::<Result<Vec<_>>>()?;
    if omits_auxiliary_inputs
        && !operation.declaration().takes_list()
        && inputs.len() < operation.input_count()
    {
        inputs.resize(operation.input_count(), None);
    }
    operation.check_input_count(inputs.len()).map_err(|error| error.within(&operator))?;
    Ok(Node::operator(&name, operation, attributes, inputs))
}

/// MXNet refuses an operator's unknown keys unless they have the form `__key__`.
fn written_attributes(node: &Node) -> AttributeMap {
    let declaration = node.operation().map(Operation::declaration);
    let is_accepted = |key: &str| {
        (key.starts_with("__") && key.ends_with("__"))
            || declaration.is_none_or(|declaration| declaration.has_attribute(key) || key == "num_args")
    };
    let written = |key: &String| if is_accepted(key) { key.clone() } else { format!("__{key}__") };
    node.attributes().iter().map(|(key, value)| (written(key), value.clone())).collect()
}
