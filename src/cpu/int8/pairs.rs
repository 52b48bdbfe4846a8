//! Exact products on AVX2, which can only multiply bytes in pairs, to sums of 16 bits that saturate.
//!
//! Widening each such sum takes a second multiplication, and so half the speed. But by the Cauchy-Schwarz inequality
//! a sum of products is at most the length of the data times that of the weights, and a network's values are mostly
//! far smaller than their range. So both factors are measured, chunk by chunk, and sums stay in 16 bits for as long a
//! run as the lengths prove safe. A chunk for which they prove nothing is multiplied in 32 bits.
//!
//! What is bounded is the sum for the data less its zero point. It differs from the one that is computed by the
//! weights' product with the zero point, which is taken off modulo 2^16.

use std::arch::asm;
use std::arch::x86_64::*;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::cast;

use super::kernel::{CHUNK, Kernel, Lanes, Magnitudes, PANEL, QUAD, Sums, Surveys, Tile, UNIT, with_rows};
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

/// One vector for each half of a panel.
type Halves = [__m256i; 2];

/// The largest squared lengths of data, and the highest byte, that each chunk of weights can take.
#[target_feature(enable = "avx2")]
fn limits(panel: &[u8], [of_positive_data, of_any_data]: [&mut [Magnitudes]; 2]) {
    const LANES: usize = 2 * PANEL;
    for (index, chunk) in panel.chunks(CHUNK * PANEL).enumerate() {
        // With data of one sign, the positive weights and the negative ones pull in opposite directions.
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
        let (mut one_sided, mut two_sided) = ([0; 3], [0; 3]);
        for (level, run) in [(2, 1), (1, 2), (0, 4)] {
            for unit in (0..UNITS).step_by(run) {
                for lane in 0..LANES {
                    if run > 1 {
                        squares[0][unit][lane] += squares[0][unit + run / 2][lane];
                        squares[1][unit][lane] += squares[1][unit + run / 2][lane];
                    }
                    let (above, below) = (squares[0][unit][lane], squares[1][unit][lane]);
                    one_sided[level] = one_sided[level].max(above.max(below));
                    two_sided[level] = two_sided[level].max(above + below);
                }
            }
        }
        let highest = LARGEST / widest.into_iter().fold(1, u32::max);
        let allowed = |squares: [u32; 3]| {
            let [four, two, one] = squares.map(|square| LARGEST * LARGEST / square.max(1));
            [four, two, one, highest]
        };
        (of_positive_data[index], of_any_data[index]) = (allowed(one_sided), allowed(two_sided));
        // A pair of positive data is part of a run that is bounded already.
        of_positive_data[index][3] = u32::MAX;
    }
}

/// For each chunk, the largest squared length of the data that meets in one lane, and the highest byte.
#[target_feature(enable = "avx2")]
fn peaks(rows: &[u8], zero: u8, peaks: &mut [Magnitudes]) {
    let (nothing, zero) = (_mm256_setzero_si256(), _mm256_set1_epi16(zero.into()));
    let (chunks, count) = (rows.as_chunks::<CHUNK>().0, peaks.len());
    for (index, peaks) in peaks.iter_mut().enumerate() {
        let [mut fours, mut twos, mut ones, mut highest] = [nothing; 4];
        for &chunk in chunks[index..].iter().step_by(count) {
            let bytes: Halves = cast(chunk);
            let mut squares = bytes;
            for half in 0..2 {
                let front = _mm256_sub_epi16(_mm256_unpacklo_epi8(bytes[half], nothing), zero);
                let back = _mm256_sub_epi16(_mm256_unpackhi_epi8(bytes[half], nothing), zero);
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
        // A transposition that keeps only the maximum of each vector.
        let lengths =
            _mm256_max_epi32(_mm256_unpacklo_epi32(fours, twos), _mm256_unpackhi_epi32(fours, twos));
        let rest =
            _mm256_max_epi32(_mm256_unpacklo_epi32(ones, highest), _mm256_unpackhi_epi32(ones, highest));
        let all =
            _mm256_max_epi32(_mm256_unpacklo_epi64(lengths, rest), _mm256_unpackhi_epi64(lengths, rest));
        *peaks = cast(_mm_max_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256::<1>(all)));
    }
}

#[target_feature(enable = "avx2")]
fn origins(panel: &[u8], zero: u8, origins: &mut [Lanes]) {
    let (ones, zero) = (_mm256_set1_epi8(1), _mm256_set1_epi16(zero.into()));
    let mut sums = [_mm256_setzero_si256(); 2];
    origins[0] = cast(sums);
    for (unit, origin) in panel.as_chunks::<{ UNIT * PANEL }>().0.iter().zip(&mut origins[1..]) {
        for &quad in unit.as_chunks::<{ QUAD * PANEL }>().0 {
            let weights: Halves = cast(quad);
            for half in 0..2 {
                sums[half] = _mm256_add_epi16(sums[half], _mm256_maddubs_epi16(ones, weights[half]));
            }
        }
        *origin = cast([_mm256_mullo_epi16(sums[0], zero), _mm256_mullo_epi16(sums[1], zero)]);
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
#[derive(Clone, Copy)]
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
    let origins = if tile.zero == 0 { &[] } else { &tile.origins[panel * (units + 1)..][..units + 1] };
    let mut totals = [[_mm256_setzero_si256(); 2]; R];
    for (chunk, (peaks, limits)) in
        tile.peaks[..chunks].iter().zip(&tile.limits[panel * chunks..]).enumerate()
    {
        let (mut first, end) = (chunk * UNITS, units.min((chunk + 1) * UNITS));
        if peaks[2] > limits[2] || peaks[3] > limits[3] {
            // SAFETY: the tile is valid, and has these units.
            unsafe { add_widened(factors, first..end, tile.zero, &mut totals) };
            continue;
        }
        let run = 1 << (usize::from(peaks[0] <= limits[0]) + usize::from(peaks[1] <= limits[1]));
        while first < end {
            let last = end.min(first + run);
            let mut start = [_mm256_setzero_si256(); 2];
            if !origins.is_empty() {
                let [before, after]: [Halves; 2] = [cast(origins[first]), cast(origins[last])];
                start = [_mm256_sub_epi16(before[0], after[0]), _mm256_sub_epi16(before[1], after[1])];
            }
            // SAFETY: as above.
            unsafe { add_narrow(factors, first..last, start, &mut totals) };
            first = last;
        }
    }
    for r in 0..R {
        sums.0[r].as_chunks_mut::<PANEL>().0[panel] = cast(totals[r]);
    }
}

/// Sums a run in 16 bits, and then adds it to the totals.
///
/// # Safety
/// The factors have these units.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn add_narrow<const R: usize>(
    factors: Factors,
    units: Range<usize>,
    start: Halves,
    totals: &mut [Halves; R],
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
        for half in 0..2 {
            let widened = _mm256_madd_epi16(sums[r][half], _mm256_set1_epi16(1));
            totals[r][half] = _mm256_add_epi32(totals[r][half], widened);
        }
    }
}

/// Multiplies the even bytes and the odd ones as 16-bit integers, which is exact for any values.
///
/// # Safety
/// The factors have these units, which lie in one chunk.
#[target_feature(enable = "avx2")]
#[inline(never)]
unsafe fn add_widened<const R: usize>(
    factors: Factors,
    units: Range<usize>,
    zero: u8,
    totals: &mut [Halves; R],
) {
    const QUADS: usize = CHUNK / QUAD;
    let (zero, low_bytes) = (_mm256_set1_epi16(zero.into()), _mm256_set1_epi16(0xff));
    let mut data = [[[0_i32; QUADS]; R]; 2];
    for r in 0..R {
        // SAFETY: a row is made of whole chunks.
        let [front, back] = unsafe {
            factors.data.add(r * factors.stride + units.start * UNIT).cast::<Halves>().read_unaligned()
        };
        let even = |bytes| _mm256_sub_epi16(_mm256_and_si256(bytes, low_bytes), zero);
        let odd = |bytes| _mm256_sub_epi16(_mm256_srli_epi16::<8>(bytes), zero);
        (data[0][r], data[1][r]) = (cast([even(front), even(back)]), cast([odd(front), odd(back)]));
    }
    let mut sums = *totals;
    for quad in 0..(units.len() * UNIT / QUAD).min(QUADS) {
        unrolled!(for parity in [0, 1] {
            // SAFETY: the caller's contract.
            unsafe {
                let [left, right] = factors.weights.add(units.start * UNIT / QUAD + quad).read_unaligned();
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
                        data = inout(ymm_reg) _mm256_set1_epi32(data[parity][r][quad]) => _,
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
    *totals = sums;
}
