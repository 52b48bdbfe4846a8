//! The Scala functions. Each body is one call of a dispatcher, `NDArrayCalls` or `SymbolCalls`.

use remx::mxnet::{AttributeKind, find};

use crate::Sources;
use crate::function::{Function, Kind, Parameter, comma_separated};

/// What the functions work on.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    NDArray,
    Symbol,
}

pub fn sources() -> Sources {
    [Family::NDArray, Family::Symbol].into_iter().flat_map(Family::classes).collect()
}

impl Family {
    fn name(self) -> &'static str {
        match self {
            Self::NDArray => "NDArray",
            Self::Symbol => "Symbol",
        }
    }

    fn dispatcher(self) -> &'static str {
        match self {
            Self::NDArray => "org.apache.mxnet.internal.arrays.NDArrayCalls",
            Self::Symbol => "org.apache.mxnet.internal.symbols.SymbolCalls",
        }
    }

    fn classes(self) -> [(String, String); 4] {
        let family = self.name();
        let opening = format!("package org.apache.mxnet\n\nimport {}\n\n", self.dispatcher());
        let untyped = |functions: Vec<Function>| functions.iter().map(|each| self.untyped(each)).collect();
        let class = |preamble: &str, name: String, parent: &str, members: String| {
            let header = format!("abstract class {name} private[mxnet] () extends {parent}");
            (format!("{name}.scala"), format!("{opening}{preamble}{header} {{\n{members}}}\n"))
        };
        let experimental = "@org.apache.mxnet.annotation.Experimental\n";
        let plain = format!("{family}Functions");
        let contrib = Function::all(|name| name.starts_with("_contrib_"));
        let typed = Function::typed().iter().map(|function| self.typed(function)).collect();
        let random = random_functions().iter().map(|(name, function)| self.random(name, function)).collect();
        [
            class("", format!("{family}ContribFunctions"), &plain, untyped(contrib)),
            class("", plain, "AnyRef", untyped(Function::plain())),
            class(experimental, format!("{family}APIBase"), "AnyRef", typed),
            class(experimental, format!("{family}RandomAPIBase"), "AnyRef", random),
        ]
    }

    fn untyped(self, function: &Function) -> String {
        let (name, doc) = (function.name, function.doc());
        match self {
            Self::NDArray => format!(
                "  {doc}\n  def {name}(args: Any*): NDArrayFuncReturn = \
                 NDArrayCalls.untyped(\"{name}\", null, args)\n  \
                 {doc}\n  def {name}(kwargs: Map[String, Any] = null)(args: Any*): NDArrayFuncReturn = \
                 NDArrayCalls.untyped(\"{name}\", kwargs, args)\n"
            ),
            Self::Symbol => format!(
                "  {doc}\n  def {name}(name: String = null, attr: Map[String, String] = null)(args: Symbol*)\
                 (kwargs: Map[String, Any] = null): Symbol = \
                 SymbolCalls.untyped(\"{name}\", name, attr, args, kwargs)\n"
            ),
        }
    }

    fn typed(self, function: &Function) -> String {
        let parameters: Vec<_> = function
            .parameters()
            .into_iter()
            .map(|parameter| (parameter, self.type_of(parameter.kind)))
            .collect();
        self.typed_method(function, function.name, &format!("\"{}\"", function.name), &parameters)
    }

    /// A distribution's parameters are all numbers or all arrays, and that decides which operator runs.
    fn random(self, name: &str, function: &Function) -> String {
        let generic = |mut parameter: Parameter| {
            parameter.name = match parameter.name {
                "loc" => "mu",
                "scale" => "sigma",
                other => other,
            };
            match parameter.kind {
                Kind::Input | Kind::Attribute(AttributeKind::Float | AttributeKind::Int) => {
                    (parameter, "T".to_owned())
                }
                kind => (parameter, self.type_of(kind)),
            }
        };
        let parameters: Vec<_> = function.parameters().into_iter().map(generic).collect();

        // The name that an operator is called by also names its nodes.
        let literal = |operator: &str| {
            let alias = operator.trim_start_matches('_');
            format!("\"{}\"", if find(alias).is_some() { alias } else { operator })
        };
        let sampler = format!("_sample_{name}");
        let for_arrays = literal(if find(&sampler).is_some() { &sampler } else { function.name });
        let for_scalars = if function.declaration.inputs.is_empty() {
            format!("Some({})", literal(function.name))
        } else {
            "None".into()
        };
        let family = self.name();
        self.typed_method(
            function,
            &format!("{name}[T: {family}OrScalar: scala.reflect.ClassTag]"),
            &format!(
                "{}.sampler[T]({family}OrScalar[T].isScalar, {for_scalars}, {for_arrays})",
                Self::NDArray.dispatcher()
            ),
            &parameters,
        )
    }

    fn typed_method(
        self,
        function: &Function,
        head: &str,
        operator: &str,
        parameters: &[(Parameter, String)],
    ) -> String {
        let declared: String =
            parameters.iter().map(|(each, its_type)| self.declare(each, its_type) + ", ").collect();
        let passed = comma_separated(parameters.iter().map(|(parameter, _)| match self {
            Self::NDArray => format!("{}, {}", parameter.marked_key(), parameter.name),
            Self::Symbol => format!("\"{}\", {}", parameter.key, parameter.name),
        }));
        let rest = match self {
            Self::NDArray => format!(
                "out: Option[NDArray] = None): NDArrayFuncReturn = \
                 NDArrayCalls.typed({operator}, out)({passed})"
            ),
            Self::Symbol => format!(
                "name: String = null, attr: Map[String, String] = null): Symbol = \
                 SymbolCalls.typed({operator}, name, attr)({passed})"
            ),
        };
        format!("  {}\n  def {head}({declared}{rest}\n", function.doc())
    }

    fn declare(self, parameter: &Parameter, its_type: &str) -> String {
        let name = parameter.name;
        if parameter.is_optional_attribute() || (self == Self::Symbol && parameter.kind == Kind::Input) {
            format!("{name}: Option[{its_type}] = None")
        } else if parameter.is_optional {
            format!("{name}: {its_type} = null")
        } else {
            format!("{name}: {its_type}")
        }
    }

    fn type_of(self, kind: Kind) -> String {
        match kind {
            Kind::Input => self.name().to_owned(),
            Kind::InputList => format!("Array[{}]", self.name()),
            Kind::Attribute(AttributeKind::Text) => "String".to_owned(),
            Kind::Attribute(AttributeKind::Tuple) => "Any".to_owned(),
            Kind::Attribute(same_in_scala) => format!("{same_in_scala:?}"),
        }
    }
}

/// The `_random_*` and `_sample_*` operators without their prefix. The first kind gives the signature.
fn random_functions() -> Vec<(&'static str, Function)> {
    let unprefixed = |function: Function| {
        let sampled =
            function.name.strip_prefix("_sample_").filter(|name| find(&format!("_random_{name}")).is_none());
        Some((function.name.strip_prefix("_random_").or(sampled)?, function))
    };
    Function::all(|_| true).into_iter().filter_map(unprefixed).collect()
}
