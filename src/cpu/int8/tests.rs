//! Every integer kernel against the definition, bit for bit.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::dot::{self, PORTABLE, Portable};
use super::kernel::Kernel;
use super::{Coding, Filters, Finish, Images, Target, Weights};
use crate::cpu::{ConvGeometry, Cpu, Extent, Isa, Padding, Window};

/// The tiles of AVX-512 VNNI, AVX-VNNI and NEON's dot product, so that they are tested on any processor.
static EMULATED: [Kernel; 3] = [
    dot::kernel::<Portable<16, 4, false>>("16 lanes", || true),
    dot::kernel::<Portable<8, 2, false>>("8 lanes", || true),
    dot::kernel::<Portable<4, 4, true>>("signed", || true),
];

/// Bytes that lie up to `spread` steps from the zero point.
fn around(coding: Coding, spread: u8, len: usize, mut state: u64) -> Vec<u8> {
    let flip = coding.flip_to(false);
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let steps = (state >> 40) as i32 % (2 * i32::from(spread) + 1) - i32::from(spread);
        (i32::from(coding.zero ^ flip) + steps).clamp(0, 255) as u8 ^ flip
    };
    (0..len).map(|_| next()).collect()
}

fn defined_sums(geometry: ConvGeometry, filters: Filters<'_>, input: Images<'_>) -> Vec<i32> {
    let ConvGeometry { in_channels, out_channels, groups, window } = geometry;
    let (result, inputs, taps) = (geometry.output(input.extent), in_channels / groups, window.taps());
    let [down, across] = window.axes(input.extent, result);
    let sum = |pixel: usize, filter: usize| {
        let (image, y, x) = (
            pixel / result.width / result.height,
            pixel / result.width % result.height,
            pixel % result.width,
        );
        let mut sum = 0;
        for tap in 0..taps {
            let (y, x) = (down.source(y, tap / across.kernel), across.source(x, tap % across.kernel));
            for channel in 0..if y < down.input && x < across.input { inputs } else { 0 } {
                let first = ((image * down.input + y) * across.input + x) * in_channels;
                let byte = input.bytes[first + filter / (out_channels / groups) * inputs + channel];
                let at = channel * taps + tap;
                let at = if filters.are_columns {
                    at * out_channels + filter
                } else {
                    filter * inputs * taps + at
                };
                sum += input.coding.steps(byte) * filters.coding(filter).steps(filters.bytes[at]);
            }
        }
        sum
    };
    (0..result.pixels() * out_channels).map(|at| sum(at / out_channels, at % out_channels)).collect()
}

#[track_caller]
fn check(
    kernels: impl Iterator<Item = &'static Kernel>,
    geometry: ConvGeometry,
    filters: Filters<'_>,
    input: Images<'_>,
) {
    let (cpu, expected) = (Cpu::new(Isa::best(), 2).unwrap(), defined_sums(geometry, filters, input));
    for kernel in kernels {
        let mut sums = vec![i32::MIN; expected.len()];
        let finish = Finish { offsets: &[], scales: &[], bias: &[], target: Target::Sums(&mut sums) };
        Weights::pack_for(kernel, &cpu, geometry, filters).unwrap().run(&cpu, input, finish).unwrap();
        assert!(sums == expected, "{}: {geometry:?}", kernel.name);
    }
}

fn all_kernels() -> impl Iterator<Item = &'static Kernel> {
    Kernel::tuned(Isa::best()).chain([&PORTABLE]).chain(&EMULATED)
}

fn product(depth: usize, columns: usize) -> ConvGeometry {
    ConvGeometry { in_channels: depth, out_channels: columns, groups: 1, window: Window::POINT }
}

fn codings() -> impl Strategy<Value = Coding> {
    let zeros = prop_oneof![Just(0), Just(0x80), any::<u8>()];
    (any::<bool>(), zeros).prop_map(|(is_signed, zero)| Coding { is_signed, zero })
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 64, ..Config::default() })]

    #[test]
    fn convolutions_are_exact(
        (groups, inputs, outputs) in prop_oneof![(1..4_usize, 1..9_usize, 1..20_usize), (2..70_usize, Just(1), 1..3_usize)],
        (kernel, stride, dilation) in ([1..4_usize, 1..4], [1..3_usize, 1..3], [1..3_usize, 1..3]),
        padding in [[0..3_usize, 0..3], [0..3, 0..3]],
        (batch, height, width) in (1..3_usize, 0..5_usize, 1..6_usize),
        (coding, weight_coding, spread) in (codings(), codings(), any::<u8>()),
    ) {
        let window = Window { kernel, stride, dilation, padding: padding.map(Padding::Fixed) };
        let geometry = ConvGeometry { in_channels: groups * inputs, out_channels: groups * outputs, groups, window };
        let extent = Extent { batch, height, width };
        let bytes = around(weight_coding, 127, groups * outputs * inputs * window.taps(), 1);
        let zeros = around(weight_coding, spread % 2, if spread % 4 < 2 { 1 } else { groups * outputs }, 2);
        let filters = Filters { bytes: &bytes, are_columns: false, is_signed: weight_coding.is_signed, zeros: &zeros };
        let data = around(coding, spread, extent.pixels() * groups * inputs, 3);
        check(all_kernels(), geometry, filters, Images { bytes: &data, extent, coding });
    }

    #[test]
    fn products_are_exact(
        (rows, depth, columns) in (1..14_usize, 1..150_usize, 1..90_usize),
        (coding, are_columns) in (codings(), any::<bool>()),
        (spread, weight_spread) in (any::<u8>(), 1..129_u8),
    ) {
        let bytes = around(Coding { is_signed: true, zero: 0 }, weight_spread, depth * columns, 1);
        let filters = Filters { bytes: &bytes, are_columns, is_signed: true, zeros: &[0] };
        let (data, extent) = (around(coding, spread, rows * depth, 2), Extent { batch: 1, height: 1, width: rows });
        check(all_kernels(), product(depth, columns), filters, Images { bytes: &data, extent, coding });
    }
}

/// The bound on a 16-bit sum is reached when the data is a multiple of the weights, wherever in a chunk both lie.
#[test]
fn sums_at_the_edge_of_16_bits_are_exact() {
    let extent = Extent { batch: 1, height: 1, width: 1 };
    for (zero, weight) in [(0, 127), (0, -128), (20, 64), (128, 64), (200, -33), (100, 127), (255, -128_i8)] {
        for span in [0..64, 0..32, 32..64, 16..48, 16..32, 48..64, 4..6, 62..64] {
            let within = |inside: u8, outside: u8| {
                Vec::from_iter((0..64).map(|at| if span.contains(&at) { inside } else { outside }))
            };
            let bytes = within(weight as u8, 0);
            let filters = Filters { bytes: &bytes, are_columns: false, is_signed: true, zeros: &[0] };
            for byte in 0..=u8::MAX {
                let input =
                    Images { bytes: &within(byte, zero), extent, coding: Coding { is_signed: false, zero } };
                check(Kernel::tuned(Isa::best()), product(64, 1), filters, input);
            }
        }
    }
}

#[test]
fn blocks_of_rows_are_shared_between_threads() {
    let (coding, extent) = (Coding { is_signed: true, zero: 5 }, Extent { batch: 2, height: 9, width: 13 });
    let (data, bytes) = (around(coding, 40, extent.pixels() * 70, 1), around(coding, 90, 70 * 70, 2));
    let filters = Filters { bytes: &bytes, are_columns: false, is_signed: true, zeros: &[5] };
    check(
        Kernel::tuned(Isa::best()).chain([&PORTABLE]),
        product(70, 70),
        filters,
        Images { bytes: &data, extent, coding },
    );
}

#[test]
fn the_fastest_kernel_passes_its_trial() {
    let best = Kernel::best(&Cpu::new(Isa::best(), 1).unwrap()).unwrap();
    assert_eq!(best.name, Kernel::tuned(Isa::best()).next().unwrap_or(&PORTABLE).name);
}
