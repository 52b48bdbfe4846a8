//! Resampling along some axes.

mod gpu;
mod gradient;
mod kernels;
mod taps;

use crate::ops::prelude::*;
use crate::tensor::Values;
use taps::Taps;

#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    /// In rising order.
    pub axes: SmallVec<[Resized; 2]>,
    pub interpolation: Interpolation,
    pub alignment: Alignment,
    /// Whether the filter widens when an axis shrinks, so that every pixel counts.
    pub antialiases: bool,
    /// Whether taps beyond an edge are dropped. Otherwise they read the pixel at the edge.
    pub excludes_outside: bool,
}

/// What becomes of one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resized {
    pub axis: usize,
    pub extent: usize,
    /// The factor by which distances grow, unless that is the ratio of the two extents.
    pub scale: Option<f32>,
    /// For [`Alignment::Crop`], the places of the first and the last output. The input runs from 0 to 1.
    pub crop: [f32; 2],
}

impl Resized {
    pub fn to(axis: usize, extent: usize) -> Self {
        Self { axis, extent, scale: None, crop: [0.0, 1.0] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpolation {
    Nearest(Nearest),
    Linear,
    /// Keys' filter, with this coefficient.
    Cubic(f32),
}

/// How a place is rounded to a pixel. In the order of the GPU kernels' enum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nearest {
    Floor,
    Ceiling,
    HalfDown,
    HalfUp,
    HalfEven,
}

/// Where the output lies on the input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alignment {
    /// The outer edges of the first pixels meet.
    Edges,
    /// Like `Edges`, but an output of one pixel is the first input.
    EdgesOrFirst,
    /// Like `Edges`, but moved so that the middles meet.
    Middles,
    /// The centres of the first pixels meet, and those of the last.
    Corners,
    /// The centres of the first pixels meet.
    Origins,
    /// The outer edge of the first output meets the centre of the first input.
    EdgeToOrigin,
    /// See [`Resized::crop`]. Outputs beyond the input get this value.
    Crop(f32),
}

impl Resize {
    /// Resizes the height and the width of channels-first images.
    pub fn planar([height, width]: [usize; 2], interpolation: Interpolation, alignment: Alignment) -> Self {
        let axes = smallvec![Resized::to(2, height), Resized::to(3, width)];
        Self { axes, interpolation, alignment, antialiases: false, excludes_outside: false }
    }

    /// If two neighbouring axes are resized, the input and the output as planes of those.
    fn planes(&self, shape: &[usize]) -> Option<[Image; 2]> {
        let [down, across] = *self.axes else { return None };
        let [batch, _, inner] = split(shape, down.axis..across.axis + 1);
        let image = |height, width| Image { batch, channels: inner, size: [1, height, width], inner };
        (down.axis + 1 == across.axis && !matches!(self.alignment, Alignment::Crop(_)))
            .then(|| [image(shape[down.axis], shape[across.axis]), image(down.extent, across.extent)])
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (Input { shape, values }, output) = (inputs[0], &mut *outputs[0].values);
        let taps: SmallVec<[Taps<T>; 2]> = self
            .axes
            .iter()
            .map(|resized| self.taps(cpu, resized, shape[resized.axis]))
            .collect::<Result<_>>()?;
        if taps.iter().zip(&self.axes).all(|(taps, resized)| taps.copy(shape[resized.axis])) {
            output.copy_from_slice(values);
            return Ok(());
        }
        match (self.planes(shape), &*taps) {
            (Some(planes), [down, across]) if down.each == 1 && across.each == 1 => {
                kernels::pick(cpu, planes, [down, across], values, output);
                Ok(())
            }
            (Some(planes), [down, across]) if down.each == 2 && across.each == 2 => {
                kernels::blend_planes(cpu, planes, [down, across], values, output)
            }
            _ => self.axis_by_axis(cpu, inputs[0], &taps, output),
        }
    }

    fn axis_by_axis<T: Real>(
        &self,
        cpu: &Cpu,
        input: Input<T>,
        taps: &[Taps<T>],
        output: &mut [T],
    ) -> Result<()> {
        let (mut shape, mut values) = (Shape::from_slice(input.shape), Values::Borrowed(input.values));
        // Shrinking first keeps every stage within the size of the input or of the output. Otherwise the innermost axis,
        // which is the slowest, goes while there is least to do.
        let mut stages: SmallVec<[_; 2]> = self.axes.iter().zip(taps).rev().collect();
        stages.sort_by_key(|(resized, _)| resized.extent >= shape[resized.axis]);
        for (stage, (resized, taps)) in stages.iter().enumerate() {
            let lines @ [outer, _, inner] = split(&shape, resized.axis..resized.axis + 1);
            if stage + 1 == stages.len() {
                kernels::along_axis(cpu, lines, taps, &values, output);
            } else {
                let mut next = cpu.scratch(outer * resized.extent * inner)?;
                kernels::along_axis(cpu, lines, taps, &values, &mut next);
                values = Values::Converted(next);
            }
            shape[resized.axis] = resized.extent;
        }
        let Alignment::Crop(filler) = self.alignment else { return Ok(()) };
        for resized in &self.axes {
            let (extent, [_, len, inner]) =
                (input.shape[resized.axis], split(&shape, resized.axis..resized.axis + 1));
            for (index, line) in output.chunks_exact_mut(inner).enumerate() {
                if !(0.0..=(extent - 1) as f32).contains(&self.place(resized, extent, index % len)) {
                    line.fill(T::of(filler));
                }
            }
        }
        Ok(())
    }
}

impl Operator for Resize {
    core_operator!();
    differentiable!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        ensure!(self.axes.is_sorted_by(|a, b| a.axis < b.axis), "the axes to resize are not in rising order");
        let least_rank = self.axes.last().map_or(0, |last| last.axis + 1);
        let Some(mut extents) = inputs[0].at_least("data", least_rank)? else { return Ok(()) };
        let is_kept = |axis: usize| self.axes.iter().all(|resized| resized.axis != axis);
        for &Resized { axis, extent, scale, .. } in &self.axes {
            ensure!(extents[axis] != Some(0) || extent == 0, "images without pixels cannot be resized");
            if let Some(scale) = scale {
                ensure!(scale.is_normal() && scale > 0.0, "a scale is {scale}, but must be positive");
            }
            extents[axis] = Some(extent);
        }
        outputs[0].constrain("output", extents.iter().copied())?;
        inputs[0].constrain(
            "data",
            (0..extents.len()).map(|axis| outputs[0].extent(axis).filter(|_| is_kept(axis))),
        )
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let moved =
            |resized: &Resized| Some(Resized { axis: Twin::axis(resized.axis as i64, rank)?, ..*resized });
        let mut axes: SmallVec<[Resized; 2]> = self.axes.iter().map(moved).collect::<Option<_>>()?;
        axes.sort_by_key(|resized| resized.axis);
        Twin::of(Self { axes, ..*self }, 1)
    }
}
