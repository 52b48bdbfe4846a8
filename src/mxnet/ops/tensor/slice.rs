//! Reading and writing evenly spaced parts of an array.

use std::ops::Range;

use super::arrangement::{Arrangement, Given, Layout};
use super::create::Constant;
use crate::Result;
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{Extent, Extents, learn, show_extents};
use crate::ops::strided::{Axis, Strided};
use crate::ops::{Context, Operator};
use crate::tensor::{PartialShape, Shape, ShapeMode, View, ViewMut, resolve_axis};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("slice", "Takes the elements from begin to before end along each axis, in steps of step.")
        .aliases(&["_sparse_slice", "crop"])
        .plain::<Slice>();
    registry
        .declare("slice_axis", "Takes the elements from begin to before end along one axis.")
        .plain::<SliceAxis>();
    registry
        .declare("slice_like", "Takes the leading elements, as many along each given axis as shape_like has.")
        .inputs(&["data", "shape_like"])
        .plain::<SliceLike>();
    registry
        .declare("_slice_assign", "Copies lhs, with rhs in place of a slice.")
        .aliases(&["_crop_assign"])
        .inputs(&["lhs", "rhs"])
        .build(|slice| Ok(Assign { slice, scalar: None }));
    registry
        .declare("_slice_assign_scalar", "Copies an array, with a slice set to one value.")
        .aliases(&["_crop_assign_scalar"])
        .build(|AssignScalar { scalar, begin, end, step }| {
            Ok(Assign { slice: Slice { begin, end, step }, scalar: Some(scalar) })
        });
}

type Bounds = Dims<Option<i64>>;

attributes! {
    pub(crate) struct Slice { begin: Bounds, end: Bounds, step: Bounds = "()" }

    pub(crate) struct SliceAxis { axis: i32, begin: i32, end: Option<i32> }

    pub(crate) struct SliceLike { axes: Dims = "()" }

    struct AssignScalar { scalar: f64 = "0", begin: Bounds, end: Bounds, step: Bounds = "()" }
}

arrangements!(strided: Slice, SliceAxis, SliceLike);

/// The indices that a slice takes along one axis.
pub(crate) struct Progression {
    pub first: usize,
    pub count: usize,
    pub step: isize,
}

impl Slice {
    /// Bounds beyond the axis are moved to its ends, as in Python.
    pub(crate) fn along(&self, axis: usize, extent: usize) -> Progression {
        let given = |bounds: &Bounds| bounds.get(axis).copied().flatten();
        let extent = extent as i64;
        let step = given(&self.step).unwrap_or(1).clamp(-extent - 1, extent + 1);
        let (from, to) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let position =
            |bound: i64| if bound < 0 { bound + extent } else { bound }.clamp(from.min(to), from.max(to));
        let (begin, end) = (given(&self.begin).map_or(from, position), given(&self.end).map_or(to, position));
        let count = ((end - begin) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs());
        Progression { first: begin.max(0) as usize, count: count as usize, step: step as isize }
    }
}

impl Arrangement for Slice {
    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        let (begins, ends, steps) = (self.begin.len(), self.end.len(), self.step.len());
        let is_even = begins == ends && (steps == 0 || steps == begins);
        ensure!(
            is_even,
            "begin, end and step must be equally long, but have {begins}, {ends} and {steps} items"
        );
        ensure!(begins <= data.len(), "begin has {begins} items, but the data has {} axes", data.len());
        ensure!(!self.step.contains(&Some(0)), "a step cannot be 0");
        Ok(data.iter().enumerate().map(|(axis, &extent)| Some(self.along(axis, extent?).count)).collect())
    }
}

impl Layout for Slice {
    fn layout(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        let (mut axes, mut offset) = (Axis::all_of(data), 0);
        for (index, axis) in axes.iter_mut().enumerate() {
            let Progression { first, count, step } = self.along(index, axis.extent);
            offset += axis.offset_of(first);
            *axis = Axis { extent: count, stride: axis.stride * step };
        }
        Ok(Strided::new(offset, axes))
    }
}

impl SliceAxis {
    /// The indices taken from an axis of `extent`.
    pub(crate) fn range(&self, extent: usize) -> Result<Range<usize>> {
        if extent == 0 {
            return Ok(0..0);
        }
        let position = |bound: i32| i64::from(bound) + if bound < 0 { extent as i64 } else { 0 };
        let (begin, end) = (position(self.begin), self.end.map_or(extent as i64, position));
        let is_valid = 0 <= begin && begin < end && end <= extent as i64;
        ensure!(is_valid, "{begin} to {end} is no range of axis {}, whose extent is {extent}", self.axis);
        Ok(begin as usize..end as usize)
    }
}

impl Arrangement for SliceAxis {
    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        let (mut extents, axis) = (Extents::from_slice(data), resolve_axis(self.axis, data.len())?);
        extents[axis] = data[axis].map(|extent| self.range(extent)).transpose()?.map(|range| range.len());
        Ok(extents)
    }

    fn data_extents(&self, output: &[Extent]) -> Result<Option<Extents>> {
        let mut extents = Extents::from_slice(output);
        extents[resolve_axis(self.axis, output.len())?] = None;
        Ok(Some(extents))
    }
}

impl Layout for SliceAxis {
    fn layout(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        let axis = resolve_axis(self.axis, data.len())?;
        Ok(Strided::window(data, axis, self.range(data[axis])?))
    }
}

impl Arrangement for SliceLike {
    fn extents(&self, Given { data, like, .. }: Given<'_>) -> Result<Extents> {
        let misfit = || failure!("cannot slice {} like {}", show_extents(data), show_extents(like));
        let axes: Shape = match self.axes[..] {
            [] if data.len() != like.len() => return Err(misfit()),
            [] => (0..data.len()).collect(),
            _ => self.axes.iter().map(|&axis| resolve_axis(axis, data.len())).collect::<Result<_>>()?,
        };
        let mut extents = Extents::from_slice(data);
        for axis in axes {
            let fits = |taken: &&Extent| taken.zip(data[axis]).is_none_or(|(taken, extent)| taken <= extent);
            extents[axis] = *like.get(axis).filter(fits).ok_or_else(misfit)?;
        }
        Ok(extents)
    }
}

impl Layout for SliceLike {
    fn layout(&self, data: &[usize], output: &[usize]) -> Result<Strided> {
        Ok(Strided::new(
            0,
            Axis::all_of(data).iter().zip(output).map(|(&axis, &extent)| Axis { extent, ..axis }),
        ))
    }
}

struct Assign {
    slice: Slice,
    /// Without it, the values are the second input's.
    scalar: Option<f64>,
}

impl Operator for Assign {
    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        PartialShape::unify([&mut inputs[0], &mut outputs[0]])?;
        let Some(data) = outputs[0].extents() else { return Ok(()) };
        let part = self.slice.extents(Given { data, like: &[], mode })?;
        inputs.get_mut(1).map_or(Ok(()), |values| learn(values, part))
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (output, part) = (&mut outputs[0], self.slice.layout(inputs[0].shape, &[])?);
        output.copy_from(inputs[0]);
        let scalar = self.scalar.map(|scalar| Constant::new(scalar, output.dtype));
        let (source, step) = scalar.as_ref().map_or_else(|| (inputs[1], 1), |scalar| (scalar.view(), 0));
        with_bits!(output.dtype, T => {
            let values = source.values::<T>();
            part.scatter(output.values(), |at| values[at * step]);
        });
        Ok(())
    }
}
