use super::*;
use crate::cpu::{DenseWeights, Gemm, transpose};

fn sizes() -> impl Strategy<Value = usize> + Clone {
    prop_oneof![1 => 0..3_usize, 2 => 1..8_usize, 3 => 8..80_usize]
}

fn reference(gemm: Gemm, a: &[f32], b: &[f32], c: &[f32]) -> Vec<f64> {
    let Gemm { m, n, k, .. } = gemm;
    let element = |(index, &old): (usize, &f32)| {
        let (matrix, row, column) = (index / (m * n), index / n % m, index % n);
        let term = |at: usize| {
            let left = matrix * m * k + if gemm.transpose_a { at * m + row } else { row * k + at };
            let right = matrix * k * n + if gemm.transpose_b { column * k + at } else { at * n + column };
            f64::from(a[left % a.len()]) * f64::from(b[right % b.len()])
        };
        gemm.alpha * (0..k).map(term).sum::<f64>()
            + if gemm.beta == 0.0 { 0.0 } else { gemm.beta * f64::from(old) }
    };
    c.iter().enumerate().map(element).collect()
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn products(
        [m, n, k] in [sizes(), sizes(), sizes()],
        batch in 1..4_usize,
        [transpose_a, transpose_b, shared_a, shared_b, scaled, added] in [any::<bool>(); 6],
        threads in 1..4_usize,
    ) {
        let (alpha, beta) = (if scaled { -0.5 } else { 1.0 }, if added { 0.25 } else { 0.0 });
        let gemm = Gemm { batch, m, n, k, transpose_a, transpose_b, alpha, beta };
        let a = noise(m * k * if shared_a { 1 } else { batch }, 1);
        let b = weights(k * n * if shared_b { 1 } else { batch }, k);
        let c = if added { noise(batch * m * n, 3) } else { vec![f32::NAN; batch * m * n] };
        let expected = reference(gemm, &a, &b, &c);
        on_every_isa(threads, |cpu| {
            let mut output = c.clone();
            gemm.run(cpu, &a, &b, &mut output).unwrap();
            assert_close(cpu, &output, &expected, 2e-6);
        });
        let [a, b, mut c] = [a, b, c].map(|values| values.into_iter().map(f64::from).collect::<Vec<_>>());
        gemm.run_f64(&Cpu::new(Isa::best(), threads).unwrap(), &a, &b, &mut c);
        assert!(c.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() < 1e-13));
    }

    #[test]
    fn dense_layers([rows, outputs, inputs] in [sizes(), sizes(), sizes()], choice in choices()) {
        let (input, weights) = (noise(rows * inputs, 1), weights(outputs * inputs, inputs));
        let extras = Extras::new(choice, outputs, rows * outputs);
        let gemm = Gemm { transpose_b: true, ..Gemm::new(rows, outputs, inputs) };
        let expected = extras.apply(reference(gemm, &input, &weights, &extras.residual));
        on_every_isa(2, |cpu| {
            let packed =
                DenseWeights::pack(cpu, outputs, inputs, &weights, extras.scale(), extras.bias()).unwrap();
            let output = output_of(expected.len(), |output| {
                packed.run(cpu, &input, rows, extras.tail(), output).unwrap()
            });
            assert_close(cpu, &output, &expected, 2e-6);
        });
    }

    #[test]
    fn transposition_keeps_bits(
        batch in 0..4_usize,
        [rows, columns] in [sizes(), sizes()],
        [tall, wide] in [1..4_usize, 1..4_usize],
    ) {
        let (rows, columns) = (rows * tall, columns * wide);
        let signalling_nan = 0x7f80_0001_u32;
        let input: Vec<u32> = (signalling_nan..).take(batch * rows * columns).collect();
        let source =
            |index: usize| index - index % (rows * columns) + index % rows * columns + index / rows % columns;
        let expected: Vec<u32> = (0..input.len()).map(|index| input[source(index)]).collect();
        on_every_isa(2, |cpu| {
            let mut output = vec![0; input.len()];
            transpose(cpu, &input, rows, columns, &mut output);
            assert!(output == expected);
        });
    }
}
