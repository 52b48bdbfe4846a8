//! Regions of interest, and suppression.

use crate::onnx::ops::prelude::*;
use crate::ops::nn::bilinear::Between;
use crate::ops::nn::roi_pool::pool_bins;
use crate::ops::nn::{BoxFormat, RoiAlign, RoiPool, SelectBoxes};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("RoiAlign", 10.., 3..=3, roi_align),
    op("MaxRoiPool", 1.., 2..=2, |node| {
        let size = exactly("pooled_shape", &node.required::<Vec<usize>>("pooled_shape")?)?;
        node.or("spatial_scale", 1.0).and_then(|scale| node.is(RoiPool { size, scale }))
    }),
    op("NonMaxSuppression", 10.., 2..=5, |node| {
        let format = if node.or("center_point_box", false)? { BoxFormat::Center } else { BoxFormat::Corner };
        node.lower(move |b, x| {
            let most_per_class = x.number(b, 2)?.unwrap_or(0.0) as usize;
            let max_overlap = x.number(b, 3)?.unwrap_or(0.0) as f32;
            ensure!(
                (0.0..=1.0).contains(&max_overlap),
                "iou_threshold is {max_overlap}, but must be from 0 to 1"
            );
            let min_score = x.number(b, 4)?.unwrap_or(f64::NEG_INFINITY) as f32;
            b.emit(SelectBoxes { most_per_class, min_score, max_overlap, format }, &[x[0], x[1]])
        })
    }),
];

fn roi_align(node: &mut Node<'_>) -> Result<Lowering> {
    let usual = if node.opset() < 16 { "output_half_pixel" } else { "half_pixel" };
    let align = RoiAlign {
        size: [node.or("output_height", 1)?, node.or("output_width", 1)?],
        scale: node.or("spatial_scale", 1.0)?,
        samples: node.or("sampling_ratio", 0)?,
        is_aligned: node.choice(
            "coordinate_transformation_mode",
            usual,
            &[("half_pixel", true), ("output_half_pixel", false)],
        )?,
        is_position_sensitive: false,
        layout: Channels::First,
    };
    let takes_max = node.choice("mode", "avg", &[("avg", false), ("max", true)])?;
    node.lower(move |b, x| {
        let images = b.cast(x[2], b.dtype(x[1])?)?;
        let images = b.deferred(&[images], |b, images| b.insert_axis(images[0], 1))?;
        let inputs = [x[0], b.concat(&[images, x[1]], 1)?];
        if takes_max { b.emit(GreatestTerm(align), &inputs) } else { b.emit(align, &inputs) }
    })
}

/// ONNX's mode `max`: not the greatest sample of a bin, but the greatest of the weighted pixels that make its samples.
struct GreatestTerm(RoiAlign);

impl GreatestTerm {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, _, height, width] = dims(inputs[0].shape);
        pool_bins(cpu, inputs, &mut outputs[0], |_, corners, image, [channel, y, x]| {
            let (plane, lines, columns) =
                (row(image, channel, height * width), self.0.side(corners, 1)?, self.0.side(corners, 0)?);
            let taps =
                |point, extent| Between::near(point, extent).map_or([(0, T::zero()); 2], |between| between.0);
            let terms = lines.points(y).flat_map(|y| taps(y, height)).flat_map(|(y, share)| {
                columns
                    .points(x)
                    .flat_map(move |x| taps(x, width))
                    .map(move |(x, weight)| plane[y * width + x] * share * weight)
            });
            Ok(terms.reduce(T::max).unwrap_or_default())
        })
    }
}

impl Operator for GreatestTerm {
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
