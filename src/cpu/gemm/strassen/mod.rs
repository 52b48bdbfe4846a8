//! Strassen's method for large layers: seven products of half the size in place of eight.
//!
//! The blocks that are added to each other are neighbouring rows, neighbouring tiles of columns, and the halves of a
//! slab of the depth. Sums of weights are formed in cache each time, so the weights take no more memory. A second
//! level gains nothing: its sums cost what it saves.

mod balance;
mod sums;

use std::ops::Range;

use parking_lot::Mutex;

pub(super) use self::balance::Balance;
use self::sums::{Outcome, PRODUCTS, RESULTS, RIGHT_FACTORS, Scaled, form_left, form_right, write_tile};
use super::panels::PanelShape;
use super::product::{Locate, Product};
use super::staged::{Staged, strips};
use super::tile::Upcoming;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, odd_lines, with_tile};
use crate::cpu::tail::Place;
use crate::cpu::tasks::{part, parts};

/// Each run of rows adds up the weights again, and holds its own sums in cache.
const FEWEST_ROWS: usize = 160;
const MOST_PAIRS: usize = 144;
const DEEPEST_SLAB: usize = 512;
/// The sums wait for memory, so wider vectors need larger layers to pay for them. With AVX-512, none is large enough.
const FEWEST_VECTORS: usize = 32;
const MOST_LANES: usize = 8;

/// How a product is cut. It decides how results round, so it does not depend on the number of threads.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Plan {
    rows: usize,
    /// Runs of rows, whose left factors a thread holds at once.
    runs: usize,
}

impl Plan {
    /// Gives nothing if the sums would cost more than the products that they save.
    pub fn choose<V: Vector>(rows: usize, shape: PanelShape) -> Option<Self> {
        let PanelShape { groups, depth, columns } = shape;
        let fits =
            groups == 1 && depth.is_multiple_of(2 * LINE) && columns.is_multiple_of(2 * V::TILE_COLUMNS);
        let pays =
            V::LANES <= MOST_LANES && rows >= FEWEST_ROWS && depth.min(columns) >= FEWEST_VECTORS * V::LANES;
        (fits && pays).then(|| Self { rows, runs: rows.div_ceil(2 * MOST_PAIRS) })
    }

    fn pairs(&self, run: usize) -> Range<usize> {
        part(self.rows.div_ceil(2), self.runs, run)
    }

    /// Gives the runs of rows that are not balanced, and remain to be computed.
    ///
    /// # Safety
    /// As for [`Product::run`]. Each row is one segment.
    pub(super) unsafe fn run<V: Vector>(
        &self,
        cpu: &Cpu,
        product: &Product,
        balance: &Balance,
        locate: &Locate,
    ) -> Result<Vec<Range<usize>>> {
        let (shape, refused) = (product.weights.shape, Mutex::new(Vec::new()));
        let (most_rows, bands) =
            (self.pairs(0).len().next_multiple_of(TILE_ROWS), shape.columns / V::TILE_COLUMNS / 2);
        for lines in parts(shape.depth / (2 * LINE), shape.depth.div_ceil(DEEPEST_SLAB)) {
            let depth = lines.len() * LINE;
            let (left_stride, sums_stride) =
                (odd_lines(most_rows * depth), odd_lines(most_rows * V::TILE_COLUMNS));
            let first = 2 * lines.start * LINE;
            let slab =
                Slab { plan: self, product, balance, locate, bands, first, depth, left_stride, sums_stride };
            let (right_len, sums_len) = (depth * V::TILE_COLUMNS, PRODUCTS * sums_stride);
            let floats = right_len + sums_len + PRODUCTS * left_stride;
            cpu.for_each_in_workspace(cpu.threads(), self.runs * bands, floats, &|task, workspace| {
                let (run, band, right) = (task / bands, task % bands, workspace.floats.as_mut_ptr());
                if refused.lock().contains(&run) {
                    return;
                }
                // SAFETY: the caller's contract; the workspace was sized for these arrays, and each task has its
                // own rows and columns.
                unsafe {
                    let arrays =
                        Arrays { right, sums: right.add(right_len), left: right.add(right_len + sums_len) };
                    if workspace.switch_to(run) && !slab.form_left::<V>(run, arrays.left) {
                        return refused.lock().push(run);
                    }
                    slab.multiply::<V>(run, band, arrays);
                    slab.write::<V>(run, band, arrays.sums);
                }
            })?;
        }
        let refused = refused.into_inner();
        let pairs = (0..self.runs).filter(|run| refused.contains(run)).map(|run| self.pairs(run));
        Ok(pairs.map(|pairs| 2 * pairs.start..self.rows.min(2 * pairs.end)).collect())
    }
}

/// A part of the depth.
struct Slab<'a> {
    plan: &'a Plan,
    product: &'a Product<'a>,
    balance: &'a Balance,
    locate: &'a Locate<'a>,
    /// Pairs of tiles across the weights.
    bands: usize,
    first: usize,
    /// Of each half.
    depth: usize,
    left_stride: usize,
    sums_stride: usize,
}

/// Those of a [`Staged`] product. `right` holds one factor at a time.
#[derive(Clone, Copy)]
struct Arrays {
    left: *mut f32,
    right: *mut f32,
    sums: *mut f32,
}

impl Slab<'_> {
    /// The slab's terms in a pair of rows. The last row stands in for those after it.
    fn rows(&self, pair: usize) -> [*const f32; 2] {
        let rows = (2 * pair).min(self.plan.rows - 1)..self.plan.rows.min(2 * pair + 2);
        let mut table = [std::ptr::null(); 2];
        (self.locate)(rows.clone(), &mut table[..rows.len()]);
        [0, rows.len() - 1].map(|row| table[row].wrapping_add(self.first))
    }

    /// Gives up, and says so, at the first pair that is not balanced.
    ///
    /// # Safety
    /// `left` is a workspace's array of that name.
    unsafe fn form_left<V: Vector>(&self, run: usize, left: *mut f32) -> bool {
        let (pairs, energies) =
            (self.plan.pairs(run), &self.balance.energies[self.first..][..2 * self.depth]);
        let mut next = self.rows(pairs.start);
        strips(pairs.len()).enumerate().all(|(strip, slots)| {
            slots.enumerate().all(|(slot, pair)| {
                let rows = std::mem::replace(&mut next, self.rows(pairs.start + pair + 1));
                // SAFETY: each row has all terms of the slab, and the target is the pair's place.
                unsafe {
                    let target = left.add(strip * TILE_ROWS * self.depth + slot * LINE);
                    form_left::<V>([rows, next], energies, target, self.left_stride)
                }
            })
        })
    }

    /// The four blocks of a band's weights, from a term on.
    fn weights<V: Vector>(&self, first: usize, band: usize) -> [Scaled<'_>; 4] {
        [0, 1, 2, 3].map(|block| {
            let (term, column) = (first + block / 2 * self.depth, (2 * band + block % 2) * V::TILE_COLUMNS);
            let weights = self.product.weights.column(0, column).wrapping_add(term * LINE);
            Scaled { weights, scales: &self.balance.inverse_sizes[column..] }
        })
    }

    /// Where one block of the result goes, from a pair on.
    fn place<V: Vector>(&self, pair: usize, band: usize, block: usize) -> Place {
        let (row, channel) = (2 * pair + block / 2, (2 * band + block % 2) * V::TILE_COLUMNS);
        let stride = self.product.row_stride;
        Place { offset: row * stride + channel, stride: 2 * stride, channel, width: V::TILE_COLUMNS }
    }

    /// The first four products each fetch a block of the next band's weights, the others a share of the next run's
    /// rows, and the last four a block of the output.
    ///
    /// # Safety
    /// `arrays` are a workspace's, and hold the run's left factors.
    unsafe fn multiply<V: Vector>(&self, run: usize, band: usize, arrays: Arrays) {
        let (pairs, depth, panel_stride) = (self.plan.pairs(run), self.depth, self.product.weights.stride());
        let strips = pairs.len().div_ceil(TILE_ROWS);
        let is_last = (run + 1, band + 1) == (self.plan.runs, self.bands);
        let weights = self.weights::<V>(self.first, band);
        let next_weights =
            self.weights::<V>(self.first + usize::from(is_last) * 2 * depth, (band + 1) % self.bands);
        let mut upcoming = self.rows_after::<V>(run, band, (PRODUCTS - 4) * strips);
        for (index, terms) in RIGHT_FACTORS.into_iter().enumerate() {
            let step = (4 * LINE).div_ceil(strips);
            let weights_to_fetch =
                next_weights.get(index).map(|block| Upcoming { next: block.weights, panel_stride, step });
            let destination =
                index.checked_sub(PRODUCTS - 4).map(|block| self.place::<V>(pairs.start, band, block));
            let form = if terms.len() == 1 { form_right::<V, 1> } else { form_right::<V, 2> };
            // SAFETY: the blocks are part of the weights, and all offsets stay inside their arrays.
            unsafe {
                form(terms, &weights, [depth, panel_stride], arrays.right);
                let mut staged = Staged {
                    products: 1,
                    depth,
                    left: arrays.left.add(index * self.left_stride),
                    left_stride: self.left_stride,
                    strip_stride: TILE_ROWS * depth,
                    right: arrays.right,
                    right_stride: 0,
                    last_right: 0,
                    sums: arrays.sums.add(index * self.sums_stride),
                    sums_stride: 0,
                    resume: false,
                    upcoming: weights_to_fetch.unwrap_or(upcoming),
                    destination: destination.map(|place| (&self.product.sink, place)),
                };
                staged.run::<V>(pairs.len(), V::TILE_VECTORS);
                if weights_to_fetch.is_none() {
                    upcoming = staged.upcoming;
                }
            }
        }
    }

    /// A band's share of the next run's rows, to be fetched during so many strips, if the slab is all of them.
    fn rows_after<V: Vector>(&self, run: usize, band: usize, strips: usize) -> Upcoming {
        let (pairs, terms) = (self.plan.pairs(run), 2 * self.depth);
        let is_worthwhile = terms == self.product.weights.shape.depth && run + 1 < self.plan.runs;
        let share = if is_worthwhile { 2 * pairs.len() * terms / self.bands } else { 0 };
        let panel_stride = share / (V::TILE_COLUMNS / LINE);
        let step = panel_stride.div_ceil(strips * self.depth / 4).min(LINE);
        Upcoming { next: self.rows(pairs.end)[0].wrapping_add(band * share), panel_stride, step }
    }

    /// # Safety
    /// `sums` is a workspace's array of that name, and no other thread has this run and band.
    unsafe fn write<V: Vector>(&self, run: usize, band: usize, sums: *const f32) {
        let (pairs, sink) = (self.plan.pairs(run), &self.product.sink);
        for (strip, slots) in strips(pairs.len()).enumerate() {
            for (block, terms) in RESULTS.into_iter().enumerate() {
                let pair = pairs.start + slots.start;
                let rows = slots.len().min((self.plan.rows - block / 2).div_ceil(2) - pair);
                let place = self.place::<V>(pair, band, block);
                let outcome = Outcome {
                    terms,
                    product_stride: self.sums_stride,
                    sizes: &self.balance.sizes[place.channel..][..V::TILE_COLUMNS],
                    sink,
                    resume: self.first > 0,
                    finish: self.first + 2 * self.depth == self.product.weights.shape.depth,
                };
                // SAFETY: the caller's contract. Strips have several pairs, and only rows that exist are written.
                unsafe {
                    let sums = sums.add(strip * TILE_ROWS * V::TILE_COLUMNS);
                    with_tile!(write_tile::<V>[rows, V::TILE_VECTORS](&outcome, sums, &place));
                }
            }
        }
    }
}
