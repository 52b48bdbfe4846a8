//! Changes of brightness, contrast, saturation, hue and lighting.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use smallvec::{SmallVec, smallvec};

use super::Pictures;
use crate::Result;
use crate::mxnet::{Registry, Tuple};
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{DType, Element, ShapeMode, View, ViewMut, show};

/// The principal components of ImageNet's colours, one a row, and their lengths.
const COLOUR_AXES: [[f32; 3]; 3] =
    [[-0.5675, -0.5808, -0.5836], [0.7192, -0.0045, -0.6948], [0.4009, -0.8140, 0.4203]];
const COLOUR_AXIS_LENGTHS: [f32; 3] = [55.46, 4.794, 1.148];

attributes! {
    struct Factors { min_factor: f32, max_factor: f32 }
    struct Jitter { brightness: f32, contrast: f32, saturation: f32, hue: f32 }
    struct FixedLighting { alpha: Tuple }
    struct RandomLighting { alpha_std: f32 = "0.05" }
}

#[derive(Clone, Copy)]
enum Property {
    Brightness,
    Contrast,
    Saturation,
    /// Its factor is the fraction of a turn.
    Hue,
}

enum Adjust {
    /// Each property changes by a factor from its range, in a random order.
    Properties(SmallVec<[(Property, f32, f32); 4]>),
    /// Moves along each colour axis by a normal amount.
    Lighting { mean: [f32; 3], std: f32 },
}

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary, property) in [
        (
            "_image_random_brightness",
            "Scales a picture's brightness by a random factor.",
            Property::Brightness,
        ),
        ("_image_random_contrast", "Scales a picture's contrast by a random factor.", Property::Contrast),
        (
            "_image_random_saturation",
            "Scales a picture's saturation by a random factor.",
            Property::Saturation,
        ),
        ("_image_random_hue", "Rotates a picture's hue by a random fraction of a turn.", Property::Hue),
    ] {
        registry.declare(name, summary).build(move |Factors { min_factor, max_factor }| {
            ensure!(min_factor <= max_factor, "min_factor={min_factor} is above max_factor={max_factor}");
            Ok(Adjust::Properties(smallvec![(property, min_factor, max_factor)]))
        });
    }
    registry
        .declare("_image_random_color_jitter", "Changes brightness, contrast, saturation and hue at random.")
        .build(|jitter: Jitter| {
            let amounts = [
                (Property::Brightness, 1.0, jitter.brightness),
                (Property::Contrast, 1.0, jitter.contrast),
                (Property::Saturation, 1.0, jitter.saturation),
                (Property::Hue, 0.0, jitter.hue),
            ];
            let changed = amounts.into_iter().filter(|&(_, _, amount)| amount > 0.0);
            let ranges =
                changed.map(|(property, neutral, amount)| (property, neutral - amount, neutral + amount));
            Ok(Adjust::Properties(ranges.collect()))
        });
    registry
        .declare("_image_adjust_lighting", "Shifts colours along ImageNet's principal components.")
        .build(|FixedLighting { alpha }| match *alpha {
            [a, b, c] => Ok(Adjust::Lighting { mean: [a, b, c], std: 0.0 }),
            _ => bail!("alpha is {}, not three numbers", show(&alpha)),
        });
    registry
        .declare("_image_random_lighting", "Shifts colours at random along ImageNet's principal components.")
        .build(|RandomLighting { alpha_std }| Ok(Adjust::Lighting { mean: [0.0; 3], std: alpha_std }));
}

impl Operator for Adjust {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let channels = Pictures::single(inputs[0])?.channels;
        ensure!(channels == 1 || channels == 3, "the picture has {channels} channels, not 1 or 3");
        Ok(smallvec![inputs[0].into()])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (picture, mut generator) = (&mut outputs[0], context.generator());
        picture.copy_from(inputs[0]);
        match self {
            Self::Properties(ranges) => change_properties(picture, ranges.clone(), &mut generator),
            Self::Lighting { mean, std } if picture.shape[2] == 3 => {
                let amounts = mean.map(|mean| mean + std * generator.sample::<f32, _>(StandardNormal));
                let along = |axis: usize, channel| {
                    amounts[axis] * COLOUR_AXIS_LENGTHS[axis] * COLOUR_AXES[axis][channel]
                };
                let shift = [0, 1, 2].map(|channel| (0..3).map(|axis| along(axis, channel)).sum::<f32>());
                recolour(picture, &mut |rgb| [0, 1, 2].map(|channel| rgb[channel] + shift[channel]));
            }
            Self::Lighting { .. } => {}
        }
        Ok(())
    }

    fn is_deterministic(&self) -> bool {
        matches!(self, Self::Lighting { std: 0.0, .. })
    }
}

fn change_properties(
    picture: &mut ViewMut<'_>,
    mut ranges: SmallVec<[(Property, f32, f32); 4]>,
    generator: &mut Pcg64,
) {
    ranges.shuffle(generator);
    for (property, low, high) in ranges {
        let factor = low + (high - low) * generator.random::<f32>();
        let away_from = |pivot: f32, rgb: [f32; 3]| rgb.map(|level| level * factor + pivot * (1.0 - factor));
        match property {
            Property::Brightness => recolour(picture, &mut |rgb| away_from(0.0, rgb)),
            Property::Contrast => {
                let mean = mean_grey(picture);
                recolour(picture, &mut |rgb| away_from(mean, rgb));
            }
            _ if picture.shape[2] == 1 => {}
            Property::Saturation => recolour(picture, &mut |rgb| away_from(grey(rgb), rgb)),
            Property::Hue => recolour(picture, &mut |rgb| rotate_hue(rgb, factor)),
        }
    }
}

/// Maps each pixel in place. A grey pixel is seen as three equal levels, and bytes saturate.
fn recolour(picture: &mut ViewMut<'_>, map: &mut dyn FnMut([f32; 3]) -> [f32; 3]) {
    let (channels, saturates) = (picture.shape[2], picture.dtype == DType::U8);
    with_element!(picture.dtype, T => for pixel in picture.values::<T>().chunks_exact_mut(channels) {
        let mapped = map(colour_of(pixel));
        for (value, level) in pixel.iter_mut().zip(mapped) {
            *value = if saturates { level.clamp(0.0, 255.0) } else { level }.cast();
        }
    });
}

fn colour_of<T: Element>(pixel: &[T]) -> [f32; 3] {
    [0, pixel.len() / 2, pixel.len() - 1].map(|channel| pixel[channel].cast())
}

fn grey([red, green, blue]: [f32; 3]) -> f32 {
    0.299 * red + 0.587 * green + 0.114 * blue
}

fn mean_grey(picture: &mut ViewMut<'_>) -> f32 {
    let (pixels, channels) = (picture.shape[0] * picture.shape[1], picture.shape[2]);
    let total: f64 = with_element!(picture.dtype, T => {
        picture.values::<T>().chunks_exact(channels).map(|pixel| f64::from(grey(colour_of(pixel)))).sum()
    });
    (total / pixels as f64) as f32
}

/// Lightness and saturation depend only on the highest and lowest level, so those stay as they are.
fn rotate_hue([red, green, blue]: [f32; 3], turns: f32) -> [f32; 3] {
    let highest = red.max(green).max(blue);
    let spread = highest - red.min(green).min(blue);
    let sixths = if spread == 0.0 {
        0.0
    } else if highest == red {
        (green - blue) / spread
    } else if highest == green {
        2.0 + (blue - red) / spread
    } else {
        4.0 + (red - green) / spread
    };
    [5.0, 3.0, 1.0].map(|offset| {
        let phase = (sixths + 6.0 * turns + offset).rem_euclid(6.0);
        highest - spread * phase.min(4.0 - phase).clamp(0.0, 1.0)
    })
}
