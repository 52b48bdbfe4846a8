//! How the CPU computes each function of one float.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, LOG10_E, SQRT_2};
use std::hint::select_unpredictable as select;
use std::iter::zip;

use super::Unary;
use super::number::Number;
use super::special::{angle, asinh, cbrt, correct, cosh, erfinv, exp, exp_m1, ln, ln_1p, sinh, wave};
use crate::cpu::{Cpu, Function, vectorize};
use crate::ops::map::{CHEAP, COSTLY, PIECE, each};
use crate::ops::real::Real;
use crate::ops::rows::update;

/// The cost of an element of a polynomial in vector instructions.
pub(super) const MODERATE: usize = 4;
/// With these, `GeluTanh` is `x * sigmoid(x * (a + b * x * x))`.
pub(super) const GELU_GATE: [f64; 2] = [FRAC_2_SQRT_PI * SQRT_2, FRAC_2_SQRT_PI * SQRT_2 * 0.044_715];

/// Takes the function's parameters, the input and the output.
type Kernel<T> = fn(&Cpu, [f64; 2], &[T], &mut [T]);

pub(super) struct Kernels {
    pub single: Kernel<f32>,
    pub double: Kernel<f64>,
    pub cost: usize,
}

/// A function of an element and perhaps two parameters that compiles to a few vector instructions.
macro_rules! cheap {
    (|$x:ident| $value:expr) => {
        cheap!(|$x, _, _| $value)
    };
    (|$x:ident, $y:tt, $z:tt| $value:expr) => {
        Kernels {
            single: |cpu, parameters, input, output| {
                let [$y, $z] = parameters.map(|parameter| parameter as f32);
                each(cpu, input, output, move |$x| $value)
            },
            double: |cpu, [$y, $z], input, output| each(cpu, input, output, move |$x| $value),
            cost: CHEAP,
        }
    };
}

/// A function of the maths library. For float32 it has a vector `kernel`, or an approximation, or neither.
macro_rules! library {
    ($exact:expr) => {
        library!($exact, COSTLY, |_, _, input, output| call_each(input, output, |x| $exact(f64::from(x))
            as f32))
    };
    ($exact:expr, kernel $function:ident) => {
        library!($exact, MODERATE, |cpu, _, input, output| Function::$function.map(cpu, input, output))
    };
    ($exact:expr, about |$x:ident| $approximation:expr) => {
        library!($exact, MODERATE, |cpu, _, input, output| {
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
        Kernels {
            single: $single,
            double: |_, _, input, output| call_each(input, output, $exact),
            cost: $cost,
        }
    };
}

impl Unary {
    pub(super) fn kernels(self) -> Kernels {
        match self {
            Self::Abs => cheap!(|x| x.abs()),
            Self::Negate => cheap!(|x| -x),
            Self::Sign => cheap!(|x| if x.abs() > 0.0 { x.signum() } else { x }),
            Self::Not => cheap!(|x| Number::truth(x == 0.0)),
            Self::Square => cheap!(|x| x * x),
            Self::Reciprocal => cheap!(|x| 1.0 / x),
            Self::Sqrt => cheap!(|x| x.sqrt()),
            Self::ReciprocalSqrt => cheap!(|x| 1.0 / x.sqrt()),
            Self::Cbrt => library!(f64::cbrt, about | x | cbrt(x)),
            Self::ReciprocalCbrt => library!(reciprocal_cbrt, about | x | 1.0 / cbrt(x)),
            Self::Ceil => cheap!(|x| x.ceil()),
            Self::Floor => cheap!(|x| x.floor()),
            Self::Truncate => cheap!(|x| x.trunc()),
            Self::RoundHalfAway => cheap!(|x| x.round()),
            Self::RoundHalfDown => {
                cheap!(|x| if x - x.floor() <= x.ceil() - x { x.floor() } else { x.ceil() })
            }
            Self::RoundHalfEven => cheap!(|x| x.round_ties_even()),
            Self::Relu => cheap!(|x| if x < 0.0 { 0.0 } else { x }),
            Self::Sigmoid => library!(sigmoid, kernel Sigmoid),
            Self::Softsign => cheap!(|x| x / (1.0 + x.abs())),
            Self::Exp => library!(f64::exp, kernel Exp),
            Self::ExpM1 => library!(f64::exp_m1, about | x | exp_m1(x)),
            Self::Log => library!(f64::ln, kernel Log),
            Self::Log2 => library!(f64::log2, about | x | ln(x) * LOG2_E),
            Self::Log10 => library!(f64::log10, about | x | ln(x) * LOG10_E),
            Self::Log1p => library!(f64::ln_1p, about | x | ln_1p(x)),
            Self::ToDegrees => cheap!(|x| x.to_degrees()),
            Self::ToRadians => cheap!(|x| x.to_radians()),
            Self::Sin => library!(f64::sin, about | x | wave(x, 0.0)),
            Self::Cos => library!(f64::cos, about | x | wave(x, 0.5)),
            Self::Tan => library!(f64::tan, about | x | wave(x, 0.0) / wave(x, 0.5)),
            Self::Asin => library!(f64::asin, about | x | angle((1.0 - x * x).sqrt(), x)),
            Self::Acos => library!(f64::acos, about | x | 2.0 * angle(1.0 + x, (1.0 - x * x).sqrt())),
            Self::Atan => library!(f64::atan, about | x | angle(1.0, x)),
            Self::Sinh => library!(f64::sinh, about | x | sinh(x)),
            Self::Cosh => library!(f64::cosh, about | x | cosh(x)),
            Self::Tanh => library!(f64::tanh, kernel Tanh),
            Self::Asinh => library!(libm::asinh, about | x | asinh(x)),
            Self::Acosh => library!(acosh, about | x | ln(x + (x * x - 1.0).sqrt())),
            Self::Atanh => library!(libm::atanh, about | x | 0.5 * ln_1p(2.0 * x / (1.0 - x))),
            Self::Erf => library!(libm::erf, kernel Erf),
            Self::InverseErf => library!(erfinv),
            Self::Gamma => library!(libm::tgamma),
            Self::LogGamma => library!(libm::lgamma),
            Self::Softplus => library!(softplus, about | x | select(x > 20.0, x, ln_1p(exp(x)))),
            Self::Gelu => library!(gelu, kernel Gelu),
            Self::GeluTanh => library!(gelu_tanh, MODERATE, |cpu, _, x, y| gated(cpu, GELU_GATE, x, y)),
            Self::Silu => library!(|x| x * sigmoid(x), MODERATE, |cpu, _, x, y| gated(cpu, [1.0, 0.0], x, y)),
            Self::HardSwish => cheap!(|x| x * ((x + 3.0).at_least(0.0).at_most(6.0) / 6.0)),
            Self::HardSigmoid { .. } => {
                cheap!(|x, slope, offset| (slope * x + offset).at_least(0.0).at_most(1.0))
            }
            Self::Leaky(_) => cheap!(|x, slope, _| select(x > 0.0, x, x * slope)),
            Self::Elu { .. } => Kernels {
                single: |cpu, parameters, input, output| {
                    each(
                        cpu,
                        input,
                        output,
                        #[inline(always)]
                        move |x| elu(x.into(), exp_m1(x.into()), parameters) as f32,
                    )
                },
                double: |_, parameters, input, output| {
                    update(output, input, |_, x| elu(x, x.exp_m1(), parameters))
                },
                cost: MODERATE,
            },
            Self::Clip { .. } => cheap!(|x, min, max| select(x > max, max, select(x < min, min, x))),
        }
    }
}

/// `x * sigmoid(x * (a + b * x * x))`, in pieces that stay in the first-level cache between the steps.
fn gated(cpu: &Cpu, gate: [f64; 2], input: &[f32], output: &mut [f32]) {
    let [a, b] = gate.map(|factor| factor as f32);
    for (input, output) in zip(input.chunks(PIECE), output.chunks_mut(PIECE)) {
        each(cpu, input, output, move |x| select(b == 0.0, x * a, x * (a + b * x * x)));
        Function::Sigmoid.apply(cpu, output);
        vectorize(
            cpu,
            #[inline(always)]
            || update(output, input, |share, x| share * x),
        );
    }
}

#[inline(always)]
fn elu(x: f64, exp_m1: f64, [alpha, scale]: [f64; 2]) -> f64 {
    scale * select(x > 0.0, x, alpha * exp_m1)
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2))
}

fn gelu_tanh(x: f64) -> f64 {
    x * sigmoid(x * (GELU_GATE[0] + GELU_GATE[1] * x * x))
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
