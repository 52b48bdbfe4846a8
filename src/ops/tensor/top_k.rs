//! Sorting and selection along an axis. Equal elements keep their order, and NaN is the greatest.

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::memory::Block;
use crate::ops::map::tuned;
use crate::ops::prelude::*;
use crate::ops::strided::Strided;
use crate::ops::tasks::in_chunks;

/// Elements that are compared with the worst candidate at once.
const BLOCK: usize = 64;

/// The int64 indices of the first `count` elements of each line, once that is sorted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopK {
    pub axis: i32,
    pub count: usize,
    pub descending: bool,
}

impl Operator for TopK {
    constant_gradient!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Some(mut extents) = inputs[0].extents().map(Extents::from_slice) else { return Ok(()) };
        let (axis, count) = (resolve_axis(self.axis, extents.len())?, self.count);
        let len = extents[axis].replace(count).unwrap_or(count);
        ensure!(count <= len, "k is {count}, but there are only {len} elements");
        learn(&mut outputs[0], extents)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, data, indices) = (context.cpu, inputs[0], &mut outputs[0]);
        let Along { outer, len, inner } = Along::axis_or_flat(data.shape, Some(self.axis))?;
        if inner == 1 {
            return self.rank(cpu, data, len, indices.values());
        }
        let lines = turned(cpu, View { shape: &[outer, len, inner], ..data })?;
        let (shape, mut of_lines) = ([outer, inner, self.count], cpu.scratch(indices.count())?);
        self.rank(
            cpu,
            View { bytes: &bytemuck::cast_slice(&lines)[..data.bytes.len()], ..data },
            len,
            &mut of_lines,
        )?;
        Strided::permuted(&shape, &[0, 2, 1]).copy(cpu, View::of(&shape, &of_lines), indices);
        Ok(())
    }
}

impl GpuKernel for TopK {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let Along { outer, len, inner } = Along::axis_or_flat(inputs[0].shape, Some(self.axis)).ok()?;
        work.rank(outputs[0], inputs[0], [outer, len, inner], self.descending)
    }
}

impl TopK {
    /// Ranks adjacent lines of `len` elements.
    fn rank(&self, cpu: &Cpu, data: View<'_>, len: usize, indices: &mut [i64]) -> Result<()> {
        match data.dtype {
            DType::U64 => self.rank_rows::<u64>(cpu, data.values(), len, indices),
            dtype if !dtype.is_float() => self.rank_rows::<i64>(cpu, &data.to()?, len, indices),
            dtype if dtype == DType::F64 || u32::try_from(len).is_err() => {
                self.rank_rows::<f64>(cpu, &data.to()?, len, indices)
            }
            _ => self.rank_rows::<f32>(cpu, &data.to()?, len, indices),
        }
    }

    fn rank_rows<T: Ranked>(&self, cpu: &Cpu, values: &[T], len: usize, indices: &mut [i64]) -> Result<()> {
        let taken = self.count;
        let outcome = Mutex::new(Ok(()));
        in_chunks(cpu, indices, taken, len + 32 * taken, &|first, chunk| match cpu
            .scratch(len.min(2 * taken + 4 * BLOCK))
        {
            Ok(mut candidates) => {
                for (row, best) in values[first * len..].chunks_exact(len).zip(chunk.chunks_exact_mut(taken))
                {
                    select_best(cpu, row, self.descending, &mut candidates, best);
                }
            }
            Err(error) => *outcome.lock() = Err(error),
        });
        outcome.into_inner()
    }
}

/// A copy of `data`, in whole words, with the last two of its three axes swapped.
fn turned(cpu: &Cpu, data: View<'_>) -> Result<Block<i64>> {
    let mut words = cpu.scratch(data.bytes.len().div_ceil(size_of::<i64>()))?;
    let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..data.bytes.len()];
    let shape = [data.shape[0], data.shape[2], data.shape[1]];
    Strided::permuted(data.shape, &[0, 2, 1]).copy(
        cpu,
        data,
        &mut ViewMut { shape: &shape, dtype: data.dtype, bytes },
    );
    Ok(words)
}

/// A number that is ranked through integers, which have a total order and sort fast.
trait Ranked: Element {
    /// Less for a better element.
    type Key: Copy + Ord;
    /// A key and an index, ordered by both.
    type Entry: Pod + Ord;

    fn key(self, descending: bool) -> Self::Key;
    fn entry(key: Self::Key, index: usize) -> Self::Entry;
    fn parts(entry: Self::Entry) -> (Self::Key, i64);
}

impl Ranked for f32 {
    type Key = i32;
    type Entry = i64;

    #[inline(always)]
    fn key(self, descending: bool) -> i32 {
        let size = self.abs().to_bits().cast_signed();
        let key = if self.is_nan() {
            i32::MAX
        } else if self.is_sign_negative() {
            -size
        } else {
            size
        };
        key ^ -i32::from(descending)
    }

    fn entry(key: i32, index: usize) -> i64 {
        i64::from(key) << 32 | index as i64
    }

    fn parts(entry: i64) -> (i32, i64) {
        ((entry >> 32) as i32, entry & i64::from(u32::MAX))
    }
}

macro_rules! widely_ranked {
    ($($type:ty: $ascending:expr;)+) => {$(
        impl Ranked for $type {
            type Key = i64;
            type Entry = [i64; 2];

            fn key(self, descending: bool) -> i64 {
                let ascending: fn(Self) -> i64 = $ascending;
                ascending(self) ^ -i64::from(descending)
            }

            fn entry(key: i64, index: usize) -> [i64; 2] {
                [key, index as i64]
            }

            fn parts([key, index]: [i64; 2]) -> (i64, i64) {
                (key, index)
            }
        }
    )+};
}

widely_ranked! {
    f64: |x| if x.is_nan() { i64::MAX } else { x.abs().to_bits().cast_signed() * x.signum() as i64 };
    i64: |x| x;
    u64: |x| x.cast_signed() ^ i64::MIN;
}

/// Fills `best` with the indices of the best of `row`, in order. Whenever `candidates` is full it is cut down
/// to the best so far, and the worst of those then rules out most blocks of the row at a glance.
fn select_best<T: Ranked>(
    cpu: &Cpu,
    row: &[T],
    descending: bool,
    candidates: &mut [T::Entry],
    best: &mut [i64],
) {
    let (taken, mut count) = (best.len(), candidates.len());
    for (index, (slot, value)) in candidates.iter_mut().zip(row).enumerate() {
        *slot = T::entry(value.key(descending), index);
    }
    let worst_of_best =
        |candidates: &mut [T::Entry]| T::parts(*candidates.select_nth_unstable(taken - 1).1).0;
    if row.len() > count {
        let (seen, mut bound) = (count, worst_of_best(candidates));
        count = taken;
        tuned::<T, _>(
            cpu,
            #[inline(always)]
            || {
                for (number, block) in row[seen..].chunks(BLOCK).enumerate() {
                    if !block.iter().fold(false, |any, value| any | (value.key(descending) < bound)) {
                        continue;
                    }
                    for (offset, value) in block.iter().enumerate() {
                        let key = value.key(descending);
                        candidates[count] = T::entry(key, seen + number * BLOCK + offset);
                        count += usize::from(key < bound);
                    }
                    if count + BLOCK > candidates.len() {
                        (bound, count) = (worst_of_best(&mut candidates[..count]), taken);
                    }
                }
            },
        );
    }
    worst_of_best(&mut candidates[..count]);
    candidates[..taken].sort_unstable();
    best.iter_mut().zip(candidates).for_each(|(slot, entry)| *slot = T::parts(*entry).1);
}
