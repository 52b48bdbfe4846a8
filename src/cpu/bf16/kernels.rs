//! The two inner loops, written over the few instructions that they need. The processor supplies those, or
//! else a model of it does.

use std::array::from_fn;

use crate::cpu::simd::{kernel, prefetch_for_later};
use crate::cpu::tasks::runs;

/// Rows and columns of the sums that a kernel makes at once, and the terms that it adds in one step.
pub(super) const SIDE: usize = 32;
/// Lanes of a register, and rows of a tile.
pub(super) const HALF: usize = SIDE / 2;

/// A register, or a row of a tile. A lane is a float32, or two bfloat16 with the earlier in the lower half.
pub(super) type Line = [u32; HALF];
/// One step of weights: for each half of the columns, and each pair of terms, a lane for each column.
pub(super) type Step = [[Line; HALF]; 2];

/// Sums as float32, two lines to a row.
#[repr(align(64))]
pub(super) struct Square(pub [Line; 2 * SIDE]);

/// The instructions of AVX-512 BF16.
pub(super) trait Registers: Copy {
    /// Runs `kernel` in a function of its own, compiled for these instructions.
    fn enter<R>(kernel: impl FnOnce() -> R) -> R;
    fn load(line: &Line) -> Self;
    fn splat(lane: u32) -> Self;
    fn line(self) -> Line;
    /// `vcvtne2ps2bf16`, for up to [`SIDE`] values. The slices are equally long.
    fn narrow(source: &[f32], target: &mut [u16]);
    /// `vdpbf16ps`: adds both products of each lane's pairs.
    fn add_products(self, a: Self, b: Self) -> Self;
}

/// The instructions of AMX, on eight tiles of [`HALF`] lines. Dropping the value releases them.
pub(super) trait Tiles {
    /// `ldtilecfg`
    fn configure() -> Self;
    /// `tilezero`
    fn zero<const T: usize>(&mut self);
    /// `tileloadd`, of every `stride`th line.
    fn load<const T: usize>(&mut self, lines: &[Line], stride: usize);
    /// `tilestored`, to every `stride`th line.
    fn store<const T: usize>(&mut self, lines: &mut [Line], stride: usize);
    /// `tdpbf16ps`: adds the matrix product of tiles `A` and `B` to `SUMS`.
    fn add_product<const SUMS: usize, const A: usize, const B: usize>(&mut self);
}

/// A block of rows times a band of weights, in panels of [`SIDE`] columns.
pub(super) struct Work<'a> {
    /// The rows, `stride` lines apart. There is room for a multiple of [`SIDE`], with any contents.
    pub lines: &'a [Line],
    pub stride: usize,
    pub rows: usize,
    pub panels: &'a [Step],
    pub steps: usize,
    /// Takes the sums of a panel, from a row on.
    pub finish: &'a dyn Fn(usize, usize, &Square),
}

/// What one square of sums is made from.
struct Factors<'a> {
    lines: &'a [Line],
    rows: usize,
    panel: &'a [Step],
    /// This square's share of the next panel, and the lines of it to fetch in each step.
    upcoming: *const Line,
    upcoming_lines: usize,
}

impl Work<'_> {
    fn for_each_square(&self, mut multiply: impl FnMut(&Factors, &mut Square)) {
        let mut sums = Square([[0; HALF]; 2 * SIDE]);
        // A lone square reads its weights in order, which the processor foresees.
        let upcoming_lines = if self.rows > SIDE { SIDE.div_ceil(self.rows.div_ceil(SIDE)) } else { 0 };
        for (index, panel) in self.panels.chunks_exact(self.steps).enumerate() {
            let mut upcoming = panel.as_ptr_range().end.cast::<Line>();
            for rows in runs(self.rows, SIDE) {
                let lines = &self.lines[rows.start * self.stride..][..SIDE * self.stride];
                multiply(&Factors { lines, rows: rows.len(), panel, upcoming, upcoming_lines }, &mut sums);
                (self.finish)(index, rows.start, &sums);
                upcoming = upcoming.wrapping_add(self.steps * upcoming_lines);
            }
        }
    }
}

impl Factors<'_> {
    #[inline(always)]
    fn prefetch(&self, step: usize) {
        for line in step * self.upcoming_lines..(step + 1) * self.upcoming_lines {
            prefetch_for_later(self.upcoming.wrapping_add(line).cast());
        }
    }
}

/// Rounds to the nearest bfloat16.
pub(super) fn narrow<I: Registers>(source: &[f32], target: &mut [u16]) {
    assert_eq!(source.len(), target.len());
    kernel!(I, {
        let ((whole, rest), (targets, last)) = (source.as_chunks::<SIDE>(), target.as_chunks_mut::<SIDE>());
        for (source, target) in whole.iter().zip(targets) {
            I::narrow(source, target);
        }
        if !rest.is_empty() {
            I::narrow(rest, last);
        }
    });
}

pub(super) fn multiply_in_registers<I: Registers>(work: &Work) {
    // Sixteen sums hide the instruction's latency.
    const MANY: usize = 8;
    const FEW: usize = 2;
    work.for_each_square(|factors, sums| {
        let most = factors.rows / MANY * MANY;
        (0..most).step_by(MANY).for_each(|row| strip::<I, MANY>(factors, work.stride, row, sums));
        (most..factors.rows).step_by(FEW).for_each(|row| strip::<I, FEW>(factors, work.stride, row, sums));
    });
}

fn strip<I: Registers, const R: usize>(factors: &Factors, stride: usize, first: usize, square: &mut Square) {
    let rows: [&[Line]; R] = from_fn(|r| &factors.lines[(first + r) * stride..][..factors.panel.len()]);
    kernel!(I, {
        let mut sums = [[I::splat(0); 2]; R];
        for (step, [left, right]) in factors.panel.iter().enumerate() {
            if first == 0 {
                factors.prefetch(step);
            }
            let mut lines = [&rows[0][step]; R];
            for r in 1..R {
                lines[r] = &rows[r][step];
            }
            for pair in 0..HALF {
                let (left, right) = (I::load(&left[pair]), I::load(&right[pair]));
                for r in 0..R {
                    let value = I::splat(lines[r][pair]);
                    sums[r] = [sums[r][0].add_products(value, left), sums[r][1].add_products(value, right)];
                }
            }
        }
        let target = &mut square.0[2 * first..][..2 * R];
        for r in 0..R {
            (target[2 * r], target[2 * r + 1]) = (sums[r][0].line(), sums[r][1].line());
        }
    });
}

pub(super) fn multiply_in_tiles<T: Tiles>(work: &Work) {
    const UPPER_LEFT: usize = 0;
    const UPPER_RIGHT: usize = 1;
    const LOWER_LEFT: usize = 2;
    const LOWER_RIGHT: usize = 3;
    const UPPER: usize = 4;
    const LOWER: usize = 5;
    const LEFT: usize = 6;
    const RIGHT: usize = 7;
    let (mut tiles, stride) = (T::configure(), work.stride);
    work.for_each_square(|factors, Square(sums)| {
        tiles.zero::<UPPER_LEFT>();
        tiles.zero::<UPPER_RIGHT>();
        tiles.zero::<LOWER_LEFT>();
        tiles.zero::<LOWER_RIGHT>();
        for (step, [left, right]) in factors.panel.iter().enumerate() {
            tiles.load::<UPPER>(&factors.lines[step..], stride);
            tiles.load::<LEFT>(left, 1);
            tiles.add_product::<UPPER_LEFT, UPPER, LEFT>();
            tiles.load::<RIGHT>(right, 1);
            tiles.add_product::<UPPER_RIGHT, UPPER, RIGHT>();
            if factors.rows > HALF {
                tiles.load::<LOWER>(&factors.lines[HALF * stride + step..], stride);
                tiles.add_product::<LOWER_LEFT, LOWER, LEFT>();
                tiles.add_product::<LOWER_RIGHT, LOWER, RIGHT>();
            }
            factors.prefetch(step);
        }
        tiles.store::<UPPER_LEFT>(sums, 2);
        tiles.store::<UPPER_RIGHT>(&mut sums[1..], 2);
        tiles.store::<LOWER_LEFT>(&mut sums[SIDE..], 2);
        tiles.store::<LOWER_RIGHT>(&mut sums[SIDE + 1..], 2);
    });
}
