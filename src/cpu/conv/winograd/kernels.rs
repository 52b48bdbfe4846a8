//! The four steps of Winograd convolution, on one tile or one strip of tiles.

use super::points::{MAX_POINTS, Points};

use crate::cpu::gemm::tile::multiply_add;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, kernel, prefetch, prefetch_for_later, unrolled};
use crate::cpu::tasks::runs;

/// Input channels whose filters are transformed at once, at most.
pub(super) const CHUNK_CHANNELS: usize = 64;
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
    /// Floats to the next tap, to the next sixteen channels, and to the next panel.
    pub tap_stride: usize,
    pub run_stride: usize,
    pub panel_stride: usize,
    pub depth: usize,
    pub vectors: usize,
}

/// Floats between the panels, and between the points, of transformed filters.
pub(super) const FILTER_PANEL: usize = CHUNK_CHANNELS * LINE;
pub(super) const fn filter_stride<V: Vector>() -> usize {
    (CHUNK_CHANNELS * V::TILE_COLUMNS) | LINE
}

/// Transforms the filters for the `P` points of one `column`. Each point gets panels like the packed ones.
///
/// # Safety
/// `filters` is readable and no deeper than a chunk, and `target` has room for `P` points.
pub(super) unsafe fn transform_filters<V: Vector, const P: usize>(
    filters: &Filters,
    column: usize,
    target: *mut f32,
) {
    let Filters { start, tap_stride, run_stride, panel_stride, depth, vectors } = *filters;
    macro_rules! each_line {
        ($tap_stride:expr, |$row:ident| $value:expr) => {
            for panel in 0..(vectors * V::LANES).div_ceil(LINE) {
                let mut target = target.add(panel * FILTER_PANEL);
                for (index, run) in runs(depth, LINE).enumerate() {
                    let source = start.add(panel * panel_stride + index * run_stride);
                    for line in 0..run.len() {
                        let mut values = [[V::zero(); P]; 2];
                        for half in 0..LINE / V::LANES {
                            let mut taps = [V::zero(); 3];
                            for y in 0..3 {
                                let $row = source.add(3 * y * $tap_stride + line * LINE + half * V::LANES);
                                taps[y] = $value;
                            }
                            values[half] = Points::filter(taps);
                        }
                        for point in 0..P {
                            for half in 0..LINE / V::LANES {
                                values[half][point]
                                    .store(target.add(point * filter_stride::<V>() + half * V::LANES));
                            }
                        }
                        target = target.add(LINE);
                    }
                }
                for point in (0..P).filter(|_| !depth.is_multiple_of(DEPTH_STEP)) {
                    target
                        .add(point * filter_stride::<V>())
                        .write_bytes(0, (DEPTH_STEP - depth % DEPTH_STEP) * LINE);
                }
            }
        };
    }
    macro_rules! evaluate_at {
        ($point:ident, $tap_stride:expr) => {
            each_line!($tap_stride, |row| {
                let upper = V::load(row.add(2 * $tap_stride)).mul_add($point, V::load(row.add($tap_stride)));
                upper.mul_add($point, V::load(row))
            })
        };
    }
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        match Points::<P>::at(column).map(V::splat) {
            // A constant stride keeps the nine addresses in one register.
            Some(point) if column > 0 && tap_stride == LINE * LINE => evaluate_at!(point, LINE * LINE),
            Some(point) if column > 0 => evaluate_at!(point, tap_stride),
            end => {
                let tap = if end.is_some() { 0 } else { 2 * tap_stride };
                each_line!(tap_stride, |row| V::load(row.add(tap)));
            }
        }
    });
}

/// The products of some strips of equal size with one tile of filters, at the points of one column.
pub(super) struct Column {
    pub points: usize,
    pub strips: usize,
    pub depth: usize,
    pub inputs: *const f32,
    /// Floats between the inputs' strips, and between their points.
    pub strip_stride: usize,
    pub input_stride: usize,
    pub filters: *const f32,
    /// `TILE_COLUMNS` floats for each tile.
    pub products: *mut f32,
    pub product_stride: usize,
    pub resume: bool,
    /// Packed weights to fetch meanwhile: where, their panel stride, and the floats to move on by.
    pub upcoming: *const f32,
    pub upcoming_stride: usize,
    pub upcoming_step: usize,
}

/// Leaves `column` at the strips that follow.
///
/// # Safety
/// `column` describes strips of `R` tiles and `N` vectors of filters, and its depth is padded.
pub(super) unsafe fn multiply<V: Vector, const R: usize, const N: usize>(column: &mut Column) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let Column { depth, mut upcoming, upcoming_stride, upcoming_step, .. } = *column;
        for point in 0..column.points {
            for strip in 0..column.strips {
                let products =
                    column.products.add(point * column.product_stride + strip * TILE_ROWS * V::TILE_COLUMNS);
                let mut inputs = column.inputs.add(point * column.input_stride + strip * column.strip_stride);
                let mut filters = column.filters.add(point * filter_stride::<V>());
                let mut ahead = if strip + 1 < column.strips {
                    inputs.add(column.strip_stride)
                } else {
                    column.inputs.wrapping_add((point + 1) * column.input_stride)
                };
                for line in 0..R * V::TILE_COLUMNS / LINE {
                    prefetch(products.add(line * LINE));
                }
                let mut sums = [[V::zero(); N]; R];
                let mut jump = DEPTH_STEP;
                for _ in 0..depth / DEPTH_STEP {
                    let mut rows = [inputs; R];
                    for r in 0..R {
                        rows[r] = inputs.add(r * LINE);
                    }
                    unrolled!(for step in [0, 1, 2, 3, 4, 5, 6, 7] {
                        multiply_add(&mut sums, &rows, step, filters.add(step * LINE), FILTER_PANEL);
                        if step.is_multiple_of(3) {
                            prefetch(ahead.wrapping_add(step / 3 * LINE));
                        }
                        if step % 4 == 1 {
                            for panel in 0..(N * V::LANES).div_ceil(LINE) {
                                prefetch_for_later(upcoming.wrapping_add(panel * upcoming_stride));
                            }
                            upcoming = upcoming.wrapping_add(upcoming_step);
                        }
                    });
                    (inputs, jump) = (inputs.wrapping_add(jump), STRIP_LINES - jump);
                    (filters, ahead) = (filters.add(DEPTH_STEP * LINE), ahead.wrapping_add(STRIP_LINES / 2));
                }
                if column.resume {
                    for r in 0..R {
                        for n in 0..N {
                            sums[r][n] =
                                sums[r][n] + V::load(products.add(r * V::TILE_COLUMNS + n * V::LANES));
                        }
                    }
                }
                for r in 0..R {
                    for n in 0..N {
                        sums[r][n].store(products.add(r * V::TILE_COLUMNS + n * V::LANES));
                    }
                }
            }
        }
        column.upcoming = upcoming;
        column.inputs = column.inputs.add(column.strips * column.strip_stride);
        column.products = column.products.add(column.strips * TILE_ROWS * V::TILE_COLUMNS);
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
