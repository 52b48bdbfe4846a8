//! Joining arrays along an axis.

use bytemuck::Pod;

use crate::ops::prelude::*;
use crate::ops::tasks::in_chunks;

/// With fewer rows than this, threads share each row rather than the rows.
const MANY_ROWS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Concat {
    pub axis: i32,
}

impl Concat {
    /// Up to `most_unknown` parts of unknown length share equally what the others leave of the whole.
    pub(crate) fn refine_parts(
        &self,
        parts: &mut [PartialShape],
        whole: &mut PartialShape,
        most_unknown: usize,
    ) -> Result<()> {
        let Some(axis) = align(parts, whole, self.axis)? else { return Ok(()) };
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
    differentiable!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.refine_parts(inputs, &mut outputs[0], 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let rows = Along::axis_or_flat(outputs[0].shape, Some(self.axis))?.outer;
        with_bits!(outputs[0].dtype, T => join_rows::<T>(context.cpu, inputs, rows, outputs[0].values()));
        Ok(())
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { axis: Twin::axis(self.axis, rank)? as i32 }, Twin::ALL)
    }
}

impl GpuKernel for Concat {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.join(outputs[0], inputs, Along::axis_or_flat(outputs[0].shape, Some(self.axis)).ok()?.outer)
    }
}

/// Says that `parts` and `whole` agree in all axes but `axis`. Gives its position, if any rank is known.
pub(crate) fn align(
    parts: &mut [PartialShape],
    whole: &mut PartialShape,
    axis: i32,
) -> Result<Option<usize>> {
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
pub(crate) fn learn_extent(shape: &mut PartialShape, axis: usize, extent: Extent) -> Result<()> {
    learn(shape, (0..shape.rank().unwrap_or_default()).map(|index| extent.filter(|_| index == axis)))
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
