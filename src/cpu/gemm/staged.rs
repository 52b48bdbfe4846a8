//! The products inside Winograd's and Strassen's methods, whose operands have just been formed in cache.
//!
//! Rows go in strips, as equal as they can be and no taller than a tile. The layouts are
//! - left: `[product][strip][line of the depth][row][LINE]`
//! - right: `[product][depth][TILE_COLUMNS]`
//! - sums: `[product][strip][row][TILE_COLUMNS]`

use std::ops::Range;

use super::tile::{Upcoming, multiply_add};
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, kernel, prefetch, unrolled, with_tile};
use crate::cpu::tail::{Place, Sink};
use crate::cpu::tasks::parts;

/// Floats that sixteen terms of a strip take.
const STRIP_LINES: usize = TILE_ROWS * LINE;
/// The depth is a multiple of this.
pub(in crate::cpu) const DEPTH_STEP: usize = 8;

pub(in crate::cpu) fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    parts(rows, rows.div_ceil(TILE_ROWS))
}

/// Floats from a left row's first term to another.
#[inline(always)]
pub(in crate::cpu) fn term_offset(term: usize) -> usize {
    term / LINE * STRIP_LINES + term % LINE
}

pub(in crate::cpu) struct Staged<'a> {
    pub products: usize,
    pub depth: usize,
    pub left: *const f32,
    /// Floats between the left side's products, and between its strips.
    pub left_stride: usize,
    pub strip_stride: usize,
    pub right: *const f32,
    pub right_stride: usize,
    /// The products from this one on have the same right side.
    pub last_right: usize,
    pub sums: *mut f32,
    pub sums_stride: usize,
    /// Whether to add to what the sums hold.
    pub resume: bool,
    pub upcoming: Upcoming,
    /// Rows of an output to fetch, one for each row of the product.
    pub destination: Option<(&'a Sink<'a>, Place)>,
}

impl Staged<'_> {
    /// Moves `upcoming` on, and leaves the other addresses after the last strip.
    ///
    /// # Safety
    /// The three arrays hold `rows` rows and `vectors` vectors of columns, and the sums are this thread's.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&mut self, rows: usize, vectors: usize) {
        let strips = rows.div_ceil(TILE_ROWS);
        let (height, taller) = (rows / strips, rows % strips);
        for (height, strips) in [(height + 1, taller), (height, strips - taller)] {
            if strips > 0 {
                // SAFETY: the caller's contract.
                unsafe { with_tile!(multiply::<V>[height, vectors](self, strips)) };
            }
        }
    }
}

/// # Safety
/// `staged` starts with `strips` strips of `R` rows, and has `N` vectors of columns.
unsafe fn multiply<V: Vector, const R: usize, const N: usize>(staged: &mut Staged, strips: usize) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let mut upcoming = staged.upcoming;
        for product in 0..staged.products {
            for strip in 0..strips {
                let target =
                    staged.sums.add(product * staged.sums_stride + strip * TILE_ROWS * V::TILE_COLUMNS);
                let mut left = staged.left.add(product * staged.left_stride + strip * staged.strip_stride);
                let mut right = staged.right.add(product.min(staged.last_right) * staged.right_stride);
                let mut ahead = if strip + 1 < strips || staged.products == 1 {
                    left.wrapping_add(staged.strip_stride.min(4 * STRIP_LINES))
                } else {
                    staged.left.wrapping_add((product + 1) * staged.left_stride)
                };
                for line in 0..R * V::TILE_COLUMNS / LINE {
                    prefetch(target.add(line * LINE));
                }
                if let Some((sink, place)) = &mut staged.destination {
                    sink.prefetch(Place { width: V::TILE_COLUMNS, ..*place }, R);
                    place.offset += R * place.stride;
                }
                let mut sums = [[V::zero(); N]; R];
                let mut jump = DEPTH_STEP;
                for _ in 0..staged.depth / DEPTH_STEP {
                    let mut rows = [left; R];
                    for r in 0..R {
                        rows[r] = left.add(r * LINE);
                    }
                    unrolled!(for step in [0, 1, 2, 3, 4, 5, 6, 7] {
                        multiply_add(&mut sums, &rows, step, right.add(step * V::TILE_COLUMNS), LINE);
                        if step.is_multiple_of(3) {
                            prefetch(ahead.wrapping_add(step / 3 * LINE));
                        }
                        if step % 4 == 1 {
                            upcoming.fetch::<V, N>();
                        }
                    });
                    (left, jump) = (left.wrapping_add(jump), STRIP_LINES - jump);
                    right = right.add(DEPTH_STEP * V::TILE_COLUMNS);
                    ahead = ahead.wrapping_add(STRIP_LINES / 2);
                }
                if staged.resume {
                    for r in 0..R {
                        for n in 0..N {
                            sums[r][n] = sums[r][n] + V::load(target.add(r * V::TILE_COLUMNS + n * V::LANES));
                        }
                    }
                }
                for r in 0..R {
                    for n in 0..N {
                        sums[r][n].store(target.add(r * V::TILE_COLUMNS + n * V::LANES));
                    }
                }
            }
        }
        staged.upcoming = upcoming;
        staged.left = staged.left.add(strips * staged.strip_stride);
        staged.sums = staged.sums.add(strips * TILE_ROWS * V::TILE_COLUMNS);
    });
}
