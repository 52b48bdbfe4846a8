//! Borrowed, row-major elements, as kernels get them.

use std::ops::Deref;

use bytemuck::Pod;

use super::{DType, Element, cast_bytes};
use crate::Result;
use crate::memory::Block;

#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub shape: &'a [usize],
    pub dtype: DType,
    pub bytes: &'a [u8],
}

#[derive(Debug)]
pub struct ViewMut<'a> {
    pub shape: &'a [usize],
    pub dtype: DType,
    pub bytes: &'a mut [u8],
}

/// A view's elements as `T`: borrowed if they are stored so, otherwise a converted copy.
pub enum Values<'a, T> {
    Borrowed(&'a [T]),
    Converted(Block<T>),
}

impl<T: Pod> Deref for Values<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(values) => values,
            Self::Converted(values) => values,
        }
    }
}

impl<'a> View<'a> {
    pub fn of<T: Element>(shape: &'a [usize], values: &'a [T]) -> Self {
        Self { shape, dtype: T::DTYPE, bytes: bytemuck::cast_slice(values) }
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements as stored. `T` is the dtype's own type or, for moving them, any type of that size.
    #[inline]
    pub fn values<T: Pod>(&self) -> &'a [T] {
        assert_eq!(size_of::<T>(), self.dtype.size(), "elements are read at their own size");
        if self.bytes.is_empty() { &[] } else { bytemuck::cast_slice(self.bytes) }
    }

    /// Integers are computed as i64, where the upper half of uint64 would compare and divide as negative.
    pub fn check_fits_i64(&self) -> Result<()> {
        let unsigned: &[u64] = if self.dtype == DType::U64 { self.values() } else { &[] };
        match unsigned.iter().find(|&&value| i64::try_from(value).is_err()) {
            Some(value) => bail!("the uint64 value {value} is beyond int64, in which this is computed"),
            None => Ok(()),
        }
    }

    /// The elements as `T` to compute with, whatever the dtype.
    pub fn to<T: Element>(&self) -> Result<Values<'a, T>> {
        if T::DTYPE == DType::I64 {
            self.check_fits_i64()?;
        }
        self.cast()
    }

    /// The elements as `T`, where integers that do not fit wrap around.
    pub fn cast<T: Element>(&self) -> Result<Values<'a, T>> {
        if self.dtype == T::DTYPE {
            return Ok(Values::Borrowed(self.values()));
        }
        let mut converted = Block::<T>::for_overwrite(self.count())?;
        cast_bytes(self.bytes, self.dtype, bytemuck::cast_slice_mut(&mut converted), T::DTYPE);
        Ok(Values::Converted(converted))
    }
}

impl<'a> ViewMut<'a> {
    pub fn of<T: Element>(shape: &'a [usize], values: &'a mut [T]) -> Self {
        Self { shape, dtype: T::DTYPE, bytes: bytemuck::cast_slice_mut(values) }
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn as_view(&self) -> View<'_> {
        View { shape: self.shape, dtype: self.dtype, bytes: self.bytes }
    }

    /// See [`View::values`].
    #[inline]
    pub fn values<T: Pod>(&mut self) -> &mut [T] {
        assert_eq!(size_of::<T>(), self.dtype.size(), "elements are written at their own size");
        if self.bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(self.bytes) }
    }

    /// Converts equally many elements into this view.
    pub fn copy_from(&mut self, source: View<'_>) {
        cast_bytes(source.bytes, source.dtype, self.bytes, self.dtype);
    }

    pub fn fill(&mut self, value: f64) {
        let value = if self.dtype == DType::Bool { f64::from(value != 0.0) } else { value };
        with_element!(self.dtype, T => self.values::<T>().fill(<T as Element>::from_f64(value)));
    }

    /// Lets `compute` write every element as `T`, whatever the dtype.
    pub fn write_as<T: Element>(&mut self, compute: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
        let is_stored_so = self.dtype == T::DTYPE;
        let mut staged = Block::<T>::for_overwrite(if is_stored_so { 0 } else { self.count() })?;
        compute(if is_stored_so { self.values() } else { &mut staged })?;
        if !is_stored_so {
            self.copy_from(View::of(&[], &staged));
        }
        Ok(())
    }
}
