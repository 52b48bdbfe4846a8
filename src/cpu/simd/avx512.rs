//! Sixteen lanes on AVX-512. A 6x64 tile takes 24 of the 32 registers.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Avx2, Vector, operators, supported};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Avx512(__m512);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps);
operators!(Avx512: Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Avx512 {
    #[inline(always)]
    fn bits(self) -> __m512i {
        supported!(_mm512_castps_si512(self.0))
    }

    #[inline(always)]
    fn from_bits(bits: __m512i) -> Self {
        Self(supported!(_mm512_castsi512_ps(bits)))
    }
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx2,fma")]
        #[inline(never)]
        fn avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        supported!(avx512(kernel))
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(supported!(_mm512_set1_ps(value)))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(supported!(_mm512_fmadd_ps(self.0, factor.0, addend.0)))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(supported!(_mm512_max_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self(supported!(_mm512_min_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let below = supported!(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, bound.0));
        Self(supported!(_mm512_mask_blend_ps(below, otherwise.0, then.0)))
    }

    #[inline(always)]
    fn and_bits(self, mask: u32) -> Self {
        Self::from_bits(supported!(_mm512_and_si512(self.bits(), _mm512_set1_epi32(mask as i32))))
    }

    #[inline(always)]
    fn or_bits(self, other: Self) -> Self {
        Self::from_bits(supported!(_mm512_or_si512(self.bits(), other.bits())))
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self::from_bits(supported!(_mm512_slli_epi32::<23>(self.bits())))
    }

    #[inline(always)]
    fn shift_out_of_exponent(self) -> Self {
        Self::from_bits(supported!(_mm512_srli_epi32::<23>(self.bits())))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        supported!(_mm512_reduce_add_ps(self.0))
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        supported!(_mm512_reduce_max_ps(self.0))
    }

    #[inline(always)]
    fn pinned(self) -> Self {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx2,fma")]
        #[inline]
        fn pin(mut value: Avx512) -> Avx512 {
            supported!(asm!("/* {} */", inout(zmm_reg) value.0, options(nomem, nostack, preserves_flags)));
            value
        }
        supported!(pin(self))
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { _mm512_storeu_ps(target, self.0) }
    }

    #[inline(always)]
    unsafe fn load_masked(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract; lanes outside the mask are not touched.
        Self(unsafe { _mm512_maskz_loadu_ps(first_lanes(count), source) })
    }

    #[inline(always)]
    unsafe fn store_masked(self, target: *mut f32, count: usize) {
        // SAFETY: the caller's contract; lanes outside the mask are not touched.
        unsafe { _mm512_mask_storeu_ps(target, first_lanes(count), self.0) }
    }

    #[inline(always)]
    unsafe fn transpose_square(
        source: *const f32,
        source_stride: usize,
        target: *mut f32,
        target_stride: usize,
    ) {
        // SAFETY: the caller's contract; AVX-512F includes AVX2.
        unsafe { Avx2::transpose_square(source, source_stride, target, target_stride) }
    }
}
