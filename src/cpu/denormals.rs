//! Denormal numbers cost a hundred cycles each on many x86 processors, and no network needs them.

#![allow(unsafe_code)]

/// Treats denormals as zero on this thread until it is dropped. The JVM never sees the changed mode.
pub(super) struct FlushDenormals {
    #[cfg(target_arch = "x86_64")]
    former_mode: u32,
}

#[cfg(not(target_arch = "x86_64"))]
impl FlushDenormals {
    pub(super) fn new() -> Self {
        Self {}
    }

    pub(super) fn undo_inherited() {}
}

#[cfg(target_arch = "x86_64")]
impl FlushDenormals {
    const FLUSH_RESULTS_AND_OPERANDS: u32 = 1 << 15 | 1 << 6;

    pub(super) fn new() -> Self {
        let former_mode = Self::mode();
        Self::set_mode(former_mode | Self::FLUSH_RESULTS_AND_OPERANDS);
        Self { former_mode }
    }

    /// A new thread has the mode of the one that started it, which may have been flushing.
    pub(super) fn undo_inherited() {
        Self::set_mode(Self::mode() & !Self::FLUSH_RESULTS_AND_OPERANDS);
    }

    fn mode() -> u32 {
        let mut mode = 0;
        // SAFETY: stores the control register to a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
        mode
    }

    fn set_mode(mode: u32) {
        // SAFETY: `mode` is the thread's own, but for two flags that every x86-64 has.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for FlushDenormals {
    fn drop(&mut self) {
        Self::set_mode(self.former_mode);
    }
}
