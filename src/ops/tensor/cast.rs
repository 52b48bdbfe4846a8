//! A change of dtype.

use crate::cpu::vectorize;
use crate::ops::map::PIECE;
use crate::ops::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cast {
    pub dtype: DType,
}

impl Operator for Cast {
    differentiable!();
    core_operator!();
    elementwise!();
    on_gpu!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, input, output) = (context.cpu, inputs[0], &mut outputs[0]);
        match (input.dtype, output.dtype) {
            (DType::F32, DType::U8 | DType::I8) => {
                truncate(cpu, input.values(), output.values(), |whole| whole as u8)
            }
            (DType::F32, DType::I32) => truncate(cpu, input.values(), output.values(), |whole| whole),
            (DType::F32, DType::I64) => truncate(cpu, input.values(), output.values(), i64::from),
            _ => output.copy_from(input),
        }
        Ok(())
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }
}

impl Elementwise for Cast {
    fn express(&self, expression: &mut Expression, inputs: &[Term], dtype: DType) -> Option<Term> {
        Some(expression.convert(inputs[0], dtype))
    }
}

/// Rust's saturating conversion takes one float at a time, so moderate ones are converted by an addition.
fn truncate<T: Element>(cpu: &Cpu, floats: &[f32], integers: &mut [T], stored: impl Fn(i32) -> T) {
    const MODERATE: f32 = (1 << 22) as f32;
    // The last bits of the sum of this and a moderate integer hold that integer.
    const BIAS: f32 = 3.0 * MODERATE;
    for (floats, integers) in floats.chunks(PIECE).zip(integers.chunks_mut(PIECE)) {
        let are_moderate = vectorize(
            cpu,
            #[inline(always)]
            || {
                let mut are_moderate = true;
                for (slot, value) in integers.iter_mut().zip(floats) {
                    are_moderate &= value.abs() < MODERATE;
                    *slot =
                        stored((value.trunc() + BIAS).to_bits().wrapping_sub(BIAS.to_bits()).cast_signed());
                }
                are_moderate
            },
        );
        if !are_moderate {
            integers.iter_mut().zip(floats).for_each(|(slot, value)| *slot = value.cast());
        }
    }
}
