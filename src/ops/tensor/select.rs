//! Choosing elements by a condition, which holds where it is not 0.

use std::hint::select_unpredictable;
use std::iter::zip;

use bytemuck::Pod;

use crate::cuda::{Fields, fields};
use crate::memory::Block;
use crate::ops::gpu::MOST_AXES;
use crate::ops::map::{PIECE, Piece, grown, tuned};
use crate::ops::prelude::*;
use crate::ops::rules::broadcast;
use crate::ops::strided::{Axis, Strided};
use crate::ops::tasks::in_chunks;
use crate::tensor::{Spec, Tensor, Values, cast_bytes};

/// 1 for each element that is not 0, and 0 for the others.
fn truths<'a>(cpu: &Cpu, condition: View<'a>) -> Result<Values<'a, u8>> {
    if condition.dtype == DType::Bool {
        return Ok(Values::Borrowed(condition.bytes));
    }
    let mut truths = cpu.scratch(condition.count())?;
    cast_bytes(condition.bytes, condition.dtype, &mut truths, DType::Bool);
    Ok(Values::Converted(truths))
}

/// Takes its second input where the first holds, and its third elsewhere. All three broadcast.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Select;

impl Operator for Select {
    differentiable!(by 1 | 2);
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [Some(condition), Some(x), Some(y)] = [0, 1, 2].map(|index| inputs[index].extents()) else {
            return Ok(());
        };
        learn(&mut outputs[0], broadcast(condition, &broadcast(x, y)?)?)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(&inputs[1..])?])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, condition, [x, y], output) =
            (context.cpu, inputs[0], [inputs[1], inputs[2]], &mut outputs[0]);
        let layouts = [condition, x, y].map(|input| Strided::broadcast(input.shape, output.shape));
        let (run, count) = (layouts[0].columns(), output.count());
        if run.stride == 0 && [x.count(), y.count()] == [count; 2] {
            let (truths, width) = (truths(cpu, condition)?, run.extent * output.dtype.size());
            layouts[0].row_starts().for_each(|index, at| {
                let chosen = if truths[at] != 0 { x } else { y };
                row_mut(output.bytes, index, width).copy_from_slice(row(chosen.bytes, index, width));
            });
        } else if condition.dtype == DType::F32 && output.dtype.size() == size_of::<u32>() {
            choose::<f32, u32>(cpu, condition.values(), [x.values(), y.values()], &layouts, output.values());
        } else {
            let truths = truths(cpu, condition)?;
            with_bits!(output.dtype, T => choose::<u8, T>(cpu, &truths, [x.values(), y.values()], &layouts, output.values()));
        }
        Ok(())
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self, Twin::ALL)
    }
}

impl Elementwise for Select {
    fn express(&self, expression: &mut Expression, inputs: &[Term], _: DType) -> Option<Term> {
        Some(expression.choose(inputs[0], inputs[1], inputs[2]))
    }
}

fn choose<C: Element, T: Pod + Default + Send + Sync>(
    cpu: &Cpu,
    conditions: &[C],
    [x, y]: [&[T]; 2],
    layouts: &[Strided; 3],
    output: &mut [T],
) {
    let count = output.len();
    in_chunks(cpu, output, 1, 2, &|first, chunk| {
        let mut buffers = (Piece::new(), Piece::new(), Piece::new());
        for (first, piece) in zip((first..).step_by(PIECE), chunk.chunks_mut(PIECE)) {
            let place = (first, piece.len(), count);
            let conditions = read(conditions, &layouts[0], place, &mut buffers.0);
            let choices =
                zip(read(x, &layouts[1], place, &mut buffers.1), read(y, &layouts[2], place, &mut buffers.2));
            tuned::<C, _>(
                cpu,
                #[inline(always)]
                || {
                    for (slot, (&condition, (&x, &y))) in zip(piece, zip(conditions, choices)) {
                        *slot = select_unpredictable(condition != C::default(), x, y);
                    }
                },
            );
        }
    });
}

/// `len` elements from `first` on, of `values` as they are broadcast to `count`.
fn read<'a, T: Pod + Default>(
    values: &'a [T],
    layout: &Strided,
    (first, len, count): (usize, usize, usize),
    buffer: &'a mut Piece<T>,
) -> &'a [T] {
    if values.len() == count {
        return &values[first..][..len];
    }
    let piece = grown(buffer, len);
    layout.gather(values, first, piece);
    piece
}

/// The coordinates of the elements that hold, as int64: a row for each axis and a column for each element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NonZero;

impl Operator for NonZero {
    constant_gradient!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        learn(&mut outputs[0], [inputs[0].rank(), None])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64])
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }

    fn run_unplanned(&self, context: &Context<'_>, inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        let (truths, axes) = (truths(context.cpu, inputs[0])?, Axis::all_of(inputs[0].shape));
        let shape = [axes.len(), truths.iter().filter(|&&truth| truth != 0).count()];
        let mut coordinates = Block::<i64>::for_overwrite(element_count(&shape)?)?;
        for (column, mut position) in (0..truths.len()).filter(|&at| truths[at] != 0).enumerate() {
            for (row, axis) in axes.iter().enumerate().skip(1).rev() {
                (coordinates[row * shape[1] + column], position) =
                    ((position % axis.extent) as i64, position / axis.extent);
            }
            if let Some(first) = coordinates.get_mut(column) {
                *first = position as i64;
            }
        }
        Ok(vec![Tensor::from_block(&shape, coordinates)?])
    }
}

impl GpuKernel for NonZero {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        /// The elements that one thread looks at.
        const RUN: usize = 64;
        let (truths, [output, total]) = (work.read_as(inputs[0], DType::Bool), [outputs[0], outputs[1]]);
        let (len, runs) = (truths.count(), [truths.count().div_ceil(RUN)]);
        let axes =
            Fields::array(MOST_AXES, 3, truths.shape.iter().rev().map(|&extent| Fields::divisor(extent)))?;
        let (counts, extents) = (work.scratch(&runs, DType::U32), fields![truths.shape.len(), axes]);
        work.each_item(
            Source::Indexing,
            c"count_truths",
            runs[0],
            arguments![counts, runs[0], RUN, truths, len],
        );
        work.count_before(counts, total);
        let arguments = arguments![output, counts, runs[0], RUN, truths, len, total, extents];
        work.each_item(Source::Indexing, c"list_truths", runs[0], arguments);
        Some(())
    }

    fn bound(&self, inputs: &[&Spec]) -> Option<(Spec, usize)> {
        Some((Spec::new(&[inputs[0].shape().len(), inputs[0].count()], DType::I64).ok()?, 1))
    }
}
