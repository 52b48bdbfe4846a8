//! Sampling images on a grid, whose coordinates run from -1 to 1 across the image.

use crate::mxnet::prelude::*;
use crate::ops::nn::{GridSample, Interpolation, Outside};
use crate::ops::tensor::{Arithmetic, MatMul};
use crate::tensor::Tensor;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("GridGenerator", "Makes a sampling grid from affine matrices or optical flow.")
        .plain::<GridGenerator>();
    registry
        .declare("BilinearSampler", "Samples images at the points of a grid.")
        .inputs(&["data", "grid"])
        .plain::<BilinearSampler>();
    registry
        .declare("SpatialTransformer", "Samples images on the grid of an affine transformation.")
        .inputs(&["data", "loc"])
        .plain::<SpatialTransformer>();
}

choices! {
    enum Transform { Affine = "affine", Warp = "warp" }

    enum AffineOnly { Affine = "affine" }

    enum BilinearOnly { Bilinear = "bilinear" }
}

attributes! {
    struct GridGenerator { transform_type: Transform, target_shape: Dims<usize> = "(0,0)" }

    struct BilinearSampler { cudnn_off: Option<bool> = "None" }

    struct SpatialTransformer {
        target_shape: Dims<usize> = "(0,0)",
        transform_type: AffineOnly,
        sampler_type: BilinearOnly,
        cudnn_off: Option<bool> = "None",
    }
}

fn target_size(target_shape: &[usize]) -> Result<[Extent; 2]> {
    ensure!(!target_shape.contains(&0), "target_shape is {}, but must be positive", show(target_shape));
    Ok(exactly("target_shape", target_shape)?.map(Some))
}

fn normalized<T: Real>(coordinate: T, extent: usize) -> T {
    coordinate / T::count(extent.max(2) - 1).half() - T::one()
}

/// Writes a plane of x and a plane of y for each 2x3 matrix.
fn affine_grid<T: Real>(cpu: &Cpu, matrices: &[T], [height, width]: [usize; 2], grid: &mut [T]) {
    for_rows(cpu, grid, width, 0, |index, line| {
        let (weights, y) = (row(matrices, index / height, 3), normalized(T::count(index % height), height));
        for (x, slot) in line.iter_mut().enumerate() {
            *slot = weights[0] * normalized(T::count(x), width) + weights[1] * y + weights[2];
        }
    });
}

/// `grid` has a plane of x and a plane of y.
fn sample(builder: &mut dyn Builder, data: ValueId, grid: ValueId) -> Result<ValueIds> {
    let points = builder.transpose(grid, &[0, 2, 3, 1])?;
    let sampler =
        GridSample { interpolation: Interpolation::Linear, outside: Outside::Zeros, aligns_corners: true };
    Ok(smallvec![builder.emit(sampler, &[data, points])?])
}

impl GridGenerator {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, _, height, width] = dims(outputs[0].shape);
        match self.transform_type {
            Transform::Affine => affine_grid(cpu, inputs[0].values, [height, width], outputs[0].values),
            Transform::Warp => for_rows(cpu, outputs[0].values, width, 0, |index, line| {
                for (x, (slot, &flow)) in line.iter_mut().zip(row(inputs[0].values, index, width)).enumerate()
                {
                    let (position, extent) = [(x, width), (index % height, height)][index / height % 2];
                    *slot = normalized(flow + T::count(position), extent);
                }
            }),
        }
        Ok(())
    }
}

impl Differentiable for GridGenerator {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let ([batch, _, height, width], dtype) =
            (dims(&builder.shape(step.gradient)?), builder.dtype(step.gradient)?);
        let mut constant = |shape: &[usize], values: &[f64]| {
            let constant = builder.constant(Tensor::from_slice(shape, values)?);
            builder.cast(constant, dtype)
        };
        if self.transform_type == Transform::Warp {
            let slopes = constant(&[2, 1, 1], &[width, height].map(|extent| normalized(1.0, extent) + 1.0))?;
            return step.each(|_| builder.binary(Arithmetic::Multiply, step.gradient, slopes));
        }
        // The grids of these matrices are the planes that a matrix's row weighs: x, y and ones.
        let units = constant(&[2, 6], &[1., 0., 0., 0., 1., 0., 0., 0., 1., 0., 0., 0.])?;
        let planes = builder.emit(Self { target_shape: self.target_shape.clone(), ..*self }, &[units])?;
        let planes = builder.reshape(planes, &[4, height * width])?;
        let factors = [
            builder.reshape(step.gradient, &[2 * batch, height * width])?,
            builder.slice_axis(planes, 0, 0..3)?,
        ];
        step.each(|_| builder.emit(MatMul { transpose_a: false, transpose_b: true }, &factors))
    }
}

impl Operator for GridGenerator {
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        if self.transform_type == Transform::Warp {
            inputs[0].constrain("data", [None, Some(2), None, None])?;
            return keep_shape(inputs, outputs);
        }
        let [height, width] = target_size(&self.target_shape)?;
        inputs[0].constrain("data", [outputs[0].extent(0), Some(6)])?;
        outputs[0].constrain("output", [inputs[0].extent(0), Some(2), height, width])
    }
}

impl Operator for BilinearSampler {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        sample(builder, inputs[0], inputs[1])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [batch, channels, _, _] = inputs[0].axes("data")?;
        inputs[1].constrain("grid", [batch, Some(2), None, None])?;
        let [batch, _, height, width] = inputs[1].axes("grid")?;
        outputs[0].constrain("output", [batch, channels, height, width])
    }
}

impl Operator for SpatialTransformer {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let generator =
            GridGenerator { transform_type: Transform::Affine, target_shape: self.target_shape.clone() };
        let grid = builder.emit(generator, &inputs[1..])?;
        sample(builder, inputs[0], grid)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let size = target_size(&self.target_shape)?;
        Channels::First.refine_resized(&mut inputs[0], &mut outputs[0], 2, |axis, _| Ok(size[axis]))?;
        inputs[1].constrain("loc", [outputs[0].extent(0), Some(6)])
    }
}
