//! A window that slides over one to three axes.

use std::fmt;

use super::Padding;
use crate::ops::prelude::*;

/// This bound on a window's sizes keeps every coordinate inside an `isize`.
const LARGEST: usize = i32::MAX as usize;

/// The window along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slide {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: Padding,
}

impl Slide {
    const POINT: Self = Self { kernel: 1, stride: 1, dilation: 1, padding: Padding::NONE };

    /// The distance from the first tap to the last, both included.
    pub fn reach(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The padding before and after `extent` pixels.
    #[inline(always)]
    pub fn padding_around(&self, extent: usize) -> [usize; 2] {
        self.padding.around(extent, self.reach())
    }

    pub fn padded(&self, extent: usize) -> usize {
        self.padding_around(extent).into_iter().fold(extent, usize::saturating_add)
    }

    /// How far the window can move within the padded `extent`.
    pub fn travel(&self, extent: usize) -> Result<usize> {
        let (padded, reach) = (self.padded(extent), self.reach());
        padded
            .checked_sub(reach)
            .ok_or_else(|| failure!("a kernel of {reach} exceeds the padded extent {padded}"))
    }

    pub fn positions(&self, extent: usize) -> Result<usize> {
        Ok(self.travel(extent)? / self.stride + 1)
    }

    /// What `tap` reads of `extent` pixels when the window is at each position, unless that is padding.
    #[inline(always)]
    fn sources(&self, tap: usize, extent: usize) -> impl Fn(usize) -> Option<usize> {
        let [before, _] = self.padding_around(extent);
        move |position| {
            (position * self.stride + tap * self.dilation)
                .checked_sub(before)
                .filter(|&source| source < extent)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Sliding {
    /// Depth, height and width. Those that the images lack have a window of one element.
    all_axes: [Slide; 3],
    rank: usize,
}

impl Sliding {
    /// Each list after `kernel` has an item for each of its axes, or else none.
    pub fn new(kernel: &[usize], stride: &[usize], dilation: &[usize], padding: &[Padding]) -> Result<Self> {
        let rank = kernel.len();
        ensure!((1..=3).contains(&rank), "kernel is {}, but must have 1 to 3 axes", show(kernel));
        element_count(kernel)?;
        for (name, sizes) in [("kernel", kernel), ("stride", stride), ("dilation", dilation)] {
            ensure!(
                [0, rank].contains(&sizes.len()),
                "{name} is {}, but the kernel has {rank} axes",
                show(sizes)
            );
            let are_valid = sizes.iter().all(|size| (1..=LARGEST).contains(size));
            ensure!(are_valid, "{name} is {}, but must be from 1 to {LARGEST}", show(sizes));
        }
        ensure!(
            [0, rank].contains(&padding.len()),
            "the padding has {} axes, but the kernel has {rank}",
            padding.len()
        );
        let mut all_axes = [Slide::POINT; 3];
        for (at, axis) in all_axes[3 - rank..].iter_mut().enumerate() {
            let [stride, dilation] = [stride, dilation].map(|sizes| sizes.get(at).copied().unwrap_or(1));
            *axis = Slide {
                kernel: kernel[at],
                stride,
                dilation,
                padding: padding.get(at).copied().unwrap_or(Padding::NONE),
            };
            match axis.padding {
                Padding::Fixed(ends) => {
                    ensure!(ends[0].max(ends[1]) <= LARGEST, "the padding {} exceeds {LARGEST}", show(&ends));
                }
                Padding::Same { stride: its_stride, .. } => {
                    ensure!(its_stride == stride, "the padding is for the stride {its_stride}, not {stride}");
                    if stride == 1 || axis.kernel == 1 {
                        axis.padding = Padding::Fixed(axis.padding_around(1));
                    }
                }
            }
        }
        Ok(Self { all_axes, rank })
    }

    /// The same window with other padding.
    pub fn with_padding(&self, padding: &[Padding]) -> Result<Self> {
        let each = |field: fn(&Slide) -> usize| self.axes().iter().map(field).collect::<SmallVec<[_; 3]>>();
        Self::new(&each(|axis| axis.kernel), &each(|axis| axis.stride), &each(|axis| axis.dilation), padding)
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn axes(&self) -> &[Slide] {
        &self.all_axes[3 - self.rank..]
    }

    /// Depth, height and width.
    pub fn all_axes(&self) -> [Slide; 3] {
        self.all_axes
    }

    pub fn taps(&self) -> usize {
        self.all_axes.iter().map(|axis| axis.kernel).product()
    }

    /// The window's positions along each axis of images of `size`.
    pub(crate) fn positions(&self, size: &[Extent]) -> Result<SmallVec<[Extent; 3]>> {
        self.axes()
            .iter()
            .zip(size)
            .map(|(axis, extent)| extent.map(|extent| axis.positions(extent)).transpose())
            .collect()
    }

    /// The window as the tuned kernels take it, if it has no depth.
    pub(crate) fn planar(&self) -> Option<cpu::Window> {
        let [_, y, x] = self.all_axes;
        (self.rank < 3).then_some(cpu::Window {
            kernel: [y.kernel, x.kernel],
            stride: [y.stride, x.stride],
            dilation: [y.dilation, x.dilation],
            padding: [y.padding, x.padding],
        })
    }

    /// Calls `visit(position, pixel)` wherever `tap` falls inside a plane of `size`.
    fn visit(
        &self,
        tap: usize,
        size: [usize; 3],
        positions: [usize; 3],
        mut visit: impl FnMut(usize, usize),
    ) {
        let [_, height, width] = self.all_axes;
        let taps =
            [tap / width.kernel / height.kernel, tap / width.kernel % height.kernel, tap % width.kernel];
        let [depth, height, width] = [0, 1, 2].map(|at| self.all_axes[at].sources(taps[at], size[at]));
        for line in 0..positions[0] * positions[1] {
            let Some((z, y)) = depth(line / positions[1]).zip(height(line % positions[1])) else { continue };
            for position in 0..positions[2] {
                if let Some(x) = width(position) {
                    visit(line * positions[2] + position, (z * size[1] + y) * size[2] + x);
                }
            }
        }
    }

    /// Copies planes of `size` into `columns`, which is `[planes, taps, positions]`.
    pub(crate) fn unfold<T: Real>(
        &self,
        cpu: &Cpu,
        planes: &[T],
        size: [usize; 3],
        positions: [usize; 3],
        columns: &mut [T],
    ) {
        let taps = self.taps();
        for_rows(cpu, columns, positions.iter().product(), 0, |index, values| {
            let plane = row(planes, index / taps, size.iter().product());
            values.fill(T::zero());
            self.visit(index % taps, size, positions, |position, pixel| values[position] = plane[pixel]);
        });
    }

    /// Sets each pixel to the sum of the elements of `columns` that `unfold` would copy it to.
    pub(super) fn fold<T: Real>(
        &self,
        cpu: &Cpu,
        columns: &[T],
        size: [usize; 3],
        positions: [usize; 3],
        planes: &mut [T],
    ) {
        let (taps, len) = (self.taps(), positions.iter().product::<usize>());
        for_rows(cpu, planes, size.iter().product(), taps.saturating_mul(len), |index, plane| {
            plane.fill(T::zero());
            for tap in 0..taps {
                let values = row(columns, index * taps + tap, len);
                self.visit(tap, size, positions, |position, pixel| plane[pixel] += values[position]);
            }
        });
    }

    pub(crate) fn positions_in(&self, size: [usize; 3]) -> Result<[usize; 3]> {
        let along = |at: usize| self.all_axes[at].positions(size[at]);
        Ok([along(0)?, along(1)?, along(2)?])
    }

    pub(crate) fn refine_columns(
        &self,
        image: &PartialImage,
        columns: &mut PartialShape,
        name: &str,
    ) -> Result<()> {
        let rows = product(&[image.channels, Some(self.taps())]);
        columns.constrain(name, [image.batch, rows, product(&self.positions(&image.size)?)])
    }
}

/// As in `3x3 stride 2x2 padding 0+1,0+1`. Defaults are left out.
impl fmt::Debug for Sliding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = |field: fn(&Slide) -> String, joint| {
            self.axes().iter().map(field).collect::<Vec<_>>().join(joint)
        };
        write!(formatter, "{}", each(|axis| axis.kernel.to_string(), "x"))?;
        if self.axes().iter().any(|axis| axis.stride != 1) {
            write!(formatter, " stride {}", each(|axis| axis.stride.to_string(), "x"))?;
        }
        if self.axes().iter().any(|axis| axis.dilation != 1) {
            write!(formatter, " dilation {}", each(|axis| axis.dilation.to_string(), "x"))?;
        }
        if self.axes().iter().any(|axis| axis.padding != Padding::NONE) {
            let padding = |axis: &Slide| match axis.padding {
                Padding::Fixed([before, after]) => format!("{before}+{after}"),
                Padding::Same { odd_one_first: true, .. } => "same(first)".to_owned(),
                Padding::Same { odd_one_first: false, .. } => "same".to_owned(),
            };
            write!(formatter, " padding {}", each(padding, ","))?;
        }
        Ok(())
    }
}

/// Adds columns, `[batch, channels * taps, positions]`, into the images of `size` that the window would take them from.
#[derive(Clone, Debug, PartialEq)]
pub struct Fold {
    pub sliding: Sliding,
    pub size: SmallVec<[usize; 3]>,
}

impl Fold {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let size = Channels::First.image(outputs[0].shape).size;
        self.sliding.fold(cpu, inputs[0].values, size, self.sliding.positions_in(size)?, outputs[0].values);
        Ok(())
    }
}

impl Differentiable for Fold {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| builder.emit(Unfold(self.sliding), &[step.gradient]))
    }
}

impl Operator for Fold {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        ensure!(
            self.size.len() == self.sliding.rank,
            "the size {} is unlike the kernel's rank",
            show(&self.size)
        );
        let [batch, rows, _] = inputs[0].axes("data")?;
        let channels = divide(rows, self.sliding.taps(), "rows")?;
        let image = PartialImage { batch, channels, size: self.size.iter().copied().map(Some).collect() };
        self.sliding.refine_columns(&image, &mut inputs[0], "data")?;
        Channels::First.constrain(&mut outputs[0], "output", &image)
    }
}

/// Copies each position of the window into a column, the reverse of [`Fold`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unfold(pub Sliding);

impl Unfold {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let size = Channels::First.image(inputs[0].shape).size;
        self.0.unfold(cpu, inputs[0].values, size, self.0.positions_in(size)?, outputs[0].values);
        Ok(())
    }
}

impl Differentiable for Unfold {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let size = builder.shape(step.inputs[0])?[2..].into();
        Ok(smallvec![Some(builder.emit(Fold { sliding: self.0, size }, &[step.gradient])?)])
    }
}

impl Operator for Unfold {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.0.refine_columns(
            &Channels::First.read(&inputs[0], "data", self.0.rank())?,
            &mut outputs[0],
            "output",
        )
    }
}
