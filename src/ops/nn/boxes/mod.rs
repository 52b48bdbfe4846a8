//! Boxes, and non-maximum suppression.

pub(crate) mod gpu;
mod ranking;
mod rows;
mod select;
mod suppression;

pub(crate) use ranking::Ranking;
pub use rows::SuppressRows;
pub use select::SelectBoxes;
pub(crate) use suppression::{Overlap, Survivors};

use crate::ops::prelude::*;

/// What the four coordinates of a box are.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BoxFormat {
    /// The centre's x and y, the width and the height.
    Center,
    /// Left, top, right and bottom.
    Corner,
}

impl BoxFormat {
    /// Left, top, right and bottom.
    #[inline(always)]
    pub(crate) fn corners<T: Real>(self, given: [T; 4]) -> [T; 4] {
        let [x, y, width, height] = given;
        match self {
            Self::Center => [x - width.half(), y - height.half(), x + width.half(), y + height.half()],
            Self::Corner => given,
        }
    }

    /// The centre's x and y, the width and the height.
    #[inline(always)]
    pub(crate) fn centered<T: Real>(self, given: [T; 4]) -> [T; 4] {
        let [left, top, right, bottom] = given;
        match self {
            Self::Center => given,
            Self::Corner => [(left + right).half(), (top + bottom).half(), right - left, bottom - top],
        }
    }

    /// It is 0 for a box that is inside out.
    #[inline(always)]
    pub(crate) fn area<T: Real>(self, given: [T; 4]) -> T {
        let [_, _, width, height] = self.centered(given);
        width.at_least(T::zero()) * height.at_least(T::zero())
    }

    pub(crate) fn iou<T: Real>(self, a: [T; 4], b: [T; 4]) -> T {
        let shared = intersection(self.corners(a), self.corners(b), T::zero());
        if shared <= T::zero() { T::zero() } else { shared / (self.area(a) + self.area(b) - shared) }
    }
}

/// The area that two boxes share. `margin` is 1 where coordinates name the last pixel inside.
#[inline(always)]
pub(crate) fn intersection<T: Real>(a: [T; 4], b: [T; 4], margin: T) -> T {
    let overlap = |axis: usize| {
        (a[axis + 2].at_most(b[axis + 2]) - a[axis].at_least(b[axis]) + margin).at_least(T::zero())
    };
    overlap(0) * overlap(1)
}

/// The four coordinates that `values` starts with.
#[inline(always)]
pub(crate) fn quad<T: Copy>(values: &[T]) -> [T; 4] {
    *values.first_chunk().expect("the shape rule leaves room for a box")
}

#[inline(always)]
pub(crate) fn quads<T>(values: &[T]) -> &[[T; 4]] {
    values.as_chunks().0
}
