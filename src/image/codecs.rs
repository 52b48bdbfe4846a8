//! PNG, GIF, BMP and WebP, decoded whole. An animation gives its first frame.

use std::io::Cursor;

use image::{ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::orientation::Orientation;
use super::pixels::{Decoded, Header, narrow};
use super::{PixelFormat, Size, damaged, unreadable};
use crate::memory::{Block, Reservation};
use crate::{Error, Result};

/// Bounds colour profiles and text, which a small file can inflate to any size.
const MAX_METADATA_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Codec {
    name: &'static str,
    format: ImageFormat,
    /// An upper bound on what the decoder allocates by itself.
    working_bytes_per_pixel: usize,
}

impl Codec {
    pub(super) fn of(format: ImageFormat) -> Option<Self> {
        let (name, working_bytes_per_pixel) = match format {
            ImageFormat::Png => ("PNG", 0),
            ImageFormat::Bmp => ("BMP", 0),
            ImageFormat::Gif => ("GIF", 5),
            ImageFormat::WebP => ("WebP", 10),
            _ => return None,
        };
        Some(Self { name, format, working_bytes_per_pixel })
    }

    pub(super) fn header(self, bytes: &[u8]) -> Result<Header> {
        let mut decoder = self.open(bytes, 0)?;
        // Damaged metadata does not spoil the pixels.
        let orientation = decoder.exif_metadata().ok().flatten().map(|exif| Orientation::from_exif(&exif));
        Ok(Header { size: Size::of(decoder.dimensions()), orientation: orientation.unwrap_or_default() })
    }

    pub(super) fn decode(self, bytes: &[u8], size: Size) -> Result<Decoded> {
        let working_bytes = size.values(self.working_bytes_per_pixel)?;
        let _decoder_memory = Reservation::new(working_bytes)?;
        let decoder = self.open(bytes, working_bytes)?;
        let colour = decoder.color_type();
        let format = match colour.channel_count() {
            1 => PixelFormat::Grey,
            2 => PixelFormat::GreyAlpha,
            3 => PixelFormat::Rgb,
            _ => PixelFormat::Rgba,
        };
        let mut pixels = Block::zeroed(size.values(colour.bytes_per_pixel().into())?)?;
        decoder.read_image(&mut pixels).map_err(|error| self.fault(error))?;
        let sample_bytes = usize::from(colour.bytes_per_pixel() / colour.channel_count());
        if sample_bytes > 1 {
            let samples = &mut pixels[..];
            for index in 0..samples.len() / sample_bytes {
                samples[index] = narrow(&samples[index * sample_bytes..][..sample_bytes]);
            }
        }
        Ok(Decoded { bytes: pixels, format })
    }

    fn open(self, bytes: &[u8], working_bytes: usize) -> Result<impl ImageDecoder> {
        let mut limits = Limits::no_limits();
        limits.max_alloc = Some(MAX_METADATA_BYTES.saturating_add(working_bytes as u64));
        let mut reader = ImageReader::with_format(Cursor::new(bytes), self.format);
        reader.limits(limits);
        reader.into_decoder().map_err(|error| self.fault(error))
    }

    fn fault(self, error: ImageError) -> Error {
        match error {
            ImageError::Unsupported(error) => unreadable(error),
            error => damaged(self.name, error),
        }
    }
}
