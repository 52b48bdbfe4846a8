//! Exact products on AVX2, which can only multiply bytes in pairs, to sums of 16 bits that saturate.
//!
//! Widening each such sum takes a second multiplication, and so half the speed. But by the Cauchy-Schwarz inequality
//! a sum of products is at most the length of the data times that of the weights, and a network's values are mostly
//! far smaller than their range. So both factors are measured, chunk by chunk, and sums stay in 16 bits for as long a
//! run as the lengths prove safe. A chunk for which they prove nothing is multiplied in 32 bits.
//!
//! Data that lies around a high zero point is short only once that centre is taken off. Its sums differ from those of
//! the bytes by the weights' product with the centre, which is subtracted modulo 2^16.

use std::arch::asm;
use std::arch::x86_64::*;
use std::array::from_fn;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::cast;

use super::kernel::{
    CHUNK, COLUMNS, Kernel, Lanes, Magnitudes, PANEL, QUAD, ROWS, Sums, Surveys, Tile, UNIT, with_rows,
};
use crate::cpu::simd::{prefetch_for_later, unrolled};

pub(super) static AVX2: Kernel = Kernel {
    name: "Avx2",
    is_available: || is_x86_feature_detected!("avx2"),
    takes_signed_data: false,
    multiply,
    surveys: Some(Surveys { limits, peaks, origins }),
    is_proven: OnceLock::new(),
};

const UNITS: usize = CHUNK / UNIT;
const LARGEST: u32 = i16::MAX as u32;

/// The runs of a chunk, the longest first: their units, and where their two lanes' [`Magnitudes`] lie.
const RUNS: [(Range<usize>, usize); 7] =
    [(0..4, 6), (0..2, 2), (2..4, 3), (0..1, 0), (1..2, 4), (2..3, 1), (3..4, 5)];
/// Where the highest byte lies.
const HIGHEST: usize = 7;
/// A squared length fits in 16 bits without so many of its own.
const DROPPED_BITS: i32 = 5;

/// For each set of magnitudes that are within their limits and each unit: how many units from it on are a safe run.
static SAFE_RUNS: [[u8; UNITS]; 256] = {
    let (mut safe, mut within) = ([[0; UNITS]; 256], 1 << HIGHEST);
    while within < safe.len() {
        let mut index = 0;
        while index < RUNS.len() {
            let (ref units, place) = RUNS[index];
            if within >> place & 1 == 1 && safe[within][units.start] == 0 {
                safe[within][units.start] = (units.end - units.start) as u8;
            }
            index += 1;
        }
        within += 1;
    }
    safe
};

/// One vector for each half of a panel.
type Halves = [__m256i; 2];

/// The largest squared lengths of data, and the highest byte, that each chunk of weights can take.
#[target_feature(enable = "avx2")]
fn limits(panel: &[u8], [of_positive_data, of_any_data]: [&mut [Magnitudes]; 2]) {
    const LANES: usize = 2 * PANEL;
    let allowed = |squares: [u32; LANES]| {
        let mut largest = [1; 2];
        for pair in squares.as_chunks::<2>().0 {
            largest = [largest[0].max(pair[0]), largest[1].max(pair[1])];
        }
        largest.map(|square| u16::try_from((LARGEST * LARGEST / square) >> DROPPED_BITS).unwrap_or(u16::MAX))
    };
    for (index, chunk) in panel.chunks(CHUNK * PANEL).enumerate() {
        let (mut squares, mut widest) = ([[[0_u32; LANES]; UNITS]; 2], [0_u32; LANES]);
        for (quad, weights) in chunk.as_chunks::<{ 2 * LANES }>().0.iter().enumerate() {
            for (squares, sign) in squares.iter_mut().zip([1, -1]) {
                let squares = &mut squares[quad * QUAD / UNIT % UNITS];
                for lane in 0..LANES {
                    let part = |at: usize| (sign * i32::from(weights[2 * lane + at] as i8)).max(0) as u32;
                    squares[lane] += part(0) * part(0) + part(1) * part(1);
                    widest[lane] = widest[lane].max(part(0) + part(1));
                }
            }
        }
        for (units, place) in RUNS {
            let (mut above, mut below) = ([0; LANES], [0; LANES]);
            for unit in units {
                for lane in 0..LANES {
                    above[lane] += squares[0][unit][lane];
                    below[lane] += squares[1][unit][lane];
                }
            }
            // With data of one sign, the positive weights and the negative ones pull in opposite directions.
            of_positive_data[index][place] = allowed(from_fn(|lane| above[lane].max(below[lane])));
            of_any_data[index][place] = allowed(from_fn(|lane| above[lane] + below[lane]));
        }
        // A pair of bytes saturates before the centre is taken off. Without one, it is part of a bounded run.
        of_positive_data[index][HIGHEST] = [u16::MAX; 2];
        of_any_data[index][HIGHEST] = [(LARGEST / widest.into_iter().fold(1, u32::max)) as u16; 2];
    }
}

/// For each chunk, the largest squared length of the data that meets in one lane, and the highest byte.
#[target_feature(enable = "avx2")]
fn peaks(rows: &[u8], centre: u8, peaks: &mut [Magnitudes]) {
    let (nothing, centre) = (_mm256_setzero_si256(), _mm256_set1_epi16(centre.into()));
    let (chunks, count) = (rows.as_chunks::<CHUNK>().0, peaks.len());
    for (index, peaks) in peaks.iter_mut().enumerate() {
        let [mut fours, mut twos, mut ones, mut highest] = [nothing; 4];
        for &chunk in chunks[index..].iter().step_by(count) {
            let bytes: Halves = cast(chunk);
            let mut squares = bytes;
            for half in 0..2 {
                let front = _mm256_sub_epi16(_mm256_unpacklo_epi8(bytes[half], nothing), centre);
                let back = _mm256_sub_epi16(_mm256_unpackhi_epi8(bytes[half], nothing), centre);
                squares[half] =
                    _mm256_add_epi32(_mm256_madd_epi16(front, front), _mm256_madd_epi16(back, back));
                highest = _mm256_max_epu8(highest, bytes[half]);
            }
            // The two lanes of units 0, 2, 1 and 3.
            let [early, late] = squares;
            let one =
                _mm256_add_epi32(_mm256_unpacklo_epi64(early, late), _mm256_unpackhi_epi64(early, late));
            let two = _mm256_add_epi32(one, _mm256_permute2x128_si256::<1>(one, one));
            let four = _mm256_add_epi32(two, _mm256_shuffle_epi32::<0b01_00_11_10>(two));
            (ones, twos) = (_mm256_max_epi32(ones, one), _mm256_max_epi32(twos, two));
            fours = _mm256_max_epi32(fours, four);
        }
        highest = _mm256_max_epu8(highest, _mm256_slli_epi32::<8>(highest));
        highest = _mm256_srli_epi32::<24>(_mm256_max_epu8(highest, _mm256_slli_epi32::<16>(highest)));
        highest = _mm256_max_epi32(highest, _mm256_permute2x128_si256::<1>(highest, highest));
        highest = _mm256_max_epi32(highest, _mm256_shuffle_epi32::<0b01_00_11_10>(highest));
        let rounded_up = |squares| {
            _mm256_srli_epi32::<DROPPED_BITS>(_mm256_add_epi32(
                squares,
                _mm256_set1_epi32((1 << DROPPED_BITS) - 1),
            ))
        };
        let longer = rounded_up(_mm256_blend_epi32::<0b0011_0000>(twos, fours));
        *peaks =
            cast(_mm256_packus_epi32(rounded_up(ones), _mm256_blend_epi32::<0b1100_0000>(longer, highest)));
    }
}

#[target_feature(enable = "avx2")]
fn origins(panel: &[u8], centre: u8, origins: &mut [Lanes]) {
    let (ones, centre) = (_mm256_set1_epi8(1), _mm256_set1_epi16(centre.into()));
    let mut sums = [_mm256_setzero_si256(); 2];
    origins[0] = cast(sums);
    for (unit, origin) in panel.as_chunks::<{ UNIT * PANEL }>().0.iter().zip(&mut origins[1..]) {
        for &quad in unit.as_chunks::<{ QUAD * PANEL }>().0 {
            let weights: Halves = cast(quad);
            for half in 0..2 {
                sums[half] = _mm256_add_epi16(sums[half], _mm256_maddubs_epi16(ones, weights[half]));
            }
        }
        *origin = cast([_mm256_mullo_epi16(sums[0], centre), _mm256_mullo_epi16(sums[1], centre)]);
    }
}

#[target_feature(enable = "avx2")]
fn multiply(tile: &Tile<'_>, sums: &mut Sums) {
    tile.assert_valid();
    for panel in 0..tile.panels() {
        with_rows!(multiply_panel[tile.rows](tile, panel, sums));
    }
}

/// A tile's rows with one of its panels.
struct Factors {
    data: *const u8,
    stride: usize,
    weights: *const Halves,
    ahead: *const u8,
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn multiply_panel<const R: usize>(tile: &Tile<'_>, panel: usize, sums: &mut Sums) {
    let (units, chunks) = (tile.depth / UNIT, tile.depth.div_ceil(CHUNK));
    let factors = Factors {
        data: tile.data.as_ptr(),
        stride: tile.stride(),
        weights: tile.weights[panel * tile.depth * PANEL..].as_ptr().cast(),
        ahead: tile.ahead.wrapping_add(panel * tile.depth * PANEL / QUAD),
    };
    let origins = if tile.centre == 0 { &[] } else { &tile.origins[panel * (units + 1)..][..units + 1] };
    // They stay in memory, since the short sums take all registers.
    let totals = &mut sums.0;
    for r in 0..R {
        *total(totals, r, panel) = [0; PANEL];
    }
    for (chunk, (&peaks, &limits)) in
        tile.peaks[..chunks].iter().zip(&tile.limits[panel * chunks..]).enumerate()
    {
        let within = _mm256_cmpeq_epi32(_mm256_subs_epu16(cast(peaks), cast(limits)), _mm256_setzero_si256());
        let safe = &SAFE_RUNS[usize::from(_mm256_movemask_ps(_mm256_castsi256_ps(within)) as u8)];
        let (mut first, end) = (chunk * UNITS, units.min((chunk + 1) * UNITS));
        while first < end {
            let mut last = end.min(first + usize::from(safe[first % UNITS]));
            if last > first {
                let mut start = [_mm256_setzero_si256(); 2];
                if !origins.is_empty() {
                    let [before, after]: [Halves; 2] = [cast(origins[first]), cast(origins[last])];
                    start = [_mm256_sub_epi16(before[0], after[0]), _mm256_sub_epi16(before[1], after[1])];
                }
                // SAFETY: the tile is valid, and has these units.
                unsafe { add_narrow::<R>(&factors, first..last, start, (totals, panel)) };
            } else {
                last = (first + 1..end).find(|unit| safe[unit % UNITS] > 0).unwrap_or(end);
                // SAFETY: as above.
                unsafe { add_widened::<R>(&factors, first..last, tile.centre, (totals, panel)) };
            }
            first = last;
        }
    }
}

/// A tile's sums, and the panel whose columns are meant.
type Totals<'a> = (&'a mut [[i32; COLUMNS]; ROWS], usize);

#[inline(always)]
fn total(totals: &mut [[i32; COLUMNS]; ROWS], row: usize, panel: usize) -> &mut [i32; PANEL] {
    &mut totals[row].as_chunks_mut().0[panel % (COLUMNS / PANEL)]
}

#[target_feature(enable = "avx2")]
#[inline]
fn add_to(total: &mut [i32; PANEL], [left, right]: Halves) {
    let before: Halves = cast(*total);
    *total = cast([_mm256_add_epi32(before[0], left), _mm256_add_epi32(before[1], right)]);
}

/// Sums a run in 16 bits, and then adds it to the totals.
///
/// # Safety
/// The factors have these units.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn add_narrow<const R: usize>(
    factors: &Factors,
    units: Range<usize>,
    start: Halves,
    (totals, panel): Totals<'_>,
) {
    let mut sums = [start; R];
    for unit in units {
        prefetch_for_later(factors.ahead.wrapping_add(unit * UNIT * PANEL / QUAD).cast());
        unrolled!(for quad in [0, 1, 2, 3] {
            // SAFETY: the caller's contract. As intrinsics, these steps are reordered and then spill.
            unsafe {
                let [left, right] = factors.weights.add(unit * UNIT / QUAD + quad).read_unaligned();
                for r in 0..R {
                    let bytes = factors.data.add(r * factors.stride + unit * UNIT + quad * QUAD);
                    asm!(
                        "vpmaddubsw {product}, {data}, {left}",
                        "vpmaddubsw {data}, {data}, {right}",
                        "vpaddw {left_sum}, {left_sum}, {product}",
                        "vpaddw {right_sum}, {right_sum}, {data}",
                        data = inout(ymm_reg) _mm256_set1_epi32(bytes.cast::<i32>().read_unaligned()) => _,
                        product = out(ymm_reg) _,
                        left = in(ymm_reg) left,
                        right = in(ymm_reg) right,
                        left_sum = inout(ymm_reg) sums[r][0],
                        right_sum = inout(ymm_reg) sums[r][1],
                        options(nostack, preserves_flags)
                    );
                }
            }
        });
    }
    for r in 0..R {
        let (ones, [left, right]) = (_mm256_set1_epi16(1), sums[r]);
        add_to(total(totals, r, panel), [_mm256_madd_epi16(left, ones), _mm256_madd_epi16(right, ones)]);
    }
}

/// Multiplies the even bytes and the odd ones as 16-bit integers, which is exact for any values.
///
/// # Safety
/// The factors have these units, which lie in one chunk.
#[target_feature(enable = "avx2")]
#[inline(never)]
unsafe fn add_widened<const R: usize>(
    factors: &Factors,
    units: Range<usize>,
    centre: u8,
    (totals, panel): Totals<'_>,
) {
    const QUADS: usize = CHUNK / QUAD;
    let chunk = units.start / UNITS;
    let (centre, low_bytes) = (_mm256_set1_epi16(centre.into()), _mm256_set1_epi16(0xff));
    let mut data = [[[0_i32; QUADS]; R]; 2];
    for r in 0..R {
        // SAFETY: a row is made of whole chunks.
        let [front, back] =
            unsafe { factors.data.add(r * factors.stride + chunk * CHUNK).cast::<Halves>().read_unaligned() };
        let even = |bytes| _mm256_sub_epi16(_mm256_and_si256(bytes, low_bytes), centre);
        let odd = |bytes| _mm256_sub_epi16(_mm256_srli_epi16::<8>(bytes), centre);
        (data[0][r], data[1][r]) = (cast([even(front), even(back)]), cast([odd(front), odd(back)]));
    }
    let mut sums = [[_mm256_setzero_si256(); 2]; R];
    for quad in units.start * UNIT / QUAD..units.end * UNIT / QUAD {
        unrolled!(for parity in [0, 1] {
            // SAFETY: the caller's contract.
            unsafe {
                let [left, right] = factors.weights.add(quad).read_unaligned();
                let widened = |bytes| {
                    _mm256_srai_epi16::<8>(if parity == 0 { _mm256_slli_epi16::<8>(bytes) } else { bytes })
                };
                let (left, right) = (widened(left), widened(right));
                for r in 0..R {
                    asm!(
                        "vpmaddwd {product}, {data}, {left}",
                        "vpmaddwd {data}, {data}, {right}",
                        "vpaddd {left_sum}, {left_sum}, {product}",
                        "vpaddd {right_sum}, {right_sum}, {data}",
                        data = inout(ymm_reg) _mm256_set1_epi32(data[parity][r][quad % QUADS]) => _,
                        product = out(ymm_reg) _,
                        left = in(ymm_reg) left,
                        right = in(ymm_reg) right,
                        left_sum = inout(ymm_reg) sums[r][0],
                        right_sum = inout(ymm_reg) sums[r][1],
                        options(nostack, preserves_flags)
                    );
                }
            }
        });
    }
    for r in 0..R {
        add_to(total(totals, r, panel), sums[r]);
    }
}
