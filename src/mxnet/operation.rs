//! An operator together with its declaration, and the checks that all operators share.

use std::ops::Deref;

use super::ops::custom::Custom;
use super::{Arity, Declaration, Settings, find};
use crate::Result;
use crate::ops::{Op, Operator};

const MAX_OUTPUTS: usize = 1 << 16;

/// Whether a key is a note on a graph's node, which never reaches the operator.
pub fn is_annotation(key: &str) -> bool {
    const HINTS: [&str; 5] = ["ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage"];
    (key.starts_with("__") && key.ends_with("__"))
        || HINTS.iter().any(|hint| key.starts_with(hint) || key.ends_with(hint))
}

/// An operator with its attributes, ready for any number of calls.
#[derive(Clone)]
pub struct Operation {
    declaration: &'static Declaration,
    operator: Op,
    /// The length of the list of inputs, for an operator that takes one.
    list_len: Option<usize>,
}

impl Operation {
    /// `input_count` stands in for a `num_args` that was left out.
    pub fn new(name: &str, settings: &Settings<'_>, input_count: usize) -> Result<Self> {
        let declaration = find(name).ok_or_else(|| failure!("there is no operator named '{name}'"))?;
        Self::construct(declaration, settings, input_count).map_err(|error| error.within(name))
    }

    fn construct(
        declaration: &'static Declaration,
        settings: &Settings<'_>,
        input_count: usize,
    ) -> Result<Self> {
        let takes_list = declaration.takes_list();
        let is_known =
            |key| declaration.has_attribute(key) || is_annotation(key) || (takes_list && key == "num_args");
        if let Some((key, value)) = settings.iter().find(|(key, _)| !is_known(key)) {
            let known: Vec<_> = declaration.attributes.iter().map(|attribute| attribute.name).collect();
            bail!("unknown attribute {key}='{value}'; the operator takes [{}]", known.join(", "));
        }
        let operator: Op = if takes_list {
            let count = input_count.to_string();
            (declaration.construct)(&[&[("num_args", count.as_str())], settings].concat())?.into()
        } else {
            (declaration.construct)(settings)?.into()
        };
        let outputs = operator.output_count();
        ensure!(outputs <= MAX_OUTPUTS, "{outputs} outputs are more than the limit of {MAX_OUTPUTS}");
        let stated_len =
            settings.iter().find(|(key, _)| *key == "num_args").and_then(|(_, text)| text.parse().ok());
        Ok(Self { declaration, operator, list_len: takes_list.then(|| stated_len.unwrap_or(input_count)) })
    }

    pub fn declaration(&self) -> &'static Declaration {
        self.declaration
    }

    pub fn name(&self) -> &'static str {
        self.declaration.name
    }

    pub(crate) fn operator(&self) -> &Op {
        &self.operator
    }

    /// How many inputs a call takes, with these attributes.
    pub fn input_count(&self) -> usize {
        if let Some(custom) = self.custom() {
            return custom.all_input_names().count();
        }
        let required =
            || self.declaration.inputs.iter().filter(|input| input.arity == Arity::Required).count();
        self.input_names().map(<[_]>::len).or(self.list_len).unwrap_or_else(required)
    }

    pub fn input_name(&self, index: usize) -> String {
        if let Some(name) = self.custom().and_then(|custom| custom.all_input_names().nth(index)) {
            return name.clone();
        }
        match self.input_names() {
            Some(names) => names[index].to_owned(),
            None if self.list_len.is_some() => format!("arg{index}"),
            None => self.declaration.inputs[index].name.to_owned(),
        }
    }

    /// Whether an input is an auxiliary state.
    pub(super) fn is_state(&self, index: usize) -> bool {
        let names = self.declaration.auxiliary;
        (!names.is_empty() && names.contains(&&*self.input_name(index)))
            || self.custom().is_some_and(|custom| index >= custom.argument_count())
    }

    pub(super) fn custom(&self) -> Option<&Custom> {
        self.operator.downcast()
    }

    pub(crate) fn check_input_count(&self, given: usize) -> Result<()> {
        let needed = self.input_count();
        ensure!(given == needed, "the operator takes {needed} inputs, not {given}");
        ensure!(given > 0 || self.list_len.is_none(), "the operator takes at least one input");
        Ok(())
    }
}

impl Deref for Operation {
    type Target = dyn Operator;

    fn deref(&self) -> &Self::Target {
        &*self.operator
    }
}
