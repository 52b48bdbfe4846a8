//! `Symbol`, and what the generated functions ask about operators.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::{Failure, natives, shape_mode};
use crate::memory;
use crate::mxnet::{self, Argument, AttributeMap, Entry, Inferred, Inputs, Node, Operation, Symbol};
use crate::tensor::{DType, PartialShape};

natives! { "SymbolNatives":
    fn variable(name: String, annotations: Vec<String>) -> Arc<Symbol> {
        within_cap(Symbol::variable(&name, paired(&annotations)))
    }

    fn compose(
        operator: String,
        name: String,
        settings: Vec<String>,
        annotations: Vec<String>,
        keys: Option<Vec<String>>,
        inputs: Vec<Arc<Symbol>>
    ) -> Arc<Symbol> {
        let positional: Vec<&Symbol> = inputs.iter().map(Arc::as_ref).collect();
        let named = keys.as_ref().map(|keys| named(keys, &inputs));
        let inputs = named.as_deref().map_or(Inputs::Positional(&positional), Inputs::Named);
        within_cap(Symbol::apply(&operator, &name, paired(&settings), paired(&annotations), inputs)?)
    }

    fn substitute(
        symbol: Arc<Symbol>,
        name: Option<String>,
        variables: Vec<String>,
        replacements: Vec<Arc<Symbol>>
    ) -> Arc<Symbol> {
        within_cap(symbol.substitute(name.as_deref(), &named(&variables, &replacements))?)
    }

    fn group(symbols: Vec<Arc<Symbol>>) -> Arc<Symbol> {
        within_cap(Symbol::group(symbols.iter().map(Arc::as_ref)))
    }

    fn output(symbol: Arc<Symbol>, index: i32) -> Arc<Symbol> {
        let index = usize::try_from(index).map_err(|_| failure!("there is no output {index}"))?;
        within_cap(symbol.output(index)?)
    }

    fn internals(symbol: Arc<Symbol>) -> Arc<Symbol> {
        within_cap(symbol.internals())
    }

    fn arguments(symbol: Arc<Symbol>) -> Vec<String> {
        Ok(names(symbol.variables().0))
    }

    fn auxiliaryStates(symbol: Arc<Symbol>) -> Vec<String> {
        Ok(names(symbol.variables().1))
    }

    fn neededVariables(symbol: Arc<Symbol>) -> Vec<String> {
        Ok(names(symbol.needed_variables()))
    }

    fn outputs(symbol: Arc<Symbol>) -> Vec<String> {
        Ok(symbol.outputs().iter().map(Entry::name).collect())
    }

    fn attributes(symbol: Arc<Symbol>) -> Vec<String> {
        let attributes = symbol.head().into_iter().flat_map(|head| head.attributes().iter());
        Ok(attributes.flat_map(|(key, value)| [key.clone(), value.clone()]).collect())
    }

    fn allAttributes(symbol: Arc<Symbol>) -> Vec<String> {
        let mut triples = Vec::new();
        for node in symbol.nodes() {
            for (key, value) in node.attributes().iter() {
                triples.extend([node.name().to_string(), key.clone(), value.clone()]);
            }
        }
        Ok(triples)
    }

    fn describe(symbol: Arc<Symbol>) -> String {
        let outputs: Vec<_> = symbol.outputs().iter().map(Entry::name).collect();
        let lines: String = symbol.nodes().into_iter().map(|node| describe_node(node)).collect();
        Ok(format!("{lines}outputs: {}\n", outputs.join(", ")))
    }

    fn inferShapes(
        symbol: Arc<Symbol>,
        names: Vec<String>,
        shapes: Vec<Vec<i64>>,
        numpy: bool
    ) -> Vec<Vec<i64>> {
        let mode = shape_mode(numpy);
        let shapes = shapes.iter().map(|shape| PartialShape::spelled(shape, mode));
        let stated = by_variable(&symbol, &names, shapes)?;
        let inferred =
            symbol.infer_shapes(|node| stated.get(&**node.name()).cloned().unwrap_or_default(), mode)?;
        let extents = |shape: PartialShape| match shape.complete() {
            Some(shape) => shape.iter().map(|&extent| extent as i64).collect(),
            None => vec![-1],
        };
        Ok(in_order(inferred).map(extents).collect())
    }

    fn inferTypes(symbol: Arc<Symbol>, names: Vec<String>, ids: Vec<i32>, completes: bool) -> Vec<i32> {
        let dtypes = ids.into_iter().map(DType::from_id).collect::<crate::Result<Vec<_>>>()?;
        let stated = by_variable(&symbol, &names, dtypes.into_iter())?;
        let fallback = completes.then_some(DType::F32);
        let inferred = symbol.infer_dtypes(|node| stated.get(&**node.name()).copied(), fallback)?;
        Ok(in_order(inferred).map(|dtype| dtype.map_or(-1, DType::id)).collect())
    }

    fn toJson(symbol: Arc<Symbol>) -> String {
        Ok(symbol.to_json())
    }

    fn fromJson(json: String) -> Arc<Symbol> {
        within_cap(Symbol::from_json(json.as_bytes())?)
    }

    fn load(path: String) -> Arc<Symbol> {
        within_cap(Symbol::load(Path::new(&path))?)
    }

    fn save(symbol: Arc<Symbol>, path: String) -> () {
        Ok(symbol.save(Path::new(&path))?)
    }

    fn attributeNames(operator: String) -> Vec<String> {
        let declaration =
            mxnet::find(&operator).ok_or_else(|| failure!("there is no operator named '{operator}'"))?;
        let name = |argument| match argument {
            Argument::Attribute(attribute) => Some(attribute.name.to_owned()),
            Argument::Input(_) => None,
        };
        Ok(declaration.arguments().into_iter().filter_map(name).collect())
    }

    fn inputNames(operator: String, settings: Vec<String>) -> Vec<String> {
        let settings: Vec<_> = settings.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1])).collect();
        let operation = Operation::new(&operator, &settings, 0)?;
        Ok((0..operation.input_count()).map(|index| operation.input_name(index)).collect())
    }
}

fn within_cap(symbol: Symbol) -> Result<Arc<Symbol>, Failure> {
    memory::check_cap()?;
    Ok(Arc::new(symbol))
}

fn paired(keys_and_values: &[String]) -> AttributeMap {
    keys_and_values.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

fn named<'a>(names: &'a [String], symbols: &'a [Arc<Symbol>]) -> Vec<(&'a str, &'a Symbol)> {
    names.iter().map(String::as_str).zip(symbols.iter().map(Arc::as_ref)).collect()
}

fn names(nodes: Vec<&Arc<Node>>) -> Vec<String> {
    nodes.into_iter().map(|node| node.name().to_string()).collect()
}

/// Pairs `names` with `facts`. A name that no variable has is most likely misspelled, so it is an error.
fn by_variable<'a, T>(
    symbol: &Symbol,
    names: &'a [String],
    facts: impl Iterator<Item = T>,
) -> crate::Result<HashMap<&'a str, T>> {
    let (arguments, auxiliary) = symbol.variables();
    let known: HashSet<&str> = arguments.iter().chain(&auxiliary).map(|node| &**node.name()).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(name.as_str())) {
        let first: Vec<_> = arguments.iter().take(5).map(|node| &**node.name()).collect();
        bail!("the graph has no variable named '{name}'; its first arguments are {}", first.join(", "));
    }
    Ok(names.iter().map(String::as_str).zip(facts).collect())
}

fn in_order<T>(inferred: Inferred<T>) -> impl Iterator<Item = T> {
    inferred.arguments.into_iter().chain(inferred.outputs).chain(inferred.auxiliary)
}

fn describe_node(node: &Node) -> String {
    let attributes = node.attributes().iter().map(|(key, value)| format!("{key}={value}"));
    let arguments: Vec<_> = node.inputs().iter().map(Entry::name).chain(attributes).collect();
    let operator = node.operation().map_or("Variable", Operation::name);
    format!("{} = {operator}({})\n", node.name(), arguments.join(", "))
}
