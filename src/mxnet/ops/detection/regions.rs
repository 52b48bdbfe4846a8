//! What the operators on regions of interest share. A region is a row: an image's index, and then a box.

use crate::mxnet::prelude::*;

/// The most samples along one side of a bin. It bounds the time that an absurd region can take.
const MAX_SAMPLES: usize = 1 << 12;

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

/// The samples along one side of a bin: `requested` if that is positive, otherwise one for each pixel.
pub(super) fn sample_count<T: Real>(requested: i32, bin: T) -> Result<usize> {
    let count = if requested > 0 { T::of(requested) } else { bin.ceil().at_least(T::zero()) };
    count.index_below(MAX_SAMPLES + 1, "the number of samples across a bin")
}

/// The image that a region lies in. A negative index marks a region that is only padding.
pub(super) fn image_of<T: Real>(region: &[T], batch: usize) -> Result<Option<usize>> {
    (region[0] > -T::one()).then(|| region[0].index_below(batch, "a region's image")).transpose()
}

/// The rule for data, regions of `columns` values, and an output whose channels follow from the data's.
pub(super) fn refine_regions(
    inputs: &mut [PartialShape],
    output: &mut PartialShape,
    layout: Channels,
    columns: usize,
    size: [usize; 2],
    channels: impl Fn(Extent) -> Result<Extent>,
) -> Result<()> {
    let channels = channels(layout.read(&inputs[0], "data", 2)?.channels)?;
    inputs[1].constrain("rois", [output.extent(0), Some(columns)])?;
    let result =
        PartialImage { batch: inputs[1].extent(0), channels, size: size.into_iter().map(Some).collect() };
    layout.constrain(output, "output", &result)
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
