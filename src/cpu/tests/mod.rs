//! Every kernel against a plain reference in double precision, on every ISA of this processor.

mod attention;
mod conv;
mod matrices;
mod strassen;
mod values;

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Activation, Cpu, Isa, Residual, Tail};

thread_local! {
    /// Makes the portable path use the lanes and tiles of AVX-512, so that they are tested on any processor.
    pub(super) static EMULATE_AVX512: Cell<bool> = const { Cell::new(false) };
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    }
}

fn on_every_isa(threads: usize, test: impl Fn(&Cpu)) {
    for (isa, emulate) in Isa::available().map(|isa| (isa, false)).chain([(Isa::Portable, true)]) {
        EMULATE_AVX512.set(emulate);
        test(&Cpu::new(isa, threads).unwrap());
    }
}

/// Values between -1 and 1.
fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(|_| next()).collect()
}

/// What `kernel` writes over an output full of NaN.
fn output_of(len: usize, kernel: impl FnOnce(&mut [f32])) -> Vec<f32> {
    let mut output = vec![f32::NAN; len];
    kernel(&mut output);
    output
}

/// The tolerance is relative to the largest expected value.
#[track_caller]
fn assert_close(cpu: &Cpu, actual: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    let allowed = tolerance * expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let isa = (cpu.isa(), EMULATE_AVX512.get());
        assert!(
            (f64::from(actual) - expected).abs() <= allowed,
            "{isa:?}: {actual} at {index}, not {expected}"
        );
    }
}

/// A layer's scale, bias and tail.
struct Extras {
    choice: Choice,
    scale: Vec<f32>,
    bias: Vec<f32>,
    slopes: Vec<f32>,
    residual: Vec<f32>,
}

#[derive(Clone, Copy, Debug)]
struct Choice {
    scale: bool,
    bias: bool,
    activation: usize,
    residual: usize,
}

fn choices() -> impl Strategy<Value = Choice> {
    (any::<bool>(), any::<bool>(), 0..10_usize, 0..3_usize)
        .prop_map(|(scale, bias, activation, residual)| Choice { scale, bias, activation, residual })
}

impl Extras {
    fn new(choice: Choice, channels: usize, len: usize) -> Self {
        let [scale, bias, slopes] = [11, 12, 13].map(|seed| noise(channels, seed));
        Self { choice, scale, bias, slopes, residual: noise(len, 14) }
    }

    fn scale(&self) -> Option<&[f32]> {
        self.choice.scale.then_some(&self.scale)
    }

    fn bias(&self) -> Option<&[f32]> {
        self.choice.bias.then_some(&self.bias)
    }

    fn tail(&self) -> Tail<'_> {
        use Activation::*;
        let clip = Clip { min: -0.25, max: 0.5 };
        let activations =
            [Identity, Relu, clip, Leaky(0.1), Prelu(&self.slopes), Sigmoid, Tanh, HardSwish, Gelu, Silu];
        let residuals = [
            Residual::None,
            Residual::BeforeActivation(&self.residual),
            Residual::AfterActivation(&self.residual),
        ];
        Tail { activation: activations[self.choice.activation], residual: residuals[self.choice.residual] }
    }

    fn apply(&self, sums: Vec<f64>) -> Vec<f64> {
        let finish = |(index, sum): (usize, f64)| {
            let of_channel = |values: &[f32]| f64::from(values[index % values.len()]);
            let residual =
                |when: usize| if self.choice.residual == when { self.residual[index].into() } else { 0.0 };
            let x = sum * self.scale().map_or(1.0, of_channel)
                + self.bias().map_or(0.0, of_channel)
                + residual(1);
            residual(2)
                + match self.tail().activation {
                    Activation::Identity => x,
                    Activation::Relu => x.max(0.0),
                    Activation::Clip { min, max } => x.clamp(min.into(), max.into()),
                    Activation::Leaky(slope) => x.max(0.0) + x.min(0.0) * f64::from(slope),
                    Activation::Prelu(slopes) => x.max(0.0) + x.min(0.0) * of_channel(slopes),
                    Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
                    Activation::Silu => x / (1.0 + (-x).exp()),
                    Activation::Tanh => x.tanh(),
                    Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
                    Activation::Gelu => x * (1.0 + libm::erf(x / 2.0_f64.sqrt())) / 2.0,
                }
        };
        sums.into_iter().enumerate().map(finish).collect()
    }
}

/// Weights that keep a sum of `terms` products near one.
fn weights(len: usize, terms: usize) -> Vec<f32> {
    noise(len, 2).iter().map(|value| value * 2.0 / (terms.max(1) as f32).sqrt()).collect()
}
