//! The signed sums of blocks that go into Strassen's seven products, and that come out of them.

use super::balance::Measure;
use crate::cpu::gemm::panels::vector_offset;
use crate::cpu::gemm::staged::term_offset;
use crate::cpu::simd::{LINE, Vector, kernel, prefetch};
use crate::cpu::tail::{Place, Sink, Sums};

pub(super) const PRODUCTS: usize = 7;

/// A block of a matrix, counted row by row, or one of the products; and its sign in a sum.
pub(super) type Term = (usize, f32);

#[inline(always)]
fn left_factors<V: Vector>([a11, a12, a21, a22]: [V; 4]) -> [V; PRODUCTS] {
    [a11 + a22, a21 + a22, a11, a22, a11 + a12, a21 - a11, a12 - a22]
}

pub(super) const RIGHT_FACTORS: [&[Term]; PRODUCTS] = [
    &[(0, 1.0), (3, 1.0)],
    &[(0, 1.0)],
    &[(1, 1.0), (3, -1.0)],
    &[(2, 1.0), (0, -1.0)],
    &[(3, 1.0)],
    &[(0, 1.0), (1, 1.0)],
    &[(2, 1.0), (3, 1.0)],
];

pub(super) const RESULTS: [&[Term]; 4] = [
    &[(0, 1.0), (3, 1.0), (4, -1.0), (6, 1.0)],
    &[(2, 1.0), (4, 1.0)],
    &[(1, 1.0), (3, 1.0)],
    &[(0, 1.0), (1, -1.0), (2, 1.0), (5, 1.0)],
];

/// Writes the row of each left factor that a pair of rows makes, and says whether the two may be added.
///
/// # Safety
/// Both rows have as many terms as there are `energies`, which are an even number of lines. `target` is a row's
/// place in a strip of the first product.
pub(super) unsafe fn form_left<V: Vector>(
    [rows, next_rows]: [[*const f32; 2]; 2],
    energies: &[f32],
    target: *mut f32,
    product_stride: usize,
) -> bool {
    let depth = energies.len() / 2;
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let mut measure = Measure::<V>::new();
        for line in (0..depth).step_by(LINE) {
            for block in 0..4 {
                prefetch(next_rows[block / 2].wrapping_add(2 * line + block % 2 * LINE));
            }
            for n in 0..LINE / V::LANES {
                let mut blocks = [V::zero(); 4];
                for block in 0..4 {
                    let at = block % 2 * depth + line + n * V::LANES;
                    blocks[block] = V::load(rows[block / 2].add(at));
                    measure.add(block / 2, blocks[block], V::load(energies.as_ptr().add(at)));
                }
                let factors = left_factors(blocks);
                for product in 0..PRODUCTS {
                    factors[product]
                        .store(target.add(product * product_stride + term_offset(line) + n * V::LANES));
                }
            }
        }
        measure.is_balanced()
    })
}

/// A block of packed weights, one tile wide, with the scale of each of its columns.
#[derive(Clone, Copy)]
pub(super) struct Scaled<'a> {
    pub weights: *const f32,
    pub scales: &'a [f32],
}

/// Writes the sum of `T` blocks.
///
/// # Safety
/// Each block has `depth` lines in each panel of a tile, and `target` has room for as many.
pub(super) unsafe fn form_right<V: Vector, const T: usize>(
    terms: &[Term],
    blocks: &[Scaled; 4],
    [depth, panel_stride]: [usize; 2],
    target: *mut f32,
) {
    kernel!(
        V,
        // A panel at a time, so that the scales stay in registers.
        for first in (0..V::TILE_VECTORS).step_by(LINE / V::LANES) {
            let (mut sources, mut scales) = ([std::ptr::null(); T], [[V::zero(); 4]; T]);
            for t in 0..T {
                let (block, sign) = (blocks[terms[t].0], V::splat(terms[t].1));
                sources[t] = block.weights.wrapping_add(vector_offset::<V>(first, panel_stride));
                for n in 0..LINE / V::LANES {
                    scales[t][n] = V::read(&block.scales[(first + n) * V::LANES..]) * sign;
                }
            }
            for line in 0..depth {
                for n in 0..LINE / V::LANES {
                    let at = line * LINE + n * V::LANES;
                    // SAFETY: the caller's contract.
                    unsafe {
                        let mut sum = V::load(sources[0].add(at)) * scales[0][n];
                        for t in 1..T {
                            sum = V::load(sources[t].add(at)).mul_add(scales[t][n], sum);
                        }
                        sum.store(target.add(line * V::TILE_COLUMNS + (first + n) * V::LANES));
                    }
                }
            }
        }
    );
}

/// One block of the result.
pub(super) struct Outcome<'a> {
    pub terms: &'a [Term],
    /// Floats from one product to the next.
    pub product_stride: usize,
    /// What undoes the scaling of its columns.
    pub sizes: &'a [f32],
    pub sink: &'a Sink<'a>,
    /// Whether the output holds sums to go on from, and whether these are the last terms.
    pub resume: bool,
    pub finish: bool,
}

/// # Safety
/// `products` is a strip of at least `R` rows in the first product. `place` is a whole tile of this thread's, with a
/// size for each column.
pub(super) unsafe fn write_tile<V: Vector, const R: usize, const N: usize>(
    outcome: &Outcome,
    products: *const f32,
    place: &Place,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let (sink, place) = (outcome.sink, Place { width: N * V::LANES, ..*place });
        let mut sums: Sums<V, R, N> = [[V::zero(); N]; R];
        for &(product, sign) in outcome.terms {
            let (source, sign) = (products.add(product * outcome.product_stride), V::splat(sign));
            for r in 0..R {
                for n in 0..N {
                    sums[r][n] =
                        V::load(source.add(r * V::TILE_COLUMNS + n * V::LANES)).mul_add(sign, sums[r][n]);
                }
            }
        }
        for r in 0..R {
            let row = Place { offset: place.offset + r * place.stride, ..place };
            let [start]: Sums<V, 1, N> = if outcome.resume { sink.resume(row) } else { sink.start(row) };
            for n in 0..N {
                sums[r][n] = sums[r][n].mul_add(V::load(outcome.sizes.as_ptr().add(n * V::LANES)), start[n]);
            }
        }
        if outcome.finish { sink.finish(sums, place) } else { sink.store(sums, place) }
    });
}
