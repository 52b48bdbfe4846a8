//! A photo whose size is known, and whose pixels are decoded when they are needed.

use image::ImageFormat;

use super::codecs::Codec;
use super::jpeg::Jpeg;
use super::orientation::Orientation;
use super::pixels::{Decoded, luma};
use super::{ChannelOrder, PixelFormat, Size, tiff, unreadable};
use crate::Result;
use crate::memory::Block;

pub const DEFAULT_MAX_PIXELS: u64 = 200_000_000;

#[derive(Clone, Copy, Debug)]
pub struct DecodeOptions {
    /// A larger photo is refused from its header.
    pub max_pixels: u64,
    /// Whether to apply the EXIF orientation.
    pub upright: bool,
}

impl Default for DecodeOptions {
    fn default() -> Self {
        Self { max_pixels: DEFAULT_MAX_PIXELS, upright: true }
    }
}

#[derive(Clone, Copy)]
pub struct Photo<'a> {
    bytes: &'a [u8],
    encoding: Encoding,
    pub(super) stored_size: Size,
    pub(super) orientation: Orientation,
}

#[derive(Clone, Copy)]
enum Encoding {
    Raw(PixelFormat),
    Jpeg,
    Tiff,
    Other(Codec),
}

impl<'a> Photo<'a> {
    /// Recognises the format by content, and reads only the header.
    pub fn open(bytes: &'a [u8], options: DecodeOptions) -> Result<Self> {
        let is_big_tiff = bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+");
        let format = if is_big_tiff { Some(ImageFormat::Tiff) } else { image::guess_format(bytes).ok() };
        let (encoding, header) = match (format, format.and_then(Codec::of)) {
            (Some(ImageFormat::Jpeg), _) => (Encoding::Jpeg, Jpeg::open(bytes)?.header()),
            (Some(ImageFormat::Tiff), _) => (Encoding::Tiff, tiff::header(bytes)?),
            (_, Some(codec)) => (Encoding::Other(codec), codec.header(bytes)?),
            _ if bytes.is_empty() => return Err(unreadable("the photo is empty (0 bytes)")),
            _ => return Err(unreadable("not a JPEG, PNG, GIF, BMP, WebP or TIFF image")),
        };
        let (size, limit) = (header.size, options.max_pixels);
        require_pixels(size)?;
        if (size.width as u64).saturating_mul(size.height as u64) > limit {
            return Err(unreadable(format_args!(
                "the photo is {size}, which is over the limit of {limit} pixels"
            )));
        }
        let orientation = if options.upright { header.orientation } else { Orientation::default() };
        Ok(Self { bytes, encoding, stored_size: size, orientation })
    }

    /// A photo of tightly packed rows, the top one first.
    pub fn from_pixels(bytes: &'a [u8], size: Size, format: PixelFormat) -> Result<Self> {
        require_pixels(size)?;
        let (len, channels) = (bytes.len(), format.channels());
        if size.values(channels).ok() != Some(len) {
            return Err(unreadable(format_args!("{len} bytes are not {size} pixels of {channels} channels")));
        }
        Ok(Self {
            bytes,
            encoding: Encoding::Raw(format),
            stored_size: size,
            orientation: Orientation::default(),
        })
    }

    /// The size once the orientation is applied.
    pub fn size(&self) -> Size {
        self.orientation.turn(self.stored_size)
    }

    /// Decodes at full size into interleaved rows.
    pub fn write_pixels(self, order: ChannelOrder, out: &mut [u8]) -> Result<()> {
        let size = self.size();
        ensure!(out.len() == size.values(order.channels())?, "{} bytes do not fit a {size} photo", out.len());
        let rows = self.rows(order)?;
        let format = rows.format;
        let is_plain_copy = format == order.format() && self.orientation == Orientation::default();
        rows.for_each(&mut |y, row| {
            let pixels = self.orientation.places(self.stored_size, y, size.width).zip(format.colours(row));
            match order {
                _ if is_plain_copy => out[y * row.len()..][..row.len()].copy_from_slice(row),
                ChannelOrder::Rgb => pixels.for_each(|(place, rgb)| out.as_chunks_mut().0[place] = rgb),
                ChannelOrder::Bgr => {
                    pixels.for_each(|(place, [r, g, b])| out.as_chunks_mut().0[place] = [b, g, r])
                }
                ChannelOrder::Grey => pixels.for_each(|(place, rgb)| out[place] = luma(rgb)),
            }
        })
    }

    /// The stored rows, in whichever format serves `wanted` most cheaply.
    pub(super) fn rows(self, wanted: ChannelOrder) -> Result<Rows<'a>> {
        let size = self.stored_size;
        let whole = |decoded: Decoded| (decoded.format, RowSource::Decoded(decoded.bytes));
        let (format, source) = match self.encoding {
            Encoding::Raw(format) => (format, RowSource::Borrowed(self.bytes)),
            Encoding::Tiff => whole(tiff::decode(self.bytes, size)?),
            Encoding::Other(codec) => whole(codec.decode(self.bytes, size)?),
            Encoding::Jpeg => {
                let mut jpeg = Jpeg::open(self.bytes)?;
                (jpeg.choose_format(wanted == ChannelOrder::Grey), RowSource::Jpeg(jpeg))
            }
        };
        Ok(Rows { format, size, source })
    }
}

fn require_pixels(size: Size) -> Result<()> {
    if size.is_empty() { Err(unreadable(format_args!("the photo has no pixels ({size})"))) } else { Ok(()) }
}

pub(super) struct Rows<'a> {
    pub format: PixelFormat,
    size: Size,
    source: RowSource<'a>,
}

enum RowSource<'a> {
    Borrowed(&'a [u8]),
    Decoded(Block<u8>),
    Jpeg(Jpeg<'a>),
}

impl Rows<'_> {
    /// Visits each row and its index, from the top.
    pub(super) fn for_each(self, visit: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let pixels = match self.source {
            RowSource::Jpeg(jpeg) => return jpeg.for_each_row(self.format, visit),
            RowSource::Borrowed(pixels) => pixels,
            RowSource::Decoded(ref pixels) => pixels,
        };
        let rows = pixels.chunks_exact(self.size.width * self.format.channels()).take(self.size.height);
        rows.enumerate().for_each(|(y, row)| visit(y, row));
        Ok(())
    }
}
