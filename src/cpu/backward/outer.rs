//! Sums of outer products, whose factors have been gathered in cache.

use crate::cpu::simd::{TILE_ROWS, Vector, kernel, unrolled, with_tile};
use crate::cpu::tasks::{parts, runs};

/// The layout of the factors. The left is `[term][row]`, and the right `[band of a tile's columns][term][column]`.
#[derive(Clone, Copy)]
pub(super) struct Outer {
    pub rows: usize,
    pub columns: usize,
    /// The terms that there is room for.
    pub depth: usize,
    pub left_stride: usize,
    pub sums_stride: usize,
}

impl Outer {
    /// Where a term's vector that starts at `column` lies in the right factor.
    #[inline(always)]
    pub fn right_offset<V: Vector>(&self, term: usize, column: usize) -> usize {
        (column / V::TILE_COLUMNS * self.depth + term) * V::TILE_COLUMNS + column % V::TILE_COLUMNS
    }

    pub fn right_len<V: Vector>(&self) -> usize {
        self.columns.next_multiple_of(V::TILE_COLUMNS) * self.depth
    }

    /// Adds the products of the first `terms` terms to `sums`, or with `is_first` replaces them.
    pub fn add<V: Vector>(
        &self,
        left: &[f32],
        right: &[f32],
        terms: usize,
        is_first: bool,
        sums: &mut [f32],
    ) {
        assert!(terms <= self.depth && self.rows <= self.left_stride);
        assert!(self.columns.next_multiple_of(V::LANES) <= self.sums_stride);
        assert!(left.len() >= terms * self.left_stride && right.len() >= self.right_len::<V>());
        assert!(sums.len() >= self.rows * self.sums_stride);
        for rows in parts(self.rows, self.rows.div_ceil(TILE_ROWS)) {
            for columns in runs(self.columns, V::TILE_COLUMNS) {
                let (left, right) =
                    (left[rows.start..].as_ptr(), right[columns.start * self.depth..].as_ptr());
                let sums = sums[rows.start * self.sums_stride + columns.start..].as_mut_ptr();
                let vectors = columns.len().div_ceil(V::LANES);
                // SAFETY: the lengths were checked above.
                unsafe {
                    with_tile!(add_tile::<V>[rows.len(), vectors](self, left, right, terms, is_first, sums))
                };
            }
        }
    }
}

/// # Safety
/// The pointers are at a tile of `R` rows and `N` vectors in arrays of that layout.
unsafe fn add_tile<V: Vector, const R: usize, const N: usize>(
    layout: &Outer,
    mut left: *const f32,
    mut right: *const f32,
    terms: usize,
    is_first: bool,
    sums: *mut f32,
) {
    let Outer { left_stride, sums_stride, .. } = *layout;
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        // Starting from zero each time also keeps the rounding error of a long sum small.
        let mut tile = [[V::zero(); N]; R];
        macro_rules! add_term {
            () => {
                let mut line = [V::zero(); N];
                for n in 0..N {
                    line[n] = V::load(right.add(n * V::LANES));
                }
                for r in 0..R {
                    let value = V::splat(*left.add(r));
                    for n in 0..N {
                        tile[r][n] = value.mul_add(line[n], tile[r][n]).pinned();
                    }
                }
                (left, right) = (left.wrapping_add(left_stride), right.wrapping_add(V::TILE_COLUMNS));
            };
        }
        for _ in 0..terms / 4 {
            unrolled!(for _step in [0, 1, 2, 3] {
                add_term!();
            });
        }
        for _ in 0..terms % 4 {
            add_term!();
        }
        for r in 0..R {
            for n in 0..N {
                let place = sums.add(r * sums_stride + n * V::LANES);
                (if is_first { tile[r][n] } else { tile[r][n] + V::load(place) }).store(place);
            }
        }
    });
}
