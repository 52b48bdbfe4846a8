use super::*;
use crate::cpu::DenseWeights;

/// Two runs of rows, the last pair of which lacks one, and two slabs.
const ROWS: usize = 301;
const INPUTS: usize = 544;
const OUTPUTS: usize = 512;

/// AVX-512 multiplies the plain way.
fn narrow_cpu() -> Cpu {
    Cpu::new(Isa::available().find(|&isa| isa != Isa::Avx512).unwrap(), 2).unwrap()
}

fn multiply(cpu: &Cpu, input: &[f32], weights: &[f32], extras: &Extras) -> Vec<f32> {
    let layer = DenseWeights::pack(cpu, OUTPUTS, INPUTS, weights, extras.scale(), extras.bias()).unwrap();
    output_of(ROWS * OUTPUTS, |output| layer.run(cpu, input, ROWS, extras.tail(), output).unwrap())
}

fn terms<'a>(input: &'a [f32], weights: &'a [f32], index: usize) -> impl Iterator<Item = f64> + 'a {
    let (row, column) = (&input[index / OUTPUTS * INPUTS..][..INPUTS], &weights[index % OUTPUTS * INPUTS..]);
    row.iter().zip(column).map(|(&value, &weight)| f64::from(value) * f64::from(weight))
}

#[test]
fn a_large_layer_is_right_on_any_number_of_threads() {
    let (input, weights) = (noise(ROWS * INPUTS, 1), weights(OUTPUTS * INPUTS, INPUTS));
    let extras =
        Extras::new(Choice { scale: true, bias: true, activation: 8, residual: 1 }, OUTPUTS, ROWS * OUTPUTS);
    let expected =
        extras.apply((0..ROWS * OUTPUTS).map(|index| terms(&input, &weights, index).sum()).collect());
    on_every_isa(3, |cpu| {
        let shared = multiply(cpu, &input, &weights, &extras);
        assert_close(cpu, &shared, &expected, 3e-6);
        assert!(shared == multiply(&cpu.serial(), &input, &weights, &extras));
    });
}

#[test]
fn large_values_do_not_drown_small_ones() {
    type Scale = fn(usize, usize) -> f32;
    let cases: [(&str, Scale, Scale); 4] = [
        ("a row", |row, term| if row == 200 && term > 400 { 1e9 } else { 1.0 }, |_, _| 1.0),
        ("NaN", |row, term| if (row, term) == (7, 7) { f32::NAN } else { 1.0 }, |_, _| 1.0),
        ("columns", |_, _| 1.0, |column, _| [0.0, 1e-9, 1.0, 1e9, 1.0][column % 5]),
        ("terms", |_, term| [1e6, 1.0, 1.0][term % 3], |_, term| [1e-6, 1.0, 1.0][term % 3]),
    ];
    let plain = Extras::new(Choice { scale: false, bias: false, activation: 0, residual: 0 }, OUTPUTS, 0);
    for (case, input_scale, weight_scale) in cases {
        let scaled = |lines: usize, seed: u64, scale: Scale| {
            let values = noise(lines * INPUTS, seed).into_iter().enumerate();
            Vec::from_iter(values.map(|(index, value)| value * scale(index / INPUTS, index % INPUTS)))
        };
        let (input, weights) = (scaled(ROWS, 1, input_scale), scaled(OUTPUTS, 2, weight_scale));
        for (index, &actual) in
            multiply(&narrow_cpu(), &input, &weights, &plain).iter().enumerate().step_by(7)
        {
            let (sum, size) = terms(&input, &weights, index)
                .fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            let is_right =
                (f64::from(actual) - sum).abs() <= 1e-6 * size || (actual.is_nan() && sum.is_nan());
            assert!(is_right, "{case}: {actual} at {index}, not {sum}");
        }
    }
}

#[test]
fn small_whole_numbers_stay_exact() {
    let whole =
        |len: usize, seed: u64| Vec::from_iter(noise(len, seed).iter().map(|value| (value * 7.0).round()));
    let (input, weights) = (whole(ROWS * INPUTS, 1), whole(OUTPUTS * INPUTS, 2));
    let plain = Extras::new(Choice { scale: false, bias: false, activation: 0, residual: 0 }, OUTPUTS, 0);
    for (index, &actual) in multiply(&narrow_cpu(), &input, &weights, &plain).iter().enumerate().step_by(7) {
        assert_eq!(f64::from(actual), terms(&input, &weights, index).sum::<f64>());
    }
}
