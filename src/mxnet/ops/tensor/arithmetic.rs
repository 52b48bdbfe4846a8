//! Functions of two numbers, and their kernels.

use std::hint::select_unpredictable;

use bytemuck::{cast_slice, cast_slice_mut};

use super::special::{correct, exp, ln};
use crate::Result;
use crate::cpu::Cpu;
use crate::ops::map::{CHEAP, COSTLY, each, map, tuned};
use crate::tensor::{DType, Element, View, ViewMut};

/// A type in which operators compute. Integers wrap around.
pub(super) trait Number: Element {
    const ZERO: Self;
    const ONE: Self;
    const LEAST: Self;
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
    /// The remainder of a division that rounds towards zero.
    fn remainder(self, other: Self) -> Self;
    fn power(self, exponent: Self) -> Self;
    fn hypotenuse(self, other: Self) -> Self;
    fn magnitude(self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// NaN if either is.
    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        select_unpredictable((self > other) | self.is_nan(), self, other)
    }

    /// NaN if either is.
    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        select_unpredictable((self < other) | self.is_nan(), self, other)
    }

    /// Has the sign of `divisor`, and is 0 if that is.
    fn modulo(self, divisor: Self) -> Self {
        if divisor == Self::ZERO {
            return Self::ZERO;
        }
        let rest = self.remainder(divisor);
        if rest != Self::ZERO && (rest < Self::ZERO) != (divisor < Self::ZERO) {
            rest.plus(divisor)
        } else {
            rest
        }
    }

    #[inline(always)]
    fn truth(holds: bool) -> Self {
        if holds { Self::ONE } else { Self::ZERO }
    }
}

macro_rules! numbers {
    ($($type:ty),+: $least:ident..$greatest:ident, $methods:tt) => {$(
        numbers!(@one $type, $least, $greatest, $methods);
    )+};
    (@one $type:ty, $least:ident, $greatest:ident, { $($method:ident($a:ident $(, $b:ident)?) = $value:expr;)+ }) => {
        impl Number for $type {
            const ZERO: Self = 0_u8 as Self;
            const ONE: Self = 1_u8 as Self;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;

            $(#[inline(always)]
            fn $method(self $(, $b: Self)?) -> Self {
                let $a = self;
                $value
            })+
        }
    };
}

numbers!(f32, f64: NEG_INFINITY..INFINITY, {
    plus(a, b) = a + b;
    minus(a, b) = a - b;
    times(a, b) = a * b;
    over(a, b) = a / b;
    remainder(a, b) = a % b;
    power(a, b) = a.powf(b);
    hypotenuse(a, b) = a.hypot(b);
    magnitude(a) = a.abs();
});

numbers!(i64: MIN..MAX, {
    plus(a, b) = a.wrapping_add(b);
    minus(a, b) = a.wrapping_sub(b);
    times(a, b) = a.wrapping_mul(b);
    over(a, b) = a.wrapping_div(b);
    remainder(a, b) = a.wrapping_rem(b);
    power(a, b) = whole_power(a, b);
    hypotenuse(a, b) = (a as f64).hypot(b as f64) as i64;
    magnitude(a) = a.wrapping_abs();
});

/// A power with a negative exponent is rounded towards zero.
fn whole_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && !matches!(base, -1 | 1) {
        return 0;
    }
    let (high, low) = (exponent.unsigned_abs() >> 31, exponent.unsigned_abs() % (1 << 31));
    let large_part = if high == 0 { 1 } else { whole_power(base.wrapping_pow(1 << 31), high.cast_signed()) };
    large_part.wrapping_mul(base.wrapping_pow(low as u32))
}

/// A sum in the operands' own dtype.
#[inline(always)]
pub(super) fn sum_of<T: Element>(a: T, b: T) -> T {
    if T::DTYPE.is_float() {
        T::from_f64(a.to_f64() + b.to_f64())
    } else {
        T::from_i64(a.to_i64().wrapping_add(b.to_i64()))
    }
}

/// Evaluates `$body` with `$T` as the `Number` in which `$dtype` is computed.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body, F32 | F16 | BF16: f32, F64: f64, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | Bool: i64)
    };
}
pub(super) use with_number;

/// Comparisons and logical functions give 1 or 0 in the operands' dtype.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Hypot,
    Maximum,
    Minimum,
    Equal,
    NotEqual,
    Greater,
    GreaterEqual,
    Lesser,
    LesserEqual,
    And,
    Or,
    Xor,
}

impl Arithmetic {
    /// Fills `output` from two operands that broadcast to its shape.
    pub(super) fn run(self, cpu: &Cpu, operands: [View<'_>; 2], output: &mut ViewMut<'_>) -> Result<()> {
        if !output.dtype.is_float()
            && !matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Equal | Self::NotEqual)
        {
            operands.iter().try_for_each(View::check_fits_i64)?;
        }
        if self == Self::Divide && !output.dtype.is_float() {
            let mut divisors = operands[1].bytes.chunks_exact(operands[1].dtype.size());
            let zero = divisors.position(|bytes| bytes.iter().all(|&byte| byte == 0));
            zero.map_or(Ok(()), |at| {
                Err(failure!("integer division by zero, at element {at} of the divisor"))
            })?;
        }
        let is_costly =
            matches!(self, Self::Modulo | Self::Power | Self::Hypot) || output.dtype == DType::F16;
        let cost = if is_costly { COSTLY } else { CHEAP };
        with_number!(output.dtype, T => map::<T, 2>(cpu, operands, output, cost, &|cpu, [a, b], results| {
            self.apply(cpu, a, b, results);
        }));
        Ok(())
    }

    fn apply<T: Number>(self, cpu: &Cpu, a: &[T], b: &[T], results: &mut [T]) {
        let holds = |value: T| value != T::ZERO;
        match self {
            Self::Add => pairs(cpu, a, b, results, T::plus),
            Self::Subtract => pairs(cpu, a, b, results, T::minus),
            Self::Multiply => pairs(cpu, a, b, results, T::times),
            Self::Divide => pairs(cpu, a, b, results, T::over),
            Self::Modulo => called_pairs(a, b, results, T::modulo),
            Self::Power if b == [T::from_i64(2)] => Self::Multiply.apply(cpu, a, a, results),
            Self::Power if T::DTYPE.is_float() && b == [T::from_f64(0.5)] => {
                each(cpu, a, results, half_power)
            }
            Self::Power if T::DTYPE == DType::F32 => {
                powers(cpu, cast_slice(a), cast_slice(b), cast_slice_mut(results))
            }
            Self::Power => called_pairs(a, b, results, T::power),
            Self::Hypot => called_pairs(a, b, results, T::hypotenuse),
            Self::Maximum => pairs(cpu, a, b, results, T::greater),
            Self::Minimum => pairs(cpu, a, b, results, T::lesser),
            Self::Equal => pairs(cpu, a, b, results, |a, b| T::truth(a == b)),
            Self::NotEqual => pairs(cpu, a, b, results, |a, b| T::truth(a != b)),
            Self::Greater => pairs(cpu, a, b, results, |a, b| T::truth(a > b)),
            Self::GreaterEqual => pairs(cpu, a, b, results, |a, b| T::truth(a >= b)),
            Self::Lesser => Self::Greater.apply(cpu, b, a, results),
            Self::LesserEqual => Self::GreaterEqual.apply(cpu, b, a, results),
            Self::And => pairs(cpu, a, b, results, |a, b| T::truth(holds(a) & holds(b))),
            Self::Or => pairs(cpu, a, b, results, |a, b| T::truth(holds(a) | holds(b))),
            Self::Xor => pairs(cpu, a, b, results, |a, b| T::truth(holds(a) ^ holds(b))),
        }
    }
}

/// `pow(x, 0.5)`, which differs from the square root at -0 and at minus infinity.
#[inline(always)]
fn half_power<T: Number>(x: T) -> T {
    if x == T::LEAST { T::GREATEST } else { T::from_f64(x.to_f64().sqrt()).magnitude() }
}

fn powers(cpu: &Cpu, bases: &[f32], exponents: &[f32], results: &mut [f32]) {
    pairs(
        cpu,
        bases,
        exponents,
        results,
        #[inline(always)]
        |base, exponent| exp(f64::from(exponent) * ln(base.into())) as f32,
    );
    correct(cpu, results, &|index| operand(bases, index).powf(operand(exponents, index)));
}

/// The value at `index` of an operand that may be a single value.
fn operand<T: Copy>(values: &[T], index: usize) -> T {
    values[index.min(values.len() - 1)]
}

#[inline(always)]
fn pairs<T: Number>(cpu: &Cpu, a: &[T], b: &[T], results: &mut [T], function: impl Fn(T, T) -> T) {
    tuned::<T, _>(
        cpu,
        #[inline(always)]
        || match (a, b) {
            (_, &[b]) => {
                for (slot, &a) in results.iter_mut().zip(a) {
                    *slot = function(a, b);
                }
            }
            (&[a], _) => {
                for (slot, &b) in results.iter_mut().zip(b) {
                    *slot = function(a, b);
                }
            }
            _ => {
                for (slot, (&a, &b)) in results.iter_mut().zip(a.iter().zip(b)) {
                    *slot = function(a, b);
                }
            }
        },
    );
}

/// For functions that cost far more than a call.
fn called_pairs<T: Number>(a: &[T], b: &[T], results: &mut [T], function: fn(T, T) -> T) {
    for (index, slot) in results.iter_mut().enumerate() {
        *slot = function(operand(a, index), operand(b, index));
    }
}
