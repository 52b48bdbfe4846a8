//! Four lanes on 64-bit ARM. A 6x16 tile leaves eight of the 32 registers for operands.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Vector, operators, supported};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Neon(float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Neon {
    #[inline(always)]
    fn bits(self) -> uint32x4_t {
        supported!(vreinterpretq_u32_f32(self.0))
    }
}

impl Vector for Neon {
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon")]
        #[inline(never)]
        fn neon<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        supported!(neon(kernel))
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(supported!(vdupq_n_f32(value)))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(supported!(vfmaq_f32(addend.0, factor.0, self.0)))
    }

    /// `fmax` gives NaN if either is one, and `fmaxnm` never does, so neither will serve.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        other.if_below(self, self, other)
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.if_below(other, self, other)
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(supported!(vbslq_f32(vcltq_f32(self.0, bound.0), then.0, otherwise.0)))
    }

    #[inline(always)]
    fn and_bits(self, mask: u32) -> Self {
        Self(supported!(vreinterpretq_f32_u32(vandq_u32(self.bits(), vdupq_n_u32(mask)))))
    }

    #[inline(always)]
    fn or_bits(self, other: Self) -> Self {
        Self(supported!(vreinterpretq_f32_u32(vorrq_u32(self.bits(), other.bits()))))
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(supported!(vreinterpretq_f32_u32(vshlq_n_u32::<23>(self.bits()))))
    }

    #[inline(always)]
    fn shift_out_of_exponent(self) -> Self {
        Self(supported!(vreinterpretq_f32_u32(vshrq_n_u32::<23>(self.bits()))))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        supported!(vaddvq_f32(self.0))
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        supported!(vmaxvq_f32(self.0))
    }

    #[inline(always)]
    fn pinned(mut self) -> Self {
        supported!(asm!("/* {:v} */", inout(vreg) self.0, options(nomem, nostack, preserves_flags)));
        self
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { vld1q_f32(source) })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { vst1q_f32(target, self.0) }
    }

    #[inline(always)]
    unsafe fn load_masked(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract; each arm reads `count` floats.
        Self(unsafe {
            match count {
                0 => vdupq_n_f32(0.0),
                1 => vld1q_lane_f32::<0>(source, vdupq_n_f32(0.0)),
                2 => vcombine_f32(vld1_f32(source), vdup_n_f32(0.0)),
                3 => vld1q_lane_f32::<2>(source.add(2), vcombine_f32(vld1_f32(source), vdup_n_f32(0.0))),
                _ => vld1q_f32(source),
            }
        })
    }

    #[inline(always)]
    unsafe fn store_masked(self, target: *mut f32, count: usize) {
        // SAFETY: the caller's contract; each arm writes `count` floats.
        unsafe {
            match count {
                0 => {}
                1 => vst1q_lane_f32::<0>(target, self.0),
                2 => vst1_f32(target, vget_low_f32(self.0)),
                3 => {
                    vst1_f32(target, vget_low_f32(self.0));
                    vst1q_lane_f32::<2>(target.add(2), self.0);
                }
                _ => vst1q_f32(target, self.0),
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_square(
        source: *const f32,
        source_stride: usize,
        target: *mut f32,
        target_stride: usize,
    ) {
        // SAFETY: every access is to one of the eight rows and columns that the caller vouches for.
        unsafe {
            for (top, left) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
                let mut rows = [vdupq_n_f32(0.0); 4];
                for r in 0..4 {
                    rows[r] = vld1q_f32(source.add((top + r) * source_stride + left));
                }
                // Interleaving the two halves of four rows twice transposes them.
                for _ in 0..2 {
                    let [a, b, c, d] = rows;
                    rows = [vzip1q_f32(a, c), vzip2q_f32(a, c), vzip1q_f32(b, d), vzip2q_f32(b, d)];
                }
                for r in 0..4 {
                    vst1q_f32(target.add((left + r) * target_stride + top), rows[r]);
                }
            }
        }
    }
}
