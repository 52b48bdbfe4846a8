//! The kernels of reductions. Sums and products of floats are kept in float64.
//!
//! Work is divided by shape alone, so a result does not depend on the number of threads.

use bytemuck::cast_slice;

use super::number::Number;
use crate::Result;
use crate::cpu::Cpu;
use crate::ops::map::{PIECE, Piece, grown, tuned};
use crate::ops::rules::Along;
use crate::ops::tasks::{TASK_WORK, in_chunks};
use crate::tensor::{Element, ViewMut, cast_bytes};

/// Independent totals of one row, which hide the latency of an addition.
const LANES: usize = 16;
/// The tasks that a reduction with few results is cut into.
const BANDS: usize = 16;
/// Rows that are added to the totals of their columns in one go.
const ROWS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Fold {
    Sum,
    SumOfNumbers,
    SumOfMagnitudes,
    SumOfSquares,
    /// The root of the sum of squares, without overflow and slowly.
    Hypot,
    Product,
    ProductOfNumbers,
    Max,
    Min,
}

/// The values that make up each of some totals.
#[derive(Clone, Copy)]
pub(super) enum Lines {
    /// Adjacent rows of this length.
    Rows(usize),
    /// Adjacent columns of `height` values that lie `stride` apart.
    Columns { height: usize, stride: usize },
}

/// The last step of a reduction, such as the division of a mean.
pub(super) type Finish<'a, W> = &'a (dyn Fn(&mut [W]) + Sync);

impl Fold {
    /// The fold that combines partial results of this one.
    fn of_partials(self) -> Self {
        match self {
            Self::SumOfNumbers | Self::SumOfMagnitudes | Self::SumOfSquares => Self::Sum,
            Self::ProductOfNumbers => Self::Product,
            same => same,
        }
    }

    /// Reduces `values`, whose axes are each given as an extent and whether it is reduced, in totals of `W`.
    pub fn reduce<T: Element, W: Number>(
        self,
        cpu: &Cpu,
        values: &[T],
        axes: &[(usize, bool)],
        finish: Finish<'_, W>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        // One pass takes the last run of reduced axes. An axis of extent 1 does not end a run.
        let count = |axes: &[(usize, bool)]| axes.iter().map(|(extent, _)| extent).product::<usize>();
        let end =
            axes.iter().rposition(|&(extent, is_reduced)| is_reduced && extent != 1).map_or(0, |at| at + 1);
        let start = axes[..end]
            .iter()
            .rposition(|&(extent, is_reduced)| !is_reduced && extent != 1)
            .map_or(0, |at| at + 1);
        let along = if values.is_empty() {
            Along { outer: output.count(), len: 0, inner: 1 }
        } else {
            Along { outer: count(&axes[..start]), len: count(&axes[start..end]), inner: count(&axes[end..]) }
        };
        let band = if along.outer * along.inner.div_ceil(PIECE) >= BANDS {
            along.len.max(1)
        } else {
            along.len.div_ceil(BANDS).max(TASK_WORK / along.inner).max(PIECE / LANES)
        };
        let bands = along.len.div_ceil(band).max(1);
        if along.outer * bands * along.inner == output.count() {
            self.pass(cpu, values, along, band, finish, output);
            return Ok(());
        }
        let shape = [along.outer, bands, along.inner];
        let mut partials = cpu.scratch::<W>(shape.iter().product())?;
        self.pass::<T, W>(cpu, values, along, band, &|_| {}, &mut ViewMut::of(&shape, &mut partials));
        let rest = axes[..start].iter().copied().chain([(bands, true), (along.inner, false)]);
        self.of_partials().reduce::<W, W>(cpu, &partials, &rest.collect::<Reduced>(), finish, output)
    }

    /// Reduces each `band` of the middle axis, into `[outer, bands, inner]`.
    fn pass<T: Element, W: Number>(
        self,
        cpu: &Cpu,
        values: &[T],
        Along { len, inner, .. }: Along,
        band: usize,
        finish: Finish<'_, W>,
        output: &mut ViewMut<'_>,
    ) {
        let (bands, dtype, size) = (len.div_ceil(band).max(1), output.dtype, output.dtype.size());
        // A task takes wide runs of columns, so that it reads whole pages.
        let unit = if bands > 1 { inner } else { inner.min(PIECE) };
        in_chunks(cpu, output.bytes, unit * size, unit * band.min(len).max(1), &|first_unit, mut chunk| {
            let (mut first, mut buffer) = (first_unit * unit, Piece::<W>::new());
            while !chunk.is_empty() {
                let (line, column) = (first / inner, first % inner);
                let (outer, top) = (line / bands, line % bands * band);
                let height = band.min(len - top);
                let (lines, most) = match (inner, bands) {
                    (1, 1) => (Lines::Rows(height), PIECE),
                    (1, _) => (Lines::Rows(height), 1),
                    _ => (Lines::Columns { height, stride: inner }, PIECE.min(inner - column)),
                };
                let totals = grown(&mut buffer, most.min(chunk.len() / size));
                self.apply(cpu, &values[(outer * len + top) * inner + column..], lines, totals);
                finish(totals);
                let (piece, rest) = chunk.split_at_mut(totals.len() * size);
                cast_bytes(cast_slice(totals), W::DTYPE, piece, dtype);
                (first, chunk) = (first + totals.len(), rest);
            }
        });
    }

    /// Fills `totals` from the lines at the start of `values`.
    pub fn apply<T: Element, W: Number>(self, cpu: &Cpu, values: &[T], lines: Lines, totals: &mut [W]) {
        macro_rules! fold {
            ($neutral:ident, $merge:ident, $term:expr) => {
                tuned::<T, _>(
                    cpu,
                    #[inline(always)]
                    || fold_lines(values, lines, totals, W::$neutral, $term, W::$merge),
                )
            };
        }
        let or = |neutral: W| move |x: W| if x.is_nan() { neutral } else { x };
        match self {
            Self::Max => fold!(LEAST, greater, |x| x),
            Self::Min => fold!(GREATEST, lesser, |x| x),
            _ if const { size_of::<W>() < size_of::<f64>() } => {
                unreachable!("only extremes are kept in float32")
            }
            Self::Sum => fold!(ZERO, plus, |x| x),
            Self::SumOfNumbers => fold!(ZERO, plus, or(W::ZERO)),
            Self::SumOfMagnitudes => fold!(ZERO, plus, W::magnitude),
            Self::SumOfSquares => fold!(ZERO, plus, |x: W| x.times(x)),
            Self::Hypot => fold_lines(values, lines, totals, W::ZERO, |x| x, W::hypotenuse),
            Self::Product => fold!(ONE, times, |x| x),
            Self::ProductOfNumbers => fold!(ONE, times, or(W::ONE)),
        }
    }
}

pub(super) type Reduced = smallvec::SmallVec<[(usize, bool); 6]>;

#[inline(always)]
fn fold_lines<T: Element, W: Number>(
    values: &[T],
    lines: Lines,
    totals: &mut [W],
    neutral: W,
    term: impl Fn(W) -> W,
    merge: impl Fn(W, W) -> W,
) {
    let add = |total: W, value: T| merge(total, term(value.cast()));
    match lines {
        Lines::Rows(len) => {
            for (index, slot) in totals.iter_mut().enumerate() {
                let (blocks, rest) = values[index * len..][..len].as_chunks::<LANES>();
                let mut total = neutral;
                if !blocks.is_empty() {
                    let mut lanes = [neutral; LANES];
                    for block in blocks {
                        for (lane, &value) in lanes.iter_mut().zip(block) {
                            *lane = add(*lane, value);
                        }
                    }
                    // Kept opaque, the lanes stay in order in their registers throughout the loop above.
                    let lanes = std::hint::black_box(lanes);
                    let quarter = |at: usize| {
                        merge(merge(lanes[at], lanes[at + 4]), merge(lanes[at + 8], lanes[at + 12]))
                    };
                    total = merge(merge(quarter(0), quarter(2)), merge(quarter(1), quarter(3)));
                }
                for &value in rest {
                    total = add(total, value);
                }
                *slot = total;
            }
        }
        Lines::Columns { height, stride } => {
            let width = totals.len();
            let row = |index: usize| &values[index * stride..][..width];
            totals.fill(neutral);
            let grouped = height - height % ROWS_AT_ONCE;
            for top in (0..grouped).step_by(ROWS_AT_ONCE) {
                let (a, b, c, d) = (row(top), row(top + 1), row(top + 2), row(top + 3));
                for (total, ((&a, &b), (&c, &d))) in
                    totals.iter_mut().zip(a.iter().zip(b).zip(c.iter().zip(d)))
                {
                    *total = add(add(add(add(*total, a), b), c), d);
                }
            }
            for index in grouped..height {
                for (total, &value) in totals.iter_mut().zip(row(index)) {
                    *total = add(*total, value);
                }
            }
        }
    }
}
