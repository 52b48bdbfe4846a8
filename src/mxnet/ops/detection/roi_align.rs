//! Averaging bilinear samples over the bins of regions of interest.

use super::regions::{check_scale, pooled_size};
use crate::mxnet::prelude::*;
use crate::ops::nn::RoiAlign;
use crate::ops::nn::bilinear::{Between, interpolate};
use crate::ops::nn::roi_align::{Side, refine_regions};
use crate::ops::nn::roi_pool::pool_bins;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_ROIAlign", "The average of bilinear samples in each bin of each region.")
        .inputs(&["data", "rois"])
        .build(|given: Upright| {
            check_scale(given.spatial_scale)?;
            Ok(RoiAlign {
                size: pooled_size(&given.pooled_size)?,
                scale: given.spatial_scale,
                samples: given.sample_ratio,
                is_aligned: given.aligned,
                is_position_sensitive: given.position_sensitive,
                layout: Channels::First,
            })
        });
    registry
        .declare(
            "_contrib_RROIAlign",
            "Like ROIAlign, for regions given by centre, size and angle in degrees.",
        )
        .inputs(&["data", "rois"])
        .build(|align: Rotated| check_scale(align.spatial_scale).map(|()| align));
}

attributes! {
    struct Upright {
        pooled_size: Dims<usize>,
        spatial_scale: f32,
        sample_ratio: i32 = "-1",
        position_sensitive: bool = "false",
        aligned: bool = "false",
    }

    struct Rotated { pooled_size: Dims<usize>, spatial_scale: f32, sampling_ratio: i32 = "-1" }
}

impl Rotated {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, _, height, width] = dims(inputs[0].shape);
        pool_bins(cpu, inputs, &mut outputs[0], |_, region, image, [channel, y, x]| {
            let [center_x, center_y, across, down] =
                std::array::from_fn(|at| region[at] * T::of(self.spatial_scale));
            let side = |length: T, bins| {
                let length = length.at_least(T::one());
                Side::new(-length.half(), length, bins, self.sampling_ratio)
            };
            let (lines, columns) = (side(down, self.pooled_size[0])?, side(across, self.pooled_size[1])?);
            let (plane, (sin, cos)) = (row(image, channel, height * width), region[4].to_radians().sin_cos());
            let sample = |dy: T, dx: T| {
                let (y, x) = (dy * cos - dx * sin + center_y, dx * cos + dy * sin + center_x);
                interpolate(plane, width, Between::near(y, height), Between::near(x, width))
            };
            let total: T =
                lines.points(y).flat_map(|dy| columns.points(x).map(move |dx| sample(dy, dx))).sum();
            Ok(total / T::count(lines.samples * columns.samples))
        })
    }
}

impl Operator for Rotated {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        refine_regions(inputs, &mut outputs[0], Channels::First, 6, pooled_size(&self.pooled_size)?, Ok)
    }
}
