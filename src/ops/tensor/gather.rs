//! Reading the elements that an array of indices names. The inputs are the data and the indices.

use super::indices::{OutOfRange, check_element_indices, gather_rows, positions, slices_shape};
use crate::ops::prelude::*;

/// Takes the slices at the given indices of an axis, which the indices' axes replace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gather {
    pub axis: i32,
    pub out_of_range: OutOfRange,
}

impl Operator for Gather {
    differentiable!(by 0);
    core_operator!();
    on_gpu!();
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (Some(data), Some(indices)) = (inputs[0].extents(), inputs[1].extents()) else { return Ok(()) };
        let axis = resolve_axis(self.axis, data.len())?;
        learn(&mut outputs[0], data[..axis].iter().chain(indices).chain(&data[axis + 1..]).copied())
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let along = Along::axis_or_flat(inputs[0].shape, Some(self.axis))?;
        let rows = positions(inputs[1], |_, index| self.out_of_range.resolve(index, along.len))?;
        gather_rows(context.cpu, inputs[0], along.outer, &rows, &mut outputs[0]);
        Ok(())
    }
}

/// Takes one element for each index: the one in the index's own place, but for `axis`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GatherElements {
    pub axis: i32,
    pub out_of_range: OutOfRange,
}

impl Operator for GatherElements {
    differentiable!(by 0);
    core_operator!();
    on_gpu!();
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        check_element_indices(&inputs[0], self.axis, &inputs[1])?;
        outputs[0].merge(&inputs[1])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (data, axis) = (inputs[0], resolve_axis(self.axis, inputs[0].shape.len())?);
        let positions = self.out_of_range.element_positions(data.shape, axis, inputs[1])?;
        gather_rows(context.cpu, data, 1, &positions, &mut outputs[0]);
        Ok(())
    }
}

/// Takes the slices whose coordinates lie along the last axis of the indices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GatherSlices {
    /// The leading axes that the data and the indices share.
    pub batch_axes: usize,
    pub out_of_range: OutOfRange,
}

impl Operator for GatherSlices {
    differentiable!(by 0);
    core_operator!();
    on_gpu!();
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs[0].merge(&slices_shape(&inputs[0], self.batch_axes, &inputs[1])?)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let positions = self.out_of_range.slice_positions(inputs[0].shape, self.batch_axes, inputs[1])?;
        gather_rows(context.cpu, inputs[0], 1, &positions, &mut outputs[0]);
        Ok(())
    }
}
