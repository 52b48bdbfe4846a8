//! Transposition, which also turns NCHW into NHWC and back.

use std::ops::Range;

use bytemuck::Pod;

use super::Cpu;
use super::simd::{LINE, SQUARE, Vector, dispatch, kernel};
use super::tasks::{STREAM_CHUNK, Shared, runs, volume};

/// Transposes each `[rows, columns]` matrix of a batch. `T` is any type of four bytes.
pub fn transpose<T: Pod>(cpu: &Cpu, input: &[T], rows: usize, columns: usize, output: &mut [T]) {
    const { assert!(size_of::<T>() == size_of::<f32>()) };
    let (input, output) = (bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output));
    transpose_floats(cpu, input, rows, columns, output);
}

fn transpose_floats(cpu: &Cpu, input: &[f32], rows: usize, columns: usize, output: &mut [f32]) {
    let matrix = volume([rows, columns]);
    assert!(input.len() == output.len() && input.len().is_multiple_of(matrix));
    if rows == 1 || columns == 1 || input.is_empty() {
        return output.copy_from_slice(input);
    }
    // A task takes several small matrices, or a block of a large one that is as square as it can be.
    let block_rows = rows.min((STREAM_CHUNK / columns.min(64)).next_multiple_of(LINE));
    let block_columns = (STREAM_CHUNK / block_rows).next_multiple_of(LINE);
    let (down, across) = (rows.div_ceil(block_rows), columns.div_ceil(block_columns));
    let (batch, together) = (input.len() / matrix, STREAM_CHUNK.div_ceil(matrix));
    let target = Shared(output.as_mut_ptr());
    dispatch!(cpu, V => cpu.for_each(batch.div_ceil(together) * down * across, |task| {
        let first = task / (down * across) * together;
        let (top, left) = (task % down * block_rows, task / down % across * block_columns);
        let size = [block_rows.min(rows - top), block_columns.min(columns - left)];
        for start in (first..batch.min(first + together)).map(|index| index * matrix) {
            // SAFETY: the block lies inside its matrix, and belongs to this task alone.
            unsafe {
                let source = input.as_ptr().add(start + top * columns + left);
                let target = target.get().add(start + left * rows + top);
                transpose_block::<V>(source, columns, target, rows, size);
            }
        }
    }));
}

/// Transposes a block of `[rows, columns]` floats.
///
/// # Safety
/// Both blocks, whose rows lie the given strides apart, are in bounds and do not overlap.
pub(super) unsafe fn transpose_block<V: Vector>(
    source: *const f32,
    source_stride: usize,
    target: *mut f32,
    target_stride: usize,
    [rows, columns]: [usize; 2],
) {
    // A last square that would stick out overlaps its neighbour instead.
    let squares =
        |run: Range<usize>, len: usize| run.step_by(SQUARE).map(move |start| start.min(len - SQUARE));
    // SAFETY: every row and column is inside the block.
    kernel!(V, unsafe {
        if rows >= SQUARE && columns >= SQUARE {
            // Sixteen columns at a time use up each line of the source before it can be evicted.
            for strip in runs(columns, LINE) {
                for row in squares(0..rows, rows) {
                    for column in squares(strip.clone(), columns) {
                        let corner = target.add(column * target_stride + row);
                        V::transpose_square(
                            source.add(row * source_stride + column),
                            source_stride,
                            corner,
                            target_stride,
                        );
                    }
                }
            }
        } else if rows < columns {
            for row in 0..rows {
                for column in 0..columns {
                    *target.add(column * target_stride + row) = *source.add(row * source_stride + column);
                }
            }
        } else {
            for column in 0..columns {
                for row in 0..rows {
                    *target.add(column * target_stride + row) = *source.add(row * source_stride + column);
                }
            }
        }
    });
}
