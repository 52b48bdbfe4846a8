//! JPEG in the codings of libjpeg-turbo, with its pixels. A photo of one scan is decoded a row at a time.
//!
//! Where libjpeg fills missing data with grey, this fails.

mod arithmetic;
mod blocks;
mod huffman;
mod lossless;
mod plane;
mod scan;
mod segments;

use std::fmt::Display;

use self::blocks::Blocks;
use self::plane::Plane;
use self::scan::ScanReader;
pub(super) use self::segments::Segments;
use self::segments::{Component, Frame, MAX_COMPONENTS, Member, Next, Process, Scan};
use super::orientation::Orientation;
use super::pixels::{Header, RowVisitor, under_black, ycbcr_to_rgb};
use super::{PixelFormat, Size, damaged, unreadable};
use crate::cpu::{Cpu, vectorize};
use crate::memory::Block;
use crate::{Error, Result};

/// Each scan is a pass over the photo, however few bytes it has. Encoders write about ten.
const MAX_SCANS: usize = 500;

/// One row of each component, at full resolution. A row may be longer than the photo is wide.
pub(super) type Planes<'a> = [&'a [u8]; MAX_COMPONENTS];

/// A stream that is read up to the data of its first scan.
#[derive(Clone)]
pub(super) struct Jpeg<'a> {
    segments: Segments<'a>,
    frame: Frame,
    scan: Scan<'a>,
}

#[derive(Clone, Copy)]
enum Colours {
    Grey,
    YCbCr,
    Rgb,
    Cmyk,
    Ycck,
}

impl<'a> Jpeg<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self> {
        Self::from_parts(Segments::default(), [bytes])?.ok_or_else(ends_early)
    }

    /// Reads one part after another until a scan begins. TIFF keeps the tables apart from the data.
    pub(super) fn from_parts(
        mut segments: Segments<'a>,
        parts: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Option<Self>> {
        for part in parts {
            if let Next::Scan(scan) = segments.read(part)? {
                return Ok(segments.frame.clone().map(|frame| Self { segments, frame, scan }));
            }
        }
        Ok(None)
    }

    /// The headers that old TIFF files imply: a baseline scan in which each component has its own tables.
    pub(super) fn implied(segments: Segments<'a>, components: usize, luma_sampling: Size) -> Result<Self> {
        let sampling = |index| if index == 0 { luma_sampling } else { Size { width: 1, height: 1 } };
        let all =
            (0..components).map(|index| Component { id: 0, sampling: sampling(index), quantization: index });
        let frame = Frame::new(Process::Sequential, false, 8, Size { width: 0, height: 0 }, all.collect())?;
        let members =
            (0..components).map(|index| Member { component: index, dc_table: index, ac_table: index });
        let scan =
            Scan { members: members.collect(), first: 0, last: 63, refines: false, shift: 0, data: &[] };
        Ok(Self { segments, frame, scan })
    }

    /// The same headers for other coded data.
    pub(super) fn with_data(&self, data: &'a [u8], size: Size) -> Self {
        let mut other = self.clone();
        (other.scan.data, other.frame.size) = (data, size);
        other
    }

    /// The coded data in a part that repeats some of these headers.
    pub(super) fn data_of(&self, part: &'a [u8]) -> Result<&'a [u8]> {
        let repeated = Self::open(part)
            .or_else(|_| Self::from_parts(self.segments.clone(), [part])?.ok_or_else(ends_early));
        Ok(repeated?.scan.data)
    }

    pub(super) fn size(&self) -> Size {
        self.frame.size
    }

    pub(super) fn components(&self) -> usize {
        self.frame.components.len()
    }

    pub(super) fn header(&self) -> Header {
        let orientation = self.segments.exif.map(Orientation::from_exif).unwrap_or_default();
        Header { size: self.size(), orientation, orientation_leads: !self.segments.exif_is_preceded }
    }

    fn colours(&self) -> Result<Colours> {
        let ids: Vec<u8> = self.frame.components.iter().map(|component| component.id).collect();
        Ok(match (ids.len(), self.segments.adobe_transform) {
            (1, _) => Colours::Grey,
            (3, _) if self.segments.has_jfif => Colours::YCbCr,
            (3, Some(0)) => Colours::Rgb,
            (3, None) if ids == b"RGB" || self.frame.process == Process::Lossless => Colours::Rgb,
            (3, _) => Colours::YCbCr,
            (4, None | Some(0)) => Colours::Cmyk,
            (4, _) => Colours::Ycck,
            (count, _) => {
                return Err(unreadable(format_args!("a JPEG of {count} components has no known colours")));
            }
        })
    }

    /// The format of the rows. Grey comes from the file's own luma plane where it has one.
    pub(super) fn format(&self, grey_suffices: bool) -> Result<PixelFormat> {
        Ok(match self.colours()? {
            Colours::Grey => PixelFormat::Grey,
            Colours::YCbCr if grey_suffices => PixelFormat::Grey,
            _ => PixelFormat::Rgb,
        })
    }

    pub(super) fn for_each_row(self, format: PixelFormat, visit: RowVisitor) -> Result<()> {
        let (colours, width) = (self.colours()?, self.size().width);
        if format == PixelFormat::Grey {
            return self.for_each_planar_row(&mut |y, [luma, ..]| visit(y, &luma[..width]));
        }
        let mut row = Block::<[u8; 3]>::for_overwrite(width)?;
        self.for_each_planar_row(&mut |y, planes| {
            colours.convert(planes, &mut row);
            visit(y, row.as_flattened());
        })
    }

    /// Visits each row and its index, from the top, with no conversion of colours.
    pub(super) fn for_each_planar_row(mut self, visit: &mut dyn FnMut(usize, Planes)) -> Result<()> {
        if self.frame.process == Process::Lossless {
            return self.for_each_lossless_row(visit);
        }
        let (frame, units) = (self.frame.clone(), self.frame.units());
        let streams = frame.process == Process::Sequential && self.scan.members.len() == self.components();
        let kept_rows = if streams { 1 } else { units.height };
        let (mut blocks, mut planes) = (Vec::new(), Vec::new());
        for (index, Component { sampling, .. }) in frame.components.iter().enumerate() {
            let size = Size { width: units.width * sampling.width, height: kept_rows * sampling.height };
            blocks.push(Blocks::zeroed(size)?);
            planes.push(Plane::new(&frame, index, &blocks[index])?);
        }
        let (mut reader, quantization) = if streams {
            let tables = (0..planes.len()).map(|component| self.quantization_of(component));
            (Some(ScanReader::new(&self.segments, &frame, &self.scan)?), tables.collect::<Result<_>>()?)
        } else {
            (None, self.read_all_scans(&mut blocks)?)
        };

        let (full_sampling, mut next_row) = (frame.full_sampling().height, 0);
        for unit_row in 0..units.height {
            if let Some(reader) = &mut reader {
                reader.read_row(&mut blocks, 0)?;
            }
            for ((plane, blocks), quantization) in planes.iter_mut().zip(&mut blocks).zip(&quantization) {
                plane.load(unit_row, blocks, unit_row % kept_rows, quantization);
            }
            // The last row waits for its neighbour below.
            let is_last = unit_row + 1 == units.height;
            let ready = if is_last { frame.size.height } else { (unit_row + 1) * 8 * full_sampling - 1 };
            for y in std::mem::replace(&mut next_row, ready)..ready {
                let mut rows = planes.iter_mut().map(|plane| plane.row(y));
                visit(y, std::array::from_fn(|_| rows.next().unwrap_or_default()));
            }
        }
        Ok(())
    }

    fn quantization_of(&self, component: usize) -> Result<[u16; 64]> {
        let table = self.segments.quantization.get(self.frame.components[component].quantization);
        table.copied().flatten().ok_or_else(|| fault("a quantization table is missing"))
    }

    /// Gives each component's quantization table, as it stood at the component's first scan.
    fn read_all_scans(&mut self, blocks: &mut [Blocks]) -> Result<Vec<[u16; 64]>> {
        let mut quantization = vec![None; blocks.len()];
        let mut is_final = vec![[false; 64]; blocks.len()];
        for _ in 0..MAX_SCANS {
            let Scan { first, last, shift, data: mut unread, .. } = self.scan;
            for &Member { component, .. } in &self.scan.members {
                if first == 0 && quantization[component].is_none() {
                    quantization[component] = Some(self.quantization_of(component)?);
                }
                is_final[component][first..=last].fill(shift == 0);
            }
            let mut reader = ScanReader::new(&self.segments, &self.frame, &self.scan)?;
            for row in 0..reader.units.height {
                unread = reader.read_row(blocks, row)?;
            }
            // With every bit in place, nothing that follows matters, not even the end marker.
            let is_whole = !is_final.as_flattened().contains(&false);
            match if is_whole { Next::EndOfImage } else { self.segments.read(unread)? } {
                Next::Scan(scan) => self.scan = scan,
                Next::EndOfImage => {
                    return quantization.into_iter().collect::<Option<_>>().ok_or_else(ends_early);
                }
                Next::EndOfData => return Err(ends_early()),
            }
        }
        Err(unreadable(format_args!("the JPEG is over the limit of {MAX_SCANS} scans")))
    }
}

impl Colours {
    /// Adobe's inks are stored inverted, so that they are light already.
    fn convert(self, [first, second, third, black]: Planes, row: &mut [[u8; 3]]) {
        if matches!(self, Self::YCbCr | Self::Ycck) {
            vectorize(
                Cpu::configured(),
                #[inline(always)]
                || interleave_as_rgb(first, second, third, row),
            );
        } else {
            row.iter_mut().enumerate().for_each(|(x, pixel)| *pixel = [first[x], second[x], third[x]]);
        }
        for (pixel, &black) in row.iter_mut().zip(black) {
            *pixel =
                under_black(if matches!(self, Self::Ycck) { pixel.map(|ink| !ink) } else { *pixel }, black);
        }
    }
}

/// In two loops, as the compiler vectorises each but not both in one.
#[inline(always)]
fn interleave_as_rgb(luma: &[u8], blue: &[u8], red: &[u8], row: &mut [[u8; 3]]) {
    const RUN: usize = 512;
    let [mut reds, mut greens, mut blues] = [[0; RUN]; 3];
    for (start, pixels) in (0..).step_by(RUN).zip(row.chunks_mut(RUN)) {
        let len = pixels.len().min(RUN);
        let (luma, blue, red) = (&luma[start..][..len], &blue[start..][..len], &red[start..][..len]);
        for x in 0..len {
            [reds[x], greens[x], blues[x]] = ycbcr_to_rgb([luma[x], blue[x], red[x]]);
        }
        for (x, pixel) in pixels[..len].iter_mut().enumerate() {
            (pixel[0], pixel[1], pixel[2]) = (reds[x], greens[x], blues[x]);
        }
    }
}

fn fault(detail: impl Display) -> Error {
    damaged("JPEG", detail)
}

fn ends_early() -> Error {
    fault("it ends before its last row")
}
