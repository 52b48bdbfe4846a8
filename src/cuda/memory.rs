//! Memory on a device, and host memory that a device can reach directly.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fmt, ptr, slice};

use cudarc::driver::sys::{self, CUresult};

use super::Device;
use super::device::{Raw, check};
use crate::{Error, ErrorKind, Result};

static LIVE: AtomicUsize = AtomicUsize::new(0);

/// The bytes that arrays, weights, arenas and workspaces hold on all GPUs. The host's cap does not bound them.
pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// Bytes from a device's pool. They are allocated and freed in the order of the device's array lane, so a buffer may
/// be dropped while work on that lane still uses it. Another lane must have finished with it first.
pub struct Buffer {
    device: &'static Device,
    address: u64,
    len: usize,
}

impl Buffer {
    /// Its contents are arbitrary.
    pub(crate) fn new(device: &'static Device, len: usize) -> Result<Self> {
        let mut address = 0;
        if len > 0 {
            device.enter()?;
            // SAFETY: it writes only `address`.
            let status = unsafe { sys::cuMemAllocAsync(&mut address, len, device.stream.0) };
            check_allocation(status, len, format_args!("on {device}"))?;
        }
        LIVE.fetch_add(len, Relaxed);
        Ok(Self { device, address, len })
    }

    pub(crate) fn device(&self) -> &'static Device {
        self.device
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        LIVE.fetch_sub(self.len, Relaxed);
        if self.len > 0 && self.device.enter().is_ok() {
            // SAFETY: the address came from the pool. Only a device that has already failed refuses.
            unsafe { sys::cuMemFreeAsync(self.address, self.device.stream.0) };
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes on {}", self.len, self.device)
    }
}

fn check_allocation(status: CUresult, len: usize, place: fmt::Arguments<'_>) -> Result<()> {
    if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
        let message = format!("cannot allocate {len} bytes {place}: it is out of memory");
        // It asks for nothing under the host's cap, so a collection may help whatever the size.
        return Err(Error::new(ErrorKind::OutOfMemory { requested: 0 }, message));
    }
    check(status)
}

/// Page-locked host memory, through which copies run at the bus's full speed.
pub(crate) struct Pinned {
    device: &'static Device,
    start: Raw<u8>,
    len: usize,
}

impl Pinned {
    pub fn new(device: &'static Device, len: usize) -> Result<Self> {
        let (mut start, len, _exclusive) = (ptr::null_mut(), len.max(1), device.exclusive());
        device.enter()?;
        // SAFETY: it writes only `start`.
        let status = unsafe { sys::cuMemHostAlloc(&mut start, len, 0) };
        check_allocation(status, len, format_args!("of pinned memory for {device}"))?;
        // SAFETY: `start` points at `len` new bytes.
        unsafe { start.cast::<u8>().write_bytes(0, len) };
        Ok(Self { device, start: Raw(start.cast()), len })
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and live as long as `self`. No copy outlasts the call that began it.
        unsafe { slice::from_raw_parts(self.start.0, self.len) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` makes the access exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.0, self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _exclusive = self.device.exclusive();
        if self.device.enter().is_ok() {
            // SAFETY: `new` allocated it.
            unsafe { sys::cuMemFreeHost(self.start.0.cast()) };
        }
    }
}
