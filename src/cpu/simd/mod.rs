//! The vector type that every kernel is written over, and the one place where an ISA is chosen.
//!
//! The register types are named by [`dispatch!`] alone, and only for an ISA that the processor has. That is what
//! makes their safe methods sound.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod several;

use std::ops::{Add, Div, Mul, Sub};

#[cfg(target_arch = "aarch64")]
pub(super) use self::neon::Neon;
pub(super) use self::portable::Portable;
pub(super) use self::several::Several;
#[cfg(target_arch = "x86_64")]
pub(super) use self::{avx2::Avx2, avx512::Avx512};
use super::Cpu;

/// Floats in a cache line.
pub(super) const LINE: usize = 16;
/// Rows of the largest register tile.
pub(super) const TILE_ROWS: usize = 6;
/// Side of the square that [`Vector::transpose_square`] turns.
pub(super) const SQUARE: usize = 8;

/// A stride of an odd number of lines, so that what lies this far apart falls into different cache sets.
pub(super) const fn odd_lines(floats: usize) -> usize {
    floats | LINE
}

/// A register of floats. Its methods compile to single instructions only inside [`Vector::enter`], so
/// everything between the two must be `#[inline(always)]`.
pub(super) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    /// Vectors across the largest register tile.
    const TILE_VECTORS: usize;
    const TILE_COLUMNS: usize = Self::LANES * Self::TILE_VECTORS;

    /// Runs `kernel` in a function of its own, compiled for this ISA.
    fn enter<R>(kernel: impl FnOnce() -> R) -> R;

    fn splat(value: f32) -> Self;
    /// `self * factor + addend`, fused where the processor can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The larger of the two, and `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    /// The smaller of the two, and `other` if either is NaN.
    fn min(self, other: Self) -> Self;
    /// `then` where `self < bound`, and `otherwise` elsewhere, NaN included.
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self;
    fn and_bits(self, mask: u32) -> Self;
    fn or_bits(self, other: Self) -> Self;
    /// Shifts the bits left by the width of the mantissa.
    fn shift_into_exponent(self) -> Self;
    /// Shifts the bits right by the width of the mantissa.
    fn shift_out_of_exponent(self) -> Self;
    fn sum(self) -> f32;
    fn largest(self) -> f32;

    /// The same value, which the compiler must have in a register by now. Left to itself, it starts later
    /// loads early and spills a tile's sums to make room, which costs a third of the speed.
    #[inline(always)]
    fn pinned(self) -> Self {
        self
    }

    /// # Safety
    /// `LANES` floats are readable at `source`.
    unsafe fn load(source: *const f32) -> Self;
    /// # Safety
    /// `LANES` floats are writable at `target`.
    unsafe fn store(self, target: *mut f32);
    /// Loads the first `count` lanes and zeroes the others.
    ///
    /// # Safety
    /// `count <= LANES` floats are readable at `source`.
    unsafe fn load_masked(source: *const f32, count: usize) -> Self;
    /// # Safety
    /// `count <= LANES` floats are writable at `target`.
    unsafe fn store_masked(self, target: *mut f32, count: usize);
    /// Transposes a [`SQUARE`] of floats, bit for bit.
    ///
    /// # Safety
    /// Both squares, whose rows lie the given strides apart, are in bounds.
    unsafe fn transpose_square(
        source: *const f32,
        source_stride: usize,
        target: *mut f32,
        target_stride: usize,
    );

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    /// Loads `count` lanes, or all of them if `count` is larger.
    ///
    /// # Safety
    /// That many floats are readable at `source`.
    #[inline(always)]
    unsafe fn load_up_to(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe { if count >= Self::LANES { Self::load(source) } else { Self::load_masked(source, count) } }
    }

    /// Stores `count` lanes, or all of them if `count` is larger.
    ///
    /// # Safety
    /// That many floats are writable at `target`.
    #[inline(always)]
    unsafe fn store_up_to(self, target: *mut f32, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { if count >= Self::LANES { self.store(target) } else { self.store_masked(target, count) } }
    }

    /// Loads the start of `values`; lanes past its end are zero.
    #[inline(always)]
    fn read(values: &[f32]) -> Self {
        // SAFETY: no more than the slice is read.
        unsafe { Self::load_up_to(values.as_ptr(), values.len()) }
    }

    /// Stores the lanes that fit in `values`.
    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        // SAFETY: no more than the slice is written.
        unsafe { self.store_up_to(values.as_mut_ptr(), values.len()) }
    }
}

/// Implements the arithmetic operators of a register type with the given intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(supported!($intrinsic(self.0, other.0)))
            }
        }
    )*};
}

/// Calls intrinsics that touch no memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! supported {
    ($call:expr) => {
        // SAFETY: a register type is only used on a processor that has its ISA.
        unsafe { $call }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {operators, supported};

/// Evaluates `$body` with `$vector` naming the register type of `$cpu`'s ISA.
macro_rules! dispatch {
    ($cpu:expr, $vector:ident => $body:expr) => {
        match $cpu.isa() {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::Isa::Avx512 => {
                type $vector = $crate::cpu::simd::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::Isa::Avx2 => {
                type $vector = $crate::cpu::simd::Avx2;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::cpu::Isa::Neon => {
                type $vector = $crate::cpu::simd::Neon;
                $body
            }
            #[cfg(test)]
            _ if $crate::cpu::tests::EMULATE_AVX512.get() => {
                type $vector = $crate::cpu::simd::Portable<16, 4>;
                $body
            }
            _ => {
                type $vector = $crate::cpu::simd::Portable<8, 2>;
                $body
            }
        }
    };
}

/// Calls `$kernel::<$vector, ROWS, VECTORS>` for a tile size that is known only at run time.
macro_rules! with_tile {
    ($kernel:ident::<$vector:ident>[$rows:expr, $vectors:expr] $arguments:tt) => {
        match $vectors {
            4 if const { $vector::TILE_VECTORS >= 4 } => with_tile!($kernel::<$vector, 4>[$rows] $arguments),
            3 if const { $vector::TILE_VECTORS >= 3 } => with_tile!($kernel::<$vector, 3>[$rows] $arguments),
            2 => with_tile!($kernel::<$vector, 2>[$rows] $arguments),
            _ => with_tile!($kernel::<$vector, 1>[$rows] $arguments),
        }
    };
    ($kernel:ident::<$vector:ident, $vectors:literal>[$rows:expr] $arguments:tt) => {
        match $rows {
            6 => $kernel::<$vector, 6, $vectors> $arguments,
            5 => $kernel::<$vector, 5, $vectors> $arguments,
            4 => $kernel::<$vector, 4, $vectors> $arguments,
            3 => $kernel::<$vector, 3, $vectors> $arguments,
            2 => $kernel::<$vector, 2, $vectors> $arguments,
            _ => $kernel::<$vector, 1, $vectors> $arguments,
        }
    };
}

/// Compiles a block for `$vector`'s ISA, as a function of its own.
macro_rules! kernel {
    ($vector:ident, $body:expr) => {
        $vector::enter(
            #[inline(always)]
            move || $body,
        )
    };
}

/// Repeats a block for each value. The compiler will not unroll a loop around a whole tile.
macro_rules! unrolled {
    (for $index:ident in [$($value:literal),*] $body:block) => {$({
        let $index: usize = $value;
        $body
    })*};
}
pub(super) use {dispatch, kernel, unrolled, with_tile};

/// Runs plain loops compiled for `cpu`'s ISA. Only code inlined into `loops` gains, so mark the closure
/// `#[inline(always)]` and call this inside a parallel task, not around it.
#[inline]
pub fn vectorize<R>(cpu: &Cpu, loops: impl FnOnce() -> R) -> R {
    dispatch!(cpu, V => V::enter(loops))
}

/// Asks for the line at `address`, which need not be valid, to be brought into the first-level cache.
#[inline(always)]
pub(super) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    supported!(std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast()));
    #[cfg(target_arch = "aarch64")]
    supported!(
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    );
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Like [`prefetch`], into the second-level cache.
#[inline(always)]
pub(super) fn prefetch_for_later(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    supported!(std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast()));
    #[cfg(target_arch = "aarch64")]
    supported!(
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    );
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
