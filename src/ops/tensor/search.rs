//! Where the extremes are. A NaN is more extreme than any number.

use std::hint::select_unpredictable;

use super::fold::{Fold, Lines};
use super::number::Number;
use super::{Reduce, Reduction};
use crate::ops::map::{PIECE, Piece, grown, tuned};
use crate::ops::prelude::*;
use crate::ops::tasks::in_chunks;

/// Values whose extremes are found and then looked for while they are still in the first-level cache.
const BLOCK: usize = 4096;
/// Values that are compared with an extreme at once.
const GLANCE: usize = 32;

/// The index of the first greatest or least element along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArgReduce {
    pub finds_greatest: bool,
    pub axis: i32,
    pub keeps_axis: bool,
    /// That of the indices.
    pub dtype: DType,
}

impl Operator for ArgReduce {
    constant_gradient!();
    core_operator!();
    on_gpu!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let Some(rank) = inputs[0].rank() else { return Ok(()) };
        let axis = resolve_axis(self.axis, rank)?;
        ensure!(inputs[0].extent(axis) != Some(0), "axis {axis} is empty, so it has no extreme");
        Reduce { reduction: Reduction::Max, axes: smallvec![self.axis], keeps_axes: self.keeps_axis }
            .refine(inputs, outputs, mode)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, along) = (context.cpu, Along::axis_or_flat(inputs[0].shape, Some(self.axis))?);
        outputs[0].write_as::<i64>(|indices| {
            with_number!(inputs[0].dtype, T => {
                let values = inputs[0].to::<T>()?;
                let unit = along.inner.min(PIECE);
                in_chunks(cpu, indices, unit, unit * along.len, &|first, chunk| match along.inner {
                    1 => self.search_rows(cpu, &values[first * along.len..], along.len, chunk),
                    _ => self.search_columns(cpu, &values, along, first * unit, chunk),
                });
            });
            Ok(())
        })
    }
}

impl GpuKernel for ArgReduce {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let Along { outer, len, inner } = Along::axis_or_flat(inputs[0].shape, Some(self.axis)).ok()?;
        let (kernel, data) = work.reduction(c"search", inputs[0])?;
        work.write_as(outputs[0], DType::I64, |work, output| {
            work.in_teams(
                kernel,
                arguments![output, data],
                [outer, len, inner],
                1,
                arguments![self.finds_greatest],
            );
            Some(())
        })
    }
}

impl ArgReduce {
    fn fold(&self) -> Fold {
        if self.finds_greatest { Fold::Max } else { Fold::Min }
    }

    fn search_rows<T: Number>(&self, cpu: &Cpu, values: &[T], len: usize, indices: &mut [i64]) {
        if len > BLOCK {
            let rows = values.chunks_exact(len).zip(indices);
            return rows.for_each(|(row, index)| *index = self.search_long_row(cpu, row) as i64);
        }
        let (together, mut buffer) = (PIECE.min(BLOCK / len), Piece::<T>::new());
        for (rows, indices) in values.chunks(together * len).zip(indices.chunks_mut(together)) {
            let extremes = grown(&mut buffer, indices.len());
            self.fold().apply(cpu, rows, Lines::Rows(len), extremes);
            for ((row, index), &mut extreme) in rows.chunks_exact(len).zip(indices).zip(extremes) {
                *index = first_match(cpu, row, extreme) as i64;
            }
        }
    }

    fn search_long_row<T: Number>(&self, cpu: &Cpu, row: &[T]) -> usize {
        let (mut start, mut best) = (0, row[0]);
        for (number, block) in row.chunks(BLOCK).enumerate() {
            let mut extreme = [best];
            self.fold().apply(cpu, block, Lines::Rows(block.len()), &mut extreme);
            let overall =
                if self.finds_greatest { best.greater(extreme[0]) } else { best.lesser(extreme[0]) };
            if !matches_extreme(best, overall) {
                (start, best) = (number * BLOCK, overall);
            }
        }
        start + first_match(cpu, &row[start..], best)
    }

    /// Finds the extremes of some columns, and then goes up the rows to where each first appears.
    fn search_columns<T: Number>(
        &self,
        cpu: &Cpu,
        values: &[T],
        along: Along,
        mut first: usize,
        mut indices: &mut [i64],
    ) {
        let mut buffer = Piece::<T>::new();
        while !indices.is_empty() {
            let width = indices.len().min(PIECE).min(along.inner - first % along.inner);
            let ((piece, rest), extremes) = (indices.split_at_mut(width), grown(&mut buffer, width));
            let columns = &values[along.position(first, 0)..];
            self.fold().apply(
                cpu,
                columns,
                Lines::Columns { height: along.len, stride: along.inner },
                extremes,
            );
            tuned::<T, _>(
                cpu,
                #[inline(always)]
                || {
                    for row in (0..along.len).rev() {
                        let pairs = columns[row * along.inner..].iter().zip(&*extremes);
                        for (index, (&value, &extreme)) in piece.iter_mut().zip(pairs) {
                            *index =
                                select_unpredictable(matches_extreme(value, extreme), row as i64, *index);
                        }
                    }
                },
            );
            (first, indices) = (first + width, rest);
        }
    }
}

fn first_match<T: Number>(cpu: &Cpu, row: &[T], extreme: T) -> usize {
    tuned::<T, _>(
        cpu,
        #[inline(always)]
        move || {
            let mut start = 0;
            for glance in row.as_chunks::<GLANCE>().0 {
                if glance.iter().fold(false, |any, &value| any | matches_extreme(value, extreme)) {
                    break;
                }
                start += GLANCE;
            }
            let candidates = (start..row.len().min(start + GLANCE)).rev();
            candidates.fold(start, |first, index| {
                select_unpredictable(matches_extreme(row[index], extreme), index, first)
            })
        },
    )
}

/// Whether `value` is the `extreme` of its line. A line that has a NaN has that as its extreme.
#[inline(always)]
fn matches_extreme<T: Number>(value: T, extreme: T) -> bool {
    (value == extreme) | value.is_nan()
}
