//! From channels-last levels to a model's channels-first values.

use super::Pictures;
use crate::mxnet::prelude::*;

attributes! {
    struct Normalize { mean: Tuple = "(0,0,0,0)", std: Tuple = "(1,1,1,1)" }
}

struct ToTensor;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "_image_to_tensor",
            "Turns channels-last levels of 0 to 255 into channels-first floats of 0 to 1.",
        )
        .build(|()| Ok(ToTensor));
    registry
        .declare("_image_normalize", "Subtracts each channel's mean and divides by its std, channels first.")
        .plain::<Normalize>();
}

impl Operator for ToTensor {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let Pictures { batch, size, channels } = Pictures::of(inputs[0])?;
        Ok(smallvec![batch.into_iter().chain([channels, size.height, size.width]).collect()])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::F32])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let pictures = Pictures::of(inputs[0].shape)?;
        let (pixels, channels) = (pictures.pixels(), pictures.channels);
        for (index, plane) in outputs[0].values::<f32>().chunks_exact_mut(pixels).enumerate() {
            with_element!(inputs[0].dtype, T => {
                let picture = &inputs[0].values::<T>()[index / channels * channels * pixels..];
                for (value, pixel) in plane.iter_mut().zip(picture.chunks_exact(channels)) {
                    *value = pixel[index % channels].cast::<f32>() / 255.0;
                }
            });
        }
        Ok(())
    }
}

impl Operator for Normalize {
    differentiable!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let (&[channels, _, _] | &[_, channels, _, _]) = inputs[0] else {
            bail!("the shape {} is not (channels,height,width) or a batch of that", show(inputs[0]));
        };
        for (name, values) in [("mean", &self.mean), ("std", &self.std)] {
            let is_uniform = values.first().is_some_and(|first| values.iter().all(|value| value == first));
            ensure!(
                is_uniform || values.len() == channels,
                "{name} is {} for {channels} channels",
                show(values)
            );
        }
        Ok(smallvec![Shape::from(inputs[0])])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (input, shape) = (inputs[0], &inputs[0].shape[inputs[0].shape.len() - 3..]);
        let (channels, pixels) = (shape[0], shape[1] * shape[2]);
        let of_plane = |values: &Tuple, plane: usize| f64::from(values[plane % channels % values.len()]);
        with_element!(input.dtype, T => {
            for (plane, results) in outputs[0].values::<T>().chunks_exact_mut(pixels).enumerate() {
                let (mean, std) = (of_plane(&self.mean, plane), of_plane(&self.std, plane));
                for (result, &value) in results.iter_mut().zip(&input.values::<T>()[plane * pixels..]) {
                    *result = Element::from_f64((Element::to_f64(value) - mean) / std);
                }
            }
        });
        Ok(())
    }
}

impl Differentiable for Normalize {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let scaling = Self { mean: Tuple(smallvec![0.0]), std: self.std.clone() };
        Ok(smallvec![Some(builder.emit(scaling, &[step.gradient])?)])
    }
}
