//! The run-length codings. Each gives nothing if the data ends before the pixels do.

use std::slice::ChunksExactMut;

pub(super) fn pack_bits(mut stored: &[u8], mut out: &mut [u8]) -> Option<()> {
    while !out.is_empty() {
        let header = *stored.split_off_first()? as i8;
        if header != i8::MIN {
            let run = out.split_off_mut(..out.len().min(usize::from(header.unsigned_abs()) + 1))?;
            match header {
                0.. => run.copy_from_slice(stored.split_off(..run.len())?),
                _ => run.fill(*stored.split_off_first()?),
            }
        }
    }
    Some(())
}

/// NeXT's, of 2-bit samples.
pub(super) fn next(mut stored: &[u8], width: usize, rows: ChunksExactMut<u8>) -> Option<()> {
    for row in rows {
        match *stored {
            [0, ..] => row.copy_from_slice(&stored.split_off(..1 + row.len())?[1..]),
            [0x40, start_high, start_low, len_high, len_low, ..] => {
                let start = usize::from(u16::from_be_bytes([start_high, start_low]));
                let len = usize::from(u16::from_be_bytes([len_high, len_low]));
                row.fill(0xff);
                row.get_mut(start..start + len)?.copy_from_slice(&stored.split_off(..5 + len)?[5..]);
            }
            _ => {
                let mut row = PackedRow::new(row, 2, width);
                while !row.is_full() {
                    let run = stored.split_off_first()?;
                    (0..run & 63).for_each(|_| row.push(run >> 6));
                }
            }
        }
    }
    Some(())
}

/// ThunderScan's, of 4-bit samples.
pub(super) fn thunder(mut stored: &[u8], width: usize, rows: ChunksExactMut<u8>) -> Option<()> {
    for row in rows {
        let mut row = PackedRow::new(row, 4, width);
        while !row.is_full() {
            let code = *stored.split_off_first()?;
            match code >> 6 {
                0 => (0..code).for_each(|_| row.push(row.last)),
                3 => row.push(code & 15),
                // Three signed steps of 2 bits, or two of 3. The lowest number stands for no sample.
                kind => {
                    let bits = kind + 1;
                    for skipped in (2..8).step_by(bits.into()) {
                        let step = (code << skipped) as i8 >> (8 - bits);
                        if step != -1 << (bits - 1) {
                            row.push(row.last.wrapping_add_signed(step) & 15);
                        }
                    }
                }
            }
        }
    }
    Some(())
}

/// A row of samples of under 8 bits. It ignores those beyond its width.
struct PackedRow<'a> {
    bytes: &'a mut [u8],
    bits: usize,
    width: usize,
    filled: usize,
    last: u8,
}

impl<'a> PackedRow<'a> {
    fn new(bytes: &'a mut [u8], bits: usize, width: usize) -> Self {
        bytes.fill(0);
        Self { bytes, bits, width, filled: 0, last: 0 }
    }

    fn is_full(&self) -> bool {
        self.filled == self.width
    }

    fn push(&mut self, sample: u8) {
        if !self.is_full() {
            let at = self.filled * self.bits;
            self.bytes[at / 8] |= sample << (8 - self.bits - at % 8);
            (self.filled, self.last) = (self.filled + 1, sample);
        }
    }
}
