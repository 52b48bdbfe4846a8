//! A photo whose size is known, and whose pixels are decoded when they are needed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::jpeg::Jpeg;
use super::orientation::Orientation;
use super::pixels::{Decoded, Header, RowVisitor, luma};
use super::{ChannelOrder, PixelFormat, Size, bmp, gif, png, tiff, unreadable, webp};
use crate::Result;

pub const DEFAULT_MAX_PIXELS: u64 = 200_000_000;

#[derive(Clone, Copy, Debug)]
pub struct DecodeOptions {
    /// A larger photo is refused from its header.
    pub max_pixels: u64,
    /// Whether to apply any EXIF orientation. Otherwise only a TIFF's is, and that of a JPEG which starts
    /// with EXIF as a camera's does. MXNet's `imdecode` sees no other.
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
    Png,
    Gif,
    Bmp,
    WebP,
    Tiff,
}

impl Encoding {
    fn of(bytes: &[u8]) -> Result<(Self, Header)> {
        let has = |at: usize, text: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(text));
        Ok(match bytes {
            [] => return Err(unreadable("the photo is empty (0 bytes)")),
            [0xff, 0xd8, 0xff, ..] => (Self::Jpeg, Jpeg::open(bytes)?.header()),
            _ if has(0, b"\x89PNG\r\n\x1a\n") => (Self::Png, png::header(bytes)?),
            _ if has(0, b"GIF87a") || has(0, b"GIF89a") => (Self::Gif, gif::header(bytes)?),
            _ if has(0, b"BM") => (Self::Bmp, bmp::header(bytes)?),
            _ if has(0, b"RIFF") && has(8, b"WEBP") => (Self::WebP, webp::header(bytes)?),
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => (Self::Tiff, tiff::header(bytes)?),
            _ => {
                let known = "a JPEG, PNG, GIF, BMP, WebP or TIFF image";
                return Err(match other_format(bytes) {
                    Some(name) => unreadable(format_args!("{name} is not supported: convert it to {known}")),
                    None => unreadable(format_args!("not {known}")),
                });
            }
        })
    }
}

fn other_format(bytes: &[u8]) -> Option<&'static str> {
    let [len, kind, brands @ ..] = bytes.as_chunks::<4>().0 else { return None };
    let brands = brands.iter().take((u32::from_be_bytes(*len) as usize / 4).saturating_sub(2));
    let has = |wanted: &[&[u8; 4]]| brands.clone().any(|brand| wanted.contains(&brand));
    match kind {
        b"ftyp" if has(&[b"avif", b"avis"]) => Some("AVIF"),
        b"ftyp" if has(&[b"heic", b"heix", b"hevc", b"hevx", b"mif1", b"msf1"]) => Some("HEIC"),
        b"jP  " => Some("JPEG 2000"),
        b"JXL " => Some("JPEG XL"),
        _ => bytes.starts_with(b"\xff\x0a").then_some("JPEG XL"),
    }
}

/// A decoder's panic is that photo's error, so that a batch goes on.
fn contained<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(unreadable(format_args!("the decoder failed ({})", message.unwrap_or("it gave no reason"))))
    })
}

impl<'a> Photo<'a> {
    /// Recognises the format by content, and reads only the header.
    pub fn open(bytes: &'a [u8], options: DecodeOptions) -> Result<Self> {
        let (encoding, header) = contained(|| Encoding::of(bytes))?;
        let (size, limit) = (header.size, options.max_pixels);
        require_pixels(size)?;
        if (size.width as u64).saturating_mul(size.height as u64) > limit {
            return Err(unreadable(format_args!(
                "the photo is {size}, which is over the limit of {limit} pixels"
            )));
        }
        let turns = options.upright || header.orientation_leads;
        let orientation = if turns { header.orientation } else { Orientation::default() };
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
        let (bytes, size) = (self.bytes, self.stored_size);
        contained(|| {
            Ok(match self.encoding {
                Encoding::Raw(format) => {
                    Rows::new(format, move |visit| visit_rows(bytes, size, format, visit))
                }
                Encoding::Jpeg => {
                    let jpeg = Jpeg::open(bytes)?;
                    let format = jpeg.format(wanted == ChannelOrder::Grey)?;
                    Rows::new(format, move |visit| jpeg.for_each_row(format, visit))
                }
                Encoding::Png => {
                    let png = png::Png::open(bytes, size)?;
                    Rows::new(png.format(), move |visit| png.for_each_row(visit))
                }
                Encoding::Gif => {
                    Rows::new(PixelFormat::Rgb, move |visit| gif::for_each_row(bytes, size, visit))
                }
                Encoding::Bmp => Rows::new(PixelFormat::Bgr, move |visit| bmp::for_each_row(bytes, visit)),
                Encoding::Tiff => Rows::new(PixelFormat::Rgb, move |visit| tiff::for_each_row(bytes, visit)),
                Encoding::WebP => {
                    let Decoded { bytes, format } = webp::decode(bytes)?;
                    Rows::new(format, move |visit| visit_rows(&bytes, size, format, visit))
                }
            })
        })
    }
}

fn require_pixels(size: Size) -> Result<()> {
    if size.is_empty() { Err(unreadable(format_args!("the photo has no pixels ({size})"))) } else { Ok(()) }
}

fn visit_rows(pixels: &[u8], size: Size, format: PixelFormat, visit: RowVisitor) -> Result<()> {
    pixels.chunks_exact(size.width * format.channels()).enumerate().for_each(|(y, row)| visit(y, row));
    Ok(())
}

type RowSource<'a> = Box<dyn FnOnce(RowVisitor) -> Result<()> + 'a>;

pub(super) struct Rows<'a> {
    pub format: PixelFormat,
    source: RowSource<'a>,
}

impl<'a> Rows<'a> {
    fn new(format: PixelFormat, source: impl FnOnce(RowVisitor) -> Result<()> + 'a) -> Self {
        Self { format, source: Box::new(source) }
    }

    pub(super) fn for_each(self, visit: RowVisitor) -> Result<()> {
        contained(|| (self.source)(visit))
    }
}
