//! Huffman decoding of sequential and progressive scans (T.81, annexes F.2 and G.2).

use super::blocks::Coefficients;
use super::scan::Entropy;
use super::segments::{MAX_COMPONENTS, Scan, Segments};
use super::{ends_early, fault};
use crate::Result;

/// The tables of annex K.3, for DC and for AC: those of luma and of chroma.
pub(super) const STANDARD_TABLES: [[&[u8]; 2]; 2] = [
    [
        &[0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11],
        &[0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11],
    ],
    [
        &[
            0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125, 1, 2, 3, 0, 4, 17, 5, 18, 33, 49, 65, 6, 19,
            81, 97, 7, 34, 113, 20, 50, 129, 145, 161, 8, 35, 66, 177, 193, 21, 82, 209, 240, 36, 51, 98,
            114, 130, 9, 10, 22, 23, 24, 25, 26, 37, 38, 39, 40, 41, 42, 52, 53, 54, 55, 56, 57, 58, 67, 68,
            69, 70, 71, 72, 73, 74, 83, 84, 85, 86, 87, 88, 89, 90, 99, 100, 101, 102, 103, 104, 105, 106,
            115, 116, 117, 118, 119, 120, 121, 122, 131, 132, 133, 134, 135, 136, 137, 138, 146, 147, 148,
            149, 150, 151, 152, 153, 154, 162, 163, 164, 165, 166, 167, 168, 169, 170, 178, 179, 180, 181,
            182, 183, 184, 185, 186, 194, 195, 196, 197, 198, 199, 200, 201, 202, 210, 211, 212, 213, 214,
            215, 216, 217, 218, 225, 226, 227, 228, 229, 230, 231, 232, 233, 234, 241, 242, 243, 244, 245,
            246, 247, 248, 249, 250,
        ],
        &[
            0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119, 0, 1, 2, 3, 17, 4, 5, 33, 49, 6, 18, 65, 81, 7,
            97, 113, 19, 34, 50, 129, 8, 20, 66, 145, 161, 177, 193, 9, 35, 51, 82, 240, 21, 98, 114, 209,
            10, 22, 36, 52, 225, 37, 241, 23, 24, 25, 26, 38, 39, 40, 41, 42, 53, 54, 55, 56, 57, 58, 67, 68,
            69, 70, 71, 72, 73, 74, 83, 84, 85, 86, 87, 88, 89, 90, 99, 100, 101, 102, 103, 104, 105, 106,
            115, 116, 117, 118, 119, 120, 121, 122, 130, 131, 132, 133, 134, 135, 136, 137, 138, 146, 147,
            148, 149, 150, 151, 152, 153, 154, 162, 163, 164, 165, 166, 167, 168, 169, 170, 178, 179, 180,
            181, 182, 183, 184, 185, 186, 194, 195, 196, 197, 198, 199, 200, 201, 202, 210, 211, 212, 213,
            214, 215, 216, 217, 218, 226, 227, 228, 229, 230, 231, 232, 233, 234, 242, 243, 244, 245, 246,
            247, 248, 249, 250,
        ],
    ],
];

const LOOKUP_BITS: u32 = 11;

/// What the next [`LOOKUP_BITS`] bits begin with.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Entry {
    /// The bits to consume, or 0 if the code is longer than the lookup.
    len: u8,
    symbol: u8,
    /// The value after the code if it fits too, and 0 otherwise.
    value: i16,
}

pub(super) struct Table<'a> {
    lookup: [Entry; 1 << LOOKUP_BITS],
    counts: &'a [u8],
    symbols: &'a [u8],
}

impl<'a> Table<'a> {
    pub(super) fn new(segments: &Segments<'a>, class: usize, slot: usize) -> Result<Box<Self>> {
        let definition = segments.huffman[class].get(slot).copied().flatten();
        let (counts, symbols) = definition.ok_or_else(|| fault("a Huffman table is missing"))?.split_at(16);
        let mut table = Box::new(Self { lookup: [Entry::default(); 1 << LOOKUP_BITS], counts, symbols });
        let lengths = (1..=LOOKUP_BITS).zip(counts).flat_map(|(len, &count)| (0..count).map(move |_| len));
        let mut unfilled = &mut table.lookup[..];
        for (len, &symbol) in lengths.zip(symbols) {
            let (spare, size) = (LOOKUP_BITS - len, u32::from(symbol & 15));
            let entries = unfilled.split_off_mut(..1 << spare);
            for (tail, entry) in (0..).zip(entries.ok_or_else(|| fault("a Huffman table is invalid"))?) {
                *entry = if (1..=spare).contains(&size) {
                    Entry { len: (len + size) as u8, symbol, value: signed(tail >> (spare - size), size) }
                } else {
                    Entry { len: len as u8, symbol, value: 0 }
                };
            }
        }
        Ok(table)
    }

    /// The length and symbol of the code at the top of `bits`.
    #[cold]
    fn search(&self, bits: u64) -> Option<(u32, u8)> {
        let (mut first_code, mut first_symbol) = (0, 0);
        for (len, &count) in (1..).zip(self.counts) {
            let rank = ((bits >> (64 - len)) as usize).wrapping_sub(first_code);
            if rank < count.into() {
                return Some((len, self.symbols[first_symbol + rank]));
            }
            first_symbol += usize::from(count);
            first_code = (first_code + usize::from(count)) << 1;
        }
        None
    }
}

/// The lower half of the values of `size` bits stands for negative numbers.
#[inline(always)]
fn signed(bits: u32, size: u32) -> i16 {
    let is_negative = bits.wrapping_sub(1 << size >> 1) as i32 >> 31;
    (bits as i32 + (is_negative & (1 - (1 << size)))) as i16
}

/// Reads coded data up to the next marker, and zeros after it.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    unread: &'a [u8],
    /// The next bit is the highest.
    buffer: u64,
    count: u32,
    /// The zeros that were supplied in place of data.
    padding: u32,
    met_bad_code: bool,
}

impl<'a> Bits<'a> {
    pub(super) fn new(unread: &'a [u8]) -> Self {
        Self { unread, buffer: 0, count: 0, padding: 0, met_bad_code: false }
    }

    /// Fails if anything that was read so far was not really there.
    pub(super) fn unread(&self) -> Result<&'a [u8]> {
        match self {
            _ if self.padding > self.count => Err(ends_early()),
            _ if self.met_bad_code => Err(fault("it has an invalid code")),
            _ => Ok(self.unread),
        }
    }

    /// Makes room for a code and its value.
    #[inline(always)]
    fn fill(&mut self) {
        if self.count >= 32 {
            return;
        }
        let word = self.unread.first_chunk().map_or(u64::MAX, |&bytes| u64::from_be_bytes(bytes));
        let has_0xff = (!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080 != 0;
        if has_0xff {
            *self = self.filled_by_bytes();
        } else {
            // The bits past the new count are the right ones, so a later fill may add them again.
            self.buffer |= word >> self.count;
            self.unread = &self.unread[(63 - self.count) as usize / 8..];
            self.count |= 56;
        }
    }

    #[cold]
    fn filled_by_bytes(mut self) -> Self {
        while self.count < 56 {
            match next_byte(&mut self.unread) {
                Some(byte) => self.buffer |= u64::from(byte) << (56 - self.count),
                None => self.padding = self.padding.saturating_add(8),
            }
            self.count += 8;
        }
        self
    }

    #[inline(always)]
    fn take_filled(&mut self, len: u32) -> u32 {
        let bits = (self.buffer >> 1 >> (63 - len)) as u32;
        self.buffer <<= len;
        self.count -= len;
        bits
    }

    #[inline(always)]
    fn take(&mut self, len: u32) -> u32 {
        self.fill();
        self.take_filled(len)
    }

    /// The high half of the next symbol, and the value whose size is its low half. Only size 0 gives 0.
    #[inline(always)]
    pub(super) fn run_and_value(&mut self, table: &Table) -> (usize, i16) {
        self.fill();
        let Entry { len, symbol, value } = table.lookup[(self.buffer >> (64 - LOOKUP_BITS)) as usize];
        if value != 0 {
            self.take_filled(len.into());
            return (usize::from(symbol >> 4), value);
        }
        let code = if len == 0 { table.search(self.buffer) } else { Some((len.into(), symbol)) };
        self.met_bad_code |= code.is_none();
        let (len, symbol) = code.unwrap_or((16, 0));
        self.take_filled(len);
        let size = u32::from(symbol & 15);
        (usize::from(symbol >> 4), signed(self.take_filled(size), size))
    }
}

/// The next byte of coded data, in which 0xff is followed by 0. There is none at a marker.
#[inline]
pub(super) fn next_byte(unread: &mut &[u8]) -> Option<u8> {
    while let [0xff, 0xff, ..] = unread {
        *unread = &unread[1..];
    }
    let (byte, rest) = match *unread {
        [0xff, 0, rest @ ..] => (0xff, rest),
        [] | [0xff, ..] => return None,
        [byte, rest @ ..] => (*byte, rest),
    };
    *unread = rest;
    Some(byte)
}

pub(super) struct Huffman<'a> {
    bits: Bits<'a>,
    scan: Scan<'a>,
    /// For each member of the scan. Empty where the scan has no such codes.
    dc_tables: Vec<Box<Table<'a>>>,
    ac_tables: Vec<Box<Table<'a>>>,
    previous_dc: [i16; MAX_COMPONENTS],
    /// The blocks to come that have no new coefficient in this scan.
    empty_blocks: u32,
}

impl<'a> Huffman<'a> {
    pub(super) fn new(segments: &Segments<'a>, scan: &Scan<'a>) -> Result<Self> {
        let with_dc = scan.members.iter().filter(|_| scan.first == 0 && !scan.refines);
        let with_ac = scan.members.iter().filter(|_| scan.last > 0);
        Ok(Self {
            bits: Bits::new(scan.data),
            scan: scan.clone(),
            dc_tables: with_dc
                .map(|member| Table::new(segments, 0, member.dc_table))
                .collect::<Result<_>>()?,
            ac_tables: with_ac
                .map(|member| Table::new(segments, 1, member.ac_table))
                .collect::<Result<_>>()?,
            previous_dc: [0; MAX_COMPONENTS],
            empty_blocks: 0,
        })
    }

    #[inline(always)]
    fn dc(&mut self, bits: &mut Bits, member: usize) -> i16 {
        let (_, difference) = bits.run_and_value(&self.dc_tables[member]);
        self.previous_dc[member] = self.previous_dc[member].wrapping_add(difference);
        self.previous_dc[member]
    }

    #[inline(always)]
    fn whole_block(&mut self, bits: &mut Bits, member: usize, mut block: Coefficients) {
        block[0] = self.dc(bits, member);
        let table = &*self.ac_tables[member];
        let mut index = 1;
        while index < 64 {
            let (run, value) = bits.run_and_value(table);
            if value == 0 && run != 15 {
                break;
            }
            block[(index + run).min(63)] = value;
            index += run + 1;
        }
    }

    #[inline(always)]
    fn first_bits(&mut self, bits: &mut Bits, mut block: Coefficients) {
        let mut index = self.scan.first;
        while index <= self.scan.last && self.empty_blocks == 0 {
            match bits.run_and_value(&self.ac_tables[0]) {
                (15, 0) => index += 16,
                (size, 0) => self.empty_blocks = (1 << size) + bits.take(size as u32),
                (run, value) => {
                    block[(index + run).min(63)] = value << self.scan.shift;
                    index += run + 1;
                }
            }
        }
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
    }

    #[inline(always)]
    fn further_bits(&mut self, bits: &mut Bits, mut block: Coefficients) {
        let (mut index, last, bit) = (self.scan.first, self.scan.last.min(63), 1 << self.scan.shift);
        while index <= last {
            let (mut zeros, mut sign) = (64, 0);
            if self.empty_blocks == 0 {
                match bits.run_and_value(&self.ac_tables[0]) {
                    (size @ ..15, 0) => self.empty_blocks = (1 << size) + bits.take(size as u32),
                    (run, value) => (zeros, sign) = (run, value.signum()),
                }
            }
            // Each known coefficient on the way to the new one has a bit of its own.
            while index <= last {
                let value = &mut block[index];
                index += 1;
                if *value != 0 {
                    let is_set = bits.take(1) as i16 & i16::from(*value & bit == 0);
                    *value = value.wrapping_add(is_set * value.signum() * bit);
                } else if zeros == 0 {
                    *value = sign * bit;
                    break;
                } else {
                    zeros -= 1;
                }
            }
        }
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
    }
}

impl<'a> Entropy<'a> for Huffman<'a> {
    fn decode(&mut self, member: usize, mut block: Coefficients) {
        // A copy stays in registers.
        let mut bits = self.bits;
        match (self.scan.first, self.scan.last, self.scan.refines) {
            (0, 0, false) => block[0] = self.dc(&mut bits, member) << self.scan.shift,
            (0, 0, true) => block[0] |= (bits.take(1) as i16) << self.scan.shift,
            (0, ..) => self.whole_block(&mut bits, member, block),
            (.., false) => self.first_bits(&mut bits, block),
            (.., true) => self.further_bits(&mut bits, block),
        }
        self.bits = bits;
    }

    fn unread(&self) -> Result<&'a [u8]> {
        self.bits.unread()
    }

    fn restart(&mut self, data: &'a [u8]) {
        (self.bits, self.previous_dc, self.empty_blocks) = (Bits::new(data), [0; MAX_COMPONENTS], 0);
    }
}
