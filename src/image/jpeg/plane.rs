//! The latest rows of one component's samples, and their enlargement to the size of the photo.

use super::blocks::Blocks;
use super::segments::Frame;
use crate::Result;
use crate::cpu::{Cpu, vectorize};
use crate::image::Size;
use crate::memory::Block;

pub(super) struct Plane {
    /// A ring of two rows of units, as an enlarged row may lie between them.
    samples: Block<u8>,
    stride: usize,
    size: Size,
    sampling: Size,
    full_sampling: Size,
    /// Four times a row that is interpolated downwards, between copies of its first and last value.
    blended: Block<u16>,
    enlarged: Block<u8>,
}

impl Plane {
    pub(super) fn new(frame: &Frame, component: usize, blocks: &Blocks) -> Result<Self> {
        let (size, sampling) = (frame.size_of(component), frame.components[component].sampling);
        let stride = blocks.samples_across();
        Ok(Self {
            samples: Block::for_overwrite(stride * 16 * sampling.height)?,
            stride,
            size,
            sampling,
            full_sampling: frame.full_sampling(),
            blended: Block::for_overwrite(size.width + 2)?,
            enlarged: Block::for_overwrite(frame.size.width.next_multiple_of(2))?,
        })
    }

    /// Makes the samples of row `unit_row` of units from row `source` of them in `blocks`.
    pub(super) fn load(
        &mut self,
        unit_row: usize,
        blocks: &mut Blocks,
        source: usize,
        quantization: &[u16; 64],
    ) {
        let rows = self.sampling.height;
        for row in 0..rows {
            let samples = &mut self.samples[(unit_row % 2 * rows + row) * 8 * self.stride..];
            blocks.take_samples(source * rows + row, quantization, samples);
        }
    }

    /// Row `y` of the photo, and some padding. As in libjpeg, halved sides are interpolated and others repeated.
    pub(super) fn row(&mut self, y: usize) -> &[u8] {
        let Self { size, sampling, full_sampling: full, stride, .. } = *self;
        let (samples, blended, enlarged) = (&*self.samples, &mut *self.blended, &mut *self.enlarged);
        let stored = |row: usize| &samples[row % (16 * sampling.height) * stride..][..size.width];
        let nearest = y * sampling.height / full.height;
        let neighbour = match y % 2 {
            0 => nearest.saturating_sub(1),
            _ => (nearest + 1).min(size.height - 1),
        };
        let (near, far) = (stored(nearest), stored(neighbour));
        let ratio = |full: usize, own: usize| if full.is_multiple_of(own) { full / own } else { 0 };
        match (ratio(full.width, sampling.width), ratio(full.height, sampling.height)) {
            (1, 2) => {
                for ((level, &near), &far) in enlarged.iter_mut().zip(near).zip(far) {
                    *level = ((3 * u16::from(near) + u16::from(far) + 1 + (y % 2) as u16) >> 2) as u8;
                }
            }
            (1, _) => return near,
            (2, 1) if size.width > 2 => double(near, near, [4, 8], blended, enlarged),
            (2, 2) if size.width > 2 => double(near, far, [8, 7], blended, enlarged),
            _ => {
                for (x, level) in enlarged.iter_mut().enumerate() {
                    *level = near[(x * sampling.width / full.width).min(size.width - 1)];
                }
            }
        }
        enlarged
    }
}

/// Weighs the nearer sample three to one, down and then across. Even and odd pixels round with their own bias.
fn double(near: &[u8], far: &[u8], biases: [u16; 2], blended: &mut [u16], enlarged: &mut [u8]) {
    vectorize(
        Cpu::configured(),
        #[inline(always)]
        || {
            for ((sum, &near), &far) in blended[1..].iter_mut().zip(near).zip(far) {
                *sum = 3 * u16::from(near) + u16::from(far);
            }
            (blended[0], blended[near.len() + 1]) = (blended[1], blended[near.len()]);
            let neighbourhoods = blended.iter().zip(&blended[1..]).zip(&blended[2..]);
            for (pair, ((left, own), right)) in enlarged.as_chunks_mut().0.iter_mut().zip(neighbourhoods) {
                let (even, odd) = ((3 * own + left + biases[0]) >> 4, (3 * own + right + biases[1]) >> 4);
                *pair = (even | odd << 8).to_le_bytes();
            }
        },
    );
}
