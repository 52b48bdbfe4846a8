//! Loops over rows and slices, which kernels share.

use parking_lot::Mutex;

use super::real::Real;
use crate::Result;
use crate::cpu::{Cpu, vectorize};

/// A task should touch about this many elements to be worth another thread.
pub(crate) const TASK_ELEMENTS: usize = 1 << 15;

/// Runs `task(index, row)` on each `len` values, of which the last may be fewer. A row touches about
/// `cost` elements. A task marked `#[inline(always)]` is compiled for each instruction set.
pub(crate) fn for_rows<T: Send>(
    cpu: &Cpu,
    values: &mut [T],
    len: usize,
    cost: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    let rows = (TASK_ELEMENTS / cost.max(len).max(1)).max(1);
    cpu.for_chunks(values, rows * len, |chunk, values| {
        vectorize(
            cpu,
            #[inline(always)]
            || {
                for (row, values) in values.chunks_mut(len).enumerate() {
                    task(chunk * rows + row, values);
                }
            },
        );
    });
}

/// Like `for_rows`, for tasks that can fail. It gives one of the errors.
pub(crate) fn try_for_rows<T: Send>(
    cpu: &Cpu,
    values: &mut [T],
    len: usize,
    cost: usize,
    task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let outcome = Mutex::new(Ok(()));
    for_rows(
        cpu,
        values,
        len,
        cost,
        #[inline(always)]
        |index, row| {
            if let Err(error) = task(index, row) {
                *outcome.lock() = Err(error);
            }
        },
    );
    outcome.into_inner()
}

/// Sets each output to `function` of the input at its position.
pub(crate) fn map_into<T: Real>(cpu: &Cpu, input: &[T], output: &mut [T], function: impl Fn(T) -> T + Sync) {
    for_rows(
        cpu,
        output,
        TASK_ELEMENTS,
        0,
        #[inline(always)]
        |index, piece| update(piece, &input[index * TASK_ELEMENTS..], |_, value| function(value)),
    );
}

/// Sets each target to `function(target, source)`.
#[inline(always)]
pub(crate) fn update<T: Copy>(targets: &mut [T], sources: &[T], function: impl Fn(T, T) -> T) {
    for (target, &source) in targets.iter_mut().zip(sources) {
        *target = function(*target, source);
    }
}

/// Folds `term` of each value in independent lanes, which lets the compiler use vectors and keeps sums accurate.
#[inline(always)]
pub(crate) fn fold<T: Real>(
    values: &[T],
    neutral: T,
    term: impl Fn(T) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    const LANES: usize = 16;
    let (blocks, rest) = values.as_chunks::<LANES>();
    let total = rest.iter().fold(neutral, |total, &value| combine(total, term(value)));
    if blocks.is_empty() {
        return total;
    }
    let mut lanes = [neutral; LANES];
    for block in blocks {
        update(&mut lanes, block, |lane, value| combine(lane, term(value)));
    }
    for width in [8, 4, 2, 1] {
        let (low, high) = lanes.split_at_mut(width);
        update(low, high, &combine);
    }
    combine(total, lanes[0])
}

#[inline(always)]
pub(crate) fn sum<T: Real>(values: &[T], term: impl Fn(T) -> T) -> T {
    fold(values, T::zero(), term, |total, term| total + term)
}

/// Row `index` of a matrix whose rows have `len` values.
#[inline(always)]
pub(crate) fn row<T>(values: &[T], index: usize, len: usize) -> &[T] {
    &values[index * len..][..len]
}

#[inline(always)]
pub(crate) fn row_mut<T>(values: &mut [T], index: usize, len: usize) -> &mut [T] {
    &mut values[index * len..][..len]
}
