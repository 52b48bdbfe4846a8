//! The table of all operators.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::ops::{custom, detection, image, linalg, nn, numpy, optimizer, random, sparse, tensor};
use super::{Attribute, Attributes, Settings, is_annotation};
use crate::Result;
use crate::ops::Operator;

type Family = fn(&mut Registry);

const FAMILIES: [(&str, Family); 10] = [
    ("tensor", tensor::declare),
    ("nn", nn::declare),
    ("detection", detection::declare),
    ("image", image::declare),
    ("linalg", linalg::declare),
    ("random", random::declare),
    ("sparse", sparse::declare),
    (optimizer::FAMILY, optimizer::declare),
    (numpy::FAMILY, numpy::declare),
    ("custom", custom::declare),
];

static DECLARATIONS: LazyLock<Vec<Declaration>> = LazyLock::new(|| {
    let mut registry = Registry { declarations: Vec::new(), family: "" };
    for (family, declare) in FAMILIES {
        registry.family = family;
        declare(&mut registry);
    }
    registry.declarations
});

static BY_NAME: LazyLock<HashMap<&'static str, &'static Declaration>> = LazyLock::new(|| {
    declarations()
        .iter()
        .flat_map(|declaration| declaration.names().map(move |name| (name, declaration)))
        .collect()
});

pub fn declarations() -> &'static [Declaration] {
    &DECLARATIONS
}

/// Looks an operator up by its name or an alias.
pub fn find(name: &str) -> Option<&'static Declaration> {
    BY_NAME.get(name).copied()
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Arity {
    Required,
    Optional,
    List,
}

#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub name: &'static str,
    pub arity: Arity,
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Input(Input),
    Attribute(Attribute),
}

type Constructor = Arc<dyn Fn(&Settings<'_>) -> Result<Box<dyn Operator>> + Send + Sync>;

#[derive(Clone)]
pub struct Declaration {
    pub name: &'static str,
    pub aliases: Vec<&'static str>,
    pub family: &'static str,
    /// One sentence, for the docs.
    pub summary: &'static str,
    pub inputs: Vec<Input>,
    pub attributes: &'static [Attribute],
    /// Inputs that a checkpoint stores under `aux:`.
    pub auxiliary: &'static [&'static str],
    unlisted: &'static [&'static str],
    inputs_before_attributes: usize,
    pub(super) construct: Constructor,
}

impl Declaration {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    /// The parameters of the typed JVM functions, in order.
    pub fn arguments(&self) -> Vec<Argument> {
        let mut arguments: Vec<_> = self.inputs.iter().copied().map(Argument::Input).collect();
        let at = self.inputs_before_attributes.min(arguments.len());
        arguments.splice(at..at, self.attributes.iter().copied().map(Argument::Attribute));
        arguments.retain(
            |(Argument::Input(Input { name, .. }) | Argument::Attribute(Attribute { name, .. }))| {
                !self.unlisted.contains(name)
            },
        );
        arguments
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute.name == name)
            || (self.is_custom() && !is_annotation(name))
    }

    /// Whether the program decides its inputs and attributes, so that it has no typed functions.
    pub fn is_custom(&self) -> bool {
        self.name == custom::NAME
    }

    /// Whether it follows NumPy's shape rules whatever the caller's mode.
    pub fn has_numpy_shapes(&self) -> bool {
        self.family == numpy::FAMILY
    }

    pub fn takes_list(&self) -> bool {
        self.inputs.iter().any(|input| input.arity == Arity::List)
    }
}

pub struct Registry {
    declarations: Vec<Declaration>,
    family: &'static str,
}

impl Registry {
    /// Starts a declaration whose one input is `data`.
    pub fn declare(&mut self, name: &'static str, summary: &'static str) -> Draft<'_> {
        let declaration = Declaration {
            name,
            aliases: Vec::new(),
            family: self.family,
            summary,
            inputs: vec![Input { name: "data", arity: Arity::Required }],
            attributes: &[],
            auxiliary: &[],
            unlisted: &[],
            inputs_before_attributes: usize::MAX,
            construct: Arc::new(|_| unreachable!("a draft is not in the table")),
        };
        Draft { registry: self, declaration }
    }

    /// Declares an operator of this family that computes what an earlier one does.
    pub(super) fn declare_like(&mut self, name: &'static str, original: &str) {
        let original = self.declared(original).clone();
        self.declarations.push(Declaration { name, aliases: Vec::new(), family: self.family, ..original });
    }

    pub(super) fn declared(&mut self, name: &str) -> &mut Declaration {
        let found = self.declarations.iter_mut().find(|declaration| declaration.name == name);
        found.unwrap_or_else(|| panic!("{name} is not declared yet"))
    }
}

#[must_use = "a declaration enters the table through `build` or `plain`"]
pub struct Draft<'a> {
    registry: &'a mut Registry,
    declaration: Declaration,
}

impl Draft<'_> {
    pub fn aliases(mut self, aliases: &[&'static str]) -> Self {
        self.declaration.aliases.extend(aliases);
        self
    }

    /// Names the inputs: `bias?` is optional, and `data[]` is a list.
    pub fn inputs(mut self, names: &[&'static str]) -> Self {
        let input = |&name: &&'static str| match (name.strip_suffix('?'), name.strip_suffix("[]")) {
            (Some(name), _) => Input { name, arity: Arity::Optional },
            (_, Some(name)) => Input { name, arity: Arity::List },
            _ => Input { name, arity: Arity::Required },
        };
        self.declaration.inputs = names.iter().map(input).collect();
        self
    }

    pub fn auxiliary(mut self, inputs: &'static [&'static str]) -> Self {
        self.declaration.auxiliary = inputs;
        self
    }

    /// Inputs and attributes that are accepted, but that 1.9.1's typed functions do not have.
    pub fn unlisted(mut self, names: &'static [&'static str]) -> Self {
        self.declaration.unlisted = names;
        self
    }

    /// For the few typed functions in which the attributes come before some of the inputs.
    pub fn attributes_after(mut self, inputs: usize) -> Self {
        self.declaration.inputs_before_attributes = inputs;
        self
    }

    /// Ends the declaration of an operator that is made from attributes `A`, or from `()` for none.
    pub fn build<A: Attributes, O: Operator>(
        self,
        construct: impl Fn(A) -> Result<O> + Send + Sync + 'static,
    ) {
        self.enter(A::DECLARED, Arc::new(move |settings| Ok(Box::new(construct(A::read(settings)?)?))));
    }

    /// Ends the declaration of an operator that is its own struct of attributes.
    pub fn plain<O: Attributes + Operator>(self) {
        self.build(Ok::<O, _>);
    }

    fn enter(self, attributes: &'static [Attribute], construct: Constructor) {
        self.registry.declarations.push(Declaration { attributes, construct, ..self.declaration });
    }
}
