//! From a file's graph to the core graph: a composite step for each node, with functions expanded in place.

use std::collections::HashMap;

use super::node::{Attributes, Lowering, Node, Subgraph};
use super::storage::Storage;
use super::survey::{Functions, Opsets};
use super::{NEWEST_OPSET, Port, elements, order, proto, size};
use crate::Result;
use crate::graph::{Graph, Origin};
use crate::ops::{Fact, ValueId};
use crate::tensor::{PartialShape, ShapeMode};

/// A step's name is cut to so many characters, since the calls of functions repeat it.
const MAX_LABEL_LEN: usize = 256;

pub fn model(
    model: &proto::Model,
    main: &proto::Graph,
    storage: &Storage<'_>,
    outputs: &[&str],
) -> Result<Graph> {
    let opsets = model.opsets.iter().chain(model.functions.iter().flat_map(|function| &function.opsets));
    for proto::Opset { version, .. } in opsets.filter(|opset| proto::domain(&opset.domain).is_empty()) {
        ensure!(
            *version <= NEWEST_OPSET,
            "the model is of opset {version}, and the newest supported is {NEWEST_OPSET}: export it for that one"
        );
    }
    ensure!(!outputs.is_empty(), "the graph has no outputs");
    let importer = Importer { functions: Functions::of(model), storage };
    let _steps = size::reserve(main, &importer.functions)?;
    let (mut graph, mut names) = (Graph::new(ShapeMode::NumPy), Names::new());
    for input in main.fed_inputs() {
        let fact =
            declared_fact(input).map_err(|error| error.within(format_args!("input '{}'", input.name)))?;
        let is_new = names.insert(&input.name, Some(graph.add_input(&*input.name, fact))).is_none();
        ensure!(is_new, "two inputs are named '{}'", input.name);
    }
    let opsets = Opsets { function: &[], model: &model.opsets };
    let place = Place { opsets, arguments: &Attributes::new(), prefix: "" };
    importer.add_contents(main, &mut graph, &mut names, place)?;
    graph.outputs = outputs.iter().map(|name| required(&names, name)).collect::<Result<_>>()?;
    graph.remove_unused();
    Ok(graph)
}

fn declared_fact(input: &proto::ValueInfo) -> Result<Fact> {
    let tensor = input.tensor_type().ok_or_else(|| failure!("only tensors are supported, and it is none"))?;
    let mut fact = Fact::new(elements::dtype(tensor.data_type.into())?, PartialShape::default());
    fact.shape.merge(&Port::of(input).shape())?;
    Ok(fact)
}

/// `None` is an optional input that a function's caller left out.
type Names<'a> = HashMap<&'a str, Option<ValueId>>;

fn optional(names: &Names<'_>, name: &str) -> Result<Option<ValueId>> {
    match names.get(name) {
        _ if name.is_empty() => Ok(None),
        Some(&value) => Ok(value),
        None => bail!("the graph has no value named '{name}'"),
    }
}

fn required(names: &Names<'_>, name: &str) -> Result<ValueId> {
    optional(names, name)?.ok_or_else(|| failure!("the value '{name}' is left out, but needed"))
}

/// What a node's meaning depends on, beside the names in scope.
#[derive(Clone, Copy)]
struct Place<'a, 'p> {
    opsets: Opsets<'a>,
    /// The attributes of the enclosing function's call.
    arguments: &'p Attributes<'a>,
    /// The calls that lead here, for the names of steps.
    prefix: &'p str,
}

struct Importer<'a, 's> {
    functions: Functions<'a>,
    storage: &'a Storage<'s>,
}

impl<'a> Importer<'a, '_> {
    fn add_contents(
        &self,
        stored: &'a proto::Graph,
        graph: &mut Graph,
        names: &mut Names<'a>,
        place: Place<'a, '_>,
    ) -> Result<()> {
        let dense = stored.initializers.iter().map(|tensor| self.storage.tensor(tensor));
        let sparse = stored.sparse_initializers.iter().map(|tensor| self.storage.sparse_tensor(tensor));
        for (name, weight) in stored.weight_names().zip(dense.chain(sparse)) {
            let weight = weight.map_err(|error| error.within(format_args!("weight '{name}'")))?;
            names.insert(name, Some(graph.add_weight(name, weight)));
        }
        self.add_nodes(&stored.nodes, graph, names, place)
    }

    fn add_nodes(
        &self,
        nodes: &'a [proto::Node],
        graph: &mut Graph,
        names: &mut Names<'a>,
        place: Place<'a, '_>,
    ) -> Result<()> {
        for node in order::sorted(nodes)? {
            let values = self.add_node(node, graph, names, place);
            let values = values
                .map_err(|error| error.within(format_args!("node '{}', {}", node.label(), node.title())))?;
            names.extend(
                node.outputs
                    .iter()
                    .map(String::as_str)
                    .filter(|name| !name.is_empty())
                    .zip(values.into_iter().map(Some)),
            );
        }
        Ok(())
    }

    /// Gives the values of the outputs that have a name.
    fn add_node(
        &self,
        node: &'a proto::Node,
        graph: &mut Graph,
        names: &Names<'a>,
        place: Place<'a, '_>,
    ) -> Result<Vec<ValueId>> {
        let inputs = node.inputs.iter().map(|name| optional(names, name)).collect::<Result<Vec<_>>>()?;
        let label: String = place.prefix.chars().chain(node.label().chars()).take(MAX_LABEL_LEN).collect();
        let attributes = attributes_of(node, place.arguments)?;
        if let Some(function) = self.functions.called_by(node) {
            let place = Place { prefix: &format!("{label}/"), ..place };
            return self.expand(function, node, &inputs, attributes, graph, place);
        }
        let (declaration, opset) =
            place.opsets.declaration(node).map_err(|name| failure!("{name} is unsupported"))?;
        let captured = order::captured(node).into_iter().map(|name| Ok((name, optional(names, name)?)));
        let captured = captured.collect::<Result<Vec<_>>>()?;
        let mut bodies = HashMap::new();
        for attribute in &node.attributes {
            if let Some(body) = &attribute.graph {
                bodies.insert(&*attribute.name, self.body(body, &captured, graph, place)?);
            }
        }
        let given = inputs.iter().map(Option::is_some).collect();
        let reader = Node::new(node, opset, given, attributes, bodies, self.storage);
        let outer = captured.iter().filter_map(|&(_, id)| id).filter(|&id| graph.constant(id).is_none());
        let inputs = Vec::from_iter(inputs.into_iter().flatten().chain(outer));
        Ok(match reader.read(declaration)? {
            Lowering::Constant(tensor) => vec![graph.add_weight(label, tensor)],
            Lowering::Input => inputs,
            Lowering::Step(operator) => {
                graph.add_step(Origin::new(label, &node.title()), operator, &inputs).to_vec()
            }
        })
    }

    fn expand(
        &self,
        function: &'a proto::Function,
        call: &proto::Node,
        inputs: &[Option<ValueId>],
        mut arguments: Attributes<'a>,
        graph: &mut Graph,
        place: Place<'a, '_>,
    ) -> Result<Vec<ValueId>> {
        let (most_inputs, most_outputs) = (function.inputs.len(), function.outputs.len());
        ensure!(
            inputs.len() <= most_inputs && call.outputs.len() <= most_outputs,
            "the function has only {most_inputs} inputs and {most_outputs} outputs"
        );
        for default in &function.defaults {
            arguments.entry(&default.name).or_insert(default);
        }
        let inputs = inputs.iter().copied().chain(std::iter::repeat(None));
        let mut names: Names<'a> = function.inputs.iter().map(String::as_str).zip(inputs).collect();
        let opsets = Opsets { function: &function.opsets, ..place.opsets };
        self.add_nodes(&function.nodes, graph, &mut names, Place { opsets, arguments: &arguments, ..place })?;
        let wanted = function.outputs.iter().zip(&call.outputs).filter(|(_, theirs)| !theirs.is_empty());
        wanted.map(|(ours, _)| required(&names, ours)).collect()
    }

    /// A captured constant becomes the body's own, and any other captured value one of its inputs.
    fn body(
        &self,
        stored: &'a proto::Graph,
        captured: &[(&'a str, Option<ValueId>)],
        outer: &Graph,
        place: Place<'a, '_>,
    ) -> Result<Subgraph> {
        let mut graph = Graph::new(outer.mode);
        let own = stored
            .fed_inputs()
            .map(|input| (&*input.name, Some(graph.add_input(&*input.name, Fact::default()))));
        let own = Vec::from_iter(own);
        let mut import = |name: &str, id: ValueId| match outer.constant(id) {
            Some(weight) => graph.add_weight(name, weight.clone()),
            None => graph.add_input(name, Fact::default()),
        };
        let mut names: Names<'a> =
            captured.iter().map(|&(name, id)| (name, id.map(|id| import(name, id)))).collect();
        names.extend(own);
        self.add_contents(stored, &mut graph, &mut names, place)?;
        graph.outputs =
            stored.outputs.iter().map(|output| required(&names, &output.name)).collect::<Result<_>>()?;
        graph.remove_unused();
        let (inputs, outputs) = (stored.fed_inputs().map(Port::of), stored.outputs.iter().map(Port::of));
        Ok(Subgraph { graph, inputs: inputs.collect(), outputs: outputs.collect() })
    }
}

/// One that refers to an argument which the function's caller did not give is left out.
fn attributes_of<'a>(node: &'a proto::Node, arguments: &Attributes<'a>) -> Result<Attributes<'a>> {
    let mut attributes = Attributes::new();
    for attribute @ proto::Attribute { name, reference, .. } in &node.attributes {
        let value = if reference.is_empty() { Some(attribute) } else { arguments.get(&**reference).copied() };
        let Some(value) = value else { continue };
        ensure!(
            reference.is_empty() || value.graph.is_none(),
            "a subgraph as a function's argument is not supported"
        );
        ensure!(attributes.insert(name, value).is_none(), "the attribute {name} is given twice");
    }
    Ok(attributes)
}
