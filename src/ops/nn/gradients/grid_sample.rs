//! The gradients of linear sampling from images that have zeros around them.

use crate::ops::nn::GridSample;
use crate::ops::prelude::*;

impl Differentiable for GridSample {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let inputs = [step.gradient, step.inputs[0], step.inputs[1]];
        step.each(|index| builder.emit(GridSampleGradient { sampler: *self, of_grid: index == 1 }, &inputs))
    }
}

/// The inputs are the gradient, the images and the grid.
#[derive(Clone, Copy, Debug, PartialEq)]
struct GridSampleGradient {
    sampler: GridSample,
    /// Whether the output is the gradient of the grid, or of the images.
    of_grid: bool,
}

impl GridSampleGradient {
    /// Calls `visit(pixel, weight)` for each pixel around `point`. With an axis, the weights are their derivatives by
    /// the coordinate along that.
    fn for_corners<T: Real>(
        &self,
        point: &[T],
        size: &[usize],
        by: Option<usize>,
        mut visit: impl FnMut(usize, T),
    ) {
        let mut sides: SmallVec<[_; 3]> =
            point.iter().rev().zip(size).map(|(&at, &extent)| self.sampler.taps_along(at, extent)).collect();
        if let Some(axis) = by {
            let slope = T::count(size[axis] - usize::from(self.sampler.aligns_corners)).half();
            (sides[axis][0].1, sides[axis][1].1) = (-slope, slope);
        }
        for corner in 0..1 << size.len() {
            let found = (0..size.len()).try_fold((0, T::one()), |(pixel, weight), axis| {
                let (at, share) = sides[axis][corner >> axis & 1];
                (at < size[axis]).then(|| (pixel * size[axis] + at, weight * share))
            });
            if let Some((pixel, weight)) = found {
                visit(pixel, weight);
            }
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (gradient, Input { shape, values }, grid) = (inputs[0].values, inputs[1], inputs[2].values);
        let (channels, size, points) =
            (shape[1], &shape[2..], inputs[0].shape[2..].iter().product::<usize>());
        let (rank, plane_len) = (size.len(), size.iter().product::<usize>());
        outputs[0].values.fill(T::zero());
        if values.is_empty() {
            return Ok(());
        }
        if self.of_grid {
            for_rows(cpu, outputs[0].values, 1, 16 * channels, |index, slot| {
                let (point, axis) = (index / rank, rank - 1 - index % rank);
                self.for_corners(row(grid, point, rank), size, Some(axis), |pixel, weight| {
                    let term = |plane: usize| {
                        gradient[plane * points + point % points] * values[plane * plane_len + pixel]
                    };
                    slot[0] += weight * (point / points * channels..).take(channels).map(term).sum::<T>();
                });
            });
            return Ok(());
        }
        for_rows(cpu, outputs[0].values, channels * plane_len, 16 * channels * points, |image, planes| {
            for (index, point) in row(grid, image, points * rank).chunks_exact(rank).enumerate() {
                self.for_corners(point, size, None, |pixel, weight| {
                    for (channel, plane) in planes.chunks_exact_mut(plane_len).enumerate() {
                        plane[pixel] += weight * gradient[(image * channels + channel) * points + index];
                    }
                });
            }
        });
        Ok(())
    }
}

impl Operator for GridSampleGradient {
    core_operator!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![inputs[1 + usize::from(self.of_grid)].into()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[1 + usize::from(self.of_grid)]])
    }
}
