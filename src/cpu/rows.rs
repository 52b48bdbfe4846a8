//! Normalisations along the rows of a matrix.

use std::f32::consts::LOG2_E;

use super::Cpu;
use super::math::exp2_of_negative;
use super::simd::{LINE, Several, Vector, dispatch, kernel};
use super::tasks::STREAM_CHUNK;

/// Writes the softmax of `scale * row` for each row of `columns` values.
pub fn softmax(cpu: &Cpu, input: &[f32], columns: usize, scale: f32, output: &mut [f32]) {
    dispatch!(cpu, V => for_rows(cpu, input, columns, output, &|input, output| {
        softmax_rows::<Several<V, 3>>(input, columns, scale, output)
    }));
}

/// Writes `(row - mean) / sqrt(variance + epsilon) * gamma + beta` for each row of `gamma.len()` values.
pub fn layer_norm(cpu: &Cpu, input: &[f32], gamma: &[f32], beta: &[f32], epsilon: f32, output: &mut [f32]) {
    assert_eq!(gamma.len(), beta.len());
    dispatch!(cpu, V => for_rows(cpu, input, gamma.len(), output, &|input, output| {
        normalize_rows::<Several<V, 3>>(input, gamma, beta, epsilon, output)
    }));
}

type RowsTask<'a> = dyn Fn(&[f32], &mut [f32]) + Sync + 'a;

fn for_rows(cpu: &Cpu, input: &[f32], columns: usize, output: &mut [f32], task: &RowsTask) {
    assert!(input.len() == output.len() && input.len().is_multiple_of(columns));
    if !input.is_empty() {
        let chunk_len = STREAM_CHUNK.next_multiple_of(columns);
        cpu.for_chunks(output, chunk_len, |index, chunk| {
            task(&input[index * chunk_len..][..chunk.len()], chunk)
        });
    }
}

/// `value` in the first `count` lanes and `filler` in the others.
#[inline(always)]
fn first_lanes<V: Vector>(value: V, count: usize, filler: f32) -> V {
    const LANE: [f32; 3 * LINE] = {
        let (mut numbers, mut lane) = ([0.0; 3 * LINE], 0);
        while lane < numbers.len() {
            (numbers[lane], lane) = (lane as f32, lane + 1);
        }
        numbers
    };
    if count >= V::LANES {
        value
    } else {
        V::read(&LANE).if_below(V::splat(count as f32), value, V::splat(filler))
    }
}

fn softmax_rows<V: Vector>(input: &[f32], columns: usize, scale: f32, output: &mut [f32]) {
    kernel!(V, {
        // With the sign taken out of the scale, the largest value gives the largest exponent.
        let (sign, scale) = (V::splat(scale.signum()), V::splat(scale.abs() * LOG2_E));
        for (row, result) in input.chunks_exact(columns).zip(output.chunks_exact_mut(columns)) {
            let mut largest = V::splat(f32::NEG_INFINITY);
            for values in row.chunks(V::LANES) {
                largest = first_lanes(V::read(values) * sign, values.len(), f32::NEG_INFINITY).max(largest);
            }
            let shift = V::splat(-largest.largest());
            let mut total = V::zero();
            for (values, result) in row.chunks(V::LANES).zip(result.chunks_mut(V::LANES)) {
                let weight = exp2_of_negative(V::read(values).mul_add(sign, shift) * scale);
                total = total + first_lanes(weight, values.len(), 0.0);
                weight.write(result);
            }
            let share = 1.0 / total.sum();
            for weight in result {
                *weight *= share;
            }
        }
    });
}

fn normalize_rows<V: Vector>(input: &[f32], gamma: &[f32], beta: &[f32], epsilon: f32, output: &mut [f32]) {
    let columns = gamma.len();
    kernel!(
        V,
        for (row, result) in input.chunks_exact(columns).zip(output.chunks_exact_mut(columns)) {
            let mut total = V::zero();
            for values in row.chunks(V::LANES) {
                total = total + V::read(values);
            }
            let mean = total.sum() / columns as f32;
            let mut squares = V::zero();
            for values in row.chunks(V::LANES) {
                let deviation = first_lanes(V::read(values) - V::splat(mean), values.len(), 0.0);
                squares = deviation.mul_add(deviation, squares);
            }
            let scale = 1.0 / (squares.sum() / columns as f32 + epsilon).sqrt();
            for ((result, value), (gamma, beta)) in result.iter_mut().zip(row).zip(gamma.iter().zip(beta)) {
                *result = (value - mean) * scale * gamma + beta;
            }
        }
    );
}
