//! [`Photo::write_tensor`] on a GPU. The host decodes, and the rows go up as bytes.

use bytemuck::cast_slice;

use super::filter::Taps;
use super::{Filter, Fit, Photo, Placement, Preprocess, Size, fixed_point};
use crate::Result;
use crate::cuda::{Addresses, Argument, Buffer, Device, Launch, Real, Slot, Source, Upload, arguments};
use crate::memory::Block;

/// A photo that needs more of the device is left to the host, which never holds it whole.
const MOST_BYTES: usize = 256 << 20;
/// Positions travel as floats.
const LONGEST_SIDE: usize = 1 << 24;

/// The taps of one axis, as `Run` in `photo.cu` reads them.
struct Table {
    values: Block<f32>,
    longest: usize,
}

impl Table {
    /// `run` gives a target's first source position and their count, and fills in the weights.
    fn new(targets: usize, longest: usize, run: impl Fn(usize, &mut [f32]) -> [usize; 2]) -> Result<Self> {
        let mut values = Block::<f32>::zeroed(targets.saturating_mul(longest + 2))?;
        for (target, row) in values.chunks_exact_mut(longest + 2).enumerate() {
            let (head, weights) = row.split_at_mut(2);
            head.copy_from_slice(&run(target, weights).map(|number| number as f32));
        }
        Ok(Self { values, longest })
    }

    /// The taps across and down.
    fn for_resize(filter: Filter, from: Size, to: Size) -> Result<[Self; 2]> {
        if filter == Filter::FixedPointLinear {
            return Ok([
                Self::fixed_point(from.width, to.width)?,
                Self::fixed_point(from.height, to.height)?,
            ]);
        }
        let [across, down] = Taps::for_resize(filter, from, to)?;
        Ok([Self::of(&across)?, Self::of(&down)?])
    }

    fn of(taps: &Taps) -> Result<Self> {
        Self::new(taps.len(), taps.longest(), |target, row| {
            let (first, weights) = taps.get(target);
            row[..weights.len()].copy_from_slice(weights);
            [first, weights.len()]
        })
    }

    fn fixed_point(from: usize, to: usize) -> Result<Self> {
        Self::new(to, 2, |target, row| {
            let ([first, last], weights) = fixed_point::taps(target, from, to);
            row.copy_from_slice(&weights.map(|weight| weight as f32));
            [first, last + 1 - first]
        })
    }

    fn identity(len: usize) -> Result<Self> {
        Self::new(len, 1, |target, row| {
            row[0] = 1.0;
            [target, 1]
        })
    }

    /// Renumbers the source positions as if those that no tap reads were not there, and marks the others with 1.
    fn skip_unread(&mut self, sources: usize) -> Result<Block<u8>> {
        let (mut is_read, mut end, mut skipped) = (Block::zeroed(sources)?, 0, 0);
        for row in self.values.chunks_exact_mut(self.longest + 2) {
            let (first, count) = (row[0] as usize, row[1] as usize);
            skipped += first.saturating_sub(end);
            end = end.max(first + count);
            is_read[first..first + count].fill(1);
            row[0] = (first - skipped) as f32;
        }
        Ok(is_read)
    }
}

impl Photo<'_> {
    /// Gives the very values of [`Self::write_tensor`] in a new buffer, unless the photo is too large for that.
    pub(crate) fn to_device(
        self,
        device: &'static Device,
        preprocess: &Preprocess,
        size: Size,
    ) -> Result<Option<(Buffer, Placement)>> {
        let Preprocess { filter, fit, order, .. } = *preprocess;
        let (from, resized) = (self.stored_size, fit.resized(self.size(), size));
        let (to, output_len) =
            (self.orientation.turn(resized), size.values(order.channels() * size_of::<f32>())?);
        let is_too_long = [from, to].iter().any(|size| size.width.max(size.height) > LONGEST_SIDE);
        if is_too_long || output_len > MOST_BYTES || to.is_empty() {
            return Ok(None);
        }
        let rows = self.rows(order)?;
        let (format, channels) = (rows.format, rows.format.channels());
        let [across, mut down] = Table::for_resize(filter, from, to)?;
        let is_read = down.skip_unread(from.height)?;
        let height = is_read.iter().filter(|&&mark| mark == 1).count();
        // Pillow's filters take two passes, so the second has nothing to do across.
        let idle = filter.antialiased_radius().map(|_| Table::identity(to.width)).transpose()?;
        let values = preprocess.values();
        let tables: [&[f32]; 4] = [
            &across.values,
            &down.values,
            idle.as_ref().map_or(&[], |idle| &idle.values),
            values.as_flattened(),
        ];
        let pixels_start: usize = tables.iter().map(|table| size_of_val(*table)).sum();
        let halfway_start = pixels_start + from.width * height * channels;
        let halfway_len = if idle.is_some() { to.width * height * channels } else { 0 };
        if halfway_start + halfway_len > MOST_BYTES {
            return Ok(None);
        }

        let (output, scratch) =
            (Buffer::new(device, output_len)?, Buffer::new(device, halfway_start + halfway_len)?);
        let (mut upload, mut slots) = (Upload::new(&scratch)?, [Slot::Absent; 4]);
        for (slot, table) in slots.iter_mut().zip(tables) {
            *slot = Slot::Scratch(upload.position());
            upload.push(cast_slice(table))?;
        }
        let mut sending = Ok(());
        rows.for_each(&mut |y, row| {
            if is_read[y] == 1 && sending.is_ok() {
                sending = upload.push(row);
            }
        })?;
        sending?;
        ensure!(upload.position() == halfway_start, "the decoder left out rows of the {from} photo");

        let [taps_across, taps_down, taps_idle, values] = slots;
        let (pixels, halfway) = (Slot::Scratch(pixels_start), Slot::Scratch(halfway_start));
        let kernel = |name| Source::Photo.kernel(Real::Float, name);
        let first_pass = Launch::for_each(
            kernel(c"resize_across"),
            halfway_len,
            arguments![
                halfway,
                pixels,
                taps_across,
                across.longest,
                from.width,
                to.width,
                channels,
                halfway_len
            ],
        );
        let (source, width, taps_across, longest) = match &idle {
            Some(idle) => (halfway, to.width, taps_idle, idle.longest),
            None => (pixels, from.width, taps_across, across.longest),
        };
        let ([red, green, blue], is_fixed_point) = (format.places(), filter == Filter::FixedPointLinear);
        let picture = [width, channels, red, green, blue, longest, down.longest, is_fixed_point.into()];
        let picture = Argument::Struct(picture.map(|number| number as i64).into());
        let turn = Argument::Struct(self.orientation.flags().map(i64::from).into());
        let (canvas, count) = (canvas(preprocess, resized, size), size.width * size.height);
        let second_pass = Launch::for_each(
            kernel(c"compose_input"),
            count,
            arguments![Slot::Output(0), source, taps_across, taps_down, values, picture, turn, canvas, count],
        );
        let addresses = Addresses { inputs: &[], outputs: &[output.address()], scratch: scratch.address() };
        upload.send_and_run(|lane| {
            [first_pass, second_pass].iter().try_for_each(|pass| lane.launch(pass, &addresses))
        })?;
        Ok(Some((output, fit.placement(resized, size))))
    }
}

/// `Canvas` in `photo.cu`.
fn canvas(preprocess: &Preprocess, resized: Size, size: Size) -> Argument {
    let (pixel_step, [red, green, blue]) = preprocess.steps(size);
    let (left, top) = preprocess.fit.corner(resized, size);
    let border = if let Fit::Placed { border, .. } = preprocess.fit { border.into() } else { -1 };
    let layout =
        [size.width, preprocess.order.channels(), pixel_step, red, green, blue].map(|number| number as i64);
    let photo = [left as i64, top as i64, resized.width as i64, resized.height as i64, border];
    Argument::Struct([&layout[..], &photo].concat())
}
