use super::*;
use crate::cpu::{Function, Gemm, layer_norm, softmax};

#[test]
fn functions_are_within_four_units_in_the_last_place() {
    let special =
        [0.0, -0.0, 1.0, 88.72, 88.73, -103.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY];
    let spread = (0..u32::MAX).step_by(400_009).map(f32::from_bits);
    let inputs: Vec<f32> =
        special.into_iter().chain(spread).chain(noise(9001, 1).iter().map(|x| x * 6.0)).collect();
    type Reference = fn(f64) -> f64;
    let functions: [(Function, Reference, f64); 5] = [
        (Function::Exp, f64::exp, 3e-45),
        (Function::Log, f64::ln, 0.0),
        (Function::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 2e-38),
        (Function::Tanh, f64::tanh, 3e-45),
        (Function::Erf, libm::erf, 3e-45),
    ];
    on_every_isa(2, |cpu| {
        for (function, reference, underflow) in functions {
            let outputs = output_of(inputs.len(), |output| function.map(cpu, &inputs, output));
            for (&x, &actual) in inputs.iter().zip(&outputs) {
                let expected = reference(x.into());
                let is_same =
                    actual.to_bits() == (expected as f32).to_bits() || (actual.is_nan() && expected.is_nan());
                let allowed = 2.0 * f64::from(f32::EPSILON) * expected.abs() + underflow;
                let is_close = allowed.is_finite() && (f64::from(actual) - expected).abs() <= allowed;
                assert!(
                    is_same || is_close,
                    "{:?}: {function:?}({x:e}) is {actual:e}, not {expected:e}",
                    cpu.isa()
                );
            }
            let mut in_place = inputs[..7].to_vec();
            function.apply(cpu, &mut in_place);
            assert_eq!(
                bytemuck::cast_slice::<_, u32>(&in_place),
                bytemuck::cast_slice::<_, u32>(&outputs[..7])
            );
        }
    });
}

#[test]
fn softmax_gives_masked_entries_nothing_and_keeps_nan() {
    on_every_isa(1, |cpu| {
        let input = [f32::NEG_INFINITY, 1e30, 1e30, f32::NAN, 0.0, 1.0];
        let output = output_of(6, |output| softmax(cpu, &input, 3, 1.0, output));
        assert_eq!(output[..3], [0.0, 0.5, 0.5]);
        assert!(output[3..].iter().all(|value| value.is_nan()));
    });
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn denormals_count_as_zero_only_during_a_pass() {
    let product = |cpu: &Cpu, [a, b]: [f32; 2]| {
        output_of(1, |c| Gemm::new(1, 1, 1).run(cpu, &[a], &[b], c).unwrap())[0].to_bits()
    };
    on_every_isa(2, |cpu| {
        for factors in [[1e-40, 1e10], [1e-20, 1e-20]] {
            assert_eq!(cpu.enter(|cpu| product(cpu, factors)), 0);
            assert_eq!(product(cpu, factors), (factors[0] * factors[1]).to_bits());
        }
    });
}

fn by_rows(input: &[f32], columns: usize, row: impl Fn(Vec<f64>) -> Vec<f64>) -> Vec<f64> {
    input.chunks(columns).flat_map(|values| row(values.iter().map(|&value| value.into()).collect())).collect()
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn softmax_of_rows(rows in 0..150_usize, columns in 1..100_usize, scale in -8.0..8.0_f32) {
        let input: Vec<f32> = noise(rows * columns, 1).iter().map(|value| value - 50.0).collect();
        let expected = by_rows(&input, columns, |row| {
            let weights = row.iter().map(|value| (value * f64::from(scale)).exp());
            let total: f64 = weights.clone().sum();
            weights.map(|weight| weight / total).collect()
        });
        on_every_isa(2, |cpu| {
            assert_close(
                cpu,
                &output_of(input.len(), |output| softmax(cpu, &input, columns, scale, output)),
                &expected,
                1e-6,
            )
        });
    }

    #[test]
    fn layer_norm_of_rows(rows in 0..150_usize, columns in 1..100_usize) {
        let (input, gamma, beta) = (noise(rows * columns, 1), noise(columns, 2), noise(columns, 3));
        let expected = by_rows(&input, columns, |row| {
            let mean = row.iter().sum::<f64>() / columns as f64;
            let deviation =
                (row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / columns as f64 + 0.125).sqrt();
            (0..columns)
                .map(|at| (row[at] - mean) / deviation * f64::from(gamma[at]) + f64::from(beta[at]))
                .collect()
        });
        on_every_isa(2, |cpu| {
            assert_close(
                cpu,
                &output_of(input.len(), |output| layer_norm(cpu, &input, &gamma, &beta, 0.125, output)),
                &expected,
                1e-6,
            )
        });
    }
}
