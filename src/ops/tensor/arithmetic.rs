//! Functions of two numbers, and their kernels.

use bytemuck::{cast_slice, cast_slice_mut};

use super::number::Number;
use super::special::{correct, exp, ln};
use crate::cuda::Formula;
use crate::ops::map::{CHEAP, COSTLY, each, map, tuned};
use crate::ops::prelude::*;

/// Comparisons and logical functions give 1 or 0 in the operands' dtype.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Has the sign of the divisor.
    Modulo,
    /// Has the sign of the dividend.
    Remainder,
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
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

impl Arithmetic {
    pub(super) fn needs_integers(self) -> bool {
        matches!(self, Self::BitAnd | Self::BitOr | Self::BitXor | Self::ShiftLeft | Self::ShiftRight)
    }

    pub(crate) fn formula(self) -> Formula {
        macro_rules! namesakes {
            ($($name:ident)+) => {
                match self {
                    $(Self::$name => Formula::$name,)+
                }
            };
        }
        namesakes! {
            Add Subtract Multiply Divide Modulo Remainder Power Hypot Maximum Minimum
            Equal NotEqual Greater GreaterEqual Lesser LesserEqual And Or Xor BitAnd BitOr BitXor ShiftLeft ShiftRight
        }
    }

    /// Fills `output` from two operands that broadcast to its shape, computing as for `dtype`.
    pub(super) fn run(
        self,
        cpu: &Cpu,
        dtype: DType,
        operands: [View<'_>; 2],
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        if self == Self::Divide && !dtype.is_float() {
            let mut divisors = operands[1].bytes.chunks_exact(operands[1].dtype.size());
            let zero = divisors.position(|bytes| bytes.iter().all(|&byte| byte == 0));
            zero.map_or(Ok(()), |at| {
                Err(failure!("integer division by zero, at element {at} of the divisor"))
            })?;
        }
        let is_costly =
            matches!(self, Self::Modulo | Self::Remainder | Self::Power | Self::Hypot) || dtype == DType::F16;
        let cost = if is_costly { COSTLY } else { CHEAP };
        with_number!(dtype, T => map::<T, 2>(cpu, operands, output, cost, &|cpu, [a, b], results| {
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
            Self::Remainder => called_pairs(a, b, results, T::remainder),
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
            Self::BitAnd => called_pairs(a, b, results, |a, b| T::from_i64(a.to_i64() & b.to_i64())),
            Self::BitOr => called_pairs(a, b, results, |a, b| T::from_i64(a.to_i64() | b.to_i64())),
            Self::BitXor => called_pairs(a, b, results, |a, b| T::from_i64(a.to_i64() ^ b.to_i64())),
            Self::ShiftLeft => {
                called_pairs(a, b, results, |a, b| T::from_i64(a.to_i64().unbounded_shl(places(b))))
            }
            Self::ShiftRight => called_pairs(a, b, results, shifted_right),
        }
    }
}

/// A negative distance shifts all bits out, as one beyond the width does.
fn places<T: Number>(distance: T) -> u32 {
    distance.to_i64().try_into().unwrap_or(u32::MAX)
}

fn shifted_right<T: Number>(value: T, distance: T) -> T {
    let (bits, places) = (value.to_i64(), places(distance));
    T::from_i64(if value < T::ZERO {
        bits.unbounded_shr(places)
    } else {
        bits.cast_unsigned().unbounded_shr(places).cast_signed()
    })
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
