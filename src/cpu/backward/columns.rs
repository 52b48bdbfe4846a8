//! Products of the columns of two matrices, as in the gradient of a dense layer's weights.

use crate::Result;
use crate::cpu::simd::dispatch;
use crate::cpu::tasks::Shared;
use crate::cpu::transpose::transpose_block;
use crate::cpu::{Cpu, DenseWeights, Gemm, Tail};

/// Columns that a task turns into rows. They are still in cache when it multiplies them.
const BLOCK: usize = 96;
/// With fewer tasks than this, a product divides better among threads as a whole.
const FEWEST_BLOCKS: usize = 8;

impl Gemm {
    /// Whether it is better to transpose `a` block by block than to hold a transposed copy.
    pub(in crate::cpu) fn has_many_columns(&self) -> bool {
        self.transpose_a && self.batch == 1 && self.beta == 0.0 && self.m >= FEWEST_BLOCKS * BLOCK
    }

    pub(in crate::cpu) fn multiply_columns(
        &self,
        cpu: &Cpu,
        a: &[f32],
        b: &[f32],
        c: &mut [f32],
    ) -> Result<()> {
        let Self { m, n, k, .. } = *self;
        assert_eq!((a.len(), c.len()), (k * m, m * n));
        let factor = DenseWeights::of_factor(cpu, [k, n], b, self.transpose_b, self.alpha as f32)?;
        let (serial, c) = (cpu.serial(), Shared(c.as_mut_ptr()));
        cpu.try_for_each(m.div_ceil(BLOCK), |block| {
            let (first, rows) = (block * BLOCK, BLOCK.min(m - block * BLOCK));
            let mut upright = serial.scratch::<f32>(rows * k)?;
            // SAFETY: the block lies inside `a`, and each task has its own rows of `c`.
            let sums = unsafe {
                dispatch!(cpu, V => transpose_block::<V>(a.as_ptr().add(first), m, upright.as_mut_ptr(), k, [k, rows]));
                std::slice::from_raw_parts_mut(c.get().add(first * n), rows * n)
            };
            factor.run(&serial, &upright, rows, Tail::default(), sums)
        })
    }
}
