//! Photos: decoding by content, resizing and normalising.
//!
//! Rows stream from the decoder through the resampler to their place in the output, so a baseline JPEG,
//! a plain PNG or a TIFF in strips never exists in memory at its full size.

mod bmp;
mod device;
mod filter;
mod fixed_point;
mod gif;
mod jpeg;
mod orientation;
mod photo;
mod pixels;
mod png;
mod preprocess;
mod resample;
mod tags;
mod tiff;
mod webp;

use std::fmt::{self, Display};

pub use filter::Filter;
pub use photo::{DEFAULT_MAX_PIXELS, DecodeOptions, Photo};
pub use pixels::{ChannelOrder, PixelFormat};
pub use preprocess::{Fit, Layout, Placement, Preprocess};
pub use resample::{Sample, resize};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    /// The number of values in a picture of this size with `channels` values per pixel.
    pub fn values(self, channels: usize) -> Result<usize> {
        let values = self.width.checked_mul(self.height).and_then(|pixels| pixels.checked_mul(channels));
        values.ok_or_else(|| failure!("a picture of {self} pixels is too large"))
    }

    fn of((width, height): (u32, u32)) -> Self {
        Self { width: width as usize, height: height as usize }
    }

    /// The tiles across and down that cover this size.
    fn in_tiles_of(self, tile: Self) -> Self {
        Self { width: self.width.div_ceil(tile.width), height: self.height.div_ceil(tile.height) }
    }

    fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0
    }
}

impl Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}

fn unreadable(reason: impl Display) -> Error {
    Error::new(ErrorKind::UnreadablePhoto, reason)
}

fn damaged(format: &str, detail: impl Display) -> Error {
    let detail = detail.to_string();
    unreadable(format_args!("the {format} data is truncated or damaged ({})", detail.trim()))
}
