//! Copies of an array with updates at the places that indices name: the reverse of the gathers.
//!
//! The inputs are the data, the indices and the updates. Without a way to `combine` an update with what is
//! there, it replaces that, and of two for one place the later stays.

use std::iter::zip;

use super::Arithmetic;
use super::indices::{OutOfRange, check_element_indices, slices_shape};
use super::number::Number;
use crate::ops::prelude::*;

macro_rules! dtype_of_data_and_updates {
    () => {
        fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
            Ok(smallvec![common_dtype(&[inputs[0], inputs[2]])?])
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScatterElements {
    pub axis: i32,
    pub combine: Option<Arithmetic>,
    pub out_of_range: OutOfRange,
}

impl Operator for ScatterElements {
    differentiable!(by 0 | 2);
    core_operator!();
    on_gpu!(scatter => scatter.combine.is_none());
    dtype_of_data_and_updates!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(&mut inputs[1..]).map_err(|error| error.within("updates"))?;
        check_element_indices(&inputs[0], self.axis, &inputs[1])?;
        keep_shape(inputs, outputs)
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let axis = resolve_axis(self.axis, inputs[0].shape.len())?;
        let positions = self.out_of_range.element_positions(inputs[0].shape, axis, inputs[1])?;
        scatter_rows(inputs[0], &positions, inputs[2], self.combine, &mut outputs[0])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScatterSlices {
    pub combine: Option<Arithmetic>,
    pub out_of_range: OutOfRange,
}

impl Operator for ScatterSlices {
    differentiable!(by 0 | 2);
    core_operator!();
    on_gpu!(scatter => scatter.combine.is_none());
    dtype_of_data_and_updates!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let slices = slices_shape(&inputs[0], 0, &inputs[1])?;
        inputs[2].merge(&slices).map_err(|error| error.within("updates"))?;
        keep_shape(inputs, outputs)
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let positions = self.out_of_range.slice_positions(inputs[0].shape, 0, inputs[1])?;
        scatter_rows(inputs[0], &positions, inputs[2], self.combine, &mut outputs[0])
    }
}

fn scatter_rows(
    data: View<'_>,
    rows: &[usize],
    updates: View<'_>,
    combine: Option<Arithmetic>,
    output: &mut ViewMut<'_>,
) -> Result<()> {
    if let Some(arithmetic) = combine.filter(|_| !updates.bytes.is_empty()) {
        return with_number!(output.dtype, T => output.write_as::<T>(|totals| {
            ViewMut::of(data.shape, totals).copy_from(data);
            combine_rows(arithmetic, totals, rows, &updates.to()?)
        }));
    }
    output.copy_from(data);
    if !updates.bytes.is_empty() {
        let width = updates.bytes.len() / rows.len();
        for (&row, run) in zip(rows, updates.bytes.chunks_exact(width)) {
            row_mut(output.bytes, row, width).copy_from_slice(run);
        }
    }
    Ok(())
}

fn combine_rows<T: Number>(
    arithmetic: Arithmetic,
    totals: &mut [T],
    rows: &[usize],
    updates: &[T],
) -> Result<()> {
    let combine: fn(T, T) -> T = match arithmetic {
        Arithmetic::Add => T::plus,
        Arithmetic::Multiply => T::times,
        Arithmetic::Maximum => T::greater,
        Arithmetic::Minimum => T::lesser,
        other => bail!("{other:?} depends on the order of the updates"),
    };
    let width = updates.len() / rows.len();
    for (&row, run) in zip(rows, updates.chunks_exact(width)) {
        update(row_mut(totals, row, width), run, combine);
    }
    Ok(())
}
