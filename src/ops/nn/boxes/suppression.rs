//! Greedy non-maximum suppression.

use super::intersection;
use crate::cpu::vectorize;
use crate::memory::Block;
use crate::ops::prelude::*;

/// A box is compared with this many kept ones at once.
const LANES: usize = 32;

/// Left, top, right, bottom, area and class, of `LANES` boxes each.
const FIELDS: usize = 6;

/// When a box hides a worse one of its class.
#[derive(Clone, Copy)]
pub(crate) struct Overlap<T> {
    pub threshold: T,
    /// Whether an intersection over union that equals the threshold is enough.
    pub inclusive: bool,
    /// See [`intersection`].
    pub margin: T,
}

/// The boxes that have been kept so far.
pub(crate) struct Survivors<T> {
    overlap: Overlap<T>,
    fields: Block<T>,
    len: usize,
}

impl<T: Real> Survivors<T> {
    pub fn new(cpu: &Cpu, overlap: Overlap<T>, capacity: usize) -> Result<Self> {
        let mut fields = cpu.scratch(capacity.next_multiple_of(LANES) * FIELDS)?;
        // No box has the class NaN, so unused lanes hide nothing.
        fields.fill(T::nan());
        Ok(Self { overlap, fields, len: 0 })
    }

    /// Keeps a box unless one that was kept hides it. Boxes must come best first.
    pub fn admit(&mut self, cpu: &Cpu, corners: [T; 4], area: T, class: T) -> bool {
        let Overlap { threshold, inclusive, margin } = self.overlap;
        let groups = self.fields.as_chunks_mut::<LANES>().0.as_chunks_mut::<FIELDS>().0;
        let is_hidden = vectorize(
            cpu,
            #[inline(always)]
            || {
                for [left, top, right, bottom, areas, classes] in &groups[..self.len.div_ceil(LANES)] {
                    let mut hits = 0_u32;
                    for lane in 0..LANES {
                        let shared =
                            intersection([left[lane], top[lane], right[lane], bottom[lane]], corners, margin);
                        let iou = shared / (areas[lane] + area - shared);
                        hits += u32::from(
                            (classes[lane] == class) & ((iou > threshold) | (inclusive & (iou == threshold))),
                        );
                    }
                    if hits > 0 {
                        return true;
                    }
                }
                false
            },
        );
        if !is_hidden {
            for (field, value) in
                groups[self.len / LANES].iter_mut().zip(corners.into_iter().chain([area, class]))
            {
                field[self.len % LANES] = value;
            }
            self.len += 1;
        }
        !is_hidden
    }
}
