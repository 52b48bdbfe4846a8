//! Typed, counted allocations.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::region::{MAPPED_FROM, Region};
use super::spares::{COMMON, Spares};
use super::{HELD, LIVE, hold, unhold};
use crate::Result;

/// A slice of fixed length. One of 64 bytes or more starts on a cache line.
pub struct Block<T> {
    bytes: Bytes,
    element: PhantomData<T>,
}

struct Bytes {
    region: Region,
    len: usize,
    pool: Option<Arc<Spares>>,
}

impl<T: Pod> Block<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self { bytes: Bytes::new(Self::size_of(len)?, None, true)?, element: PhantomData })
    }

    /// A block with arbitrary contents, for a caller that writes every element.
    pub fn for_overwrite(len: usize) -> Result<Self> {
        Self::from_pool(len, None)
    }

    pub fn copy_of(values: &[T]) -> Result<Self> {
        let mut block = Self::for_overwrite(values.len())?;
        block.copy_from_slice(values);
        Ok(block)
    }

    pub fn collect(values: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let mut block = Self::for_overwrite(values.len())?;
        block.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        Ok(block)
    }

    pub fn into_bytes(self) -> Block<u8> {
        Block { bytes: self.bytes, element: PhantomData }
    }

    pub(super) fn from_pool(len: usize, pool: Option<Arc<Spares>>) -> Result<Self> {
        Ok(Self { bytes: Bytes::new(Self::size_of(len)?, pool, false)?, element: PhantomData })
    }

    fn size_of(len: usize) -> Result<usize> {
        len.checked_mul(size_of::<T>()).ok_or_else(|| failure!("the size of {len} elements overflows"))
    }
}

impl Bytes {
    fn new(len: usize, pool: Option<Arc<Spares>>, zeroed: bool) -> Result<Self> {
        let spare = match &pool {
            Some(pool) => pool.take(len),
            None if len >= MAPPED_FROM => COMMON.take(len),
            None => None,
        };
        let region = match spare {
            Some(mut region) if zeroed => {
                region.bytes_mut()[..len].fill(0);
                region
            }
            Some(region) => region,
            // Pooled regions serve many sizes, so each must be large enough to be aligned.
            None => Region::zeroed(if pool.is_some() { len.max(4096) } else { len })?,
        };
        LIVE.fetch_add(len, Relaxed);
        Ok(Self { region, len, pool })
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        LIVE.fetch_sub(self.len, Relaxed);
        let region = std::mem::replace(&mut self.region, Region::empty());
        match &self.pool {
            Some(pool) => pool.keep(region),
            None if self.len >= MAPPED_FROM => COMMON.keep(region),
            None => {}
        }
    }
}

impl<T: Pod> Deref for Block<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes.region.bytes()[..self.bytes.len])
    }
}

impl<T: Pod> DerefMut for Block<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes.region.bytes_mut()[..self.bytes.len])
    }
}

impl<T: Pod> fmt::Debug for Block<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Block of {} elements", self.len())
    }
}

/// Counts bytes that a library is about to allocate by itself, until it is dropped.
#[derive(Debug)]
pub struct Reservation(usize);

impl Reservation {
    pub fn new(bytes: usize) -> Result<Self> {
        hold(bytes)?;
        LIVE.fetch_add(bytes, Relaxed);
        Ok(Self(bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        LIVE.fetch_sub(self.0, Relaxed);
        unhold(self.0);
    }
}

/// Counts small objects that the ordinary heap already holds, until it is dropped. It may pass the cap, so
/// whoever keeps the objects asks [`check_cap`](super::check_cap) once they are all made.
#[derive(Debug, Default)]
pub struct Charge(usize);

impl Charge {
    /// For allocations of these sizes, with what `malloc` adds to each.
    pub fn for_allocations(sizes: impl IntoIterator<Item = usize>) -> Self {
        let padded = |size: usize| if size == 0 { 0 } else { (size + 8).next_multiple_of(16).max(32) };
        Self::new(sizes.into_iter().map(padded).sum())
    }

    pub fn new(bytes: usize) -> Self {
        HELD.fetch_add(bytes, Relaxed);
        LIVE.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        LIVE.fetch_sub(self.0, Relaxed);
        unhold(self.0);
    }
}
