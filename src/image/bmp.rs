//! BMP of Windows and OS/2: palettes, run lengths and bit fields.

use super::pixels::{Header, RowVisitor, level, packed_sample};
use super::tags::ByteOrder;
use super::{Size, damaged, unreadable};
use crate::memory::Block;
use crate::{Error, Result};

const FILE_HEADER_LEN: usize = 14;
/// The length of OS/2's first header, which has narrower sizes and palette entries.
const CORE_HEADER_LEN: usize = 12;

struct Bitmap<'a> {
    file: &'a [u8],
    /// The header after the file's own. The fields that it is too short for are 0.
    info: &'a [u8],
    size: Size,
    is_top_down: bool,
    bits: usize,
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    Ok(Header::of(Bitmap::open(bytes)?.size, None))
}

/// Visits rows of BGR.
pub(super) fn for_each_row(bytes: &[u8], visit: RowVisitor) -> Result<()> {
    let bitmap = Bitmap::open(bytes)?;
    let (size, bits, compression) = (bitmap.size, bitmap.bits, number(bitmap.info, 16, 4));
    // Some writers leave the offset out.
    let start = match number(bytes, 10, 4) {
        start if start <= bitmap.palette_start() => bitmap.palette_start() + bitmap.palette_len(),
        start => start,
    };
    let stored = bytes.get(start..).ok_or_else(ends_early)?;
    let mut expanded = None;
    let (pixels, bits, stride) = match (compression, bits) {
        (0, 1 | 2 | 4 | 8 | 16 | 24 | 32) | (3 | 6, 16 | 32) => {
            (stored, bits, (size.width * bits).div_ceil(32) * 4)
        }
        (1, 8) | (2, 4) => {
            let indices = expanded.insert(Block::zeroed(size.values(1)?)?);
            expand_runs(stored, bits, size.width, indices).ok_or_else(ends_early)?;
            (&indices[..], 8, size.width)
        }
        _ => {
            return Err(unreadable(format_args!(
                "BMP compression {compression} of {bits} bits is not supported"
            )));
        }
    };
    let masks = match (compression, bits) {
        (3 | 6, _) => [8, 4, 0].map(|at| number(bytes, FILE_HEADER_LEN + 40 + at, 4) as u64),
        (_, 16) => [0x1f, 0x3e0, 0x7c00],
        _ => [0xff, 0xff00, 0xff_0000],
    };
    let palette = bitmap.palette(start);
    let mut row = Block::<[u8; 3]>::for_overwrite(size.width)?;
    for y in 0..size.height {
        let at = stride * if bitmap.is_top_down { y } else { size.height - 1 - y };
        let stored = pixels.get(at..at + (size.width * bits).div_ceil(8)).ok_or_else(ends_early)?;
        match bits {
            24 => row.copy_from_slice(stored.as_chunks().0),
            16 | 32 => {
                for (pixel, packed) in row.iter_mut().zip(stored.chunks_exact(bits / 8)) {
                    let packed = ByteOrder::Little.read(packed);
                    *pixel = masks.map(|mask| masked(packed, mask));
                }
            }
            _ => (0..size.width).for_each(|x| row[x] = palette[packed_sample(stored, x, bits) as usize]),
        }
        visit(y, row.as_flattened());
    }
    Ok(())
}

impl<'a> Bitmap<'a> {
    fn open(file: &'a [u8]) -> Result<Self> {
        let info = file.get(FILE_HEADER_LEN..FILE_HEADER_LEN + number(file, FILE_HEADER_LEN, 4));
        let info = info.ok_or_else(|| damaged("BMP", "it ends within its header"))?;
        let (width, height, bits) = match info.len() {
            CORE_HEADER_LEN => (number(info, 4, 2) as i32, number(info, 6, 2) as i32, number(info, 10, 2)),
            16.. => (number(info, 4, 4) as i32, number(info, 8, 4) as i32, number(info, 14, 2)),
            len => return Err(damaged("BMP", format_args!("its header has {len} bytes"))),
        };
        let size = Size::of((width.max(0).unsigned_abs(), height.unsigned_abs()));
        Ok(Self { file, info, size, is_top_down: height < 0, bits })
    }

    fn palette_start(&self) -> usize {
        FILE_HEADER_LEN + self.info.len()
    }

    fn entry_len(&self) -> usize {
        if self.info.len() == CORE_HEADER_LEN { 3 } else { 4 }
    }

    /// In bytes. Bit fields that the header has no room for take the palette's place.
    fn palette_len(&self) -> usize {
        match (number(self.info, 32, 4), self.bits) {
            _ if self.info.len() == 40 && number(self.info, 16, 4) == 3 => 12,
            (0, bits @ ..=8) => self.entry_len() << bits,
            (colours, _) => self.entry_len() * colours,
        }
    }

    /// The colours that it lacks are black.
    fn palette(&self, pixels_start: usize) -> [[u8; 3]; 256] {
        let entries = self.file[self.palette_start()..pixels_start].chunks_exact(self.entry_len());
        let mut colours = entries.take(self.palette_len() / self.entry_len());
        std::array::from_fn(|_| colours.next().map_or([0; 3], |entry| [entry[0], entry[1], entry[2]]))
    }
}

fn number(bytes: &[u8], at: usize, len: usize) -> usize {
    bytes.get(at..at + len).map_or(0, |field| ByteOrder::Little.read(field) as usize)
}

fn masked(pixel: u64, mask: u64) -> u8 {
    if mask == 0 {
        return 0;
    }
    let lowest = mask.trailing_zeros();
    level((pixel & mask) >> lowest, (mask.ilog2() + 1 - lowest) as usize)
}

/// Pixels that the codes skip keep the first colour. Gives nothing if the codes just stop.
fn expand_runs(mut stored: &[u8], bits: usize, width: usize, indices: &mut [u8]) -> Option<()> {
    let (mut x, mut y) = (0, 0);
    while y * width + x.min(width) < indices.len() {
        let (len, source) = match *stored.split_off(..2)? {
            [0, 0] => {
                (x, y) = (0, y + 1);
                continue;
            }
            [0, 1] => break,
            [0, 2] => {
                let step = stored.split_off(..2)?;
                (x, y) = (x + usize::from(step[0]), y + usize::from(step[1]));
                continue;
            }
            [0, len] => (len, stored.split_off(..(usize::from(len) * bits).div_ceil(16) * 2)?),
            [len, ref repeated @ ..] => (len, repeated),
            [] => return None,
        };
        let run = indices[y * width..][..width].iter_mut().skip(x).take(len.into());
        for (at, index) in (0..source.len() * 8 / bits).cycle().zip(run) {
            *index = packed_sample(source, at, bits) as u8;
        }
        x += usize::from(len);
    }
    Some(())
}

fn ends_early() -> Error {
    damaged("BMP", "it ends before its last row")
}
