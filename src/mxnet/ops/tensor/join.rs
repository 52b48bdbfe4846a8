//! Joining arrays along an axis, and splitting them again.

use bytemuck::Pod;

use crate::Result;
use crate::cpu::Cpu;
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{Along, Extent, Extents, learn, product};
use crate::ops::strided::Strided;
use crate::ops::tasks::in_chunks;
use crate::ops::{Context, GpuKernel, Operand, Operator, Work};
use crate::tensor::{PartialShape, ShapeMode, View, ViewMut, resolve_axis, show};

/// With fewer rows than this, threads share each row rather than the rows.
const MANY_ROWS: usize = 8;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Concat", "Joins arrays along an axis that they have.")
        .aliases(&["_sparse_concat", "concat"])
        .inputs(&["data[]"])
        .plain::<Concat>();
    registry
        .declare("_rnn_param_concat", "Joins a recurrent layer's weights into its one vector of parameters.")
        .inputs(&["data[]"])
        .build(|concat| Ok(ConcatWeights(concat)));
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
    pub(crate) struct Concat { num_args: usize, dim: i32 = "1" }

    struct Stack { axis: i32 = "0", num_args: usize }

    pub(crate) struct SliceChannel { num_outputs: usize, axis: i32 = "1", squeeze_axis: bool = "false" }

    struct Split { indices: Dims<usize>, axis: i32 = "1", squeeze_axis: bool = "false", sections: usize = "0" }
}

/// Says that `parts` and `whole` agree in all axes but `axis`. Gives its position, if any rank is known.
fn align(parts: &mut [PartialShape], whole: &mut PartialShape, axis: i32) -> Result<Option<usize>> {
    let Some(rank) = parts.iter().chain([&*whole]).find_map(PartialShape::rank) else { return Ok(None) };
    let axis = resolve_axis(axis, rank)?;
    let mut common = PartialShape::default();
    for shape in parts.iter().chain([&*whole]) {
        if let Some(extents) = shape.extents() {
            learn(
                &mut common,
                extents.iter().enumerate().map(|(index, extent)| extent.filter(|_| index != axis)),
            )?;
        }
    }
    parts.iter_mut().chain([whole]).try_for_each(|shape| shape.merge(&common))?;
    Ok(Some(axis))
}

/// Adds one extent to a shape whose rank is known.
fn learn_extent(shape: &mut PartialShape, axis: usize, extent: Extent) -> Result<()> {
    learn(shape, (0..shape.rank().unwrap_or_default()).map(|index| extent.filter(|_| index == axis)))
}

impl Concat {
    /// Up to `most_unknown` parts of unknown length share equally what the others leave of the whole.
    fn refine_parts(
        &self,
        parts: &mut [PartialShape],
        whole: &mut PartialShape,
        most_unknown: usize,
    ) -> Result<()> {
        let Some(axis) = align(parts, whole, self.dim)? else { return Ok(()) };
        let known_len = parts.iter().filter_map(|part| part.extent(axis)).fold(0, usize::saturating_add);
        let unknown = parts.iter().filter(|part| part.extent(axis).is_none()).count();
        if unknown == 0 {
            return learn_extent(whole, axis, Some(known_len));
        }
        let Some(len) = whole.extent(axis).filter(|_| unknown <= most_unknown) else { return Ok(()) };
        ensure!(known_len <= len, "parts that are {known_len} long do not fit in {len}");
        let mut unknown_parts = parts.iter_mut().filter(|part| part.extent(axis).is_none());
        unknown_parts.try_for_each(|part| learn_extent(part, axis, Some((len - known_len) / unknown)))
    }
}

impl Operator for Concat {
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.refine_parts(inputs, &mut outputs[0], 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        join(context.cpu, inputs, self.dim, &mut outputs[0])
    }
}

impl GpuKernel for Concat {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        join_on_gpu(work, inputs, self.dim, outputs[0])
    }
}

/// The input weights of a layer's two directions are equally large, so both can be inferred.
struct ConcatWeights(Concat);

impl Operator for ConcatWeights {
    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.0.refine_parts(inputs, &mut outputs[0], 2)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        self.0.run(context, inputs, outputs)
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
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        refine_stacked(inputs, &mut outputs[0], self.axis)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        join(context.cpu, inputs, self.axis, &mut outputs[0])
    }
}

impl GpuKernel for Stack {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        join_on_gpu(work, inputs, self.axis, outputs[0])
    }
}

fn join(cpu: &Cpu, parts: &[View<'_>], axis: i32, whole: &mut ViewMut<'_>) -> Result<()> {
    let rows = Along::axis_or_flat(whole.shape, Some(axis))?.outer;
    with_bits!(whole.dtype, T => join_rows::<T>(cpu, parts, rows, whole.values()));
    Ok(())
}

/// Makes each row of `whole` from the same row of all `parts`.
fn join_rows<T: Pod + Send + Sync>(cpu: &Cpu, parts: &[View<'_>], rows: usize, mut whole: &mut [T]) {
    let parts = || parts.iter().map(View::values::<T>).filter(|part| !part.is_empty());
    if rows < MANY_ROWS {
        for run in (0..rows)
            .flat_map(|row| parts().map(move |part| &part[row * (part.len() / rows)..][..part.len() / rows]))
        {
            let (target, rest) = whole.split_at_mut(run.len());
            in_chunks(cpu, target, 1, 1, &|first, chunk| chunk.copy_from_slice(&run[first..][..chunk.len()]));
            whole = rest;
        }
        return;
    }
    let row_len = whole.len() / rows;
    in_chunks(cpu, whole, row_len, row_len, &|first, chunk| {
        let mut left = 0;
        for part in parts() {
            let width = part.len() / rows;
            with_short_len!(width => {
                for (row, run) in chunk.chunks_exact_mut(row_len).zip(part[first * width..].chunks_exact(width)) {
                    row[left..][..width].copy_from_slice(run);
                }
            });
            left += width;
        }
    });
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
    on_gpu!();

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

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        split(context.cpu, inputs[0], self.axis, outputs)
    }

    fn output_count(&self) -> usize {
        self.num_outputs
    }

    fn output_name(&self, index: usize) -> String {
        format!("output{index}")
    }
}

impl GpuKernel for SliceChannel {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        split_on_gpu(work, inputs[0], self.axis, outputs)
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
    on_gpu!();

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

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        split(context.cpu, inputs[0], self.axis, outputs)
    }

    fn output_count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }
}

impl GpuKernel for Split {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        split_on_gpu(work, inputs[0], self.axis, outputs)
    }
}

fn split(cpu: &Cpu, whole: View<'_>, axis: i32, parts: &mut [ViewMut<'_>]) -> Result<()> {
    let Along { outer, len, inner } = Along::axis_or_flat(whole.shape, Some(axis))?;
    let mut left = 0;
    for part in parts {
        let right = left + part.count() / outer;
        Strided::window(&[outer, len * inner], 1, left..right).copy(cpu, whole, part);
        left = right;
    }
    Ok(())
}

/// Where each of `parts` lies in `whole`.
fn places<'a>(whole: Operand<'_>, axis: i32, parts: &[Operand<'a>]) -> Option<Vec<(Operand<'a>, Strided)>> {
    let Along { outer, len, inner } = Along::axis_or_flat(whole.shape, Some(axis)).ok()?;
    let mut right = 0;
    let place = |&part: &Operand<'a>| {
        let left = right;
        right += part.count() / outer;
        (part, Strided::window(&[outer, len * inner], 1, left..right))
    };
    Some(parts.iter().map(place).collect())
}

fn join_on_gpu(work: &mut Work, parts: &[Operand<'_>], axis: i32, whole: Operand<'_>) -> Option<()> {
    places(whole, axis, parts)?.into_iter().try_for_each(|(part, place)| work.scatter(whole, &place, part))
}

fn split_on_gpu(work: &mut Work, whole: Operand<'_>, axis: i32, parts: &[Operand<'_>]) -> Option<()> {
    places(whole, axis, parts)?.into_iter().try_for_each(|(part, place)| work.gather(part, whole, &place))
}
