//! Functions of one number, applied to each element.

use super::number::Number;
use super::unary_kernels::MODERATE;
use crate::cuda::Formula;
use crate::ops::gpu::Mapping;
use crate::ops::map::map;
use crate::ops::prelude::*;

/// A function that takes integers to integers is exact on them. Any other computes them as float64, and its
/// result is truncated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Abs,
    Negate,
    Sign,
    /// 1 where an element is 0, and 0 elsewhere.
    Not,
    Square,
    Reciprocal,
    Sqrt,
    ReciprocalSqrt,
    Cbrt,
    ReciprocalCbrt,
    Ceil,
    Floor,
    Truncate,
    RoundHalfAway,
    RoundHalfDown,
    RoundHalfEven,
    Relu,
    Sigmoid,
    Softsign,
    Exp,
    ExpM1,
    Log,
    Log2,
    Log10,
    Log1p,
    ToDegrees,
    ToRadians,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    InverseErf,
    Gamma,
    /// The logarithm of the gamma function's absolute value.
    LogGamma,
    Softplus,
    Gelu,
    /// The approximation of `Gelu` through `tanh`.
    GeluTanh,
    /// `x * sigmoid(x)`.
    Silu,
    /// `x * clip(x + 3, 0, 6) / 6`.
    HardSwish,
    /// `clip(slope * x + offset, 0, 1)`.
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    /// The slope below zero.
    Leaky(f32),
    /// `scale * x` above zero, and `scale * alpha * (exp(x) - 1)` below.
    Elu {
        alpha: f64,
        scale: f64,
    },
    Clip {
        min: f32,
        max: f32,
    },
}

impl Unary {
    /// Its numbers, in the form in which the kernels of both devices take them.
    fn parameters(self) -> [f64; 2] {
        match self {
            Self::HardSigmoid { slope, offset } => [slope.into(), offset.into()],
            Self::Leaky(slope) => [slope.into(), 0.0],
            Self::Elu { alpha, scale } => [alpha, scale],
            Self::Clip { min, max } => [min.into(), max.into()],
            _ => [0.0; 2],
        }
    }

    pub(crate) fn gpu_mapping(&self) -> Option<Mapping> {
        macro_rules! namesakes {
            ($($name:ident)+) => {
                match self {
                    $(Self::$name { .. } => Formula::$name,)+
                    Self::InverseErf => return None,
                }
            };
        }
        let formula = namesakes! {
            Abs Negate Sign Not Square Reciprocal Sqrt ReciprocalSqrt Cbrt ReciprocalCbrt Ceil Floor
            Truncate RoundHalfAway RoundHalfDown RoundHalfEven Relu Sigmoid Softsign Exp ExpM1 Log Log2
            Log10 Log1p ToDegrees ToRadians Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf
            Gamma LogGamma Softplus Gelu GeluTanh Silu HardSwish HardSigmoid Leaky Elu Clip
        };
        Some(Mapping(formula, self.parameters()))
    }

    /// Computes integers as `T`, unless the function has no such form.
    fn map_integers<T: Number>(self, cpu: &Cpu, input: View<'_>, output: &mut ViewMut<'_>) -> Option<()> {
        let function: fn(T, [T; 2]) -> T = match self {
            Self::Abs => |x, _| x.magnitude(),
            Self::Negate => |x, _| T::ZERO.minus(x),
            Self::Sign => |x, _| T::truth(x > T::ZERO).minus(T::truth(x < T::ZERO)),
            Self::Not => |x, _| T::truth(x == T::ZERO),
            Self::Square => |x, _| x.times(x),
            Self::Ceil | Self::Floor | Self::Truncate => |x, _| x,
            Self::RoundHalfAway | Self::RoundHalfDown | Self::RoundHalfEven => |x, _| x,
            Self::Relu => |x, _| x.greater(T::ZERO),
            Self::Clip { .. } => |x, [min, max]| if x > max { max } else { x.greater(min) },
            _ => return None,
        };
        let parameters = self.parameters().map(T::from_f64);
        map(cpu, [input], output, MODERATE, &|_, [input], output| {
            update(output, input, |_, x| function(x, parameters))
        });
        Some(())
    }
}

impl Operator for Unary {
    differentiable!(unless Self::is_stepwise);
    core_operator!();
    elementwise!();
    on_gpu!(unary => unary.gpu_mapping().is_some());

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, input, output) = (context.cpu, inputs[0], &mut outputs[0]);
        let (kernels, parameters, is_float) = (self.kernels(), self.parameters(), output.dtype.is_float());
        let map_integers =
            if output.dtype == DType::U64 { Self::map_integers::<u64> } else { Self::map_integers::<i64> };
        if is_float && output.dtype != DType::F64 {
            map(cpu, [input], output, kernels.cost, &|cpu, [x], y| (kernels.single)(cpu, parameters, x, y));
        } else if is_float || map_integers(*self, cpu, input, output).is_none() {
            map(cpu, [input], output, kernels.cost, &|cpu, [x], y| (kernels.double)(cpu, parameters, x, y));
        }
        Ok(())
    }
}

impl Elementwise for Unary {
    fn express(&self, expression: &mut Expression, inputs: &[Term], _: DType) -> Option<Term> {
        Some(expression.map(self.gpu_mapping()?, inputs[0]))
    }
}
