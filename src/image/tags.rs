//! The first directory of a TIFF or BigTIFF file, which is also how EXIF is laid out.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Reads an unsigned number of up to 8 bytes.
    #[inline]
    pub(super) fn read(self, bytes: &[u8]) -> u64 {
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, append),
            Self::Big => bytes.iter().fold(0, append),
        }
    }

    #[inline]
    pub(super) fn write(self, value: u64, bytes: &mut [u8]) {
        match self {
            Self::Little => bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]),
            Self::Big => bytes.copy_from_slice(&value.to_be_bytes()[8 - bytes.len()..]),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Directory<'a> {
    pub file: &'a [u8],
    pub order: ByteOrder,
    /// The length of an offset or a count.
    word: usize,
    entries: &'a [u8],
    /// Whether the file ends within the directory.
    pub is_cut: bool,
}

/// The values of one tag.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub bytes: &'a [u8],
    kind: u64,
    order: ByteOrder,
}

impl<'a> Directory<'a> {
    pub(super) fn first(file: &'a [u8]) -> Option<Self> {
        let (order, word) = match file.first_chunk()? {
            b"II*\0" => (ByteOrder::Little, 4),
            b"MM\0*" => (ByteOrder::Big, 4),
            b"II+\0" => (ByteOrder::Little, 8),
            b"MM\0+" => (ByteOrder::Big, 8),
            _ => return None,
        };
        let start = order.read(file.get(word..2 * word)?) as usize;
        let (count, rest) = file.get(start..)?.split_at_checked(if word == 4 { 2 } else { 8 })?;
        let len = (order.read(count) as usize).checked_mul(4 + 2 * word)?;
        Some(Self { file, order, word, entries: &rest[..len.min(rest.len())], is_cut: len > rest.len() })
    }

    pub(super) fn has(&self, tag: u16) -> bool {
        self.entry(tag).is_some()
    }

    /// There is none if the tag is absent, or if its values lie outside the file.
    pub(super) fn field(&self, tag: u16) -> Option<Field<'a>> {
        let (entry, order) = (self.entry(tag)?, self.order);
        let (kind, (count, inline)) = (order.read(&entry[2..4]), entry[4..].split_at(self.word));
        let len = (order.read(count) as usize).checked_mul(value_len(kind))?;
        let values = if len <= self.word { inline } else { self.file.get(order.read(inline) as usize..)? };
        Some(Field { bytes: values.get(..len)?, kind, order })
    }

    fn entry(&self, tag: u16) -> Option<&'a [u8]> {
        self.entries
            .chunks_exact(4 + 2 * self.word)
            .find(|entry| self.order.read(&entry[..2]) == u64::from(tag))
    }
}

impl Field<'_> {
    pub(super) fn len(&self) -> usize {
        self.bytes.len() / value_len(self.kind)
    }

    pub(super) fn integer(&self, index: usize) -> Option<usize> {
        self.real(index).map(|value| value as usize)
    }

    pub(super) fn real(&self, index: usize) -> Option<f64> {
        let value = self.bytes.chunks_exact(value_len(self.kind)).nth(index)?;
        let read = |bytes| self.order.read(bytes);
        Some(match self.kind {
            5 => read(&value[..4]) as f64 / read(&value[4..]) as f64,
            10 => f64::from(read(&value[..4]) as i32) / f64::from(read(&value[4..]) as i32),
            11 => f32::from_bits(read(value) as u32).into(),
            12 => f64::from_bits(read(value)),
            _ => read(value) as f64,
        })
    }
}

fn value_len(kind: u64) -> usize {
    match kind {
        3 | 8 => 2,
        4 | 9 | 11 | 13 => 4,
        5 | 10 | 12 | 16..=18 => 8,
        _ => 1,
    }
}
