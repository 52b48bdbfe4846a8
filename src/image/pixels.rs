//! How 8-bit pixels lie in memory, and what is read from them.

use super::Size;
use super::orientation::Orientation;
use super::tags::ByteOrder;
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

    /// Where red, green and blue lie in a pixel.
    pub(super) fn places(self) -> [usize; 3] {
        match self {
            Self::Grey | Self::GreyAlpha => [0, 0, 0],
            Self::Rgb | Self::Rgba => [0, 1, 2],
            Self::Bgr | Self::Bgra => [2, 1, 0],
        }
    }

    /// The red, green and blue of each pixel in `row`.
    pub(super) fn colours(self, row: &[u8]) -> impl Iterator<Item = [u8; 3]> {
        let [red, green, blue] = self.places();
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
    /// Whether it is a TIFF's own, or in EXIF that leads a JPEG as cameras write it.
    pub orientation_leads: bool,
}

impl Header {
    pub(super) fn of(size: Size, exif: Option<&[u8]>) -> Self {
        Self {
            size,
            orientation: exif.map(Orientation::from_exif).unwrap_or_default(),
            orientation_leads: false,
        }
    }
}

/// Takes each row and its index, from the top.
pub(super) type RowVisitor<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// A photo decoded whole.
pub(super) struct Decoded {
    pub bytes: Block<u8>,
    pub format: PixelFormat,
}

/// A sample of any depth as 8 bits.
#[inline]
pub(super) fn level(sample: u64, bits: usize) -> u8 {
    if bits >= 8 { (sample >> (bits - 8)) as u8 } else { (sample * 255 / ((1 << bits) - 1)) as u8 }
}

/// The sample of `bits` bits at `index` in a row whose highest bits come first.
#[inline]
pub(super) fn packed_sample(row: &[u8], index: usize, bits: usize) -> u64 {
    let (start, end) = (index * bits, (index + 1) * bits);
    let spanned = ByteOrder::Big.read(&row[start / 8..end.div_ceil(8)]);
    spanned >> (end.next_multiple_of(8) - end) & ((1 << bits) - 1)
}

/// JFIF's conversion, rounded as in libjpeg. The factors are split so that 16-bit lanes can hold them.
#[inline(always)]
pub(super) fn ycbcr_to_rgb([luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let (luma, blue, red) = (i16::from(luma), i16::from(blue) - 128, i16::from(red) - 128);
    let fraction = |value: i16, factor: i32| (((i32::from(2 * value) * factor) >> 16) as i16 + 1) >> 1;
    let green = ((18_734 * i32::from(red) - 22_554 * i32::from(blue) + 32_768) >> 16) as i16 - red;
    let plus = |offset: i16| (luma + offset).clamp(0, 255) as u8;
    [plus(red + fraction(red, 26_345)), plus(green), plus(2 * blue + fraction(blue, -14_942))]
}

/// The light that coloured inks leave, dimmed to the share that the black ink leaves.
#[inline]
pub(super) fn under_black(light: [u8; 3], share: u8) -> [u8; 3] {
    light.map(|level| ((u32::from(level) * u32::from(share) + 127) / 255) as u8)
}
