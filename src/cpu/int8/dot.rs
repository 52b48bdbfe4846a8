//! Products on processors that add four products of bytes to a 32-bit sum, and on those that have to spell it out.
//!
//! All of them run one loop, and differ only in that step.

use std::sync::OnceLock;

use super::kernel::{Kernel, PANEL, QUAD, Sums, Tile, with_rows};
use crate::cpu::simd::prefetch_for_later;

/// # Safety
/// Any bits are a valid register.
pub(super) unsafe trait Dot {
    /// Either 32-bit sums, or four bytes in place of each. It has at most [`PANEL`] lanes.
    type Register: Copy;
    const LANES: usize = size_of::<Self::Register>() / QUAD;
    /// Registers across a tile: 2 or 4.
    const VECTORS: usize;
    const TAKES_SIGNED_DATA: bool;

    /// Runs `kernel` in a function of its own, compiled for these instructions.
    ///
    /// # Safety
    /// The processor has them.
    unsafe fn enter(kernel: impl FnOnce());

    /// Adds to each sum the products of its four bytes of data with its four signed weights.
    ///
    /// # Safety
    /// As for `enter`.
    unsafe fn dot(sums: Self::Register, data: Self::Register, weights: Self::Register) -> Self::Register;
}

pub(super) const fn kernel<D: Dot>(name: &'static str, is_available: fn() -> bool) -> Kernel {
    Kernel {
        name,
        is_available,
        takes_signed_data: D::TAKES_SIGNED_DATA,
        multiply: multiply::<D>,
        surveys: None,
        is_proven: OnceLock::new(),
    }
}

/// # Safety
/// The processor has `D`'s instructions.
unsafe fn multiply<D: Dot>(tile: &Tile<'_>, sums: &mut Sums) {
    tile.assert_valid();
    let (mut first, columns) = (0, tile.panels() * PANEL);
    while first < columns {
        let vectors = D::VECTORS.min((columns - first) / D::LANES);
        // SAFETY: the caller's contract, and so many vectors of columns are left.
        first += unsafe {
            match vectors {
                4 if const { D::VECTORS == 4 } => with_rows!(pass::<D, 4>[tile.rows](tile, first, sums)),
                1 if const { D::LANES == PANEL } => with_rows!(pass::<D, 1>[tile.rows](tile, first, sums)),
                _ => with_rows!(pass::<D, 2>[tile.rows](tile, first, sums)),
            }
        };
    }
}

/// Computes `N` vectors of columns from `first` on, and says how many columns those are.
///
/// # Safety
/// The processor has `D`'s instructions, the tile is valid, and it has those columns.
unsafe fn pass<D: Dot, const N: usize, const R: usize>(
    tile: &Tile<'_>,
    first: usize,
    sums: &mut Sums,
) -> usize {
    let (data, stride, depth) = (tile.data.as_ptr(), tile.stride(), tile.depth);
    let weights = tile.weights.as_ptr().wrapping_add(first / PANEL * depth * PANEL + first % PANEL * QUAD);
    let ahead = tile.ahead.wrapping_add(first * depth / QUAD);
    // SAFETY: the caller's contract keeps every read inside the rows and the panels.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                let zero: D::Register = std::mem::zeroed();
                let mut totals = [[zero; N]; R];
                for at in (0..depth / QUAD).map(|quad| quad * QUAD) {
                    prefetch_for_later(ahead.wrapping_add(at * N * D::LANES / QUAD).cast());
                    let mut factors = [zero; N];
                    for n in 0..N {
                        let (panel, column) = (n * D::LANES / PANEL, n * D::LANES % PANEL);
                        let source = weights.add((panel * depth + at) * PANEL + column * QUAD);
                        factors[n] = source.cast::<D::Register>().read_unaligned();
                    }
                    for r in 0..R {
                        let repeated = [data.add(r * stride + at).cast::<u32>().read_unaligned(); PANEL];
                        let quad = repeated.as_ptr().cast::<D::Register>().read_unaligned();
                        for n in 0..N {
                            totals[r][n] = D::dot(totals[r][n], quad, factors[n]);
                        }
                    }
                }
                for r in 0..R {
                    for n in 0..N {
                        let target = sums.0[r].as_mut_ptr().add(first + n * D::LANES);
                        target.cast::<D::Register>().write_unaligned(totals[r][n]);
                    }
                }
            },
        );
    }
    N * D::LANES
}

/// Tests give it the registers of each processor.
pub(super) struct Portable<const LANES: usize, const VECTORS: usize, const SIGNED: bool>;

pub(super) static PORTABLE: Kernel = kernel::<Portable<4, 2, false>>("portable", || true);

// SAFETY: the register is made of integers.
unsafe impl<const LANES: usize, const VECTORS: usize, const SIGNED: bool> Dot
    for Portable<LANES, VECTORS, SIGNED>
{
    type Register = [i32; LANES];
    const VECTORS: usize = VECTORS;
    const TAKES_SIGNED_DATA: bool = SIGNED;

    #[inline(never)]
    unsafe fn enter(kernel: impl FnOnce()) {
        kernel();
    }

    #[inline(always)]
    unsafe fn dot(mut sums: [i32; LANES], data: [i32; LANES], weights: [i32; LANES]) -> [i32; LANES] {
        for shift in [0, 8, 16, 24] {
            for lane in 0..LANES {
                let value = if SIGNED { data[lane] << shift >> 24 } else { data[lane] << shift >> 24 & 0xff };
                sums[lane] = sums[lane].wrapping_add(value * (weights[lane] << shift >> 24));
            }
        }
        sums
    }
}

/// Declares the kernel whose step is `$step`, for processors with these features.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! instruction {
    (
        $kernel:ident = $name:ident($detect:ident: $($feature:tt),+), [$register:ty; $vectors:literal],
        signed: $signed:literal, |$sums:ident, $data:ident, $weights:ident| $step:expr
    ) => {
        pub static $kernel: super::Kernel =
            super::kernel::<$name>(stringify!($name), || $(std::arch::$detect!($feature))&&+);

        struct $name;

        // SAFETY: the register is a vector of integers.
        unsafe impl super::Dot for $name {
            type Register = $register;
            const VECTORS: usize = $vectors;
            const TAKES_SIGNED_DATA: bool = $signed;

            #[inline(never)]
            $(#[target_feature(enable = $feature)])+
            unsafe fn enter(kernel: impl FnOnce()) {
                kernel();
            }

            #[inline]
            $(#[target_feature(enable = $feature)])+
            unsafe fn dot($sums: $register, $data: $register, $weights: $register) -> $register {
                $step
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub(super) mod x86 {
    use std::arch::x86_64::*;

    instruction!(
        AVX512_VNNI = Avx512Vnni(is_x86_feature_detected: "avx512f", "avx512vnni"), [__m512i; 4],
        signed: false, |sums, data, weights| _mm512_dpbusd_epi32(sums, data, weights)
    );
    instruction!(
        AVX_VNNI = AvxVnni(is_x86_feature_detected: "avx2", "avxvnni"), [__m256i; 2],
        signed: false, |sums, data, weights| _mm256_dpbusd_avx_epi32(sums, data, weights)
    );
}

#[cfg(target_arch = "aarch64")]
pub(super) mod arm {
    use std::arch::aarch64::*;
    use std::arch::asm;

    instruction!(
        DOT_PRODUCT = NeonDotProduct(is_aarch64_feature_detected: "neon", "dotprod"), [int32x4_t; 4],
        signed: true, |sums, data, weights| {
            let mut sums = sums;
            // SAFETY: it touches only registers. The intrinsic is not stable yet.
            unsafe {
                asm!(
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sums, in(vreg) data, in(vreg) weights,
                    options(nomem, nostack, preserves_flags)
                );
            }
            sums
        }
    );
    instruction!(
        NEON = Neon(is_aarch64_feature_detected: "neon"), [int32x4_t; 2],
        signed: true, |sums, data, weights| {
            let ((data_front, data_back), (front, back)) = (halves(data), halves(weights));
            vpadalq_s16(vpadalq_s16(sums, vmull_s8(data_front, front)), vmull_s8(data_back, back))
        }
    );

    /// The first two bytes of each four, and the last two. A tile does this once for each of its operands.
    #[inline]
    #[target_feature(enable = "neon")]
    fn halves(quads: int32x4_t) -> (int8x8_t, int8x8_t) {
        (vreinterpret_s8_s16(vmovn_s32(quads)), vreinterpret_s8_s16(vshrn_n_s32::<16>(quads)))
    }
}
