//! Functions that the maths libraries lack, or have only for one value at a time.
//!
//! The approximations are branch-free float64 code that compiles to vector instructions. They are accurate
//! enough for a float32 result, and give NaN for the arguments that they leave to the exact function.

use std::f64::consts::{
    FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2,
};
use std::hint::select_unpredictable as select;

use crate::cpu::{Cpu, vectorize};

const MANTISSA_BITS: u32 = 52;
/// Adding this rounds to an integer, which the last bits of the sum then hold.
const ROUNDER: f64 = (3_u64 << (MANTISSA_BITS - 1)) as f64;
/// Up to here, one product takes the half turns off an angle.
const LARGEST_PLAIN_ANGLE: f64 = 8192.0;

/// Replaces each NaN among `results` with the `exact` value at its index.
pub(super) fn correct(cpu: &Cpu, results: &mut [f32], exact: &dyn Fn(usize) -> f32) {
    let has_gaps = vectorize(
        cpu,
        #[inline(always)]
        || results.iter().fold(false, |any, result| any | result.is_nan()),
    );
    if has_gaps {
        let gaps = results.iter_mut().enumerate().filter(|(_, result)| result.is_nan());
        gaps.for_each(|(index, result)| *result = exact(index));
    }
}

/// Coefficients go from the lowest power up.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut value = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        value = value * x + coefficients[power];
    }
    value
}

/// The reciprocals of `numbers`.
const fn one_over<const N: usize>(mut numbers: [f64; N]) -> [f64; N] {
    let mut index = 0;
    while index < N {
        numbers[index] = 1.0 / numbers[index];
        index += 1;
    }
    numbers
}

#[inline(always)]
pub(super) fn ln(x: f64) -> f64 {
    const ATANH: [f64; 6] = one_over([1.0, 3.0, 5.0, 7.0, 9.0, 11.0]);
    // The mantissa is taken from sqrt(1/2) to sqrt(2).
    let exponent =
        x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()).wrapping_add(1_f64.to_bits()) >> MANTISSA_BITS;
    let mantissa =
        f64::from_bits(x.to_bits().wrapping_sub(exponent << MANTISSA_BITS).wrapping_add(1_f64.to_bits()));
    let exponent = f64::from_bits(ROUNDER.to_bits() | exponent) - (ROUNDER + 1023.0);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let value = exponent * LN_2 + 2.0 * ratio * polynomial(ratio * ratio, ATANH);
    select((x > 0.0) & (x < f64::INFINITY), value, f64::NAN)
}

#[inline(always)]
pub(super) fn ln_1p(x: f64) -> f64 {
    select(x.abs() < 1e-8, x, ln(1.0 + x))
}

/// Gives `(scale, rest)` with `exp(x) = scale * (1 + rest)`.
#[inline(always)]
fn split_exp(x: f64) -> (f64, f64) {
    const TAYLOR: [f64; 8] = one_over([1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0, 40320.0]);
    let x = x.clamp(-200.0, 200.0);
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2;
    (
        f64::from_bits((rounded.to_bits() << MANTISSA_BITS).wrapping_add(1_f64.to_bits())),
        rest * polynomial(rest, TAYLOR),
    )
}

#[inline(always)]
pub(super) fn exp(x: f64) -> f64 {
    let (scale, rest) = split_exp(x);
    scale + scale * rest
}

#[inline(always)]
pub(super) fn exp_m1(x: f64) -> f64 {
    let (scale, rest) = split_exp(x);
    scale - 1.0 + scale * rest
}

#[inline(always)]
pub(super) fn sinh(x: f64) -> f64 {
    let grown = exp_m1(x.abs());
    (0.5 * (grown + grown / (grown + 1.0))).copysign(x)
}

#[inline(always)]
pub(super) fn cosh(x: f64) -> f64 {
    let grown = exp(x);
    0.5 * (grown + 1.0 / grown)
}

#[inline(always)]
pub(super) fn asinh(x: f64) -> f64 {
    ln_1p(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x)
}

#[inline(always)]
pub(super) fn cbrt(x: f64) -> f64 {
    exp(ln(x.abs()) * (1.0 / 3.0)).copysign(x)
}

/// `sin(angle + phase * pi)`.
#[inline(always)]
pub(super) fn wave(angle: f64, phase: f64) -> f64 {
    const TAYLOR: [f64; 7] = one_over([1.0, -6.0, 120.0, -5040.0, 362_880.0, -39_916_800.0, 6_227_020_800.0]);
    let rounded = angle * FRAC_1_PI + phase + ROUNDER;
    let rest = angle - (rounded - ROUNDER - phase) * PI;
    // An odd number of half turns changes the sign.
    let sine = f64::from_bits((rest * polynomial(rest * rest, TAYLOR)).to_bits() ^ rounded.to_bits() << 63);
    select(angle.abs() <= LARGEST_PLAIN_ANGLE, sine, f64::NAN)
}

/// The angle of the point `(x, y)`, for `x >= 0`.
#[inline(always)]
pub(super) fn angle(x: f64, y: f64) -> f64 {
    const TAYLOR: [f64; 9] = one_over([1.0, -3.0, 5.0, -7.0, 9.0, -11.0, 13.0, -15.0, 17.0]);
    // Turning the point by none, one or two eighths of a circle brings it within a sixteenth of the axis.
    let height = y.abs();
    let (is_low, is_high) = (height < (SQRT_2 - 1.0) * x, height > (SQRT_2 + 1.0) * x);
    let choose = |low: f64, middle: f64, high: f64| select(is_low, low, select(is_high, high, middle));
    let slope = choose(height, height - x, -x) / choose(x, height + x, height);
    (choose(0.0, FRAC_PI_4, FRAC_PI_2) + slope * polynomial(slope * slope, TAYLOR)).copysign(y)
}

/// The inverse of the error function.
pub(super) fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    // Winitzki's approximation is good to 0.2%, and each of Halley's steps triples the correct digits.
    const A: f64 = 0.147;
    let log = (-size).ln_1p() + size.ln_1p();
    let middle = 2.0 / (PI * A) + log / 2.0;
    let guess = ((middle * middle - log / A).sqrt() - middle).sqrt();
    let mut x = if size < 0.01 { size / FRAC_2_SQRT_PI } else { guess };
    for _ in 0..3 {
        let error = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        x -= error / (FRAC_2_SQRT_PI * (-x * x).exp() + x * error);
    }
    x.copysign(y)
}
