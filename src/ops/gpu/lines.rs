//! Work along the middle axis of `[outer, len, inner]`: by teams of threads, and sorting.

use std::ffi::CStr;

use super::{Operand, Work};
use crate::cuda::{Argument, Fields, Kernel, Launch, Real, Source, THREADS, arguments, fields};
use crate::tensor::DType;

/// A member of a team is given at most this many elements of its line, while the team can grow.
const ELEMENTS_PER_THREAD: usize = 16;
/// So many interleaved lines keep a device busy although each warp takes 32 of them.
const MANY_LINES: usize = 8192;
/// Otherwise a warp reads so many neighbours, whose floats fill a sector of the cache.
const FEWEST_NEIGHBOURS: usize = 8;
/// Shorter lines are sorted whole.
const SHORTEST_SELECTED: usize = 256;

/// The blocks for these lines, and the kernels' `Lines`. A pack has `lanes` elements.
fn teams([outer, len, inner]: [usize; 3], lanes: usize) -> (usize, Argument) {
    let count = outer * inner;
    let are_interleaved = inner > 1 && count >= FEWEST_NEIGHBOURS;
    let most = match are_interleaved {
        false => THREADS,
        true if count >= MANY_LINES => THREADS / 32,
        true => THREADS / FEWEST_NEIGHBOURS,
    };
    let are_packed = inner == 1 && len.is_multiple_of(lanes);
    // Along a short row, neighbouring threads must still read neighbouring elements.
    let least =
        if inner == 1 { len.div_ceil(if are_packed { lanes } else { 1 }).min(FEWEST_NEIGHBOURS) } else { 1 };
    let size = len.div_ceil(ELEMENTS_PER_THREAD).max(least).next_power_of_two().min(most);
    let spacing = if are_interleaved { THREADS / size } else { 1 };
    let [size_bits, spacing_bits] = [size, spacing].map(|power| power.ilog2() as usize);
    let lines = fields![count, len, Fields::divisor(inner), size_bits, spacing_bits, are_packed];
    (count.div_ceil(THREADS / size), lines.into())
}

impl Work {
    /// Launches a kernel of `lines.cu`. `more` follows the arguments that they all take.
    pub(crate) fn each_line(
        &mut self,
        name: &'static CStr,
        [output, data]: [Operand<'_>; 2],
        lines: [usize; 3],
        more: Vec<Argument>,
    ) -> Option<()> {
        let kernel = Source::Lines.kernel(data.real()?, name);
        self.in_teams(kernel, arguments![output, data], lines, data.lanes(), more);
        Some(())
    }

    /// The kernel's `Lines` come between the two lists of arguments.
    pub(crate) fn in_teams(
        &mut self,
        kernel: Kernel,
        mut arguments: Vec<Argument>,
        lines: [usize; 3],
        lanes: usize,
        more: Vec<Argument>,
    ) {
        let (blocks, lines) = teams(lines, lanes);
        arguments.extend([lines].into_iter().chain(more));
        self.launch(Launch { kernel, blocks, arguments });
    }

    /// A kernel of `reductions.cu`, and `data` as it takes that. There is none for uint64.
    pub(crate) fn reduction<'a>(
        &mut self,
        name: &'static CStr,
        data: Operand<'a>,
    ) -> Option<(Kernel, Operand<'a>)> {
        match data.real() {
            Some(real) => Some((Source::Reductions.kernel(real, name), data)),
            None if data.dtype == DType::U64 => None,
            None => {
                Some((Source::IntegerReductions.kernel(Real::Float, name), self.read_as(data, DType::I64)))
            }
        }
    }

    /// Fills `order` with the int64 indices of the first elements of each line, once that is sorted.
    pub(crate) fn rank(
        &mut self,
        order: Operand<'_>,
        data: Operand<'_>,
        [outer, len, inner]: [usize; 3],
        descends: bool,
    ) -> Option<()> {
        let (source, lines) = (Source::Sorting, outer * inner);
        let (taken, tile) = (order.count() / lines, 4 * source.threads());
        let selects = len > SHORTEST_SELECTED && taken.next_power_of_two() < len;
        let pitch = if selects { taken } else { len }.next_power_of_two();
        let (count, listed) = (lines * pitch, if selects { len } else { pitch });
        i32::try_from(count).ok()?;
        // An entry has two words.
        let mut entries = self.scratch(&[lines, listed, 2], DType::U64).slot;
        let [along, across] = [listed, inner].map(Fields::divisor);
        let arguments =
            arguments![entries, lines * listed, along, data, data.dtype.id(), len, across, descends];
        self.each_item(source, c"list_entries", lines * listed, arguments);
        if selects {
            let all = std::mem::replace(&mut entries, self.scratch(&[count, 2], DType::U64).slot);
            let key_bytes: usize = if data.computed_dtype() == DType::F32 { 4 } else { 8 };
            let arguments = arguments![entries, taken, pitch, all, len, key_bytes];
            self.launch(Launch {
                kernel: source.kernel(Real::Float, c"select_entries"),
                blocks: lines,
                arguments,
            });
        }
        let within_tiles = |least: usize, most: usize| Launch {
            kernel: source.kernel(Real::Float, c"sort_tiles"),
            blocks: count.div_ceil(tile),
            arguments: arguments![entries, count, pitch, least, most],
        };
        self.launch(within_tiles(2, pitch.min(tile)));
        for size in (tile.ilog2() + 1..=pitch.ilog2()).map(|bits| 1_usize << bits) {
            for distance in (tile.ilog2()..size.ilog2()).rev().map(|bits| 1_usize << bits) {
                let arguments = arguments![entries, count / 2, pitch, size, distance];
                self.each_item(source, c"sort_across_tiles", count / 2, arguments);
            }
            self.launch(within_tiles(size, size));
        }
        let [along, across] = [taken, inner].map(Fields::divisor);
        let arguments = arguments![order, order.count(), along, across, entries, pitch];
        self.each_item(source, c"write_order", order.count(), arguments);
        Some(())
    }

    /// Replaces each of `counts` by the sum of those before it, and writes the sum of all to the int64 `total`.
    pub(crate) fn count_before(&mut self, counts: Operand<'_>, total: Operand<'_>) {
        self.each_item(Source::Indexing, c"count_before", 1, arguments![counts, counts.count(), total]);
    }
}
