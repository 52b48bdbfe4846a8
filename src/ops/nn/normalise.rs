//! Normalising by statistics of the data itself.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::cuda::Fields;
use crate::ops::prelude::*;

/// The inputs are data, perhaps a scale, and then perhaps a shift. [`Over`] says what those hold; their shapes do not matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalise {
    pub over: Over,
    pub by: Spread,
    /// It is added under the root.
    pub epsilon: f64,
}

/// Which values share their statistics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Over {
    /// Those along an axis. Each position there has its own parameters.
    Axis(i32),
    /// Likewise, those along an axis and all later ones.
    From(i32),
    /// A sample's channels, which come first, in so many groups. Each group or each channel has its own parameters.
    Groups(usize),
    /// Each channel of each sample. Each channel has its own parameters.
    Planes(Channels),
}

/// What the values are divided by. In the order of the GPU kernel's enum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    /// Their standard deviation, once their mean has been taken off.
    Deviation,
    RootMeanSquare,
    /// The root of the sum of their squares.
    Length,
}

/// One axis, or with `to_end` all from there on, which may be none.
pub(super) fn axes_at(axis: i32, to_end: bool, rank: usize) -> Result<Range<usize>> {
    if to_end && usize::try_from(axis) == Ok(rank) {
        return Ok(rank..rank);
    }
    let first = resolve_axis(axis, rank)?;
    Ok(first..if to_end { rank } else { first + 1 })
}

impl Over {
    pub(super) fn axes(self, rank: usize) -> Result<Range<usize>> {
        match self {
            Self::Axis(axis) => axes_at(axis, false, rank),
            Self::From(axis) => axes_at(axis, true, rank),
            _ if rank < 2 => bail!("data must have at least 2 axes, but has {rank}"),
            Self::Groups(_) => Ok(1..rank),
            Self::Planes(Channels::First) => Ok(2..rank),
            Self::Planes(Channels::Last) => Ok(1..rank - 1),
        }
    }

    /// The elements before, among and after those that share their statistics.
    pub(super) fn lines(self, shape: &[usize]) -> Result<[usize; 3]> {
        let [outer, len, inner] = split(shape, self.axes(shape.len())?);
        let groups = if let Self::Groups(groups) = self { groups } else { 1 };
        Ok([outer * groups, len / groups, inner])
    }

    /// How many neighbours in a line of `len` share one of `count` parameters.
    fn run(self, len: usize, count: usize) -> usize {
        match self {
            Self::Axis(_) | Self::From(_) => 1,
            Self::Groups(groups) => len / (count / groups).max(1),
            Self::Planes(_) => len,
        }
    }
}

impl Normalise {
    /// What is taken off the values, and what they are then multiplied by.
    #[inline(always)]
    pub(super) fn statistics<T: Real>(&self, values: &[T]) -> [T; 2] {
        let count = if self.by == Spread::Length { T::one() } else { T::count(values.len()) };
        let mean = if self.by == Spread::Deviation { sum(values, |value| value) / count } else { T::zero() };
        [
            mean,
            (sum(values, |value| (value - mean) * (value - mean)) / count + T::of(self.epsilon))
                .sqrt()
                .recip(),
        ]
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [scale, shift] = [1, 2].map(|index| inputs.get(index).map(|input| input.values));
        let [_, len, inner] = self.over.lines(inputs[0].shape)?;
        let rows = transposed(cpu, inputs[0].values, len, inner)?;
        let (count, is_by_position) =
            (scale.map_or(1, <[T]>::len), matches!(self.over, Over::Axis(_) | Over::From(_)));
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            if let Some((scale, shift)) =
                scale.zip(shift).filter(|_| T::IS_F32 && is_by_position && self.by == Spread::Deviation)
            {
                let [rows, scale, shift] = [&*rows, scale, shift].map(cast_slice);
                cpu::layer_norm(cpu, rows, scale, shift, self.epsilon as f32, cast_slice_mut(output));
                return Ok(());
            }
            let run = if is_by_position { len } else { self.over.run(len, count) };
            for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let values = row(&rows, index, len);
                    let [mean, factor] = self.statistics(values);
                    if is_by_position {
                        update(output, values, |_, value| (value - mean) * factor);
                        update(output, scale.unwrap_or_default(), |value, scale| value * scale);
                        return update(output, shift.unwrap_or_default(), |value, shift| value + shift);
                    }
                    for (at, (output, values)) in
                        (index * (len / run)..).zip(output.chunks_mut(run).zip(values.chunks(run)))
                    {
                        let factor = scale.map_or(factor, |scale| scale[at % count] * factor);
                        let shift = shift.map_or(T::zero(), |shift| shift[at % count]);
                        update(output, values, |_, value| (value - mean) * factor + shift);
                    }
                },
            );
            Ok(())
        })
    }
}

impl Operator for Normalise {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(extents) = inputs[0].extents() else { return Ok(()) };
        let axes = self.over.axes(extents.len())?;
        let counts: SmallVec<[Extent; 2]> =
            inputs[1..].iter().map(|parameter| parameter.extents().and_then(product)).collect();
        let needed = match self.over {
            Over::Axis(_) | Over::From(_) => product(&extents[axes]),
            Over::Planes(layout) => extents[resolve_axis(layout.axis(), extents.len())?],
            Over::Groups(groups) => {
                divide(extents[1], groups, "channels")?;
                if counts.first() == Some(&Some(groups)) {
                    Some(groups)
                } else {
                    counts.first().copied().flatten().and(extents[1])
                }
            }
        };
        for (count, name) in counts.into_iter().zip(["scale", "shift"]) {
            if let Some((count, needed)) = count.zip(needed) {
                ensure!(
                    count == needed,
                    "the {name} has {count} values, but data of {} needs {needed}",
                    inputs[0]
                );
            }
        }
        Ok(())
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let over = match self.over {
            Over::Axis(axis) => Over::Axis(Twin::axis(axis, rank)? as i32),
            Over::Planes(layout) => Over::Planes(layout.moved()?),
            Over::From(_) | Over::Groups(_) => return None,
        };
        Twin::of(Self { over, ..*self }, 1)
    }
}

impl GpuKernel for Normalise {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (lines, [scale, shift]) =
            (self.over.lines(inputs[0].shape).ok()?, [1, 2].map(|index| inputs.get(index).copied()));
        let count = scale.map_or(1, |scale| scale.count());
        let [count, shared_by] = [count, self.over.run(lines[1], count)].map(Fields::divisor);
        let arguments = arguments![
            scale,
            shift,
            count,
            shared_by,
            self.by as usize,
            outputs[0].real()?.argument(self.epsilon)
        ];
        work.each_line(c"normalise", [outputs[0], inputs[0]], lines, arguments)
    }
}
