//! Zeroing elements at random, as networks do to themselves while they learn.

use std::hint::select_unpredictable;
use std::iter::zip;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::ops::prelude::*;

/// The elements that one generator decides. It is fixed, so that the threads do not change the draw.
const DRAWN_TOGETHER: usize = 1 << 14;

/// Bools, each of which holds with the given probability.
#[derive(Clone, Debug, PartialEq)]
pub struct RandomMask {
    pub probability: f64,
    pub shape: Shape,
}

impl Operator for RandomMask {
    core_operator!();

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs[0].require(&self.shape)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::Bool])
    }

    fn run(&self, context: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (seed, limit) = (context.generator().next_u64(), (self.probability * 2_f64.powi(32)) as u64);
        context.cpu.for_chunks(outputs[0].bytes, DRAWN_TOGETHER, |index, chunk| {
            let mut generator = Pcg64Mcg::seed_from_u64(seed ^ index as u64);
            let mut draw = || {
                let bits = generator.next_u64();
                [u8::from(bits >> 32 < limit), u8::from(u64::from(bits as u32) < limit)]
            };
            let (pairs, odd) = chunk.as_chunks_mut();
            pairs.fill_with(&mut draw);
            odd.fill(draw()[0]);
        });
        Ok(())
    }

    fn is_deterministic(&self) -> bool {
        false
    }
}

/// The data times `scale` where a mask of bools holds, and 0 elsewhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thin {
    pub scale: f64,
}

impl Thin {
    fn apply<T: Real>(&self, cpu: &Cpu, data: &[T], mask: &[u8], output: &mut [T]) -> Result<()> {
        let scale = T::of(self.scale);
        for_rows(
            cpu,
            output,
            TASK_ELEMENTS,
            0,
            #[inline(always)]
            |index, piece| {
                let first = index * TASK_ELEMENTS;
                for (slot, (&value, &is_kept)) in zip(piece, zip(&data[first..], &mask[first..])) {
                    *slot = value * select_unpredictable(is_kept != 0, scale, T::zero());
                }
            },
        );
        Ok(())
    }
}

impl Operator for Thin {
    core_operator!();
    differentiable!(by 0);
    elementwise!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        ensure!(inputs[1] == DType::Bool, "the mask must be bool, not {}", inputs[1]);
        float_dtypes(&inputs[..1], 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, data, mask) = (context.cpu, inputs[0], inputs[1].bytes);
        if data.dtype == DType::F64 {
            self.apply::<f64>(cpu, data.values(), mask, outputs[0].values())
        } else {
            outputs[0].write_as::<f32>(|output| self.apply(cpu, &data.to()?, mask, output))
        }
    }
}

impl Differentiable for Thin {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| builder.emit(*self, &[step.gradient, step.inputs[1]]))
    }
}
