//! The gathers and scatters on a GPU.

use std::iter::zip;

use super::indices::OutOfRange;
use super::{Gather, GatherElements, GatherSlices, ScatterElements, ScatterSlices};
use crate::cuda::{Argument, Fields, fields};
use crate::ops::gpu::MOST_AXES;
use crate::ops::prelude::*;
use crate::ops::strided::{Axes, Axis, Strided};

/// How each place among the indices finds its row of the data.
struct Lookup {
    rule: OutOfRange,
    /// The row that a place names with indices of 0, and where its indices start.
    first_rows: Strided,
    first_indices: Strided,
    /// Those along which its indices step, in rows.
    axes: Axes,
}

fn counting(extent: usize, stride: usize) -> Axis {
    Axis { extent, stride: stride.cast_signed() }
}

impl Lookup {
    /// See `OutOfRange::element_positions`.
    fn of_elements(rule: OutOfRange, data: Operand<'_>, axis: i32, indices: Operand<'_>) -> Option<Self> {
        let (axes, axis) = (Axis::all_of(data.shape), resolve_axis(axis, data.shape.len()).ok()?);
        let across = zip(&axes, indices.shape)
            .enumerate()
            .map(|(at, (own, &extent))| Axis { extent, stride: if at == axis { 0 } else { own.stride } });
        let first_indices = Strided::new(0, [counting(indices.count(), 1)]);
        Some(Self { rule, first_rows: Strided::new(0, across), first_indices, axes: smallvec![axes[axis]] })
    }

    /// See `OutOfRange::slice_positions`.
    fn of_slices(
        rule: OutOfRange,
        data: Operand<'_>,
        batch_axes: usize,
        indices: Operand<'_>,
    ) -> Option<Self> {
        let (depth, batch) = (*indices.shape.last()?, data.shape[..batch_axes].iter().product());
        let (named, places) = (&data.shape[batch_axes..][..depth], indices.count() / depth);
        let first_rows =
            Strided::new(0, [counting(batch, named.iter().product()), counting(places / batch, 0)]);
        let first_indices = Strided::new(0, [counting(places, depth)]);
        Some(Self { rule, first_rows, first_indices, axes: Axis::all_of(named) })
    }

    fn places(&self) -> usize {
        self.first_rows.axes.iter().map(|axis| axis.extent).product()
    }

    /// `arguments`, and then the five by which a kernel finds rows.
    fn after(&self, mut arguments: Vec<Argument>, indices: Operand<'_>) -> Option<Vec<Argument>> {
        let axes =
            Fields::array(MOST_AXES, 2, self.axes.iter().map(|axis| fields![axis.extent, axis.stride]))?;
        let lookup = fields![self.rule as usize, indices.dtype as usize, self.axes.len(), axes];
        let faults = match self.rule {
            OutOfRange::Clip | OutOfRange::Wrap => Argument::Struct(vec![0; 2]),
            OutOfRange::Refuse | OutOfRange::FromEnd => Argument::Faults,
        };
        let [rows, starts] = [&self.first_rows, &self.first_indices].map(Work::walk);
        arguments.extend(arguments![indices, lookup, rows?, starts?, faults]);
        Some(arguments)
    }

    /// The arguments that both `gather` and `scatter` start with, for rows of `width`, and the count of units.
    fn rows(output: Operand<'_>, data: Operand<'_>, width: usize) -> (Vec<Argument>, usize) {
        let unit = output.unit([width]);
        let count = output.count() / unit;
        (arguments![output, data, count, Fields::divisor(width / unit), unit * output.dtype.size()], count)
    }

    fn gather(&self, work: &mut Work, inputs: &[Operand<'_>], output: Operand<'_>) -> Option<()> {
        let (arguments, count) = Self::rows(output, inputs[0], output.count() / self.places());
        work.each_item(Source::Indexing, c"gather", count, self.after(arguments, inputs[1])?);
        Some(())
    }

    fn scatter(&self, work: &mut Work, inputs: &[Operand<'_>], output: Operand<'_>) -> Option<()> {
        let (places, width) = (self.places(), inputs[2].count() / self.places());
        let shape = [output.count() / width];
        let claims = work.scratch(&shape, DType::U32);
        work.fill(claims, 0.0);
        work.each_item(
            Source::Indexing,
            c"claim",
            places,
            self.after(arguments![claims, places], inputs[1])?,
        );
        let (mut arguments, count) = Self::rows(output, inputs[0], width);
        arguments.extend(arguments![inputs[2], claims]);
        work.each_item(Source::Indexing, c"scatter", count, arguments);
        Some(())
    }
}

impl GpuKernel for Gather {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let Along { outer, len, .. } = Along::axis_or_flat(inputs[0].shape, Some(self.axis)).ok()?;
        let lookup = Lookup {
            rule: self.out_of_range,
            first_rows: Strided::new(0, [counting(outer, len), counting(inputs[1].count(), 0)]),
            first_indices: Strided::new(0, [counting(outer, 0), counting(inputs[1].count(), 1)]),
            axes: smallvec![counting(len, 1)],
        };
        lookup.gather(work, inputs, outputs[0])
    }
}

impl GpuKernel for GatherElements {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        Lookup::of_elements(self.out_of_range, inputs[0], self.axis, inputs[1])?
            .gather(work, inputs, outputs[0])
    }
}

impl GpuKernel for GatherSlices {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let lookup = Lookup::of_slices(self.out_of_range, inputs[0], self.batch_axes, inputs[1])?;
        lookup.gather(work, inputs, outputs[0])
    }
}

impl GpuKernel for ScatterElements {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        Lookup::of_elements(self.out_of_range, inputs[0], self.axis, inputs[1])?
            .scatter(work, inputs, outputs[0])
    }
}

impl GpuKernel for ScatterSlices {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        Lookup::of_slices(self.out_of_range, inputs[0], 0, inputs[1])?.scatter(work, inputs, outputs[0])
    }
}
