//! Joining arrays along an axis, and splitting them again.

use crate::mxnet::prelude::*;
use crate::ops::tensor::{Concat, align, learn_extent};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Concat", "Joins arrays along an axis that they have.")
        .aliases(&["_sparse_concat", "concat"])
        .inputs(&["data[]"])
        .build(|Parts { dim, .. }| Ok(Concat { axis: dim }));
    registry
        .declare("_rnn_param_concat", "Joins a recurrent layer's weights into its one vector of parameters.")
        .inputs(&["data[]"])
        .build(|Parts { dim, .. }| Ok(ConcatWeights(Concat { axis: dim })));
    registry
        .declare("stack", "Joins arrays of one shape along a new axis.")
        .inputs(&["data[]"])
        .plain::<Stack>();
    registry
        .declare("SliceChannel", "Splits an array into equal parts along an axis.")
        .aliases(&["split"])
        .build(|split: SliceChannel| {
            ensure!(split.num_outputs > 0, "num_outputs must be at least 1, not 0");
            Ok(split)
        });
    registry.declare("_split_v2", "Splits an array along an axis, at indices or into sections.").build(
        |split: Split| {
            let is_valid =
                split.sections > 0 || (split.indices.first() == Some(&0) && split.indices.is_sorted());
            ensure!(is_valid, "indices {} must ascend from 0", show(&split.indices));
            Ok(split)
        },
    );
}

attributes! {
    struct Parts { num_args: usize, dim: i32 = "1" }

    struct Stack { axis: i32 = "0", num_args: usize }

    struct SliceChannel { num_outputs: usize, axis: i32 = "1", squeeze_axis: bool = "false" }

    struct Split { indices: Dims<usize>, axis: i32 = "1", squeeze_axis: bool = "false", sections: usize = "0" }
}

/// The input weights of a layer's two directions are equally large, so both can be inferred.
struct ConcatWeights(Concat);

impl Operator for ConcatWeights {
    composite!();
    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.0.refine_parts(inputs, &mut outputs[0], 2)
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(self.0, inputs)?])
    }
}

/// Says that `whole` is `parts`, which have one shape, stacked along `axis`.
fn refine_stacked(parts: &mut [PartialShape], whole: &mut PartialShape, axis: i32) -> Result<()> {
    if let Some(extents) = whole.extents() {
        let mut extents = Extents::from_slice(extents);
        extents.remove(resolve_axis(axis, extents.len())?);
        learn(&mut parts[0], extents)?;
    }
    PartialShape::unify(parts.iter_mut())?;
    let Some(extents) = parts[0].extents() else { return Ok(()) };
    let mut extents = Extents::from_slice(extents);
    extents.insert(resolve_axis(axis, extents.len() + 1)?, Some(parts.len()));
    learn(whole, extents)
}

impl Operator for Stack {
    composite!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        refine_stacked(inputs, &mut outputs[0], self.axis)
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let parts: ValueIds =
            inputs.iter().map(|&part| builder.insert_axis(part, self.axis)).collect::<Result<_>>()?;
        Ok(smallvec![builder.concat(&parts, self.axis)?])
    }
}

/// The shape rule of a split that drops the axis.
fn refine_unstacked(
    parts: &mut [PartialShape],
    whole: &mut PartialShape,
    axis: i32,
    mode: ShapeMode,
) -> Result<()> {
    if mode == ShapeMode::NumPy || whole.rank().is_some_and(|rank| rank > 1) {
        return refine_stacked(parts, whole, axis);
    }
    // Parts of the shape `(1)` may be the legacy mode's scalars, which say nothing about the rank.
    if whole.rank().is_none() {
        let are_arrays =
            parts.iter().filter_map(PartialShape::extents).any(|part| !matches!(part, [] | [None | Some(1)]));
        return if are_arrays { refine_stacked(parts, whole, axis) } else { Ok(()) };
    }
    resolve_axis(axis, 1)?;
    whole.require(&[parts.len()])?;
    parts.iter_mut().try_for_each(|part| part.require(&[1]))
}

impl Operator for SliceChannel {
    composite!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let (whole, count) = (&mut inputs[0], self.num_outputs);
        if self.squeeze_axis {
            return refine_unstacked(outputs, whole, self.axis, mode);
        }
        let Some(axis) = align(outputs, whole, self.axis)? else { return Ok(()) };
        if let Some(len) = whole.extent(axis) {
            ensure!(
                len.is_multiple_of(count),
                "axis {axis} has the extent {len}, which {count} parts do not divide"
            );
            learn_extent(&mut outputs[0], axis, Some(len / count))?;
        }
        PartialShape::unify(outputs.iter_mut())?;
        learn_extent(whole, axis, product(&[outputs[0].extent(axis), Some(count)]))
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        split(builder, inputs[0], self.axis, self.num_outputs, self.squeeze_axis)
    }

    fn output_count(&self) -> usize {
        self.num_outputs
    }

    fn output_name(&self, index: usize) -> String {
        format!("output{index}")
    }
}

impl Split {
    /// The length of a part of an axis of `len`. The first sections take what does not divide evenly.
    fn part_len(&self, part: usize, len: usize) -> Result<usize> {
        if let Some(even) = len.checked_div(self.sections) {
            return Ok(even + usize::from(part < len % self.sections));
        }
        let (begin, end) = (self.indices[part], self.indices.get(part + 1).copied().unwrap_or(len));
        end.checked_sub(begin).ok_or_else(|| failure!("the index {begin} is beyond the extent {len}"))
    }
}

impl Operator for Split {
    composite!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let whole = &mut inputs[0];
        if self.squeeze_axis {
            let are_single = self.sections > 0 || self.indices.iter().copied().eq(0..outputs.len());
            ensure!(
                are_single,
                "squeeze_axis needs parts of length 1, but indices is {}",
                show(&self.indices)
            );
            return refine_unstacked(outputs, whole, self.axis, mode);
        }
        let Some(axis) = align(outputs, whole, self.axis)? else { return Ok(()) };
        let Some(len) = whole.extent(axis) else { return Ok(()) };
        let mut parts = outputs.iter_mut().enumerate();
        parts.try_for_each(|(index, part)| learn_extent(part, axis, Some(self.part_len(index, len)?)))
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        split(builder, inputs[0], self.axis, self.output_count(), self.squeeze_axis)
    }

    fn output_count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }
}

/// Cuts `whole` into the operator's `count` outputs.
fn split(
    builder: &mut dyn Builder,
    whole: ValueId,
    axis: i32,
    count: usize,
    drops_axis: bool,
) -> Result<ValueIds> {
    let axis = resolve_axis(axis, builder.rank(whole)?)?;
    let shapes = (0..count).map(|index| builder.expected_shape(index)).collect::<Result<Vec<_>>>()?;
    let parts =
        builder.split(whole, axis, shapes.iter().map(|shape| if drops_axis { 1 } else { shape[axis] }))?;
    parts.iter().zip(&shapes).map(|(&part, shape)| builder.reshape(part, shape)).collect()
}
