//! Immutable graphs, as users compose them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::Operation;
use crate::Result;
use crate::memory::Charge;
use crate::ops::InputUse;
use crate::tensor::ShapeMode;

pub type AttributeMap = BTreeMap<String, String>;

/// Some outputs of a graph. Symbols share their nodes, so composing them copies nothing.
#[derive(Clone, Default)]
pub struct Symbol {
    outputs: Vec<Entry>,
    _charge: Charge,
}

/// One output of a node.
#[derive(Clone)]
pub struct Entry {
    pub node: Arc<Node>,
    pub index: usize,
}

/// A variable, or an operator applied to earlier nodes.
pub struct Node {
    name: Arc<str>,
    operation: Option<Operation>,
    /// The operator's settings and the user's annotations.
    attributes: Arc<AttributeMap>,
    inputs: Vec<Entry>,
    /// Whether its file, its operator or one of its inputs calls for NumPy's shape rules.
    has_numpy_shapes: bool,
    _charge: Charge,
}

/// The inputs given to an operator. Those left out become variables named `NODE_INPUT`.
pub enum Inputs<'a> {
    Positional(&'a [&'a Symbol]),
    Named(&'a [(&'a str, &'a Symbol)]),
}

impl Node {
    fn new(
        name: Arc<str>,
        operation: Option<Operation>,
        attributes: Arc<AttributeMap>,
        inputs: Vec<Entry>,
    ) -> Arc<Self> {
        const ARC_COUNTS: usize = 2 * size_of::<usize>();
        // A node of a B-tree has room for 11 pairs, and holds at least 5.
        const TREE_NODE: usize = 11 * size_of::<(String, String)>() + 16;
        let operator = operation.as_ref().map(|operation| size_of_val(&**operation));
        let shared = [size_of::<Self>(), name.len(), size_of::<AttributeMap>()].into_iter().chain(operator);
        let tree_nodes = if attributes.len() <= 11 { attributes.len().min(1) } else { attributes.len() / 4 };
        let sizes = (shared.map(|size| size + ARC_COUNTS))
            .chain([inputs.capacity() * size_of::<Entry>()])
            .chain(std::iter::repeat_n(TREE_NODE, tree_nodes))
            .chain(attributes.iter().flat_map(|(key, value)| [key.capacity(), value.capacity()]));
        let _charge = Charge::for_allocations(sizes);
        let has_numpy_shapes =
            operation.as_ref().is_some_and(|operation| operation.declaration().has_numpy_shapes())
                || inputs.iter().any(|input| input.node.has_numpy_shapes);
        Arc::new(Self { name, operation, attributes, inputs, has_numpy_shapes, _charge })
    }

    /// Has a node that is not shared yet follow NumPy's shape rules, if `is_stated`.
    pub(super) fn with_numpy_shapes(mut self: Arc<Self>, is_stated: bool) -> Arc<Self> {
        Arc::get_mut(&mut self).expect("the node is new").has_numpy_shapes |= is_stated;
        self
    }

    /// The rules by which its shapes are read, for a caller in `mode`.
    pub(super) fn shape_mode(&self, mode: ShapeMode) -> ShapeMode {
        if self.has_numpy_shapes { ShapeMode::NumPy } else { mode }
    }

    pub(super) fn variable(name: &str, attributes: AttributeMap) -> Entry {
        Entry { node: Self::new(name.into(), None, attributes.into(), Vec::new()), index: 0 }
    }

    /// `inputs` has a place for each input of `operation`.
    pub(super) fn operator(
        name: &str,
        operation: Operation,
        mut attributes: AttributeMap,
        inputs: Vec<Option<Entry>>,
    ) -> Arc<Self> {
        // MXNet needs a list's length spelled out, unless `num_outputs` gives it.
        if operation.declaration().takes_list() && !operation.declaration().has_attribute("num_outputs") {
            attributes.entry("num_args".to_owned()).or_insert_with(|| inputs.len().to_string());
        }
        let created =
            |index| Self::variable(&format!("{name}_{}", operation.input_name(index)), AttributeMap::new());
        let inputs = inputs
            .into_iter()
            .enumerate()
            .map(|(index, input)| input.unwrap_or_else(|| created(index)))
            .collect();
        Self::new(name.into(), Some(operation), attributes.into(), inputs)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// `None` for a variable.
    pub fn operation(&self) -> Option<&Operation> {
        self.operation.as_ref()
    }

    pub fn attributes(&self) -> &Arc<AttributeMap> {
        &self.attributes
    }

    /// Files spell an annotation such as `lr_mult` as `__lr_mult__`; either is found.
    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).or_else(|| self.attributes.get(&format!("__{key}__"))).map(String::as_str)
    }

    pub fn inputs(&self) -> &[Entry] {
        &self.inputs
    }

    /// The inputs without the training labels.
    pub(super) fn needed_inputs(&self) -> &[Entry] {
        let is_label =
            |index| self.operation().is_some_and(|operation| operation.input_use(index) == InputUse::Label);
        &self.inputs[..(0..self.inputs.len()).position(is_label).unwrap_or(self.inputs.len())]
    }

    pub(super) fn output_count(&self) -> usize {
        self.operation().map_or(1, |operation| operation.output_count())
    }

    /// What tells this node from all others that are alive.
    pub(super) fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn entries(self: &Arc<Self>) -> impl Iterator<Item = Entry> {
        (0..self.output_count()).map(|index| Entry { node: self.clone(), index })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(entry) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(entry.node) {
                orphans.append(&mut node.inputs);
            }
        }
    }
}

impl Entry {
    pub fn name(&self) -> String {
        match self.node.operation() {
            Some(operation) => format!("{}_{}", self.node.name, operation.output_name(self.index)),
            None => self.node.name.to_string(),
        }
    }
}

impl FromIterator<Entry> for Symbol {
    fn from_iter<I: IntoIterator<Item = Entry>>(outputs: I) -> Self {
        let outputs = Vec::from_iter(outputs);
        let _charge = Charge::for_allocations([size_of::<Self>(), outputs.capacity() * size_of::<Entry>()]);
        Self { outputs, _charge }
    }
}

impl Symbol {
    pub fn variable(name: &str, annotations: AttributeMap) -> Self {
        Self::from_iter([Node::variable(name, annotations)])
    }

    pub fn apply(
        operator: &str,
        name: &str,
        settings: AttributeMap,
        annotations: AttributeMap,
        inputs: Inputs<'_>,
    ) -> Result<Self> {
        let given = match inputs {
            Inputs::Positional(symbols) => symbols.len(),
            Inputs::Named(symbols) => symbols.len(),
        };
        let pairs: Vec<_> = settings.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let operation = Operation::new(operator, &pairs, given)?;
        let inputs = place_inputs(&operation, inputs, given).map_err(|error| error.within(operator))?;
        if let Some(key) = annotations.keys().find(|key| operation.declaration().has_attribute(key)) {
            bail!("{operator}: {key} is a setting of the operator, so it cannot be an annotation");
        }
        let attributes = annotations.into_iter().chain(settings).collect();
        Ok(Node::operator(name, operation, attributes, inputs).entries().collect())
    }

    pub fn group<'a>(symbols: impl IntoIterator<Item = &'a Self>) -> Self {
        symbols.into_iter().flat_map(|symbol| symbol.outputs.iter().cloned()).collect()
    }

    pub fn outputs(&self) -> &[Entry] {
        &self.outputs
    }

    /// The rules by which it runs, for a caller in `mode`. A graph that was made in NumPy mode stays in it.
    pub(super) fn shape_mode(&self, mode: ShapeMode) -> ShapeMode {
        self.outputs.iter().fold(mode, |mode, output| output.node.shape_mode(mode))
    }

    pub fn output(&self, index: usize) -> Result<Self> {
        let count = self.outputs.len();
        ensure!(index < count, "there is no output {index}: the symbol has {count}");
        Ok(Self::from_iter([self.outputs[index].clone()]))
    }

    /// The node that gives all outputs, unless this is a group.
    pub fn head(&self) -> Option<&Arc<Node>> {
        let first = &self.outputs.first()?.node;
        self.outputs.iter().all(|output| Arc::ptr_eq(&output.node, first)).then_some(first)
    }

    /// Every output of every node.
    pub fn internals(&self) -> Self {
        self.nodes().into_iter().flat_map(Node::entries).collect()
    }

    /// All nodes, each after its inputs, in MXNet's order.
    pub fn nodes(&self) -> Vec<&Arc<Node>> {
        self.nodes_through(Node::inputs)
    }

    pub(super) fn nodes_through(&self, inputs_of: fn(&Node) -> &[Entry]) -> Vec<&Arc<Node>> {
        let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
        let mut path: Vec<(Option<&Arc<Node>>, std::slice::Iter<Entry>)> = vec![(None, self.outputs.iter())];
        while let Some((node, pending)) = path.last_mut() {
            match pending.next() {
                Some(input) if seen.insert(input.node.identity()) => {
                    path.push((Some(&input.node), inputs_of(&input.node).iter()));
                }
                Some(_) => {}
                None => {
                    ordered.extend(*node);
                    path.pop();
                }
            }
        }
        ordered
    }

    /// The variables, as `(arguments, auxiliary states)`.
    pub fn variables(&self) -> (Vec<&Arc<Node>>, Vec<&Arc<Node>>) {
        let nodes = self.nodes();
        let mut auxiliary = HashSet::new();
        for node in &nodes {
            let Some(operation) = node.operation() else { continue };
            let is_state = |index: &usize| operation.is_state(*index);
            auxiliary.extend(
                (0..node.inputs.len()).filter(is_state).map(|index| node.inputs[index].node.identity()),
            );
        }
        nodes
            .into_iter()
            .filter(|node| node.operation.is_none())
            .partition(|node| !auxiliary.contains(&node.identity()))
    }

    /// The variables that the outputs depend on: all but the training labels.
    pub fn needed_variables(&self) -> Vec<&Arc<Node>> {
        self.nodes_through(Node::needed_inputs).into_iter().filter(|node| node.operation.is_none()).collect()
    }

    /// A copy in which the named variables are other symbols, and the head may have a new name.
    pub fn substitute(&self, head_name: Option<&str>, replacements: &[(&str, &Self)]) -> Result<Self> {
        let nodes = self.nodes();
        let mut replaced: HashMap<usize, Entry> = HashMap::new();
        for (name, symbol) in replacements {
            let mut variables =
                nodes.iter().filter(|node| node.operation.is_none() && &*node.name == *name).peekable();
            ensure!(variables.peek().is_some(), "the symbol has no variable named '{name}'");
            let replacement = symbol.only_output()?;
            replaced.extend(variables.map(|variable| (variable.identity(), replacement.clone())));
        }
        let current =
            |replaced: &HashMap<usize, Entry>, entry: &Entry| match replaced.get(&entry.node.identity()) {
                Some(first) => Entry { node: first.node.clone(), index: first.index + entry.index },
                None => entry.clone(),
            };
        let head = self.head().map(|head| head.identity());
        for node in nodes.into_iter().filter(|node| node.operation.is_some()) {
            let name = head_name
                .filter(|_| head == Some(node.identity()))
                .map_or_else(|| node.name.clone(), Arc::from);
            let inputs = node.inputs.iter().map(|input| current(&replaced, input)).collect();
            let copy = Node::new(name, node.operation.clone(), node.attributes.clone(), inputs)
                .with_numpy_shapes(node.has_numpy_shapes);
            replaced.insert(node.identity(), Entry { node: copy, index: 0 });
        }
        Ok(self.outputs.iter().map(|output| current(&replaced, output)).collect())
    }

    fn only_output(&self) -> Result<Entry> {
        match &self.outputs[..] {
            [output] => Ok(output.clone()),
            outputs => bail!("an input must have one output, not {}", outputs.len()),
        }
    }
}

fn place_inputs(operation: &Operation, inputs: Inputs<'_>, given: usize) -> Result<Vec<Option<Entry>>> {
    const MAX_CREATED_INPUTS: usize = 1 << 16;
    let count = operation.input_count();
    ensure!(
        (given..=given + MAX_CREATED_INPUTS).contains(&count),
        "the operator takes {count} inputs, not {given}"
    );
    operation.check_input_count(count)?;
    let mut places = vec![None; count];
    match inputs {
        Inputs::Positional(symbols) => {
            for (place, symbol) in places.iter_mut().zip(symbols) {
                *place = Some(symbol.only_output()?);
            }
        }
        Inputs::Named(symbols) => {
            let names: Vec<_> = (0..count).map(|index| operation.input_name(index)).collect();
            for (name, symbol) in symbols {
                let Some(index) = names.iter().position(|known| known == name) else {
                    bail!("there is no input named '{name}'; the operator takes [{}]", names.join(", "));
                };
                places[index] = Some(symbol.only_output()?);
            }
        }
    }
    Ok(places)
}
