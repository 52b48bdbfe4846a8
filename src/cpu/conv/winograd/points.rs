//! Winograd's one-dimensional transforms, derived from their points.
//!
//! `P` points give `P + 1 - TAPS` outputs. They are zero, pairs `+p` and `-p`, and infinity if `P` is even, in that
//! order. Each pair shares its even and odd terms. The scale that each point needs is applied with the
//! outputs, where it costs nothing.

use crate::cpu::simd::Vector;

pub(super) const MAX_POINTS: usize = 8;
const MAX_PAIRS: usize = (MAX_POINTS - 1) / 2;

pub(in crate::cpu) struct Points<const P: usize, const TAPS: usize = 3>;

/// The product of `y - p * p` over the points but the `skipped`th, as coefficients from `y^0` up.
const fn vanishing(points: &[f64], skipped: usize) -> [f64; MAX_PAIRS + 1] {
    let mut product = [1.0, 0.0, 0.0, 0.0];
    let mut pair = 0;
    while pair < points.len() {
        if pair != skipped {
            let (root, [a, b, c, d]) = (points[pair] * points[pair], product);
            product = [-root * a, a - root * b, b - root * c, c - root * d];
        }
        pair += 1;
    }
    product
}

impl<const P: usize, const TAPS: usize> Points<P, TAPS> {
    pub const OUTPUTS: usize = P + 1 - TAPS;
    const PAIRS: usize = (P - 1) / 2;
    const HAS_INFINITY: bool = P.is_multiple_of(2);

    /// Sets that round little, and whose coefficients are exact in a float.
    const POSITIVE: &[f64] = match Self::PAIRS {
        1 => &[1.0],
        2 => &[0.625, 1.5],
        _ => &[0.5, 1.0, 2.0],
    };

    /// For each pair the polynomial that vanishes at the others, then the one that vanishes at all.
    const VANISHING: [[f64; MAX_PAIRS + 1]; MAX_PAIRS + 1] = {
        let points = Self::POSITIVE;
        [vanishing(points, 0), vanishing(points, 1), vanishing(points, 2), vanishing(points, 3)]
    };

    /// For each pair, its scale times the powers of its point.
    const OUTPUT: [[f32; MAX_POINTS]; MAX_PAIRS] = {
        let mut table = [[0.0; MAX_POINTS]; MAX_PAIRS];
        let mut entry = 0;
        while entry < Self::PAIRS * MAX_POINTS {
            let (pair, power) = (entry / MAX_POINTS, entry % MAX_POINTS);
            let (point, [a, b, c, _]) = (Self::POSITIVE[pair], Self::VANISHING[pair]);
            let square = point * point;
            let mut value = 1.0 / (2.0 * square * (a + square * (b + square * c)));
            let mut factors = 0;
            while factors < power {
                value *= point;
                factors += 1;
            }
            table[pair][power] = value as f32;
            entry += 1;
        }
        table
    };

    /// The finite point at `index`.
    pub fn at(index: usize) -> Option<f32> {
        match index {
            0 => Some(0.0),
            _ if Self::HAS_INFINITY && index == P - 1 => None,
            _ => Some(Self::POSITIVE[(index - 1) / 2] as f32 * if index % 2 == 1 { 1.0 } else { -1.0 }),
        }
    }

    /// Every other value from `first` on, weighted by a polynomial whose highest coefficient is one.
    #[inline(always)]
    fn weigh<V: Vector>(values: &[V; P], first: usize, polynomial: usize, degree: usize) -> V {
        let mut sum = values[first + 2 * degree];
        for power in 0..degree {
            sum = values[first + 2 * power].mul_add(V::splat(Self::VANISHING[polynomial][power] as f32), sum);
        }
        sum
    }

    /// Sets the values of a pair to `even + p * odd` and `even - p * odd`.
    #[inline(always)]
    fn set_pair<V: Vector>(values: &mut [V; P], pair: usize, even: V, odd: V) {
        let point = Self::POSITIVE[pair] as f32;
        values[1 + 2 * pair] = odd.mul_add(V::splat(point), even);
        values[2 + 2 * pair] = odd.mul_add(V::splat(-point), even);
    }

    #[inline(always)]
    pub fn input<V: Vector>(inputs: &[V; P]) -> [V; P] {
        let mut values = [Self::weigh(inputs, 0, MAX_PAIRS, Self::PAIRS); P];
        for pair in 0..Self::PAIRS {
            let (even, odd) = (
                Self::weigh(inputs, 2, pair, Self::PAIRS - 1),
                Self::weigh(inputs, 1, pair, Self::PAIRS - 1),
            );
            Self::set_pair(&mut values, pair, even, odd);
        }
        if Self::HAS_INFINITY {
            values[P - 1] = Self::weigh(inputs, 1, MAX_PAIRS, Self::PAIRS);
        }
        values
    }

    #[inline(always)]
    pub fn filter<V: Vector>(taps: [V; TAPS]) -> [V; P] {
        let mut values = [taps[TAPS - 1]; P];
        values[0] = taps[0];
        for pair in 0..Self::PAIRS {
            let square = V::splat((Self::POSITIVE[pair] * Self::POSITIVE[pair]) as f32);
            let mut parts = [taps[0], taps[1]];
            for tap in 2..TAPS {
                parts[tap - 2] = taps[tap].mul_add(square, parts[tap - 2]);
            }
            Self::set_pair(&mut values, pair, parts[0], parts[1]);
        }
        values
    }

    /// Only the first `OUTPUTS` results mean anything.
    #[inline(always)]
    pub fn output<V: Vector>(products: &[V; P]) -> [V; P] {
        let mut outputs = [V::splat(-0.0); P];
        outputs[0] = products[0] * V::splat((1.0 / Self::VANISHING[MAX_PAIRS][0]) as f32);
        if Self::HAS_INFINITY {
            outputs[Self::OUTPUTS - 1] = products[P - 1];
        }
        for pair in 0..Self::PAIRS {
            let (plus, minus) = (products[1 + 2 * pair], products[2 + 2 * pair]);
            let parts = [plus + minus, plus - minus];
            for power in 0..Self::OUTPUTS {
                outputs[power] =
                    parts[power % 2].mul_add(V::splat(Self::OUTPUT[pair][power]), outputs[power]);
            }
        }
        outputs
    }
}
