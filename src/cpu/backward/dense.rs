//! The gradients of a dense layer with many outputs. Both products read a matrix that is far larger than the caches.

use crate::Result;
use crate::cpu::gemm::panels::{PanelShape, Panels, Unpacked};
use crate::cpu::gemm::product::{Product, RowLayout, evenly_spaced};
use crate::cpu::simd::{LINE, dispatch, prefetch_for_later};
use crate::cpu::tail::Sink;
use crate::cpu::tasks::{Shared, parts, runs};
use crate::cpu::transpose::transpose_block;
use crate::cpu::{Cpu, DenseWeights, Gemm, Tail};

/// Columns that a task turns into rows. They are still in cache when it multiplies them.
const BLOCK: usize = 96;
/// With fewer tasks than this, a product divides better among threads as a whole.
const FEWEST_BLOCKS: usize = 8;
/// The terms of a deep product that are packed and multiplied at once.
const SLAB: usize = 512;
/// Sums that stay in cache from one slab to the next, and a right side that does not.
const MOST_SUMS: usize = 1 << 18;
const FEWEST_WEIGHTS: usize = 1 << 20;
const FEWEST_ROWS: usize = 96;

impl Gemm {
    /// Whether it is better to go through the depth once for all rows than once for each block of them.
    pub(in crate::cpu) fn is_deep(&self) -> bool {
        let Self { batch, m, n, k, .. } = *self;
        (batch, self.transpose_a, self.transpose_b, self.beta) == (1, false, false, 0.0)
            && (m >= FEWEST_ROWS && m * n <= MOST_SUMS)
            && (k > 2 * SLAB && n * k >= FEWEST_WEIGHTS)
    }

    pub(in crate::cpu) fn multiply_in_slabs(
        &self,
        cpu: &Cpu,
        a: &[f32],
        b: &[f32],
        c: &mut [f32],
    ) -> Result<()> {
        let Self { m, n, k, .. } = *self;
        assert_eq!((a.len(), c.len()), (m * k, m * n));
        parts(k, k.div_ceil(SLAB)).try_for_each(|terms| {
            let (shape, layout) = (
                PanelShape { groups: 1, depth: terms.len(), columns: n },
                Unpacked::matrix(false, self.alpha as f32),
            );
            let panels = Panels::pack(
                cpu,
                shape,
                layout,
                &b[terms.start * n..terms.end * n],
                cpu.scratch(shape.floats())?,
            );
            let product =
                Product::new(RowLayout::CONTIGUOUS, &panels, Sink::new(c, n, None, Tail::default()));
            let product = Product { accumulate: terms.start > 0, ..product };
            // SAFETY: each row of `a` has these terms, and `c` has as many rows.
            dispatch!(cpu, V => unsafe { product.run::<V>(cpu, m, &evenly_spaced(&a[terms.start..], k)) })
        })
    }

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
            for terms in runs(k, LINE) {
                // The rows of `a` lie too far apart for the processor to foresee them.
                for term in terms.end..k.min(terms.end + LINE) {
                    (0..=rows).step_by(LINE).for_each(|at| prefetch_for_later(a.as_ptr().wrapping_add(term * m + first + at)));
                }
                let (source, target) = (a[terms.start * m + first..].as_ptr(), upright[terms.start..].as_mut_ptr());
                // SAFETY: the block lies inside `a`, and its transpose inside `upright`.
                dispatch!(cpu, V => unsafe { transpose_block::<V>(source, m, target, k, [terms.len(), rows]) });
            }
            // SAFETY: each task has its own rows of `c`.
            let sums = unsafe { std::slice::from_raw_parts_mut(c.get().add(first * n), rows * n) };
            factor.run(&serial, &upright, rows, Tail::default(), sums)
        })
    }
}
