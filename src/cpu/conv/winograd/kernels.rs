//! The four steps of Winograd convolution, on one tile or one strip of tiles.

use super::points::{MAX_POINTS, Points};
use crate::cpu::gemm::panels::vector_offset;
use crate::cpu::gemm::tile::multiply_add;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, kernel, prefetch, prefetch_for_later};

/// Floats that sixteen channels of a strip take at one point.
pub(super) const STRIP_LINES: usize = TILE_ROWS * LINE;
/// A product's depth is padded to a multiple of this.
pub(super) const DEPTH_STEP: usize = 8;

/// The addresses of a tile's input pixels, row by row.
pub(super) type Patch = [[*const f32; MAX_POINTS]; MAX_POINTS];
/// Outputs of a tile, with room for the widest ISA's columns.
#[repr(align(64))]
pub(super) struct OutputTile(pub [[[f32; 4 * LINE]; MAX_POINTS - 2]; MAX_POINTS - 2]);

/// Floats from a tile's first channel to its `channel`th in the transformed input.
#[inline(always)]
pub(super) fn channel_offset(channel: usize) -> usize {
    channel / LINE * STRIP_LINES + channel % LINE
}

/// Transforms `vectors` vectors of channels, from channel `first` of the patch on.
///
/// # Safety
/// Those channels are readable, and `target` is a tile's place in a strip at `P * P` points.
pub(super) unsafe fn transform_input<V: Vector, const P: usize>(
    patch: &Patch,
    first: usize,
    vectors: usize,
    target: *mut f32,
    point_stride: usize,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let mut half_done = [[V::zero(); P]; P];
        for channel in (0..vectors * V::LANES).step_by(V::LANES) {
            for y in 0..P {
                let mut row = [V::zero(); P];
                for x in 0..P {
                    row[x] = V::load(patch[y][x].add(first + channel));
                }
                let row = Points::input(&row);
                for x in 0..P {
                    half_done[x][y] = row[x];
                }
            }
            let mut target = target.add(channel_offset(channel));
            for column in &half_done {
                for value in Points::input(column) {
                    value.store(target);
                    target = target.wrapping_add(point_stride);
                }
            }
        }
    });
}

/// A chunk of packed 3x3 weights: some input channels of one tile of output channels.
#[derive(Clone, Copy)]
pub(super) struct Filters {
    pub start: *const f32,
    pub tap_stride: usize,
    pub panel_stride: usize,
    pub depth: usize,
    pub vectors: usize,
}

/// Transforms the filters for the `P` points of one `column`. Each point gets panels like the packed ones.
///
/// # Safety
/// `filters` is readable, and `target` has room for `P` points of such panels, with the depth padded.
pub(super) unsafe fn transform_filters<V: Vector, const P: usize>(
    filters: &Filters,
    column: usize,
    target: *mut f32,
    panel_stride: usize,
    point_stride: usize,
) {
    let Filters { tap_stride, depth, .. } = *filters;
    macro_rules! each_line {
        (|$row:ident| $value:expr) => {
            for panel in 0..(filters.vectors * V::LANES).div_ceil(LINE) {
                let (source, target) =
                    (filters.start.add(panel * filters.panel_stride), target.add(panel * panel_stride));
                for at in (0..depth * LINE).step_by(V::LANES) {
                    let mut taps = [V::zero(); 3];
                    for y in 0..3 {
                        let $row = source.add(3 * y * tap_stride + at);
                        taps[y] = $value;
                    }
                    let values = Points::<P>::filter(taps);
                    for point in 0..P {
                        values[point].store(target.add(point * point_stride + at));
                    }
                }
                for at in (depth * LINE..depth.next_multiple_of(DEPTH_STEP) * LINE).step_by(V::LANES) {
                    for point in 0..P {
                        V::zero().store(target.add(point * point_stride + at));
                    }
                }
            }
        };
    }
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        match Points::<P>::at(column) {
            Some(point) if column > 0 => {
                let point = V::splat(point);
                each_line!(|row| V::load(row.add(2 * tap_stride))
                    .mul_add(point, V::load(row.add(tap_stride)))
                    .mul_add(point, V::load(row)));
            }
            end => {
                let tap = if end.is_some() { 0 } else { 2 * tap_stride };
                each_line!(|row| V::load(row.add(tap)));
            }
        }
    });
}

/// The product of one strip and one tile of filters at one point.
pub(super) struct StripProduct {
    pub inputs: *const f32,
    pub filters: *const f32,
    pub panel_stride: usize,
    pub depth: usize,
    /// `TILE_COLUMNS` floats for each tile.
    pub products: *mut f32,
    pub resume: bool,
    /// Packed weights to fetch meanwhile: where, their panel stride, and the floats to move on by.
    pub upcoming: *const f32,
    pub upcoming_stride: usize,
    pub upcoming_step: usize,
}

/// # Safety
/// `strip` describes `R` tiles and `N` vectors of filters, with a depth that is a multiple of [`DEPTH_STEP`].
pub(super) unsafe fn multiply<V: Vector, const R: usize, const N: usize>(strip: &StripProduct) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        for line in (0..R * V::TILE_COLUMNS).step_by(LINE) {
            prefetch(strip.products.add(line));
        }
        let mut sums = [[V::zero(); N]; R];
        let (mut filters, mut upcoming) = (strip.filters, strip.upcoming);
        for half in 0..strip.depth / DEPTH_STEP {
            let mut rows = [strip.inputs.add(channel_offset(half * DEPTH_STEP)); R];
            for r in 0..R {
                rows[r] = rows[r].add(r * LINE);
            }
            let ahead = strip.inputs.wrapping_add(half * STRIP_LINES / 2 + 4 * STRIP_LINES);
            for quarter in 0..2 {
                for step in 4 * quarter..4 * quarter + 4 {
                    multiply_add(&mut sums, &rows, step, filters.add(step * LINE), strip.panel_stride);
                }
                for line in 2 * quarter..2 + quarter {
                    prefetch(ahead.wrapping_add(line * LINE));
                }
                for n in (0..N).step_by(LINE / V::LANES) {
                    prefetch_for_later(upcoming.wrapping_add(vector_offset::<V>(n, strip.upcoming_stride)));
                }
                upcoming = upcoming.wrapping_add(strip.upcoming_step);
            }
            filters = filters.add(DEPTH_STEP * LINE);
        }
        let products = strip.products;
        if strip.resume {
            for r in 0..R {
                for n in 0..N {
                    sums[r][n] = sums[r][n] + V::load(products.add(r * V::TILE_COLUMNS + n * V::LANES));
                }
            }
        }
        for r in 0..R {
            for n in 0..N {
                sums[r][n].store(products.add(r * V::TILE_COLUMNS + n * V::LANES));
            }
        }
    });
}

/// # Safety
/// `products` has `vectors` vectors, no more than fit the tile, at each of `P * P` points.
pub(super) unsafe fn transform_output<V: Vector, const P: usize>(
    products: *const f32,
    point_stride: usize,
    vectors: usize,
    tile: &mut OutputTile,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let mut half_done = [[V::zero(); P]; P];
        for channel in (0..vectors * V::LANES).step_by(V::LANES) {
            let mut source = products.add(channel);
            for x in 0..P {
                let mut column = [V::zero(); P];
                for value in &mut column {
                    *value = V::load(source);
                    source = source.wrapping_add(point_stride);
                }
                let column = Points::output(&column);
                for y in 0..P - 2 {
                    half_done[y][x] = column[y];
                }
            }
            for y in 0..P - 2 {
                let row = Points::output(&half_done[y]);
                for x in 0..P - 2 {
                    row[x].store(tile.0[y][x].as_mut_ptr().add(channel));
                }
            }
        }
    });
}
