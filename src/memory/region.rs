//! Zeroed, aligned bytes from the system.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use memmap2::MmapMut;

use super::{hold, out_of_memory, unhold};
use crate::Result;

/// From this size on, regions are mapped, so that freeing one really shrinks the process.
pub(super) const MAPPED_FROM: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;
const ALIGNMENT: usize = 64;

#[repr(align(64))]
struct CacheLine;

pub(super) struct Region {
    start: NonNull<u8>,
    len: usize,
    mapping: Option<MmapMut>,
}

// SAFETY: a region is the only owner of its bytes, like a `Box<[u8]>`.
unsafe impl Send for Region {}
// SAFETY: as above; shared references only read.
unsafe impl Sync for Region {}

impl Region {
    pub(super) const fn empty() -> Self {
        Self { start: NonNull::<CacheLine>::dangling().cast(), len: 0, mapping: None }
    }

    pub(super) fn zeroed(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::empty());
        }
        hold(len)?;
        let region = if len < MAPPED_FROM { Self::from_heap(len) } else { Self::mapped(len) };
        region.ok_or_else(|| {
            unhold(len);
            out_of_memory(len, "the system refused")
        })
    }

    fn heap_layout(len: usize) -> Layout {
        // Less than a cache line gains nothing from the slower, aligned path of `malloc`.
        let alignment = if len < ALIGNMENT { 16 } else { ALIGNMENT };
        Layout::from_size_align(len, alignment).expect("heap regions are small")
    }

    fn from_heap(len: usize) -> Option<Self> {
        // SAFETY: `len` is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(Self::heap_layout(len)) })?;
        Some(Self { start, len, mapping: None })
    }

    fn mapped(len: usize) -> Option<Self> {
        // The slack that aligns a large region to huge pages is never touched, so it costs no memory.
        let alignment = if len < HUGE_PAGE { 1 } else { HUGE_PAGE };
        let mut mapping = MmapMut::map_anon(len.checked_add(alignment - 1)?).ok()?;
        let offset = mapping.as_ptr().align_offset(alignment);
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            // Only advice: a kernel without huge pages refuses it, and all still works.
            let _ = mapping.advise_range(memmap2::Advice::HugePage, offset, len / HUGE_PAGE * HUGE_PAGE);
        }
        let start = NonNull::new(mapping[offset..].as_mut_ptr())?;
        Some(Self { start, len, mapping: Some(mapping) })
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: `start` points at `len` initialised bytes that live as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.len == 0 {
            return;
        }
        if self.mapping.take().is_none() {
            // SAFETY: `from_heap` allocated `start` with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), Self::heap_layout(self.len)) };
        }
        unhold(self.len);
    }
}
