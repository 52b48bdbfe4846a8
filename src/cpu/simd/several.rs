//! Several registers that work as one.
//!
//! A polynomial is one long chain of dependent steps, and processors do not look far enough ahead to overlap it with
//! the next. Taking a few registers through each step together makes such functions three times as fast.

use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Several<V, const N: usize>(pub [V; N]);

/// Computes each register from those at index `$n`.
macro_rules! each {
    (|$n:ident| $register:expr) => {{
        let mut registers = [V::zero(); N];
        for $n in 0..N {
            registers[$n] = $register;
        }
        Several(registers)
    }};
}

/// Methods whose arguments are all vectors.
macro_rules! lanewise {
    ($($method:ident($($argument:ident),*)),*) => {$(
        #[inline(always)]
        fn $method(self $(, $argument: Self)*) -> Self {
            each!(|n| self.0[n].$method($($argument.0[n]),*))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<V: Vector, const N: usize> $operator for Several<V, N> {
            type Output = Self;

            lanewise!($method(other));
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<V: Vector, const N: usize> Vector for Several<V, N> {
    const LANES: usize = N * V::LANES;
    const TILE_VECTORS: usize = 1;

    lanewise!(
        mul_add(factor, addend),
        max(other),
        min(other),
        if_below(bound, then, otherwise),
        or_bits(other),
        shift_into_exponent(),
        shift_out_of_exponent()
    );

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        V::enter(kernel)
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([V::splat(value); N])
    }

    #[inline(always)]
    fn and_bits(self, mask: u32) -> Self {
        each!(|n| self.0[n].and_bits(mask))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let mut total = self.0[0];
        for n in 1..N {
            total = total + self.0[n];
        }
        total.sum()
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        let mut largest = self.0[0];
        for n in 1..N {
            largest = largest.max(self.0[n]);
        }
        largest.largest()
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        unsafe { each!(|n| V::load(source.add(n * V::LANES))) }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        for n in 0..N {
            // SAFETY: the caller's contract.
            unsafe { self.0[n].store(target.add(n * V::LANES)) };
        }
    }

    #[inline(always)]
    unsafe fn load_masked(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract; registers past `count` read nothing.
        unsafe {
            each!(|n| match count.saturating_sub(n * V::LANES) {
                0 => V::zero(),
                rest => V::load_up_to(source.add(n * V::LANES), rest),
            })
        }
    }

    #[inline(always)]
    unsafe fn store_masked(self, target: *mut f32, count: usize) {
        for n in 0..N {
            if count > n * V::LANES {
                // SAFETY: the caller's contract.
                unsafe { self.0[n].store_up_to(target.add(n * V::LANES), count - n * V::LANES) };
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
        // SAFETY: the caller's contract.
        unsafe { V::transpose_square(source, source_stride, target, target_stride) }
    }
}
