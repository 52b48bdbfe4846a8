//! docs/operators.md.

use remx::mxnet::{Argument, Arity, Declaration, declarations};

use crate::function::comma_separated;

const INTRODUCTION: &str = "\
# Operators

`cargo run --bin codegen -- --table` prints this page from the operator registry. MXNet's operators come first, and
[ONNX's](#onnx) last.

`NDArray.invoke` and symbol files take every name below. Names without a leading underscore are also functions of
`NDArray`, `NDArray.api`, `Symbol`, `Symbol.api` and `javaapi.NDArray`; `_contrib_*` names are functions of
`contrib.NDArray` and `contrib.Symbol`; `_random_*` and `_sample_*` are in `NDArray.random` and `Symbol.random`.

```scala
NDArray.invoke(\"sum\", Seq(x), Map(\"axis\" -> \"1\"))
NDArray.sum(Map(\"axis\" -> 1))(x)
NDArray.api.sum(x, axis = Some(Shape(1)))
```

Arguments are in the order of the typed functions. Inputs are in bold: `?` marks one that only some attributes call
for, and `[]` a list. An attribute without a default is required.
";

pub fn markdown() -> String {
    let mut page = INTRODUCTION.to_owned();
    for family in declarations().chunk_by(|first, second| first.family == second.family) {
        page += &format!("\n## {} ({})\n\n", family[0].family, family.len());
        page += "| Operator and aliases | Arguments | Result |\n|---|---|---|\n";
        let mut sorted: Vec<_> = family.iter().collect();
        sorted.sort_by_key(|declaration| declaration.name.trim_start_matches('_').to_lowercase());
        page.extend(sorted.into_iter().map(row));
    }
    page
}

fn row(declaration: &Declaration) -> String {
    let names = comma_separated(declaration.names().map(|name| format!("`{name}`")));
    let arguments = comma_separated(declaration.arguments().into_iter().map(spell));
    format!("| {names} | {arguments} | {} |\n", declaration.summary.replace('|', "\\|"))
}

fn spell(argument: Argument) -> String {
    match argument {
        Argument::Input(input) => {
            let mark = match input.arity {
                Arity::Required => "",
                Arity::Optional => "?",
                Arity::List => "[]",
            };
            format!("**{}{mark}**", input.name)
        }
        Argument::Attribute(attribute) => match attribute.default {
            Some(default) => format!("`{}={default}`", attribute.name),
            None => format!("`{}`", attribute.name),
        },
    }
}
