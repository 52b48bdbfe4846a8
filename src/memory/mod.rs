//! The one allocator for everything whose size depends on input. It counts, obeys a cap, and fails
//! with an error where `Vec` would end the process.

mod block;
mod region;
mod spares;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use block::{Block, Charge, Reservation};
pub use spares::{Spares, release_common_spares, release_spares};

use crate::{Error, ErrorKind, Result};

/// Bytes that callers asked for and still hold.
static LIVE: AtomicUsize = AtomicUsize::new(0);
/// Bytes taken from the system, spares included. This is what the cap bounds.
static HELD: AtomicUsize = AtomicUsize::new(0);
static CAP: AtomicUsize = AtomicUsize::new(isize::MAX as usize);

pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

pub fn held_bytes() -> usize {
    HELD.load(Relaxed)
}

pub fn cap() -> usize {
    CAP.load(Relaxed)
}

pub fn set_cap(bytes: usize) {
    CAP.store(bytes.min(isize::MAX as usize), Relaxed);
}

/// Fails if [`Charge`]s have passed the cap.
pub fn check_cap() -> Result<()> {
    hold(0).map_err(|_| {
        let (live, cap) = (live_bytes(), cap());
        let message =
            format!("{live} bytes of native memory are needed and the cap (remx.maxBytes) is {cap}");
        Error::new(ErrorKind::OutOfMemory { requested: 0 }, message)
    })
}

fn hold(bytes: usize) -> Result<()> {
    let try_hold = || {
        let grown = |held: usize| held.checked_add(bytes).filter(|&total| total <= cap());
        HELD.fetch_update(Relaxed, Relaxed, grown).is_ok()
    };
    if try_hold() {
        return Ok(());
    }
    release_spares();
    if try_hold() {
        return Ok(());
    }
    let (live, cap) = (live_bytes(), cap());
    Err(out_of_memory(bytes, &format!("{live} bytes are in use and the cap (remx.maxBytes) is {cap}")))
}

fn unhold(bytes: usize) {
    HELD.fetch_sub(bytes, Relaxed);
}

fn out_of_memory(requested: usize, reason: &str) -> Error {
    let message = format!("cannot allocate {requested} bytes of native memory: {reason}");
    Error::new(ErrorKind::OutOfMemory { requested }, message)
}
