//! Functions of one number, applied to each element.

use super::cast::StraightThrough;
use crate::mxnet::prelude::*;
use crate::ops::map::{CHEAP, each, map};
use crate::ops::tensor::Unary;

/// Lists operators as a name, an optional prefix that makes an alias, a summary and a `Unary`.
macro_rules! table {
    ($($name:literal $(or $prefix:literal)?, $summary:literal: $unary:ident;)+) => {
        &[$(($name, &[$(concat!($prefix, $name))?], $summary, Unary::$unary)),+]
    };
}

const FUNCTIONS: &[(&str, &[&str], &str, Unary)] = table! {
    "abs" or "_sparse_", "The absolute value of each element.": Abs;
    "negative" or "_sparse_", "Negates each element.": Negate;
    "sign" or "_sparse_", "The sign of each element: -1, 0 or 1.": Sign;
    "_contrib_sign_ste" or "_sparse_", "The sign of each element, as in binary networks.": Sign;
    "logical_not", "Gives 1 where an element is 0, and 0 elsewhere.": Not;
    "square" or "_sparse_", "The square of each element.": Square;
    "reciprocal", "One divided by each element.": Reciprocal;
    "sqrt" or "_sparse_", "The square root of each element.": Sqrt;
    "rsqrt" or "_sparse_", "One divided by the square root of each element.": ReciprocalSqrt;
    "cbrt" or "_sparse_", "The cube root of each element.": Cbrt;
    "rcbrt", "One divided by the cube root of each element.": ReciprocalCbrt;

    "ceil" or "_sparse_", "Rounds each element up.": Ceil;
    "floor" or "_sparse_", "Rounds each element down.": Floor;
    "trunc" or "_sparse_", "Drops the fraction of each element.": Truncate;
    "fix" or "_sparse_", "Rounds each element towards zero.": Truncate;
    "round" or "_sparse_", "Rounds each element to the nearest integer, and halves away from zero.": RoundHalfAway;
    "_contrib_round_ste" or "_sparse_", "Rounds each element, as in quantized networks.": RoundHalfAway;
    "rint" or "_sparse_", "Rounds each element to the nearest integer, and halves down.": RoundHalfDown;

    "relu" or "_sparse_", "Replaces negative elements with 0.": Relu;
    "sigmoid" or "_sparse_", "The logistic function of each element.": Sigmoid;
    "softsign", "Computes x / (1 + abs(x)) for each element x.": Softsign;

    "exp" or "_sparse_", "Raises e to the power of each element.": Exp;
    "expm1" or "_sparse_", "Computes exp(x) - 1 for each element x, accurately near 0.": ExpM1;
    "log" or "_sparse_", "The natural logarithm of each element.": Log;
    "log2" or "_sparse_", "The base-2 logarithm of each element.": Log2;
    "log10" or "_sparse_", "The base-10 logarithm of each element.": Log10;
    "log1p" or "_sparse_", "Computes log(1 + x) for each element x, accurately near 0.": Log1p;

    "degrees" or "_sparse_", "Converts each element from radians to degrees.": ToDegrees;
    "radians" or "_sparse_", "Converts each element from degrees to radians.": ToRadians;
    "sin" or "_sparse_", "The sine of each element, an angle in radians.": Sin;
    "cos" or "_sparse_", "The cosine of each element, an angle in radians.": Cos;
    "tan" or "_sparse_", "The tangent of each element, an angle in radians.": Tan;
    "arcsin" or "_sparse_", "The inverse sine of each element, in radians.": Asin;
    "arccos" or "_sparse_", "The inverse cosine of each element, in radians.": Acos;
    "arctan" or "_sparse_", "The inverse tangent of each element, in radians.": Atan;
    "sinh" or "_sparse_", "The hyperbolic sine of each element.": Sinh;
    "cosh" or "_sparse_", "The hyperbolic cosine of each element.": Cosh;
    "tanh" or "_sparse_", "The hyperbolic tangent of each element.": Tanh;
    "arcsinh" or "_sparse_", "The inverse hyperbolic sine of each element.": Asinh;
    "arccosh" or "_sparse_", "The inverse hyperbolic cosine of each element.": Acosh;
    "arctanh" or "_sparse_", "The inverse hyperbolic tangent of each element.": Atanh;

    "erf", "The error function of each element.": Erf;
    "erfinv", "The inverse error function of each element.": InverseErf;
    "gamma" or "_sparse_", "The gamma function of each element.": Gamma;
    "gammaln" or "_sparse_", "The logarithm of the gamma function's absolute value, for each element.": LogGamma;
};

pub(super) fn declare(registry: &mut Registry) {
    for &(name, aliases, summary, unary) in FUNCTIONS {
        let draft = registry.declare(name, summary).aliases(aliases);
        if name.ends_with("_ste") {
            draft.build(move |()| Ok(StraightThrough { function: Some(unary), scale: 1.0 }));
        } else {
            draft.build(move |()| Ok(unary));
        }
    }
    registry
        .declare("clip", "Limits each element to a range.")
        .aliases(&["_sparse_clip"])
        .build(|Clip { a_min, a_max }| Ok(Unary::Clip { min: a_min, max: a_max }));
    registry
        .declare(
            "_contrib_quadratic",
            "Evaluates the quadratic with coefficients a, b and c at each element.",
        )
        .plain::<Quadratic>();
}

attributes! {
    struct Clip { a_min: f32, a_max: f32 }

    struct Quadratic { a: f32 = "0", b: f32 = "0", c: f32 = "0" }
}

impl Operator for Quadratic {
    differentiable!();
    elementwise!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let [a, b, c] = [self.a, self.b, self.c].map(f64::from);
        map(context.cpu, [inputs[0]], &mut outputs[0], 4 * CHEAP, &|cpu, [input], output| {
            each(cpu, input, output, move |x: f64| x * (a * x + b) + c);
        });
        Ok(())
    }
}

impl Differentiable for Quadratic {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let slopes = builder.emit(Self { a: 0.0, b: 2.0 * self.a, c: self.b }, step.inputs)?;
        step.each(|_| builder.multiply(step.gradient, slopes))
    }
}
