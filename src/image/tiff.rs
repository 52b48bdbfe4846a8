//! The first page of a TIFF file, decoded whole.

use std::io::Cursor;

use tiff::decoder::{Decoder, Limits};
use tiff::tags::{PhotometricInterpretation, SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use super::orientation::Orientation;
use super::pixels::{Decoded, Header, narrow};
use super::{PixelFormat, Size, damaged, unreadable};
use crate::memory::{Block, Reservation};
use crate::{Error, Result};

type Page<'a> = Decoder<Cursor<&'a [u8]>>;

/// How a pixel's samples become red, green and blue.
enum Model {
    Grey,
    Rgb,
    Cmyk,
    YCbCr,
    /// All reds, then all greens, then all blues.
    Palette(Vec<u16>),
}

/// Decoded samples, interleaved or one plane per channel.
struct Samples {
    bytes: Block<u8>,
    bits: usize,
    per_pixel: usize,
    row_stride: usize,
    plane_stride: Option<usize>,
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let mut page = open(bytes)?;
    let orientation = Orientation::from_tag(short_tag(&mut page, Tag::Orientation).unwrap_or(1));
    Ok(Header { size: Size::of(page.dimensions().map_err(fault)?), orientation })
}

pub(super) fn decode(bytes: &[u8], size: Size) -> Result<Decoded> {
    let mut page = open(bytes)?;
    let photometric = short_tag(&mut page, Tag::PhotometricInterpretation);
    let (model, samples) = if photometric == Some(PhotometricInterpretation::RGBPalette.to_u16()) {
        let palette = page.get_tag_u16_vec(Tag::ColorMap).map_err(fault)?;
        let indices = read_samples(open(&relabelled_as_grey(bytes, &mut page)?)?, bytes.len())?;
        if indices.bits > 8 || palette.len() != 3 << indices.bits {
            return Err(damaged("TIFF", format_args!("its palette has {} values", palette.len())));
        }
        (Model::Palette(palette), indices)
    } else {
        (Model::of(page.colortype().map_err(fault)?)?, read_samples(page, bytes.len())?)
    };
    let mut pixels = Block::for_overwrite(size.values(3)?)?;
    for (y, row) in pixels.chunks_exact_mut(size.width * 3).enumerate() {
        for (x, pixel) in row.as_chunks_mut().0.iter_mut().enumerate() {
            *pixel = model.colour(samples.bits, |channel| samples.get(x, y, channel));
        }
    }
    Ok(Decoded { bytes: pixels, format: PixelFormat::Rgb })
}

fn open(bytes: &[u8]) -> Result<Page<'_>> {
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = bytes.len();
    Ok(Decoder::new(Cursor::new(bytes)).map_err(fault)?.with_limits(limits))
}

fn short_tag(page: &mut Page, tag: Tag) -> Option<u16> {
    page.find_tag_unsigned(tag).ok().flatten()
}

/// The library refuses palette pages, but reads their indices from a copy that calls them grey.
fn relabelled_as_grey(bytes: &[u8], page: &mut Page) -> Result<Block<u8>> {
    // A directory entry: tag 262, type SHORT, count 1, value 3.
    let (entry, value_at) = match bytes[0] {
        b'I' => ([6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8),
        _ => ([1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9),
    };
    let directory = page.ifd_pointer().map_or(0, |pointer| pointer.0 as usize);
    let found = bytes.windows(entry.len()).skip(directory).position(|window| window == entry);
    let entry_at =
        directory + found.ok_or_else(|| unreadable("this kind of palette TIFF is not supported"))?;
    let mut copy = Block::copy_of(bytes)?;
    copy[entry_at + value_at] = PhotometricInterpretation::BlackIsZero.to_u16() as u8;
    Ok(copy)
}

fn read_samples(mut page: Page, file_len: usize) -> Result<Samples> {
    let colour = page.colortype().map_err(fault)?;
    let layout = page.image_buffer_layout().map_err(fault)?;
    let (bits, per_pixel) = (usize::from(colour.bit_depth()), usize::from(colour.num_samples()));
    let format = layout.sample_format;
    if !matches!((format, bits), (SampleFormat::Uint, 1 | 2 | 4 | 8 | 16) | (SampleFormat::IEEEFP, 32)) {
        return Err(unreadable(format_args!("TIFF samples of {bits} bits ({format:?}) are not supported")));
    }
    // JPEG-compressed strips pass through buffers of the library's own, packed and unpacked.
    let strip_bytes = Size::of(page.chunk_dimensions()).values(per_pixel * bits.div_ceil(8))?;
    let _decoder_memory = Reservation::new(strip_bytes.saturating_add(file_len))?;
    let mut bytes = Block::zeroed(layout.complete_len)?;
    page.read_image_bytes(&mut bytes).map_err(fault)?;
    let row_stride = layout.row_stride.map_or(0, usize::from);
    let plane_stride = layout.plane_stride.filter(|_| layout.planes > 1).map(usize::from);
    Ok(Samples { bytes, bits, per_pixel, row_stride, plane_stride })
}

impl Samples {
    /// A sample as it is stored if it has under 8 bits, and narrowed to 8 otherwise.
    fn get(&self, x: usize, y: usize, channel: usize) -> u8 {
        let (plane, index) = match self.plane_stride {
            Some(stride) => (channel * stride, x),
            None => (0, x * self.per_pixel + channel),
        };
        let bit = index * self.bits;
        let sample = &self.bytes[plane + y * self.row_stride + bit / 8..];
        if self.bits < 8 {
            (sample[0] << (bit % 8)) >> (8 - self.bits)
        } else {
            narrow(&sample[..self.bits / 8])
        }
    }
}

impl Model {
    fn of(colour: ColorType) -> Result<Self> {
        Ok(match colour {
            ColorType::Gray(_) | ColorType::GrayA(_) | ColorType::Multiband { num_samples: 2, .. } => {
                Self::Grey
            }
            ColorType::RGB(_) | ColorType::RGBA(_) => Self::Rgb,
            ColorType::CMYK(_) | ColorType::CMYKA(_) => Self::Cmyk,
            ColorType::YCbCr(_) => Self::YCbCr,
            _ => return Err(unreadable(format_args!("the TIFF colour type {colour:?} is not supported"))),
        })
    }

    fn colour(&self, bits: usize, sample: impl Fn(usize) -> u8) -> [u8; 3] {
        let scale = if bits < 8 { 255 / ((1 << bits) - 1) } else { 1 };
        let level = |channel| sample(channel) * scale;
        match self {
            Self::Grey => [level(0); 3],
            Self::Rgb => [0, 1, 2].map(level),
            Self::Cmyk => {
                let white = u32::from(255 - level(3));
                [0, 1, 2].map(|ink| ((u32::from(255 - level(ink)) * white + 127) / 255) as u8)
            }
            Self::YCbCr => {
                let (y, cb, cr) =
                    (f32::from(level(0)), f32::from(level(1)) - 128.0, f32::from(level(2)) - 128.0);
                [y + 1.402 * cr, y - 0.344_136 * cb - 0.714_136 * cr, y + 1.772 * cb]
                    .map(|value| (value + 0.5) as u8)
            }
            Self::Palette(palette) => {
                [0, 1, 2].map(|channel| (palette[(channel << bits) + usize::from(sample(0))] >> 8) as u8)
            }
        }
    }
}

fn fault(error: TiffError) -> Error {
    match error {
        TiffError::UnsupportedError(error) => unreadable(format_args!("this TIFF is not supported: {error}")),
        error => damaged("TIFF", error),
    }
}
