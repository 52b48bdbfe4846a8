//! Sorting and selection along an axis. Equal elements keep their order, and NaN is the greatest.

use bytemuck::Pod;
use parking_lot::Mutex;
use smallvec::smallvec;

use super::gather::gather_rows;
use crate::Result;
use crate::cpu::Cpu;
use crate::memory::Block;
use crate::mxnet::Registry;
use crate::ops::map::tuned;
use crate::ops::rules::Along;
use crate::ops::strided::Strided;
use crate::ops::tasks::in_chunks;
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, Element, Shape, ShapeMode, View, ViewMut, resolve_axis};

/// Elements that are compared with the worst candidate at once.
const BLOCK: usize = 64;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("topk", "The k greatest or least elements along an axis: their indices, values or a mask.")
        .plain::<Ranking>();
    registry.declare("sort", "Sorts along an axis, or the flattened array.").build(
        |Sort { axis, is_ascend }| {
            Ok(Ranking { axis, k: 0, ret_typ: Returned::Values, is_ascend, dtype: DType::F32 })
        },
    );
    registry.declare("argsort", "The indices that sort along an axis, or the flattened array.").build(
        |ArgSort { axis, is_ascend, dtype }| {
            Ok(Ranking { axis, k: 0, ret_typ: Returned::Indices, is_ascend, dtype })
        },
    );
}

choices! {
    enum Returned { Both = "both", Indices = "indices", Mask = "mask", Values = "value" }
}

attributes! {
    struct Ranking {
        axis: Option<i32> = "-1",
        /// 0 or less takes all.
        k: i32 = "1",
        ret_typ: Returned = "indices",
        is_ascend: bool = "false",
        dtype: DType = "float32",
    }

    struct Sort { axis: Option<i32> = "-1", is_ascend: bool = "true" }

    struct ArgSort { axis: Option<i32> = "-1", is_ascend: bool = "true", dtype: DType = "float32" }
}

impl Ranking {
    fn taken_of(&self, len: usize) -> Result<usize> {
        let taken = if self.k > 0 { self.k as usize } else { len };
        ensure!(taken <= len, "k is {taken}, but there are only {len} elements");
        Ok(taken)
    }

    /// The indices of the best `taken` of each line, as `[outer, taken, inner]`.
    fn rank(&self, cpu: &Cpu, data: View<'_>, along: Along, taken: usize) -> Result<Block<i64>> {
        let Along { outer, len, inner } = along;
        if inner > 1 {
            let lines = turned(cpu, View { shape: &[outer, len, inner], ..data })?;
            let data = View { bytes: &bytemuck::cast_slice(&lines)[..data.bytes.len()], ..data };
            let indices = self.rank(cpu, data, Along { outer: outer * inner, len, inner: 1 }, taken)?;
            return turned(cpu, View::of(&[outer, inner, taken], &indices));
        }
        let mut indices = cpu.scratch(outer * taken)?;
        match data.dtype {
            DType::F32 | DType::F16 | DType::BF16 if u32::try_from(len).is_ok() => {
                self.rank_rows::<f32>(cpu, &data.to()?, len, &mut indices)
            }
            DType::F32 | DType::F16 | DType::BF16 | DType::F64 => {
                self.rank_rows::<f64>(cpu, &data.to()?, len, &mut indices)
            }
            _ => self.rank_rows::<i64>(cpu, &data.to()?, len, &mut indices),
        }?;
        Ok(indices)
    }

    fn rank_rows<T: Ranked>(&self, cpu: &Cpu, values: &[T], len: usize, indices: &mut [i64]) -> Result<()> {
        let taken = indices.len() / (values.len() / len);
        let outcome = Mutex::new(Ok(()));
        in_chunks(cpu, indices, taken, len + 32 * taken, &|first, chunk| match cpu
            .scratch(len.min(2 * taken + 4 * BLOCK))
        {
            Ok(mut candidates) => {
                for (row, best) in values[first * len..].chunks_exact(len).zip(chunk.chunks_exact_mut(taken))
                {
                    select_best(cpu, row, !self.is_ascend, &mut candidates, best);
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

impl Operator for Ranking {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let data = inputs[0];
        let taken = self.taken_of(Along::axis_or_flat(data, self.axis)?.len)?;
        let mut shape = Shape::from_slice(data);
        match self.axis {
            _ if self.ret_typ == Returned::Mask => {}
            Some(axis) => shape[resolve_axis(axis, data.len())?] = taken,
            None => shape = smallvec![taken],
        }
        Ok(smallvec![shape; self.output_count()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(match self.ret_typ {
            Returned::Both => smallvec![inputs[0], self.dtype],
            Returned::Indices => smallvec![self.dtype],
            Returned::Mask | Returned::Values => smallvec![inputs[0]],
        })
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, data) = (context.cpu, inputs[0]);
        let along = Along::axis_or_flat(data.shape, self.axis)?;
        let taken = self.taken_of(along.len)?;
        let indices = self.rank(cpu, data, along, taken)?;
        if let (Returned::Both | Returned::Indices, Some(output)) = (self.ret_typ, outputs.last_mut()) {
            output.copy_from(View::of(output.shape, &indices));
        }
        if self.ret_typ == Returned::Indices {
            return Ok(());
        }
        let mut positions = cpu.scratch(indices.len())?;
        let groups =
            positions.chunks_exact_mut(taken * along.inner).zip(indices.chunks_exact(taken * along.inner));
        for (outer, (positions, indices)) in groups.enumerate() {
            for ((position, &index), column) in
                positions.iter_mut().zip(indices).zip((0..along.inner).cycle())
            {
                *position = (outer * along.len + index as usize) * along.inner + column;
            }
        }
        let output = &mut outputs[0];
        if self.ret_typ == Returned::Mask {
            output.fill(0.0);
            with_element!(output.dtype, T => positions.iter().for_each(|&at| output.values()[at] = T::from_i64(1)));
        } else {
            gather_rows(cpu, data, 1, &positions, output);
        }
        Ok(())
    }

    fn output_count(&self) -> usize {
        1 + usize::from(self.ret_typ == Returned::Both)
    }

    /// In MXNet, values always come with a second output of indices, if only a hidden one.
    fn output_name(&self, index: usize) -> String {
        match self.ret_typ {
            Returned::Both | Returned::Values => format!("output{index}"),
            Returned::Indices | Returned::Mask => "output".to_owned(),
        }
    }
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
