//! The first page of a TIFF or BigTIFF file, decoded a strip or a row of tiles at a time.

mod chunks;
mod colours;
mod fax;
mod jpeg;
mod log_luv;
mod page;
mod runs;

use std::fmt::Display;

use self::colours::{Colours, Samples, Survey};
use self::page::{Page, Tags};
use super::orientation::Orientation;
use super::pixels::{Header, RowVisitor};
use super::{Size, damaged};
use crate::memory::Block;
use crate::{Error, Result};

/// Bounds a row of tiles, whose size the pixel limit does not see.
const SPARE_TILE_BYTES: usize = 64 << 20;
const MAX_BYTES_PER_PIXEL: usize = 1024;

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let tags = Tags::of(bytes)?;
    Ok(Header { size: tags.size()?, orientation: Orientation::from_tags(&tags.0), orientation_leads: true })
}

/// Visits rows of RGB.
pub(super) fn for_each_row(bytes: &[u8], visit: RowVisitor) -> Result<()> {
    let page = Page::of(Tags::of(bytes)?)?;
    let mut survey = Survey::default();
    if Survey::is_needed(&page) {
        for_each_run(&page, &mut |_, _, samples| survey.add(samples))?;
    }
    let colours = Colours::new(&page, &survey)?;
    let mut row = Block::<[u8; 3]>::for_overwrite(page.size.width)?;
    for_each_run(&page, &mut |x, y, samples| {
        colours.convert(samples, &mut row[x..][..samples.pixels]);
        if x + samples.pixels == page.size.width {
            visit(y, row.as_flattened());
        }
    })
}

/// Visits each row of each chunk with the place of its first pixel, in reading order.
fn for_each_run(page: &Page, visit: &mut dyn FnMut(usize, usize, &Samples)) -> Result<()> {
    let (size, chunk, row_len) = (page.size, page.chunk, page.row_len());
    let grid = size.in_tiles_of(chunk);
    let planes = if page.interleaved == 1 { page.photometric.channels() } else { 1 };
    let limit = size.values(MAX_BYTES_PER_PIXEL)?.saturating_add(SPARE_TILE_BYTES);
    let band_len = [chunk.height, planes, grid.width].into_iter().fold(row_len, usize::saturating_mul);
    if band_len > limit {
        return Err(fault(format_args!("chunks of {chunk} pixels are too large for a photo of {size}")));
    }
    let chunk_len = row_len * chunk.height;
    let mut band = Block::<u8>::for_overwrite(band_len)?;
    for down in 0..grid.height {
        let top = down * chunk.height;
        let height = chunk.height.min(size.height - top);
        for (slot, out) in band.chunks_exact_mut(chunk_len).enumerate() {
            let (across, plane) = (slot / planes, slot % planes);
            let index = (plane * grid.height + down) * grid.width + across;
            chunks::decode(page, index, Size { height, ..chunk }, &mut out[..height * row_len])?;
        }
        for y in 0..height {
            for (across, stored) in band.chunks_exact(planes * chunk_len).enumerate() {
                let left = across * chunk.width;
                let pixels = chunk.width.min(size.width - left);
                visit(
                    left,
                    top + y,
                    &Samples { page, bytes: &stored[y * row_len..], plane_len: chunk_len, pixels },
                );
            }
        }
    }
    Ok(())
}

fn fault(detail: impl Display) -> Error {
    damaged("TIFF", detail)
}

fn ends_early() -> Error {
    fault("a strip or tile ends early")
}
