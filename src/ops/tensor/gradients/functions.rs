//! The derivatives of the functions of one number.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};
use std::hint::select_unpredictable as select;
use std::iter::zip;

use crate::ops::map::{CHEAP, COSTLY, PIECE, each, map, tuned};
use crate::ops::prelude::*;
use crate::ops::tensor::Unary;
use crate::ops::tensor::special::erfinv;
use crate::ops::tensor::unary_kernels::{GELU_GATE, MODERATE};

impl Unary {
    /// Whether it is constant wherever it has a derivative.
    pub(in crate::ops::tensor) fn is_stepwise(&self) -> bool {
        use Unary::{Ceil, Floor, Not, RoundHalfAway, RoundHalfDown, RoundHalfEven, Sign, Truncate};
        matches!(self, Sign | Not | Ceil | Floor | Truncate | RoundHalfAway | RoundHalfDown | RoundHalfEven)
    }
}

impl Differentiable for Unary {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let operator = UnaryGradient(*self);
        let point = if operator.reads_output() { step.outputs[0] } else { step.inputs[0] };
        step.each(|_| match self {
            Self::Negate | Self::ToDegrees | Self::ToRadians => builder.unary(*self, step.gradient),
            _ => builder.emit(operator, &[step.gradient, point]),
        })
    }
}

/// The gradient of a function's input. The inputs are the gradient of its output, and its input or its output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnaryGradient(pub Unary);

impl UnaryGradient {
    /// The next layer keeps the output anyway, so a derivative that follows from it saves memory.
    pub fn reads_output(self) -> bool {
        use Unary::{Cbrt, Exp, Leaky, Reciprocal, Relu, Sigmoid, Sqrt, Tan, Tanh};
        matches!(self.0, Relu | Sigmoid | Tanh | Exp | Sqrt | Cbrt | Reciprocal | Tan | Leaky(0.0..))
    }

    fn cost(self) -> usize {
        match self.0 {
            _ if self.reads_output() => CHEAP,
            Unary::Clip { .. } | Unary::Abs | Unary::Square | Unary::Log => CHEAP,
            Unary::Erf | Unary::Gelu | Unary::Softplus | Unary::Silu | Unary::Elu { .. } => MODERATE,
            _ => COSTLY,
        }
    }

    /// The functions that networks are made of have vector loops. `at` is the input `x`, or the output `y`.
    fn apply<T: Real>(self, cpu: &Cpu, gradients: &[T], at: &[T], results: &mut [T]) {
        let (zero, one) = (T::zero(), T::one());
        macro_rules! chain {
            (|$gradient:ident, $at:tt $(, $prepared:ident)?| $result:expr) => {
                tuned::<T, _>(
                    cpu,
                    #[inline(always)]
                    || {
                        for (slot, (&$gradient, &$at)) in zip(&mut *results, zip(gradients, at)) {
                            $(let $prepared = *slot;)?
                            *slot = $result;
                        }
                    },
                )
            };
        }
        let prepare = |function, results: &mut [T]| {
            results.copy_from_slice(at);
            T::apply(function, cpu, results);
        };
        match self.0 {
            Unary::Relu => chain!(|g, y| select(y > zero, g, zero)),
            Unary::Sigmoid => chain!(|g, y| g * y * (one - y)),
            Unary::Tanh => chain!(|g, y| g * (one - y * y)),
            Unary::Exp => chain!(|g, y| g * y),
            Unary::Sqrt => chain!(|g, y| g.half() / y),
            Unary::Reciprocal => chain!(|g, y| -g * y * y),
            Unary::Square => chain!(|g, x| g * (x + x)),
            Unary::Log => chain!(|g, x| g / x),
            Unary::Abs => chain!(|g, x| select(x > zero, g, select(x < zero, -g, zero))),
            Unary::Leaky(slope) => {
                let slope = T::of(slope);
                chain!(|g, x| select(x > zero, g, g * slope));
            }
            Unary::Clip { min, max } => {
                let (min, max) = (T::of(min), T::of(max));
                chain!(|g, x| select((x < min) | (x > max), zero, g));
            }
            Unary::Softplus => {
                prepare(Function::Sigmoid, results);
                chain!(|g, _, gate| g * gate);
            }
            Unary::Silu => {
                prepare(Function::Sigmoid, results);
                chain!(|g, x, gate| g * gate * (one + x * (one - gate)));
            }
            Unary::Elu { alpha, scale } => {
                let (alpha, scale) = (T::of(alpha), T::of(scale));
                prepare(Function::Exp, results);
                chain!(|g, x, grown| g * scale * select(x > zero, one, alpha * grown));
            }
            Unary::Erf => {
                each(cpu, at, results, |x| -x * x);
                T::apply(Function::Exp, cpu, results);
                chain!(|g, _, bell| g * bell * T::of(FRAC_2_SQRT_PI));
            }
            Unary::Gelu => {
                gelu_slopes(cpu, at, results);
                chain!(|g, _, slope| g * slope);
            }
            _ => {
                for (slot, (&gradient, &at)) in zip(results, zip(gradients, at)) {
                    *slot = gradient * T::of(self.rare_slope(Element::to_f64(at)));
                }
            }
        }
    }

    fn rare_slope(self, x: f64) -> f64 {
        match self.0 {
            Unary::Negate => -1.0,
            Unary::ToDegrees => 1_f64.to_degrees(),
            Unary::ToRadians => 1_f64.to_radians(),
            Unary::Cbrt => 1.0 / (3.0 * x * x),
            Unary::Tan => 1.0 + x * x,
            Unary::ReciprocalSqrt => -0.5 / (x * x.sqrt()),
            Unary::ReciprocalCbrt => -1.0 / (3.0 * x * x.cbrt()),
            Unary::Softsign => (1.0 + x.abs()).powi(-2),
            Unary::ExpM1 => x.exp(),
            Unary::Log2 => LOG2_E / x,
            Unary::Log10 => LOG10_E / x,
            Unary::Log1p => 1.0 / (1.0 + x),
            Unary::Sin => x.cos(),
            Unary::Cos => -x.sin(),
            Unary::Asin => 1.0 / (1.0 - x * x).sqrt(),
            Unary::Acos => -1.0 / (1.0 - x * x).sqrt(),
            Unary::Atan => 1.0 / (1.0 + x * x),
            Unary::Sinh => x.cosh(),
            Unary::Cosh => x.sinh(),
            Unary::Asinh => 1.0 / x.hypot(1.0),
            Unary::Acosh => 1.0 / (x * x - 1.0).sqrt(),
            Unary::Atanh => 1.0 / (1.0 - x * x),
            Unary::InverseErf => erfinv(x).powi(2).exp() / FRAC_2_SQRT_PI,
            Unary::Gamma => libm::tgamma(x) * digamma(x),
            Unary::LogGamma => digamma(x),
            Unary::GeluTanh => {
                let [a, b] = GELU_GATE;
                let gate = 1.0 / (1.0 + (-x * (a + b * x * x)).exp());
                gate * (1.0 + x * (1.0 - gate) * (a + 3.0 * b * x * x))
            }
            Unary::HardSwish if x >= 3.0 => 1.0,
            Unary::HardSwish if x > -3.0 => x / 3.0 + 0.5,
            Unary::HardSigmoid { slope, offset } => {
                let line = f64::from(slope) * x + f64::from(offset);
                if line > 0.0 && line < 1.0 { slope.into() } else { 0.0 }
            }
            _ => 0.0,
        }
    }
}

/// The normal distribution function, plus `x` times its density.
fn gelu_slopes<T: Real>(cpu: &Cpu, inputs: &[T], slopes: &mut [T]) {
    let mut bells = [T::zero(); PIECE];
    for (inputs, slopes) in zip(inputs.chunks(PIECE), slopes.chunks_mut(PIECE)) {
        let bells = &mut bells[..inputs.len()];
        each(cpu, inputs, bells, |x| -(x * x).half());
        T::apply(Function::Exp, cpu, bells);
        each(cpu, inputs, slopes, |x| x * T::of(FRAC_1_SQRT_2));
        T::apply(Function::Erf, cpu, slopes);
        for (slope, (&x, &bell)) in zip(slopes, zip(inputs, &*bells)) {
            *slope = (T::one() + *slope + x * bell * T::of(FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).half();
        }
    }
}

/// The derivative of the gamma function's logarithm.
fn digamma(x: f64) -> f64 {
    /// The Bernoulli numbers `B(2n) / 2n` of the asymptotic series.
    const SERIES: [f64; 5] = [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0];
    let (mut x, mut shift) = if x < 0.0 { (1.0 - x, -PI / (PI * x).tan()) } else { (x, 0.0) };
    while x < 12.0 {
        shift -= 1.0 / x;
        x += 1.0;
    }
    let tail = SERIES.iter().rev().fold(0.0, |tail, term| (tail + term) / (x * x));
    shift + x.ln() - 0.5 / x - tail
}

impl Operator for UnaryGradient {
    core_operator!();
    elementwise!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, inputs, output) = (context.cpu, [inputs[0], inputs[1]], &mut outputs[0]);
        if output.dtype.is_float() && output.dtype != DType::F64 {
            map::<f32, 2>(cpu, inputs, output, self.cost(), &|cpu, [g, at], to| self.apply(cpu, g, at, to));
        } else {
            map::<f64, 2>(cpu, inputs, output, self.cost(), &|cpu, [g, at], to| self.apply(cpu, g, at, to));
        }
        Ok(())
    }
}
