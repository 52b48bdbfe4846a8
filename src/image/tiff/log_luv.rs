//! SGI's logarithmic luminance and chromaticity, brought to 8 bits as libtiff does for a display.

use std::slice::ChunksExactMut;

use super::page::{Compression, Page};
use super::{ends_early, fault};
use crate::Result;
use crate::image::tags::ByteOrder;
use crate::memory::Block;

const NEUTRAL: (f64, f64) = (4.0 / 19.0, 9.0 / 19.0);
const CELL_SIDE: f64 = 0.0035;
const LOWEST_V: f64 = 0.016_94;

/// The 24-bit form numbers the cells of the visible gamut. For each row of them: its lowest u in
/// millionths, and its cells.
#[rustfmt::skip]
const GAMUT: [(u32, u8); 163] = [
    (247663, 4), (243779, 6), (241684, 7), (237874, 9), (235906, 10), (232153, 12), (228352, 14),
    (226259, 15), (222371, 17), (220410, 18), (214710, 21), (212714, 22), (210721, 23), (204976, 26),
    (202986, 27), (199245, 29), (195525, 31), (193560, 32), (189878, 34), (186216, 36), (186216, 36),
    (182592, 38), (179003, 40), (175466, 42), (172001, 44), (172001, 44), (168612, 46), (168612, 46),
    (163575, 49), (158642, 52), (158642, 52), (158642, 52), (153815, 55), (153815, 55), (149097, 58),
    (149097, 58), (142746, 62), (142746, 62), (142746, 62), (138270, 65), (138270, 65), (138270, 65),
    (132166, 69), (132166, 69), (126204, 73), (126204, 73), (126204, 73), (120381, 77), (120381, 77),
    (120381, 77), (120381, 77), (112962, 82), (112962, 82), (112962, 82), (107450, 86), (107450, 86),
    (107450, 86), (107450, 86), (100343, 91), (100343, 91), (100343, 91), (95126, 95), (95126, 95),
    (95126, 95), (95126, 95), (88276, 100), (88276, 100), (88276, 100), (88276, 100), (81523, 105),
    (81523, 105), (81523, 105), (81523, 105), (74861, 110), (74861, 110), (74861, 110), (74861, 110),
    (68290, 115), (68290, 115), (68290, 115), (68290, 115), (63573, 119), (63573, 119), (63573, 119),
    (63573, 119), (57219, 124), (57219, 124), (57219, 124), (57219, 124), (50985, 129), (50985, 129),
    (50985, 129), (50985, 129), (50985, 129), (44859, 134), (44859, 134), (44859, 134), (44859, 134),
    (40571, 138), (40571, 138), (40571, 138), (40571, 138), (36339, 142), (36339, 142), (36339, 142),
    (36339, 142), (32139, 146), (32139, 146), (32139, 146), (32139, 146), (27947, 150), (27947, 150),
    (27947, 150), (23739, 154), (23739, 154), (23739, 154), (23739, 154), (19504, 158), (19504, 158),
    (19504, 158), (16976, 161), (16976, 161), (16976, 161), (16976, 161), (12639, 165), (12639, 165),
    (12639, 165), (9991, 168), (9991, 168), (9991, 168), (9016, 170), (9016, 170), (9016, 170),
    (6217, 173), (6217, 173), (5097, 175), (5097, 175), (5097, 175), (3909, 177), (3909, 177),
    (2340, 177), (2389, 170), (1068, 164), (1653, 157), (717, 150), (1614, 143), (270, 136),
    (484, 129), (1103, 123), (1242, 115), (1188, 109), (1011, 103), (709, 97), (301, 89),
    (2416, 82), (3251, 76), (3246, 69), (4141, 62), (5963, 55), (8839, 47), (10490, 40),
    (16994, 31), (23659, 21),
];

pub(super) fn decode(page: &Page, mut stored: &[u8], rows: ChunksExactMut<u8>) -> Result<()> {
    let (channels, is_packed) = (page.interleaved, page.compression == Compression::SgiLog24);
    if channels != page.photometric.channels() {
        return Err(fault("its LogLuv samples are not interleaved"));
    }
    let mut codes = Block::<u32>::for_overwrite(page.chunk.width)?;
    for row in rows {
        if channels == 3 && is_packed {
            for pixel in row.as_chunks_mut().0 {
                *pixel =
                    from_24_bits(ByteOrder::Big.read(stored.split_off(..3).ok_or_else(ends_early)?) as u32);
            }
            continue;
        }
        codes.fill(0);
        for _ in 0..if channels == 1 { 2 } else { 4 } {
            append_byte_plane(&mut stored, &mut codes).ok_or_else(ends_early)?;
        }
        for (pixel, &code) in row.chunks_exact_mut(channels).zip(codes.iter()) {
            let coordinate = |shift: u32| (f64::from(code >> shift & 255) + 0.5) / 410.0;
            match pixel {
                [grey] => *grey = display(luminance(code)),
                _ => pixel.copy_from_slice(&to_rgb(luminance(code >> 16), (coordinate(8), coordinate(0)))),
            }
        }
    }
    Ok(())
}

fn append_byte_plane(stored: &mut &[u8], mut codes: &mut [u32]) -> Option<()> {
    while !codes.is_empty() {
        let header = usize::from(*stored.split_off_first()?);
        let (len, stored_len) = if header < 128 { (header, header) } else { (header - 126, 1) };
        let run = codes.split_off_mut(..len.min(codes.len()))?;
        for (code, &byte) in run.iter_mut().zip(stored.split_off(..stored_len)?.iter().cycle()) {
            *code = *code << 8 | u32::from(byte);
        }
    }
    Some(())
}

/// The highest of the 16 bits is a sign.
fn luminance(code: u32) -> f64 {
    if (1..0x8000).contains(&code) { ((f64::from(code) + 0.5) / 256.0 - 64.0).exp2() } else { 0.0 }
}

fn from_24_bits(code: u32) -> [u8; 3] {
    let (exponent, mut cell) = (code >> 14, code & 0x3fff);
    let chromaticity = GAMUT.iter().zip(0u8..).find_map(|(&(lowest_u, cells), row)| {
        let centre = |index: u32| (f64::from(index) + 0.5) * CELL_SIDE;
        let found = (f64::from(lowest_u) / 1e6 + centre(cell), LOWEST_V + centre(row.into()));
        let is_here = cell < cells.into();
        cell = cell.saturating_sub(cells.into());
        is_here.then_some(found)
    });
    let luminance = if exponent == 0 { 0.0 } else { ((f64::from(exponent) + 0.5) / 64.0 - 12.0).exp2() };
    to_rgb(luminance, chromaticity.unwrap_or(NEUTRAL))
}

fn to_rgb(y: f64, (u, v): (f64, f64)) -> [u8; 3] {
    let (x, z) = (y * 9.0 * u / (4.0 * v), y * (12.0 - 3.0 * u - 20.0 * v) / (4.0 * v));
    [[2.690, -1.276, -0.414], [-1.022, 1.978, 0.044], [0.061, -0.224, 1.163]]
        .map(|weights| display(weights[0] * x + weights[1] * y + weights[2] * z))
}

fn display(light: f64) -> u8 {
    (256.0 * light.sqrt()) as u8
}
