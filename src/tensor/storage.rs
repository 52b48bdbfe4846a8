//! The bytes of the host's tensors, behind a lock that notes each write.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::memory::Block;

/// Most storage is never asked for its version, so a number is drawn only then.
const UNNUMBERED: u64 = 0;
static NEXT_VERSION: AtomicU64 = AtomicU64::new(UNNUMBERED + 1);

#[derive(Debug)]
pub struct Storage {
    bytes: RwLock<Block<u8>>,
    version: AtomicU64,
}

impl Storage {
    pub(super) fn new(bytes: Block<u8>) -> Self {
        Self { bytes: RwLock::new(bytes), version: AtomicU64::new(UNNUMBERED) }
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Block<u8>> {
        self.bytes.read()
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Block<u8>> {
        let guard = self.bytes.write();
        self.version.store(UNNUMBERED, Relaxed);
        guard
    }

    /// Whoever reads the bytes after asking sees them as they were at this version, or later.
    pub(super) fn version(&self) -> u64 {
        let number = |version| (version == UNNUMBERED).then(|| NEXT_VERSION.fetch_add(1, Relaxed));
        loop {
            if let Err(version) = self.version.fetch_update(Relaxed, Relaxed, number) {
                return version;
            }
        }
    }
}
