//! Where an image's channels lie, and moves between layouts.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::real::{Input, Output, Real};
use super::rules::{Extent, Rule};
use crate::Result;
use crate::cpu::{self, Cpu};
use crate::tensor::{PartialShape, Values};

/// Whether the channels come right after the batch axis, or after the spatial axes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Channels {
    First,
    Last,
}

/// What is known of a batch of images.
pub(crate) struct PartialImage {
    pub batch: Extent,
    pub channels: Extent,
    pub size: SmallVec<[Extent; 3]>,
}

/// A batch of images, stored as `[outer, depth, height, width, inner]` in either layout.
#[derive(Clone, Copy)]
pub(crate) struct Image {
    pub batch: usize,
    pub channels: usize,
    pub size: [usize; 3],
    pub inner: usize,
}

impl Image {
    pub fn pixels(&self) -> usize {
        self.size.iter().product()
    }

    /// The values in one line of pixels.
    pub fn line_len(&self) -> usize {
        self.size[2] * self.inner
    }

    /// The plane, depth and height of line `index`.
    #[inline(always)]
    pub fn locate_line(&self, index: usize) -> [usize; 3] {
        let [depth, height, _] = self.size;
        [index / height / depth, index / height % depth, index % height]
    }

    #[inline(always)]
    pub fn line<'a, T>(&self, values: &'a [T], [plane, z, y]: [usize; 3]) -> &'a [T] {
        super::rows::row(values, (plane * self.size[0] + z) * self.size[1] + y, self.line_len())
    }

    /// For images of one or two spatial axes.
    pub fn extent(&self) -> cpu::Extent {
        cpu::Extent { batch: self.batch, height: self.size[1], width: self.size[2] }
    }
}

impl Channels {
    /// The axis of the channels.
    pub fn axis(self) -> i32 {
        if self == Self::First { 1 } else { -1 }
    }

    /// The layout once axis 1 has been moved to the end, if that is the channels' axis.
    pub(crate) fn moved(self) -> Option<Self> {
        (self == Self::First).then_some(Self::Last)
    }

    /// The channel axis and the spatial axes of a shape that has `rank` spatial axes.
    fn positions(self, rank: usize) -> (usize, Range<usize>) {
        if self == Self::First { (1, 2..rank + 2) } else { (rank + 1, 1..rank + 1) }
    }

    pub(crate) fn read(self, shape: &PartialShape, name: &str, rank: usize) -> Result<PartialImage> {
        let axes = rank + 2;
        ensure!(shape.rank().unwrap_or(axes) == axes, "{name} must have {axes} axes, but is {shape}");
        let (channels, size) = self.positions(rank);
        let size = size.map(|axis| shape.extent(axis)).collect();
        Ok(PartialImage { batch: shape.extent(0), channels: shape.extent(channels), size })
    }

    pub(crate) fn constrain(self, shape: &mut PartialShape, name: &str, image: &PartialImage) -> Result<()> {
        let mut extents: SmallVec<[Extent; 5]> = smallvec![image.batch];
        extents.extend_from_slice(&image.size);
        extents.insert(self.positions(image.size.len()).0, image.channels);
        shape.constrain(name, extents)
    }

    /// The rule of an operator that changes only the spatial extents, each to `resize(axis, extent)`.
    pub(crate) fn refine_resized(
        self,
        data: &mut PartialShape,
        output: &mut PartialShape,
        rank: usize,
        resize: impl Fn(usize, Extent) -> Result<Extent>,
    ) -> Result<()> {
        let (mut image, result) = (self.read(data, "data", rank)?, self.read(output, "output", rank)?);
        image.batch = image.batch.or(result.batch);
        image.channels = image.channels.or(result.channels);
        self.constrain(data, "data", &image)?;
        for (axis, extent) in image.size.iter_mut().enumerate() {
            *extent = resize(axis, *extent)?;
        }
        self.constrain(output, "output", &image)
    }

    pub(crate) fn image(self, shape: &[usize]) -> Image {
        let (channels, spatial) = self.positions(shape.len() - 2);
        let (channels, mut size) = (shape[channels], [1; 3]);
        size[3 - spatial.len()..].copy_from_slice(&shape[spatial]);
        Image { batch: shape[0], channels, size, inner: if self == Self::Last { channels } else { 1 } }
    }

    /// The values of `input`, which has this layout, in the layout `wanted`.
    pub(crate) fn read_as<'a, T: Real>(
        self,
        wanted: Self,
        cpu: &Cpu,
        input: Input<'a, T>,
    ) -> Result<Values<'a, T>> {
        let [rows, columns] = self.matrix(wanted, input.shape);
        transposed(cpu, input.values, rows, columns)
    }

    /// Fills `output`, which has this layout, through a kernel that writes the layout `written`.
    pub(crate) fn write_as<T: Real>(
        self,
        written: Self,
        cpu: &Cpu,
        output: &mut Output<'_, T>,
        kernel: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        let [rows, columns] = self.matrix(written, output.shape);
        write_transposed(cpu, output.values, rows, columns, kernel)
    }

    /// The matrices that must be transposed to go from this layout to `other`.
    fn matrix(self, other: Self, shape: &[usize]) -> [usize; 2] {
        let image = self.image(shape);
        match self {
            _ if self == other => [1, 1],
            Self::First => [image.channels, image.pixels()],
            Self::Last => [image.pixels(), image.channels],
        }
    }
}

/// The elements before, along and after some neighbouring axes.
pub(crate) fn split(shape: &[usize], axes: Range<usize>) -> [usize; 3] {
    [&shape[..axes.start], &shape[axes.clone()], &shape[axes.end..]].map(|part| part.iter().product())
}

/// `values` with each `[rows, columns]` matrix transposed.
pub(crate) fn transposed<'a, T: Real>(
    cpu: &Cpu,
    values: &'a [T],
    rows: usize,
    columns: usize,
) -> Result<Values<'a, T>> {
    if rows.min(columns) <= 1 {
        return Ok(Values::Borrowed(values));
    }
    let mut moved = cpu.scratch(values.len())?;
    T::transpose(cpu, values, rows, columns, &mut moved);
    Ok(Values::Converted(moved))
}

/// Fills `[rows, columns]` matrices through a kernel that writes their transposes.
pub(crate) fn write_transposed<T: Real>(
    cpu: &Cpu,
    output: &mut [T],
    rows: usize,
    columns: usize,
    kernel: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<()> {
    if rows.min(columns) <= 1 {
        return kernel(output);
    }
    let mut written = cpu.scratch(output.len())?;
    kernel(&mut written)?;
    T::transpose(cpu, &written, columns, rows, output);
    Ok(())
}
