//! Copies through strides, in the widest units that their alignment allows.

use std::iter::zip;

use super::{Operand, Work};
use crate::cuda::{Argument, Fields, Launch, Real, Source, arguments, fields};
use crate::ops::strided::{Axes, Axis, Strided};

/// `Walk::MOST_AXES` of the kernels.
pub(crate) const MOST_AXES: usize = 8;
/// The side of a tile of the kernel `transpose`.
const TILE: usize = 32;
/// Thinner matrices would leave most of a tile empty, and their plain copy touches few cache lines anyway.
const THINNEST: usize = 8;
/// `Parts::MOST` of the kernels.
const MOST_PARTS: usize = 8;

impl Operand<'_> {
    /// How many elements move as one unit of up to 16 bytes, if each of `lens` must consist of whole units.
    pub(crate) fn unit(&self, lens: impl IntoIterator<Item = usize>) -> usize {
        1 << lens.into_iter().fold(self.lanes(), |bits, len| bits | len).trailing_zeros()
    }
}

impl Work {
    /// The kernels' `Walk`, unless the layout has too many axes.
    pub(crate) fn walk(layout: &Strided) -> Option<Argument> {
        let axes = || layout.axes.iter().rev().filter(|axis| axis.extent != 1);
        let each = axes().map(|axis| fields![Fields::divisor(axis.extent), axis.stride]);
        Some(fields![layout.offset, axes().count(), Fields::array(MOST_AXES, 4, each)?].into())
    }

    /// Fills `output` with the elements of `input` that `layout` names.
    pub(crate) fn gather(&mut self, output: Operand<'_>, input: Operand<'_>, layout: &Strided) -> Option<()> {
        self.copy([output, input], [in_order(layout), layout.clone()])
    }

    /// Writes all of `input` to the elements of `output` that `layout` names.
    pub(crate) fn scatter(
        &mut self,
        output: Operand<'_>,
        layout: &Strided,
        input: Operand<'_>,
    ) -> Option<()> {
        self.copy([output, input], [layout.clone(), in_order(layout)])
    }

    /// The two layouts have the same extents.
    fn copy(&mut self, [output, input]: [Operand<'_>; 2], mut layouts: [Strided; 2]) -> Option<()> {
        let count: usize = layouts[0].axes.iter().map(|axis| axis.extent).product();
        if count == 0 {
            return Some(());
        }
        let (last, mut unit) = (layouts[0].axes.len() - 1, 1);
        let contiguous = layouts
            .each_ref()
            .map(|layout| layout.axes.iter().position(|axis| axis.stride == 1 && axis.extent >= THINNEST));
        if let [Some(down), Some(across)] = contiguous
            && down != across
        {
            return self.transpose([output, input], &layouts, [down, across]);
        }
        if layouts.iter().all(|layout| layout.columns().stride == 1) {
            let steps = layouts.iter().flat_map(|layout| {
                layout.axes[..last]
                    .iter()
                    .map(|axis| axis.stride)
                    .chain([layout.offset])
                    .map(isize::unsigned_abs)
            });
            unit = output.unit(steps.chain([layouts[0].columns().extent]));
            for Strided { offset, axes } in &mut layouts {
                *offset /= unit.cast_signed();
                axes[..last].iter_mut().for_each(|axis| axis.stride /= unit.cast_signed());
                axes[last].extent /= unit;
            }
        }
        let [to, from] = layouts.map(|layout| Self::walk(&Strided::new(layout.offset, layout.axes)));
        let arguments = arguments![output, to?, input, from?, count / unit, unit * output.dtype.size()];
        self.each_item(Source::Movement, c"copy", count / unit, arguments);
        Some(())
    }

    /// The output is contiguous along the axis `down`, and the input along `across`.
    fn transpose(
        &mut self,
        [output, input]: [Operand<'_>; 2],
        layouts @ [to, from]: &[Strided; 2],
        [down, across]: [usize; 2],
    ) -> Option<()> {
        let others = |layout: &Strided| -> Axes {
            zip(0.., &layout.axes)
                .filter(|&(at, _)| at != down && at != across)
                .map(|(_, &axis)| axis)
                .collect()
        };
        let [to_matrix, from_matrix] =
            layouts.each_ref().map(|layout| Self::walk(&Strided::new(layout.offset, others(layout))));
        let [rows, columns] = [down, across].map(|at| to.axes[at].extent);
        let [tiles_down, tiles_across] = [rows, columns].map(|extent| extent.div_ceil(TILE));
        let matrices = fields![
            rows,
            columns,
            from.axes[down].stride,
            to.axes[across].stride,
            Fields::divisor(tiles_across),
            Fields::divisor(tiles_down)
        ];
        self.launch(Launch {
            kernel: Source::Movement.kernel(Real::Float, c"transpose"),
            blocks: others(to).iter().map(|axis| axis.extent).product::<usize>() * tiles_down * tiles_across,
            arguments: arguments![output, to_matrix?, input, from_matrix?, matrices, output.dtype.size()],
        });
        Some(())
    }

    /// Makes each of the output's `rows` from the same row of all `parts`.
    pub(crate) fn join(&mut self, output: Operand<'_>, parts: &[Operand<'_>], rows: usize) -> Option<()> {
        let unit = output.unit(parts.iter().map(|part| part.count() / rows));
        let width_of = |part: &Operand<'_>| part.count() / rows / unit;
        let mut left = 0;
        for parts in parts.chunks(MOST_PARTS) {
            let width: usize = parts.iter().map(width_of).sum();
            let widths = Fields::array(MOST_PARTS, 1, parts.iter().map(|part| width_of(part).into()))?;
            let placing = fields![Fields::divisor(width), left, width_of(&output), widths];
            let mut arguments = arguments![output, rows * width, unit * output.dtype.size(), placing];
            arguments.extend((0..MOST_PARTS).map(|at| Argument::from(parts.get(at).copied())));
            self.each_item(Source::Movement, c"join", rows * width, arguments);
            left += width;
        }
        Some(())
    }
}

/// A row-major array with the axes of `layout`, which are not merged.
fn in_order(layout: &Strided) -> Strided {
    Strided { offset: 0, axes: Axis::all_of(&Vec::from_iter(layout.axes.iter().map(|axis| axis.extent))) }
}
