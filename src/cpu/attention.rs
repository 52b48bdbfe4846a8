//! Attention for one tile of queries at a time.
//!
//! The queries lie across the lanes, and the keys down the rows. So keys and values need no packing, and the softmax
//! has no sums across a register.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::Cpu;
use super::gemm::tile::multiply_add;
use super::math::exp2_of_negative;
use super::simd::{LINE, Several, TILE_ROWS, Vector, dispatch, kernel, unrolled, with_tile};
use super::tasks::{Shared, parts, volume};
use super::transpose::transpose_block;
use crate::Result;

/// The extents of the arrays, which are `[batch, heads, length, width]` or, if `interleaves_heads`,
/// `[batch, length, heads, width]`. None is zero, and `key_heads` divides `heads`.
#[derive(Clone, Copy)]
pub struct Attention {
    pub batch: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub interleaves_heads: bool,
    pub scale: f32,
    /// Query `i` then sees only the keys up to `i` plus this.
    pub causal: Option<usize>,
}

/// What is added to the scores of one head. A stride is zero along an axis that repeats; that of the keys is else 1.
pub struct Mask<'a> {
    pub values: &'a [f32],
    pub query_stride: usize,
    pub key_stride: usize,
}

/// Gives the mask of a head, counted through the batch.
pub type Masks<'a> = dyn Fn(usize) -> Mask<'a> + Sync + 'a;

impl Attention {
    /// A query from which the mask hides every key gives zeros.
    pub fn run(
        &self,
        cpu: &Cpu,
        inputs: [&[f32]; 3],
        masks: Option<&Masks>,
        output: &mut [f32],
    ) -> Result<()> {
        let Self { batch, heads, key_heads, queries, keys, key_width, value_width, .. } = *self;
        let lengths = [inputs[0].len(), inputs[1].len(), inputs[2].len(), output.len()];
        let [asking, answering] = [volume([batch, heads, queries]), volume([batch, key_heads, keys])];
        let expected =
            [[asking, key_width], [answering, key_width], [answering, value_width], [asking, value_width]];
        assert!(lengths == expected.map(volume) && !lengths.contains(&0) && heads.is_multiple_of(key_heads));
        dispatch!(cpu, V => self.run_with::<V>(cpu, inputs, masks, Shared(output.as_mut_ptr())))
    }

    /// Floats to a head's first row, and from one row to the next.
    fn place(&self, head: usize, [heads, len, width]: [usize; 3]) -> (usize, usize) {
        if self.interleaves_heads {
            ((head / heads * len * heads + head % heads) * width, heads * width)
        } else {
            (head * len * width, width)
        }
    }

    fn run_with<V: Vector>(
        &self,
        cpu: &Cpu,
        [query, key, value]: [&[f32]; 3],
        masks: Option<&Masks>,
        output: Shared<*mut f32>,
    ) -> Result<()> {
        let Self { batch, heads, key_heads, queries, keys, key_width, value_width, .. } = *self;
        let (tiles, widths) = (queries.div_ceil(V::TILE_COLUMNS), key_width + value_width);
        let threads = cpu.threads_for(volume([batch, heads, queries, keys, widths]));
        let copied = if self.interleaves_heads { volume([keys, widths]) } else { 0 };
        let lines = [key_width.max(value_width), keys, if masks.is_some() { keys } else { 0 }];
        let [turned_len, scores_len, mask_len] = lines.map(|lines| volume([lines, V::TILE_COLUMNS]));
        let floats = [turned_len, scores_len, mask_len, copied].into_iter().fold(0, usize::saturating_add);
        cpu.for_each_in_workspace(threads, batch * heads * tiles, floats, &|task, workspace| {
            let (head, first) = (task / tiles, task % tiles * V::TILE_COLUMNS);
            let (asked, shared) = (first..queries.min(first + V::TILE_COLUMNS), head / (heads / key_heads));
            let is_stale = workspace.switch_to(shared);
            let (turned, rest) = workspace.floats.split_at_mut(turned_len);
            let (scores, rest) = rest.split_at_mut(scores_len);
            let (mask_room, copies) = rest.split_at_mut(mask_len);
            let (key_copy, value_copy) = copies.split_at_mut(copied / widths * key_width);
            let key = self.rows_of(key, shared, key_width, key_copy, is_stale);
            let value = self.rows_of(value, shared, value_width, value_copy, is_stale);
            let seen = self.causal.map_or(keys, |lookahead| keys.min(asked.end.saturating_add(lookahead)));
            let scores = &mut scores[..seen * V::TILE_COLUMNS];

            let (start, stride) = self.place(head, [heads, queries, key_width]);
            turn::<V>(&query[start + first * stride..], stride, [asked.len(), key_width], turned);
            let (vectors, scale) = (asked.len().div_ceil(V::LANES), [self.scale; 4 * LINE]);
            let scoring =
                Factor { values: key, rows: seen, depth: key_width, row_stride: key_width, term_stride: 1 };
            scoring.multiply::<V>(turned, vectors, &scale, scores);
            if let Some(masks) = masks {
                add_mask::<V>(&masks(head), asked.clone(), mask_room, scores);
            }
            if let Some(lookahead) = self.causal {
                let hidden = scores.chunks_exact_mut(V::TILE_COLUMNS).skip(first.saturating_add(lookahead));
                hidden.enumerate().for_each(|(earlier, line)| line[..earlier].fill(f32::NEG_INFINITY));
            }
            let shares = exponentiate::<V>(scores, vectors);
            let mixing = Factor {
                values: value,
                rows: value_width,
                depth: seen,
                row_stride: 1,
                term_stride: value_width,
            };
            mixing.multiply::<V>(scores, vectors, &shares, turned);

            let (start, stride) = self.place(head, [heads, queries, value_width]);
            // SAFETY: the lengths were checked, and each task writes its own queries of its own head.
            unsafe {
                let target = output.get().add(start + first * stride);
                transpose_block::<V>(
                    turned.as_ptr(),
                    V::TILE_COLUMNS,
                    target,
                    stride,
                    [value_width, asked.len()],
                );
            }
        })
    }

    /// The keys or the values of a head, side by side. Left between those of the others, they would share cache sets.
    fn rows_of<'a>(
        &self,
        all: &'a [f32],
        head: usize,
        width: usize,
        copy: &'a mut [f32],
        is_stale: bool,
    ) -> &'a [f32] {
        let (start, stride) = self.place(head, [self.key_heads, self.keys, width]);
        if !self.interleaves_heads {
            return &all[start..][..self.keys * width];
        }
        if is_stale {
            let rows = copy.chunks_exact_mut(width).zip(all[start..].chunks(stride));
            rows.for_each(|(target, row)| target.copy_from_slice(&row[..width]));
        }
        copy
    }
}

/// Turns up to a tile's width of rows into lines, whose other lanes are zero.
fn turn<V: Vector>(rows: &[f32], stride: usize, size @ [count, width]: [usize; 2], lines: &mut [f32]) {
    assert!(count <= V::TILE_COLUMNS && rows.len() >= (count - 1) * stride + width);
    let lines = &mut lines[..width * V::TILE_COLUMNS];
    if count < V::TILE_COLUMNS {
        lines.fill(0.0);
    }
    // SAFETY: both blocks were checked above.
    unsafe { transpose_block::<V>(rows.as_ptr(), stride, lines.as_mut_ptr(), V::TILE_COLUMNS, size) };
}

fn add_mask<V: Vector>(mask: &Mask, queries: Range<usize>, room: &mut [f32], scores: &mut [f32]) {
    let Mask { values, query_stride, key_stride } = *mask;
    if query_stride > 0 {
        let keys = (scores.len() / V::TILE_COLUMNS - 1) * key_stride + 1;
        turn::<V>(&values[queries.start * query_stride..], query_stride, [queries.len(), keys], room);
    }
    kernel!(
        V,
        for (key, line) in scores.chunks_exact_mut(V::TILE_COLUMNS).enumerate() {
            for lane in (0..V::TILE_COLUMNS).step_by(V::LANES) {
                let term = match query_stride {
                    0 => V::splat(values[key * key_stride]),
                    _ => V::read(&room[key * key_stride * V::TILE_COLUMNS + lane..][..V::LANES]),
                };
                (V::read(&line[lane..]) + term).write(&mut line[lane..]);
            }
        }
    );
}

/// Replaces scores with the numerators of their softmax, and gives each query's factor that completes it.
fn exponentiate<V: Vector>(scores: &mut [f32], vectors: usize) -> [f32; 4 * LINE] {
    const TOGETHER: usize = 3;
    let (keys, start) = (scores.len() / V::TILE_COLUMNS, scores.as_mut_ptr());
    let mut shares = [0.0; 4 * LINE];
    assert!(vectors <= V::TILE_VECTORS);
    // SAFETY: only whole vectors of the lines are touched.
    kernel!(V, unsafe {
        for lane in (0..vectors * V::LANES).step_by(V::LANES) {
            let address = |key: usize| start.add(key * V::TILE_COLUMNS + lane);
            // A line that is not there holds the score of a hidden key.
            macro_rules! lines_from {
                ($first:expr) => {{
                    let mut lines = [V::splat(f32::NEG_INFINITY); TOGETHER];
                    for n in 0..TOGETHER {
                        if $first + n < keys {
                            lines[n] = V::load(address($first + n));
                        }
                    }
                    Several(lines)
                }};
            }
            let mut largest = Several::<V, TOGETHER>::splat(f32::MIN);
            for first in (0..keys).step_by(TOGETHER) {
                largest = lines_from!(first).max(largest);
            }
            let Several([a, b, c]) = largest;
            let (shift, mut totals) = (Several([a.max(b).max(c); TOGETHER]), Several::<V, TOGETHER>::zero());
            for first in (0..keys).step_by(TOGETHER) {
                let weights = exp2_of_negative((lines_from!(first) - shift) * Several::splat(LOG2_E));
                totals = totals + weights;
                for n in 0..TOGETHER {
                    if first + n < keys {
                        weights.0[n].store(address(first + n));
                    }
                }
            }
            // Unless all keys are hidden, the best has a weight of one.
            let total = totals.0[0] + totals.0[1] + totals.0[2];
            total.if_below(V::splat(0.5), V::zero(), V::splat(1.0) / total).write(&mut shares[lane..]);
        }
        shares
    })
}

/// The left side of a product: the keys, or the transpose of the values.
struct Factor<'a> {
    values: &'a [f32],
    rows: usize,
    depth: usize,
    row_stride: usize,
    term_stride: usize,
}

impl Factor<'_> {
    /// `right` and `product` have a tile's width, of which `vectors` are in use. Each column is then scaled.
    #[inline(always)]
    fn multiply<V: Vector>(
        &self,
        right: &[f32],
        vectors: usize,
        scales: &[f32; 4 * LINE],
        product: &mut [f32],
    ) {
        assert!(self.values.len() > (self.rows - 1) * self.row_stride + (self.depth - 1) * self.term_stride);
        assert!(right.len() >= self.depth * V::TILE_COLUMNS && product.len() >= self.rows * V::TILE_COLUMNS);
        for rows in parts(self.rows, self.rows.div_ceil(TILE_ROWS)) {
            let target = product[rows.start * V::TILE_COLUMNS..].as_mut_ptr();
            // SAFETY: the three lengths were checked above.
            unsafe {
                with_tile!(tile::<V>[rows.len(), vectors](self, rows.start, right.as_ptr(), scales, target))
            };
        }
    }
}

/// # Safety
/// `left` has `R` rows from `first` on, `right` a line for each of its terms, and `target` one for each row.
unsafe fn tile<V: Vector, const R: usize, const N: usize>(
    left: &Factor,
    first: usize,
    mut right: *const f32,
    scales: &[f32; 4 * LINE],
    target: *mut f32,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let (mut rows, mut sums, mut at) = ([left.values.as_ptr(); R], [[V::zero(); N]; R], 0);
        for r in 0..R {
            rows[r] = rows[r].add((first + r) * left.row_stride);
        }
        for _ in 0..left.depth / 2 {
            unrolled!(for step in [0, 1] {
                multiply_add(&mut sums, &rows, at, right.add(step * V::TILE_COLUMNS), LINE);
                at += left.term_stride;
            });
            right = right.add(2 * V::TILE_COLUMNS);
        }
        if left.depth % 2 == 1 {
            multiply_add(&mut sums, &rows, at, right, LINE);
        }
        for n in 0..N {
            let scale = V::read(&scales[n * V::LANES..]);
            for r in 0..R {
                (sums[r][n] * scale).store(target.add(r * V::TILE_COLUMNS + n * V::LANES));
            }
        }
    });
}
