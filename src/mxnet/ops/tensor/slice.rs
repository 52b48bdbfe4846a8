//! Reading and writing evenly spaced parts of an array.

use std::ops::Range;

use super::arrangement::{Arrangement, Given};
use crate::mxnet::prelude::*;
use crate::ops::rules::show_extents;
use crate::ops::tensor::{self, Constant, Progression};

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

    struct SliceAxis { axis: i32, begin: i32, end: Option<i32> }

    struct SliceLike { axes: Dims = "()" }

    struct AssignScalar { scalar: f64 = "0", begin: Bounds, end: Bounds, step: Bounds = "()" }
}

arrangements!(moving: Slice, SliceAxis, SliceLike);

impl Slice {
    /// What it takes from an axis of `extent`.
    pub(crate) fn along(&self, axis: usize, extent: usize) -> Progression {
        let given = |bounds: &Bounds| bounds.get(axis).copied().flatten();
        Progression::between(given(&self.begin), given(&self.end), given(&self.step).unwrap_or(1), extent)
    }

    fn of(&self, data: &[usize]) -> tensor::Slice {
        tensor::Slice {
            axes: data.iter().enumerate().map(|(axis, &extent)| self.along(axis, extent)).collect(),
        }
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

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, _: &[usize]) -> Result<ValueId> {
        builder.slice(data, self.of(&builder.shape(data)?))
    }
}

impl SliceAxis {
    /// The indices taken from an axis of `extent`.
    fn range(&self, extent: usize) -> Result<Range<usize>> {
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

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, _: &[usize]) -> Result<ValueId> {
        let shape = builder.shape(data)?;
        let axis = resolve_axis(self.axis, shape.len())?;
        builder.slice_axis(data, axis, self.range(shape[axis])?)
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

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        let axes = output[..builder.rank(data)?].iter().map(|&extent| Progression::of(0..extent)).collect();
        builder.slice(data, tensor::Slice { axes })
    }
}

struct Assign {
    slice: Slice,
    /// Without it, the values are the second input's.
    scalar: Option<f64>,
}

impl Operator for Assign {
    differentiable!();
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
        let (output, part) = (&mut outputs[0], self.slice.of(inputs[0].shape).layout(inputs[0].shape));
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

impl Differentiable for Assign {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|index| match index {
            0 => builder.emit(Self { slice: self.slice.clone(), scalar: Some(0.0) }, &[step.gradient]),
            _ => builder.slice(step.gradient, self.slice.of(&builder.shape(step.gradient)?)),
        })
    }
}
