//! WebP, decoded whole. An animation gives its first frame.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::pixels::{Decoded, Header};
use super::{PixelFormat, Size, damaged};
use crate::memory::{Block, Reservation};
use crate::{Error, Result};

/// An upper bound on what the decoder allocates by itself.
const WORKING_BYTES_PER_PIXEL: usize = 10;

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(fault)?;
    decoder.set_memory_limit(bytes.len());
    Ok(Header::of(Size::of(decoder.dimensions()), decoder.exif_metadata().ok().flatten().as_deref()))
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded> {
    let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(fault)?;
    let size = Size::of(decoder.dimensions());
    let format = if decoder.has_alpha() { PixelFormat::Rgba } else { PixelFormat::Rgb };
    let _decoder_memory = Reservation::new(size.values(WORKING_BYTES_PER_PIXEL)?)?;
    let mut pixels = Block::zeroed(size.values(format.channels())?)?;
    decoder.read_image(&mut pixels).map_err(fault)?;
    Ok(Decoded { bytes: pixels, format })
}

fn fault(error: DecodingError) -> Error {
    damaged("WebP", error)
}
