//! Transcendental functions on vectors, accurate to a few units in the last place.

use std::f32::consts::{LOG2_E, SQRT_2};

use super::Cpu;
use super::simd::{Several, Vector, dispatch, kernel};
use super::tasks::STREAM_CHUNK;

const SIGN: u32 = 1 << 31;
const MANTISSA: u32 = (1 << 23) - 1;
/// From here to twice as much, the mantissa of a float is an integer.
const TWO_TO_23: f32 = 8_388_608.0;
/// ln 2 in two parts. The first is short enough for its product with an exponent to be exact.
const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

/// An element-wise function with a vector kernel.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Function {
    Exp,
    Log,
    Sigmoid,
    Tanh,
    Erf,
    /// The exact form, `x * (1 + erf(x / sqrt(2))) / 2`.
    Gelu,
}

impl Function {
    /// Fills `output` with the function of `input`, on all threads.
    pub fn map(self, cpu: &Cpu, input: &[f32], output: &mut [f32]) {
        assert_eq!(input.len(), output.len());
        dispatch!(cpu, V => cpu.for_chunks(output, STREAM_CHUNK, |index, chunk| {
            let source = &input[index * STREAM_CHUNK..];
            // SAFETY: `source` is at least as long as `chunk`.
            unsafe { self.stream::<Several<V, 3>>(source.as_ptr(), chunk.as_mut_ptr(), chunk.len()) }
        }));
    }

    /// Replaces each value with its function, on the calling thread.
    pub fn apply(self, cpu: &Cpu, values: &mut [f32]) {
        let start = values.as_mut_ptr();
        // SAFETY: source and target are the slice itself.
        dispatch!(cpu, V => unsafe { self.stream::<Several<V, 3>>(start, start, values.len()) });
    }

    /// # Safety
    /// `len` floats are readable at `source` and writable at `target`, which may be the same place.
    unsafe fn stream<V: Vector>(self, source: *const f32, target: *mut f32, len: usize) {
        macro_rules! each {
            ($function:ident) => {
                kernel!(
                    V,
                    for at in (0..len).step_by(V::LANES) {
                        // SAFETY: nothing past `len` is touched.
                        unsafe {
                            let x = V::load_up_to(source.add(at), len - at);
                            $function(x).store_up_to(target.add(at), len - at);
                        }
                    }
                )
            };
        }
        match self {
            Self::Exp => each!(exp),
            Self::Log => each!(log),
            Self::Sigmoid => each!(sigmoid),
            Self::Tanh => each!(tanh),
            Self::Erf => each!(erf),
            Self::Gelu => each!(gelu),
        }
    }
}

/// Coefficients go from the highest power down.
#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut value = V::splat(coefficients[0]);
    for i in 1..N {
        value = value.mul_add(x, V::splat(coefficients[i]));
    }
    value
}

/// The integer nearest to `x * factor`.
#[inline(always)]
fn round_product<V: Vector>(x: V, factor: f32) -> V {
    let no_fraction = V::splat(1.5 * TWO_TO_23);
    x.mul_add(V::splat(factor), no_fraction) - no_fraction
}

/// `2^n` for a whole `n` from -126 to 127, and zero for -127.
#[inline(always)]
fn power_of_two<V: Vector>(n: V) -> V {
    (n + V::splat(TWO_TO_23 + 127.0)).shift_into_exponent()
}

/// Gives `(n, q)` with `exp(x) = 2^n * (1 + q)`.
#[inline(always)]
fn split_exp<V: Vector>(x: V) -> (V, V) {
    const TAYLOR: [f32; 6] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];
    let n = round_product(x, LOG2_E);
    let rest = n.mul_add(V::splat(-LN_2[1]), n.mul_add(V::splat(-LN_2[0]), x));
    (n, polynomial(rest, TAYLOR).mul_add(rest * rest, rest))
}

#[inline(always)]
fn exp<V: Vector>(x: V) -> V {
    let (n, q) = split_exp(V::splat(89.0).min(V::splat(-104.0).max(x)));
    // Scaling in two steps reaches both the denormals and infinity.
    let half = round_product(n, 0.5);
    let scale = power_of_two(half);
    q.mul_add(scale, scale) * power_of_two(n - half)
}

/// `exp(x)` for `x <= 0`, with zero in place of denormal results.
#[inline(always)]
fn exp_of_negative<V: Vector>(x: V) -> V {
    let (n, q) = split_exp(V::splat(-88.0).max(x));
    let scale = power_of_two(n);
    q.mul_add(scale, scale)
}

/// `exp(x) - 1` for `|x| < 87`.
#[inline(always)]
fn exp_minus_one<V: Vector>(x: V) -> V {
    let (n, q) = split_exp(x);
    let scale = power_of_two(n);
    q.mul_add(scale, scale - V::splat(1.0))
}

#[inline(always)]
fn log<V: Vector>(x: V) -> V {
    const TWICE_ATANH: [f32; 4] = [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0];
    let (one, least_normal) = (V::splat(1.0), V::splat(f32::MIN_POSITIVE));
    let normal = x.if_below(least_normal, x * V::splat(TWO_TO_23), x);
    let bias = x.if_below(least_normal, V::splat(TWO_TO_23 + 150.0), V::splat(TWO_TO_23 + 127.0));
    let exponent = normal.shift_out_of_exponent().or_bits(V::splat(TWO_TO_23)) - bias;
    let mantissa = normal.and_bits(MANTISSA).or_bits(one);
    let exponent = mantissa.if_below(V::splat(SQRT_2), exponent, exponent + one);
    let mantissa = mantissa.if_below(V::splat(SQRT_2), mantissa, mantissa * V::splat(0.5));

    let ratio = (mantissa - one) / (mantissa + one);
    let square = ratio * ratio;
    let series = polynomial(square, TWICE_ATANH).mul_add(square * ratio, ratio + ratio);
    let value = exponent.mul_add(V::splat(LN_2[0]), exponent.mul_add(V::splat(LN_2[1]), series));

    let not_positive = x.if_below(V::zero(), V::splat(f32::NAN), V::splat(f32::NEG_INFINITY));
    x.if_below(V::splat(f32::INFINITY), V::zero().if_below(x, value, not_positive), x)
}

#[inline(always)]
pub(super) fn sigmoid<V: Vector>(x: V) -> V {
    let small = exp_of_negative(x.or_bits(V::splat(-0.0)));
    x.if_below(V::zero(), small, V::splat(1.0)) / (small + V::splat(1.0))
}

#[inline(always)]
pub(super) fn tanh<V: Vector>(x: V) -> V {
    let size = V::splat(10.0).min(x.and_bits(!SIGN));
    let grown = exp_minus_one(size + size);
    (grown / (grown + V::splat(2.0))).or_bits(x.and_bits(SIGN))
}

#[inline(always)]
fn erf<V: Vector>(x: V) -> V {
    /// `ln(1 - erf(x)) / x` on `[0, 4]`, fitted to a relative error in `erf` of 4e-8.
    const FIT: [f32; 8] = [
        -4.071_147_5e-5,
        3.810_231_3e-4,
        -1.251_801e-3,
        -2.056_525e-4,
        1.932_167_8e-2,
        -0.102_814_4,
        -0.636_616_47,
        -std::f32::consts::FRAC_2_SQRT_PI,
    ];
    let size = V::splat(4.0).min(x.and_bits(!SIGN));
    exp_minus_one(size * polynomial(size, FIT)).and_bits(!SIGN).or_bits(x.and_bits(SIGN))
}

/// `2^x` for `x` from -127, which gives zero, to 128, which gives infinity. Its factors are given apart.
#[inline(always)]
fn split_exp2<V: Vector>(x: V) -> (V, V) {
    /// `2^x` on `[-0.5, 0.5]`, fitted to a relative error of 1e-7.
    #[allow(clippy::approx_constant)]
    const FIT: [f32; 6] = [1.326_473_9e-3, 9.671_517e-3, 5.550_733_6e-2, 0.240_222_42, 0.693_147, 1.0];
    let bias = V::splat(1.5 * TWO_TO_23 + 127.0);
    let rounded = x + bias;
    (rounded.shift_into_exponent(), polynomial(x - (rounded - bias), FIT))
}

/// `2^x` for `x <= 0`, with zero in place of denormal results.
#[inline(always)]
pub(super) fn exp2_of_negative<V: Vector>(x: V) -> V {
    let (whole, rest) = split_exp2(V::splat(-127.0).max(x));
    whole * rest
}

#[inline(always)]
pub(super) fn silu<V: Vector>(x: V) -> V {
    let (whole, rest) = split_exp2(V::splat(128.0).min(V::splat(-127.0).max(x * V::splat(-LOG2_E))));
    x / whole.mul_add(rest, V::splat(1.0))
}

#[inline(always)]
pub(super) fn gelu<V: Vector>(x: V) -> V {
    /// The binary logarithm of the normal distribution's tail, fitted to an error in the result of 2e-7.
    const FIT: [f32; 7] =
        [2.386_145e-5, -6.893_399e-4, 7.823_499e-3, -5.302_765_6e-2, -0.459_041_54, -1.151_121_9, -1.0];
    let size = V::splat(12.0).min(x.and_bits(!SIGN));
    let (whole, rest) = split_exp2(polynomial(size, FIT));
    (whole * size.or_bits(V::splat(-0.0))).mul_add(rest, V::zero().max(x))
}
