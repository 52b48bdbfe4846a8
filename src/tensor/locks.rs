//! Access to several tensors at once, free of deadlock.

use std::ptr;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use smallvec::SmallVec;

use super::storage::Storage;
use super::{Tensor, View, ViewMut};
use crate::memory::Block;

/// The locks of one call. Each storage is locked once, in order of address.
pub struct Locks<'t> {
    held: SmallVec<[(usize, Guard<'t>); 4]>,
}

enum Guard<'t> {
    Read(RwLockReadGuard<'t, Block<u8>>),
    Write(RwLockWriteGuard<'t, Block<u8>>),
}

impl Guard<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Read(guard) => guard,
            Self::Write(guard) => guard,
        }
    }
}

fn address(storage: &Storage) -> usize {
    ptr::from_ref(storage).addr()
}

impl<'t> Locks<'t> {
    pub fn new(
        reads: impl IntoIterator<Item = &'t Tensor>,
        writes: impl IntoIterator<Item = &'t Tensor>,
    ) -> Self {
        let mut wanted: SmallVec<[(&Storage, bool); 4]> = SmallVec::new();
        wanted.extend(reads.into_iter().map(|tensor| (&*tensor.storage, true)));
        wanted.extend(writes.into_iter().map(|tensor| (&*tensor.storage, false)));
        wanted.sort_unstable_by_key(|&(storage, only_read)| (address(storage), only_read));
        wanted.dedup_by_key(|(storage, _)| address(storage));
        let lock = |(storage, only_read): (&'t Storage, bool)| {
            (
                address(storage),
                if only_read { Guard::Read(storage.read()) } else { Guard::Write(storage.write()) },
            )
        };
        Self { held: wanted.into_iter().map(lock).collect() }
    }

    fn position(&self, tensor: &Tensor) -> usize {
        let found = self.held.binary_search_by_key(&address(&tensor.storage), |held| held.0);
        found.expect("the tensor is among those locked")
    }

    pub fn view<'a>(&'a self, tensor: &'a Tensor) -> View<'a> {
        tensor.view_of(self.held[self.position(tensor)].1.bytes())
    }

    pub fn view_mut<'a>(&'a mut self, tensor: &'a Tensor) -> ViewMut<'a> {
        self.split([], [tensor]).1.swap_remove(0)
    }

    /// Views to read and to write at the same time. No tensor of `writes` shares storage with any other.
    pub fn split<'a>(
        &'a mut self,
        reads: impl IntoIterator<Item = &'a Tensor>,
        writes: impl IntoIterator<Item = &'a Tensor>,
    ) -> (SmallVec<[View<'a>; 4]>, SmallVec<[ViewMut<'a>; 2]>) {
        type Located<'a> = SmallVec<[(usize, &'a Tensor); 4]>;
        let reads: Located = reads.into_iter().map(|tensor| (self.position(tensor), tensor)).collect();
        let writes: Located = writes.into_iter().map(|tensor| (self.position(tensor), tensor)).collect();
        let mut unclaimed: SmallVec<[Option<&'a mut Guard<'t>>; 4]> =
            self.held.iter_mut().map(|(_, guard)| Some(guard)).collect();
        let claim = |(position, tensor): (usize, &'a Tensor)| match unclaimed[position].take() {
            Some(Guard::Write(guard)) => tensor.view_mut_of(guard),
            _ => panic!("a written tensor is locked for writing and has its storage to itself"),
        };
        let targets = writes.into_iter().map(claim).collect();
        let readable: SmallVec<[Option<&'a [u8]>; 4]> =
            unclaimed.into_iter().map(|guard| guard.map(|guard| Guard::bytes(guard))).collect();
        let view = |(position, tensor): (usize, &'a Tensor)| {
            tensor.view_of(readable[position].expect("a tensor that is read is not also written"))
        };
        (reads.into_iter().map(view).collect(), targets)
    }
}
