//! Choosing elements by a condition.

use std::hint::select_unpredictable;

use bytemuck::Pod;
use smallvec::smallvec;

use super::gather::gather_rows;
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Source, arguments};
use crate::memory::Block;
use crate::mxnet::Registry;
use crate::ops::map::tuned;
use crate::ops::rules::learn;
use crate::ops::tasks::in_chunks;
use crate::ops::{Context, DTypes, GpuKernel, Operand, Operator, Work, common_dtype};
use crate::tensor::{
    DType, Element, PartialShape, Shape, ShapeMode, Spec, Tensor, View, ViewMut, cast_bytes,
};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("where", "Takes elements or rows from x where the condition is not 0, and from y elsewhere.")
        .aliases(&["_sparse_where"])
        .inputs(&["condition", "x", "y"])
        .build(|()| Ok(Where));
    registry
        .declare("_contrib_boolean_mask", "Keeps the rows for which index is not 0.")
        .inputs(&["data", "index"])
        .build(|mask: BooleanMask| {
            ensure!(mask.axis == 0, "axis must be 0, not {}", mask.axis);
            Ok(mask)
        });
}

/// 1 for each element that is not 0, and 0 for the others.
fn truths(cpu: &Cpu, condition: View<'_>) -> Result<Block<u8>> {
    let mut truths = cpu.scratch(condition.count())?;
    cast_bytes(condition.bytes, condition.dtype, &mut truths, DType::Bool);
    Ok(truths)
}

struct Where;

impl Operator for Where {
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (condition, choices) = inputs.split_at_mut(1);
        let (condition, output) = (&mut condition[0], &mut outputs[0]);
        if condition.rank() != Some(1) {
            return PartialShape::unify(choices.iter_mut().chain([condition, output]));
        }
        PartialShape::unify(choices.iter_mut().chain([&mut *output]))?;
        match output.rank() {
            Some(0) => condition.merge(output),
            _ => learn(condition, [output.extent(0)]),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(&inputs[1..])?])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, condition, [x, y], output) =
            (context.cpu, inputs[0], [inputs[1], inputs[2]], &mut outputs[0]);
        if condition.count() != output.count() {
            let (truths, width) = (truths(cpu, condition)?, output.bytes.len() / condition.count());
            for (index, row) in output.bytes.chunks_exact_mut(width).enumerate() {
                row.copy_from_slice(&if truths[index] != 0 { x } else { y }.bytes[index * width..][..width]);
            }
        } else if condition.dtype == DType::F32 && output.dtype.size() == size_of::<u32>() {
            choose::<f32, u32>(cpu, condition.values(), [x.values(), y.values()], output.values());
        } else {
            let truths = truths(cpu, condition)?;
            with_bits!(output.dtype, T => choose::<u8, T>(cpu, &truths, [x.values(), y.values()], output.values()));
        }
        Ok(())
    }
}

impl GpuKernel for Where {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (truths, output) = (work.read_as(inputs[0], DType::Bool), outputs[0]);
        let width = output.count() / truths.count();
        let arguments = arguments![output, output.count(), truths, width, inputs[1], inputs[2]];
        work.each_element(Source::Elementwise, c"choose", output, arguments)
    }
}

fn choose<C: Element, T: Pod + Send + Sync>(
    cpu: &Cpu,
    conditions: &[C],
    [x, y]: [&[T]; 2],
    output: &mut [T],
) {
    in_chunks(cpu, output, 1, 2, &|first, chunk| {
        let choices = conditions[first..].iter().zip(x[first..].iter().zip(&y[first..]));
        tuned::<C, _>(
            cpu,
            #[inline(always)]
            || {
                for (slot, (&condition, (&x, &y))) in chunk.iter_mut().zip(choices) {
                    *slot = select_unpredictable(condition != C::default(), x, y);
                }
            },
        );
    });
}

attributes! {
    struct BooleanMask { axis: i32 = "0" }
}

impl Operator for BooleanMask {
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (data, index) = inputs.split_at_mut(1);
        let Some(extents) = data[0].extents() else { return Ok(()) };
        let (&rows, row) = extents.split_first().ok_or_else(|| failure!("a scalar has no rows"))?;
        learn(&mut index[0], [rows])?;
        learn(&mut outputs[0], [None].iter().chain(row).copied())
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], _: &mut [ViewMut<'_>]) -> Result<()> {
        bail!("the output's shape depends on the values of index")
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }

    fn run_unplanned(&self, context: &Context<'_>, inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        let (data, index) = (inputs[0], inputs[1]);
        let mut shapes = [data.shape, index.shape].map(PartialShape::known);
        self.refine(&mut shapes, &mut [PartialShape::default()], context.mode)?;
        let truths = truths(context.cpu, index)?;
        let mut rows = Block::for_overwrite(truths.iter().filter(|&&truth| truth != 0).count())?;
        rows.iter_mut()
            .zip((0..truths.len()).filter(|&row| truths[row] != 0))
            .for_each(|(slot, row)| *slot = row);
        let mut shape = Shape::from_slice(data.shape);
        shape[0] = rows.len();
        let kept = Tensor::build(Spec::new(&shape, data.dtype)?, |output| {
            gather_rows(context.cpu, data, 1, &rows, output);
            Ok(())
        })?;
        Ok(vec![kept])
    }
}
