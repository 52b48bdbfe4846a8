//! Dense tensors.

use std::ops::Range;
use std::sync::Arc;

use super::storage::Storage;
use super::{DType, Element, Locks, Shape, Spec, View, ViewMut, show};
use crate::Result;
use crate::memory::Block;

/// A contiguous, row-major window on shared storage. Clones and views see each other's writes, and
/// keep the storage alive. The storage is the host's unless `S` says otherwise.
#[derive(Debug)]
pub struct Tensor<S = Storage> {
    pub(super) storage: Arc<S>,
    byte_offset: usize,
    spec: Spec,
}

impl<S> Clone for Tensor<S> {
    fn clone(&self) -> Self {
        Self { storage: self.storage.clone(), byte_offset: self.byte_offset, spec: self.spec.clone() }
    }
}

impl<S> Tensor<S> {
    pub(super) fn over(storage: Arc<S>, spec: Spec) -> Self {
        Self { storage, byte_offset: 0, spec }
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn shape(&self) -> &[usize] {
        self.spec.shape()
    }

    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// A view of the leading elements under another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let spec = Spec::new(shape, self.dtype())?;
        ensure!(spec.count() <= self.spec.count(), "cannot view {} as {}", show(self.shape()), show(shape));
        Ok(Self { storage: self.storage.clone(), byte_offset: self.byte_offset, spec })
    }

    /// A view of a range along the first axis.
    pub fn rows(&self, rows: Range<usize>) -> Result<Self> {
        let is_inside =
            self.shape().first().is_some_and(|&extent| rows.start <= rows.end && rows.end <= extent);
        ensure!(is_inside, "rows {rows:?} are outside the shape {}", show(self.shape()));
        let mut shape = Shape::from_slice(self.shape());
        shape[0] = rows.len();
        let row_bytes = shape[1..].iter().product::<usize>() * self.dtype().size();
        let byte_offset = self.byte_offset + rows.start * row_bytes;
        Ok(Self { storage: self.storage.clone(), byte_offset, spec: Spec::new(&shape, self.dtype())? })
    }

    pub fn shares_storage(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage)
    }

    pub fn has_same_elements(&self, other: &Self) -> bool {
        self.shares_storage(other) && self.byte_range() == other.byte_range()
    }

    pub(crate) fn byte_range(&self) -> Range<usize> {
        self.byte_offset..self.byte_offset + self.spec.byte_len()
    }

    pub(super) fn check_copy_of(&self, source: &[usize]) -> Result<()> {
        ensure!(self.shape() == source, "cannot copy {} into {}", show(source), show(self.shape()));
        Ok(())
    }
}

impl Tensor {
    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Self> {
        let spec = Spec::new(shape, dtype)?;
        Self::from_bytes(Block::zeroed(spec.byte_len())?, spec)
    }

    /// A tensor of which `write` sets every element.
    pub fn build(spec: Spec, write: impl FnOnce(&mut ViewMut<'_>) -> Result<()>) -> Result<Self> {
        let mut bytes = Block::for_overwrite(spec.byte_len())?;
        write(&mut ViewMut { shape: spec.shape(), dtype: spec.dtype(), bytes: &mut bytes })?;
        Self::from_bytes(bytes, spec)
    }

    pub fn copy_of(view: View<'_>) -> Result<Self> {
        Self::from_bytes(Block::copy_of(view.bytes)?, Spec::new(view.shape, view.dtype)?)
    }

    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_block(shape, Block::copy_of(values)?)
    }

    pub fn from_block<T: Element>(shape: &[usize], values: Block<T>) -> Result<Self> {
        Self::from_bytes(values.into_bytes(), Spec::new(shape, T::DTYPE)?)
    }

    pub fn from_bytes(bytes: Block<u8>, spec: Spec) -> Result<Self> {
        ensure!(bytes.len() == spec.byte_len(), "{} bytes do not make a {spec} array", bytes.len());
        Ok(Self::over(Arc::new(Storage::new(bytes)), spec))
    }

    /// A number that no other storage has, and that changes with each write to this one.
    pub fn version(&self) -> u64 {
        self.storage.version()
    }

    /// Reads under the storage's lock. Use [`Locks`] to reach several tensors at once.
    pub fn read<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R {
        read(self.view_of(&self.storage.read()))
    }

    /// Writes under the storage's lock. Use [`Locks`] to reach several tensors at once.
    pub fn write<R>(&self, write: impl FnOnce(&mut ViewMut<'_>) -> R) -> R {
        write(&mut self.view_mut_of(&mut self.storage.write()))
    }

    /// A copy of the elements as `T`.
    pub fn to_block<T: Element>(&self) -> Result<Block<T>> {
        let mut values = Block::for_overwrite(self.spec.count())?;
        self.read(|view| ViewMut::of(view.shape, &mut values).copy_from(view));
        Ok(values)
    }

    /// A copy with its own storage.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        Self::build(Spec::new(self.shape(), dtype)?, |copy| {
            self.read(|view| copy.copy_from(view));
            Ok(())
        })
    }

    /// Overwrites the elements with those of `source`, which may overlap them or have another dtype.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        self.check_copy_of(source.shape())?;
        if self.shares_storage(source) {
            self.storage.write().copy_within(source.byte_range(), self.byte_offset);
        } else {
            let mut locks = Locks::new([source], [self]);
            let (sources, mut targets) = locks.split([source], [self]);
            targets[0].copy_from(sources[0]);
        }
        Ok(())
    }

    pub(super) fn view_of<'a>(&'a self, storage: &'a [u8]) -> View<'a> {
        View { shape: self.shape(), dtype: self.dtype(), bytes: &storage[self.byte_range()] }
    }

    pub(super) fn view_mut_of<'a>(&'a self, storage: &'a mut [u8]) -> ViewMut<'a> {
        ViewMut { shape: self.shape(), dtype: self.dtype(), bytes: &mut storage[self.byte_range()] }
    }
}
