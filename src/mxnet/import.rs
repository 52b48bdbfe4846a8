//! From a symbol to the core graph.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Entry, Node, Symbol};
use crate::Result;
use crate::graph::{Graph, Origin, Source};
use crate::mxnet::params::{Params, variable_name};
use crate::ops::{Fact, ValueId};
use crate::tensor::{Array, DType, PartialShape, ShapeMode};

/// Decides whether training labels are part of a graph.
type InputsOf = fn(&Node) -> &[Entry];

/// A graph with an input for each variable.
pub(super) struct Imported<'a> {
    pub graph: Graph,
    pub variables: Vec<&'a Arc<Node>>,
}

impl Symbol {
    /// The graph that computes the outputs from `inputs`, with all other variables as constants.
    ///
    /// `weights` are named as the variables are, with or without `arg:` or `aux:`; spare ones are ignored.
    /// Floating-point weights are converted if the dtypes of `inputs` call for it.
    pub fn with_weights(
        &self,
        weights: Params,
        inputs: &[(String, DType)],
        mode: ShapeMode,
    ) -> Result<Graph> {
        self.check_input_names(inputs)?;
        let weights: HashMap<String, Array> =
            weights.into_named().map(|(name, array)| (variable_name(&name).to_owned(), array)).collect();
        let mut graph = Graph::new(self.shape_mode(mode));
        let mut ids: HashMap<&str, ValueId> = (inputs.iter())
            .map(|(name, dtype)| {
                (&**name, graph.add_input(&**name, Fact::new(*dtype, PartialShape::default())))
            })
            .collect();
        let mut missing = Vec::new();
        for name in self.needed_variables().into_iter().map(|variable| &**variable.name()) {
            match weights.get(name) {
                _ if ids.contains_key(name) => {}
                Some(weight) => drop(ids.insert(name, graph.add_weight(name, weight.to_dense()?))),
                None => missing.push(name),
            }
        }
        refuse_missing(missing)?;
        self.add_steps(&mut graph, Node::needed_inputs, |_, variable| ids[&**variable.name()]);
        convert_weights(&mut graph)?;
        Ok(graph)
    }

    /// The operators that would run through a copy on the host whatever their dtypes, in order of name.
    pub fn operators_without_gpu_kernel(&self) -> Result<Vec<String>> {
        self.import(Node::needed_inputs, ShapeMode::default()).graph.operators_without_gpu_kernel()
    }

    pub(super) fn import(&self, inputs_of: InputsOf, mode: ShapeMode) -> Imported<'_> {
        let (mut graph, mut variables) = (Graph::new(self.shape_mode(mode)), Vec::new());
        self.add_steps(&mut graph, inputs_of, |graph, variable| {
            variables.push(variable);
            graph.add_input(variable.name().clone(), Fact::default())
        });
        Imported { graph, variables }
    }

    fn add_steps<'a>(
        &'a self,
        graph: &mut Graph,
        inputs_of: InputsOf,
        mut value_of_variable: impl FnMut(&mut Graph, &'a Arc<Node>) -> ValueId,
    ) {
        // A node's outputs are numbered one after another.
        let mut first_values = HashMap::new();
        let value_of = |first_values: &HashMap<usize, ValueId>, entry: &Entry| {
            first_values[&entry.node.identity()] + entry.index
        };
        for node in self.nodes_through(inputs_of) {
            let first = match node.operation() {
                None => value_of_variable(graph, node),
                Some(operation) => {
                    let inputs: Vec<_> =
                        inputs_of(node).iter().map(|input| value_of(&first_values, input)).collect();
                    let origin = Origin::new(node.name().clone(), operation.name());
                    graph.add_step(origin, operation.operator().clone(), &inputs)[0]
                }
            };
            first_values.insert(node.identity(), first);
        }
        graph.outputs = self.outputs().iter().map(|output| value_of(&first_values, output)).collect();
    }

    fn check_input_names(&self, inputs: &[(String, DType)]) -> Result<()> {
        let (variables, _) = self.variables();
        for (position, (name, _)) in inputs.iter().enumerate() {
            let is_known = variables.iter().any(|variable| **variable.name() == **name);
            ensure!(is_known, "the graph has no input named '{name}'");
            ensure!(
                inputs[..position].iter().all(|(other, _)| other != name),
                "the input '{name}' is given twice"
            );
        }
        Ok(())
    }
}

fn refuse_missing(mut missing: Vec<&str>) -> Result<()> {
    const SHOWN: usize = 10;
    let more =
        if missing.len() > SHOWN { format!(" and {} more", missing.len() - SHOWN) } else { String::new() };
    missing.truncate(SHOWN);
    ensure!(
        missing.is_empty(),
        "the graph needs {}{more}, which the weights lack and no input gives",
        missing.join(", ")
    );
    Ok(())
}

/// Keeps the stored dtypes if they work. If not, the floating-point weights follow the inputs.
fn convert_weights(graph: &mut Graph) -> Result<()> {
    let infer = |keep: fn(DType) -> bool, undecided: Option<DType>| {
        let known = graph
            .values
            .iter()
            .map(|value| value.fact.dtype.filter(|&dtype| value.source != Source::Constant || keep(dtype)));
        let mut dtypes: Vec<_> = known.collect();
        graph.infer_dtypes(&mut dtypes, undecided).map(|()| dtypes)
    };
    let real = graph
        .inputs
        .iter()
        .flat_map(|&id| graph.fact(id).dtype)
        .find(|dtype| dtype.is_float())
        .unwrap_or(DType::F32);
    let dtypes = infer(|_| true, None).or_else(|_| infer(|dtype| !dtype.is_float(), Some(real)))?;
    for (value, dtype) in graph.values.iter_mut().zip(dtypes) {
        let Some((weight, dtype)) = value.fact.value.as_ref().zip(dtype) else { continue };
        if weight.dtype() != dtype {
            let name = value.name.as_deref().unwrap_or_default();
            ensure!(
                dtype.is_float(),
                "the weight {name} is {}, but the inputs make it {dtype}",
                weight.dtype()
            );
            value.fact = weight.cast(dtype)?.into();
        }
    }
    Ok(())
}
