//! The declarations against MXNet's table of operators. Users' calls of the generated functions compile only if
//! names, order, types and optionality all agree.

use std::collections::BTreeSet;

use remx::mxnet::{Argument, Arity, AttributeKind, find};
use serde::Deserialize;

use crate::support::shared;

const GROUPS: [&str; 8] = ["tensor", "nn", "detection", "image", "linalg", "random", "sparse", "optimizer"];

#[derive(Deserialize)]
struct Recorded {
    name: String,
    group: String,
    aliases: Vec<String>,
    arguments: Vec<RecordedArgument>,
}

#[derive(Deserialize)]
struct RecordedArgument {
    name: String,
    r#type: String,
    required: bool,
}

impl RecordedArgument {
    fn describe(&self) -> String {
        let is = |prefix| self.r#type.starts_with(prefix);
        if is("NDArray") || is("Symbol") {
            return describe_input(&self.name, self.r#type.ends_with("[]"));
        }
        let kinds = [
            ("boolean", AttributeKind::Boolean),
            ("int", AttributeKind::Int),
            ("long", AttributeKind::Long),
            ("float", AttributeKind::Float),
            ("real_t", AttributeKind::Float),
            ("double", AttributeKind::Double),
            ("string", AttributeKind::Text),
            ("{", AttributeKind::Text),
            ("Shape", AttributeKind::Shape),
        ];
        let kind =
            kinds.into_iter().find(|(prefix, _)| is(prefix)).map_or(AttributeKind::Tuple, |(_, kind)| kind);
        describe_attribute(&self.name, kind, self.required)
    }
}

fn describe_input(name: &str, is_list: bool) -> String {
    format!("{name}{}", if is_list { "[]" } else { "" })
}

fn describe_attribute(name: &str, kind: AttributeKind, is_required: bool) -> String {
    format!("{name}: {kind:?}{}", if is_required { "" } else { "?" })
}

fn describe(argument: Argument) -> String {
    match argument {
        Argument::Input(input) => describe_input(input.name, input.arity == Arity::List),
        Argument::Attribute(attribute) => {
            describe_attribute(attribute.name, attribute.kind, attribute.default.is_none())
        }
    }
}

fn has_typed_function(name: &str) -> bool {
    !name.starts_with('_') || name.starts_with("_random_") || name.starts_with("_sample_")
}

fn difference(recorded: &Recorded) -> Option<String> {
    let Some(declaration) = find(&recorded.name) else { return Some("is not declared".to_owned()) };
    let names: BTreeSet<_> = recorded.aliases.iter().chain([&recorded.name]).map(String::as_str).collect();
    if let Some(name) =
        names.iter().find(|name| find(name).is_none_or(|found| found.name != declaration.name))
    {
        return Some(format!("lacks the alias {name}"));
    }
    let want: Vec<_> = recorded.arguments.iter().map(RecordedArgument::describe).collect();
    let got: Vec<_> = declaration.arguments().into_iter().map(describe).collect();
    if names.iter().any(|name| has_typed_function(name)) {
        return (got != want).then(|| format!("has ({}), want ({})", got.join(", "), want.join(", ")));
    }
    // An untyped call fills attributes by position, so there only their order counts.
    let attribute_names = |described: &[String]| -> Vec<String> {
        described.iter().filter_map(|each| Some(each.split_once(':')?.0.to_owned())).collect()
    };
    let (got, want) = (attribute_names(&got), attribute_names(&want));
    let is_callable = names.iter().any(|name| name.starts_with("_contrib_"));
    (is_callable && got != want).then(|| format!("has the attributes {got:?}, want {want:?}"))
}

#[test]
#[ignore = "needs ../shared"]
fn declarations_agree_with_mxnet() {
    let folder = shared("operators");
    let table: Vec<Recorded> =
        serde_json::from_slice(&std::fs::read(folder.join("operators.json")).unwrap()).unwrap();
    let differences: Vec<_> = table
        .iter()
        .filter(|recorded| GROUPS.contains(&recorded.group.as_str()))
        .filter_map(|recorded| {
            Some(format!("{} {} {}", recorded.group, recorded.name, difference(recorded)?))
        })
        .collect();
    assert!(differences.is_empty(), "{} operators differ:\n{}", differences.len(), differences.join("\n"));
}
