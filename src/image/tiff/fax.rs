//! The CCITT codings of black and white pages (T.4 and T.6).

use super::page::{Compression, Page, Tag};
use super::{ends_early, fault};
use crate::image::Size;
use crate::memory::Block;
use crate::{Error, Result};

const LONGEST_CODE: usize = 13;
/// The zeros that only an end of line has.
const END_OF_LINE_ZEROS: usize = 11;

/// The codes, each behind a leading 1, of runs of 0 to 63 pixels and then of each multiple of 64.
#[rustfmt::skip]
const WHITE_CODES: [u16; 104] = [
    0x135, 0x47, 0x17, 0x18, 0x1b, 0x1c, 0x1e, 0x1f, 0x33, 0x34, 0x27, 0x28, 0x48,
    0x43, 0x74, 0x75, 0x6a, 0x6b, 0xa7, 0x8c, 0x88, 0x97, 0x83, 0x84, 0xa8, 0xab,
    0x93, 0xa4, 0x98, 0x102, 0x103, 0x11a, 0x11b, 0x112, 0x113, 0x114, 0x115, 0x116, 0x117,
    0x128, 0x129, 0x12a, 0x12b, 0x12c, 0x12d, 0x104, 0x105, 0x10a, 0x10b, 0x152, 0x153, 0x154,
    0x155, 0x124, 0x125, 0x158, 0x159, 0x15a, 0x15b, 0x14a, 0x14b, 0x132, 0x133, 0x134, 0x3b,
    0x32, 0x57, 0xb7, 0x136, 0x137, 0x164, 0x165, 0x168, 0x167, 0x2cc, 0x2cd, 0x2d2, 0x2d3,
    0x2d4, 0x2d5, 0x2d6, 0x2d7, 0x2d8, 0x2d9, 0x2da, 0x2db, 0x298, 0x299, 0x29a, 0x58, 0x29b,
    0x808, 0x80c, 0x80d, 0x1012, 0x1013, 0x1014, 0x1015, 0x1016, 0x1017, 0x101c, 0x101d, 0x101e, 0x101f,
];
#[rustfmt::skip]
const BLACK_CODES: [u16; 104] = [
    0x437, 0xa, 0x7, 0x6, 0xb, 0x13, 0x12, 0x23, 0x45, 0x44, 0x84, 0x85, 0x87,
    0x104, 0x107, 0x218, 0x417, 0x418, 0x408, 0x867, 0x868, 0x86c, 0x837, 0x828, 0x817, 0x818,
    0x10ca, 0x10cb, 0x10cc, 0x10cd, 0x1068, 0x1069, 0x106a, 0x106b, 0x10d2, 0x10d3, 0x10d4, 0x10d5, 0x10d6,
    0x10d7, 0x106c, 0x106d, 0x10da, 0x10db, 0x1054, 0x1055, 0x1056, 0x1057, 0x1064, 0x1065, 0x1052, 0x1053,
    0x1024, 0x1037, 0x1038, 0x1027, 0x1028, 0x1058, 0x1059, 0x102b, 0x102c, 0x105a, 0x1066, 0x1067, 0x40f,
    0x10c8, 0x10c9, 0x105b, 0x1033, 0x1034, 0x1035, 0x206c, 0x206d, 0x204a, 0x204b, 0x204c, 0x204d, 0x2072,
    0x2073, 0x2074, 0x2075, 0x2076, 0x2077, 0x2052, 0x2053, 0x2054, 0x2055, 0x205a, 0x205b, 0x2064, 0x2065,
    0x808, 0x80c, 0x80d, 0x1012, 0x1013, 0x1014, 0x1015, 0x1016, 0x1017, 0x101c, 0x101d, 0x101e, 0x101f,
];

/// For white and for black: the rank of each code.
static RANKS: [[u8; 2 << LONGEST_CODE]; 2] = [ranks(&WHITE_CODES), ranks(&BLACK_CODES)];
const NO_CODE: u8 = u8::MAX;

const fn ranks(codes: &[u16]) -> [u8; 2 << LONGEST_CODE] {
    let (mut ranks, mut rank) = ([NO_CODE; 2 << LONGEST_CODE], 0);
    while rank < codes.len() {
        ranks[codes[rank] as usize] = rank as u8;
        rank += 1;
    }
    ranks
}

pub(super) fn decode(page: &Page, stored: &[u8], size: Size, out: &mut [u8]) -> Result<()> {
    let width = size.width * page.interleaved;
    let is_group_3 = page.compression == Compression::Group3;
    let has_mode_bits = is_group_3 && page.tags.integer_or(Tag::T4Options, 0)? & 1 == 1;
    let mut bits = Bits { bytes: stored, at: 0 };
    let has_line_ends = is_group_3 && matches!(stored, [0, 0..0x20, ..]);
    let (mut above, mut row) = (Changes::new(width)?, Changes::new(width)?);
    for packed in out.chunks_exact_mut(page.row_len()) {
        if has_line_ends {
            bits.skip_line_end()?;
        }
        row.len = 0;
        if page.compression == Compression::Group4 || has_mode_bits && bits.next()? == 0 {
            read_differences(&mut bits, &above, &mut row)?;
        } else {
            let mut x = 0;
            while x < width {
                x = row.push(x + bits.run(row.colour())?)?;
            }
        }
        if let Compression::AlignedFax(bytes) = page.compression {
            bits.at = bits.at.next_multiple_of(8 * bytes);
        }
        packed.fill(0);
        for x in (0..row.len).step_by(2).flat_map(|index| row.get(index)..row.get(index + 1)) {
            packed[x / 8] |= 0x80 >> (x % 8);
        }
        std::mem::swap(&mut above, &mut row);
    }
    Ok(())
}

/// Reads a row that is coded by where its colour changes, relative to the row above.
fn read_differences(bits: &mut Bits, above: &Changes, row: &mut Changes) -> Result<()> {
    // `next` is the first change above that lies past `x` and leaves the present colour.
    let (mut x, mut next) = (0, 0);
    while x < row.width {
        while row.len > 0 && above.get(next) <= x {
            next += 2;
        }
        let mut zeros = 0;
        while bits.next()? == 0 {
            zeros += 1;
        }
        let distance = match zeros {
            0 => 0,
            1 => 1,
            2 => {
                x = row.push(x + bits.run(row.colour())?)?;
                x = row.push(x + bits.run(row.colour())?)?;
                continue;
            }
            3 => {
                (x, next) = (above.get(next + 1), next + 2);
                continue;
            }
            4 | 5 => zeros - 2,
            _ => return Err(invalid()),
        };
        let change = if distance == 0 || bits.next()? == 1 {
            next += 1;
            Some(above.get(next - 1) + distance)
        } else {
            let change = above.get(next).checked_sub(distance);
            next = next.abs_diff(1);
            change
        };
        x = row.push(change.filter(|&change| change >= x).ok_or_else(invalid)?)?;
    }
    Ok(())
}

/// Where a row changes colour, from white. Runs of no length count, as some encoders refer to them.
struct Changes {
    places: Block<usize>,
    len: usize,
    width: usize,
}

impl Changes {
    fn new(width: usize) -> Result<Self> {
        Ok(Self { places: Block::for_overwrite(2 * width + 64)?, len: 0, width })
    }

    fn colour(&self) -> usize {
        self.len % 2
    }

    fn get(&self, index: usize) -> usize {
        if index < self.len { self.places[index] } else { self.width }
    }

    fn push(&mut self, place: usize) -> Result<usize> {
        *self.places.get_mut(self.len).filter(|_| place <= self.width).ok_or_else(invalid)? = place;
        self.len += 1;
        Ok(place)
    }
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    fn next(&mut self) -> Result<usize> {
        let bit = self.bytes.get(self.at / 8).ok_or_else(ends_early)? >> (7 - self.at % 8) & 1;
        self.at += 1;
        Ok(bit.into())
    }

    fn skip_line_end(&mut self) -> Result<()> {
        let mut zeros = 0;
        loop {
            match self.next()? {
                0 => zeros += 1,
                _ if zeros >= END_OF_LINE_ZEROS => return Ok(()),
                _ => zeros = 0,
            }
        }
    }

    fn run(&mut self, colour: usize) -> Result<usize> {
        let (mut run, mut code) = (0, 1);
        loop {
            code = code << 1 | self.next()?;
            match *RANKS[colour].get(code).ok_or_else(invalid)? {
                NO_CODE => {}
                rank @ ..64 => return Ok(run + usize::from(rank)),
                rank => (run, code) = (run + 64 * usize::from(rank - 63), 1),
            }
        }
    }
}

fn invalid() -> Error {
    fault("it has an invalid fax code")
}
