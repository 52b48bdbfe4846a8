//! The register tile at the heart of matrix products and direct convolution.

use super::panels::vector_offset;
use crate::cpu::simd::{LINE, Vector, kernel, prefetch_for_later, unrolled, with_tile};
use crate::cpu::tail::{Clamp, Place, Sink, Sums};

/// Adds the product of one value from each row and one line of weights to `sums`.
///
/// # Safety
/// Each row has a value at `at`, and `weights` is a line of a panel with `N` vectors of columns from there
/// on.
#[inline(always)]
pub(in crate::cpu) unsafe fn multiply_add<V: Vector, const R: usize, const N: usize>(
    sums: &mut Sums<V, R, N>,
    rows: &[*const f32; R],
    at: usize,
    weights: *const f32,
    panel_stride: usize,
) {
    // SAFETY: the caller's contract.
    unsafe {
        let mut line = [V::zero(); N];
        for n in 0..N {
            line[n] = V::load(weights.add(vector_offset::<V>(n, panel_stride)));
        }
        for r in 0..R {
            let value = V::splat(*rows[r].add(at));
            for n in 0..N {
                sums[r][n] = value.mul_add(line[n], sums[r][n]).pinned();
            }
        }
    }
}

/// Memory to fetch while the multipliers are busy.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Upcoming {
    pub next: *const f32,
    pub panel_stride: usize,
    /// Floats to move on by.
    pub step: usize,
}

impl Upcoming {
    /// Asks for a line in each panel of a tile of `N` vectors, and moves on. Tiles call it after every four terms.
    #[inline(always)]
    pub fn fetch<V: Vector, const N: usize>(&mut self) {
        for panel in 0..(N * V::LANES).div_ceil(LINE) {
            prefetch_for_later(self.next.wrapping_add(panel * self.panel_stride));
        }
        self.next = self.next.wrapping_add(self.step);
    }
}

/// Calls [`multiply_add`] `$count` times, moving `$at` and `$weights` on, and runs a block after every four.
macro_rules! add_terms {
    ($sums:ident, $rows:ident, $at:ident, $weights:ident, $stride:ident, $count:expr, $meanwhile:block) => {
        for _ in 0..$count / 4 {
            unrolled!(for step in [0, 1, 2, 3] {
                multiply_add(&mut $sums, &$rows, $at + step, $weights.add(step * LINE), $stride);
            });
            $meanwhile($at, $weights) = ($at + 4, $weights.add(4 * LINE));
        }
        for _ in 0..$count % 4 {
            multiply_add(&mut $sums, &$rows, $at, $weights, $stride);
            ($at, $weights) = ($at + 1, $weights.add(LINE));
        }
    };
}

/// A row of tiles, over part of the depth. Each row of the left-hand side is a series of equal segments,
/// such as the pixels under a window.
pub(super) struct Strip<'a> {
    /// The address of each row's first segment.
    pub table: *const *const f32,
    /// Entries from one segment's addresses to the next's. Zero if `segment_stride` finds them.
    pub table_stride: usize,
    /// Floats to add to every address, and then again for each further segment.
    pub offset: usize,
    pub segment_stride: usize,
    pub segments: usize,
    pub segment_len: usize,
    pub weights: *const f32,
    pub panel_stride: usize,
    /// Weights that will be needed later, and the floats to move on by after every four steps.
    pub upcoming: *const f32,
    pub upcoming_step: usize,
    /// The next strip's rows, if they have to be fetched, and how many lines of them each tile fetches.
    pub next_rows: &'a [*const f32],
    pub next_lines: usize,
    pub sink: &'a Sink<'a>,
    /// Whether the output holds sums to go on from, and whether these are the last terms.
    pub resume: bool,
    pub finish: bool,
}

impl Strip<'_> {
    /// Computes `rows` rows of the columns at `place`. `short` asks for the lean kernel, and is its tail.
    ///
    /// # Safety
    /// The strip describes that many readable rows, at most a tile's, and weights for those columns. No other
    /// thread uses the place.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self, rows: usize, place: Place, short: Option<Clamp>) {
        let (whole, rest) = (place.width / V::TILE_COLUMNS, place.width % V::TILE_COLUMNS);
        for (column, width, count) in [(0, V::TILE_COLUMNS, whole), (place.width - rest, rest, 1)] {
            let place =
                Place { offset: place.offset + column, channel: place.channel + column, width, ..place };
            let vectors = width.div_ceil(V::LANES);
            // SAFETY: the caller's contract.
            unsafe {
                match short.filter(|_| width.is_multiple_of(V::LANES)) {
                    _ if width * count == 0 => {}
                    Some(tail) => {
                        with_tile!(short_tiles::<V>[rows, vectors](self, tail, place, column, count))
                    }
                    None => with_tile!(tiles::<V>[rows, vectors](self, place, column, count)),
                }
            }
        }
    }
}

/// Like [`tiles`], for whole vectors of a whole product with few terms. It skips the bookkeeping,
/// which would take a quarter of the time.
///
/// # Safety
/// As for [`tiles`], and each row has one address.
unsafe fn short_tiles<V: Vector, const R: usize, const N: usize>(
    strip: &Strip,
    clamp: Clamp,
    place: Place,
    first: usize,
    count: usize,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let Strip { panel_stride, segments, segment_stride, segment_len, sink, .. } = *strip;
        let mut rows = *strip.table.cast::<[*const f32; R]>();
        for row in &mut rows {
            *row = row.add(strip.offset);
        }
        for column in (0..count).map(|tile| tile * N * V::LANES) {
            let mut sums: Sums<V, R, N> =
                sink.start(Place { channel: place.channel + column, width: N * V::LANES, ..place });
            let mut weights = strip.weights.add((first + column) / LINE * panel_stride);
            for segment in 0..segments {
                let mut at = segment * segment_stride;
                add_terms!(sums, rows, at, weights, panel_stride, segment_len, {});
            }
            for r in 0..R {
                for n in 0..N {
                    clamp.finish(sums[r][n], place.offset + r * place.stride + column + n * V::LANES);
                }
            }
        }
    });
}

/// Computes `count` tiles side by side, the first at `place`, starting `column` columns into the strip.
///
/// # Safety
/// The strip describes `R` readable rows and weights for all these columns, and the places are this thread's.
unsafe fn tiles<V: Vector, const R: usize, const N: usize>(
    strip: &Strip,
    mut place: Place,
    column: usize,
    count: usize,
) {
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        let Strip { panel_stride, upcoming_step, .. } = *strip;
        let mut panel = column / LINE * panel_stride;
        for tile in 0..count {
            let mut sums: Sums<V, R, N> =
                if strip.resume { strip.sink.resume(place) } else { strip.sink.start(place) };
            let below = Place { offset: place.offset + R * place.stride, width: N * V::LANES, ..place };
            strip.sink.prefetch(below, R);
            for row in strip.next_rows {
                for line in tile * strip.next_lines..(tile + 1) * strip.next_lines {
                    prefetch_for_later(row.wrapping_add(strip.offset + line * LINE));
                }
            }
            let mut weights = strip.weights.add(panel);
            let mut upcoming =
                Upcoming { next: strip.upcoming.wrapping_add(panel), panel_stride, step: upcoming_step };
            for segment in 0..strip.segments {
                let rows = *strip.table.add(segment * strip.table_stride).cast::<[*const f32; R]>();
                let mut at = strip.offset + segment * strip.segment_stride;
                add_terms!(sums, rows, at, weights, panel_stride, strip.segment_len, {
                    upcoming.fetch::<V, N>();
                });
            }
            if strip.finish {
                strip.sink.finish(sums, place)
            } else {
                strip.sink.store(sums, place)
            }
            panel += N * V::LANES / LINE * panel_stride;
            place.offset += N * V::LANES;
            place.channel += N * V::LANES;
        }
    });
}
