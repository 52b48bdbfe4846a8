//! The three transforms of Winograd convolution.

use std::mem::MaybeUninit;

use super::method::{Filter, Line, MAX_SIDE, MAX_SPAN, MAX_TAPS, Method};
use crate::cpu::gemm::staged::{DEPTH_STEP, term_offset};
use crate::cpu::simd::{LINE, Vector, kernel, odd_lines, prefetch};
use crate::cpu::tail::{Place, Sink};
use crate::cpu::tasks::runs;

const DEEPEST_CHUNK: usize = 128;

/// Input channels whose filters are transformed at once, at most. Those of one point stay in the first-level cache.
pub(super) const fn chunk_channels<V: Vector>() -> usize {
    if V::TILE_COLUMNS > LINE { DEEPEST_CHUNK / 2 } else { DEEPEST_CHUNK }
}

/// The addresses of a tile's input pixels, row by row.
pub(super) type Patch = [[*const f32; MAX_SPAN]; MAX_SPAN];

/// Where a tile's outputs go.
pub(super) struct OutputTile<'a> {
    pub sink: &'a Sink<'a>,
    /// That of its first row.
    pub place: Place,
    pub row_stride: usize,
    /// The rows and the pixels in each that lie inside the output.
    pub size: [usize; 2],
}

/// Transforms `vectors` vectors of channels, from channel `first` of the patch on.
///
/// # Safety
/// Those channels are readable, and `target` is a tile's place in a strip at each point.
pub(super) unsafe fn transform_input<V: Vector, M: Method>(
    patch: &Patch,
    first: usize,
    vectors: usize,
    target: *mut f32,
    point_stride: usize,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let mut half_done = [[MaybeUninit::<V>::uninit(); MAX_SPAN]; MAX_SPAN];
        for channel in (0..vectors * V::LANES).step_by(V::LANES) {
            let mut target = target.add(term_offset(channel));
            for y in 0..M::SPAN {
                // Stores that miss the cache wait for each other, and prefetches do not.
                if channel.is_multiple_of(LINE) {
                    for x in 0..M::SPAN {
                        prefetch(target.add((y * M::SPAN + x) * point_stride));
                    }
                }
                if (channel + V::LANES).is_multiple_of(LINE) {
                    for x in 0..M::SPAN {
                        prefetch(patch[y][x].wrapping_add(first + channel + V::LANES));
                    }
                }
                let mut row = [V::zero(); MAX_SPAN];
                for x in 0..M::SPAN {
                    row[x] = V::load(patch[y][x].add(first + channel));
                }
                let row = M::input(&row);
                for x in 0..M::SPAN {
                    half_done[x][y].write(row[x]);
                }
            }
            for x in 0..M::SPAN {
                let column = M::input(&written::<V, M>(&half_done[x]));
                for y in 0..M::SPAN {
                    column[y].store(target);
                    target = target.wrapping_add(point_stride);
                }
            }
        }
    });
}

/// # Safety
/// The method's span of values has been written.
#[inline(always)]
unsafe fn written<V: Vector, M: Method>(values: &Line<MaybeUninit<V>>) -> Line<V> {
    let mut line = [V::zero(); MAX_SPAN];
    for at in 0..M::SPAN {
        // SAFETY: the caller's contract.
        line[at] = unsafe { values[at].assume_init() };
    }
    line
}

/// A chunk of packed weights: some input channels of one tile of output channels.
#[derive(Clone, Copy)]
pub(super) struct Filters {
    /// The start of each sixteen channels in the first panel.
    pub runs: [*const f32; DEEPEST_CHUNK / LINE],
    /// Floats to the next tap, and to the next panel.
    pub tap_stride: usize,
    pub panel_stride: usize,
    pub depth: usize,
    pub vectors: usize,
}

/// Floats between the points of transformed filters.
pub(super) const fn filter_stride<V: Vector>() -> usize {
    odd_lines(chunk_channels::<V>() * V::TILE_COLUMNS)
}

/// Transforms the filters for the points of one `column`.
///
/// # Safety
/// `filters` is readable and no deeper than a chunk, and `target` has room for the method's filters.
pub(super) unsafe fn transform_filters<V: Vector, M: Method>(
    filters: &Filters,
    column: usize,
    target: *mut f32,
) {
    let Filters { tap_stride, panel_stride, depth, vectors, .. } = *filters;
    macro_rules! each_line {
        ($tap_stride:expr, |$row:ident| $value:expr) => {
            for panel in 0..(vectors * V::LANES).div_ceil(LINE) {
                let mut target = target.add(panel * LINE);
                for (source, run) in filters.runs.iter().zip(runs(depth, LINE)) {
                    for line in 0..run.len() {
                        let source = source.add(panel * panel_stride + line * LINE);
                        let mut values = [[V::zero(); MAX_SPAN]; 4];
                        for part in 0..LINE / V::LANES {
                            let mut taps = [V::zero(); MAX_TAPS];
                            for y in 0..M::TILE.kernel {
                                let $row = source.add(M::TILE.kernel * y * $tap_stride + part * V::LANES);
                                taps[y] = $value;
                            }
                            values[part] = M::filter(&taps);
                        }
                        for point in 0..M::TILE.filters() {
                            for part in 0..LINE / V::LANES {
                                values[part][point]
                                    .store(target.add(point * filter_stride::<V>() + part * V::LANES));
                            }
                        }
                        target = target.add(V::TILE_COLUMNS);
                    }
                }
            }
        };
    }
    macro_rules! evaluate_at {
        ($point:ident, $tap_stride:expr) => {
            each_line!($tap_stride, |row| {
                let last = M::TILE.kernel - 1;
                let mut value = V::load(row.add(last * $tap_stride));
                for step in 1..=last / M::TILE.stride {
                    let tap = V::load(row.add((last - step * M::TILE.stride) * $tap_stride));
                    value = value.mul_add(V::splat($point), tap);
                }
                value
            })
        };
    }
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        // A constant stride keeps the addresses of all taps in one register.
        let usual_stride = const { M::TILE.stride * LINE * LINE };
        match M::filter_at(column) {
            Filter::At(point) if tap_stride == usual_stride => evaluate_at!(point, usual_stride),
            Filter::At(point) => evaluate_at!(point, tap_stride),
            Filter::Tap(tap) => each_line!(tap_stride, |row| V::load(row.add(tap * tap_stride))),
        }
        for point in (0..M::TILE.filters()).filter(|_| !depth.is_multiple_of(DEPTH_STEP)) {
            let padding = target.add(point * filter_stride::<V>() + depth * V::TILE_COLUMNS);
            padding.write_bytes(0, (DEPTH_STEP - depth % DEPTH_STEP) * V::TILE_COLUMNS);
        }
    });
}

/// # Safety
/// `products` has whole vectors for the tile's channels at each point, and the tile is this thread's.
pub(super) unsafe fn transform_output<V: Vector, M: Method>(
    products: *const f32,
    point_stride: usize,
    tile: &OutputTile,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let (sink, [rows, pixels], place) = (*tile.sink, tile.size, tile.place);
        for y in 0..rows {
            sink.prefetch(Place { offset: place.offset + y * tile.row_stride, ..place }, M::TILE.side);
        }
        let mut half_done = [[MaybeUninit::<V>::uninit(); MAX_SPAN]; MAX_SIDE];
        for channel in (0..place.width).step_by(V::LANES) {
            let mut source = products.add(channel);
            for x in 0..M::SPAN {
                let mut column = [V::zero(); MAX_SPAN];
                for y in 0..M::SPAN {
                    column[y] = V::load(source);
                    source = source.wrapping_add(point_stride);
                }
                let column = M::output(&column);
                for y in 0..M::TILE.side {
                    half_done[y][x].write(column[y]);
                }
            }
            for y in 0..rows.min(M::TILE.side) {
                let row = M::output(&written::<V, M>(&half_done[y]));
                let offset = place.offset + y * tile.row_stride + channel;
                let place =
                    Place { offset, channel: place.channel + channel, width: place.width - channel, ..place };
                sink.finish_vectors(&row[..M::TILE.side], place, pixels);
            }
        }
        for y in 0..rows {
            tile.sink.complete::<V>(Place { offset: place.offset + y * tile.row_stride, ..place }, pixels);
        }
    });
}
