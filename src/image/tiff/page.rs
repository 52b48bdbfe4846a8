//! What the tags of a TIFF page say about its samples.

use super::fault;
use crate::Result;
use crate::image::tags::{Directory, Field};
use crate::image::{Size, unreadable};

#[derive(Clone, Copy, Debug)]
pub(super) enum Tag {
    ImageWidth = 256,
    ImageLength = 257,
    BitsPerSample = 258,
    Compression = 259,
    Photometric = 262,
    FillOrder = 266,
    StripOffsets = 273,
    SamplesPerPixel = 277,
    RowsPerStrip = 278,
    StripByteCounts = 279,
    PlanarConfiguration = 284,
    T4Options = 292,
    Predictor = 317,
    ColorMap = 320,
    TileWidth = 322,
    TileLength = 323,
    TileOffsets = 324,
    TileByteCounts = 325,
    InkSet = 332,
    SampleFormat = 339,
    JpegTables = 347,
    JpegInterchangeFormat = 513,
    JpegInterchangeFormatLength = 514,
    JpegQTables = 519,
    JpegDcTables = 520,
    JpegAcTables = 521,
    YCbCrCoefficients = 529,
    YCbCrSubsampling = 530,
    ReferenceBlackWhite = 532,
}

#[derive(Clone, Copy)]
pub(super) struct Tags<'a>(pub Directory<'a>);

impl<'a> Tags<'a> {
    pub(super) fn of(bytes: &'a [u8]) -> Result<Self> {
        let directory = Directory::first(bytes).filter(|directory| !directory.is_cut);
        directory.map(Self).ok_or_else(|| fault("it ends before its directory does"))
    }

    pub(super) fn optional(&self, tag: Tag) -> Result<Option<Field<'a>>> {
        if self.0.has(tag as u16) { self.required(tag).map(Some) } else { Ok(None) }
    }

    pub(super) fn required(&self, tag: Tag) -> Result<Field<'a>> {
        self.0.field(tag as u16).ok_or_else(|| fault(format_args!("its {tag:?} is missing")))
    }

    pub(super) fn integer_or(&self, tag: Tag, default: usize) -> Result<usize> {
        Ok(self.optional(tag)?.and_then(|field| field.integer(0)).unwrap_or(default))
    }

    pub(super) fn reals_or<const N: usize>(&self, tag: Tag, defaults: [f64; N]) -> Result<[f64; N]> {
        let field = self.optional(tag)?;
        Ok(std::array::from_fn(|index| field.and_then(|field| field.real(index)).unwrap_or(defaults[index])))
    }

    pub(super) fn size(&self) -> Result<Size> {
        Ok(Size {
            width: self.integer_or(Tag::ImageWidth, 0)?,
            height: self.integer_or(Tag::ImageLength, 0)?,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    /// Group 3 rows, each of which starts at a multiple of so many bytes.
    AlignedFax(usize),
    Group3,
    Group4,
    Lzw,
    OldJpeg,
    Jpeg,
    Deflate,
    Next,
    PackBits,
    Thunder,
    SgiLog,
    SgiLog24,
    Lzma,
    Zstd,
    WebP,
}

impl Compression {
    fn of(code: usize) -> Result<Self> {
        let refuse =
            |name: &str| Err(unreadable(format_args!("TIFF compression {code}{name} is not supported")));
        Ok(match code {
            1 => Self::None,
            2 => Self::AlignedFax(1),
            3 => Self::Group3,
            4 => Self::Group4,
            5 => Self::Lzw,
            6 => Self::OldJpeg,
            7 => Self::Jpeg,
            8 | 32946 => Self::Deflate,
            32766 => Self::Next,
            32771 => Self::AlignedFax(2),
            32773 => Self::PackBits,
            32809 => Self::Thunder,
            34676 => Self::SgiLog,
            34677 => Self::SgiLog24,
            34925 => Self::Lzma,
            50000 => Self::Zstd,
            50001 => Self::WebP,
            32909 => return refuse(" (PixarLog)"),
            33003 | 33005 | 34712 => return refuse(" (JPEG 2000)"),
            34661 => return refuse(" (JBIG)"),
            34887 => return refuse(" (LERC)"),
            _ => return refuse(""),
        })
    }

    pub(super) fn is_jpeg(self) -> bool {
        matches!(self, Self::Jpeg | Self::OldJpeg)
    }

    /// The depth of what it decodes to, if it has only one.
    fn bits(self) -> Option<usize> {
        match self {
            Self::AlignedFax(_) | Self::Group3 | Self::Group4 => Some(1),
            Self::Next => Some(2),
            Self::Thunder => Some(4),
            Self::OldJpeg | Self::Jpeg | Self::WebP | Self::SgiLog | Self::SgiLog24 => Some(8),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Photometric {
    WhiteIsZero,
    BlackIsZero,
    Rgb,
    Palette,
    Cmyk,
    YCbCr,
    /// With a and b signed, or offset by 128.
    Lab {
        is_signed: bool,
    },
}

impl Photometric {
    /// The samples that make a colour. Those after them, such as alpha, are dropped.
    pub(super) fn channels(self) -> usize {
        match self {
            Self::WhiteIsZero | Self::BlackIsZero | Self::Palette => 1,
            Self::Rgb | Self::YCbCr | Self::Lab { .. } => 3,
            Self::Cmyk => 4,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    Unsigned,
    Signed,
    Float,
}

pub(super) struct Page<'a> {
    pub tags: Tags<'a>,
    pub size: Size,
    pub compression: Compression,
    pub photometric: Photometric,
    pub number: Number,
    /// The depth of a sample once it is decompressed.
    pub bits: usize,
    /// The samples of a pixel that lie together: 1 if each has a plane of its own.
    pub interleaved: usize,
    /// The size of a tile or a strip.
    pub chunk: Size,
    offsets: Field<'a>,
    byte_counts: Option<Field<'a>>,
}

impl<'a> Page<'a> {
    pub(super) fn of(tags: Tags<'a>) -> Result<Self> {
        let (size, compression) = (tags.size()?, Compression::of(tags.integer_or(Tag::Compression, 1)?)?);
        let is_old_jpeg = compression == Compression::OldJpeg;
        let is_log = matches!(compression, Compression::SgiLog | Compression::SgiLog24);
        let stated = tags.integer_or(Tag::Photometric, usize::MAX)?;
        let samples = tags.integer_or(Tag::SamplesPerPixel, if is_old_jpeg && stated > 1 { 3 } else { 1 })?;
        let photometric = match stated {
            // Writers of old JPEG say RGB where they mean YCbCr.
            2 | usize::MAX if is_old_jpeg && samples == 3 => Photometric::YCbCr,
            0 => Photometric::WhiteIsZero,
            1 => Photometric::BlackIsZero,
            2 => Photometric::Rgb,
            3 => Photometric::Palette,
            5 if tags.integer_or(Tag::InkSet, 1)? == 1 => Photometric::Cmyk,
            6 if samples == 1 => Photometric::BlackIsZero,
            6 => Photometric::YCbCr,
            8 | 9 => Photometric::Lab { is_signed: stated == 8 },
            32844 if is_log => Photometric::BlackIsZero,
            32845 if is_log => Photometric::Rgb,
            usize::MAX if compression.bits() == Some(1) => Photometric::WhiteIsZero,
            usize::MAX if samples == 1 => Photometric::BlackIsZero,
            usize::MAX if samples == 3 => Photometric::Rgb,
            usize::MAX => return Err(fault("its Photometric is missing")),
            _ => return Err(unreadable(format_args!("the TIFF photometric {stated} is not supported"))),
        };
        if !(photometric.channels()..=usize::from(u16::MAX)).contains(&samples) {
            return Err(fault(format_args!("{samples} samples do not make its colours")));
        }
        let (number, bits) =
            if is_log { (Number::Unsigned, 8) } else { sample_type(&tags, compression, samples)? };
        let chunk = match tags.integer_or(Tag::TileWidth, 0)? {
            0 => Size { height: tags.integer_or(Tag::RowsPerStrip, usize::MAX)?.min(size.height), ..size },
            width => Size { width, height: tags.integer_or(Tag::TileLength, 0)? },
        };
        if chunk.is_empty() {
            return Err(fault("its strips or tiles have no size"));
        }
        let is_planar = tags.integer_or(Tag::PlanarConfiguration, 1)? == 2;
        // Early writers of tiles used the tags of strips.
        let offsets = tags.required(Tag::TileOffsets).or_else(|_| tags.required(Tag::StripOffsets))?;
        let byte_counts = tags.optional(Tag::TileByteCounts)?.or(tags.optional(Tag::StripByteCounts)?);
        let interleaved = if is_planar { 1 } else { samples };
        Ok(Self {
            tags,
            size,
            compression,
            photometric,
            number,
            bits,
            interleaved,
            chunk,
            offsets,
            byte_counts,
        })
    }

    /// The length of a row of a decompressed chunk.
    pub(super) fn row_len(&self) -> usize {
        self.chunk.width.saturating_mul(self.interleaved * self.bits).div_ceil(8)
    }

    /// The pixels across and down that share their Cb and Cr.
    pub(super) fn subsampling(&self) -> Result<Size> {
        let is_subsampled = self.photometric == Photometric::YCbCr;
        let stated = self.tags.reals_or(Tag::YCbCrSubsampling, [2.0; 2])?;
        match stated.map(|factor| if is_subsampled { factor as usize } else { 1 }) {
            [width @ 1..=4, height @ 1..=4] => Ok(Size { width, height }),
            _ => Err(fault("its YCbCrSubsampling is invalid")),
        }
    }

    /// The stored bytes of a chunk, as far as the file has them.
    pub(super) fn stored(&self, index: usize) -> Result<&'a [u8]> {
        let start = self.offsets.integer(index).filter(|&offset| offset > 0);
        let rest = start.and_then(|start| self.tags.0.file.get(start..));
        let rest = rest.ok_or_else(|| fault("a strip or tile is missing"))?;
        let is_only = self.offsets.len() == 1;
        let len = match self.byte_counts.and_then(|counts| counts.integer(index)) {
            Some(0) if is_only => None,
            len => len,
        };
        Ok(len.and_then(|len| rest.get(..len)).unwrap_or(rest))
    }
}

fn sample_type(tags: &Tags, compression: Compression, samples: usize) -> Result<(Number, usize)> {
    let bits = tags.integer_or(Tag::BitsPerSample, if compression.is_jpeg() { 8 } else { 1 })?;
    let depths = tags.optional(Tag::BitsPerSample)?;
    if (0..samples).filter_map(|index| depths?.integer(index)).any(|depth| depth != bits) {
        return Err(unreadable("TIFF samples of several depths are not supported"));
    }
    let fits_compression = compression.bits().is_none_or(|only| only == bits);
    match (tags.integer_or(Tag::SampleFormat, 1)?, bits) {
        (1 | 4, 1..=32 | 64) if fits_compression => Ok((Number::Unsigned, bits)),
        (2, 1..=32 | 64) if fits_compression => Ok((Number::Signed, bits)),
        (3, 16 | 32 | 64) if fits_compression => Ok((Number::Float, bits)),
        (format, _) => {
            Err(unreadable(format_args!("TIFF samples of {bits} bits in format {format} are not supported")))
        }
    }
}
