//! Layers on integers of 8 bits. Their sums are exact on every instruction set.

mod depthwise;
mod dot;
mod elements;
mod finish;
mod kernel;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod panels;
mod product;
#[cfg(test)]
mod tests;

pub use self::elements::{Combination, Table, look_up, pool};
pub use self::finish::{Addend, Finish, Target};
use self::{depthwise::Depthwise, finish::Output, kernel::Kernel, panels::Panels};
use super::tasks::volume;
use super::{ConvGeometry, Cpu, Extent};
use crate::Result;

/// Toggles a byte between its signed and its unsigned form, which differ by 128.
const SIGN: u8 = 0x80;
/// A sum with this is rounded half to even, and its lowest bits hold the integer.
const ROUNDER: f32 = (3 << 22) as f32;

/// How bytes stand for integers: each less the zero point.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Coding {
    pub is_signed: bool,
    /// As it is stored.
    pub zero: u8,
}

impl Coding {
    /// What to toggle in a byte for it to be signed, or to be unsigned.
    #[inline(always)]
    fn flip_to(self, signed: bool) -> u8 {
        if self.is_signed == signed { 0 } else { SIGN }
    }

    #[inline(always)]
    fn steps(self, byte: u8) -> i32 {
        let flip = self.flip_to(false);
        i32::from(byte ^ flip) - i32::from(self.zero ^ flip)
    }
}

/// The floats that bytes stand for: whole multiples of a scale, between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub coding: Coding,
    pub scale: f32,
    /// In multiples of the scale.
    bounds: [f32; 2],
}

impl Grid {
    pub fn new(coding: Coding, scale: f32) -> Self {
        let ends = [u8::MIN, u8::MAX].map(|end| end ^ coding.flip_to(false));
        Self { coding, scale, bounds: ends.map(|end| coding.steps(end) as f32) }
    }

    /// Rounding to the result is clipping a float and then rounding it to this grid.
    pub fn clipped(self, min: f32, max: f32) -> Self {
        Self { bounds: [min, max].map(|end| self.nearest(end / self.scale)), ..self }
    }

    #[inline(always)]
    fn bounded(&self, steps: f32) -> f32 {
        let [low, high] = self.bounds;
        let raised = if steps > low { steps } else { low };
        if raised < high { raised } else { high }
    }

    #[inline(always)]
    fn nearest(&self, steps: f32) -> f32 {
        self.bounded(steps) + ROUNDER - ROUNDER
    }

    #[inline(always)]
    fn byte(&self, steps: f32) -> u8 {
        self.wide_byte(steps) as u8
    }

    /// Many of these are narrowed together faster than each by itself.
    #[inline(always)]
    fn wide_byte(&self, steps: f32) -> u32 {
        (self.bounded(steps) + ROUNDER).to_bits().wrapping_add(self.coding.zero.into())
    }
}

/// A layer's weights as a model stores them.
#[derive(Clone, Copy)]
pub struct Filters<'a> {
    /// `[filters, channels of a group, taps]`.
    pub bytes: &'a [u8],
    /// Whether the first axis has been moved to the end.
    pub are_columns: bool,
    pub is_signed: bool,
    /// One zero point for all filters, or one for each.
    pub zeros: &'a [u8],
}

impl Filters<'_> {
    fn coding(&self, filter: usize) -> Coding {
        Coding { is_signed: self.is_signed, zero: self.zeros[filter % self.zeros.len()] }
    }

    /// The distances between filters and between a filter's weights.
    fn strides(&self, count: usize) -> [usize; 2] {
        if self.are_columns { [1, count] } else { [self.bytes.len() / count, 1] }
    }
}

/// A convolution's weights, packed at about a byte each. A matrix product is a convolution of single pixels.
pub struct Weights {
    geometry: ConvGeometry,
    packed: Packed,
}

enum Packed {
    Panels(Box<Panels>),
    Depthwise(Depthwise),
}

/// NHWC bytes.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub bytes: &'a [u8],
    pub extent: Extent,
    pub coding: Coding,
}

impl Weights {
    pub fn pack(cpu: &Cpu, geometry: ConvGeometry, filters: Filters<'_>) -> Result<Self> {
        Self::pack_for(Kernel::best(cpu)?, cpu, geometry, filters)
    }

    fn pack_for(
        kernel: &'static Kernel,
        cpu: &Cpu,
        geometry: ConvGeometry,
        filters: Filters<'_>,
    ) -> Result<Self> {
        let ConvGeometry { in_channels, out_channels, groups, window } = geometry;
        window.assert_valid();
        let divides = |channels: usize| channels > 0 && channels.is_multiple_of(groups);
        assert!(divides(in_channels) && divides(out_channels), "{geometry:?}");
        assert_eq!(filters.bytes.len(), volume([out_channels, in_channels / groups, window.taps()]));
        assert!([1, out_channels].contains(&filters.zeros.len()));
        let packed = if geometry.is_depthwise() && out_channels == in_channels {
            Packed::Depthwise(Depthwise::pack(geometry, filters)?)
        } else {
            Packed::Panels(Box::new(Panels::pack(kernel, cpu, geometry, filters)?))
        };
        Ok(Self { geometry, packed })
    }

    pub fn geometry(&self) -> ConvGeometry {
        self.geometry
    }

    /// Sums that outgrow 32 bits wrap around.
    pub fn run(&self, cpu: &Cpu, input: Images<'_>, finish: Finish<'_>) -> Result<()> {
        let (geometry, result) = (self.geometry, self.geometry.output(input.extent));
        assert_eq!(input.bytes.len(), volume([input.extent.pixels(), geometry.in_channels]));
        let output = Output::new(cpu, finish, result.pixels(), geometry.out_channels);
        match &self.packed {
            _ if result.pixels() == 0 => {}
            Packed::Panels(panels) => product::convolve(cpu, panels, input, &output)?,
            Packed::Depthwise(depthwise) => depthwise.convolve(cpu, geometry, input, &output)?,
        }
        Ok(())
    }
}

/// The first `N` bytes, with zeros for those that are missing.
#[inline(always)]
fn leading<const N: usize>(bytes: &[u8]) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
        let mut block = [0; N];
        block[..bytes.len()].copy_from_slice(bytes);
        block
    }
    match bytes.first_chunk() {
        Some(block) => *block,
        None => padded(bytes),
    }
}

/// Stores as much of `block` as fits.
#[inline(always)]
fn store_leading<const N: usize>(block: [u8; N], target: &mut [u8]) {
    match target.first_chunk_mut() {
        Some(whole) => *whole = block,
        None => target.copy_from_slice(&block[..target.len()]),
    }
}
