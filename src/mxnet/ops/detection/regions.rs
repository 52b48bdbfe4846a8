//! What the operators on regions of interest share. A region is a row: an image's index, and then a box.

use crate::mxnet::prelude::*;
use crate::ops::nn::roi_align::image_of;

pub(super) fn pooled_size(pooled_size: &[usize]) -> Result<[usize; 2]> {
    ensure!(!pooled_size.contains(&0), "pooled_size is {}, but must be positive", show(pooled_size));
    exactly("pooled_size", pooled_size)
}

pub(super) fn check_scale(spatial_scale: f32) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&spatial_scale),
        "spatial_scale is {spatial_scale}, but must be from 0 to 1"
    );
    Ok(())
}

/// Sets each output to `pool(region's index, region, image, [channel, y, x])`, where the image has its channels first.
pub(super) fn pool_bins<T: Real>(
    cpu: &Cpu,
    inputs: &[Input<T>],
    output: &mut Output<T>,
    pool: impl Fn(usize, &[T], &[T], [usize; 3]) -> Result<T> + Sync,
) -> Result<()> {
    let (Input { shape, values }, [_, channels, height, width]) = (inputs[0], dims(output.shape));
    try_for_rows(cpu, output.values, height * width, 16 * height * width, |plane, bins| {
        let region = row(inputs[1].values, plane / channels, inputs[1].shape[1]);
        bins.fill(T::zero());
        let Some(image) = image_of(region, shape[0])?.filter(|_| !values.is_empty()) else { return Ok(()) };
        let image = row(values, image, values.len() / shape[0]);
        for (bin, slot) in bins.iter_mut().enumerate() {
            *slot =
                pool(plane / channels, &region[1..], image, [plane % channels, bin / width, bin % width])?;
        }
        Ok(())
    })
}
