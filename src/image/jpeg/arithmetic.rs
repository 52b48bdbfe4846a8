//! Arithmetic decoding of sequential and progressive scans (T.81, annexes D, F.2.4 and G.2).

use super::blocks::Coefficients;
use super::huffman::next_byte;
use super::scan::Entropy;
use super::segments::{MAX_COMPONENTS, Member, Scan, Segments};
use super::{ends_early, fault};
use crate::Result;

/// Table D.3. For each state: the probability of the less likely symbol, the state after that symbol and
/// after the other, and whether the less likely one then becomes the more likely. The last state never adapts.
#[rustfmt::skip]
const STATES: [(u16, u8, u8, u8); 114] = [
    (0x5a1d, 1, 1, 1), (0x2586, 14, 2, 0), (0x1114, 16, 3, 0), (0x080b, 18, 4, 0), (0x03d8, 20, 5, 0),
    (0x01da, 23, 6, 0), (0x00e5, 25, 7, 0), (0x006f, 28, 8, 0), (0x0036, 30, 9, 0), (0x001a, 33, 10, 0),
    (0x000d, 35, 11, 0), (0x0006, 9, 12, 0), (0x0003, 10, 13, 0), (0x0001, 12, 13, 0), (0x5a7f, 15, 15, 1),
    (0x3f25, 36, 16, 0), (0x2cf2, 38, 17, 0), (0x207c, 39, 18, 0), (0x17b9, 40, 19, 0), (0x1182, 42, 20, 0),
    (0x0cef, 43, 21, 0), (0x09a1, 45, 22, 0), (0x072f, 46, 23, 0), (0x055c, 48, 24, 0), (0x0406, 49, 25, 0),
    (0x0303, 51, 26, 0), (0x0240, 52, 27, 0), (0x01b1, 54, 28, 0), (0x0144, 56, 29, 0), (0x00f5, 57, 30, 0),
    (0x00b7, 59, 31, 0), (0x008a, 60, 32, 0), (0x0068, 62, 33, 0), (0x004e, 63, 34, 0), (0x003b, 32, 35, 0),
    (0x002c, 33, 9, 0), (0x5ae1, 37, 37, 1), (0x484c, 64, 38, 0), (0x3a0d, 65, 39, 0), (0x2ef1, 67, 40, 0),
    (0x261f, 68, 41, 0), (0x1f33, 69, 42, 0), (0x19a8, 70, 43, 0), (0x1518, 72, 44, 0), (0x1177, 73, 45, 0),
    (0x0e74, 74, 46, 0), (0x0bfb, 75, 47, 0), (0x09f8, 77, 48, 0), (0x0861, 78, 49, 0), (0x0706, 79, 50, 0),
    (0x05cd, 48, 51, 0), (0x04de, 50, 52, 0), (0x040f, 50, 53, 0), (0x0363, 51, 54, 0), (0x02d4, 52, 55, 0),
    (0x025c, 53, 56, 0), (0x01f8, 54, 57, 0), (0x01a4, 55, 58, 0), (0x0160, 56, 59, 0), (0x0125, 57, 60, 0),
    (0x00f6, 58, 61, 0), (0x00cb, 59, 62, 0), (0x00ab, 61, 63, 0), (0x008f, 61, 32, 0), (0x5b12, 65, 65, 1),
    (0x4d04, 80, 66, 0), (0x412c, 81, 67, 0), (0x37d8, 82, 68, 0), (0x2fe8, 83, 69, 0), (0x293c, 84, 70, 0),
    (0x2379, 86, 71, 0), (0x1edf, 87, 72, 0), (0x1aa9, 87, 73, 0), (0x174e, 72, 74, 0), (0x1424, 72, 75, 0),
    (0x119c, 74, 76, 0), (0x0f6b, 74, 77, 0), (0x0d51, 75, 78, 0), (0x0bb6, 77, 79, 0), (0x0a40, 77, 48, 0),
    (0x5832, 80, 81, 1), (0x4d1c, 88, 82, 0), (0x438e, 89, 83, 0), (0x3bdd, 90, 84, 0), (0x34ee, 91, 85, 0),
    (0x2eae, 92, 86, 0), (0x299a, 93, 87, 0), (0x2516, 86, 71, 0), (0x5570, 88, 89, 1), (0x4ca9, 95, 90, 0),
    (0x44d9, 96, 91, 0), (0x3e22, 97, 92, 0), (0x3824, 99, 93, 0), (0x32b4, 99, 94, 0), (0x2e17, 93, 86, 0),
    (0x56a8, 95, 96, 1), (0x4f46, 101, 97, 0), (0x47e5, 102, 98, 0), (0x41cf, 103, 99, 0), (0x3c3d, 104, 100, 0),
    (0x375e, 99, 93, 0), (0x5231, 105, 102, 0), (0x4c0f, 106, 103, 0), (0x4639, 107, 104, 0), (0x415e, 103, 99, 0),
    (0x5627, 105, 106, 1), (0x50e7, 108, 107, 0), (0x4b85, 109, 103, 0), (0x5597, 110, 109, 0), (0x504f, 111, 107, 0),
    (0x5a10, 110, 111, 1), (0x5522, 112, 109, 0), (0x59eb, 112, 111, 1), (0x5a1d, 113, 113, 0),
];
const EVEN_ODDS: Context = Context { state: 113, likely: false };

/// The decoder reads this far ahead of what the encoder must write.
const LOOKAHEAD_BYTES: usize = 2;

/// What is known about one kind of decision.
#[derive(Clone, Copy, Default)]
struct Context {
    state: u8,
    likely: bool,
}

struct Decisions<'a> {
    unread: &'a [u8],
    interval: u32,
    /// The offset into the interval, followed by `spare_bits` more.
    code: u64,
    spare_bits: u32,
    /// The zeros that were supplied in place of data. Encoders leave out those before a marker.
    padding: usize,
    overflowed: bool,
}

impl<'a> Decisions<'a> {
    fn new(unread: &'a [u8]) -> Self {
        let mut new =
            Self { unread, interval: 0x1_0000, code: 0, spare_bits: 0, padding: 0, overflowed: false };
        new.read_byte();
        new.read_byte();
        new
    }

    fn read_byte(&mut self) {
        let byte = next_byte(&mut self.unread);
        self.padding += usize::from(byte.is_none());
        self.code = self.code << 8 | u64::from(byte.unwrap_or(0));
    }

    fn decide(&mut self, context: &mut Context) -> bool {
        while self.interval < 0x8000 {
            if self.spare_bits == 0 {
                self.read_byte();
                self.spare_bits = 8;
            }
            self.spare_bits -= 1;
            self.interval <<= 1;
        }
        let (upper, after_unlikely, after_likely, swaps) = STATES[usize::from(context.state)];
        let (upper, likely) = (u32::from(upper), context.likely);
        let lower = self.interval - upper;
        let boundary = u64::from(lower) << self.spare_bits;
        let is_upper = self.code >= boundary;
        if is_upper {
            self.code -= boundary;
        }
        self.interval = if is_upper { upper } else { lower };
        if !is_upper && lower >= 0x8000 {
            return likely;
        }
        // The likely symbol has whichever part is larger.
        let is_likely = is_upper == (lower < upper);
        *context = match is_likely {
            true => Context { state: after_likely, likely },
            false => Context { state: after_unlikely, likely: likely ^ (swaps == 1) },
        };
        likely == is_likely
    }

    fn toss(&mut self) -> bool {
        self.decide(&mut { EVEN_ODDS })
    }

    /// A number of `top` or more: its highest bit in unary from `contexts[0]` on, then the lower ones.
    fn magnitude(&mut self, mut top: i32, contexts: &mut [Context]) -> i32 {
        let mut index = 0;
        while self.decide(&mut contexts[index]) {
            (top, index) = (top << 1, index + 1);
            if top == 0x8000 {
                self.overflowed = true;
                return 0;
            }
        }
        (0..top.ilog2()).fold(1, |value, _| value << 1 | i32::from(self.decide(&mut contexts[index + 14])))
    }
}

pub(super) struct Arithmetic<'a> {
    decisions: Decisions<'a>,
    scan: Scan<'a>,
    conditioning: [[u8; 16]; 2],
    /// By table, laid out as in tables F.4 and F.5.
    dc_contexts: [[Context; 49]; 16],
    ac_contexts: [[Context; 245]; 16],
    /// For each member: its last DC value, and the contexts that its last difference selects.
    previous_dc: [(i16, usize); MAX_COMPONENTS],
}

impl<'a> Arithmetic<'a> {
    pub(super) fn new(segments: &Segments, scan: &Scan<'a>) -> Self {
        Self {
            decisions: Decisions::new(scan.data),
            scan: scan.clone(),
            conditioning: segments.conditioning,
            dc_contexts: [[Context::default(); 49]; 16],
            ac_contexts: [[Context::default(); 245]; 16],
            previous_dc: [(0, 0); MAX_COMPONENTS],
        }
    }

    fn dc(&mut self, member: usize, table: usize) -> i16 {
        let (decisions, contexts) = (&mut self.decisions, &mut self.dc_contexts[table]);
        let (value, selected) = &mut self.previous_dc[member];
        let first = std::mem::take(selected);
        if decisions.decide(&mut contexts[first]) {
            let is_negative = decisions.decide(&mut contexts[first + 1]);
            let exceeds_one = decisions.decide(&mut contexts[first + 2 + usize::from(is_negative)]);
            let excess = if exceeds_one { decisions.magnitude(1, &mut contexts[20..]) } else { 0 };
            let (size, bounds) = ((32 - excess.leading_zeros()) as u8, self.conditioning[0][table]);
            if size >= bounds & 15 {
                *selected = if size > bounds >> 4 { 12 } else { 4 } + 4 * usize::from(is_negative);
            }
            *value = value.wrapping_add(with_sign(excess + 1, is_negative));
        }
        *value
    }

    fn ac(&mut self, table: usize, mut block: Coefficients) {
        let (decisions, contexts) = (&mut self.decisions, &mut self.ac_contexts[table]);
        let Scan { first, last, refines, shift, .. } = self.scan;
        let last_known = (1..=last).rev().find(|&index| refines && block[index] != 0).unwrap_or(0);
        let mut may_end = true;
        for index in first.max(1)..=last {
            let at = 3 * (index - 1);
            if may_end && index > last_known && decisions.decide(&mut contexts[at]) {
                return;
            }
            let value = &mut block[index];
            if refines && *value != 0 {
                let is_set = decisions.decide(&mut contexts[at + 2]);
                *value = value.wrapping_add((i16::from(is_set) * value.signum()) << shift);
                may_end = true;
                continue;
            }
            may_end = decisions.decide(&mut contexts[at + 1]);
            if may_end {
                let is_negative = decisions.toss();
                let excess = if refines || !decisions.decide(&mut contexts[at + 2]) {
                    0
                } else if !decisions.decide(&mut contexts[at + 2]) {
                    1
                } else {
                    let is_low = index <= self.conditioning[1][table].into();
                    decisions.magnitude(2, &mut contexts[if is_low { 189 } else { 217 }..])
                };
                *value = with_sign(excess + 1, is_negative) << shift;
            }
        }
        decisions.overflowed |= !may_end;
    }
}

fn with_sign(magnitude: i32, is_negative: bool) -> i16 {
    (if is_negative { -magnitude } else { magnitude }) as i16
}

impl<'a> Entropy<'a> for Arithmetic<'a> {
    fn decode(&mut self, member: usize, mut block: Coefficients) {
        let Member { dc_table, ac_table, .. } = self.scan.members[member];
        if self.scan.first == 0 && self.scan.refines {
            block[0] |= i16::from(self.decisions.toss()) << self.scan.shift;
        } else if self.scan.first == 0 {
            block[0] = self.dc(member, dc_table) << self.scan.shift;
        }
        if self.scan.last > 0 {
            self.ac(ac_table, block);
        }
    }

    fn unread(&self) -> Result<&'a [u8]> {
        match self.decisions {
            Decisions { unread: [] | [_], padding, .. } if padding > LOOKAHEAD_BYTES => Err(ends_early()),
            Decisions { overflowed: true, .. } => Err(fault("it has an invalid code")),
            Decisions { unread, .. } => Ok(unread),
        }
    }

    fn restart(&mut self, data: &'a [u8]) {
        self.decisions = Decisions::new(data);
        self.dc_contexts.as_flattened_mut().fill(Context::default());
        self.ac_contexts.as_flattened_mut().fill(Context::default());
        self.previous_dc = [(0, 0); MAX_COMPONENTS];
    }
}
