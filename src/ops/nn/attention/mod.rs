//! Scaled dot-product attention, without the whole matrix of scores.

mod gpu;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::softmax::softmax_of_rows;
use crate::cpu::vectorize;
use crate::ops::prelude::*;
use crate::ops::strided::{Axes, Axis};
use crate::tensor::Values;

/// A block of queries has about this many scores, which stay in cache from one product to the next.
const BLOCK_SCORES: usize = 16 << 10;
/// Blocks are multiples of this many queries, which fill the tiles of a product on every instruction set.
const BLOCK_STEP: usize = 24;
/// Fewer queries than this do not repay packing the keys and values.
const QUERIES_WORTH_PACKING: usize = 4;
/// Less than this many multiply-adds are done before another thread could help.
const SHARED_WORK: usize = 1 << 17;

/// `softmax(scale * query . key + mask) . value`. The first three inputs are `[.., heads, length, width]`, and several
/// neighbouring heads of queries may share one of keys and values. A fourth, the mask, broadcasts to
/// `[.., heads, queries, keys]`. A query from which it hides every key gives zeros.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub scale: f64,
    /// Query `i` then sees only the keys up to `i` plus this.
    pub causal: Option<usize>,
    /// Whether those three inputs and the output are `[batch, length, heads, width]` instead.
    pub interleaves_heads: bool,
}

/// The matrices of one array, numbered by batch and then by head.
#[derive(Clone, Copy)]
struct Heads {
    batch: usize,
    heads: usize,
    len: usize,
    width: usize,
    are_interleaved: bool,
}

impl Heads {
    fn count(&self) -> usize {
        self.batch * self.heads
    }

    /// Some rows of a matrix, side by side.
    fn rows<'a, T: Real>(
        &self,
        cpu: &Cpu,
        values: &'a [T],
        matrix: usize,
        rows: Range<usize>,
    ) -> Result<Values<'a, T>> {
        let Self { heads, len, width, .. } = *self;
        if !self.are_interleaved {
            return Ok(Values::Borrowed(
                &values[(matrix * len + rows.start) * width..][..rows.len() * width],
            ));
        }
        let mut gathered = cpu.scratch(rows.len() * width)?;
        for (at, target) in rows.zip(gathered.chunks_exact_mut(width.max(1))) {
            target.copy_from_slice(row(values, (matrix / heads * len + at) * heads + matrix % heads, width));
        }
        Ok(Values::Converted(gathered))
    }
}

/// An additive mask, broadcast to the scores.
struct Mask<'a, T> {
    values: &'a [T],
    /// Those of the scores but the last, with the mask's strides.
    axes: Axes,
    /// The number of keys, or 1.
    width: usize,
}

impl<'a, T: Real> Mask<'a, T> {
    fn new(Input { shape, values }: Input<'a, T>, scores: &[usize]) -> Self {
        let mut axes: Axes = scores.iter().map(|&extent| Axis::repeating(extent)).collect();
        for (axis, own) in
            axes.iter_mut().rev().zip(Axis::all_of(shape).iter().rev()).filter(|(_, own)| own.extent != 1)
        {
            axis.stride = own.stride;
        }
        axes.pop();
        Self { values, axes, width: shape.last().copied().unwrap_or(1) }
    }

    /// `query` counts through all matrices.
    #[inline(always)]
    fn start(&self, mut query: usize) -> usize {
        let mut start = 0;
        for axis in self.axes.iter().rev() {
            start += axis.offset_of(query % axis.extent).cast_unsigned();
            query /= axis.extent;
        }
        start
    }

    fn of_head(&self, head: usize, queries: usize) -> cpu::Mask<'a> {
        let start = self.start(head * queries);
        cpu::Mask {
            values: cast_slice(&self.values[start..]),
            query_stride: self.start(head * queries + 1) - start,
            key_stride: usize::from(self.width > 1),
        }
    }

    #[inline(always)]
    fn add_to(&self, query: usize, scores: &mut [T]) {
        match self.values[self.start(query)..][..self.width] {
            [term] => scores.iter_mut().for_each(|score| *score += term),
            ref terms => update(scores, terms, |score, term| score + term),
        }
    }
}

/// One call.
struct Job<'a, T> {
    attention: &'a Attention,
    inputs: &'a [Input<'a, T>],
    /// Of the queries, the keys and the values.
    heads: [Heads; 3],
    mask: Option<Mask<'a, T>>,
}

impl<T: Real> Job<'_, T> {
    /// Computes the rows of one matrix of the output, from `first` on.
    fn attend(&self, cpu: &Cpu, matrix: usize, first: usize, output: &mut [T]) -> Result<()> {
        let [query, key, value] = self.heads;
        let (shared, rows) = (matrix / (query.heads / key.heads), output.len() / value.width);
        let keys = key.rows(cpu, self.inputs[1].values, shared, 0..key.len)?;
        let values = value.rows(cpu, self.inputs[2].values, shared, 0..key.len)?;

        let block = (BLOCK_SCORES / key.len).max(1).next_multiple_of(BLOCK_STEP).min(rows);
        let mut memory = cpu.scratch((2 * block).saturating_mul(key.len))?;
        for (first, output) in (first..).step_by(block).zip(output.chunks_mut(block * value.width)) {
            let rows = output.len() / value.width;
            let (scores, weights) = memory[..2 * rows * key.len].split_at_mut(rows * key.len);
            let queries = query.rows(cpu, self.inputs[0].values, matrix, first..first + rows)?;
            let scoring = Gemm {
                transpose_b: true,
                alpha: self.attention.scale,
                ..Gemm::new(rows, key.len, key.width)
            };
            T::multiply(scoring, cpu, &queries, &keys, scores)?;
            vectorize(
                cpu,
                #[inline(always)]
                || {
                    for (at, scores) in (first..).zip(scores.chunks_exact_mut(key.len)) {
                        if let Some(mask) = &self.mask {
                            mask.add_to(matrix * query.len + at, scores);
                        }
                        if let Some(lookahead) = self.attention.causal {
                            scores[lookahead.saturating_add(at + 1).min(key.len)..].fill(T::neg_infinity());
                        }
                    }
                },
            );
            softmax_of_rows(cpu, scores, key.len, T::one(), weights);
            for (scores, weights) in scores.chunks_exact(key.len).zip(weights.chunks_exact_mut(key.len)) {
                if scores.iter().all(|&score| score == T::neg_infinity()) {
                    weights.fill(T::zero());
                }
            }
            T::multiply(Gemm::new(rows, value.width, key.len), cpu, weights, &values, output)?;
        }
        Ok(())
    }

    /// Fills the output's matrices, one after another. A task takes a run of their rows.
    fn run(&self, cpu: &Cpu, output: &mut [T]) -> Result<()> {
        let ([query, key, value], serial) = (self.heads, cpu.serial());
        let rows = query.count() * query.len;
        let least = SHARED_WORK.div_ceil(key.len.saturating_mul(key.width + value.width));
        // Each task gathers its own keys, so matrices are only cut where that balances the threads.
        let share = if query.count() >= 4 * cpu.threads() { query.len } else { rows.div_ceil(cpu.threads()) };
        let share = share.max(least).min(rows);
        try_for_rows(cpu, output, share * value.width, TASK_ELEMENTS, |task, mut output| {
            let mut next = task * share;
            while !output.is_empty() {
                let (matrix, first) = (next / query.len, next % query.len);
                let rows = (query.len - first).min(output.len() / value.width);
                let (part, rest) = output.split_at_mut(rows * value.width);
                self.attend(&serial, matrix, first, part)?;
                (next, output) = (next + rows, rest);
            }
            Ok(())
        })
    }
}

impl Attention {
    /// The extents with the heads before the length.
    fn upright<E: Copy>(&self, extents: &[E]) -> SmallVec<[E; 6]> {
        let mut extents = SmallVec::from_slice(extents);
        if self.interleaves_heads {
            extents.swap(1, 2);
        }
        extents
    }

    fn heads(&self, shape: &[usize]) -> Heads {
        let shape = self.upright(shape);
        let (leading, &[len, width]) = shape.split_last_chunk().expect("the shape rule checked the rank");
        let (&heads, batch) = leading.split_last().unwrap_or((&1, &[]));
        Heads {
            batch: batch.iter().product(),
            heads,
            len,
            width,
            are_interleaved: self.interleaves_heads && heads > 1,
        }
    }

    fn scores(&self, query: &[usize], keys: usize) -> Shape {
        let mut shape = self.upright(query);
        shape[query.len() - 1] = keys;
        shape
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (heads, result) =
            ([0, 1, 2].map(|index| self.heads(inputs[index].shape)), self.heads(outputs[0].shape));
        if heads[1].len == 0 {
            outputs[0].values.fill(T::zero());
            return Ok(());
        }
        let mask = inputs.get(3).map(|&mask| Mask::new(mask, &self.scores(inputs[0].shape, heads[1].len)));
        let [query, key, value] = heads;
        if T::IS_F32
            && query.len >= QUERIES_WORTH_PACKING
            && inputs.iter().all(|input| !input.values.is_empty())
        {
            let attention = cpu::Attention {
                batch: query.batch,
                heads: query.heads,
                key_heads: key.heads,
                queries: query.len,
                keys: key.len,
                key_width: key.width,
                value_width: value.width,
                interleaves_heads: self.interleaves_heads,
                scale: self.scale as f32,
                causal: self.causal,
            };
            let masks = mask.as_ref().map(|mask| move |head: usize| mask.of_head(head, query.len));
            let (inputs, output) =
                ([0, 1, 2].map(|at| cast_slice(inputs[at].values)), cast_slice_mut(outputs[0].values));
            return attention.run(cpu, inputs, masks.as_ref().map(|masks| masks as _), output);
        }
        let job = Job { attention: self, inputs, heads, mask };
        if !result.are_interleaved {
            return job.run(cpu, outputs[0].values);
        }
        let (mut matrices, Heads { heads, len, width, .. }) = (cpu.scratch(outputs[0].values.len())?, result);
        job.run(cpu, &mut matrices)?;
        for_rows(cpu, outputs[0].values, heads * width, 0, |index, line| {
            for (head, target) in line.chunks_exact_mut(width).enumerate() {
                target.copy_from_slice(row(
                    &matrices,
                    (index / len * heads + head) * len + index % len,
                    width,
                ));
            }
        });
        Ok(())
    }
}

impl Operator for Attention {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let (rank, [query, key, value]) = (inputs[0].len(), [0, 1, 2].map(|index| inputs[index]));
        let mismatch = || {
            failure!(
                "the query {}, key {} and value {} do not fit together",
                show(query),
                show(key),
                show(value)
            )
        };
        if rank < 2 || [key.len(), value.len()] != [rank; 2] || (self.interleaves_heads && rank != 4) {
            return Err(mismatch());
        }
        let ([queries, keys], batch) =
            ([query, key].map(|shape| self.heads(shape)), ..rank.saturating_sub(3));
        let fit =
            query[batch] == key[batch] && key[..rank - 1] == value[..rank - 1] && queries.width == keys.width;
        if !fit || !queries.heads.is_multiple_of(keys.heads) {
            return Err(mismatch());
        }
        if let Some(mask) = inputs.get(3) {
            let scores = self.scores(query, keys.len);
            let fits =
                mask.iter().rev().zip(scores.iter().rev()).all(|(own, needed)| own == needed || *own == 1);
            ensure!(
                fits && mask.len() <= rank,
                "the mask {} does not broadcast to the scores {}",
                show(mask),
                show(&scores)
            );
        }
        Ok(smallvec![query[..rank - 1].iter().chain(&value[rank - 1..]).copied().collect()])
    }
}
