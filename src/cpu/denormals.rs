//! Denormal numbers cost a hundred cycles each on many x86 processors, and no network needs them. ARM
//! processors flush them too, so that a model's answers do not depend on the machine.

#![allow(unsafe_code)]

use self::control::{FLUSH_RESULTS_AND_OPERANDS, Mode, mode, set_mode};

/// Runs foreign code, such as the JVM's, in the middle of a pass, under the rules of arithmetic that it expects.
pub fn outside_pass<R>(work: impl FnOnce() -> R) -> R {
    let _restores_mode = FlushDenormals::new();
    FlushDenormals::undo_inherited();
    work()
}

/// Treats denormals as zero on this thread until it is dropped. The JVM never sees the changed mode.
pub(super) struct FlushDenormals {
    former_mode: Mode,
}

impl FlushDenormals {
    pub(super) fn new() -> Self {
        let former_mode = mode();
        set_mode(former_mode | FLUSH_RESULTS_AND_OPERANDS);
        Self { former_mode }
    }

    /// A new thread has the mode of the one that started it, which may have been flushing.
    pub(super) fn undo_inherited() {
        set_mode(mode() & !FLUSH_RESULTS_AND_OPERANDS);
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        set_mode(self.former_mode);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    pub type Mode = u32;
    pub const FLUSH_RESULTS_AND_OPERANDS: Mode = 1 << 15 | 1 << 6;

    pub fn mode() -> Mode {
        let mut mode = 0;
        // SAFETY: stores the control register to a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
        mode
    }

    pub fn set_mode(mode: Mode) {
        // SAFETY: `mode` is the thread's own, but for two flags that every x86-64 has.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    pub type Mode = u64;
    pub const FLUSH_RESULTS_AND_OPERANDS: Mode = 1 << 24;

    pub fn mode() -> Mode {
        let mode;
        // SAFETY: reads the control register, which every thread may.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) mode, options(nomem, nostack)) };
        mode
    }

    pub fn set_mode(mode: Mode) {
        // SAFETY: `mode` is the thread's own, but for a flag that every 64-bit ARM has.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Mode = u32;
    pub const FLUSH_RESULTS_AND_OPERANDS: Mode = 0;

    pub fn mode() -> Mode {
        0
    }

    pub fn set_mode(_: Mode) {}
}
