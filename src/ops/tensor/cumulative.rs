//! Running sums and products.

use crate::cuda::{Fields, Launch};
use crate::ops::prelude::*;
use crate::ops::tasks::in_chunks;

/// Each element becomes the total of its line up to and including itself, in the data's own dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cumulative {
    pub axis: i32,
    pub multiplies: bool,
}

impl Operator for Cumulative {
    differentiable!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].rank().map(|rank| resolve_axis(self.axis, rank)).transpose()?;
        keep_shape(inputs, outputs)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        ensure!(inputs[0] != DType::Bool, "bool arrays have no running totals");
        Ok(smallvec![inputs[0]])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (Along { len, inner, .. }, output) =
            (Along::axis_or_flat(inputs[0].shape, Some(self.axis))?, &mut outputs[0]);
        output.copy_from(inputs[0]);
        with_element!(output.dtype, T => in_chunks(context.cpu, output.values::<T>(), len * inner, len * inner, &|_, chunk| {
            chunk.chunks_exact_mut(len * inner).for_each(|lines| self.accumulate(lines, inner));
        }));
        Ok(())
    }
}

impl GpuKernel for Cumulative {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let Along { outer, len, inner } = Along::axis_or_flat(inputs[0].shape, Some(self.axis)).ok()?;
        let (kernel, data) = work.reduction(c"accumulate", inputs[0])?;
        work.write_as(outputs[0], data.dtype, |work, output| {
            let arguments =
                arguments![output, data, outer * inner, len, Fields::divisor(inner), self.multiplies];
            work.launch(Launch::for_each(kernel, outer * inner, arguments));
            Some(())
        })
    }
}

impl Cumulative {
    /// Works down `inner` interleaved lines.
    fn accumulate<T: Element>(self, lines: &mut [T], inner: usize) {
        let combine = |a: T, b: T| match (T::DTYPE.is_float(), self.multiplies) {
            (true, false) => T::from_f64(a.to_f64() + b.to_f64()),
            (true, true) => T::from_f64(a.to_f64() * b.to_f64()),
            (false, false) => T::from_i64(a.to_i64().wrapping_add(b.to_i64())),
            (false, true) => T::from_i64(a.to_i64().wrapping_mul(b.to_i64())),
        };
        if inner == 1 {
            lines.iter_mut().fold(T::from_i64(self.multiplies.into()), |total, slot| {
                *slot = combine(total, *slot);
                *slot
            });
        } else {
            lines.chunks_exact_mut(inner).reduce(|above, row| {
                row.iter_mut().zip(above).for_each(|(slot, total)| *slot = combine(*total, *slot));
                row
            });
        }
    }
}
