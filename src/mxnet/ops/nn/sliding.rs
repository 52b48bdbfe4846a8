//! A window that slides over one to three axes, and the operators that unfold it into columns.

use crate::mxnet::prelude::*;
use crate::tensor::element_count;

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("im2col", "Copies each position of a sliding window into a column.").build(
        |given: Window| Ok(Unfold(Sliding::new(&given.kernel, &given.stride, &given.dilate, &given.pad)?)),
    );
    registry.declare("col2im", "Adds the columns of im2col back into images.").build(|given: SizedWindow| {
        let sliding = Sliding::new(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
        let size = given.output_size;
        ensure!(size.len() == sliding.rank(), "output_size is {}, unlike the kernel's rank", show(&size));
        Ok(Fold { sliding, size })
    });
}

attributes! {
    struct Window {
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
    }

    struct SizedWindow {
        output_size: Dims<usize>,
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
    }
}

/// The window along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

impl Axis {
    /// The distance from the first tap to the last, both included.
    pub fn reach(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How far the window can move within the padded `extent`.
    pub fn travel(&self, extent: usize) -> Result<usize> {
        let (padded, reach) = (extent.saturating_add(2 * self.padding), self.reach());
        padded
            .checked_sub(reach)
            .ok_or_else(|| failure!("a kernel of {reach} exceeds the padded extent {padded}"))
    }

    pub fn positions(&self, extent: Extent) -> Result<Extent> {
        extent.map(|extent| Ok(self.travel(extent)? / self.stride + 1)).transpose()
    }

    /// What `tap` reads when the window is at `position`, unless that is padding.
    #[inline(always)]
    fn source(&self, position: usize, tap: usize, extent: usize) -> Option<usize> {
        (position * self.stride + tap * self.dilation)
            .checked_sub(self.padding)
            .filter(|&source| source < extent)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sliding {
    /// Depth, height and width. Those that the images lack have a window of one element.
    pub all_axes: [Axis; 3],
    rank: usize,
}

/// A list with an item for each of `rank` axes, or else none.
pub(super) fn per_axis(name: &str, items: &[usize], rank: usize, default: usize) -> Result<[usize; 3]> {
    ensure!(
        items.is_empty() || items.len() == rank,
        "{name} is {}, but the kernel has {rank} axes",
        show(items)
    );
    ensure!(default == 0 || !items.contains(&0), "{name} is {}, but must be positive", show(items));
    let mut all = [default; 3];
    all[3 - items.len()..].copy_from_slice(items);
    Ok(all)
}

impl Sliding {
    pub fn new(kernel: &[usize], stride: &[usize], dilate: &[usize], pad: &[usize]) -> Result<Self> {
        let rank = kernel.len();
        ensure!((1..=3).contains(&rank), "kernel is {}, but must have 1 to 3 axes", show(kernel));
        element_count(kernel)?;
        let (kernel, stride) = (per_axis("kernel", kernel, rank, 1)?, per_axis("stride", stride, rank, 1)?);
        let (dilation, padding) = (per_axis("dilate", dilate, rank, 1)?, per_axis("pad", pad, rank, 0)?);
        let axis = |at: usize| Axis {
            kernel: kernel[at],
            stride: stride[at],
            dilation: dilation[at],
            padding: padding[at],
        };
        Ok(Self { all_axes: std::array::from_fn(axis), rank })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn axes(&self) -> &[Axis] {
        &self.all_axes[3 - self.rank..]
    }

    pub fn taps(&self) -> usize {
        self.all_axes.iter().map(|axis| axis.kernel).product()
    }

    /// The window's positions along each axis of images of `size`.
    pub fn positions(&self, size: &[Extent]) -> Result<SmallVec<[Extent; 3]>> {
        self.axes().iter().zip(size).map(|(axis, &extent)| axis.positions(extent)).collect()
    }

    /// The window as the tuned kernels take it, if it has no depth.
    pub fn planar(&self) -> Option<cpu::Window> {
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
        let [depth, height, width] = self.all_axes;
        let taps =
            [tap / width.kernel / height.kernel, tap / width.kernel % height.kernel, tap % width.kernel];
        for line in 0..positions[0] * positions[1] {
            let z = depth.source(line / positions[1], taps[0], size[0]);
            let Some((z, y)) = z.zip(height.source(line % positions[1], taps[1], size[1])) else { continue };
            for position in 0..positions[2] {
                if let Some(x) = width.source(position, taps[2], size[2]) {
                    visit(line * positions[2] + position, (z * size[1] + y) * size[2] + x);
                }
            }
        }
    }

    /// Copies planes of `size` into `columns`, which is `[planes, taps, positions]`.
    pub fn unfold<T: Real>(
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
    pub fn fold<T: Real>(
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

    fn positions_in(&self, size: [usize; 3]) -> Result<[usize; 3]> {
        let along = |at: usize| {
            self.all_axes[at].travel(size[at]).map(|travel| travel / self.all_axes[at].stride + 1)
        };
        Ok([along(0)?, along(1)?, along(2)?])
    }

    fn refine_columns(&self, image: &PartialImage, columns: &mut PartialShape, name: &str) -> Result<()> {
        let rows = product(&[image.channels, Some(self.taps())]);
        columns.constrain(name, [image.batch, rows, product(&self.positions(&image.size)?)])
    }
}

struct Unfold(Sliding);

impl Unfold {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let size = Channels::First.image(inputs[0].shape).size;
        self.0.unfold(cpu, inputs[0].values, size, self.0.positions_in(size)?, outputs[0].values);
        Ok(())
    }
}

impl Operator for Unfold {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.0.refine_columns(
            &Channels::First.read(&inputs[0], "data", self.0.rank)?,
            &mut outputs[0],
            "output",
        )
    }
}

struct Fold {
    sliding: Sliding,
    size: Dims<usize>,
}

impl Fold {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let size = Channels::First.image(outputs[0].shape).size;
        self.sliding.fold(cpu, inputs[0].values, size, self.sliding.positions_in(size)?, outputs[0].values);
        Ok(())
    }
}

impl Operator for Fold {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [batch, rows, _] = inputs[0].axes("data")?;
        let channels = divide(rows, self.sliding.taps(), "rows")?;
        let image = PartialImage { batch, channels, size: self.size.iter().copied().map(Some).collect() };
        self.sliding.refine_columns(&image, &mut inputs[0], "data")?;
        Channels::First.constrain(&mut outputs[0], "output", &image)
    }
}
