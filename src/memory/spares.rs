//! Freed regions kept for the next call, which then pays for no system call and no page fault.

use std::sync::{Arc, LazyLock, Weak};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::Block;
use super::region::Region;
use crate::Result;

/// Serves the large blocks that have no pool of their own. It is only ever tried, never waited for,
/// since a forked child may inherit it locked.
pub(super) static COMMON: Spares = Spares::with_limits(64 << 20, 16);
/// In a model's pool, a region up to this size is as good as any for a smaller request.
const LENT_FREELY: usize = 4 << 20;
static POOLS: LazyLock<Mutex<Vec<Weak<Spares>>>> = LazyLock::new(Mutex::default);

/// A bounded pool of idle memory. Idle bytes count towards the cap, and are given up when it is reached.
pub struct Spares {
    idle: Mutex<Vec<Spare>>,
    max_bytes: usize,
    max_count: usize,
}

struct Spare {
    region: Region,
    last_user: usize,
}

impl Spares {
    const fn with_limits(max_bytes: usize, max_count: usize) -> Self {
        Self { idle: Mutex::new(Vec::new()), max_bytes, max_count }
    }

    /// A pool that keeps up to `max_count` regions for as long as it lives.
    pub fn new(max_count: usize) -> Arc<Self> {
        let pool = Arc::new(Self::with_limits(usize::MAX, max_count));
        let mut pools = POOLS.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        pool
    }

    /// A block with arbitrary contents that returns here when dropped.
    pub fn lend<T: Pod>(self: &Arc<Self>, len: usize) -> Result<Block<T>> {
        Block::from_pool(len, Some(self.clone()))
    }

    /// Prefers what this thread used last, which its core may still have in cache.
    ///
    /// A model's pool lends any region that is large enough, and gives one up whenever it has to grow. So it never has
    /// more regions than were in use at once, however many sizes it is asked for.
    pub(super) fn take(&self, bytes: usize) -> Option<Region> {
        let size = |spare: &Spare| spare.region.bytes().len();
        let close_fits = bytes..=bytes.saturating_mul(2).max(if self.is_common() { 0 } else { LENT_FREELY });
        let thread = thread_tag();
        let mut idle = self.idle()?;
        let own =
            idle.iter().rposition(|spare| close_fits.contains(&size(spare)) && spare.last_user == thread);
        let close = own.or_else(|| idle.iter().rposition(|spare| close_fits.contains(&size(spare))));
        if close.is_some() || self.is_common() {
            return Some(idle.remove(close?).region);
        }
        let nearest = (0..idle.len())
            .min_by_key(|&index| (size(&idle[index]) < bytes, size(&idle[index]).abs_diff(bytes)))?;
        let spare = idle.remove(nearest);
        drop(idle);
        (size(&spare) >= bytes).then_some(spare.region)
    }

    pub(super) fn keep(&self, region: Region) {
        if region.bytes().len() > self.max_bytes {
            return;
        }
        let Some(mut idle) = self.idle() else { return };
        idle.push(Spare { region, last_user: thread_tag() });
        let total = |idle: &[Spare]| idle.iter().map(|spare| spare.region.bytes().len()).sum::<usize>();
        while idle.len() > self.max_count || total(&idle) > self.max_bytes {
            idle.remove(0);
        }
    }

    fn is_common(&self) -> bool {
        std::ptr::eq(self, &COMMON)
    }

    fn idle(&self) -> Option<parking_lot::MutexGuard<'_, Vec<Spare>>> {
        if self.is_common() { self.idle.try_lock() } else { Some(self.idle.lock()) }
    }

    fn clear(&self) {
        if let Some(mut idle) = self.idle() {
            idle.clear();
        }
    }
}

/// Returns the idle regions that belong to no pool of their own to the system.
pub fn release_common_spares() {
    COMMON.clear();
}

/// Returns every idle region to the system.
pub fn release_spares() {
    COMMON.clear();
    POOLS.lock().iter().filter_map(Weak::upgrade).for_each(|pool| pool.clear());
}

fn thread_tag() -> usize {
    thread_local!(static TAG: u8 = const { 0 });
    TAG.with(|tag| std::ptr::from_ref(tag).addr())
}
