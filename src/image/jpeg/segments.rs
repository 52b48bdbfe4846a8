//! The marker segments of a JPEG stream: tables, the frame header and scan headers (T.81, annex B).

use super::fault;
use super::huffman::STANDARD_TABLES;
use crate::Result;
use crate::image::{Size, unreadable};

pub(super) const FIRST_RESTART: u8 = 0xd0;
const END_OF_IMAGE: u8 = 0xd9;
pub(super) const MAX_COMPONENTS: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Process {
    #[default]
    Sequential,
    Progressive,
    Lossless,
}

#[derive(Clone, Copy)]
pub(super) struct Component {
    pub id: u8,
    /// Blocks across and down one coded unit.
    pub sampling: Size,
    pub quantization: usize,
}

#[derive(Clone)]
pub(super) struct Frame {
    pub process: Process,
    pub is_arithmetic: bool,
    pub precision: u8,
    pub size: Size,
    pub components: Vec<Component>,
}

/// A component within a scan, and the slots of its entropy tables.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub component: usize,
    pub dc_table: usize,
    pub ac_table: usize,
}

#[derive(Clone)]
pub(super) struct Scan<'a> {
    pub members: Vec<Member>,
    /// The coefficients that it codes, in zigzag order. A lossless scan has its predictor in `first`.
    pub first: usize,
    pub last: usize,
    /// Whether it adds one bit to coefficients that earlier scans began.
    pub refines: bool,
    /// The lowest bit that it codes.
    pub shift: u8,
    /// From the coded data to the end of the stream.
    pub data: &'a [u8],
}

pub(super) enum Next<'a> {
    Scan(Scan<'a>),
    EndOfImage,
    EndOfData,
}

/// What the segments so far have said.
#[derive(Clone)]
pub(in crate::image) struct Segments<'a> {
    pub(super) frame: Option<Frame>,
    /// In zigzag order.
    pub(super) quantization: [Option<[u16; 64]>; 4],
    /// For DC and for AC: the number of codes of each length, then their symbols.
    pub(super) huffman: [[Option<&'a [u8]>; 4]; 2],
    /// For DC and for AC: the conditioning of arithmetic coding.
    pub(super) conditioning: [[u8; 16]; 2],
    pub(super) restart_interval: usize,
    pub(super) has_jfif: bool,
    pub(super) adobe_transform: Option<u8>,
    pub(super) exif: Option<&'a [u8]>,
    /// Whether a JFIF or XMP segment came before any EXIF segment.
    pub(super) exif_is_preceded: bool,
}

impl Default for Segments<'_> {
    fn default() -> Self {
        Self {
            frame: None,
            quantization: [None; 4],
            // Frames of motion JPEG leave these out.
            huffman: STANDARD_TABLES.map(|[luma, chroma]| [Some(luma), Some(chroma), None, None]),
            conditioning: [[0x10; 16], [5; 16]],
            restart_interval: 0,
            has_jfif: false,
            adobe_transform: None,
            exif: None,
            exif_is_preceded: false,
        }
    }
}

/// The next marker and what follows it. Cameras leave stray bytes between segments.
pub(super) fn next_marker(data: &[u8]) -> Option<(u8, &[u8])> {
    let at = data.windows(2).position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 0xff))?;
    Some((data[at + 1], &data[at + 2..]))
}

fn split(bytes: &[u8], len: usize) -> Result<(&[u8], &[u8])> {
    bytes.split_at_checked(len).ok_or_else(|| fault("a segment ends early"))
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

fn nibbles(byte: u8) -> (usize, usize) {
    (usize::from(byte >> 4), usize::from(byte & 15))
}

impl<'a> Segments<'a> {
    /// Reads up to and including the next scan header.
    pub(super) fn read(&mut self, mut data: &'a [u8]) -> Result<Next<'a>> {
        while let Some((marker, rest)) = next_marker(data) {
            data = rest;
            match marker {
                END_OF_IMAGE => return Ok(Next::EndOfImage),
                0x01 | 0xd0..=0xd8 => continue,
                _ => {}
            }
            let (segment, rest) = split(data, number(split(data, 2)?.0).max(2))?;
            let body = &segment[2..];
            data = rest;
            match marker {
                0xc4 => self.read_huffman_tables(body)?,
                0xcc => self.read_conditioning(body)?,
                0xc0..=0xcf => self.read_frame(marker, body)?,
                0xda => return self.read_scan(body, data).map(Next::Scan),
                0xdb => self.read_quantization_tables(body)?,
                0xdd => self.restart_interval = number(split(body, 2)?.0),
                0xe0 if body.starts_with(b"JFIF\0") => {
                    self.has_jfif = true;
                    self.exif_is_preceded |= self.exif.is_none();
                }
                0xe1 if self.exif.is_none() => {
                    self.exif = body.strip_prefix(b"Exif\0").and_then(|padded| padded.get(1..));
                    self.exif_is_preceded |= self.exif.is_none();
                }
                0xee if body.starts_with(b"Adobe") => self.adobe_transform = body.get(11).copied(),
                0xf7 => return Err(unreadable("JPEG-LS is not supported")),
                _ => {}
            }
        }
        Ok(Next::EndOfData)
    }

    fn read_huffman_tables(&mut self, mut body: &'a [u8]) -> Result<()> {
        while let [target, rest @ ..] = body {
            let (class, slot) = nibbles(*target);
            body = self.read_huffman_table(class, slot, rest)?;
        }
        Ok(())
    }

    /// Reads the table at the start of `bytes`, and gives what follows it. Class 0 is DC and 1 is AC.
    pub(in crate::image) fn read_huffman_table(
        &mut self,
        class: usize,
        slot: usize,
        bytes: &'a [u8],
    ) -> Result<&'a [u8]> {
        let symbols: usize = split(bytes, 16)?.0.iter().map(|&count| usize::from(count)).sum();
        let (table, rest) = split(bytes, 16 + symbols)?;
        let place = self.huffman.get_mut(class).and_then(|slots| slots.get_mut(slot));
        *place.ok_or_else(|| fault("a Huffman table has no valid slot"))? = Some(table);
        Ok(rest)
    }

    fn read_quantization_tables(&mut self, mut body: &'a [u8]) -> Result<()> {
        while let [target, rest @ ..] = body {
            let (is_wide, slot) = nibbles(*target);
            body = self.read_quantization_table(slot, if is_wide == 0 { 1 } else { 2 }, rest)?;
        }
        Ok(())
    }

    /// Reads the table at the start of `bytes`, and gives what follows it.
    pub(in crate::image) fn read_quantization_table(
        &mut self,
        slot: usize,
        value_len: usize,
        bytes: &'a [u8],
    ) -> Result<&'a [u8]> {
        let (values, rest) = split(bytes, 64 * value_len)?;
        let table = std::array::from_fn(|index| number(&values[index * value_len..][..value_len]) as u16);
        let place = self.quantization.get_mut(slot);
        *place.ok_or_else(|| fault("a quantization table has no valid slot"))? = Some(table);
        Ok(rest)
    }

    fn read_conditioning(&mut self, body: &[u8]) -> Result<()> {
        for &[target, value] in body.as_chunks().0 {
            let (class, slot) = nibbles(target);
            self.conditioning.get_mut(class).ok_or_else(|| fault("bad arithmetic conditioning"))?[slot] =
                value;
        }
        Ok(())
    }

    fn read_frame(&mut self, marker: u8, body: &[u8]) -> Result<()> {
        let process = match marker {
            0xc0 | 0xc1 | 0xc9 => Process::Sequential,
            0xc2 | 0xca => Process::Progressive,
            0xc3 => Process::Lossless,
            _ => return Err(unreadable("hierarchical and lossless arithmetic JPEG are not supported")),
        };
        if self.frame.is_some() {
            return Err(fault("it has two frames"));
        }
        let (fields, rest) = split(body, 6)?;
        let (precision, count) = (fields[0], usize::from(fields[5]));
        if precision != 8 && (process != Process::Lossless || !(2..=16).contains(&precision)) {
            return Err(unreadable(format_args!("JPEG samples of {precision} bits are not supported")));
        }
        let components = split(rest, 3 * count)?.0.as_chunks().0.iter().map(|&[id, sampling, table]| {
            let (width, height) = nibbles(sampling);
            Component { id, sampling: Size { width, height }, quantization: usize::from(table) }
        });
        let size = Size { width: number(&fields[3..5]), height: number(&fields[1..3]) };
        self.frame = Some(Frame::new(process, marker > 0xc8, precision, size, components.collect())?);
        Ok(())
    }

    fn read_scan(&self, body: &[u8], data: &'a [u8]) -> Result<Scan<'a>> {
        let frame = self.frame.as_ref().ok_or_else(|| fault("a scan comes before the frame"))?;
        let (count, rest) = split(body, 1)?;
        let (selectors, rest) = split(rest, 2 * number(count))?;
        let mut members: Vec<Member> = Vec::new();
        for &[id, tables] in selectors.as_chunks().0 {
            // Some encoders give every component the same id.
            let is_meant = |&index: &usize| {
                frame.components[index].id == id && members.iter().all(|member| member.component != index)
            };
            let component = (0..frame.components.len()).find(is_meant);
            let component = component.ok_or_else(|| fault("a scan names an unknown component"))?;
            let (dc_table, ac_table) = nibbles(tables);
            members.push(Member { component, dc_table, ac_table });
        }
        let fields = split(rest, 3)?.0;
        let (first, last, (previous_shift, shift)) = match frame.process {
            // These fields mean nothing here, and encoders fill them carelessly.
            Process::Sequential => (0, 63, (0, 0)),
            _ => (usize::from(fields[0]), usize::from(fields[1]), nibbles(fields[2])),
        };
        let is_valid = match frame.process {
            Process::Sequential => true,
            Process::Progressive if first == 0 => last == 0 && shift <= 13,
            Process::Progressive => (first..64).contains(&last) && members.len() == 1 && shift <= 13,
            Process::Lossless => (1..=7).contains(&first) && shift < usize::from(frame.precision),
        };
        if members.is_empty() || !is_valid {
            return Err(fault("a scan's header is invalid"));
        }
        Ok(Scan { members, first, last, refines: previous_shift != 0, shift: shift as u8, data })
    }
}

impl Frame {
    pub(super) fn new(
        process: Process,
        is_arithmetic: bool,
        precision: u8,
        size: Size,
        mut components: Vec<Component>,
    ) -> Result<Self> {
        let is_valid = |sampling: Size| !sampling.is_empty() && sampling.width.max(sampling.height) <= 4;
        if !(1..=MAX_COMPONENTS).contains(&components.len())
            || !components.iter().all(|component| is_valid(component.sampling))
        {
            return Err(fault("the frame's components are invalid"));
        }
        if let [only] = &mut components[..] {
            only.sampling = Size { width: 1, height: 1 };
        }
        Ok(Self { process, is_arithmetic, precision, size, components })
    }

    /// The largest sampling factors, which stand for full resolution.
    pub(super) fn full_sampling(&self) -> Size {
        self.components.iter().fold(Size { width: 1, height: 1 }, |most, Component { sampling, .. }| Size {
            width: most.width.max(sampling.width),
            height: most.height.max(sampling.height),
        })
    }

    /// The coded units across and down an interleaved scan.
    pub(super) fn units(&self) -> Size {
        let full = self.full_sampling();
        self.size.in_tiles_of(Size { width: 8 * full.width, height: 8 * full.height })
    }

    /// A component's size in samples.
    pub(super) fn size_of(&self, component: usize) -> Size {
        let sampling = self.components[component].sampling;
        Size { width: self.size.width * sampling.width, height: self.size.height * sampling.height }
            .in_tiles_of(self.full_sampling())
    }
}
