//! Eight lanes on AVX2 with FMA. A 6x16 tile leaves four of the sixteen registers for operands.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Vector, operators, supported};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Avx2(__m256);

operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

#[inline(always)]
fn first_lanes(count: usize) -> __m256i {
    supported!(_mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)))
}

/// Combines all lanes of `$value` with `$method`.
macro_rules! reduce {
    ($value:ident, $method:path) => {{
        let four = $method($value, Self(supported!(_mm256_permute2f128_ps::<1>($value.0, $value.0))));
        let two = $method(four, Self(supported!(_mm256_permute_ps::<0b01_00_11_10>(four.0))));
        let one = $method(two, Self(supported!(_mm256_movehdup_ps(two.0))));
        supported!(_mm256_cvtss_f32(one.0))
    }};
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        #[inline(never)]
        fn avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        supported!(avx2(kernel))
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(supported!(_mm256_set1_ps(value)))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(supported!(_mm256_fmadd_ps(self.0, factor.0, addend.0)))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(supported!(_mm256_max_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self(supported!(_mm256_min_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(supported!(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0))))
    }

    #[inline(always)]
    fn and_bits(self, mask: u32) -> Self {
        Self(supported!(_mm256_and_ps(self.0, _mm256_set1_ps(f32::from_bits(mask)))))
    }

    #[inline(always)]
    fn or_bits(self, other: Self) -> Self {
        Self(supported!(_mm256_or_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(supported!(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))))
    }

    #[inline(always)]
    fn shift_out_of_exponent(self) -> Self {
        Self(supported!(_mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(self.0)))))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        reduce!(self, std::ops::Add::add)
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        reduce!(self, Vector::max)
    }

    #[inline(always)]
    fn pinned(self) -> Self {
        #[target_feature(enable = "avx2,fma")]
        #[inline]
        fn pin(mut value: Avx2) -> Avx2 {
            supported!(asm!("/* {} */", inout(ymm_reg) value.0, options(nomem, nostack, preserves_flags)));
            value
        }
        supported!(pin(self))
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { _mm256_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { _mm256_storeu_ps(target, self.0) }
    }

    #[inline(always)]
    unsafe fn load_masked(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract; lanes outside the mask are not touched.
        Self(unsafe { _mm256_maskload_ps(source, first_lanes(count)) })
    }

    #[inline(always)]
    unsafe fn store_masked(self, target: *mut f32, count: usize) {
        // SAFETY: the caller's contract; lanes outside the mask are not touched.
        unsafe { _mm256_maskstore_ps(target, first_lanes(count), self.0) }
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
            for half in [0, 4] {
                // With rows r and r + 4 in one register, what is left is a 4x4 transpose in each half.
                let mut rows = [_mm256_setzero_ps(); 4];
                for r in 0..4 {
                    let upper = source.add(r * source_stride + half);
                    rows[r] = _mm256_loadu2_m128(upper.add(4 * source_stride), upper);
                }
                let left = [_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3])];
                let right = [_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3])];
                for (column, [a, b]) in [(half, left), (half + 2, right)] {
                    let first = target.add(column * target_stride);
                    _mm256_storeu_ps(first, _mm256_shuffle_ps::<0b01_00_01_00>(a, b));
                    _mm256_storeu_ps(first.add(target_stride), _mm256_shuffle_ps::<0b11_10_11_10>(a, b));
                }
            }
        }
    }
}
