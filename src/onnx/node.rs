//! A node as an operator's declaration reads it, and its inputs as the lowering gets them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::proto::{self, kind};
use super::storage::Storage;
use super::{Declaration, Port, elements};
use crate::Result;
use crate::graph::Graph;
use crate::ops::{Builder, Composite, Op, Operator, ValueId, ValueIds};
use crate::tensor::{DType, Tensor};

/// The most items in an input that lists axes, extents or the like.
const MAX_LIST_LEN: usize = 1 << 16;

pub type Attributes<'a> = BTreeMap<&'a str, &'a proto::Attribute>;

/// What a node stands for.
pub enum Lowering {
    Constant(Tensor),
    /// Its one input, as it is.
    Input,
    /// It takes the inputs that are given, and gives the outputs that are named.
    Step(Op),
}

pub struct Subgraph {
    /// Its inputs are those of `inputs`, and then [`Inputs::captured`].
    pub graph: Graph,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

pub struct Node<'a> {
    stored: &'a proto::Node,
    opset: i64,
    given: Vec<bool>,
    attributes: Attributes<'a>,
    unread: BTreeSet<&'a str>,
    bodies: HashMap<&'a str, Subgraph>,
    storage: &'a Storage<'a>,
}

impl<'a> Node<'a> {
    pub(super) fn new(
        stored: &'a proto::Node,
        opset: i64,
        given: Vec<bool>,
        attributes: Attributes<'a>,
        bodies: HashMap<&'a str, Subgraph>,
        storage: &'a Storage<'a>,
    ) -> Self {
        // ONNX leaves names with two leading underscores to tools.
        let unread = attributes.keys().copied().filter(|name| !name.starts_with("__")).collect();
        Self { stored, opset, given: trimmed(given), attributes, unread, bodies, storage }
    }

    pub(super) fn read(mut self, declaration: &Declaration) -> Result<Lowering> {
        let (fewest, most) = (*declaration.inputs.start(), *declaration.inputs.end());
        if let Some(missing) = (0..fewest).find(|&index| !self.has_input(index)) {
            bail!("it needs {fewest} inputs, and input {missing} is missing");
        }
        ensure!(self.input_count() <= most, "it has {} inputs, and takes at most {most}", self.input_count());
        let named = self.stored.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        ensure!(named > 0, "it has no outputs");
        ensure!(
            named <= declaration.outputs,
            "it has {named} outputs, and gives at most {}",
            declaration.outputs
        );
        let lowering = (declaration.read)(&mut self)?;
        let unread = Vec::from_iter(self.unread);
        ensure!(
            unread.is_empty(),
            "these attributes are not supported in opset {}: {}",
            self.opset,
            unread.join(", ")
        );
        Ok(lowering)
    }

    /// The version of the operator's domain.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// Up to the last that is given.
    pub fn input_count(&self) -> usize {
        self.given.len()
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.given.get(index) == Some(&true)
    }

    /// With those that are left unnamed.
    pub fn output_count(&self) -> usize {
        self.stored.outputs.len()
    }

    pub fn wants_output(&self, index: usize) -> bool {
        self.stored.outputs.get(index).is_some_and(|name| !name.is_empty())
    }

    pub fn get<T: Attribute>(&mut self, name: &str) -> Result<Option<T>> {
        self.unread.remove(name);
        let value = self.attributes.get(name).map(|stored| T::read(Stored(stored, self.storage)));
        value.transpose().map_err(|error| error.within(format_args!("attribute {name}")))
    }

    pub fn or<T: Attribute>(&mut self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub fn required<T: Attribute>(&mut self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| failure!("the attribute {name} is missing"))
    }

    /// What a text attribute stands for.
    pub fn choice<T: Clone>(&mut self, name: &str, default: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.or(name, default.to_owned())?;
        let names = || Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|(_, meaning)| meaning.clone());
        chosen.ok_or_else(|| failure!("{name} is '{text}', but must be one of {}", names()))
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(&mut self, names: &[&str]) {
        self.unread.retain(|name| !names.contains(name));
    }

    /// A list that is the attribute `name` before the opset `since`, and from then on an input.
    pub fn integers(&mut self, name: &str, input: usize, since: i64) -> Result<Integers> {
        if self.opset >= since {
            return Ok(Integers::Input(input));
        }
        ensure!(!self.has_input(input), "{name} is an attribute before opset {since}, and no input");
        Ok(Integers::Attribute(self.get(name)?))
    }

    pub fn body(&mut self, name: &str) -> Result<Subgraph> {
        self.unread.remove(name);
        self.bodies.remove(name).ok_or_else(|| failure!("the subgraph {name} is missing"))
    }

    /// The node is just this operator, on the inputs that are given.
    pub fn is(&self, operator: impl Operator) -> Result<Lowering> {
        let operator: Op = Arc::new(operator);
        self.lower_all(move |builder, inputs| builder.emit_all(operator.clone(), &inputs.all()))
    }

    pub fn lower(
        &self,
        lowering: impl Fn(&mut dyn Builder, &Inputs) -> Result<ValueId> + Send + Sync + 'static,
    ) -> Result<Lowering> {
        self.lower_all(move |builder, inputs| Ok(smallvec![lowering(builder, inputs)?]))
    }

    /// `lowering` gives the outputs by position, at least up to the last that is wanted.
    pub fn lower_all(
        &self,
        lowering: impl Fn(&mut dyn Builder, &Inputs) -> Result<ValueIds> + Send + Sync + 'static,
    ) -> Result<Lowering> {
        Ok(self.by_position(Box::new(lowering)))
    }

    /// The node as the operator `other`, which has its attributes and outputs. That one's inputs stem from the inputs
    /// `sources`, each of which goes through `convert`.
    pub fn delegate(
        &mut self,
        other: &Declaration,
        sources: &'static [usize],
        convert: fn(&mut dyn Builder, &Inputs, usize) -> Result<ValueId>,
    ) -> Result<Lowering> {
        let theirs = trimmed(sources.iter().map(|&source| self.has_input(source)).collect());
        let ours = std::mem::replace(&mut self.given, theirs);
        let Lowering::Step(operator) = (other.read)(self)? else { bail!("{} computes nothing", other.name) };
        Ok(Lowering::Step(Arc::new(Composite::new(operator.output_count(), move |builder, values| {
            let inputs = Inputs::new(&ours, values);
            let given = sources.iter().filter(|&&source| inputs.get(source).is_some());
            let converted =
                given.map(|&source| convert(builder, &inputs, source)).collect::<Result<ValueIds>>()?;
            builder.emit_all(operator.clone(), &converted)
        }))))
    }

    fn by_position(&self, lowering: Box<ByPosition>) -> Lowering {
        let wanted = Vec::from_iter((0..self.output_count()).filter(|&index| self.wants_output(index)));
        let given = self.given.clone();
        Lowering::Step(Arc::new(Composite::new(wanted.len(), move |builder, values| {
            let outputs = lowering(builder, &Inputs::new(&given, values))?;
            let output = |&index: &usize| {
                outputs.get(index).copied().ok_or_else(|| failure!("it has no output {index}"))
            };
            wanted.iter().map(output).collect()
        })))
    }
}

/// Up to the last input that is given.
fn trimmed(mut given: Vec<bool>) -> Vec<bool> {
    while given.pop_if(|is_given| !*is_given).is_some() {}
    given
}

type ByPosition = dyn Fn(&mut dyn Builder, &Inputs) -> Result<ValueIds> + Send + Sync;

/// A node's inputs by position. Indexing is for those that the declaration requires.
pub struct Inputs {
    listed: SmallVec<[Option<ValueId>; 4]>,
    /// What the node's bodies read of the enclosing graphs.
    pub captured: ValueIds,
}

impl Index<usize> for Inputs {
    type Output = ValueId;

    fn index(&self, index: usize) -> &ValueId {
        self.listed[index].as_ref().expect("required inputs are checked on opening")
    }
}

impl Inputs {
    fn new(given: &[bool], values: &[ValueId]) -> Self {
        let mut values = values.iter().copied();
        let listed = given.iter().map(|&is_given| is_given.then(|| values.next()).flatten()).collect();
        Self { listed, captured: values.collect() }
    }

    pub fn get(&self, index: usize) -> Option<ValueId> {
        *self.listed.get(index)?
    }

    /// One that is needed, though it follows an optional one.
    pub fn required(&self, index: usize) -> Result<ValueId> {
        self.get(index).ok_or_else(|| failure!("input {index} is missing"))
    }

    /// Those that are given.
    pub fn all(&self) -> ValueIds {
        self.listed.iter().flatten().copied().collect()
    }

    /// The elements of an input that lists axes, extents or the like.
    pub fn integers(&self, builder: &dyn Builder, index: usize) -> Result<Option<Vec<i64>>> {
        let Some(id) = self.get(index) else { return Ok(None) };
        let list = builder.value(id)?;
        ensure!(
            !list.dtype().is_float() && list.spec().count() <= MAX_LIST_LEN,
            "input {index} must be at most {MAX_LIST_LEN} integers, but is {}",
            list.spec()
        );
        Ok(Some(list.to_block::<i64>()?.to_vec()))
    }

    /// The one element of an input.
    pub fn number(&self, builder: &dyn Builder, index: usize) -> Result<Option<f64>> {
        let Some(id) = self.get(index) else { return Ok(None) };
        let number = builder.value(id)?;
        ensure!(number.spec().count() == 1, "input {index} must be one number, but is {}", number.spec());
        Ok(Some(number.to_block::<f64>()?[0]))
    }
}

/// See [`Node::integers`].
pub enum Integers {
    Attribute(Option<Vec<i64>>),
    Input(usize),
}

impl Integers {
    pub fn get(&self, builder: &dyn Builder, inputs: &Inputs) -> Result<Option<Vec<i64>>> {
        match self {
            Self::Attribute(list) => Ok(list.clone()),
            Self::Input(index) => inputs.integers(builder, *index),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Stored<'a>(&'a proto::Attribute, &'a Storage<'a>);

impl<'a> Stored<'a> {
    fn of_kind(self, kind: i32, description: &str) -> Result<&'a proto::Attribute> {
        ensure!(self.0.kind == kind, "it must be {description}");
        Ok(self.0)
    }
}

/// A type as which an attribute can be read.
pub trait Attribute: Sized {
    fn read(stored: Stored<'_>) -> Result<Self>;
}

macro_rules! attributes {
    ($($type:ty: |$stored:ident| $read:expr;)+) => {$(
        impl Attribute for $type {
            fn read($stored: Stored<'_>) -> Result<Self> {
                $read
            }
        }
    )+};
}

attributes! {
    i64: |stored| Ok(stored.of_kind(kind::INTEGER, "an integer")?.integer);
    i32: |stored| narrowed(i64::read(stored)?);
    usize: |stored| narrowed(i64::read(stored)?);
    bool: |stored| Ok(i64::read(stored)? != 0);
    DType: |stored| elements::dtype(i64::read(stored)?);
    f32: |stored| Ok(stored.of_kind(kind::FLOAT, "a float")?.float);
    f64: |stored| f32::read(stored).map(f64::from);
    String: |stored| Ok(text(&stored.of_kind(kind::TEXT, "a string")?.text));
    Vec<i64>: |stored| Ok(stored.of_kind(kind::INTEGERS, "a list of integers")?.integers.clone());
    Vec<i32>: |stored| Vec::<i64>::read(stored)?.into_iter().map(narrowed).collect();
    Vec<usize>: |stored| Vec::<i64>::read(stored)?.into_iter().map(narrowed).collect();
    Vec<f32>: |stored| Ok(stored.of_kind(kind::FLOATS, "a list of floats")?.floats.clone());
    Vec<String>: |stored| Ok(stored.of_kind(kind::TEXTS, "a list of strings")?.texts.iter().map(|item| text(item)).collect());
    Tensor: |stored| match (&stored.0.tensor, &stored.0.sparse_tensor) {
        (Some(dense), _) => stored.1.tensor(dense),
        (_, Some(sparse)) => stored.1.sparse_tensor(sparse),
        _ => bail!("it must be a tensor"),
    };
}

fn narrowed<T: TryFrom<i64>>(number: i64) -> Result<T> {
    T::try_from(number).map_err(|_| failure!("{number} is out of range"))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
