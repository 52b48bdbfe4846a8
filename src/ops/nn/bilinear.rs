//! Reading between pixels.

use crate::ops::prelude::*;

/// The two pixels along one axis that a point lies between, and their weights.
#[derive(Clone, Copy)]
pub(crate) struct Between<T>(pub [(usize, T); 2]);

impl<T: Real> Between<T> {
    /// A point beyond the outermost pixel takes its value. `extent` is not 0.
    #[inline(always)]
    pub fn clamped(point: T, extent: usize) -> Self {
        let (point, last) = (point.at_least(T::zero()), extent - 1);
        let low = (point.cast::<i64>() as usize).min(last);
        let fraction = if low == last { T::zero() } else { point - T::count(low) };
        Self([(low, T::one() - fraction), (last.min(low + 1), fraction)])
    }

    /// Like `clamped`, for points at most one pixel outside.
    #[inline(always)]
    pub fn near(point: T, extent: usize) -> Option<Self> {
        (extent > 0 && point >= -T::one() && point <= T::count(extent)).then(|| Self::clamped(point, extent))
    }

    /// Pixels outside count as 0. There is nothing to read if both are.
    #[inline(always)]
    pub fn zero_padded(point: T, extent: usize) -> Option<Self> {
        let mut between = Self::near(point, extent)?;
        let outside = (-point).at_least(point - T::count(extent - 1)).at_least(T::zero());
        between.0[0].1 -= outside;
        Some(between)
    }
}

/// The value at a point of a plane whose lines have `width` pixels: 0 if it is outside.
#[inline(always)]
pub(crate) fn interpolate<T: Real>(
    plane: &[T],
    width: usize,
    y: Option<Between<T>>,
    x: Option<Between<T>>,
) -> T {
    let Some((Between(lines), Between(columns))) = y.zip(x) else { return T::zero() };
    let along = |y: usize| columns.iter().map(|&(x, weight)| plane[y * width + x] * weight).sum::<T>();
    lines.iter().map(|&(y, weight)| along(y) * weight).sum()
}
