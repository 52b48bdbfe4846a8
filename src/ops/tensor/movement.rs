//! Operators whose output is elements of their input, chosen and ordered by shapes alone.

use std::iter::zip;

use crate::ops::prelude::*;
use crate::ops::rules::{show_extents, with_channels_last};
use crate::ops::strided::{Axis, Strided};

/// The methods of an operator whose output has the bytes of its input.
macro_rules! keeps_bytes {
    () => {
        fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
            outputs[0].copy_from(inputs[0]);
            Ok(())
        }

        fn is_reshape(&self) -> bool {
            true
        }
    };
}

/// The kernels of an operator whose method `layout` says where in the data its output's elements lie.
macro_rules! copies_by_layout {
    () => {
        on_gpu!();

        fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
            self.layout(inputs[0].shape).copy(context.cpu, inputs[0], &mut outputs[0]);
            Ok(())
        }
    };
    (on the GPU: $($operator:ty),+) => {$(
        impl GpuKernel for $operator {
            fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
                work.gather(outputs[0], inputs[0], &self.layout(inputs[0].shape))
            }
        }
    )+};
}

copies_by_layout!(on the GPU: Transpose, Slice, Expand);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity;

impl Operator for Identity {
    differentiable!();
    core_operator!();
    elementwise!();
    keeps_bytes!();
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reshape {
    pub shape: Shape,
}

impl Operator for Reshape {
    differentiable!();
    core_operator!();
    keeps_bytes!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs[0].require(&self.shape)?;
        let fits = inputs[0]
            .extents()
            .and_then(product)
            .is_none_or(|count| count == self.shape.iter().product::<usize>());
        ensure!(fits, "cannot reshape {} to {}", inputs[0], show(&self.shape));
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transpose {
    /// The axis of the data that each axis of the output is.
    pub axes: Shape,
}

impl Transpose {
    fn layout(&self, data: &[usize]) -> Strided {
        Strided::permuted(data, &self.axes)
    }
}

impl Operator for Transpose {
    differentiable!();
    core_operator!();
    copies_by_layout!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (axes, data) = (&self.axes, &mut inputs[0]);
        let rank = data.rank().unwrap_or(axes.len());
        let is_permutation = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        ensure!(is_permutation, "axes {} must name each of the {rank} axes once", show(axes));
        learn(&mut outputs[0], axes.iter().map(|&axis| data.extent(axis)))
    }
}

/// The indices that a slice takes along one axis.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Progression {
    pub first: usize,
    pub count: usize,
    pub step: isize,
}

impl Progression {
    pub fn of(range: std::ops::Range<usize>) -> Self {
        Self { first: range.start, count: range.len(), step: 1 }
    }

    /// Python's `begin:end:step`: a negative bound counts from the end, and one beyond the axis is moved to
    /// its end. `step` is not 0.
    pub fn between(begin: Option<i64>, end: Option<i64>, step: i64, extent: usize) -> Self {
        let extent = extent as i64;
        let step = step.clamp(-extent - 1, extent + 1);
        let (from, to) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let position =
            |bound: i64| if bound < 0 { bound + extent } else { bound }.clamp(from.min(to), from.max(to));
        let (begin, end) = (begin.map_or(from, position), end.map_or(to, position));
        let count = ((end - begin) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs());
        Self { first: begin.max(0) as usize, count: count as usize, step: step as isize }
    }

    fn lies_below(&self, extent: usize) -> bool {
        let last = self.first as i128 + (self.count as i128 - 1) * self.step as i128;
        self.count == 0 || (self.first < extent && (0..extent as i128).contains(&last))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// One for each axis.
    pub axes: SmallVec<[Progression; 4]>,
}

impl Slice {
    pub fn whole(shape: &[usize]) -> Self {
        Self { axes: shape.iter().map(|&extent| Progression::of(0..extent)).collect() }
    }

    /// All of an array of `shape`, but for one axis.
    pub fn along(shape: &[usize], axis: usize, taken: Progression) -> Self {
        let mut slice = Self::whole(shape);
        slice.axes[axis] = taken;
        slice
    }

    pub(crate) fn layout(&self, data: &[usize]) -> Strided {
        let (mut axes, mut offset) = (Axis::all_of(data), 0);
        for (axis, &Progression { first, count, step }) in zip(&mut axes, &self.axes) {
            offset += axis.offset_of(first);
            *axis = Axis { extent: count, stride: axis.stride * step };
        }
        Strided::new(offset, axes)
    }
}

impl Operator for Slice {
    differentiable!();
    core_operator!();
    copies_by_layout!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        if let Some(data) = inputs[0].extents() {
            let fits = |(taken, extent): (&Progression, &Extent)| {
                extent.is_none_or(|extent| taken.lies_below(extent))
            };
            let is_inside = data.len() == self.axes.len() && zip(&self.axes, data).all(fits);
            ensure!(is_inside, "{:?} do not lie within {}", self.axes, show_extents(data));
        }
        learn(&mut outputs[0], self.axes.iter().map(|taken| Some(taken.count)))
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { axes: with_channels_last(&self.axes, rank)? }, 1)
    }
}

/// Repeats the data along the axes that it lacks, or has only one element in.
#[derive(Clone, Debug, PartialEq)]
pub struct Expand {
    pub shape: Shape,
}

impl Expand {
    fn layout(&self, data: &[usize]) -> Strided {
        Strided::broadcast(data, &self.shape)
    }
}

impl Operator for Expand {
    differentiable!();
    core_operator!();
    copies_by_layout!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let data = inputs[0].extents().unwrap_or_default();
        let fits = |(from, &to): (&Extent, &usize)| from.is_none_or(|from| from == 1 || from == to);
        let is_valid =
            data.len() <= self.shape.len() && zip(data.iter().rev(), self.shape.iter().rev()).all(fits);
        ensure!(is_valid, "cannot broadcast {} to {}", show_extents(data), show(&self.shape));
        outputs[0].require(&self.shape)
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { shape: with_channels_last(&self.shape, rank)? }, 1)
    }
}
