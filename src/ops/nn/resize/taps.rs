//! Which pixels make each output of one axis. Places are found in single precision, as the frameworks that trained the
//! models find them: which pixel is nearest can turn on the last bit.

use super::{Alignment, Interpolation, Nearest, Resize, Resized};
use crate::memory::Block;
use crate::ops::nn::bilinear::Between;
use crate::ops::prelude::*;

pub(super) struct Taps<T> {
    /// How many each output has.
    pub each: usize,
    pub pixels: Block<usize>,
    pub weights: Block<T>,
}

impl<T: Real> Taps<T> {
    /// Whether they leave an axis of `extent` pixels as it is.
    pub fn copy(&self, extent: usize) -> bool {
        let is_own =
            |(tap, (&pixel, weight)): (usize, (&usize, &T))| weight.is_zero() || pixel == tap / self.each;
        self.pixels.len() == extent * self.each
            && self.pixels.iter().zip(&*self.weights).enumerate().all(is_own)
    }
}

impl Nearest {
    pub(in crate::ops::nn) fn round<T: Real>(self, place: T) -> T {
        let (floor, half) = (place.floor(), T::of(0.5));
        let goes_up = match self {
            Self::Floor => false,
            Self::Ceiling => place > floor,
            Self::HalfDown => place - floor > half,
            Self::HalfUp => place - floor >= half,
            Self::HalfEven => {
                place - floor > half || (place - floor == half && floor.half().fract() != T::zero())
            }
        };
        if goes_up { floor + T::one() } else { floor }
    }

    pub(super) fn pixel(self, place: f32, extent: usize) -> usize {
        (self.round(place) as usize).min(extent - 1)
    }
}

impl Interpolation {
    /// How far from a place the pixels lie that count.
    pub(in crate::ops::nn) fn radius(self) -> usize {
        if matches!(self, Self::Cubic(_)) { 2 } else { 1 }
    }

    /// The weight of a pixel at `distance`, for the filters that blend.
    #[inline(always)]
    pub(in crate::ops::nn) fn weight<T: Real>(self, distance: T) -> T {
        let (x, number) = (distance.abs(), |number: f32| T::of(number));
        match self {
            Self::Cubic(a) if x <= T::one() => (number(a + 2.0) * x - number(a + 3.0)) * x * x + T::one(),
            Self::Cubic(a) if x < number(2.0) => {
                (((x - number(5.0)) * x + number(8.0)) * x - number(4.0)) * number(a)
            }
            _ => (T::one() - x).at_least(T::zero()),
        }
    }
}

impl Resized {
    pub(super) fn factor(&self, extent: usize) -> f32 {
        self.scale.unwrap_or(self.extent as f32 / extent as f32)
    }
}

impl Resize {
    /// The distance between the places of neighbouring outputs, unless they are cropped.
    pub(super) fn step(&self, resized: &Resized, extent: usize) -> f32 {
        match (self.alignment, resized.scale) {
            (Alignment::Corners, _) => (extent - 1) as f32 / (resized.extent.max(2) - 1) as f32,
            (_, Some(scale)) => scale.recip(),
            (_, None) => extent as f32 / resized.extent as f32,
        }
    }

    /// Where the output at `position` lies among `extent` pixels.
    pub(super) fn place(&self, resized: &Resized, extent: usize, position: usize) -> f32 {
        let (at, last, gaps) = (position as f32, (extent - 1) as f32, (resized.extent.max(2) - 1) as f32);
        // A division is exact for whole factors, where a product with the reciprocal may fall just short of a pixel.
        let shrunk = |distance: f32| match (self.interpolation, self.alignment) {
            (Interpolation::Nearest(_), Alignment::Corners) => distance * last / gaps,
            (Interpolation::Nearest(_), _) => distance / resized.factor(extent),
            _ => self.step(resized, extent) * distance,
        };
        let [start, end] = resized.crop;
        match self.alignment {
            Alignment::EdgesOrFirst if resized.extent == 1 => 0.0,
            Alignment::Edges | Alignment::EdgesOrFirst => shrunk(at + 0.5) - 0.5,
            Alignment::Middles => {
                (extent as f32 - shrunk(resized.extent as f32)) / 2.0 + shrunk(at + 0.5) - 0.5
            }
            Alignment::Corners | Alignment::Origins => shrunk(at),
            Alignment::EdgeToOrigin => shrunk(at + 0.5),
            Alignment::Crop(_) if resized.extent == 1 => (start + end) / 2.0 * last,
            Alignment::Crop(_) => start * last + at * (end - start) * last / gaps,
        }
    }

    /// How many taps each output has, and how much the filter widens.
    pub(super) fn reach(&self, resized: &Resized, extent: usize) -> (usize, f32) {
        // No filter need be wider than the image.
        let widening = if self.antialiases {
            resized.factor(extent).recip().clamp(1.0, 2.0 * extent as f32)
        } else {
            1.0
        };
        let radius = (self.interpolation.radius() as f32 * widening).ceil() as usize;
        let each = if matches!(self.interpolation, Interpolation::Nearest(_)) { 1 } else { 2 * radius };
        (each, widening)
    }

    pub(super) fn taps<T: Real>(&self, cpu: &Cpu, resized: &Resized, extent: usize) -> Result<Taps<T>> {
        let (each, widening) = self.reach(resized, extent);
        let count = each.saturating_mul(resized.extent);
        let mut taps = Taps { each, pixels: cpu.scratch(count)?, weights: cpu.scratch(count)? };
        for (position, (pixels, weights)) in
            taps.pixels.chunks_mut(each).zip(taps.weights.chunks_mut(each)).enumerate()
        {
            let place = self.place(resized, extent, position);
            if let Interpolation::Nearest(rounding) = self.interpolation {
                (pixels[0], weights[0]) = (rounding.pixel(place, extent), T::one());
            } else if each == 2 {
                [(pixels[0], weights[0]), (pixels[1], weights[1])] = Between::clamped(T::of(place), extent).0;
            } else {
                let first = f64::from(place).floor() + 1.0 - (each / 2) as f64;
                for (tap, (pixel, weight)) in pixels.iter_mut().zip(&mut *weights).enumerate() {
                    let at = first + tap as f64;
                    let counts = !self.excludes_outside || (0.0..extent as f64).contains(&at);
                    *pixel = (at as usize).min(extent - 1);
                    *weight = if counts {
                        T::of(self.interpolation.weight((at - f64::from(place)) / f64::from(widening)))
                    } else {
                        T::zero()
                    };
                }
                let total = sum(weights, |weight| weight);
                weights.iter_mut().for_each(|weight| *weight /= total);
            }
        }
        Ok(taps)
    }
}
