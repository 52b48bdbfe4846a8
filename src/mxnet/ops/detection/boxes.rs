//! Boxes as offsets from anchors, and the attributes that detectors share.

use crate::mxnet::prelude::*;
use crate::mxnet::{AttributeKind, AttributeValue};
use crate::ops::nn::BoxFormat;

impl AttributeValue for BoxFormat {
    const KIND: AttributeKind = AttributeKind::Text;

    fn parse(text: &str) -> Option<Self> {
        match text {
            "center" => Some(Self::Center),
            "corner" => Some(Self::Corner),
            _ => None,
        }
    }

    fn expected() -> String {
        "one of center, corner".to_owned()
    }
}

/// A limit that MXNet switches off by making it 0 or less.
pub(super) fn positive_limit(limit: i32) -> usize {
    if limit > 0 { limit as usize } else { usize::MAX }
}

/// The offsets that take an anchor to a target. Both are centred.
pub(super) fn encode<T: Real>(anchor: [T; 4], target: [T; 4]) -> [T; 4] {
    let shift = |axis: usize| (target[axis] - anchor[axis]) / anchor[axis + 2];
    [shift(0), shift(1), (target[2] / anchor[2]).ln(), (target[3] / anchor[3]).ln()]
}

/// Undoes `encode`, after scaling the offsets.
pub(super) struct Decoder<T> {
    pub scales: [T; 4],
    /// The largest logarithm by which a box may grow.
    pub max_growth: T,
}

impl<T: Real> Decoder<T> {
    /// Calls `store(index, corners)` for each of `count` boxes, given its offsets and its centred anchor.
    #[inline(always)]
    pub fn decode(
        &self,
        cpu: &Cpu,
        count: usize,
        offsets: impl Fn(usize) -> [T; 4],
        anchor: impl Fn(usize) -> [T; 4],
        mut store: impl FnMut(usize, [T; 4]),
    ) {
        // The exponentials of this many boxes are taken together, with vectors.
        const TILE: usize = 256;
        let (scales, mut factors) = (self.scales, [[T::zero(); 2]; TILE]);
        for first in (0..count).step_by(TILE) {
            let factors = &mut factors[..TILE.min(count - first)];
            for (index, factor) in (first..).zip(factors.iter_mut()) {
                let [_, _, width, height] = offsets(index);
                *factor = [
                    (width * scales[2]).at_most(self.max_growth),
                    (height * scales[3]).at_most(self.max_growth),
                ];
            }
            T::apply(Function::Exp, cpu, factors.as_flattened_mut());
            for (index, factor) in (first..).zip(factors.iter()) {
                let ([dx, dy, ..], [x, y, width, height]) = (offsets(index), anchor(index));
                let (x, y) = (dx * scales[0] * width + x, dy * scales[1] * height + y);
                store(index, BoxFormat::Center.corners([x, y, factor[0] * width, factor[1] * height]));
            }
        }
    }
}
