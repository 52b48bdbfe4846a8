//! Resampling filters, as the weights that they give along one axis.

use std::f64::consts::PI;
use std::ops::Range;

use super::Size;
use crate::Result;
use crate::memory::Block;

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Filter {
    /// OpenCV's `INTER_NEAREST`: the pixel under the top left corner.
    Nearest,
    /// The pixel under the centre, as Java 2D picks it.
    NearestCentre,
    /// OpenCV's `INTER_LINEAR`, which reads 2x2 pixels however much it shrinks.
    #[default]
    Linear,
    /// The same, and for a model's input exactly the bytes that OpenCV gives.
    FixedPointLinear,
    /// Pillow's `BILINEAR`, which widens as it shrinks.
    Antialiased,
    /// Pillow's `BICUBIC`.
    AntialiasedCubic,
    /// Pillow's `LANCZOS`.
    AntialiasedLanczos,
    /// OpenCV's `INTER_CUBIC`.
    Cubic,
    /// OpenCV's `INTER_AREA`.
    Area,
    /// OpenCV's `INTER_LANCZOS4`.
    Lanczos,
}

impl Filter {
    /// How many source pixels one of Pillow's filters reaches to each side when it does not shrink.
    pub(super) fn antialiased_radius(self) -> Option<f64> {
        match self {
            Self::Antialiased => Some(1.0),
            Self::AntialiasedCubic => Some(2.0),
            Self::AntialiasedLanczos => Some(3.0),
            _ => None,
        }
    }
}

/// For each position of the result along one axis, a run of source positions and their weights.
pub(super) struct Taps {
    runs: Block<[usize; 2]>,
    weights: Block<f32>,
    longest: usize,
}

impl Taps {
    /// The taps across and down.
    pub(super) fn for_resize(filter: Filter, from: Size, to: Size) -> Result<[Self; 2]> {
        let enlarges = to.width > from.width || to.height > from.height;
        let along = |from, to| Self::new(&Axis { filter, from, to, enlarges });
        Ok([along(from.width, to.width)?, along(from.height, to.height)?])
    }

    fn new(axis: &Axis) -> Result<Self> {
        let inside = |source: i64| source.clamp(0, axis.from as i64 - 1) as usize;
        let runs = Block::collect((0..axis.to).map(|target| {
            let reach = axis.reach(target);
            [inside(reach.start), inside(reach.end - 1) + 1]
        }))?;
        let longest = runs.iter().map(|[start, end]| end - start).max().unwrap_or(1);
        let mut weights = Block::<f32>::zeroed(axis.to.saturating_mul(longest))?;
        for (target, run) in weights.chunks_exact_mut(longest).enumerate() {
            let total: f64 = axis.reach(target).map(|source| axis.weight(target, source)).sum();
            // A tap beyond the border reads the border's pixel.
            for source in axis.reach(target) {
                run[inside(source) - runs[target][0]] += (axis.weight(target, source) / total) as f32;
            }
        }
        Ok(Self { runs, weights, longest })
    }

    pub(super) fn len(&self) -> usize {
        self.runs.len()
    }

    pub(super) fn longest(&self) -> usize {
        self.longest
    }

    /// The first source position of `target`, and the weights from there on.
    pub(super) fn get(&self, target: usize) -> (usize, &[f32]) {
        let [start, end] = self.runs[target];
        (start, &self.weights[target * self.longest..][..end - start])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &[f32])> {
        let runs = self.runs.iter().zip(self.weights.chunks_exact(self.longest));
        runs.map(|(&[start, end], weights)| (start, &weights[..end - start]))
    }
}

struct Axis {
    filter: Filter,
    from: usize,
    to: usize,
    /// Whether either axis grows. OpenCV's area filter then changes its rule for both.
    enlarges: bool,
}

impl Axis {
    /// Source pixels per target pixel. OpenCV inverts the zoom, and that rounding decides its ties.
    fn scale(&self) -> f64 {
        1.0 / (self.to as f64 / self.from as f64)
    }

    /// The source coordinate of a target pixel's centre.
    fn centre(&self, target: usize) -> f64 {
        (target as f64 + 0.5) * self.scale() - 0.5
    }

    /// The source interval that a target pixel covers.
    fn cell(&self, target: usize) -> Range<f64> {
        target as f64 * self.scale()..(target + 1) as f64 * self.scale()
    }

    fn reach(&self, target: usize) -> Range<i64> {
        let (centre, cell) = (self.centre(target), self.cell(target));
        let run = |start: i64, len: i64| start..start + len;
        match self.filter {
            Filter::Nearest => run(cell.start as i64, 1),
            Filter::NearestCentre => {
                run(((2 * target as u128 + 1) * self.from as u128 / (2 * self.to as u128)) as i64, 1)
            }
            Filter::Linear | Filter::FixedPointLinear => run(centre.floor() as i64, 2),
            Filter::Cubic => run(centre.floor() as i64 - 1, 4),
            Filter::Lanczos => run(centre.floor() as i64 - 3, 8),
            Filter::Area if self.enlarges => run(cell.start as i64, 2),
            Filter::Area => cell.start as i64..cell.end.ceil() as i64,
            Filter::Antialiased | Filter::AntialiasedCubic | Filter::AntialiasedLanczos => {
                let radius = self.scale().max(1.0) * self.filter.antialiased_radius().unwrap_or(1.0);
                let (start, end) = ((centre - radius).floor() as i64 + 1, (centre + radius).ceil() as i64);
                start.max(0)..end.min(self.from as i64)
            }
        }
    }

    fn weight(&self, target: usize, source: i64) -> f64 {
        let (position, cell) = (source as f64, self.cell(target));
        let distance = (position - self.centre(target)).abs();
        let widened = distance / self.scale().max(1.0);
        match self.filter {
            Filter::Nearest | Filter::NearestCentre => 1.0,
            Filter::Linear | Filter::FixedPointLinear => 1.0 - distance,
            Filter::Antialiased => 1.0 - widened,
            Filter::AntialiasedCubic => cubic(widened, -0.5),
            Filter::AntialiasedLanczos => sinc(widened) * sinc(widened / 3.0),
            Filter::Cubic => cubic(distance, -0.75),
            Filter::Lanczos => sinc(distance) * sinc(distance / 4.0),
            Filter::Area if self.enlarges => {
                let first = cell.start.floor();
                let zoom = self.to as f64 / self.from as f64;
                let overhang =
                    f64::from(((target + 1) as f64 - (first + 1.0) * zoom) as f32).max(0.0).fract();
                if position == first { 1.0 - overhang } else { overhang }
            }
            Filter::Area => cell.end.min(position + 1.0) - cell.start.max(position),
        }
    }
}

/// Keys' cubic kernel, whose `slope` at a distance of 1 sets its sharpness.
fn cubic(distance: f64, slope: f64) -> f64 {
    if distance <= 1.0 {
        ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0
    } else {
        slope * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}
