use super::*;
use crate::cpu::{Deconvolution, Gemm, weight_gradient};

fn batches(longest: usize) -> impl Strategy<Value = Extent> {
    (extents(longest), 1..6_usize).prop_map(|(extent, batch)| Extent { batch, ..extent })
}

fn check_weights(geometry: ConvGeometry, extent: Extent, tolerance: f64) {
    let (ConvGeometry { in_channels, out_channels, groups, window }, output) =
        (geometry, geometry.output(extent));
    let (inputs, outputs, taps) = (in_channels / groups, out_channels / groups, window.taps());
    let (input, gradient) = (noise(extent.floats(in_channels), 1), noise(output.floats(out_channels), 2));
    let mut expected = vec![0.0; out_channels * inputs * taps];
    for_taps(window, output, extent, |to, tap, from| {
        for filter in 0..out_channels {
            for index in 0..inputs {
                let value = input[from * in_channels + filter / outputs * inputs + index];
                expected[(filter * inputs + index) * taps + tap] +=
                    f64::from(value) * f64::from(gradient[to * out_channels + filter]);
            }
        }
    });
    let run = |cpu: &Cpu| {
        output_of(expected.len(), |weights| {
            weight_gradient(
                cpu,
                geometry,
                (&input, extent),
                (&gradient, [output.height, output.width]),
                weights,
            )
            .unwrap()
        })
    };
    on_every_isa(3, |cpu| assert_close(cpu, &run(cpu), &expected, tolerance));
    let [alone, shared] = [1, 5].map(|threads| run(&Cpu::new(Isa::best(), threads).unwrap()));
    assert!(alone == shared);
}

#[test]
fn weight_gradients_of_several_blocks_and_slices() {
    for (groups, inputs, outputs, window, [batch, height, width], tolerance) in [
        (1, 300, 140, square(1, 1, 0), [1, 3, 4], DIRECT),
        (1, 40, 9, square(3, 2, 1), [2, 9, 9], DIRECT),
        (1, 1, 6, square(5, 1, 0), [4, 28, 28], DIRECT),
        (1, 2, 3, square(19, 1, 2), [1, 20, 20], DIRECT),
        (150, 1, 1, square(3, 1, 1), [3, 14, 14], DIRECT),
        (1, 16, 13, square(3, 1, 1), [5, 30, 31], WINOGRAD),
        (1, 70, 67, square(3, 1, 0), [1, 14, 13], WINOGRAD),
        (2, 19, 24, square(3, 1, 2), [2, 10, 13], WINOGRAD),
    ] {
        check_weights(geometry(groups, inputs, outputs, window), Extent { batch, height, width }, tolerance);
    }
}

#[test]
fn the_weight_gradient_of_a_wide_dense_layer() {
    let [m, n, k] = [771, 19, 27];
    let (a, b) = (noise(k * m, 1), noise(k * n, 2));
    let entry = |at: usize| (0..k).map(|term| f64::from(a[term * m + at / n] * b[term * n + at % n])).sum();
    let (expected, gemm) =
        (Vec::from_iter((0..m * n).map(entry)), Gemm { transpose_a: true, ..Gemm::new(m, n, k) });
    on_every_isa(2, |cpu| {
        assert_close(cpu, &output_of(m * n, |c| gemm.run(cpu, &a, &b, c).unwrap()), &expected, DIRECT)
    });
}

#[test]
fn the_data_gradient_of_a_wide_dense_layer() {
    let (gemm @ Gemm { m, n, k, .. }, cpu) = (Gemm::new(97, 100, 10_500), Cpu::new(Isa::best(), 2).unwrap());
    // Rows and columns that repeat keep the reference quick.
    let (a, b) = (noise(k, 1), noise(k, 2));
    let dot: f64 = a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
    let [left, right] = [m, n].map(|count| noise(count, 3));
    let rows = Vec::from_iter(left.iter().flat_map(|scale| a.iter().map(move |value| scale * value)));
    let columns = Vec::from_iter(b.iter().flat_map(|value| right.iter().map(move |scale| scale * value)));
    let expected = Vec::from_iter((0..m * n).map(|at| dot * f64::from(left[at / n] * right[at % n])));
    assert!(gemm.is_deep());
    assert_close(
        &cpu,
        &output_of(m * n, |c| gemm.run(&cpu, &rows, &columns, c).unwrap()),
        &expected,
        WINOGRAD,
    );
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn weight_gradients(geometry in geometries(), extent in batches(10)) {
        check_weights(geometry, extent, WINOGRAD);
    }

    #[test]
    fn data_gradients(
        mut geometry in geometries(),
        extent in batches(10),
        (is_bare, has_stride) in (any::<bool>(), any::<bool>()),
        choice in choices(),
    ) {
        geometry.window.stride = if has_stride { geometry.window.stride } else { [1, 1] };
        let (result, choice) = (geometry.output(extent), Choice { scale: false, ..choice });
        let choice = if is_bare { Choice { bias: false, activation: 0, ..choice } } else { choice };
        let geometry =
            ConvGeometry { in_channels: geometry.out_channels, out_channels: geometry.in_channels, ..geometry };
        let (layer, input) = (Layer::new(geometry, choice, extent), noise(result.floats(geometry.in_channels), 1));
        let expected = layer.reference(&input, result, true);
        let (weights, bias, output_size) = (&layer.weights, layer.extras.bias(), [extent.height, extent.width]);
        let deconvolution = Deconvolution { geometry, weights, bias, extent: result, output_size };
        on_every_isa(2, |cpu| {
            let output = output_of(expected.len(), |output| {
                deconvolution.run(cpu, &input, layer.extras.tail(), output).unwrap()
            });
            assert_close(cpu, &output, &expected, WINOGRAD);
        });
    }
}
