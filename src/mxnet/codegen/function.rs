//! An operator under one of its names, as both languages see it.

use remx::mxnet::{Argument, Arity, AttributeKind, Declaration, declarations};

pub struct Function {
    pub name: &'static str,
    pub declaration: &'static Declaration,
}

impl Function {
    /// One function for each name that `wanted` accepts, in alphabetical order.
    pub fn all(wanted: impl Fn(&str) -> bool) -> Vec<Self> {
        let mut functions: Vec<_> = declarations()
            .iter()
            .flat_map(|declaration| declaration.names().map(move |name| Self { name, declaration }))
            .filter(|function| wanted(function.name))
            .collect();
        functions.sort_by_key(|function| function.name);
        functions
    }

    /// The functions whose names do not start with an underscore.
    pub fn plain() -> Vec<Self> {
        Self::all(|name| !name.starts_with('_'))
    }

    /// Those of the plain ones whose arguments are declared.
    pub fn typed() -> Vec<Self> {
        Self::plain().into_iter().filter(|function| !function.declaration.is_custom()).collect()
    }

    /// The summary as a doc comment. Comments nest in Scala, so neither delimiter may occur inside.
    pub fn doc(&self) -> String {
        format!("/** {} */", self.declaration.summary.replace("*/", "* /").replace("/*", "/ *"))
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        self.declaration.arguments().into_iter().map(Parameter::from).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Input,
    InputList,
    Attribute(AttributeKind),
}

#[derive(Clone, Copy)]
pub struct Parameter {
    /// The engine's name for it.
    pub key: &'static str,
    /// Its name in Scala and Java.
    pub name: &'static str,
    pub kind: Kind,
    pub is_optional: bool,
}

impl Parameter {
    pub fn is_optional_attribute(&self) -> bool {
        self.is_optional && matches!(self.kind, Kind::Attribute(_))
    }

    /// The key as the array dispatchers take it: a `?` marks an input that some attributes make superfluous.
    pub fn marked_key(&self) -> String {
        format!("\"{}{}\"", self.key, if self.is_optional && self.kind == Kind::Input { "?" } else { "" })
    }
}

impl From<Argument> for Parameter {
    fn from(argument: Argument) -> Self {
        let (key, kind, is_optional) = match argument {
            Argument::Input(input) if input.arity == Arity::List => (input.name, Kind::InputList, false),
            Argument::Input(input) => (input.name, Kind::Input, input.arity == Arity::Optional),
            Argument::Attribute(attribute) => {
                (attribute.name, Kind::Attribute(attribute.kind), attribute.default.is_some())
            }
        };
        let name = match key {
            "var" => "vari",
            "type" => "typeOf",
            other => other,
        };
        Self { key, name, kind, is_optional }
    }
}

pub fn comma_separated(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
