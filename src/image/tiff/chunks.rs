//! From the stored bytes of a strip or a tile to its rows of samples.

use std::io::Read;

use flate2::{Decompress, FlushDecompress};
use lzma_rust2::XzReader;
use ruzstd::decoding::StreamingDecoder;
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};

use super::page::{Compression, Page, Tag};
use super::{ends_early, fault, fax, jpeg, log_luv, runs};
use crate::Result;
use crate::image::tags::ByteOrder;
use crate::image::{Size, unreadable, webp};
use crate::memory::{Block, Reservation};

/// The window that the highest level of Zstandard asks for. LZMA's is half of it.
const MAX_WINDOW_BYTES: usize = 128 << 20;

/// Fills `out` with the top `size.height` rows of a chunk.
pub(super) fn decode(page: &Page, index: usize, size: Size, out: &mut [u8]) -> Result<()> {
    if page.compression.is_jpeg() {
        return jpeg::decode(page, index, size, out);
    }
    let (mut stored, mut reversed) = (page.stored(index)?, None);
    if page.tags.integer_or(Tag::FillOrder, 1)? == 2 {
        stored = reversed.insert(Block::collect(stored.iter().map(|byte| byte.reverse_bits()))?);
    }
    match page.subsampling()? {
        Size { width: 1, height: 1 } => {
            decompress(page, stored, size, out)?;
            undo_prediction(page, out)
        }
        unit => decode_subsampled(page, stored, size, unit, out),
    }
}

fn decompress(page: &Page, stored: &[u8], size: Size, out: &mut [u8]) -> Result<()> {
    let rows = out.chunks_exact_mut(page.row_len());
    match page.compression {
        Compression::None => { stored }.read_exact(out).map_err(|_| ends_early()),
        Compression::AlignedFax(_) | Compression::Group3 | Compression::Group4 => {
            fax::decode(page, stored, size, out)
        }
        Compression::PackBits => runs::pack_bits(stored, out).ok_or_else(ends_early),
        Compression::Next => runs::next(stored, size.width, rows).ok_or_else(ends_early),
        Compression::Thunder => runs::thunder(stored, size.width, rows).ok_or_else(ends_early),
        Compression::SgiLog | Compression::SgiLog24 => log_luv::decode(page, stored, rows),
        Compression::Lzw => lzw(stored, out),
        Compression::Deflate => {
            let mut inflater = Decompress::new(true);
            inflater.decompress(stored, out, FlushDecompress::None).map_err(fault)?;
            if inflater.total_out() == out.len() as u64 { Ok(()) } else { Err(ends_early()) }
        }
        Compression::Lzma => {
            let _window = Reservation::new(out.len().min(MAX_WINDOW_BYTES))?;
            XzReader::new_mem_limit(stored, false, (MAX_WINDOW_BYTES >> 10) as u32)
                .read_exact(out)
                .map_err(fault)
        }
        Compression::Zstd => {
            let _window = Reservation::new(2 * out.len().min(MAX_WINDOW_BYTES))?;
            let decoder = StreamingDecoder::new_with_max_window_size(stored, MAX_WINDOW_BYTES as u64);
            decoder.map_err(fault)?.read_exact(out).map_err(fault)
        }
        Compression::WebP => decode_webp(page, stored, size, out),
        Compression::Jpeg | Compression::OldJpeg => unreachable!("JPEG is not a stream of samples"),
    }
}

fn lzw(mut stored: &[u8], mut out: &mut [u8]) -> Result<()> {
    // A stream starts with the code 256, which shows the bit order of libtiff before TIFF 6.
    let configuration = match stored {
        [0, second, ..] if second & 1 == 1 => Configuration::new(BitOrder::Lsb, 8),
        _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    let mut decoder = configuration.with_yield_on_full_buffer(true).build();
    loop {
        let step = decoder.decode_bytes(stored, out);
        (stored, out) = (&stored[step.consumed_in..], &mut out[step.consumed_out..]);
        if out.is_empty() {
            return Ok(());
        }
        if !matches!(step.status.map_err(fault)?, LzwStatus::Ok) {
            return Err(ends_early());
        }
    }
}

fn decode_webp(page: &Page, stored: &[u8], size: Size, out: &mut [u8]) -> Result<()> {
    let found = webp::header(stored)?.size;
    if found.width != size.width || !(size.height..=page.chunk.height).contains(&found.height) {
        return Err(fault(format_args!("a chunk of {size} pixels holds a WebP of {found}")));
    }
    let decoded = webp::decode(stored)?;
    for (pixel, rgb) in out.chunks_exact_mut(page.interleaved).zip(decoded.format.colours(&decoded.bytes)) {
        pixel.iter_mut().zip(rgb).for_each(|(sample, level)| *sample = level);
    }
    Ok(())
}

/// Each `unit` of pixels is stored as its luma samples, then one Cb and one Cr.
fn decode_subsampled(page: &Page, stored: &[u8], size: Size, unit: Size, out: &mut [u8]) -> Result<()> {
    if (page.interleaved, page.bits) != (3, 8) || predictor(page)? != 1 {
        return Err(unreadable(
            "a subsampled TIFF needs three interleaved samples of 8 bits, and no predictor",
        ));
    }
    let (units, unit_len) = (size.in_tiles_of(unit), unit.width * unit.height + 2);
    let mut packed = Block::for_overwrite(units.values(unit_len)?)?;
    decompress(page, stored, size, &mut packed)?;
    for (y, row) in out.as_chunks_mut().0.chunks_exact_mut(size.width).enumerate() {
        let stored_units = packed[y / unit.height * units.width * unit_len..].chunks_exact(unit_len);
        for (pixels, samples) in row.chunks_mut(unit.width).zip(stored_units) {
            for (pixel, &luma) in pixels.iter_mut().zip(&samples[y % unit.height * unit.width..]) {
                *pixel = [luma, samples[unit_len - 2], samples[unit_len - 1]];
            }
        }
    }
    Ok(())
}

/// Other compressions ignore the tag, which often outlives a conversion.
fn predictor(page: &Page) -> Result<usize> {
    match page.compression {
        Compression::Lzw | Compression::Deflate | Compression::Lzma | Compression::Zstd => {
            page.tags.integer_or(Tag::Predictor, 1)
        }
        _ => Ok(1),
    }
}

fn undo_prediction(page: &Page, out: &mut [u8]) -> Result<()> {
    let (order, sample_len, rows) = (page.tags.0.order, page.bits / 8, out.chunks_exact_mut(page.row_len()));
    let add_up_bytes = |row: &mut [u8]| {
        (page.interleaved..row.len())
            .for_each(|at| row[at] = row[at].wrapping_add(row[at - page.interleaved]));
    };
    match (predictor(page)?, page.bits) {
        (1, _) => {}
        (2, 8) => rows.for_each(add_up_bytes),
        (2, 16 | 32 | 64) => {
            let pixel_len = page.interleaved * sample_len;
            for row in rows {
                for at in (pixel_len..row.len()).step_by(sample_len) {
                    let [left, step] = [at - pixel_len, at].map(|at| order.read(&row[at..][..sample_len]));
                    order.write(left.wrapping_add(step), &mut row[at..][..sample_len]);
                }
            }
        }
        // A row holds the highest byte of every sample, then the next, and so on.
        (3, 16 | 32 | 64) => {
            for row in rows {
                add_up_bytes(row);
                let by_significance = Block::copy_of(row)?;
                for (rank, bytes) in by_significance.chunks_exact(row.len() / sample_len).enumerate() {
                    let place = if order == ByteOrder::Big { rank } else { sample_len - 1 - rank };
                    row.chunks_exact_mut(sample_len)
                        .zip(bytes)
                        .for_each(|(sample, &byte)| sample[place] = byte);
                }
            }
        }
        (other, bits) => {
            return Err(unreadable(format_args!(
                "the TIFF predictor {other} is not supported for {bits} bits"
            )));
        }
    }
    Ok(())
}
