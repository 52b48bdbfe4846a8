//! Arrays that the compiler vectorises. With eight lanes, a 6x16 tile takes 24 of NEON's 32 registers.

use super::{SQUARE, Vector};

#[derive(Clone, Copy)]
#[repr(align(16))]
pub(in crate::cpu) struct Portable<const LANES: usize, const TILE_VECTORS: usize>([f32; LANES]);

/// Builds a vector from an expression of the lane's index.
macro_rules! lanes {
    ($lane:ident => $value:expr) => {{
        let mut lanes = [0.0; L];
        let mut $lane = 0;
        while $lane < L {
            lanes[$lane] = $value;
            $lane += 1;
        }
        Self(lanes)
    }};
}

macro_rules! operators {
    ($($operator:ident $method:ident $symbol:tt),*) => {$(
        impl<const L: usize, const T: usize> std::ops::$operator for Portable<L, T> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                lanes!(i => self.0[i] $symbol other.0[i])
            }
        }
    )*};
}
operators!(Add add +, Sub sub -, Mul mul *, Div div /);

impl<const L: usize, const T: usize> Vector for Portable<L, T> {
    const LANES: usize = L;
    const TILE_VECTORS: usize = T;

    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline]
    fn splat(value: f32) -> Self {
        Self([value; L])
    }

    #[inline]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Without the instruction, `f32::mul_add` is a slow library call.
        if cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
            lanes!(i => self.0[i].mul_add(factor.0[i], addend.0[i]))
        } else {
            lanes!(i => self.0[i] * factor.0[i] + addend.0[i])
        }
    }

    #[inline]
    fn max(self, other: Self) -> Self {
        other.if_below(self, self, other)
    }

    #[inline]
    fn min(self, other: Self) -> Self {
        self.if_below(other, self, other)
    }

    #[inline]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        lanes!(i => std::hint::select_unpredictable(self.0[i] < bound.0[i], then.0[i], otherwise.0[i]))
    }

    #[inline]
    fn and_bits(self, mask: u32) -> Self {
        lanes!(i => f32::from_bits(self.0[i].to_bits() & mask))
    }

    #[inline]
    fn or_bits(self, other: Self) -> Self {
        lanes!(i => f32::from_bits(self.0[i].to_bits() | other.0[i].to_bits()))
    }

    #[inline]
    fn shift_into_exponent(self) -> Self {
        lanes!(i => f32::from_bits(self.0[i].to_bits() << 23))
    }

    #[inline]
    fn shift_out_of_exponent(self) -> Self {
        lanes!(i => f32::from_bits(self.0[i].to_bits() >> 23))
    }

    #[inline]
    fn sum(self) -> f32 {
        self.0.iter().sum()
    }

    #[inline]
    fn largest(self) -> f32 {
        self.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }

    #[inline]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { *source.cast() })
    }

    #[inline]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { *target.cast() = self.0 }
    }

    #[inline(never)]
    unsafe fn load_masked(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract.
        lanes!(i => if i < count { unsafe { *source.add(i) } } else { 0.0 })
    }

    #[inline(never)]
    unsafe fn store_masked(self, target: *mut f32, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { target.copy_from_nonoverlapping(self.0.as_ptr(), count) }
    }

    #[inline]
    unsafe fn transpose_square(
        source: *const f32,
        source_stride: usize,
        target: *mut f32,
        target_stride: usize,
    ) {
        for column in 0..SQUARE {
            for row in 0..SQUARE {
                // SAFETY: the caller's contract.
                unsafe {
                    *target.add(column * target_stride + row) = *source.add(row * source_stride + column)
                }
            }
        }
    }
}
