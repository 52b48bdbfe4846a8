//! The first frame of a GIF.

use gif::{DecodeOptions, Decoder, DecodingError, Frame};

use super::pixels::{Header, RowVisitor};
use super::{Size, damaged};
use crate::memory::Block;
use crate::{Error, Result};

/// As in Pillow, the screen grows to hold the frame.
pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let (decoder, frame) = open(bytes)?;
    let side = |screen: u16, start: u16, len: u16| u32::from(screen).max(u32::from(start) + u32::from(len));
    let size =
        (side(decoder.width(), frame.left, frame.width), side(decoder.height(), frame.top, frame.height));
    Ok(Header::of(Size::of(size), None))
}

/// Visits rows of RGB.
pub(super) fn for_each_row(bytes: &[u8], size: Size, visit: RowVisitor) -> Result<()> {
    let (mut decoder, frame) = open(bytes)?;
    let mut colours = decoder.palette().map_err(fault)?.as_chunks().0.iter().copied();
    let palette: [[u8; 3]; 256] = std::array::from_fn(|_| colours.next().unwrap_or_default());
    let mut indices = Block::zeroed(decoder.buffer_size())?;
    decoder.read_into_buffer(&mut indices).map_err(fault)?;
    let mut frame_rows = indices.chunks_exact(usize::from(frame.width).max(1));
    let mut row = Block::for_overwrite(size.width)?;
    for y in 0..size.height {
        row.fill(palette[usize::from(frame.transparent.unwrap_or(0))]);
        let inside = if y < frame.top.into() { None } else { frame_rows.next() };
        for (pixel, &index) in row[frame.left.into()..].iter_mut().zip(inside.unwrap_or_default()) {
            *pixel = palette[usize::from(index)];
        }
        visit(y, row.as_flattened());
    }
    Ok(())
}

fn open(bytes: &[u8]) -> Result<(Decoder<&[u8]>, Frame<'static>)> {
    let mut decoder = DecodeOptions::new().read_info(bytes).map_err(fault)?;
    let frame = decoder.next_frame_info().map_err(fault)?.cloned();
    Ok((decoder, frame.ok_or_else(|| damaged("GIF", "it has no frame"))?))
}

fn fault(error: DecodingError) -> Error {
    damaged("GIF", error)
}
