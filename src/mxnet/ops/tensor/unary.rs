//! Functions of one number, applied to each element.

use std::convert::identity;
use std::f64::consts::{LOG2_E, LOG10_E};
use std::hint::select_unpredictable as select;

use super::arithmetic::{Number, with_number};
use super::special::{angle, asinh, cbrt, correct, cosh, erfinv, exp_m1, ln, ln_1p, sinh, wave};
use crate::Result;
use crate::cpu::{Cpu, Function};
use crate::mxnet::Registry;
use crate::ops::gpu::Mapping;
use crate::ops::map::{CHEAP, COSTLY, each, map};
use crate::ops::{Context, GpuKernel, Operand, Operator, Work};
use crate::tensor::{DType, Element, View, ViewMut};

/// The cost of an element of a polynomial in vector instructions.
const MODERATE: usize = 4;

type Kernel<T> = fn(&Cpu, &[T], &mut [T]);

#[derive(Clone, Copy)]
struct Unary {
    /// It is set when the function is declared.
    name: &'static str,
    single: Kernel<f32>,
    double: Kernel<f64>,
    /// Without it, integers are computed as float64 and the result is truncated.
    integer: Option<fn(i64) -> i64>,
    cost: usize,
}

/// A function that compiles to a few vector instructions, for either float type.
macro_rules! cheap {
    (|$x:ident| $value:expr) => {
        Unary {
            name: "",
            single: |cpu, input, output| each(cpu, input, output, |$x| $value),
            double: |cpu, input, output| each(cpu, input, output, |$x| $value),
            integer: None,
            cost: CHEAP,
        }
    };
}

/// A function of the maths library. For float32 it has a vector `kernel`, or an approximation, or neither.
macro_rules! library {
    ($exact:expr) => {
        library!($exact, COSTLY, |_, input, output| call_each(input, output, |x| $exact(f64::from(x)) as f32))
    };
    ($exact:expr, kernel $function:ident) => {
        library!($exact, MODERATE, |cpu, input, output| Function::$function.map(cpu, input, output))
    };
    ($exact:expr, about |$x:ident| $approximation:expr) => {
        library!($exact, MODERATE, |cpu, input, output| {
            each(
                cpu,
                input,
                output,
                #[inline(always)]
                |x| {
                    let $x = f64::from(x);
                    $approximation as f32
                },
            );
            correct(cpu, output, &|index| $exact(f64::from(input[index])) as f32);
        })
    };
    ($exact:expr, $cost:ident, $single:expr) => {
        Unary {
            name: "",
            single: $single,
            double: |_, input, output| call_each(input, output, $exact),
            integer: None,
            cost: $cost,
        }
    };
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn reciprocal_cbrt(x: f64) -> f64 {
    1.0 / x.cbrt()
}

fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn call_each<T: Copy>(input: &[T], output: &mut [T], function: fn(T) -> T) {
    output.iter_mut().zip(input).for_each(|(slot, &value)| *slot = function(value));
}

/// Lists operators as a name, an optional prefix that makes an alias, a summary and a `Unary`.
macro_rules! table {
    ($($name:literal $(or $prefix:literal)?, $summary:literal: $unary:expr;)+) => {
        &[$(($name, &[$(concat!($prefix, $name))?], $summary, $unary)),+]
    };
}

const SIGN: Unary = cheap!(|x| if x.abs() > 0.0 { x.signum() } else { x }).on_integers(i64::signum);
const ROUND: Unary = cheap!(|x| x.round()).on_integers(identity);
const TRUNCATE: Unary = cheap!(|x| x.trunc()).on_integers(identity);

const FUNCTIONS: &[(&str, &[&str], &str, Unary)] = table! {
    "abs" or "_sparse_", "The absolute value of each element.": cheap!(|x| x.abs()).on_integers(i64::wrapping_abs);
    "negative" or "_sparse_", "Negates each element.": cheap!(|x| -x).on_integers(i64::wrapping_neg);
    "sign" or "_sparse_", "The sign of each element: -1, 0 or 1.": SIGN;
    "_contrib_sign_ste" or "_sparse_", "The sign of each element, as in binary networks.": SIGN;
    "logical_not", "Gives 1 where an element is 0, and 0 elsewhere.":
        cheap!(|x| Number::truth(x == 0.0)).on_integers(|x| (x == 0).into());
    "square" or "_sparse_", "The square of each element.": cheap!(|x| x * x).on_integers(|x| x.wrapping_mul(x));
    "reciprocal", "One divided by each element.": cheap!(|x| 1.0 / x);
    "sqrt" or "_sparse_", "The square root of each element.": cheap!(|x| x.sqrt());
    "rsqrt" or "_sparse_", "One divided by the square root of each element.": cheap!(|x| 1.0 / x.sqrt());
    "cbrt" or "_sparse_", "The cube root of each element.": library!(f64::cbrt, about |x| cbrt(x));
    "rcbrt", "One divided by the cube root of each element.":
        library!(reciprocal_cbrt, about |x| 1.0 / cbrt(x));

    "ceil" or "_sparse_", "Rounds each element up.": cheap!(|x| x.ceil()).on_integers(identity);
    "floor" or "_sparse_", "Rounds each element down.": cheap!(|x| x.floor()).on_integers(identity);
    "trunc" or "_sparse_", "Drops the fraction of each element.": TRUNCATE;
    "fix" or "_sparse_", "Rounds each element towards zero.": TRUNCATE;
    "round" or "_sparse_", "Rounds each element to the nearest integer, and halves away from zero.": ROUND;
    "_contrib_round_ste" or "_sparse_", "Rounds each element, as in quantized networks.": ROUND;
    "rint" or "_sparse_", "Rounds each element to the nearest integer, and halves down.":
        cheap!(|x| if x - x.floor() <= x.ceil() - x { x.floor() } else { x.ceil() }).on_integers(identity);

    "relu" or "_sparse_", "Replaces negative elements with 0.":
        cheap!(|x| if x < 0.0 { 0.0 } else { x }).on_integers(|x| x.max(0));
    "sigmoid" or "_sparse_", "The logistic function of each element.": library!(sigmoid, kernel Sigmoid);
    "softsign", "Computes x / (1 + abs(x)) for each element x.": cheap!(|x| x / (1.0 + x.abs()));

    "exp" or "_sparse_", "Raises e to the power of each element.": library!(f64::exp, kernel Exp);
    "expm1" or "_sparse_", "Computes exp(x) - 1 for each element x, accurately near 0.":
        library!(f64::exp_m1, about |x| exp_m1(x));
    "log" or "_sparse_", "The natural logarithm of each element.": library!(f64::ln, kernel Log);
    "log2" or "_sparse_", "The base-2 logarithm of each element.":
        library!(f64::log2, about |x| ln(x) * LOG2_E);
    "log10" or "_sparse_", "The base-10 logarithm of each element.":
        library!(f64::log10, about |x| ln(x) * LOG10_E);
    "log1p" or "_sparse_", "Computes log(1 + x) for each element x, accurately near 0.":
        library!(f64::ln_1p, about |x| ln_1p(x));

    "degrees" or "_sparse_", "Converts each element from radians to degrees.": cheap!(|x| x.to_degrees());
    "radians" or "_sparse_", "Converts each element from degrees to radians.": cheap!(|x| x.to_radians());
    "sin" or "_sparse_", "The sine of each element, an angle in radians.":
        library!(f64::sin, about |x| wave(x, 0.0));
    "cos" or "_sparse_", "The cosine of each element, an angle in radians.":
        library!(f64::cos, about |x| wave(x, 0.5));
    "tan" or "_sparse_", "The tangent of each element, an angle in radians.":
        library!(f64::tan, about |x| wave(x, 0.0) / wave(x, 0.5));
    "arcsin" or "_sparse_", "The inverse sine of each element, in radians.":
        library!(f64::asin, about |x| angle((1.0 - x * x).sqrt(), x));
    "arccos" or "_sparse_", "The inverse cosine of each element, in radians.":
        library!(f64::acos, about |x| 2.0 * angle(1.0 + x, (1.0 - x * x).sqrt()));
    "arctan" or "_sparse_", "The inverse tangent of each element, in radians.":
        library!(f64::atan, about |x| angle(1.0, x));
    "sinh" or "_sparse_", "The hyperbolic sine of each element.":
        library!(f64::sinh, about |x| sinh(x));
    "cosh" or "_sparse_", "The hyperbolic cosine of each element.":
        library!(f64::cosh, about |x| cosh(x));
    "tanh" or "_sparse_", "The hyperbolic tangent of each element.": library!(f64::tanh, kernel Tanh);
    "arcsinh" or "_sparse_", "The inverse hyperbolic sine of each element.":
        library!(libm::asinh, about |x| asinh(x));
    "arccosh" or "_sparse_", "The inverse hyperbolic cosine of each element.":
        library!(acosh, about |x| ln(x + (x * x - 1.0).sqrt()));
    "arctanh" or "_sparse_", "The inverse hyperbolic tangent of each element.":
        library!(libm::atanh, about |x| 0.5 * ln_1p(2.0 * x / (1.0 - x)));

    "erf", "The error function of each element.": library!(libm::erf, kernel Erf);
    "erfinv", "The inverse error function of each element.": library!(erfinv);
    "gamma" or "_sparse_", "The gamma function of each element.": library!(libm::tgamma);
    "gammaln" or "_sparse_", "The logarithm of the gamma function's absolute value, for each element.":
        library!(libm::lgamma);
};

pub(super) fn declare(registry: &mut Registry) {
    for &(name, aliases, summary, unary) in FUNCTIONS {
        registry.declare(name, summary).aliases(aliases).build(move |()| Ok(Unary { name, ..unary }));
    }
    registry.declare("clip", "Limits each element to a range.").aliases(&["_sparse_clip"]).plain::<Clip>();
    registry
        .declare(
            "_contrib_quadratic",
            "Evaluates the quadratic with coefficients a, b and c at each element.",
        )
        .plain::<Quadratic>();
}

impl Unary {
    const fn on_integers(self, function: fn(i64) -> i64) -> Self {
        Self { integer: Some(function), ..self }
    }
}

impl Operator for Unary {
    elementwise!();
    on_gpu!(unary => crate::cuda::Function::named(unary.name).is_some());

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, input, output) = (context.cpu, [inputs[0]], &mut outputs[0]);
        match (output.dtype, self.integer) {
            (DType::F32 | DType::F16 | DType::BF16, _) => {
                map(cpu, input, output, self.cost, &|cpu, [x], y| (self.single)(cpu, x, y))
            }
            (DType::F64, _) | (_, None) => {
                map(cpu, input, output, self.cost, &|cpu, [x], y| (self.double)(cpu, x, y))
            }
            (_, Some(function)) => {
                inputs[0].check_fits_i64()?;
                map(cpu, input, output, MODERATE, &|_, [x], y| call_each(x, y, function))
            }
        }
        Ok(())
    }
}

impl GpuKernel for Unary {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.map(outputs[0], Mapping::of(self.name), inputs[0])
    }
}

attributes! {
    pub(crate) struct Clip { a_min: f32, a_max: f32 }

    struct Quadratic { a: f32 = "0", b: f32 = "0", c: f32 = "0" }
}

impl Operator for Clip {
    elementwise!();
    on_gpu!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        inputs[0].check_fits_i64()?;
        with_number!(outputs[0].dtype, T => {
            let (low, high) = (self.a_min.cast::<T>(), self.a_max.cast::<T>());
            map(context.cpu, [inputs[0]], &mut outputs[0], CHEAP, &|cpu, [input], output| {
                each(cpu, input, output, move |x| select(x > high, high, select(x < low, low, x)));
            });
        });
        Ok(())
    }
}

impl GpuKernel for Clip {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.map(outputs[0], Mapping("clip", [self.a_min.into(), self.a_max.into()]), inputs[0])
    }
}

impl Operator for Quadratic {
    elementwise!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let [a, b, c] = [self.a, self.b, self.c].map(f64::from);
        map(context.cpu, [inputs[0]], &mut outputs[0], MODERATE, &|cpu, [input], output| {
            each(cpu, input, output, move |x: f64| x * (a * x + b) + c);
        });
        Ok(())
    }
}
