//! Strips and tiles that hold JPEG, in today's form and in that of TIFF 6.

use super::page::{Compression, Page, Tag};
use super::{ends_early, fault};
use crate::Result;
use crate::image::Size;
use crate::image::jpeg::{Jpeg, Segments};

/// Writers may round a chunk up to whole units of blocks.
const LARGEST_UNIT: usize = 32;

pub(super) fn decode(page: &Page, index: usize, size: Size, out: &mut [u8]) -> Result<()> {
    let jpeg = if page.compression == Compression::OldJpeg {
        open_old(page, index, size)?
    } else {
        let tables = page.tags.optional(Tag::JpegTables)?.map(|field| field.bytes);
        let parts = tables.into_iter().chain([page.stored(index)?]);
        Jpeg::from_parts(Segments::default(), parts)?.ok_or_else(ends_early)?
    };
    let (found, channels) = (jpeg.size(), page.interleaved);
    let tallest =
        page.chunk.height.max(page.tags.integer_or(Tag::RowsPerStrip, 0)?.min(2 * page.size.height));
    if jpeg.components() != channels
        || !(size.width..=size.width + LARGEST_UNIT).contains(&found.width)
        || !(size.height..=tallest + LARGEST_UNIT).contains(&found.height)
    {
        let components = jpeg.components();
        return Err(fault(format_args!("a chunk of {size}x{channels} holds a JPEG of {found}x{components}")));
    }
    let mut rows = out.chunks_exact_mut(page.row_len());
    jpeg.for_each_planar_row(&mut |_, planes| {
        let Some(row) = rows.next() else { return };
        for (channel, plane) in planes.into_iter().enumerate() {
            row.chunks_exact_mut(channels).zip(plane).for_each(|(pixel, &level)| pixel[channel] = level);
        }
    })
}

/// Chunks are bare restart intervals. Their headers are in a block of their own, in the first chunk, or in tags.
fn open_old<'a>(page: &Page<'a>, index: usize, size: Size) -> Result<Jpeg<'a>> {
    let file = page.tags.0.file;
    let mut segments = Segments::default();
    for (class, tag) in [(None, Tag::JpegQTables), (Some(0), Tag::JpegDcTables), (Some(1), Tag::JpegAcTables)]
    {
        let Some(offsets) = page.tags.optional(tag)? else { continue };
        for slot in 0..page.interleaved {
            let offset = offsets.integer(slot.min(offsets.len().saturating_sub(1)));
            let table = offset.and_then(|offset| file.get(offset..)).ok_or_else(ends_early)?;
            match class {
                Some(class) => segments.read_huffman_table(class, slot, table)?,
                None => segments.read_quantization_table(slot, 1, table)?,
            };
        }
    }
    let block = match page.tags.integer_or(Tag::JpegInterchangeFormat, 0)? {
        0 => None,
        start => file.get(start..),
    };
    let block_len = page.tags.integer_or(Tag::JpegInterchangeFormatLength, 0)?;
    let block = block.map(|block| block.get(..block_len).filter(|_| block_len > 0).unwrap_or(block));
    let starts_with_marker = |chunk: &&[u8]| matches!(chunk, [0xff, 1..=0xff, ..]);
    let parts = block.into_iter().chain([page.stored(0)?].into_iter().filter(starts_with_marker));
    let headers = match Jpeg::from_parts(segments.clone(), parts)? {
        Some(headers) => headers,
        None => Jpeg::implied(segments, page.interleaved, page.subsampling()?)?,
    };
    let stored = page.stored(index)?;
    let data = match stored {
        [0xff, 0xd0..=0xd7, rest @ ..] => rest,
        [0xff, 1..=0xff, ..] => headers.data_of(stored)?,
        _ => stored,
    };
    Ok(headers.with_data(data, size))
}
