//! The functions of `javaapi.NDArray`, and the `*Param` classes of those with several optional arguments.

use remx::mxnet::{AttributeKind, find};

use crate::Sources;
use crate::function::{Function, Kind, Parameter, comma_separated};

const PACKAGE: &str = "package org.apache.mxnet.javaapi;\n\n";

pub fn sources() -> Sources {
    let mut sources = Sources::new();
    let mut methods = String::new();
    for function in Function::typed().iter().filter(|function| !has_lower_case_namesake(function.name)) {
        let parameters = function.parameters();
        if parameters.iter().filter(|parameter| parameter.is_optional_attribute()).count() < 2 {
            let declared = parameters.iter().map(declare).chain(["NDArray out".to_owned()]);
            let values = |parameter: &Parameter| parameter.name.to_owned();
            methods += &method(function, &comma_separated(declared), "Calls.unwrap(out)", values);
        } else {
            let class = format!("{}Param", function.name);
            let values = |parameter: &Parameter| format!("po.get{}()", capitalized(parameter.name));
            methods += &method(function, &format!("{class} po"), "po.getOut()", values);
            sources.insert(format!("{class}.java"), param_class(function, &class));
        }
    }
    let base = format!(
        "{PACKAGE}public abstract class NDArrayBase {{\n  protected NDArrayBase() {{}}\n{methods}}}\n"
    );
    sources.insert("NDArrayBase.java".to_owned(), base);
    sources
}

/// `ConcatParam` and `concatParam` could not both exist on a file system that ignores case.
fn has_lower_case_namesake(name: &str) -> bool {
    let lower = name.to_lowercase();
    lower != name && find(&lower).is_some()
}

fn method(function: &Function, declared: &str, out: &str, value: impl Fn(&Parameter) -> String) -> String {
    let (name, doc) = (function.name, function.doc());
    let pair = |parameter: &Parameter| format!("{}, {}", parameter.marked_key(), value(parameter));
    let passed = comma_separated(function.parameters().iter().map(pair));
    format!(
        "  {doc}\n  public NDArray[] {name}({declared}) {{ \
         return Calls.typed(\"{name}\", {out}, new Object[] {{{passed}}}); }}\n"
    )
}

fn param_class(function: &Function, class: &str) -> String {
    let parameters = function.parameters();
    let required = || parameters.iter().filter(|parameter| !parameter.is_optional_attribute());
    let assign = |parameter: &Parameter| format!("this.{0} = {0}; ", parameter.name);
    let mut members = format!(
        "  public {class}({}) {{ {}}}\n",
        comma_separated(required().map(declare)),
        required().map(assign).collect::<String>()
    );
    for parameter in &parameters {
        let (declared, property) = (declare(parameter), capitalized(parameter.name));
        members += &format!("  private {declared};\n");
        members += &format!(
            "  public {} get{property}() {{ return {}; }}\n",
            type_of(parameter.kind),
            parameter.name
        );
        if parameter.is_optional_attribute() {
            members += &format!(
                "  public {class} set{property}({declared}) {{ {}return this; }}\n",
                assign(parameter)
            );
        }
    }
    format!(
        "{PACKAGE}{}\npublic class {class} {{\n{members}  private NDArray out;\n  \
         public org.apache.mxnet.NDArray getOut() {{ return Calls.unwrap(out); }}\n  \
         public {class} setOut(NDArray out) {{ this.out = out; return this; }}\n}}\n",
        function.doc()
    )
}

fn declare(parameter: &Parameter) -> String {
    format!("{} {}", type_of(parameter.kind), parameter.name)
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Input => "NDArray",
        Kind::InputList => "NDArray[]",
        Kind::Attribute(AttributeKind::Boolean) => "Boolean",
        Kind::Attribute(AttributeKind::Int) => "Integer",
        Kind::Attribute(AttributeKind::Long) => "Long",
        Kind::Attribute(AttributeKind::Float) => "Float",
        Kind::Attribute(AttributeKind::Double) => "Double",
        Kind::Attribute(AttributeKind::Text) => "String",
        Kind::Attribute(AttributeKind::Shape) => "Shape",
        Kind::Attribute(AttributeKind::Tuple) => "Object",
    }
}

fn capitalized(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..]
}
