//! The one buffer that holds a forward pass's intermediate values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

use crate::Result;

const ALIGNMENT: usize = 64;

/// Hands out ranges of an arena in the order of the steps, reusing those that were given back.
#[derive(Default)]
pub(super) struct Layout {
    len: usize,
    gaps_by_start: BTreeMap<usize, usize>,
    /// `(length, start)` of the same gaps.
    gaps_by_len: BTreeSet<(usize, usize)>,
}

impl Layout {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn take(&mut self, bytes: usize) -> Result<Range<usize>> {
        if bytes == 0 {
            return Ok(0..0);
        }
        let needed = bytes.next_multiple_of(ALIGNMENT);
        let smallest_fit = self.gaps_by_len.range((needed, 0)..).next().map(|&(_, start)| start);
        let at_the_end =
            self.gaps_by_start.last_key_value().filter(|(_, end)| **end == self.len).map(|(start, _)| *start);
        let start = smallest_fit.or(at_the_end).unwrap_or(self.len);
        let end =
            start.checked_add(needed).ok_or_else(|| failure!("the size of the graph's values overflows"))?;
        if let Some(gap_end) = self.remove_gap(start).filter(|&gap_end| gap_end > end) {
            self.add_gap(end..gap_end);
        }
        self.len = self.len.max(end);
        Ok(start..start + bytes)
    }

    pub fn give_back(&mut self, range: &Range<usize>) {
        if range.is_empty() {
            return;
        }
        let end = range.end.next_multiple_of(ALIGNMENT);
        let before =
            self.gaps_by_start.range(..range.start).next_back().filter(|(_, end)| **end == range.start);
        let start = before.map_or(range.start, |(start, _)| *start);
        self.remove_gap(start);
        let end = self.remove_gap(end).unwrap_or(end);
        self.add_gap(start..end);
    }

    fn add_gap(&mut self, gap: Range<usize>) {
        self.gaps_by_len.insert((gap.len(), gap.start));
        self.gaps_by_start.insert(gap.start, gap.end);
    }

    fn remove_gap(&mut self, start: usize) -> Option<usize> {
        let end = self.gaps_by_start.remove(&start)?;
        self.gaps_by_len.remove(&(end - start, start));
        Some(end)
    }
}

/// The parts of an arena that a step may read: all but its outputs.
pub(super) struct Readable<'a>(SmallVec<[(usize, &'a [u8]); 4]>);

impl<'a> Readable<'a> {
    pub fn get(&self, range: &Range<usize>) -> &'a [u8] {
        if range.is_empty() {
            return &[];
        }
        let (start, part) = self.0[self.0.partition_point(|(start, _)| *start <= range.start) - 1];
        &part[range.start - start..range.end - start]
    }
}

/// Carves the disjoint `outputs` out of `arena`, and gives them in their own order.
pub(super) fn split<'a>(
    arena: &'a mut [u8],
    outputs: &[Range<usize>],
) -> (Readable<'a>, SmallVec<[&'a mut [u8]; 2]>) {
    let mut order: SmallVec<[usize; 2]> =
        (0..outputs.len()).filter(|&index| !outputs[index].is_empty()).collect();
    order.sort_unstable_by_key(|&index| outputs[index].start);
    let mut writable: SmallVec<[&mut [u8]; 2]> = outputs.iter().map(|_| Default::default()).collect();
    let (mut readable, mut rest, mut rest_start) = (SmallVec::new(), arena, 0);
    for index in order {
        let (before, from_output) = rest.split_at_mut(outputs[index].start - rest_start);
        readable.push((rest_start, &*before));
        (writable[index], rest) = from_output.split_at_mut(outputs[index].len());
        rest_start = outputs[index].end;
    }
    readable.push((rest_start, &*rest));
    (Readable(readable), writable)
}
