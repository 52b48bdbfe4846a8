//! Reading and writing the elements that an array of indices names.
//!
//! Indices may have any dtype, and lose their fractions.

use smallvec::smallvec;

use crate::Result;
use crate::cpu::Cpu;
use crate::memory::Block;
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{Along, Extents, learn, one_shape, require_shape};
use crate::ops::tasks::in_chunks;
use crate::ops::{Context, DTypes, Operator, Shapes, common_dtype};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, View, ViewMut, resolve_axis, show};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("take", "Takes the slices at the given indices of an axis.")
        .inputs(&["a", "indices"])
        .plain::<Take>();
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
    pub(crate) enum OutOfRange { Clip = "clip", Raise = "raise", Wrap = "wrap" }
}

impl OutOfRange {
    pub(crate) fn resolve(self, index: i64, len: usize) -> Result<usize> {
        Ok(match usize::try_from(index) {
            Ok(index) if index < len => index,
            _ if self == Self::Raise || len == 0 => {
                bail!("the index {index} is out of range for the extent {len}")
            }
            _ if self == Self::Wrap => index.rem_euclid(len as i64) as usize,
            inside => inside.map_or(0, |_| len - 1),
        })
    }
}

/// What `resolve` makes of each index and its place among them.
pub(super) fn positions(
    indices: View<'_>,
    resolve: impl Fn(usize, i64) -> Result<usize>,
) -> Result<Block<usize>> {
    let mut positions = Block::for_overwrite(indices.count())?;
    for (place, (slot, &index)) in positions.iter_mut().zip(&*indices.to::<i64>()?).enumerate() {
        *slot = resolve(place, index)?;
    }
    Ok(positions)
}

/// Fills `output` with the `rows` of each of `groups` equal parts of `data`.
pub(super) fn gather_rows(
    cpu: &Cpu,
    data: View<'_>,
    groups: usize,
    rows: &[usize],
    output: &mut ViewMut<'_>,
) {
    let Some(width) = output.count().checked_div(groups * rows.len()) else { return };
    let group_len = data.count() / groups;
    with_bits!(data.dtype, T => in_chunks(cpu, output.values::<T>(), width, width + 2, &|first, chunk| {
        let (mut group, mut next) = (&data.values::<T>()[first / rows.len() * group_len..], first % rows.len());
        with_short_len!(width => for run in chunk.chunks_exact_mut(width) {
            run.copy_from_slice(&group[rows[next] * width..][..width]);
            next += 1;
            if next == rows.len() {
                (group, next) = (&group[group_len..], 0);
            }
        }, 1);
    }));
}

/// Stores the rows of `data` at `rows` of `output`. Of two for one place, the later stays.
fn scatter_rows(data: View<'_>, rows: &[usize], output: &mut ViewMut<'_>) {
    if !data.bytes.is_empty() {
        let width = data.bytes.len() / rows.len();
        for (&row, run) in rows.iter().zip(data.bytes.chunks_exact(width)) {
            output.bytes[row * width..][..width].copy_from_slice(run);
        }
    }
}

attributes! {
    pub(crate) struct Take { axis: i32 = "0", mode: OutOfRange = "clip" }

    struct Pick { axis: Option<i32> = "-1", keepdims: bool = "false", mode: OutOfRange = "clip" }

    struct ScatterNd { shape: Dims<usize> }
}

impl Operator for Take {
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (Some(data), Some(indices)) = (inputs[0].extents(), inputs[1].extents()) else { return Ok(()) };
        let axis = resolve_axis(self.axis, data.len())?;
        learn(&mut outputs[0], data[..axis].iter().chain(indices).chain(&data[axis + 1..]).copied())
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let along = Along::axis_or_flat(inputs[0].shape, Some(self.axis))?;
        let rows = positions(inputs[1], |_, index| self.mode.resolve(index, along.len))?;
        gather_rows(context.cpu, inputs[0], along.outer, &rows, &mut outputs[0]);
        Ok(())
    }
}

impl Operator for Pick {
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        ensure!(self.mode != OutOfRange::Raise, "mode is 'raise', not one of clip, wrap");
        let axis = self.axis.ok_or_else(|| failure!("axis is 'None', but an axis is required"))?;
        let Some(data) = inputs[0].extents().map(Extents::from_slice) else { return Ok(()) };
        let axis = resolve_axis(axis, data.len())?;
        let without_axis = |keeps_axis: bool| {
            let kept = (keeps_axis || data.len() == 1).then_some(Some(1));
            data[..axis].iter().copied().chain(kept).chain(data[axis + 1..].iter().copied())
        };
        let index_keeps_axis = inputs[1].rank() == Some(data.len());
        learn(&mut inputs[1], without_axis(index_keeps_axis))?;
        learn(&mut outputs[0], without_axis(self.keepdims))
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let along = Along::axis_or_flat(inputs[0].shape, self.axis)?;
        let picked = positions(inputs[1], |line, index| {
            Ok(along.position(line, self.mode.resolve(index, along.len)?))
        })?;
        gather_rows(context.cpu, inputs[0], 1, &picked, &mut outputs[0]);
        Ok(())
    }
}

struct BatchTake;

impl Operator for BatchTake {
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

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        Pick { axis: Some(-1), keepdims: false, mode: OutOfRange::Clip }.run(context, inputs, outputs)
    }
}

/// The shape of the slices that `indices` names in an array of `shape`.
fn slices_shape(shape: &[usize], indices: &[usize]) -> Result<Shape> {
    ensure!(indices.len() >= 2, "indices must have at least 2 axes, but is {}", show(indices));
    let rest = shape.get(indices[0]..);
    let rest = rest.ok_or_else(|| failure!("{} coordinates are too many for {}", indices[0], show(shape)))?;
    Ok(indices[1..].iter().chain(rest).copied().collect())
}

/// Numbers the slices that `indices` names in an array of `shape`. A negative coordinate counts from the end.
fn slice_positions(shape: &[usize], indices: View<'_>) -> Result<Block<usize>> {
    let mut positions = Block::zeroed(indices.shape[1..].iter().product())?;
    for (coordinates, &extent) in indices.to::<i64>()?.chunks(positions.len().max(1)).zip(shape) {
        for (position, &index) in positions.iter_mut().zip(coordinates) {
            let from_start =
                if (-(extent as i64)..0).contains(&index) { index + extent as i64 } else { index };
            *position = *position * extent + OutOfRange::Raise.resolve(from_start, extent)?;
        }
    }
    Ok(positions)
}

struct GatherNd;

impl Operator for GatherNd {
    dtype_of_input!(0);

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![slices_shape(inputs[0], inputs[1])?])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        gather_rows(
            context.cpu,
            inputs[0],
            1,
            &slice_positions(inputs[0].shape, inputs[1])?,
            &mut outputs[0],
        );
        Ok(())
    }
}

impl Operator for ScatterNd {
    dtype_of_input!(0);

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        require_shape("data", inputs[0], &slices_shape(&self.shape, inputs[1])?)?;
        one_shape(self.shape.iter())
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].fill(0.0);
        scatter_rows(inputs[0], &slice_positions(&self.shape, inputs[1])?, &mut outputs[0]);
        Ok(())
    }
}

struct ReplaceRows;

impl Operator for ReplaceRows {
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

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let rows = positions(inputs[1], |_, index| OutOfRange::Raise.resolve(index, inputs[0].shape[0]))?;
        outputs[0].copy_from(inputs[0]);
        scatter_rows(inputs[2], &rows, &mut outputs[0]);
        Ok(())
    }
}

struct ReplaceInRows;

impl Operator for ReplaceInRows {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let &[rows, _] = inputs[0] else { bail!("lhs must be a matrix, but is {}", show(inputs[0])) };
        require_shape("mhs", inputs[1], &[rows])?;
        require_shape("rhs", inputs[2], &[rows])?;
        one_shape(inputs[0])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(&inputs[..2])?])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let columns = inputs[0].shape[1];
        let places =
            positions(
                inputs[2],
                |row, index| Ok(row * columns + OutOfRange::Raise.resolve(index, columns)?),
            )?;
        outputs[0].copy_from(inputs[0]);
        scatter_rows(inputs[1], &places, &mut outputs[0]);
        Ok(())
    }
}
