//! PNG, decoded a row at a time unless it is interlaced. An animation gives its still image.

use std::io::{Cursor, Read};

use flate2::bufread::ZlibDecoder;
use png::{ColorType, Decoder, DecodingError, InterlaceInfo, Limits, Reader, Transformations};

use super::pixels::{Header, RowVisitor};
use super::{PixelFormat, Size, damaged};
use crate::memory::{Block, Reservation};
use crate::{Error, Result};

/// Bounds the chunks that the decoder keeps.
const MAX_METADATA_BYTES: usize = 32 << 20;
/// The decoder's rows: a few, of up to 8 bytes a pixel, in a buffer that grows by doubling.
const WORKING_BYTES_PER_COLUMN: usize = 96;
/// The most of ImageMagick's text that is searched for an orientation.
const MAX_PROFILE_TEXT: u64 = 256 << 10;
/// The first column, the first row and the step down of each interlaced pass.
const PASSES: [(usize, usize, usize); 7] =
    [(0, 0, 8), (4, 0, 8), (0, 4, 8), (2, 0, 4), (0, 2, 4), (1, 0, 2), (0, 1, 2)];

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let size = Size::of(Decoder::new(Cursor::new(bytes)).read_header_info().map_err(fault)?.size());
    // EXIF may follow the pixels, where the decoder would find it too late.
    Ok(match chunks(bytes).find(|(kind, _)| kind == b"eXIf") {
        Some((_, exif)) => Header::of(size, Some(exif)),
        None => Header::of(size, chunks(bytes).find_map(exif_in_text).as_deref()),
    })
}

fn chunks(file: &[u8]) -> impl Iterator<Item = ([u8; 4], &[u8])> {
    let mut rest = &file[8..];
    std::iter::from_fn(move || {
        let &[len, kind] = rest.split_off(..8)?.as_chunks().0 else { return None };
        let body = rest.split_off(..u32::from_be_bytes(len) as usize)?;
        rest.split_off(..4)?;
        (kind != *b"IEND").then_some((kind, body))
    })
}

/// ImageMagick writes EXIF as text: an empty line, a name, a length, and lines of hexadecimal digits.
fn exif_in_text((kind, body): ([u8; 4], &[u8])) -> Option<Vec<u8>> {
    let stored = body.strip_prefix(b"Raw profile type exif\0")?;
    let source: Box<dyn Read> = match &kind {
        b"tEXt" => Box::new(stored),
        b"zTXt" => Box::new(ZlibDecoder::new(stored.get(1..)?)),
        _ => return None,
    };
    let mut text = String::new();
    source.take(MAX_PROFILE_TEXT).read_to_string(&mut text).ok()?;
    let digits: Vec<u32> =
        text.lines().skip(3).flat_map(str::chars).filter_map(|digit| digit.to_digit(16)).collect();
    Some(digits.as_chunks().0.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
}

pub(super) struct Png<'a> {
    reader: Reader<Cursor<&'a [u8]>>,
    size: Size,
    _decoder_memory: Reservation,
}

impl<'a> Png<'a> {
    pub(super) fn open(bytes: &'a [u8], size: Size) -> Result<Self> {
        let working_bytes = size.width * WORKING_BYTES_PER_COLUMN;
        let decoder_memory = Reservation::new(working_bytes)?;
        let mut decoder = Decoder::new_with_limits(
            Cursor::new(bytes),
            Limits { bytes: MAX_METADATA_BYTES + working_bytes },
        );
        decoder.set_transformations(Transformations::EXPAND | Transformations::STRIP_16);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        Ok(Self { reader: decoder.read_info().map_err(fault)?, size, _decoder_memory: decoder_memory })
    }

    pub(super) fn format(&self) -> PixelFormat {
        match self.reader.output_color_type().0 {
            ColorType::Grayscale => PixelFormat::Grey,
            ColorType::GrayscaleAlpha => PixelFormat::GreyAlpha,
            ColorType::Rgb | ColorType::Indexed => PixelFormat::Rgb,
            ColorType::Rgba => PixelFormat::Rgba,
        }
    }

    pub(super) fn for_each_row(mut self, visit: RowVisitor) -> Result<()> {
        let (Size { width, height }, channels) = (self.size, self.format().channels());
        let (is_interlaced, row_len) = (self.reader.info().interlaced, width * channels);
        let passes = if is_interlaced { &PASSES[..] } else { &[(0, 0, 1)] };
        let rows_of =
            |&(left, top, step)| if left < width { height.saturating_sub(top).div_ceil(step) } else { 0 };
        let mut gathered = Block::zeroed(if is_interlaced { self.size.values(channels)? } else { 0 })?;
        for y in 0..passes.iter().map(rows_of).sum() {
            let row = self.reader.next_interlaced_row().map_err(fault)?;
            let row = row.ok_or_else(|| damaged("PNG", "it ends before its last row"))?;
            match row.interlace() {
                InterlaceInfo::Adam7(pass) => {
                    png::expand_interlaced_row(&mut gathered, row_len, row.data(), pass, 8 * channels as u8)
                }
                InterlaceInfo::Null(_) if row.data().len() == row_len => visit(y, row.data()),
                InterlaceInfo::Null(_) => return Err(damaged("PNG", "its first frame does not fill it")),
            }
        }
        gathered.chunks_exact(row_len).enumerate().for_each(|(y, row)| visit(y, row));
        // The last checksum counts if it is there, but the file may end with its pixels.
        match self.reader.next_row() {
            Ok(_) | Err(DecodingError::IoError(_)) => Ok(()),
            Err(error) => Err(fault(error)),
        }
    }
}

fn fault(error: DecodingError) -> Error {
    damaged("PNG", error)
}
