//! Matrix products: by weights that are packed once, and of any two matrices.

pub(super) mod panels;
pub(super) mod product;
mod schedule;
pub(super) mod staged;
pub(super) mod strassen;
mod thin;
pub(super) mod tile;

use self::panels::{PanelShape, Panels, TapOrder, Unpacked};
use self::product::{Product, RowLayout, evenly_spaced};
use super::simd::{Vector, dispatch};
use super::tail::Sink;
use super::tasks::{Shared, part, volume};
use super::{Cpu, Tail, transpose};
use crate::Result;
use crate::memory::Block;

/// The weights of a fully connected layer, ready to multiply by.
pub struct DenseWeights {
    panels: Panels,
    bias: Option<Block<f32>>,
}

impl DenseWeights {
    /// `weights` is `[outputs, inputs]`. The layer computes `(x . weights) * scale + bias`.
    pub fn pack(
        cpu: &Cpu,
        outputs: usize,
        inputs: usize,
        weights: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        let shape = PanelShape { groups: 1, depth: inputs, columns: outputs };
        Ok(Self {
            panels: Panels::of_weights(cpu, shape, TapOrder::MATRIX, weights, scale)?,
            bias: bias.map(Block::copy_of).transpose()?,
        })
    }

    /// A right-hand side for a few products, in scratch memory. `matrix` is `[inputs, outputs]`, or the transpose.
    pub fn of_factor(
        cpu: &Cpu,
        [inputs, outputs]: [usize; 2],
        matrix: &[f32],
        is_transposed: bool,
        scale: f32,
    ) -> Result<Self> {
        let shape = PanelShape { groups: 1, depth: inputs, columns: outputs };
        let layout = Unpacked::matrix(is_transposed, scale);
        Ok(Self {
            panels: Panels::pack(cpu, shape, layout, matrix, cpu.scratch(shape.floats())?),
            bias: None,
        })
    }

    /// `input` is `[rows, inputs]` and `output` is `[rows, outputs]`.
    pub fn run(&self, cpu: &Cpu, input: &[f32], rows: usize, tail: Tail, output: &mut [f32]) -> Result<()> {
        let PanelShape { depth, columns, .. } = self.panels.shape;
        assert_eq!((input.len(), output.len()), (volume([rows, depth]), volume([rows, columns])));
        if output.is_empty() {
            return Ok(());
        }
        let product = Product::new(
            RowLayout::CONTIGUOUS,
            &self.panels,
            Sink::new(output, columns, self.bias.as_deref(), tail),
        );
        // SAFETY: both lengths were checked above.
        dispatch!(cpu, V => unsafe { product.run::<V>(cpu, rows, &evenly_spaced(input, depth)) })
    }
}

/// `c = alpha * a * b + beta * c` for a batch of contiguous row-major matrices, where `a` is `[m, k]` and `b`
/// is `[k, n]` after any transposition. An operand that holds one matrix serves the whole batch, and `c` is
/// not read if `beta` is zero.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
    pub alpha: f64,
    pub beta: f64,
}

impl Gemm {
    /// The plain product of two matrices.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self { batch: 1, m, n, k, transpose_a: false, transpose_b: false, alpha: 1.0, beta: 0.0 }
    }

    pub fn run(&self, cpu: &Cpu, a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
        self.check(a.len(), b.len(), c.len());
        let Self { m, n, k, .. } = *self;
        if c.is_empty() || k == 0 {
            self.scale(c);
            return Ok(());
        }
        if n == 1 && (m > 1 || !self.transpose_b) {
            // A column is also a row, so the transposed product has the same layout and a thin left side.
            let turned =
                Self { m: 1, n: m, transpose_a: false, transpose_b: m == 1 || !self.transpose_a, ..*self };
            return turned.run(cpu, b, a, c);
        }
        if self.is_deep() {
            return self.multiply_in_slabs(cpu, a, b, c);
        }
        if self.has_many_columns() {
            return self.multiply_columns(cpu, a, b, c);
        }
        if self.transpose_a && m > 1 {
            let mut upright = cpu.scratch(a.len())?;
            transpose(cpu, a, k, m, &mut upright);
            return Self { transpose_a: false, ..*self }.run(cpu, &upright, b, c);
        }
        if self.batch > 1 && b.len() == n * k && a.len() > m * k {
            return Self { batch: 1, m: self.batch * m, transpose_a: false, ..*self }.run(cpu, a, b, c);
        }
        dispatch!(cpu, V => self.multiply::<V>(cpu, a, b, c))
    }

    fn multiply<V: Vector>(&self, cpu: &Cpu, a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
        let Self { batch, m, n, k, .. } = *self;
        let is_thin = thin::suits(self);
        if is_thin || self.beta != 0.0 {
            self.scale(c);
        }
        if is_thin {
            thin::add_product::<V>(cpu, self, a, b, c);
            return Ok(());
        }
        let shape = PanelShape { groups: b.len() / (n * k), depth: k, columns: n };
        let layout = Unpacked::matrix(self.transpose_b, self.alpha as f32);
        let panels = Panels::pack(cpu, shape, layout, b, cpu.scratch(shape.floats())?);
        let rows =
            RowLayout { group_stride: if a.len() > m * k { m * k } else { 0 }, ..RowLayout::CONTIGUOUS };
        // More than one round only if both operands are shared.
        for c in c.chunks_exact_mut(shape.groups.min(batch) * m * n) {
            let product = Product::new(rows, &panels, Sink::new(c, n, None, Tail::default()));
            let product =
                Product { row_stride: n, group_stride: m * n, accumulate: self.beta != 0.0, ..product };
            // SAFETY: `check` passed, and each group is one matrix of the batch.
            unsafe { product.run::<V>(cpu, m, &evenly_spaced(a, k))? };
        }
        Ok(())
    }

    pub fn run_f64(&self, cpu: &Cpu, a: &[f64], b: &[f64], c: &mut [f64]) {
        self.check(a.len(), b.len(), c.len());
        if c.is_empty() {
            return;
        }
        let Self { batch, m, n, k, .. } = *self;
        let (a_row, a_column) = if self.transpose_a { (1, m) } else { (k, 1) };
        let (b_row, b_column) = if self.transpose_b { (1, k) } else { (n, 1) };
        let threads = cpu.threads_for(volume([c.len(), k]));
        let (blocks, c) = (threads.div_ceil(batch).min(m), Shared(c.as_mut_ptr()));
        cpu.for_each_on(threads, batch * blocks, &|task| {
            let (index, rows) = (task / blocks, part(m, blocks, task % blocks));
            let a = a.as_ptr().wrapping_add(index * m * k % a.len().max(1) + rows.start * a_row);
            let b = b.as_ptr().wrapping_add(index * n * k % b.len().max(1));
            // SAFETY: `check` passed, and each task writes its own rows.
            unsafe {
                let c = c.get().add((index * m + rows.start) * n);
                let [a_row, a_column, b_row, b_column, c_row] =
                    [a_row, a_column, b_row, b_column, n].map(usize::cast_signed);
                matrixmultiply::dgemm(
                    rows.len(),
                    k,
                    n,
                    self.alpha,
                    a,
                    a_row,
                    a_column,
                    b,
                    b_row,
                    b_column,
                    self.beta,
                    c,
                    c_row,
                    1,
                );
            }
        });
    }

    fn check(&self, a: usize, b: usize, c: usize) {
        let Self { batch, m, n, k, .. } = *self;
        let fits = |len: usize, matrix: usize| len == matrix || len == volume([batch, matrix]);
        assert!(
            fits(a, volume([m, k])) && fits(b, volume([k, n])) && c == volume([batch, m, n]),
            "{self:?} on {a}, {b} and {c} values"
        );
    }

    fn scale(&self, c: &mut [f32]) {
        if self.beta == 0.0 {
            c.fill(0.0);
        } else if self.beta != 1.0 {
            c.iter_mut().for_each(|value| *value *= self.beta as f32);
        }
    }
}
