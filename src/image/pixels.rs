//! How 8-bit pixels lie in memory, and what is read from them.

use super::Size;
use super::orientation::Orientation;
use crate::memory::Block;

/// The channels of raw pixels. Alpha is never read.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PixelFormat {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Bgr,
    Bgra,
}

impl PixelFormat {
    pub fn channels(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::GreyAlpha => 2,
            Self::Rgb | Self::Bgr => 3,
            Self::Rgba | Self::Bgra => 4,
        }
    }

    /// The red, green and blue of each pixel in `row`.
    pub(super) fn colours(self, row: &[u8]) -> impl Iterator<Item = [u8; 3]> {
        let [red, green, blue] = match self {
            Self::Grey | Self::GreyAlpha => [0, 0, 0],
            Self::Rgb | Self::Rgba => [0, 1, 2],
            Self::Bgr | Self::Bgra => [2, 1, 0],
        };
        row.chunks_exact(self.channels()).map(move |pixel| [pixel[red], pixel[green], pixel[blue]])
    }
}

/// The channels of a result.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum ChannelOrder {
    #[default]
    Rgb,
    Bgr,
    Grey,
}

impl ChannelOrder {
    pub fn channels(self) -> usize {
        self.format().channels()
    }

    pub(super) fn format(self) -> PixelFormat {
        match self {
            Self::Rgb => PixelFormat::Rgb,
            Self::Bgr => PixelFormat::Bgr,
            Self::Grey => PixelFormat::Grey,
        }
    }
}

/// Rec. 601 grey.
#[inline]
pub(super) fn luma([red, green, blue]: [u8; 3]) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}

/// What a file says before its pixels.
pub(super) struct Header {
    pub size: Size,
    pub orientation: Orientation,
}

/// A photo decoded whole. Its rows lie at the start of `bytes`.
pub(super) struct Decoded {
    pub bytes: Block<u8>,
    pub format: PixelFormat,
}

/// Reads a native-endian sample of 8 or 16 bits, or a float in 0 to 1, as 8 bits.
#[inline]
pub(super) fn narrow(sample: &[u8]) -> u8 {
    match *sample {
        [a, b] => (u16::from_ne_bytes([a, b]) >> 8) as u8,
        [a, b, c, d] => (f32::from_ne_bytes([a, b, c, d]) * 255.0 + 0.5) as u8,
        _ => sample[0],
    }
}
