//! Turns the JVM's description of a model's input into a tensor.

use crate::Result;
use crate::cuda::Device;
use crate::image::{ChannelOrder, DecodeOptions, Filter, Fit, Layout, Photo, PixelFormat, Preprocess, Size};
use crate::memory::Block;
use crate::tensor::{Array, DType, DeviceTensor, Spec, Tensor, show};

/// `raw_shape` is the height, width and channels of pixels; without it, `bytes` holds a file.
/// The caller has applied its pixel limit.
pub(super) fn open<'a>(bytes: &'a [u8], raw_shape: Option<&[i32]>) -> Result<Photo<'a>> {
    let (height, width, format) = match raw_shape {
        None => return Photo::open(bytes, DecodeOptions { max_pixels: u64::MAX, upright: true }),
        Some(&[height, width, 1]) => (height, width, PixelFormat::Grey),
        Some(&[height, width, 3]) => (height, width, PixelFormat::Bgr),
        Some(&[height, width, 4]) => (height, width, PixelFormat::Bgra),
        Some(other) => bail!("{other:?} is not the shape of a photo"),
    };
    Photo::from_pixels(bytes, Size { width: width as usize, height: height as usize }, format)
}

/// `placement` is the resized photo's width, height, left and top, and the border's level.
pub(super) fn fit(letterbox: bool, placement: Option<&[i32]>) -> Result<Fit> {
    match placement {
        None => Ok(if letterbox { Fit::Letterbox } else { Fit::Stretch }),
        Some(&[width @ 1..=i32::MAX, height @ 1..=i32::MAX, left, top, border @ 0..=255]) => {
            Ok(Fit::Placed {
                size: Size { width: width as usize, height: height as usize },
                left: left as isize,
                top: top as isize,
                border: border as u8,
            })
        }
        Some(other) => bail!("{other:?} does not place a photo"),
    }
}

pub(super) fn filter(name: &str) -> Result<Filter> {
    Ok(match name {
        "opencv-linear" => Filter::Linear,
        "opencv-fixed-point" => Filter::FixedPointLinear,
        "pillow-nearest" => Filter::NearestCentre,
        "pillow-bilinear" => Filter::Antialiased,
        "pillow-bicubic" => Filter::AntialiasedCubic,
        "pillow-lanczos" => Filter::AntialiasedLanczos,
        _ => bail!("there is no filter named {name}"),
    })
}

pub(super) struct Recipe<'a> {
    pub channels_last: bool,
    pub bgr: bool,
    pub fit: Fit,
    pub filter: Filter,
    pub mean_and_std: &'a [f32],
    pub device: Option<&'static Device>,
}

impl Recipe<'_> {
    /// Gives the tensor, and the corners of the photo within it as fractions.
    pub(super) fn apply(&self, photo: Photo<'_>, shape: &[usize]) -> Result<(Array, [f32; 4])> {
        let (layout, size, channels) = match (self.channels_last, shape) {
            (true, &[1, height, width, channels]) => (Layout::Nhwc, Size { width, height }, channels),
            (false, &[1, channels, height, width]) => (Layout::Nchw, Size { width, height }, channels),
            _ => bail!("{} is not the shape of one photo", show(shape)),
        };
        let (&[mean, std], []) = self.mean_and_std.as_chunks() else {
            bail!("{:?} is not a mean and a std of three colours", self.mean_and_std);
        };
        let preprocess = Preprocess {
            filter: self.filter,
            fit: self.fit,
            mean,
            std,
            order: match channels {
                1 => ChannelOrder::Grey,
                _ if self.bgr => ChannelOrder::Bgr,
                _ => ChannelOrder::Rgb,
            },
            layout,
        };
        let on_device = self.device.map_or(Ok(None), |device| photo.to_device(device, &preprocess, size))?;
        let (array, area) = match on_device {
            Some((values, area)) => {
                (Array::Device(DeviceTensor::from_buffer(values, Spec::new(shape, DType::F32)?)?), area)
            }
            None => {
                let mut values = Block::for_overwrite(size.values(channels)?)?;
                let area = photo.write_tensor(&preprocess, size, &mut values)?;
                (Array::from(Tensor::from_block(shape, values)?).placed(self.device)?, area)
            }
        };
        let corners = [area.left, area.top, area.left + area.width, area.top + area.height];
        Ok((array, corners))
    }
}
