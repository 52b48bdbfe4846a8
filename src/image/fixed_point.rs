//! OpenCV's linear resizing of bytes, with its roundings: they darken about one value in eight by a level.

use super::Size;
use crate::Result;
use crate::memory::Block;

/// What a weight of 1 is.
const ONE: f32 = 2048.0;

/// The two source positions that a target pixel lies between, and their weights.
pub(super) fn taps(target: usize, from: usize, to: usize) -> ([usize; 2], [u32; 2]) {
    let centre = ((target as f64 + 0.5) * (1.0 / (to as f64 / from as f64)) - 0.5) as f32;
    let (before, fraction) = (centre.floor(), centre - centre.floor());
    (
        [0, 1].map(|step| (before as i64 + step).clamp(0, from as i64 - 1) as usize),
        [1.0 - fraction, fraction].map(|weight| (weight * ONE).round_ties_even() as u32),
    )
}

pub(super) struct FixedPointResampler {
    from: Size,
    to: Size,
    /// For each value of a resized row, the places of its two sources and then their weights.
    across: Block<[usize; 4]>,
    /// The latest even and odd source rows, blended across.
    blended: [Block<u32>; 2],
    resized: Block<u8>,
    next_target: usize,
}

impl FixedPointResampler {
    pub(super) fn new(from: Size, to: Size, channels: usize) -> Result<Self> {
        ensure!(!from.is_empty() && !to.is_empty(), "cannot resize {from} pixels to {to}");
        let len = Size { height: 1, ..to }.values(channels)?;
        let across = Block::collect((0..len).map(|place| {
            let (sources, weights) = taps(place / channels, from.width, to.width);
            let [left, right] = sources.map(|x| x * channels + place % channels);
            [left, right, weights[0] as usize, weights[1] as usize]
        }))?;
        let blended = [Block::zeroed(len)?, Block::zeroed(len)?];
        Ok(Self { from, to, across, blended, resized: Block::zeroed(len)?, next_target: 0 })
    }

    /// Takes source row `y`, and emits each row of the result that it completes. Row 0 starts a picture.
    pub(super) fn push(&mut self, y: usize, row: &[u8], emit: &mut dyn FnMut(usize, &[u8])) {
        if y == 0 {
            self.next_target = 0;
        }
        let (from, to) = (self.from.height, self.to.height);
        if self.next_target == to || y < taps(self.next_target, from, to).0[0] {
            return;
        }
        for (sum, &[left, right, first, second]) in self.blended[y % 2].iter_mut().zip(self.across.iter()) {
            *sum = ((usize::from(row[left]) * first + usize::from(row[right]) * second) >> 4) as u32;
        }
        while self.next_target < to {
            let ([above, below], [first, second]) = taps(self.next_target, from, to);
            if below > y {
                break;
            }
            let pairs = self.blended[above % 2].iter().zip(self.blended[below % 2].iter());
            for (level, (&upper, &lower)) in self.resized.iter_mut().zip(pairs) {
                *level = ((((upper * first) >> 16) + ((lower * second) >> 16) + 2) >> 2) as u8;
            }
            emit(self.next_target, &self.resized);
            self.next_target += 1;
        }
    }
}
