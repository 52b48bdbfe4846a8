//! Copying through strides, which is all that slices, transposes and broadcasts do.

use std::ops::Range;

use bytemuck::Pod;
use smallvec::{SmallVec, smallvec};

use super::tasks::in_chunks;
use crate::cpu::{Cpu, transpose};
use crate::tensor::{Shape, View, ViewMut};

/// Evaluates `$body` with `$T` as an integer of the size of `$dtype`.
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body, U8 | I8 | Bool: u8, F16 | BF16 | I16 | U16: u16, F32 | I32 | U32: u32, F64 | I64 | U64: u64)
    };
}

/// Evaluates `$body` with `$len` as a constant if it is small, so that short runs need no loop or call.
macro_rules! with_short_len {
    ($len:ident => $body:expr) => {
        with_short_len!($len => $body, 1 2 3 4)
    };
    ($len:ident => $body:expr, $($short:literal)+) => {
        match $len {
            $($short => {
                let $len: usize = $short;
                $body
            })+
            _ => $body,
        }
    };
}

/// The columns that are read together when each lies in its own cache line.
const TILE_COLUMNS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Axis {
    pub extent: usize,
    pub stride: isize,
}

pub(crate) type Axes = SmallVec<[Axis; 6]>;

impl Axis {
    /// An axis along which an element repeats.
    pub fn repeating(extent: usize) -> Self {
        Self { extent, stride: 0 }
    }

    /// The axes of a row-major array.
    pub fn all_of(shape: &[usize]) -> Axes {
        let mut axes: Axes = shape.iter().map(|&extent| Self::repeating(extent)).collect();
        let mut stride = 1;
        for axis in axes.iter_mut().rev() {
            axis.stride = stride;
            stride *= axis.extent.cast_signed();
        }
        axes
    }

    pub fn offset_of(&self, index: usize) -> isize {
        self.stride * index.cast_signed()
    }
}

/// Where in a source each element of a row-major result lies.
#[derive(Clone, PartialEq)]
pub(crate) struct Strided {
    pub offset: isize,
    /// At least two, with neighbours merged wherever that is possible.
    pub axes: Axes,
}

impl Strided {
    pub fn new(offset: isize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut merged = Axes::new();
        for axis in axes.into_iter().filter(|axis| axis.extent != 1) {
            match merged.last_mut() {
                Some(last) if last.stride == axis.offset_of(axis.extent) => {
                    *last = Axis { extent: last.extent * axis.extent, stride: axis.stride };
                }
                _ => merged.push(axis),
            }
        }
        while merged.len() < 2 {
            merged.insert(0, Axis::repeating(1));
        }
        Self { offset, axes: merged }
    }

    /// Repeats `source` along the axes that it lacks, or has only one element in.
    pub fn broadcast(source: &[usize], result: &[usize]) -> Self {
        let (added, shared) = result.split_at(result.len() - source.len());
        let stretch =
            |(axis, &extent): (Axis, _)| if axis.extent == extent { axis } else { Axis::repeating(extent) };
        let added = added.iter().map(|&extent| Axis::repeating(extent));
        Self::new(0, added.chain(Axis::all_of(source).into_iter().zip(shared).map(stretch)))
    }

    /// Axis `i` of the result is axis `order[i]` of `source`.
    pub fn permuted(source: &[usize], order: &[usize]) -> Self {
        let axes = Axis::all_of(source);
        Self::new(0, order.iter().map(|&axis| axes[axis]))
    }

    /// The innermost axis.
    pub fn columns(&self) -> Axis {
        self.axes[self.axes.len() - 1]
    }

    /// Where each run along the innermost axis starts.
    pub fn row_starts(&self) -> Self {
        Self::new(self.offset, self.axes[..self.axes.len() - 1].iter().copied())
    }

    fn rows(&self) -> Axis {
        self.axes[self.axes.len() - 2]
    }

    /// Where the element at `index` of the result lies.
    pub fn locate(&self, mut index: usize) -> usize {
        let mut offset = self.offset;
        for axis in self.axes.iter().rev() {
            offset += axis.offset_of(index % axis.extent);
            index /= axis.extent;
        }
        offset.cast_unsigned()
    }

    /// Fills `result` from `source`, on all threads.
    pub fn copy(&self, cpu: &Cpu, source: View<'_>, result: &mut ViewMut<'_>) {
        if source.dtype.size() == size_of::<u32>() && self.is_transposition_of(source.count()) {
            let (rows, columns) = (self.columns().extent, self.rows().extent);
            return transpose::<u32>(cpu, source.values(), rows, columns, result.values());
        }
        let cost = self.columns().stride.unsigned_abs().clamp(1, 3);
        with_bits!(source.dtype, T => in_chunks(cpu, result.values::<T>(), 1, cost, &|first, chunk| {
            self.gather(source.values(), first, chunk);
        }));
    }

    /// Whether the result is a source of `count` elements with its last two axes swapped.
    fn is_transposition_of(&self, count: usize) -> bool {
        let (rows, columns) = (self.rows(), self.columns());
        let matrix = rows.extent * columns.extent;
        let is_whole = match self.axes[..] {
            [_, _] => matrix == count,
            [batch, _, _] => batch.stride == matrix.cast_signed() && batch.extent * matrix == count,
            _ => false,
        };
        is_whole && count > 0 && rows.stride == 1 && columns.stride == rows.extent.cast_signed()
    }

    /// Fills `part` with the elements of the result from `first` on.
    pub fn gather<T: Pod>(&self, source: &[T], first: usize, part: &mut [T]) {
        let (rows, columns) = (self.rows(), self.columns());
        self.for_patches(first, part.len(), |offset, patch, width| {
            gather_patch(source, offset, rows, Axis { extent: width, ..columns }, &mut part[patch]);
        });
    }

    /// The reverse of `gather`: stores `value(i)` where each element `i` of the result lies.
    pub fn scatter<T>(&self, target: &mut [T], value: impl Fn(usize) -> T) {
        self.for_each(|index, at| target[at] = value(index));
    }

    /// Calls `visit` with the index of each element of the result, and where it lies.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize)) {
        let (rows, columns) = (self.rows(), self.columns());
        let count = self.axes.iter().map(|axis| axis.extent).product();
        self.for_patches(0, count, |offset, patch, width| {
            for (row, first) in patch.step_by(width).enumerate() {
                for column in 0..width {
                    let at = offset + rows.offset_of(row) + columns.offset_of(column);
                    visit(first + column, at.cast_unsigned());
                }
            }
        });
    }

    /// Cuts `len` elements of the result into rectangles of the last two axes. `visit` gets the offset of
    /// each in the source, its place among the `len`, and its width.
    #[inline(always)]
    fn for_patches(&self, first: usize, len: usize, mut visit: impl FnMut(isize, Range<usize>, usize)) {
        if len == 0 {
            return;
        }
        let (outer, rows, columns) = (&self.axes[..self.axes.len() - 2], self.rows(), self.columns());
        let (line, mut column) = (first / columns.extent, first % columns.extent);
        let (mut plane, mut row) = (line / rows.extent, line % rows.extent);
        let (mut indices, mut base): (Shape, _) = (smallvec![0; outer.len()], self.offset);
        for (index, axis) in indices.iter_mut().zip(outer).rev() {
            (plane, *index) = (plane / axis.extent, plane % axis.extent);
            base += axis.offset_of(*index);
        }
        let mut done = 0;
        while done < len {
            let (left, rows_left) = (len - done, rows.extent - row);
            let (height, width) = if column > 0 || left < columns.extent {
                (1, left.min(columns.extent - column))
            } else if rows_left * columns.extent <= left {
                (rows_left, columns.extent)
            } else {
                (left / columns.extent, columns.extent)
            };
            visit(base + rows.offset_of(row) + columns.offset_of(column), done..done + height * width, width);
            (done, column) = (done + height * width, column + width);
            if column == columns.extent {
                (row, column) = (row + height, 0);
            }
            if row == rows.extent {
                row = 0;
                base += advance(&mut indices, outer);
            }
        }
    }
}

/// Steps `indices` on in row-major order, and gives the change of offset.
#[inline]
fn advance(indices: &mut [usize], axes: &[Axis]) -> isize {
    let mut change = 0;
    for (index, axis) in indices.iter_mut().zip(axes).rev() {
        if *index + 1 < axis.extent {
            *index += 1;
            return change + axis.stride;
        }
        change -= axis.offset_of(*index);
        *index = 0;
    }
    change
}

fn gather_patch<T: Pod>(source: &[T], offset: isize, rows: Axis, columns: Axis, patch: &mut [T]) {
    let start = |row: usize| (offset + rows.offset_of(row)).cast_unsigned();
    let width = columns.extent;
    match columns.stride {
        1 => with_short_len!(width => for (row, run) in patch.chunks_exact_mut(width).enumerate() {
            run.copy_from_slice(&source[start(row)..][..width]);
        }),
        0 if rows.stride == 1 => with_short_len!(width => {
            let values = &source[start(0)..][..patch.len() / width];
            patch.chunks_exact_mut(width).zip(values).for_each(|(run, &value)| run.fill(value));
        }),
        0 => patch.chunks_exact_mut(width).enumerate().for_each(|(row, run)| run.fill(source[start(row)])),
        _ => {
            let tile = if rows.stride == 1 { TILE_COLUMNS } else { width };
            for left in (0..width).step_by(tile) {
                for (row, run) in patch.chunks_exact_mut(width).enumerate() {
                    let mut at = start(row).wrapping_add_signed(columns.offset_of(left));
                    for slot in &mut run[left..width.min(left + tile)] {
                        *slot = source[at];
                        at = at.wrapping_add_signed(columns.stride);
                    }
                }
            }
        }
    }
}
