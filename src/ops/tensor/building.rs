//! Short ways for a lowering to emit the core operators. Those that would change nothing emit nothing.

use std::iter::zip;

use super::{
    Arithmetic, Binary, Cast, Compare, Concat, Expand, Fill, Gather, MatMul, NonZero, OutOfRange,
    Progression, Reduce, Reduction, Reshape, Scalar, Select, Slice, Transpose, Unary,
};
use crate::ops::prelude::*;
use crate::tensor::Tensor;

impl dyn Builder + '_ {
    pub fn integers(&mut self, shape: &[usize], values: &[i64]) -> Result<ValueId> {
        Ok(self.constant(Tensor::from_slice(shape, values)?))
    }

    pub fn fill(&mut self, value: f64, shape: &[usize], dtype: DType) -> Result<ValueId> {
        self.emit(Fill { value, shape: shape.into(), dtype }, &[])
    }

    pub fn unary(&mut self, function: Unary, data: ValueId) -> Result<ValueId> {
        self.emit(function, &[data])
    }

    pub fn binary(&mut self, arithmetic: Arithmetic, lhs: ValueId, rhs: ValueId) -> Result<ValueId> {
        self.emit(Binary::new(arithmetic), &[lhs, rhs])
    }

    pub fn with_scalar(&mut self, arithmetic: Arithmetic, data: ValueId, scalar: f64) -> Result<ValueId> {
        self.emit(Scalar::new(arithmetic, scalar), &[data])
    }

    pub fn compare(&mut self, comparison: Arithmetic, lhs: ValueId, rhs: ValueId) -> Result<ValueId> {
        self.emit(Compare(comparison), &[lhs, rhs])
    }

    pub fn select(&mut self, condition: ValueId, x: ValueId, y: ValueId) -> Result<ValueId> {
        self.emit(Select, &[condition, x, y])
    }

    pub fn cast(&mut self, data: ValueId, dtype: DType) -> Result<ValueId> {
        if self.fact(data).dtype == Some(dtype) { Ok(data) } else { self.emit(Cast { dtype }, &[data]) }
    }

    /// Runs several steps on `data` in a dtype in which they lose nothing that its own could show: float32 for
    /// halves, and float64 for integers.
    pub fn precisely(
        &mut self,
        data: ValueId,
        steps: impl FnOnce(&mut dyn Builder, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let dtype = self.dtype(data)?;
        let wide =
            self.cast(data, if dtype.is_float() && dtype != DType::F64 { DType::F32 } else { DType::F64 })?;
        let result = steps(self, wide)?;
        self.cast(result, dtype)
    }

    pub fn matmul(&mut self, lhs: ValueId, rhs: ValueId) -> Result<ValueId> {
        self.emit(MatMul::default(), &[lhs, rhs])
    }

    pub fn reduce(
        &mut self,
        reduction: Reduction,
        data: ValueId,
        axes: &[i32],
        keeps_axes: bool,
    ) -> Result<ValueId> {
        self.emit(Reduce { reduction, axes: axes.into(), keeps_axes }, &[data])
    }

    /// A negative index counts from the end.
    pub fn gather(&mut self, data: ValueId, indices: ValueId, axis: i32) -> Result<ValueId> {
        self.emit(Gather { axis, out_of_range: OutOfRange::FromEnd }, &[data, indices])
    }

    /// Keeps the slices along `axis` for which the vector `condition` is not 0.
    pub fn compress(&mut self, data: ValueId, condition: ValueId, axis: i32) -> Result<ValueId> {
        let rank = self.rank(condition)?;
        ensure!(rank == 1, "the condition must have 1 axis, not {rank}");
        let (coordinates, first) = (self.emit(NonZero, &[condition])?, self.integers(&[], &[0])?);
        let kept = self.gather(coordinates, first, 0)?;
        self.gather(data, kept, axis)
    }

    pub fn concat(&mut self, parts: &[ValueId], axis: i32) -> Result<ValueId> {
        self.emit(Concat { axis }, parts)
    }

    fn has_shape(&self, value: ValueId, shape: &[usize]) -> bool {
        self.fact(value).shape.complete().is_some_and(|known| known[..] == *shape)
    }

    pub fn reshape(&mut self, data: ValueId, shape: &[usize]) -> Result<ValueId> {
        if self.has_shape(data, shape) {
            Ok(data)
        } else {
            self.emit(Reshape { shape: shape.into() }, &[data])
        }
    }

    /// The data as a vector.
    pub fn flatten(&mut self, data: ValueId) -> Result<ValueId> {
        self.reshape(data, &[self.shape(data)?.iter().product()])
    }

    /// The data and its axis. Without an axis, the data counts as flat.
    pub fn flat_without_axis(&mut self, data: ValueId, axis: Option<i32>) -> Result<(ValueId, i32)> {
        Ok(match axis {
            Some(axis) => (data, axis),
            None => (self.flatten(data)?, 0),
        })
    }

    /// Inserts an axis of extent 1, which becomes `axis`.
    pub fn insert_axis(&mut self, data: ValueId, axis: impl Into<i64>) -> Result<ValueId> {
        let mut shape = self.shape(data)?;
        shape.insert(resolve_axis(axis, shape.len() + 1)?, 1);
        self.reshape(data, &shape)
    }

    pub fn expand(&mut self, data: ValueId, shape: &[usize]) -> Result<ValueId> {
        if self.has_shape(data, shape) {
            Ok(data)
        } else {
            self.emit(Expand { shape: shape.into() }, &[data])
        }
    }

    pub fn transpose(&mut self, data: ValueId, axes: &[usize]) -> Result<ValueId> {
        let is_in_order = self.fact(data).shape.rank().is_some_and(|rank| axes.iter().copied().eq(0..rank));
        if is_in_order { Ok(data) } else { self.emit(Transpose { axes: axes.into() }, &[data]) }
    }

    /// Views the data as `blocks`, puts those axes in `order`, and gives the result `shape`.
    pub fn shuffle(
        &mut self,
        data: ValueId,
        blocks: &[usize],
        order: &[usize],
        shape: &[usize],
    ) -> Result<ValueId> {
        let blocks = self.reshape(data, blocks)?;
        let shuffled = self.transpose(blocks, order)?;
        self.reshape(shuffled, shape)
    }

    pub fn slice(&mut self, data: ValueId, slice: Slice) -> Result<ValueId> {
        let counts: Shape = slice.axes.iter().map(|taken| taken.count).collect();
        let is_whole = slice.axes.iter().all(|taken| *taken == Progression::of(0..taken.count));
        if is_whole && self.has_shape(data, &counts) { Ok(data) } else { self.emit(slice, &[data]) }
    }

    pub fn slice_axis(
        &mut self,
        data: ValueId,
        axis: usize,
        range: std::ops::Range<usize>,
    ) -> Result<ValueId> {
        self.slice(data, Slice::along(&self.shape(data)?, axis, Progression::of(range)))
    }

    /// Adjacent parts of the given lengths, from the start of `axis`.
    pub fn split(
        &mut self,
        data: ValueId,
        axis: usize,
        lengths: impl IntoIterator<Item = usize>,
    ) -> Result<ValueIds> {
        let mut end = 0_usize;
        let part = |len| {
            let start = end;
            end = end.saturating_add(len);
            self.slice_axis(data, axis, start..end)
        };
        lengths.into_iter().map(part).collect()
    }

    pub fn reverse(&mut self, data: ValueId, axis: usize) -> Result<ValueId> {
        let shape = self.shape(data)?;
        self.slice(data, Slice::along(&shape, axis, Progression::between(None, None, -1, shape[axis])))
    }

    /// Repeats each element along `axis`.
    pub fn repeat(&mut self, data: ValueId, axis: usize, times: usize) -> Result<ValueId> {
        let (mut shape, single) = (self.shape(data)?, self.insert_axis(data, axis as i64 + 1)?);
        let mut stretched = shape.clone();
        stretched.insert(axis + 1, times);
        let repeated = self.expand(single, &stretched)?;
        shape[axis] *= times;
        self.reshape(repeated, &shape)
    }

    /// Repeats the whole array, so many `times` along each of its axes.
    pub fn tile(&mut self, data: ValueId, times: &[usize]) -> Result<ValueId> {
        let mut shape = self.shape(data)?;
        ensure!(times.len() == shape.len(), "{} has no count for each axis of {}", show(times), show(&shape));
        let (mut single, mut stretched) = (Shape::new(), Shape::new());
        for (extent, &times) in zip(&mut shape, times) {
            if times != 1 && *extent != 1 {
                single.extend([1, *extent]);
                stretched.extend([times, *extent]);
            } else {
                single.push(*extent);
                stretched.push(*extent * times);
            }
            *extent = extent.saturating_mul(times);
        }
        let single = self.reshape(data, &single)?;
        let tiled = self.expand(single, &stretched)?;
        self.reshape(tiled, &shape)
    }
}
