//! The instructions on the processor. Only a [`Unit`](super::unit::Unit) names these types, and only once it
//! has found that they can be used. That is what makes their safe methods sound.

use std::arch::asm;
use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::mem::transmute;

use super::kernels::{HALF, Line, Registers, SIDE, Tiles};

pub(super) fn has_registers() -> bool {
    is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw")
}

/// Rows are rounded in registers, so this needs those too.
pub(super) fn has_tiles() -> bool {
    const AMX_BF16_AND_TILE: u32 = 1 << 22 | 1 << 24;
    has_registers() && __cpuid_count(7, 0).edx & AMX_BF16_AND_TILE == AMX_BF16_AND_TILE && permit_tiles()
}

/// Linux lets a process use tiles once it has asked, since they add 8 KB to the signal frames of a thread
/// that has used them. HotSpot takes signals on a thread's own stack, inside a far larger margin. The kernel
/// refuses if another library has an alternate signal stack that is too small, and from then on refuses such
/// stacks. So this is asked only when a model wants bfloat16.
#[cfg(target_os = "linux")]
fn permit_tiles() -> bool {
    const ARCH_PRCTL: isize = 158;
    const ARCH_REQ_XCOMP_PERM: usize = 0x1023;
    const XFEATURE_XTILEDATA: usize = 18;
    let status: isize;
    // SAFETY: the call takes no memory, and the registers that it changes are listed.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") ARCH_PRCTL => status,
            in("rdi") ARCH_REQ_XCOMP_PERM,
            in("rsi") XFEATURE_XTILEDATA,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    status == 0
}

#[cfg(not(target_os = "linux"))]
fn permit_tiles() -> bool {
    false
}

#[derive(Clone, Copy)]
pub(super) struct Register(__m512i);

impl Registers for Register {
    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
        #[inline(never)]
        fn avx512_bf16<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: the processor has these features.
        unsafe { avx512_bf16(kernel) }
    }

    #[inline(always)]
    fn load(line: &Line) -> Self {
        // SAFETY: any bits make a register.
        Self(unsafe { transmute::<Line, __m512i>(*line) })
    }

    #[inline(always)]
    fn splat(lane: u32) -> Self {
        // SAFETY: the processor has AVX-512.
        Self(unsafe { _mm512_set1_epi32(lane.cast_signed()) })
    }

    #[inline(always)]
    fn line(self) -> Line {
        // SAFETY: any bits make a line.
        unsafe { transmute::<__m512i, Line>(self.0) }
    }

    #[inline(always)]
    fn narrow(source: &[f32], target: &mut [u16]) {
        let mask = ((1_u64 << source.len().min(target.len()).min(SIDE)) - 1) as u32;
        // SAFETY: the processor has the instructions, and lanes outside the mask are not touched.
        unsafe {
            let lower = _mm512_maskz_loadu_ps(mask as u16, source.as_ptr());
            let upper = _mm512_maskz_loadu_ps((mask >> HALF) as u16, source.as_ptr().wrapping_add(HALF));
            let rounded = transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(upper, lower));
            _mm512_mask_storeu_epi16(target.as_mut_ptr().cast(), mask, rounded);
        }
    }

    #[inline(always)]
    fn add_products(self, a: Self, b: Self) -> Self {
        // SAFETY: the processor has the instruction, and any bits make a register of bfloat16.
        unsafe {
            let (a, b) = (transmute::<__m512i, __m512bh>(a.0), transmute::<__m512i, __m512bh>(b.0));
            Self(_mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(self.0), a, b)))
        }
    }
}

/// The operand of `ldtilecfg`.
#[repr(C, align(64))]
struct TileShapes {
    palette: u8,
    start_row_and_reserved: [u8; 15],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

/// This thread's tiles. The compiler never uses them, so they keep their contents between these methods.
pub(super) struct Amx(PhantomData<*const ()>);

impl Tiles for Amx {
    fn configure() -> Self {
        static SHAPES: TileShapes = TileShapes {
            palette: 1,
            start_row_and_reserved: [0; 15],
            row_bytes: [64, 64, 64, 64, 64, 64, 64, 64, 0, 0, 0, 0, 0, 0, 0, 0],
            rows: [16, 16, 16, 16, 16, 16, 16, 16, 0, 0, 0, 0, 0, 0, 0, 0],
        };
        // SAFETY: palette 1 has eight tiles of this size.
        unsafe {
            asm!("ldtilecfg [{}]", in(reg) &raw const SHAPES, options(nostack, readonly, preserves_flags))
        };
        Self(PhantomData)
    }

    #[inline(always)]
    fn zero<const T: usize>(&mut self) {
        // SAFETY: the tiles are configured.
        unsafe { asm!("tilezero tmm{}", const T, options(nostack, nomem, preserves_flags)) };
    }

    #[inline(always)]
    fn load<const T: usize>(&mut self, lines: &[Line], stride: usize) {
        let (start, bytes) = (lines[..=(HALF - 1) * stride].as_ptr(), stride * size_of::<Line>());
        // SAFETY: the tiles are configured, and the last row is in bounds.
        unsafe {
            asm!(
                "tileloadd tmm{}, [{} + {} * 1]",
                const T,
                in(reg) start,
                in(reg) bytes,
                options(nostack, readonly, preserves_flags),
            );
        }
    }

    #[inline(always)]
    fn store<const T: usize>(&mut self, lines: &mut [Line], stride: usize) {
        let (start, bytes) = (lines[..=(HALF - 1) * stride].as_mut_ptr(), stride * size_of::<Line>());
        // SAFETY: the tiles are configured, and the last row is in bounds.
        unsafe {
            asm!(
                "tilestored [{} + {} * 1], tmm{}",
                in(reg) start,
                in(reg) bytes,
                const T,
                options(nostack, preserves_flags),
            );
        }
    }

    #[inline(always)]
    fn add_product<const SUMS: usize, const A: usize, const B: usize>(&mut self) {
        // SAFETY: the tiles are configured, all alike; the assembler checks that the three differ.
        unsafe {
            asm!(
                "tdpbf16ps tmm{}, tmm{}, tmm{}",
                const SUMS,
                const A,
                const B,
                options(nostack, nomem, preserves_flags),
            );
        }
    }
}

impl Drop for Amx {
    /// Tiles that are in use make every switch of threads slower.
    fn drop(&mut self) {
        // SAFETY: the processor has AMX.
        unsafe { asm!("tilerelease", options(nostack, nomem, preserves_flags)) };
    }
}
