//! The geometry of boxes.

use crate::mxnet::prelude::*;

choices! {
    pub(super) enum Format { Center = "center", Corner = "corner" }
}

impl Format {
    /// Left, top, right and bottom.
    #[inline(always)]
    pub fn corners<T: Real>(self, given: [T; 4]) -> [T; 4] {
        let [x, y, width, height] = given;
        match self {
            Self::Center => [x - width.half(), y - height.half(), x + width.half(), y + height.half()],
            Self::Corner => given,
        }
    }

    /// The centre's x and y, the width and the height.
    #[inline(always)]
    pub fn centered<T: Real>(self, given: [T; 4]) -> [T; 4] {
        let [left, top, right, bottom] = given;
        match self {
            Self::Center => given,
            Self::Corner => [(left + right).half(), (top + bottom).half(), right - left, bottom - top],
        }
    }

    /// It is 0 for a box that is inside out.
    #[inline(always)]
    pub fn area<T: Real>(self, given: [T; 4]) -> T {
        let [_, _, width, height] = self.centered(given);
        width.at_least(T::zero()) * height.at_least(T::zero())
    }

    pub fn iou<T: Real>(self, a: [T; 4], b: [T; 4]) -> T {
        let shared = intersection(self.corners(a), self.corners(b), T::zero());
        if shared <= T::zero() { T::zero() } else { shared / (self.area(a) + self.area(b) - shared) }
    }
}

/// The area that two boxes share. `margin` is 1 where coordinates name the last pixel inside.
#[inline(always)]
pub(super) fn intersection<T: Real>(a: [T; 4], b: [T; 4], margin: T) -> T {
    let overlap = |axis: usize| {
        (a[axis + 2].at_most(b[axis + 2]) - a[axis].at_least(b[axis]) + margin).at_least(T::zero())
    };
    overlap(0) * overlap(1)
}

/// The four coordinates that `values` starts with.
#[inline(always)]
pub(super) fn quad<T: Copy>(values: &[T]) -> [T; 4] {
    *values.first_chunk().expect("the shape rule leaves room for a box")
}

#[inline(always)]
pub(super) fn quads<T>(values: &[T]) -> &[[T; 4]] {
    values.as_chunks().0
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
                store(index, Format::Center.corners([x, y, factor[0] * width, factor[1] * height]));
            }
        }
    }
}
