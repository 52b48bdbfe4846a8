//! Helpers for cutting a kernel's work into tasks.

use std::cell::Cell;
use std::ops::Range;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Cpu;
use crate::Result;
use crate::memory::Block;

/// Multiply-adds below which handing work to another core costs more than it saves.
const WORTH_SHARING: usize = 1 << 17;
/// Floats that one task of a memory-bound kernel goes through.
pub(super) const STREAM_CHUNK: usize = 1 << 13;

/// The `index`th of `parts` runs, as equal as they can be, that make up `0..len`.
#[inline]
pub(super) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let (size, longer) = (len / parts, len % parts);
    let start = index * size + index.min(longer);
    start..start + size + usize::from(index < longer)
}

/// All runs of [`part`], in order.
#[inline]
pub(super) fn parts(len: usize, parts: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let (size, longer) = (len / parts.max(1), len % parts.max(1));
    (0..parts).map(move |index| {
        let start = index * size + index.min(longer);
        start..start + size + usize::from(index < longer)
    })
}

/// `0..len` in runs of `size`, the last of which may be shorter.
#[inline]
pub(super) fn runs(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// The product of `factors`, which saturates so that an absurd size fails where it is allocated.
pub(super) fn volume<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// A raw pointer that tasks share. Each use must say why tasks do not write to the same place.
#[derive(Clone, Copy)]
pub(super) struct Shared<P>(pub P);

// SAFETY: a pointer is only an address; whoever dereferences it answers for races.
unsafe impl<T> Sync for Shared<*const T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<*mut T> {}

impl<P: Copy> Shared<P> {
    /// Unlike the field, this makes a closure capture the wrapper.
    #[inline(always)]
    pub(super) fn get(&self) -> P {
        self.0
    }
}

/// Scratch memory that a thread keeps from one task to the next.
pub(super) struct Workspace {
    pub floats: Block<f32>,
    holds: Option<usize>,
}

impl Workspace {
    /// Notes that the memory is about to hold `contents`, and says whether they have to be made first.
    pub(super) fn switch_to(&mut self, contents: usize) -> bool {
        self.holds.replace(contents) != Some(contents)
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Slot {
    workspace: Mutex<Option<Workspace>>,
}

impl Cpu {
    /// The threads that are worth using for this many multiply-adds.
    pub(super) fn threads_for(&self, multiply_adds: usize) -> usize {
        self.threads().min(multiply_adds / WORTH_SHARING + 1)
    }

    /// [`Cpu::for_each`], or a plain loop if `threads` is 1.
    pub(super) fn for_each_on(&self, threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        if threads > 1 { self.for_each(tasks, task) } else { (0..tasks).for_each(task) }
    }

    /// [`Cpu::for_each_on`] for tasks that need a workspace of `floats` values.
    pub(super) fn for_each_in_workspace(
        &self,
        threads: usize,
        tasks: usize,
        floats: usize,
        task: &(dyn Fn(usize, &mut Workspace) + Sync),
    ) -> Result<()> {
        thread_local!(static LAST_SLOT: Cell<usize> = const { Cell::new(0) });
        let allocate = || self.scratch(floats).map(|floats| Workspace { floats, holds: None });
        if threads == 1 {
            let mut workspace = allocate()?;
            (0..tasks).for_each(|index| task(index, &mut workspace));
            return Ok(());
        }
        let slots: SmallVec<[Slot; 16]> = (0..self.threads()).map(|_| Slot::default()).collect();
        self.try_for_each(tasks, |index| {
            // No more tasks run at once than there are slots. Threads soon settle on one each.
            let (slot, mut held) = (LAST_SLOT.get()..)
                .map(|slot| slot % slots.len())
                .find_map(|slot| Some((slot, slots[slot].workspace.try_lock()?)))
                .expect("the search is endless");
            LAST_SLOT.set(slot);
            match &mut *held {
                Some(workspace) => task(index, workspace),
                empty => task(index, empty.insert(allocate()?)),
            }
            Ok(())
        })
    }
}
