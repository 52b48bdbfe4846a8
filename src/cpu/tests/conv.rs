mod backward;

use super::*;
use crate::cpu::{
    Algorithm, Bf16Unit, Bf16Weights, ConvGeometry, ConvWeights, DeconvWeights, Extent, Padding, Pooling,
    Separable, Window, pool, transpose,
};

const DIRECT: f64 = 3e-6;
const WINOGRAD: f64 = 5e-5;

fn windows() -> impl Strategy<Value = Window> {
    let pair = |sizes: std::ops::Range<usize>| [sizes.clone(), sizes];
    let padding = || pair(0..4).prop_map(Padding::Fixed);
    (pair(1..6), pair(1..4), pair(1..3), [padding(), padding()])
        .prop_map(|(kernel, stride, dilation, padding)| Window { kernel, stride, dilation, padding })
}

fn square(kernel: usize, stride: usize, padding: usize) -> Window {
    Window {
        kernel: [kernel; 2],
        stride: [stride; 2],
        dilation: [1; 2],
        padding: [Padding::even(padding); 2],
    }
}

fn ends(padding: Padding) -> [usize; 2] {
    let Padding::Fixed(ends) = padding else { unreachable!("the tests' windows have fixed padding") };
    ends
}

fn extents(longest: usize) -> impl Strategy<Value = Extent> {
    (1..3_usize, 1..longest, 1..longest).prop_map(|(batch, height, width)| Extent { batch, height, width })
}

fn geometries() -> impl Strategy<Value = ConvGeometry> {
    let dense = (Just(1_usize), 1..24_usize, 1..80_usize);
    let grouped = (2..5_usize, 2..10_usize, 1..20_usize);
    let depthwise = (2..50_usize, Just(1_usize), 1..3_usize);
    (prop_oneof![dense, grouped, depthwise], windows())
        .prop_map(|((groups, inputs, outputs), window)| geometry(groups, inputs, outputs, window))
}

fn geometry(groups: usize, inputs: usize, outputs: usize, window: Window) -> ConvGeometry {
    ConvGeometry { in_channels: groups * inputs, out_channels: groups * outputs, groups, window }
}

/// Calls `visit(window's pixel, tap, pixel under the tap)` for each tap that falls inside `under`.
fn for_taps(window: Window, windows: Extent, under: Extent, mut visit: impl FnMut(usize, usize, usize)) {
    for pixel in 0..windows.pixels() {
        let (row, x) = (pixel / windows.width, pixel % windows.width);
        for tap in 0..window.kernel[0] * window.kernel[1] {
            let reach = |axis: usize, at: usize, tap: usize| {
                (at * window.stride[axis] + tap * window.dilation[axis])
                    .wrapping_sub(ends(window.padding[axis])[0])
            };
            let (y, x) =
                (reach(0, row % windows.height, tap / window.kernel[1]), reach(1, x, tap % window.kernel[1]));
            if y < under.height && x < under.width {
                visit(pixel, tap, (row / windows.height * under.height + y) * under.width + x);
            }
        }
    }
}

struct Layer {
    geometry: ConvGeometry,
    weights: Vec<f32>,
    extras: Extras,
    output: Extent,
}

impl Layer {
    fn new(geometry: ConvGeometry, choice: Choice, output: Extent) -> Self {
        let terms = geometry.in_channels / geometry.groups * geometry.window.taps();
        let extras = Extras::new(choice, geometry.out_channels, output.floats(geometry.out_channels));
        Self { geometry, weights: weights(geometry.out_channels * terms, terms), extras, output }
    }

    fn packed(&self, cpu: &Cpu) -> ConvWeights {
        ConvWeights::pack(cpu, self.geometry, &self.weights, self.extras.scale(), self.extras.bias()).unwrap()
    }

    fn reference(&self, input: &[f32], extent: Extent, transposed: bool) -> Vec<f64> {
        let ConvGeometry { in_channels, out_channels, groups, window } = self.geometry;
        let (inputs, outputs, taps) = (in_channels / groups, out_channels / groups, window.taps());
        let mut sums = vec![0.0; self.output.floats(out_channels)];
        let mut add = |to: usize, tap: usize, from: usize| {
            for out in 0..out_channels {
                for (index, channel) in (out / outputs * inputs..).take(inputs).enumerate() {
                    let filter =
                        if transposed { channel * outputs + out % outputs } else { out * inputs + index };
                    sums[to * out_channels + out] += f64::from(input[from * in_channels + channel])
                        * f64::from(self.weights[filter * taps + tap]);
                }
            }
        };
        if transposed {
            for_taps(window, extent, self.output, |from, tap, to| add(to, tap, from));
        } else {
            for_taps(window, self.output, extent, add);
        }
        self.extras.apply(sums)
    }
}

fn check(geometry: ConvGeometry, extent: Extent, choice: Choice, algorithm: Algorithm, threads: usize) {
    let layer = Layer::new(geometry, choice, geometry.output(extent));
    let input = noise(extent.floats(geometry.in_channels), 1);
    let expected = layer.reference(&input, extent, false);
    let tolerance = if algorithm == Algorithm::Direct { DIRECT } else { WINOGRAD };
    on_every_isa(threads, |cpu| {
        let (packed, tail) = (layer.packed(cpu).with_algorithm(algorithm), layer.extras.tail());
        let output =
            output_of(expected.len(), |output| packed.run(cpu, &input, extent, tail, output).unwrap());
        assert_close(cpu, &output, &expected, tolerance);
        if geometry.in_channels < 8 {
            let planar = output_of(input.len(), |planar| {
                transpose(cpu, &input, extent.height * extent.width, geometry.in_channels, planar)
            });
            let output = output_of(expected.len(), |output| {
                packed.run_planar(cpu, &planar, extent, tail, output).unwrap()
            });
            assert_close(cpu, &output, &expected, tolerance);
        }
    });
}

const RESIDUAL_RELU: Choice = Choice { scale: true, bias: true, activation: 1, residual: 1 };

#[test]
fn layers_larger_than_one_block() {
    let extent = |height, width| Extent { batch: 1, height, width };
    for (inputs, outputs, window, extent, algorithm) in [
        (1100, 150, square(1, 1, 0), extent(2, 7), Algorithm::Direct),
        (130, 70, square(3, 2, 1), extent(5, 6), Algorithm::Direct),
        (3, 20, square(3, 1, 1), extent(31, 40), Algorithm::Direct),
        (277, 20, square(3, 1, 1), extent(7, 7), Algorithm::Fastest),
        (144, 70, square(3, 1, 1), extent(5, 9), Algorithm::Winograd(4)),
        (144, 70, square(3, 1, 1), extent(3, 4), Algorithm::Direct),
        (16, 18, square(3, 1, 1), extent(30, 33), Algorithm::Winograd(2)),
        (160, 20, square(3, 2, 1), extent(9, 12), Algorithm::Winograd(4)),
        (3, 33, square(7, 2, 3), extent(40, 43), Algorithm::Fastest),
        (4, 32, square(6, 2, 0), extent(47, 44), Algorithm::Fastest),
        (0, 5, square(3, 1, 1), extent(4, 4), Algorithm::Fastest),
    ] {
        check(geometry(1, inputs, outputs, window), extent, RESIDUAL_RELU, algorithm, 2);
    }
}

#[test]
fn a_layer_runs_at_another_stride() {
    let extent = Extent { batch: 1, height: 9, width: 8 };
    for (packed_for, stride) in [(1, 2), (2, 1)] {
        let [first, second] = [packed_for, stride].map(|stride| geometry(1, 32, 20, square(3, stride, 1)));
        let (layer, input) =
            (Layer::new(second, RESIDUAL_RELU, second.output(extent)), noise(extent.floats(32), 1));
        let expected = layer.reference(&input, extent, false);
        on_every_isa(2, |cpu| {
            let packed = Layer::new(first, RESIDUAL_RELU, extent).packed(cpu).with_stride([stride; 2]);
            let output = output_of(expected.len(), |output| {
                packed.run(cpu, &input, extent, layer.extras.tail(), output).unwrap()
            });
            assert_close(cpu, &output, &expected, WINOGRAD);
        });
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let extent = Extent { batch: 1, height: 19, width: 14 };
    for geometry in [geometry(1, 32, 48, square(3, 1, 1)), geometry(1, 600, 40, square(1, 1, 0))] {
        let (layer, input) =
            (Layer::new(geometry, RESIDUAL_RELU, extent), noise(extent.floats(geometry.in_channels), 1));
        let [alone, shared] = [1, 7].map(|threads| {
            let cpu = Cpu::new(Isa::best(), threads).unwrap();
            output_of(extent.floats(geometry.out_channels), |output| {
                layer.packed(&cpu).run(&cpu, &input, extent, layer.extras.tail(), output).unwrap()
            })
        });
        assert!(alone == shared);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn direct(geometry in geometries(), extent in extents(14), choice in choices(), threads in 1..4_usize) {
        check(geometry, extent, choice, Algorithm::Direct, threads);
    }

    #[test]
    fn depthwise_3x3_with_a_clamp(
        vectors in 1..7_usize,
        stride in 1..3_usize,
        padding in 0..3_usize,
        extent in extents(10),
        activation in 0..3_usize,
    ) {
        let choice = Choice { activation, residual: 0, ..RESIDUAL_RELU };
        check(geometry(8 * vectors, 1, 1, square(3, stride, padding)), extent, choice, Algorithm::Direct, 2);
    }

    #[test]
    fn winograd(
        (groups, inputs, outputs) in (1..3_usize, 2..36_usize, 1..70_usize),
        window in windows(),
        extent in extents(12),
        choice in choices(),
        side in 2..7_usize,
        (kernel, stride) in prop::sample::select(&[(3, 1), (3, 1), (3, 2), (4, 1)]),
        threads in 1..4_usize,
    ) {
        let inputs = if inputs % 3 == 0 { inputs.next_multiple_of(16) } else { inputs };
        let window = Window {
            kernel: [kernel; 2],
            stride: [stride; 2],
            dilation: if stride == 1 { window.dilation } else { [1, 1] },
            padding: window.padding.map(|padding| Padding::Fixed(ends(padding).map(|end| end % 3))),
        };
        check(geometry(groups, inputs, outputs, window), extent, choice, Algorithm::Winograd(side), threads);
    }

    #[test]
    fn transposed(
        mut geometry in geometries(),
        squares_touch in prop::bool::weighted(0.4),
        extent in extents(6),
        size in [1..16_usize, 1..16_usize],
        choice in choices(),
    ) {
        if squares_touch {
            let stride = geometry.window.stride;
            geometry = ConvGeometry { groups: 1, window: Window { kernel: stride, stride, ..Window::POINT }, ..geometry };
        }
        let layer = Layer::new(geometry, choice, extent.resized(size));
        let input = noise(extent.floats(geometry.in_channels), 1);
        let expected = layer.reference(&input, extent, true);
        on_every_isa(2, |cpu| {
            let packed =
                DeconvWeights::pack(cpu, geometry, &layer.weights, layer.extras.scale(), layer.extras.bias())
                    .unwrap();
            let output = output_of(expected.len(), |output| {
                packed.run(cpu, &input, extent, size, layer.extras.tail(), output).unwrap()
            });
            assert_close(cpu, &output, &expected, WINOGRAD);
        });
    }

    #[test]
    fn separable(
        (inputs, channels, outputs) in (0..6_usize, 2..36_usize, 1..20_usize),
        window in windows(),
        extent in extents(36),
        choices in [choices(), choices(), choices()],
        threads in 1..3_usize,
    ) {
        let inner = |choice: Choice| Choice { residual: 0, ..choice };
        let filter = geometry(channels, 1, 1, window);
        let filtered = filter.output(extent);
        let expand = (inputs > 0)
            .then(|| Layer::new(geometry(1, inputs, channels, square(1, 1, 0)), inner(choices[0]), extent));
        let depthwise = Layer::new(filter, inner(choices[1]), filtered);
        let project = Layer::new(geometry(1, channels, outputs, square(1, 1, 0)), choices[2], filtered);
        let input = noise(extent.floats(if inputs > 0 { inputs } else { channels }), 1);
        let narrowed = |values: Vec<f64>| values.into_iter().map(|value| value as f32).collect::<Vec<_>>();
        let expanded =
            expand.as_ref().map_or(input.clone(), |expand| narrowed(expand.reference(&input, extent, false)));
        let expected =
            project.reference(&narrowed(depthwise.reference(&expanded, extent, false)), filtered, false);
        on_every_isa(threads, |cpu| {
            let first = expand.as_ref().map(|expand| (expand.packed(cpu), expand.extras.tail().activation));
            let layers = Separable {
                expand: first.as_ref().map(|(weights, activation)| (weights, *activation)),
                depthwise: (&depthwise.packed(cpu), depthwise.extras.tail().activation),
                project: &project.packed(cpu),
            };
            let output = output_of(expected.len(), |output| {
                layers.run(cpu, &input, extent, project.extras.tail(), output).unwrap()
            });
            assert_close(cpu, &output, &expected, DIRECT);
        });
    }

    #[test]
    fn pooling(window in windows(), extent in extents(12), channels in 1..90_usize, kind in 0..4_usize) {
        let window = Window {
            dilation: [1, 1],
            padding: [0, 1].map(|axis| Padding::Fixed(ends(window.padding[axis]).map(|end| end % window.kernel[axis]))),
            ..window
        };
        let pooled = geometry(1, 1, 1, window).output(extent);
        let input = noise(extent.floats(channels), 1);
        let mut seen = vec![Vec::new(); pooled.floats(channels)];
        for_taps(window, pooled, extent, |to, _, from| {
            (0..channels).for_each(|channel| {
                seen[to * channels + channel].push(f64::from(input[from * channels + channel]))
            });
        });
        let pooling = [
            Pooling::Max,
            Pooling::Sum,
            Pooling::Average { count_padding: true },
            Pooling::Average { count_padding: false },
        ][kind];
        let reduce = |taps: &Vec<f64>| match kind {
            0 => taps.iter().copied().fold(f64::MIN, f64::max),
            _ => taps.iter().sum::<f64>() / [1, window.taps(), taps.len()][kind - 1] as f64,
        };
        let expected: Vec<_> = seen.iter().map(reduce).collect();
        on_every_isa(2, |cpu| {
            let output = output_of(expected.len(), |output| {
                pool(cpu, pooling, window, &input, extent, channels, [pooled.height, pooled.width], output)
            });
            assert_close(cpu, &output, &expected, DIRECT);
        });
    }
}

#[test]
fn an_average_does_not_count_taps_past_the_padding() {
    let extent = Extent { batch: 1, height: 1, width: 4 };
    let window =
        Window { kernel: [1, 3], stride: [1, 2], dilation: [1, 1], padding: [0, 1].map(Padding::even) };
    on_every_isa(1, |cpu| {
        let average = Pooling::Average { count_padding: true };
        let output = output_of(3, |output| {
            pool(cpu, average, window, &[1.0, 2.0, 3.0, 4.0], extent, 1, [1, 3], output)
        });
        assert_close(cpu, &output, &[1.0, 3.0, 2.0], DIRECT);
    });
}

/// The software models, and whatever this processor has.
fn bf16_units() -> impl Iterator<Item = &'static Bf16Unit> {
    Bf16Unit::MODELS.into_iter().chain(Bf16Unit::detected())
}

fn check_bf16(geometry: ConvGeometry, extent: Extent, choice: Choice, threads: usize) {
    let rounded = |values: &[f32]| Vec::from_iter(values.iter().map(|&x| half::bf16::from_f32(x).to_f32()));
    let mut layer = Layer::new(geometry, Choice { scale: false, ..choice }, geometry.output(extent));
    let (input, weights) = (noise(extent.floats(geometry.in_channels), 1), layer.weights.clone());
    layer.weights = rounded(&weights);
    let expected = layer.reference(&rounded(&input), extent, false);
    for unit in bf16_units() {
        let cpu = Cpu::new(Isa::best(), threads).unwrap().with_own_scratch().with_bf16_unit(unit);
        let packed = Bf16Weights::of_conv(&cpu, geometry, &weights, layer.extras.bias()).unwrap();
        let run = |input: &[f32]| {
            output_of(expected.len(), |output| {
                packed.run_conv(&cpu, input, extent, layer.extras.tail(), output).unwrap()
            })
        };
        // What this leaves in the workspace must not reach the next result.
        run(&vec![f32::NAN; input.len()]);
        assert_close(&cpu, &run(&input), &expected, DIRECT);
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn bf16_convolutions(geometry in geometries(), extent in extents(9), choice in choices(), threads in 1..4_usize) {
        prop_assume!(!geometry.is_depthwise());
        check_bf16(geometry, extent, choice, threads);
    }
}

#[test]
fn bf16_products_in_several_blocks_and_bands() {
    for (rows, inputs, outputs, threads) in
        [(1, 70, 33, 1), (550, 33, 17, 1), (49, 100, 290, 2), (130, 64, 70, 3)]
    {
        let extent = Extent { batch: rows, height: 1, width: 1 };
        check_bf16(geometry(1, inputs, outputs, Window::POINT), extent, RESIDUAL_RELU, threads);
    }
}

#[test]
fn every_bf16_unit_passes_its_trial() {
    let cpu = Cpu::new(Isa::best(), 1).unwrap();
    assert!(bf16_units().all(|unit| unit.agrees_with_model(&cpu).unwrap()));
}
