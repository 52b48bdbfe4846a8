//! From decompressed samples to red, green and blue.

use half::f16;

use super::fault;
use super::page::{Compression, Number, Page, Photometric, Tag};
use crate::Result;
use crate::image::pixels::{level, packed_sample, under_black, ycbcr_to_rgb};
use crate::memory::Block;

/// One row of one chunk.
pub(super) struct Samples<'a> {
    pub page: &'a Page<'a>,
    pub bytes: &'a [u8],
    /// The distance to the same row of the next plane, where there are planes.
    pub plane_len: usize,
    pub pixels: usize,
}

impl Samples<'_> {
    #[inline(always)]
    fn raw(&self, x: usize, channel: usize) -> u64 {
        let (row, index) = match self.page.interleaved {
            1 => (&self.bytes[channel * self.plane_len..], x),
            together => (self.bytes, x * together + channel),
        };
        match self.page.bits {
            8 => row[index].into(),
            bits @ (16 | 24 | 32 | 64) => self.page.tags.0.order.read(&row[index * bits / 8..][..bits / 8]),
            bits => packed_sample(row, index, bits),
        }
    }

    /// The number that a float or an integer of 32 bits or more stands for.
    fn value(&self, x: usize, channel: usize) -> f64 {
        let raw = self.raw(x, channel);
        match (self.page.number, self.page.bits) {
            (Number::Float, 16) => f16::from_bits(raw as u16).into(),
            (Number::Float, 32) => f32::from_bits(raw as u32).into(),
            (Number::Float, _) => f64::from_bits(raw),
            (Number::Signed, 32) => (raw as i32).into(),
            (Number::Signed, _) => raw as i64 as f64,
            (Number::Unsigned, _) => raw as f64,
        }
    }
}

/// The range of floats and of wide integers, which their type leaves open. Pillow keeps levels of 0 to 255
/// in both, whereas other programs write floats from 0 to 1 and fill the integers.
#[derive(Default)]
pub(super) struct Survey {
    largest: f64,
    positive: u64,
    above_one: u64,
}

impl Survey {
    pub(super) fn is_needed(page: &Page) -> bool {
        page.number == Number::Float || page.bits >= 32
    }

    pub(super) fn add(&mut self, samples: &Samples) {
        for channel in 0..samples.page.photometric.channels() {
            for value in (0..samples.pixels).map(|x| samples.value(x, channel)) {
                self.largest = self.largest.max(value);
                self.positive += u64::from(value > 0.0);
                self.above_one += u64::from(value > 1.0);
            }
        }
    }

    /// The value of full brightness. Highlights above 1 do not change that of floats.
    fn white(&self, number: Number) -> f64 {
        if number == Number::Float && 2 * self.above_one <= self.positive {
            return 1.0;
        }
        // Resampling overshoots the range of floats.
        let largest = if number == Number::Float { self.largest / 2.0 } else { self.largest };
        let mut tops = [u8::MAX.into(), u16::MAX.into(), u32::MAX.into()].into_iter();
        tops.find(|&top| largest <= top).unwrap_or(u64::MAX as f64)
    }
}

pub(super) struct Colours {
    model: Model,
    /// Absent where the depth alone says what is white.
    white: Option<f64>,
}

enum Model {
    Grey {
        is_inverted: bool,
    },
    Rgb,
    Palette(Block<[u8; 3]>),
    Cmyk,
    Jfif,
    /// The shares of red, green and blue in luma; the codes of black and white for each sample.
    YCbCr {
        shares: [f64; 3],
        references: [f64; 6],
    },
    Lab {
        is_signed: bool,
    },
}

impl Colours {
    pub(super) fn new(page: &Page, survey: &Survey) -> Result<Self> {
        let model = match page.photometric {
            Photometric::WhiteIsZero => Model::Grey { is_inverted: true },
            Photometric::BlackIsZero => Model::Grey { is_inverted: false },
            Photometric::Rgb => Model::Rgb,
            Photometric::Palette => Model::Palette(palette(page)?),
            Photometric::Cmyk => Model::Cmyk,
            Photometric::YCbCr if page.compression == Compression::Jpeg && page.interleaved > 1 => {
                Model::Jfif
            }
            Photometric::YCbCr => {
                let top = if page.bits > 8 { 2f64.powi(page.bits as i32 - 8) } else { 1.0 };
                let whole_range = [0.0, 255.0, 128.0, 255.0, 128.0, 255.0].map(|code| code * top);
                Model::YCbCr {
                    shares: page.tags.reals_or(Tag::YCbCrCoefficients, [0.299, 0.587, 0.114])?,
                    references: page
                        .tags
                        .reals_or(Tag::ReferenceBlackWhite, whole_range)?
                        .map(|code| code / top),
                }
            }
            Photometric::Lab { is_signed } => Model::Lab { is_signed },
        };
        Ok(Self { model, white: Survey::is_needed(page).then(|| survey.white(page.number)) })
    }

    pub(super) fn convert(&self, samples: &Samples, row: &mut [[u8; 3]]) {
        let level = |x, channel| match self.white {
            Some(white) => (samples.value(x, channel) * 255.0 / white + 0.5) as u8,
            None => level(samples.raw(x, channel), samples.page.bits),
        };
        let levels = |x| [level(x, 0), level(x, 1), level(x, 2)];
        for (x, pixel) in row.iter_mut().enumerate() {
            *pixel = match self.model {
                Model::Grey { is_inverted } => [if is_inverted { !level(x, 0) } else { level(x, 0) }; 3],
                Model::Rgb => levels(x),
                Model::Palette(ref colours) => colours[samples.raw(x, 0) as usize],
                Model::Cmyk => under_black(levels(x).map(|ink| !ink), !level(x, 3)),
                Model::Jfif => ycbcr_to_rgb(levels(x)),
                Model::YCbCr { shares, references } => from_ycbcr(levels(x), shares, references),
                Model::Lab { is_signed } => from_lab(levels(x), is_signed),
            };
        }
    }
}

fn palette(page: &Page) -> Result<Block<[u8; 3]>> {
    let map = page.tags.required(Tag::ColorMap)?;
    let colours = map.len() / 3;
    if page.bits > 16 || colours < 1 << page.bits {
        return Err(fault(format_args!("its palette has {} values", map.len())));
    }
    let value = |index| map.integer(index).unwrap_or(0);
    // Old writers stored 8 bits where 16 belong.
    let shift = if (0..map.len()).all(|index| value(index) < 256) { 0 } else { 8 };
    Block::collect(
        (0..colours).map(|index| [0, 1, 2].map(|channel| (value(channel * colours + index) >> shift) as u8)),
    )
}

fn from_ycbcr(codes: [u8; 3], shares: [f64; 3], references: [f64; 6]) -> [u8; 3] {
    let [luma, cb, cr] = [(0, 255.0), (1, 127.0), (2, 127.0)].map(|(channel, range)| {
        let (black, white) = (references[2 * channel], references[2 * channel + 1]);
        ((f64::from(codes[channel]) - black) * range / if white == black { 1.0 } else { white - black })
            .trunc()
    });
    let (red, blue) = (luma + cr * (2.0 - 2.0 * shares[0]), luma + cb * (2.0 - 2.0 * shares[2]));
    [red, (luma - shares[0] * red - shares[2] * blue) / shares[1], blue].map(|value| (value + 0.5) as u8)
}

/// To sRGB, from the white of D50.
fn from_lab([lightness, a, b]: [u8; 3], is_signed: bool) -> [u8; 3] {
    let [a, b] = [a, b].map(|code| f32::from(if is_signed { code } else { code ^ 0x80 } as i8));
    let middle = (f32::from(lightness) / 2.55 + 16.0) / 116.0;
    let cubed =
        |root: f32| if root > 6.0 / 29.0 { root.powi(3) } else { (root - 4.0 / 29.0) * 108.0 / 841.0 };
    let (x, y, z) = (0.9642 * cubed(middle + a / 500.0), cubed(middle), 0.8249 * cubed(middle - b / 200.0));
    [[3.1339, -1.6169, -0.4906], [-0.9788, 1.9161, 0.0335], [0.0719, -0.2290, 1.4052]].map(|weights| {
        let light = weights[0] * x + weights[1] * y + weights[2] * z;
        let encoded = if light > 0.003_130_8 { 1.055 * light.powf(1.0 / 2.4) - 0.055 } else { 12.92 * light };
        (encoded * 255.0 + 0.5) as u8
    })
}
