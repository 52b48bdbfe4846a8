//! Pooling, in every layout.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::gpu::images;
use super::sliding::{Axis, Sliding};
use crate::cuda::{self, Argument, Launch, PoolingMode, Task};
use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Pooling", "Reduces each position of a sliding window, or each whole image.")
        .build(Pooling::checked);
    registry
        .declare("Pooling_v1", "The first version of Pooling, which pads with zeros.")
        .build(FirstVersion::new);
    registry
        .declare("_contrib_AdaptiveAvgPooling2D", "Averages each image down to a given size.")
        .unlisted(&["layout"])
        .build(|pooling: Adaptive| {
            let size = &pooling.output_size;
            ensure!(
                size.len() <= 2 && !size.contains(&0),
                "output_size is {}, not one or two sizes",
                show(size)
            );
            Ok(pooling)
        });
}

choices! {
    pub(crate) enum PoolType { Average = "avg", Lp = "lp", Max = "max", Sum = "sum" }

    pub(crate) enum Convention { Full = "full", Same = "same", Valid = "valid" }
}

attributes! {
    pub(crate) struct Pooling {
        kernel: Dims<usize> = "()",
        pool_type: PoolType = "max",
        global_pool: bool = "false",
        cudnn_off: bool = "false",
        pooling_convention: Convention = "valid",
        stride: Dims<usize> = "()",
        pad: Dims<usize> = "()",
        p_value: Option<i32> = "None",
        count_include_pad: Option<bool> = "None",
        layout: Option<Layout> = "None",
    }

    struct FirstAttributes {
        kernel: Dims<usize> = "()",
        pool_type: PoolType = "max",
        global_pool: bool = "false",
        pooling_convention: Convention = "valid",
        stride: Dims<usize> = "()",
        pad: Dims<usize> = "()",
    }

    struct Adaptive { output_size: Dims<usize> = "()", layout: Channels = "NCHW" }
}

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Max,
    /// A maximum in which padding counts as 0.
    PaddedMax,
    Sum,
    Average {
        count_padding: bool,
    },
    Norm(i32),
}

impl Reduction {
    /// Our own GPU kernel. Without a window, each axis is divided evenly among the outputs.
    fn launch(
        self,
        layout: Channels,
        data: Operand<'_>,
        sliding: Option<&Sliding>,
        output: Operand<'_>,
    ) -> Option<Launch> {
        let code: usize = match self {
            Self::Max => 0,
            Self::Sum => 1,
            Self::Average { count_padding: true } => 2,
            Self::Average { count_padding: false } => 3,
            Self::Norm(2) => 4,
            Self::Norm(_) => 5,
            Self::PaddedMax => return None,
        };
        let each = |field: fn(&Axis) -> usize| {
            sliding.map_or([0; 3], |sliding| sliding.all_axes.map(|axis| field(&axis) as i64))
        };
        let window = Argument::Struct(
            [each(|axis| axis.kernel), each(|axis| axis.stride), each(|axis| axis.padding)].concat(),
        );
        let images = images(&layout.image(data.shape), &layout.image(output.shape));
        let arguments = arguments![output, data, output.count(), images, window, code];
        Some(Launch::for_each(Source::Windows.kernel(data.real()?, c"pool"), output.count(), arguments))
    }
}

/// What a window covers along one axis.
struct Span {
    inside: Range<usize>,
    /// Its length with the padding.
    padded: usize,
}

impl Span {
    fn new(axis: &Axis, position: usize, extent: usize) -> Self {
        let start = position * axis.stride;
        let end = (start + axis.kernel).min(extent + 2 * axis.padding).max(start);
        let clip = |bound: usize| bound.saturating_sub(axis.padding).min(extent);
        Self { inside: clip(start)..clip(end), padded: end - start }
    }

    fn unpadded(inside: Range<usize>) -> Self {
        Self { padded: inside.len(), inside }
    }
}

/// The general kernel. `span(axis, position)` says what each output covers.
struct Windows<'a> {
    reduction: Reduction,
    image: Image,
    result: Image,
    span: &'a (dyn Fn(usize, usize) -> Span + Sync),
}

impl Windows<'_> {
    fn reduce<T: Real>(&self, cpu: &Cpu, input: &[T], output: &mut [T]) {
        let add = |total, term| total + term;
        match self.reduction {
            Reduction::Max | Reduction::PaddedMax => {
                self.fold(cpu, input, output, T::min_value(), |x| x, T::at_least)
            }
            Reduction::Norm(power) => self.fold(cpu, input, output, T::zero(), |x| x.powi(power), add),
            Reduction::Sum | Reduction::Average { .. } => {
                self.fold(cpu, input, output, T::zero(), |x| x, add)
            }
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
        if inner == 1 && result.pixels() == 1 && first.each_ref().map(|span| span.inside.len()) == image.size
        {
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
                for (x, pixel) in line.chunks_exact_mut(inner).enumerate() {
                    let width = span(2, x);
                    pixel.fill(neutral);
                    for z in depth.inside.clone() {
                        for y in height.inside.clone() {
                            let covered = &image.line(input, [plane, z, y])
                                [width.inside.start * inner..width.inside.end * inner];
                            if let [total] = pixel {
                                *total = combine(*total, fold(covered, neutral, &term, &combine));
                                continue;
                            }
                            for source in covered.chunks_exact(inner) {
                                update(pixel, source, |total, value| combine(total, term(value)));
                            }
                        }
                    }
                    self.finish(pixel, [&depth, &height, &width]);
                }
            },
        );
    }

    #[inline(always)]
    fn finish<T: Real>(&self, pixel: &mut [T], spans: [&Span; 3]) {
        let inside: usize = spans.iter().map(|span| span.inside.len()).product();
        let padded: usize = spans.iter().map(|span| span.padded).product();
        let totals = pixel.iter_mut();
        match self.reduction {
            Reduction::Average { count_padding } => {
                let count = T::count(if count_padding { padded } else { inside }.max(1));
                totals.for_each(|total| *total /= count);
            }
            Reduction::PaddedMax if inside < padded => {
                totals.for_each(|total| *total = total.at_least(T::zero()))
            }
            Reduction::Norm(2) => totals.for_each(|total| *total = total.sqrt()),
            Reduction::Norm(3) => totals.for_each(|total| *total = total.cbrt()),
            _ => {}
        }
    }
}

impl Pooling {
    fn checked(self) -> Result<Self> {
        self.reduction()?;
        if let Some(sliding) = self.sliding()? {
            Channels::of(self.layout, sliding.rank())?;
            if self.pooling_convention == Convention::Same {
                ensure!(
                    sliding.rank() == 1,
                    "the convention 'same' is for 1-D kernels, not {}",
                    show(&self.kernel)
                );
                ensure!(
                    self.pad.iter().all(|&pad| pad == 0),
                    "the convention 'same' cannot have the pad {}",
                    show(&self.pad)
                );
            }
        }
        Ok(self)
    }

    fn reduction(&self) -> Result<Reduction> {
        Ok(match (self.pool_type, self.p_value) {
            (PoolType::Max, _) => Reduction::Max,
            (PoolType::Sum, _) | (PoolType::Lp, Some(1)) => Reduction::Sum,
            (PoolType::Average, _) => {
                Reduction::Average { count_padding: self.count_include_pad.unwrap_or(true) }
            }
            (PoolType::Lp, Some(power @ (2 | 3))) => Reduction::Norm(power),
            (PoolType::Lp, Some(power)) => bail!("p_value is {power}, but must be 1, 2 or 3"),
            (PoolType::Lp, None) => bail!("lp pooling needs a p_value"),
        })
    }

    /// The window, unless it is the whole image. Items beyond the kernel's rank are ignored, since MXNet
    /// needs three pads for a 1-D `same`.
    fn sliding(&self) -> Result<Option<Sliding>> {
        let [stride, pad] =
            [&self.stride, &self.pad].map(|items| &items[..items.len().min(self.kernel.len())]);
        (!self.global_pool).then(|| Sliding::new(&self.kernel, stride, &[], pad)).transpose()
    }

    fn positions(&self, axis: &Axis, extent: usize) -> Result<usize> {
        let travel = axis.travel(extent)?;
        Ok(match self.pooling_convention {
            Convention::Valid => travel / axis.stride + 1,
            Convention::Full => travel.div_ceil(axis.stride) + 1,
            Convention::Same => extent.div_ceil(axis.stride),
        })
    }

    /// The tuned kernel's arguments, if it takes this case: each window must cover some of the image.
    fn tuned(&self, image: &Image, result: &Image) -> Result<Option<(cpu::Pooling, cpu::Window)>> {
        let pooling = match self.reduction()? {
            Reduction::Max => cpu::Pooling::Max,
            Reduction::Sum => cpu::Pooling::Sum,
            Reduction::Average { count_padding } => cpu::Pooling::Average { count_padding },
            _ => return Ok(None),
        };
        let Some(sliding) = self.sliding()? else {
            let whole = cpu::Window {
                kernel: [image.size[1], image.size[2]],
                stride: [1; 2],
                dilation: [1; 2],
                padding: [0; 2],
            };
            return Ok((image.size[0] == 1 && image.inner > 1).then_some((pooling, whole)));
        };
        let covers = |at: usize, position| {
            !Span::new(&sliding.all_axes[at], position, image.size[at]).inside.is_empty()
        };
        let all_cover = (1..3).all(|at| covers(at, 0) && covers(at, result.size[at] - 1));
        Ok(sliding.planar().filter(|_| all_cover).map(|window| (pooling, window)))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let layout = Channels::of(self.layout, inputs[0].shape.len() - 2)?;
        let (image, result) = (layout.image(inputs[0].shape), layout.image(outputs[0].shape));
        if let Some((pooling, window)) =
            self.tuned(&image, &result)?.filter(|_| T::IS_F32 && image.pixels() > 0)
        {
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
        let sliding = self.sliding()?;
        let span = |at: usize, position| match &sliding {
            Some(sliding) => Span::new(&sliding.all_axes[at], position, image.size[at]),
            None => Span::unpadded(0..image.size[at]),
        };
        Windows { reduction: self.reduction()?, image, result, span: &span }.reduce(
            cpu,
            inputs[0].values,
            outputs[0].values,
        );
        Ok(())
    }
}

impl Operator for Pooling {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (sliding, data) = (self.sliding()?, &mut inputs[0]);
        let rank = match (sliding, data.rank()) {
            (Some(sliding), _) => sliding.rank(),
            (None, Some(rank @ 3..=5)) => rank - 2,
            (None, Some(_)) => bail!("data must have 3 to 5 axes, but is {data}"),
            (None, None) => return Ok(()),
        };
        Channels::of(self.layout, rank)?.refine_resized(data, &mut outputs[0], rank, |at, extent| {
            match &sliding {
                Some(sliding) => extent.map(|extent| self.positions(&sliding.axes()[at], extent)).transpose(),
                None => Ok(Some(1)),
            }
        })
    }
}

impl GpuKernel for Pooling {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output, rank) = (inputs[0], outputs[0], inputs[0].shape.len() - 2);
        let layout = Channels::of(self.layout, rank).ok()?;
        let (image, result, reduction) =
            (layout.image(data.shape), layout.image(output.shape), self.reduction().ok()?);
        let sliding =
            self.sliding().ok()?.or_else(|| Sliding::new(&image.size[3 - rank..], &[], &[], &[]).ok())?;
        let own = reduction.launch(layout, data, Some(&sliding), output)?;
        let mode = match reduction {
            Reduction::Max => Some(PoolingMode::Max),
            Reduction::Average { count_padding } => Some(PoolingMode::Average { count_padding }),
            _ => None,
        };
        let covers_image = sliding.axes().iter().all(|axis| axis.padding < axis.kernel);
        work.push(
            match mode.zip(sliding.for_cudnn(data.real()?, &image, &result)).filter(|_| covers_image) {
                Some((mode, window)) => Task::Pool {
                    pooling: cuda::Pooling { window, mode, has_channels_last: layout == Channels::Last },
                    slots: [data.slot, output.slot],
                    if_unsupported: own,
                },
                None => Task::Launch(own),
            },
        );
        Some(())
    }
}

/// Its maximum counts padding as 0, and its average always divides by the whole kernel.
struct FirstVersion(Pooling);

impl FirstVersion {
    fn new(given: FirstAttributes) -> Result<Self> {
        let FirstAttributes { kernel, pool_type, global_pool, pooling_convention, stride, pad } = given;
        ensure!(pool_type != PoolType::Lp, "pool_type is 'lp', not one of avg, max, sum");
        ensure!(
            pooling_convention != Convention::Same,
            "pooling_convention is 'same', not one of full, valid"
        );
        let (cudnn_off, p_value, count_include_pad, layout) = (false, None, None, None);
        let pooling = Pooling {
            kernel,
            pool_type,
            global_pool,
            cudnn_off,
            pooling_convention,
            stride,
            pad,
            p_value,
            count_include_pad,
            layout,
        };
        pooling.checked().map(Self)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let Some(sliding) = self.0.sliding()? else { return self.0.compute(cpu, inputs, outputs) };
        let (image, result) =
            (Channels::First.image(inputs[0].shape), Channels::First.image(outputs[0].shape));
        let is_max = self.0.pool_type == PoolType::Max;
        let span = |at: usize, position| {
            let span = Span::new(&sliding.all_axes[at], position, image.size[at]);
            if is_max { span } else { Span { padded: sliding.all_axes[at].kernel, ..span } }
        };
        let reduction = if is_max { Reduction::PaddedMax } else { self.0.reduction()? };
        Windows { reduction, image, result, span: &span }.reduce(cpu, inputs[0].values, outputs[0].values);
        Ok(())
    }
}

impl Operator for FirstVersion {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.0.refine(inputs, outputs, mode)
    }
}

impl Adaptive {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (image, result) = (self.layout.image(inputs[0].shape), self.layout.image(outputs[0].shape));
        let span = |at: usize, position: usize| {
            let (extent, parts) = (image.size[at], result.size[at]);
            Span::unpadded(position * extent / parts..((position + 1) * extent).div_ceil(parts))
        };
        let reduction = Reduction::Average { count_padding: false };
        Windows { reduction, image, result, span: &span }.reduce(cpu, inputs[0].values, outputs[0].values);
        Ok(())
    }
}

impl Operator for Adaptive {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let extent = |axis: usize| *self.output_size.get(axis).or(self.output_size.first()).unwrap_or(&1);
        self.layout.refine_resized(&mut inputs[0], &mut outputs[0], 2, |axis, _| Ok(Some(extent(axis))))
    }
}

impl GpuKernel for Adaptive {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.launch(Reduction::Average { count_padding: false }.launch(
            self.layout,
            inputs[0],
            None,
            outputs[0],
        )?);
        Some(())
    }
}
