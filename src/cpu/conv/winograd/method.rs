//! The one-dimensional methods that a tile applies along both of its sides.
//!
//! At stride 2, the outer taps of three meet only even inputs, which makes a filter of two taps. The middle tap meets
//! the odd inputs. Those pass through as points of their own, after the others, and all have that tap as their filter.

use super::points::Points;
use crate::cpu::simd::Vector;

pub(super) const MAX_SIDE: usize = 6;
pub(super) const MAX_SPAN: usize = 11;
pub(super) const MAX_TAPS: usize = 4;

/// Values along a tile's side. Only as many as the method has mean anything.
pub(super) type Line<V> = [V; MAX_SPAN];

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub kernel: usize,
    pub stride: usize,
    /// Outputs along a side.
    pub side: usize,
}

impl Tile {
    /// The sizes that there are methods for.
    pub fn all(kernel: usize, stride: usize) -> impl Iterator<Item = Self> {
        let sides: &[usize] = match (kernel, stride) {
            (3, 1) => &[2, 3, 4, 5, 6],
            (3, 2) => &[4, 5],
            (4, 1) => &[5],
            _ => &[],
        };
        sides.iter().map(move |&side| Self { kernel, stride, side })
    }

    /// Inputs along a side, and as many points.
    pub const fn span(&self) -> usize {
        (self.side - 1) * self.stride + self.kernel
    }

    /// The points along a side that have filters of their own.
    pub const fn filters(&self) -> usize {
        self.span() - (self.stride - 1) * (self.side - 1)
    }
}

/// Calls `$kernel::<$vector, M>` with the method for one of [`Tile::all`].
macro_rules! with_method {
    ($kernel:ident::<$vector:ident>[$tile:expr] $arguments:tt) => {{
        use super::method::Interpolation;
        match ($tile.kernel, $tile.stride, $tile.side) {
            (4, ..) => $kernel::<$vector, Interpolation<8, 4, 1>> $arguments,
            (_, 2, 4) => $kernel::<$vector, Interpolation<5, 2, 2>> $arguments,
            (_, 2, _) => $kernel::<$vector, Interpolation<6, 2, 2>> $arguments,
            (.., 2) => $kernel::<$vector, Interpolation<4, 3, 1>> $arguments,
            (.., 3) => $kernel::<$vector, Interpolation<5, 3, 1>> $arguments,
            (.., 4) => $kernel::<$vector, Interpolation<6, 3, 1>> $arguments,
            (.., 5) => $kernel::<$vector, Interpolation<7, 3, 1>> $arguments,
            _ => $kernel::<$vector, Interpolation<8, 3, 1>> $arguments,
        }
    }};
}
pub(super) use with_method;

/// What a filter is at one point.
pub(super) enum Filter {
    Tap(usize),
    /// The polynomial of every `stride`th tap, at this value.
    At(f32),
}

pub(super) trait Method {
    const TILE: Tile;
    const SPAN: usize = Self::TILE.span();

    fn input<V: Vector>(inputs: &Line<V>) -> Line<V>;
    fn filter_at(point: usize) -> Filter;
    fn filter<V: Vector>(taps: &[V; MAX_TAPS]) -> Line<V>;
    fn output<V: Vector>(products: &Line<V>) -> Line<V>;
}

/// `TAPS` are those that the `P` points serve.
pub(super) struct Interpolation<const P: usize, const TAPS: usize, const STRIDE: usize>;

#[inline(always)]
fn every<V: Vector, const N: usize>(stride: usize, values: &[V]) -> [V; N] {
    let mut taken = [V::zero(); N];
    for at in 0..N {
        taken[at] = values[at * stride];
    }
    taken
}

#[inline(always)]
fn widened<V: Vector, const P: usize>(values: [V; P]) -> Line<V> {
    let mut line = [V::zero(); MAX_SPAN];
    line[..P].copy_from_slice(&values);
    line
}

impl<const P: usize, const TAPS: usize, const STRIDE: usize> Method for Interpolation<P, TAPS, STRIDE> {
    const TILE: Tile =
        Tile { kernel: (TAPS - 1) * STRIDE + 1, stride: STRIDE, side: Points::<P, TAPS>::OUTPUTS };

    #[inline(always)]
    fn input<V: Vector>(inputs: &Line<V>) -> Line<V> {
        let mut points = widened(Points::<P, TAPS>::input(&every(STRIDE, inputs)));
        for odd in 0..Self::SPAN - P {
            points[P + odd] = inputs[2 * odd + 1];
        }
        points
    }

    #[inline(always)]
    fn filter_at(point: usize) -> Filter {
        match point {
            0 => Filter::Tap(0),
            _ if point >= P => Filter::Tap(1),
            _ => Points::<P, TAPS>::at(point).map_or(Filter::Tap(Self::TILE.kernel - 1), Filter::At),
        }
    }

    #[inline(always)]
    fn filter<V: Vector>(taps: &[V; MAX_TAPS]) -> Line<V> {
        let mut points = widened(Points::<P, TAPS>::filter(every(STRIDE, taps)));
        points[P] = taps[1];
        points
    }

    #[inline(always)]
    fn output<V: Vector>(products: &Line<V>) -> Line<V> {
        let mut outputs = widened(Points::<P, TAPS>::output(&every(1, products)));
        for odd in 0..Self::SPAN - P {
            outputs[odd] = outputs[odd] + products[P + odd];
        }
        outputs
    }
}
