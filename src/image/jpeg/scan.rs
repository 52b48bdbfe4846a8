//! The order of the blocks in a scan, and its restart markers.

use super::arithmetic::Arithmetic;
use super::blocks::{Blocks, Coefficients};
use super::ends_early;
use super::huffman::Huffman;
use super::segments::{FIRST_RESTART, Frame, Scan, Segments, next_marker};
use crate::Result;
use crate::image::Size;

/// A way of coding coefficients.
pub(super) trait Entropy<'a> {
    /// Adds to `block` what the scan holds next. Faults are reported by [`Self::unread`].
    fn decode(&mut self, member: usize, block: Coefficients);

    /// The rest of the stream, if every block so far was there in full.
    fn unread(&self) -> Result<&'a [u8]>;

    /// Forgets everything, and goes on from `data`.
    fn restart(&mut self, data: &'a [u8]);
}

/// What follows the restart marker that is due after `intervals` intervals. Any other means lost data.
pub(super) fn after_restart(unread: &[u8], intervals: usize) -> Result<&[u8]> {
    let due = FIRST_RESTART + ((intervals - 1) % 8) as u8;
    next_marker(unread).filter(|&(marker, _)| marker == due).map(|(_, rest)| rest).ok_or_else(ends_early)
}

pub(super) struct ScanReader<'a> {
    entropy: Box<dyn Entropy<'a> + 'a>,
    /// Each member's component, and its blocks across and down one unit.
    members: Vec<(usize, Size)>,
    pub units: Size,
    restart_interval: usize,
    intervals_read: usize,
    units_in_interval: usize,
}

impl<'a> ScanReader<'a> {
    pub(super) fn new(segments: &Segments<'a>, frame: &Frame, scan: &Scan<'a>) -> Result<Self> {
        let (members, units) = if let [only] = scan.members[..] {
            let blocks = frame.size_of(only.component).in_tiles_of(Size { width: 8, height: 8 });
            (vec![(only.component, Size { width: 1, height: 1 })], blocks)
        } else {
            let components = scan.members.iter().map(|member| member.component);
            (components.map(|index| (index, frame.components[index].sampling)).collect(), frame.units())
        };
        let entropy: Box<dyn Entropy> = match frame.is_arithmetic {
            true => Box::new(Arithmetic::new(segments, scan)),
            false => Box::new(Huffman::new(segments, scan)?),
        };
        let restart_interval = segments.restart_interval;
        Ok(Self { entropy, members, units, restart_interval, intervals_read: 0, units_in_interval: 0 })
    }

    /// Reads the next row of units into row `target` of them in `blocks`, and gives the rest of the stream.
    pub(super) fn read_row(&mut self, blocks: &mut [Blocks], target: usize) -> Result<&'a [u8]> {
        for unit in 0..self.units.width {
            if self.restart_interval != 0 && self.units_in_interval == self.restart_interval {
                (self.intervals_read, self.units_in_interval) = (self.intervals_read + 1, 0);
                self.entropy.restart(after_restart(self.entropy.unread()?, self.intervals_read)?);
            }
            self.units_in_interval += 1;
            for (member, &(component, Size { width, height })) in self.members.iter().enumerate() {
                for row in target * height..(target + 1) * height {
                    for column in unit * width..(unit + 1) * width {
                        self.entropy.decode(member, blocks[component].at(column, row));
                    }
                }
            }
        }
        self.entropy.unread()
    }
}
