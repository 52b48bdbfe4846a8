//! Reading and writing the elements that an array of indices names.
//!
//! Indices may have any dtype, and lose their fractions.

use crate::mxnet::prelude::*;
use crate::ops::rules::{one_shape, require_shape};
use crate::ops::tensor::{Gather, GatherElements, GatherSlices, OutOfRange, ScatterElements, ScatterSlices};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("take", "Takes the slices at the given indices of an axis.")
        .inputs(&["a", "indices"])
        .build(|Take { axis, mode }| Ok(Gather { axis, out_of_range: mode.out_of_range() }));
    registry
        .declare("pick", "Takes one element from each line along an axis.")
        .aliases(&["choose_element_0index"])
        .inputs(&["data", "index"])
        .plain::<Pick>();
    registry
        .declare("batch_take", "Takes one element from each row.")
        .inputs(&["a", "indices"])
        .build(|()| Ok(BatchTake));
    registry
        .declare("gather_nd", "Takes the slices whose coordinates lie along the first axis of indices.")
        .inputs(&["data", "indices"])
        .build(|()| Ok(GatherNd));
    registry
        .declare(
            "scatter_nd",
            "Puts slices into an array of zeros, at the coordinates along the first axis of indices.",
        )
        .inputs(&["data", "indices"])
        .plain::<ScatterNd>();
    registry
        .declare("_contrib_index_copy", "Copies an array, with the rows at the given indices replaced.")
        .inputs(&["old_tensor", "index_vector", "new_tensor"])
        .build(|()| Ok(ReplaceRows));
    registry
        .declare(
            "fill_element_0index",
            "Copies the matrix lhs, with mhs in each row at the column that rhs gives.",
        )
        .inputs(&["lhs", "mhs", "rhs"])
        .build(|()| Ok(ReplaceInRows));
}

choices! {
    enum Mode { Clip = "clip", Raise = "raise", Wrap = "wrap" }
}

impl Mode {
    fn out_of_range(self) -> OutOfRange {
        match self {
            Self::Clip => OutOfRange::Clip,
            Self::Raise => OutOfRange::Refuse,
            Self::Wrap => OutOfRange::Wrap,
        }
    }
}

attributes! {
    struct Take { axis: i32 = "0", mode: Mode = "clip" }

    struct Pick { axis: Option<i32> = "-1", keepdims: bool = "false", mode: Mode = "clip" }

    struct ScatterNd { shape: Dims<usize> }
}

/// Takes one element from each line of `data` along `axis`, as the operator's output.
fn pick(builder: &mut dyn Builder, [data, indices]: [ValueId; 2], axis: i32, mode: Mode) -> Result<ValueIds> {
    let mut lines = builder.shape(data)?;
    let position = resolve_axis(axis, lines.len())?;
    lines[position] = 1;
    let indices = builder.reshape(indices, &lines)?;
    let picked =
        builder.emit(GatherElements { axis, out_of_range: mode.out_of_range() }, &[data, indices])?;
    Ok(smallvec![builder.reshape(picked, &builder.expected_shape(0)?)?])
}

impl Operator for Pick {
    composite!();
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        ensure!(self.mode != Mode::Raise, "mode is 'raise', not one of clip, wrap");
        let axis = self.axis.ok_or_else(|| failure!("axis is 'None', but an axis is required"))?;
        let Some(data) = inputs[0].extents().map(Extents::from_slice) else { return Ok(()) };
        let axis = resolve_axis(axis, data.len())?;
        let without_axis = |keeps_axis: bool| {
            let kept = (keeps_axis || data.len() == 1).then_some(Some(1));
            data[..axis].iter().copied().chain(kept).chain(data[axis + 1..].iter().copied())
        };
        let index_keeps_axis = inputs[1].rank() == Some(data.len());
        let is_scalar_into_vector = data.len() == 1 && inputs[1].rank() == Some(0);
        if !is_scalar_into_vector {
            learn(&mut inputs[1], without_axis(index_keeps_axis))?;
        }
        learn(&mut outputs[0], without_axis(self.keepdims))
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        pick(builder, [inputs[0], inputs[1]], self.axis.unwrap_or(-1), self.mode)
    }
}

struct BatchTake;

impl Operator for BatchTake {
    composite!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let [rows @ .., _] = inputs[0] else { bail!("a is a scalar") };
        let fits = !rows.is_empty() && rows.iter().product::<usize>() == inputs[1].iter().product::<usize>();
        ensure!(fits, "indices {} must have one index for each row of {}", show(inputs[1]), show(inputs[0]));
        one_shape(inputs[1])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        ensure!(inputs[1] == DType::I32, "indices must be int32, not {}", inputs[1]);
        Ok(smallvec![inputs[0]])
    }

    fn default_input_dtype(&self, index: usize, _: DType) -> DType {
        if index == 0 { DType::F32 } else { DType::I32 }
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        pick(builder, [inputs[0], inputs[1]], -1, Mode::Clip)
    }
}

/// The shape of the slices that `indices` names in an array of `shape`.
fn slices_shape(shape: &[usize], indices: &[usize]) -> Result<Shape> {
    ensure!(indices.len() >= 2, "indices must have at least 2 axes, but is {}", show(indices));
    let rest = shape.get(indices[0]..);
    let rest = rest.ok_or_else(|| failure!("{} coordinates are too many for {}", indices[0], show(shape)))?;
    Ok(indices[1..].iter().chain(rest).copied().collect())
}

/// Moves the coordinates from the first axis of `indices` to the last.
fn coordinates_last(builder: &mut dyn Builder, indices: ValueId) -> Result<ValueId> {
    builder.transpose(indices, &Shape::from_iter((1..builder.rank(indices)?).chain([0])))
}

struct GatherNd;

impl Operator for GatherNd {
    composite!();
    dtype_of_input!(0);

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![slices_shape(inputs[0], inputs[1])?])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let indices = coordinates_last(builder, inputs[1])?;
        let gather = GatherSlices { batch_axes: 0, out_of_range: OutOfRange::FromEnd };
        Ok(smallvec![builder.emit(gather, &[inputs[0], indices])?])
    }
}

impl Operator for ScatterNd {
    composite!();
    dtype_of_input!(0);

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        require_shape("data", inputs[0], &slices_shape(&self.shape, inputs[1])?)?;
        one_shape(self.shape.iter())
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let zeros = builder.fill(0.0, &builder.expected_shape(0)?, builder.dtype(inputs[0])?)?;
        let indices = coordinates_last(builder, inputs[1])?;
        let scatter = ScatterSlices { combine: None, out_of_range: OutOfRange::FromEnd };
        Ok(smallvec![builder.emit(scatter, &[zeros, indices, inputs[0]])?])
    }
}

struct ReplaceRows;

impl Operator for ReplaceRows {
    composite!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let ([_, row @ ..], [count]) = (inputs[0], inputs[1]) else {
            bail!(
                "old_tensor {} must have rows, and index_vector {} one axis",
                show(inputs[0]),
                show(inputs[1])
            )
        };
        require_shape("new_tensor", inputs[2], &[count].into_iter().chain(row).copied().collect::<Shape>())?;
        one_shape(inputs[0])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(&[inputs[0], inputs[2]])?])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let rows = builder.insert_axis(inputs[1], 1)?;
        let scatter = ScatterSlices { combine: None, out_of_range: OutOfRange::Refuse };
        Ok(smallvec![builder.emit(scatter, &[inputs[0], rows, inputs[2]])?])
    }
}

struct ReplaceInRows;

impl Operator for ReplaceInRows {
    composite!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let &[rows, _] = inputs[0] else { bail!("lhs must be a matrix, but is {}", show(inputs[0])) };
        require_shape("mhs", inputs[1], &[rows])?;
        require_shape("rhs", inputs[2], &[rows])?;
        one_shape(inputs[0])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(&inputs[..2])?])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (values, columns) = (builder.insert_axis(inputs[1], 1)?, builder.insert_axis(inputs[2], 1)?);
        let scatter = ScatterElements { axis: 1, combine: None, out_of_range: OutOfRange::Refuse };
        Ok(smallvec![builder.emit(scatter, &[inputs[0], columns, values])?])
    }
}
