//! Functions that the maths libraries lack, or have only one value at a time.

use std::f64::consts::{FRAC_1_PI, FRAC_2_SQRT_PI, PI};

use super::map::{PIECE, each};
use crate::cpu::Cpu;

/// Up to here, one float64 product takes whole turns off an angle with float32 accuracy.
const LARGEST_PLAIN_ANGLE: f32 = 8192.0;
/// Adding this rounds to an integer, which the last bits of the sum then hold.
const ROUNDER: f32 = 12_582_912.0;

pub(super) fn sines(cpu: &Cpu, angles: &[f32], results: &mut [f32]) {
    waves(cpu, angles, results, 0.0, f32::sin);
}

pub(super) fn cosines(cpu: &Cpu, angles: &[f32], results: &mut [f32]) {
    waves(cpu, angles, results, 0.5, f32::cos);
}

/// Computes `sin(angle + phase * pi)`, with `exact` for the angles that are too large.
fn waves(cpu: &Cpu, angles: &[f32], results: &mut [f32], phase: f32, exact: fn(f32) -> f32) {
    let is_large = |angle: &f32| angle.abs() > LARGEST_PLAIN_ANGLE;
    for (angles, results) in angles.chunks(PIECE).zip(results.chunks_mut(PIECE)) {
        each(cpu, angles, results, |angle| wave(angle, phase));
        if angles.iter().fold(false, |any, angle| any | is_large(angle)) {
            let large = results.iter_mut().zip(angles).filter(|(_, angle)| is_large(angle));
            large.for_each(|(slot, &angle)| *slot = exact(angle));
        }
    }
}

#[inline(always)]
fn wave(angle: f32, phase: f32) -> f32 {
    const TAYLOR: [f32; 6] =
        [1.0 / 6_227_020_800.0, -1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
    let rounded = angle * FRAC_1_PI as f32 + phase + ROUNDER;
    let rest = (f64::from(angle) - f64::from(rounded - ROUNDER - phase) * PI) as f32;
    let square = rest * rest;
    let series = TAYLOR[1..].iter().fold(TAYLOR[0], |sum, term| sum * square + term);
    let sine = (rest.abs() + rest.abs() * square * series).min(1.0).copysign(rest);
    // An odd number of half turns changes the sign. The sum brings back the NaN that `min` drops.
    f32::from_bits(sine.to_bits() ^ (rounded.to_bits() << 31)) + (angle * 0.0)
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
