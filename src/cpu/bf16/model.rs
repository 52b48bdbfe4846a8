//! The instructions in software, as Intel's pseudocode defines them. They always round to the nearest even
//! number, and take denormals for zero.

use std::array::from_fn;

use half::bf16;

use super::kernels::{HALF, Line, Registers, Tiles};

fn flushed(value: f32) -> f32 {
    if value.is_subnormal() { 0.0_f32.copysign(value) } else { value }
}

pub(super) fn rounded(value: f32) -> u16 {
    bf16::from_f32(flushed(value)).to_bits()
}

/// Adds the product of the lower halves of two lanes, for `half` 0, or else of their upper halves.
fn add_product(sum: f32, a: u32, b: u32, half: u32) -> f32 {
    let widened = |lane: u32| flushed(f32::from_bits(lane >> (16 * half) << 16));
    flushed(widened(a).mul_add(widened(b), flushed(sum)))
}

#[derive(Clone, Copy)]
pub(super) struct ModelRegister(Line);

impl Registers for ModelRegister {
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    fn load(line: &Line) -> Self {
        Self(*line)
    }

    fn splat(lane: u32) -> Self {
        Self([lane; HALF])
    }

    fn line(self) -> Line {
        self.0
    }

    fn narrow(source: &[f32], target: &mut [u16]) {
        target.iter_mut().zip(source).for_each(|(target, &value)| *target = rounded(value));
    }

    #[inline(never)]
    fn add_products(self, a: Self, b: Self) -> Self {
        Self(from_fn(|lane| {
            let upper = add_product(f32::from_bits(self.0[lane]), a.0[lane], b.0[lane], 1);
            add_product(upper, a.0[lane], b.0[lane], 0).to_bits()
        }))
    }
}

pub(super) struct ModelTiles([[Line; HALF]; 8]);

impl Tiles for ModelTiles {
    fn configure() -> Self {
        Self(Default::default())
    }

    fn zero<const T: usize>(&mut self) {
        self.0[T] = Default::default();
    }

    fn load<const T: usize>(&mut self, lines: &[Line], stride: usize) {
        self.0[T] = from_fn(|row| lines[row * stride]);
    }

    fn store<const T: usize>(&mut self, lines: &mut [Line], stride: usize) {
        (0..HALF).for_each(|row| lines[row * stride] = self.0[T][row]);
    }

    fn add_product<const SUMS: usize, const A: usize, const B: usize>(&mut self) {
        const { assert!(SUMS != A && SUMS != B && A != B, "the processor wants three different tiles") };
        self.0[SUMS] = with_product(&self.0[SUMS], &self.0[A], &self.0[B]);
    }
}

/// The even and the odd terms are added up apart.
fn with_product(sums: &[Line; HALF], a: &[Line; HALF], b: &[Line; HALF]) -> [Line; HALF] {
    from_fn(|row| {
        from_fn(|column| {
            let total = |half| (0..HALF).fold(0.0, |sum, k| add_product(sum, a[row][k], b[k][column], half));
            flushed(flushed(f32::from_bits(sums[row][column])) + flushed(total(0) + total(1))).to_bits()
        })
    })
}
