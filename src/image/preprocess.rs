//! From a photo to a model's input tensor.

use super::fixed_point::FixedPointResampler;
use super::pixels::luma;
use super::resample::Resampler;
use super::{ChannelOrder, Filter, Photo, Size};
use crate::Result;

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Fit {
    #[default]
    Stretch,
    /// Keeps the aspect ratio, centred on a border of the mean colour.
    Letterbox,
    /// Resizes to `size`, with the top left corner at `left` and `top`. What lies outside is cut off, and what is
    /// left bare gets the grey level `border`. Pipelines differ in how they round all these.
    Placed { size: Size, left: isize, top: isize, border: u8 },
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Layout {
    #[default]
    Nchw,
    Nhwc,
}

/// A value is `(level - mean) / std`, with levels from 0 to 255. `mean` and `std` list red, green and blue
/// whatever the order of the result; grey uses their first values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preprocess {
    pub filter: Filter,
    pub fit: Fit,
    pub mean: [f32; 3],
    pub std: [f32; 3],
    pub order: ChannelOrder,
    pub layout: Layout,
}

impl Default for Preprocess {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            fit: Fit::default(),
            mean: [0.0; 3],
            std: [1.0; 3],
            order: ChannelOrder::default(),
            layout: Layout::default(),
        }
    }
}

/// Where the photo lies in the tensor, in fractions of the tensor's size. A cropped one reaches beyond it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub left: f32,
    pub top: f32,
    pub width: f32,
    pub height: f32,
}

impl Fit {
    pub(super) fn resized(self, photo: Size, canvas: Size) -> Size {
        let zoom = (canvas.width as f64 / photo.width as f64).min(canvas.height as f64 / photo.height as f64);
        let zoomed = |side: usize, limit: usize| ((side as f64 * zoom).round() as usize).max(1).min(limit);
        match self {
            Self::Stretch => canvas,
            Self::Placed { size, .. } => size,
            Self::Letterbox => {
                Size { width: zoomed(photo.width, canvas.width), height: zoomed(photo.height, canvas.height) }
            }
        }
    }

    pub(super) fn corner(self, resized: Size, canvas: Size) -> (isize, isize) {
        let centred = |side: usize, room: usize| (room as isize - side as isize) / 2;
        match self {
            Self::Placed { left, top, .. } => (left, top),
            _ => (centred(resized.width, canvas.width), centred(resized.height, canvas.height)),
        }
    }

    pub(super) fn placement(self, resized: Size, canvas: Size) -> Placement {
        let (left, top) = self.corner(resized, canvas);
        let (width, height) = (canvas.width as f32, canvas.height as f32);
        Placement {
            left: left as f32 / width,
            top: top as f32 / height,
            width: resized.width as f32 / width,
            height: resized.height as f32 / height,
        }
    }
}

impl Preprocess {
    /// How far apart a result's pixels lie, and where the first one's red, green and blue do.
    pub(super) fn steps(&self, size: Size) -> (usize, [usize; 3]) {
        let (pixel_step, channel_step) = match self.layout {
            Layout::Nchw => (1, size.width * size.height),
            Layout::Nhwc => (self.order.channels(), 1),
        };
        (pixel_step, self.order.format().places().map(|place| place * channel_step))
    }

    /// What each level of red, green and blue becomes.
    pub(super) fn values(&self) -> [[f32; 256]; 3] {
        [0, 1, 2]
            .map(|colour| std::array::from_fn(|level| (level as f32 - self.mean[colour]) / self.std[colour]))
    }
}

impl Photo<'_> {
    /// Decodes, resizes and normalises into one sample of `size` pixels, on the calling thread.
    pub fn write_tensor(self, preprocess: &Preprocess, size: Size, out: &mut [f32]) -> Result<Placement> {
        let Preprocess { filter, fit, order, .. } = *preprocess;
        let channels = order.channels();
        ensure!(out.len() == size.values(channels)?, "{} values are not {size}x{channels}", out.len());
        let resized = fit.resized(self.size(), size);
        let (left, top) = fit.corner(resized, size);
        if fit == Fit::Letterbox && resized != size {
            out.fill(0.0);
        }
        let ((pixel_step, offsets), values) = (preprocess.steps(size), preprocess.values());
        let mut write = |place: usize, levels: [u8; 3]| {
            for colour in 0..channels {
                out[place * pixel_step + offsets[colour]] = values[colour][usize::from(levels[colour])];
            }
        };
        let levels = |rgb: [u8; 3]| if order == ChannelOrder::Grey { [luma(rgb); 3] } else { rgb };
        let margins = [
            left,
            top,
            size.width as isize - resized.width as isize - left,
            size.height as isize - resized.height as isize - top,
        ];
        let is_cropped = margins.iter().any(|&margin| margin < 0);
        if let Fit::Placed { border, .. } = fit
            && margins.iter().any(|&margin| margin > 0)
        {
            (0..size.width * size.height).for_each(|place| write(place, [border; 3]));
        }

        // The photo is resized as it is stored, and only the small result is turned upright.
        let stored = self.orientation.turn(resized);
        let rows = self.rows(order)?;
        let format = rows.format;
        let resampler = |from, to| Resampler::new(from, to, format.channels(), filter);
        let mut write_row = |y: usize, row: &[u8]| {
            if is_cropped {
                for (place, rgb) in self.orientation.places(stored, y, resized.width).zip(format.colours(row))
                {
                    let x = (place % resized.width).wrapping_add_signed(left);
                    let y = (place / resized.width).wrapping_add_signed(top);
                    if x < size.width && y < size.height {
                        write(y * size.width + x, levels(rgb));
                    }
                }
            } else {
                let corner = top as usize * size.width + left as usize;
                for (place, rgb) in self.orientation.places(stored, y, size.width).zip(format.colours(row)) {
                    write(corner + place, levels(rgb));
                }
            }
        };
        if filter.antialiased_radius().is_some() {
            // Pillow resizes across, rounds to whole levels and then resizes down. Models notice: rounding
            // only once moves DETR's boxes by more than 1% of the photo.
            let halfway = Size { width: stored.width, ..self.stored_size };
            let (mut across, mut down) = (resampler(self.stored_size, halfway)?, resampler(halfway, stored)?);
            rows.for_each(&mut |y, row| {
                across.push(y, row, &mut |y, row| down.push(y, row, &mut write_row))
            })?;
        } else if filter == Filter::FixedPointLinear {
            let mut both_ways = FixedPointResampler::new(self.stored_size, stored, format.channels())?;
            rows.for_each(&mut |y, row| both_ways.push(y, row, &mut write_row))?;
        } else {
            let mut both_ways = resampler(self.stored_size, stored)?;
            rows.for_each(&mut |y, row| both_ways.push(y, row, &mut write_row))?;
        }
        Ok(fit.placement(resized, size))
    }
}
