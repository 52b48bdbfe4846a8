//! Runs a product's tasks, chunk by chunk and strip by strip.

use std::ops::Range;

use super::panels::Panels;
use super::schedule::{Band, CHUNK_DEPTH, Schedule};
use super::strassen::{self, Balance};
use super::tile::Strip;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, prefetch_for_later};
use crate::cpu::tail::{Place, Sink};
use crate::cpu::tasks::{part, parts, volume};

/// Products with no more terms than this take the lean kernel.
const SHORT_DEPTH: usize = 96;

/// How the rows of a left-hand side lie in memory. Each is `segments` runs of equal length.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct RowLayout {
    pub segments: usize,
    /// Floats from one segment to the next, or `None` if each has an address of its own.
    pub segment_stride: Option<usize>,
    /// Floats from one group's values to the next's.
    pub group_stride: usize,
}

impl RowLayout {
    pub const CONTIGUOUS: Self = Self { segments: 1, segment_stride: Some(0), group_stride: 0 };

    /// Addresses that describe one row.
    pub fn addresses(&self) -> usize {
        if self.segment_stride.is_some() { 1 } else { self.segments }
    }
}

/// Fills a table, `[address][row]`, for a range of rows.
pub(in crate::cpu) type Locate<'a> = dyn Fn(Range<usize>, &mut [*const f32]) + Sync + 'a;

/// Locates rows that lie `stride` floats apart.
pub(in crate::cpu) fn evenly_spaced(
    values: &[f32],
    stride: usize,
) -> impl Fn(Range<usize>, &mut [*const f32]) + Sync {
    move |rows, table| {
        for (row, address) in rows.zip(table) {
            *address = values.as_ptr().wrapping_add(row * stride);
        }
    }
}

/// Views workspace memory as a table of addresses.
pub(in crate::cpu) fn as_table(floats: &mut [f32]) -> &mut [*const f32] {
    // SAFETY: any bits make a raw pointer, and any pointer's bits make floats.
    unsafe { floats.align_to_mut().1 }
}

/// Workspace floats that hold a table of `entries` addresses.
pub(in crate::cpu) fn table_floats(entries: usize) -> usize {
    volume([entries, size_of::<*const f32>() / size_of::<f32>()]).saturating_add(LINE) / LINE * LINE
}

/// Rows times packed weights, into a sink.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Product<'a> {
    pub layout: RowLayout,
    pub weights: &'a Panels,
    pub sink: Sink<'a>,
    /// Floats between the output's rows, and between its groups.
    pub row_stride: usize,
    pub group_stride: usize,
    /// Whether to add to what the output holds, instead of to the bias.
    pub accumulate: bool,
    /// What the caller of [`Product::run_rows`] reads next. It is fetched while the multipliers are busy.
    pub next_input: &'a [f32],
}

impl<'a> Product<'a> {
    /// A product whose groups lie side by side in each row of the output.
    pub fn new(layout: RowLayout, weights: &'a Panels, sink: Sink<'a>) -> Self {
        let (groups, columns) = (weights.shape.groups, weights.shape.columns);
        Self {
            layout,
            weights,
            sink,
            row_stride: groups * columns,
            group_stride: columns,
            accumulate: false,
            next_input: &[],
        }
    }

    /// # Safety
    /// `locate` gives readable addresses for `rows` rows in the product's layout, and the sink holds as many.
    pub unsafe fn run<V: Vector>(&self, cpu: &Cpu, rows: usize, locate: &Locate) -> Result<()> {
        let is_simple = self.layout.segments == 1 && !self.accumulate;
        let plan = strassen::Plan::choose::<V>(rows, self.weights.shape).filter(|_| is_simple);
        // SAFETY: the caller's contract, for all rows or for some of them.
        unsafe {
            if let Some(plan) = plan
                && let Some(balance) = self.weights.balance(|| Balance::of::<V>(cpu, self.weights))?
            {
                return plan.run::<V>(cpu, self, balance, locate)?.into_iter().try_for_each(|left| {
                    let part = Self { sink: self.sink.advanced(left.start * self.row_stride), ..*self };
                    part.run_plainly::<V>(cpu, left.len(), &|rows, table| {
                        locate(left.start + rows.start..left.start + rows.end, table)
                    })
                });
            }
            self.run_plainly::<V>(cpu, rows, locate)
        }
    }

    /// # Safety
    /// As for [`Product::run`].
    unsafe fn run_plainly<V: Vector>(&self, cpu: &Cpu, rows: usize, locate: &Locate) -> Result<()> {
        let (shape, addresses) = (self.weights.shape, self.layout.addresses());
        let threads = cpu.threads_for(volume([rows.max(TILE_ROWS), shape.floats()]));
        let schedule = Schedule::new(rows, addresses, shape, V::TILE_COLUMNS, threads);
        let table_len = table_floats(volume([schedule.most_rows(), addresses]));
        cpu.for_each_in_workspace(threads, schedule.tasks(), table_len, &|task, workspace| {
            let rows = schedule.rows(task);
            let stale = workspace.switch_to(rows.start);
            let table = &mut as_table(&mut workspace.floats)[..rows.len() * addresses];
            if stale {
                locate(rows.clone(), table);
            }
            // SAFETY: the caller's contract; each task has its own rows and columns.
            unsafe { self.run_band::<V>(table, rows, schedule.band(task), schedule.band(task + 1)) };
        })
    }

    /// Computes all columns of a few rows on this thread.
    ///
    /// # Safety
    /// `table` locates `rows`, which are in the sink and which no other thread writes.
    pub unsafe fn run_rows<V: Vector>(&self, table: &[*const f32], rows: Range<usize>) {
        let schedule = Schedule::of_bands(self.weights.shape, V::TILE_COLUMNS);
        for task in 0..schedule.tasks() {
            let next_input = &self.next_input[part(self.next_input.len(), schedule.tasks(), task)];
            let product = Self { next_input, ..*self };
            // SAFETY: the caller's contract.
            unsafe {
                product.run_band::<V>(table, rows.clone(), schedule.band(task), schedule.band(task + 1))
            };
        }
    }

    /// While it works on one chunk of weights it fetches the next, which may have to come from main memory.
    ///
    /// # Safety
    /// As for [`Product::run_rows`], for the band's columns.
    unsafe fn run_band<V: Vector>(&self, table: &[*const f32], rows: Range<usize>, band: Band, next: Band) {
        let (weights, layout, depth) = (self.weights, self.layout, self.weights.shape.depth);
        let segment_len = depth / layout.segments;
        let pieces = segment_len.div_ceil(CHUNK_DEPTH).max(1);
        let together = (CHUNK_DEPTH / segment_len.max(1)).max(1);
        let table_stride = if layout.segment_stride.is_some() { 0 } else { rows.len() };
        let segment_stride = layout.segment_stride.unwrap_or(0);
        let strips = rows.len().div_ceil(TILE_ROWS);
        let whole = band.columns.len() / V::TILE_COLUMNS;
        let channel = band.group * weights.shape.columns + band.columns.start;
        let first_offset = rows.start * self.row_stride + band.group * self.group_stride + band.columns.start;
        let is_short = layout.addresses() == 1 && depth <= SHORT_DEPTH && !self.accumulate;
        let short = self.sink.clamp().filter(|_| is_short);
        let first_weights = weights.column(band.group, band.columns.start);
        let fetched_lines = self.next_input.len().div_ceil(LINE * strips * pieces);
        let mut unfetched = self.next_input.iter().step_by(LINE);

        for segments in parts(layout.segments, layout.segments.div_ceil(together)) {
            for piece in parts(segment_len, pieces) {
                let start = segments.start * segment_len + piece.start;
                let end = start + segments.len() * piece.len();
                let mut strip = Strip {
                    table: table[segments.start * table_stride..].as_ptr(),
                    table_stride,
                    offset: band.group * layout.group_stride + segments.start * segment_stride + piece.start,
                    segment_stride,
                    segments: segments.len(),
                    segment_len: piece.len(),
                    weights: first_weights.wrapping_add(start * LINE),
                    panel_stride: weights.stride(),
                    upcoming: if end < depth {
                        first_weights.wrapping_add(end * LINE)
                    } else {
                        weights.column(next.group, next.columns.start)
                    },
                    upcoming_step: (4 * LINE).div_ceil(strips).min(LINE),
                    next_rows: &[],
                    next_lines: piece.len().div_ceil(LINE * whole.max(1)),
                    sink: &self.sink,
                    resume: start > 0 || self.accumulate,
                    finish: end == depth,
                };
                for strip_rows in parts(rows.len(), strips) {
                    if layout.segments == 1 && band.columns.start == 0 {
                        strip.next_rows = &table[strip_rows.end..rows.len().min(strip_rows.end + TILE_ROWS)];
                    }
                    unfetched.by_ref().take(fetched_lines).for_each(|value| prefetch_for_later(value));
                    let offset = first_offset + strip_rows.start * self.row_stride;
                    let place = Place { offset, stride: self.row_stride, channel, width: band.columns.len() };
                    // SAFETY: the caller's contract; the strip stays inside the rows, the band and the depth.
                    unsafe { strip.run::<V>(strip_rows.len(), place, short) };
                    strip.table = strip.table.wrapping_add(strip_rows.len());
                    strip.upcoming = strip.upcoming.wrapping_add((end - start) / 4 * strip.upcoming_step);
                }
            }
        }
    }
}
