//! Adding a border to an array.

use std::iter::zip;

use bytemuck::Pod;

use crate::cuda::{Fields, fields};
use crate::ops::gpu::MOST_AXES;
use crate::ops::prelude::*;
use crate::ops::rules::with_channels_last;
use crate::ops::tasks::in_chunks;

/// In the order of the GPU kernel's enum.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Border {
    /// The one element of a second input.
    Constant,
    Edge,
    /// A mirror image about the edge, which is not itself repeated.
    Reflect,
    Wrap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pad {
    /// What is added before and after each axis.
    pub widths: SmallVec<[[usize; 2]; 4]>,
    pub border: Border,
}

impl Pad {
    /// What `position` of the output's `axis` shows of the data's `extent`, unless that is the constant.
    #[inline]
    fn source(&self, axis: usize, position: usize, extent: usize) -> Option<usize> {
        let (at, extent) =
            (position.cast_signed() - self.widths[axis][0].cast_signed(), extent.cast_signed());
        let source = match self.border {
            _ if (0..extent).contains(&at) => at,
            Border::Constant => return None,
            Border::Edge => at.clamp(0, extent - 1),
            Border::Reflect => extent - 1 - (at.rem_euclid((2 * extent - 2).max(1)) - (extent - 1)).abs(),
            Border::Wrap => at.rem_euclid(extent),
        };
        Some(source.cast_unsigned())
    }

    /// Works line by line along `last`, the last axis that has a border.
    fn copy<T: Pod + Send + Sync>(
        &self,
        cpu: &Cpu,
        inputs: &[View<'_>],
        last: usize,
        output: &mut ViewMut<'_>,
    ) {
        let (data, shape, padded) = (inputs[0].values::<T>(), inputs[0].shape, output.shape);
        let constant = inputs.get(1).map_or(T::zeroed(), |constant| constant.values()[0]);
        let (Along { len, inner, .. }, before) = (Along::axis(shape, last), self.widths[last][0]);
        let source_line = |mut line: usize| {
            let (mut source, mut stride) = (0, 1);
            for axis in (0..last).rev() {
                source += stride * self.source(axis, line % padded[axis], shape[axis])?;
                (line, stride) = (line / padded[axis], stride * shape[axis]);
            }
            Some(row(data, source, len * inner))
        };
        let line_len = padded[last] * inner;
        in_chunks(cpu, output.values::<T>(), line_len, line_len, &|first, lines| {
            for (number, line) in zip(first.., lines.chunks_exact_mut(line_len)) {
                let Some(values) = source_line(number) else {
                    line.fill(constant);
                    continue;
                };
                line[before * inner..][..values.len()].copy_from_slice(values);
                for position in (0..before).chain(before + len..padded[last]) {
                    match self.source(last, position, len) {
                        Some(from) => {
                            row_mut(line, position, inner).copy_from_slice(row(values, from, inner))
                        }
                        None => row_mut(line, position, inner).fill(constant),
                    }
                }
            }
        });
    }
}

impl Operator for Pad {
    differentiable!();
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let is_single =
            inputs.get(1).and_then(|constant| product(constant.extents()?)).is_none_or(|count| count == 1);
        ensure!(is_single, "the border's value must be one element, but is {}", inputs[1]);
        let (data, mut padded) = (&mut inputs[0], Extents::new());
        data.constrain("the data", self.widths.iter().map(|_| None))?;
        for (axis, &[before, after]) in self.widths.iter().enumerate() {
            let (extent, added) = (data.extent(axis), before.saturating_add(after));
            let has_source = self.border == Border::Constant || added == 0 || extent != Some(0);
            ensure!(has_source, "axis {axis} is empty, so it has nothing to make a border of");
            padded.push(extent.map(|extent| extent.saturating_add(added)));
        }
        learn(&mut outputs[0], padded)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        match self.widths.iter().rposition(|&widths| widths != [0, 0]) {
            Some(last) => {
                with_bits!(inputs[0].dtype, T => self.copy::<T>(context.cpu, inputs, last, &mut outputs[0]))
            }
            None => outputs[0].copy_from(inputs[0]),
        }
        Ok(())
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { widths: with_channels_last(&self.widths, rank)?, border: self.border }, 1)
    }
}

impl GpuKernel for Pad {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output) = (inputs[0], outputs[0]);
        // From the innermost on, with neighbours that have no border merged: the extent, the padded one, and what comes before.
        let mut axes = vec![[1, 1, 0]];
        for ((&extent, &padded), &[before, _]) in zip(zip(data.shape, output.shape), &self.widths).rev() {
            match axes.last_mut() {
                Some(last) if last[0] == last[1] && extent == padded => {
                    *last = [last[0] * extent, last[0] * extent, 0]
                }
                _ => axes.push([extent, padded, before]),
            }
        }
        let unit = output.unit([axes[0][0]]);
        axes[0] = axes[0].map(|len| len / unit);
        let each =
            axes.iter().map(|&[extent, padded, before]| fields![Fields::divisor(padded), before, extent]);
        let borders = fields![self.border as usize, axes.len(), Fields::array(MOST_AXES, 5, each)?];
        let (count, size) = (output.count() / unit, output.dtype.size());
        let arguments = arguments![output, data, count, unit * size, borders, inputs.get(1).copied(), size];
        work.each_item(Source::Movement, c"pad", count, arguments);
        Some(())
    }
}
