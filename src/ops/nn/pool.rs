//! Pooling, in every layout.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Slide, Sliding};
use crate::cuda::{Argument, Fields, Launch, fields};
use crate::memory::Reservation;
use crate::ops::prelude::*;
use crate::ops::tensor::{Reduce, Reduction};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool {
    pub pooling: Pooling,
    pub windows: Windows,
    pub layout: Channels,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    Max,
    Sum,
    Average {
        counts_padding: bool,
    },
    /// The root of the sum of this power.
    Norm(i32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Windows {
    Sliding(Sliding, Rounding),
    /// One for each image.
    Whole,
    /// The height and the width are divided evenly into so many.
    Adaptive([usize; 2]),
}

/// What becomes of a last window that sticks out past the padding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    Down,
    Up,
    /// It is kept if it starts before the image ends.
    UpInside,
}

impl Rounding {
    fn positions(self, axis: &Slide, extent: usize) -> Result<usize> {
        if self == Self::Down {
            return axis.positions(extent);
        }
        // Even the first window may stick out, by less than a stride.
        let travel = (axis.padded(extent).saturating_add(axis.stride - 1)).checked_sub(axis.reach());
        let last = travel.map_or_else(|| axis.travel(extent), Ok)? / axis.stride;
        let is_outside = last * axis.stride >= extent + axis.padding_around(extent)[0];
        Ok(last + usize::from(self == Self::Up || !is_outside))
    }
}

/// What a window covers along one axis.
pub(super) struct Span {
    /// Every `step`th of these pixels.
    pub inside: Range<usize>,
    pub step: usize,
    /// Its taps inside the image, and with those in the padding.
    pub taps: usize,
    pub padded: usize,
}

impl Span {
    fn new(axis: &Slide, position: usize, extent: usize) -> Self {
        let ([before, after], start, step) =
            (axis.padding_around(extent), position * axis.stride, axis.dilation);
        let taps_before = |bound: usize| axis.kernel.min(bound.saturating_sub(start).div_ceil(step));
        let pixel = |tap: usize| (start + tap * step).saturating_sub(before).min(extent);
        let inside = pixel(taps_before(before))..pixel(taps_before(before + extent));
        Self { taps: inside.len().div_ceil(step), inside, step, padded: taps_before(before + extent + after) }
    }

    fn unpadded(inside: Range<usize>) -> Self {
        Self { taps: inside.len(), padded: inside.len(), step: 1, inside }
    }

    #[inline(always)]
    fn pixels(&self) -> impl Iterator<Item = usize> + use<> {
        let (first, step) = (self.inside.start, self.step);
        (0..self.taps).map(move |tap| first + tap * step)
    }
}

impl Slide {
    /// Those of `extent` pixels that the window reads at `position`.
    pub(crate) fn pixels(&self, position: usize, extent: usize) -> impl Iterator<Item = usize> + use<> {
        Span::new(self, position, extent).pixels()
    }
}

/// The general kernel. `span(axis, position)` says what each output covers.
struct Reducer<'a> {
    pooling: Pooling,
    image: Image,
    result: Image,
    span: &'a (dyn Fn(usize, usize) -> Span + Sync),
    /// Those of the last axis, which every line needs.
    widths: Vec<Span>,
}

impl Reducer<'_> {
    fn reduce<T: Real>(&self, cpu: &Cpu, input: &[T], output: &mut [T]) {
        let add = |total, term| total + term;
        match self.pooling {
            Pooling::Max => self.fold(cpu, input, output, T::min_value(), |x| x, T::at_least),
            Pooling::Norm(power) => self.fold(cpu, input, output, T::zero(), |x| x.powi(power), add),
            Pooling::Sum | Pooling::Average { .. } => self.fold(cpu, input, output, T::zero(), |x| x, add),
        }
    }

    fn fold<T: Real>(
        &self,
        cpu: &Cpu,
        input: &[T],
        output: &mut [T],
        neutral: T,
        term: impl Fn(T) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) {
        let Self { image, result, span, .. } = self;
        let (inner, cost) = (image.inner, input.len() / (output.len() / result.line_len()));
        let first = [0, 1, 2].map(|axis| span(axis, 0));
        if inner == 1 && result.pixels() == 1 && first.each_ref().map(|span| span.taps) == image.size {
            return for_rows(
                cpu,
                output,
                1,
                cost,
                #[inline(always)]
                |plane, pixel| {
                    pixel[0] = fold(row(input, plane, cost), neutral, &term, &combine);
                    self.finish(pixel, first.each_ref());
                },
            );
        }
        for_rows(
            cpu,
            output,
            result.line_len(),
            cost,
            #[inline(always)]
            |index, line| {
                let [plane, z, y] = result.locate_line(index);
                let (depth, height) = (span(0, z), span(1, y));
                for (pixel, width) in line.chunks_exact_mut(inner).zip(&self.widths) {
                    pixel.fill(neutral);
                    for z in depth.pixels() {
                        for y in height.pixels() {
                            let covered = &image.line(input, [plane, z, y])
                                [width.inside.start * inner..width.inside.end * inner];
                            if let ([total], 1) = (&mut *pixel, width.step) {
                                *total = combine(*total, fold(covered, neutral, &term, &combine));
                                continue;
                            }
                            for source in (0..width.taps).map(|tap| row(covered, tap * width.step, inner)) {
                                update(pixel, source, |total, value| combine(total, term(value)));
                            }
                        }
                    }
                    self.finish(pixel, [&depth, &height, width]);
                }
            },
        );
    }

    #[inline(always)]
    fn finish<T: Real>(&self, pixel: &mut [T], spans: [&Span; 3]) {
        let inside: usize = spans.iter().map(|span| span.taps).product();
        let padded: usize = spans.iter().map(|span| span.padded).product();
        let totals = pixel.iter_mut();
        match self.pooling {
            Pooling::Average { counts_padding } => {
                let count = T::count(if counts_padding { padded } else { inside }.max(1));
                totals.for_each(|total| *total /= count);
            }
            Pooling::Norm(2) => totals.for_each(|total| *total = total.sqrt()),
            Pooling::Norm(3) => totals.for_each(|total| *total = total.cbrt()),
            Pooling::Norm(power) => totals.for_each(|total| *total = total.powf(T::of(power).recip())),
            Pooling::Max | Pooling::Sum => {}
        }
    }
}

impl Pool {
    /// The window that slides over `image`, unless it is divided evenly.
    fn sliding(&self, image: &Image, rank: usize) -> Option<Sliding> {
        match self.windows {
            Windows::Sliding(sliding, _) => Some(sliding),
            Windows::Whole => Sliding::new(&image.size[3 - rank..], &[], &[], &[]).ok(),
            Windows::Adaptive(_) => None,
        }
    }

    #[inline(always)]
    pub(super) fn span(&self, image: &Image, result: &Image, axis: usize, position: usize) -> Span {
        let (extent, parts) = (image.size[axis], result.size[axis]);
        match &self.windows {
            Windows::Sliding(sliding, _) => Span::new(&sliding.all_axes()[axis], position, extent),
            _ => Span::unpadded(position * extent / parts..((position + 1) * extent).div_ceil(parts)),
        }
    }

    /// The tuned kernel's arguments, if it takes this case: each window must cover some of the image.
    fn tuned(&self, image: &Image, result: &Image, rank: usize) -> Option<(cpu::Pooling, cpu::Window)> {
        let pooling = match self.pooling {
            Pooling::Max => cpu::Pooling::Max,
            Pooling::Sum => cpu::Pooling::Sum,
            Pooling::Average { counts_padding } => cpu::Pooling::Average { count_padding: counts_padding },
            Pooling::Norm(_) => return None,
        };
        let window = self.sliding(image, rank)?.planar()?;
        let covers = |axis: usize, position| !self.span(image, result, axis, position).inside.is_empty();
        let all_cover = (1..3).all(|axis| covers(axis, 0) && covers(axis, result.size[axis] - 1));
        let are_whole_planes = self.windows == Windows::Whole && image.inner == 1;
        (all_cover && window.dilation == [1; 2] && !are_whole_planes).then_some((pooling, window))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (layout, rank) = (self.layout, inputs[0].shape.len() - 2);
        let (image, result) = (layout.image(inputs[0].shape), layout.image(outputs[0].shape));
        if let Some((pooling, window)) = self.tuned(&image, &result, rank).filter(|_| T::IS_F32) {
            let (data, size) =
                (layout.read_as(Channels::Last, cpu, inputs[0])?, [result.size[1], result.size[2]]);
            return layout.write_as(Channels::Last, cpu, &mut outputs[0], |output| {
                cpu::pool(
                    cpu,
                    pooling,
                    window,
                    cast_slice(&data),
                    image.extent(),
                    image.channels,
                    size,
                    cast_slice_mut(output),
                );
                Ok(())
            });
        }
        let span = |axis, position| self.span(&image, &result, axis, position);
        let _counted = Reservation::new(result.size[2].saturating_mul(size_of::<Span>()))?;
        let widths = (0..result.size[2]).map(|x| span(2, x)).collect();
        Reducer { pooling: self.pooling, image, result, span: &span, widths }.reduce(
            cpu,
            inputs[0].values,
            outputs[0].values,
        );
        Ok(())
    }
}

impl Operator for Pool {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let data = &mut inputs[0];
        let rank = match (self.windows, data.rank()) {
            (Windows::Sliding(sliding, _), _) => sliding.rank(),
            (Windows::Adaptive(_), _) => 2,
            (Windows::Whole, Some(rank @ 3..=5)) => rank - 2,
            (Windows::Whole, Some(_)) => bail!("data must have 3 to 5 axes, but is {data}"),
            (Windows::Whole, None) => return Ok(()),
        };
        self.layout.refine_resized(data, &mut outputs[0], rank, |at, extent| match self.windows {
            Windows::Sliding(sliding, rounding) => {
                extent.map(|extent| rounding.positions(&sliding.axes()[at], extent)).transpose()
            }
            Windows::Whole => Ok(Some(1)),
            Windows::Adaptive(size) => Ok(Some(size[at])),
        })
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self { layout: self.layout.moved()?, ..*self }, 1)
    }
}

impl GpuKernel for Pool {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output, real) = (inputs[0], outputs[0], inputs[0].real()?);
        let (image, result) = (self.layout.image(data.shape), self.layout.image(output.shape));
        // The code of the kernel's `Reduction`, and what does the same for whole images with many threads to each.
        let (code, power, whole): (usize, _, _) = match self.pooling {
            Pooling::Max => (0, 1, None),
            Pooling::Sum => (1, 1, Some(Reduction::Sum)),
            Pooling::Average { counts_padding } => {
                (3 - usize::from(counts_padding), 1, Some(Reduction::Mean))
            }
            Pooling::Norm(power) => (4, power, None),
        };
        if let Some(reduction) =
            whole.filter(|_| matches!(self.windows, Windows::Whole | Windows::Adaptive([1, 1])))
        {
            let shape = [output.count() / image.inner, image.pixels(), image.inner];
            let reduce = Reduce { reduction, axes: smallvec![1], keeps_axes: true };
            return reduce.emit(work, &[Operand { shape: &shape, ..data }], outputs);
        }
        let sliding = self.sliding(&image, data.shape.len() - 2);
        let slide = |at: usize| {
            let (outputs, extent) = (Fields::divisor(result.size[at]), image.size[at]);
            let Some(axis) = sliding.map(|sliding| sliding.all_axes()[at]) else {
                return Some(fields![outputs, extent, 0_usize, 0_usize, 1_usize, 0_usize, 0_usize]);
            };
            i32::try_from(axis.padded(extent).saturating_add(axis.stride + axis.dilation)).ok()?;
            let [before, after] = axis.padding_around(extent);
            Some(fields![outputs, extent, axis.kernel, axis.stride, axis.dilation, before, after])
        };
        let (slides, (count, mut arguments)) =
            (fields![slide(0)?, slide(1)?, slide(2)?], each_pixel(output, data, image.inner));
        arguments.extend(arguments![slides, code, power]);
        work.launch(Launch::for_each(Source::Windows.kernel(real, c"pool"), count, arguments));
        Some(())
    }
}

/// The threads of a kernel that uses `each_pixel`, and its first arguments.
pub(super) fn each_pixel(output: Operand<'_>, data: Operand<'_>, inner: usize) -> (usize, Vec<Argument>) {
    let are_packed = inner.is_multiple_of(output.lanes());
    let [count, inner] =
        [output.count(), inner].map(|len| if are_packed { len / output.lanes() } else { len });
    (count, arguments![output, data, count, are_packed, Fields::divisor(inner)])
}
