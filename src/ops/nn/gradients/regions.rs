//! The gradients of pooling over regions of interest. The regions themselves have none.

use crate::ops::nn::roi_align::{Shares, image_of};
use crate::ops::nn::{RoiAlign, RoiPool};
use crate::ops::prelude::*;
use crate::ops::rules::with_channels_last;

impl Differentiable for RoiAlign {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let operator = RoiAlignGradient { layer: *self, shape: builder.shape(step.inputs[0])? };
        Ok(smallvec![Some(builder.emit(operator, &[step.gradient, step.inputs[1]])?), None])
    }
}

/// The inputs are the gradient and the regions.
#[derive(Clone, Debug, PartialEq)]
struct RoiAlignGradient {
    layer: RoiAlign,
    /// The images'.
    shape: Shape,
}

impl RoiAlignGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let RoiAlign { layout, size: [down, across], is_position_sensitive, .. } = self.layer;
        let (image, result) = (layout.image(&self.shape), layout.image(inputs[0].shape));
        let (gradient, [_, height, width]) = (layout.read_as(Channels::Last, cpu, inputs[0])?, image.size);
        let bins = down * across;
        layout.write_as(Channels::Last, cpu, &mut outputs[0], |output| {
            try_for_rows(
                cpu,
                output,
                image.channels * image.pixels(),
                gradient.len(),
                #[inline(always)]
                |sample, output| {
                    output.fill(T::zero());
                    for (index, region) in inputs[1].values.chunks_exact(5).enumerate() {
                        if image_of(region, image.batch)? != Some(sample) {
                            continue;
                        }
                        let lines = Shares::new(cpu, self.layer.side(&region[1..], 1)?, down, height)?;
                        let columns = Shares::new(cpu, self.layer.side(&region[1..], 0)?, across, width)?;
                        for bin in 0..bins {
                            let terms = row(&gradient, index * bins + bin, result.channels);
                            let ((top, line_shares), (left, column_shares)) =
                                (lines.of(bin / across), columns.of(bin % across));
                            for (y, &line_share) in (top..).zip(line_shares) {
                                for (x, &column_share) in (left..).zip(column_shares) {
                                    let (pixel, share) = (
                                        row_mut(output, y * width + x, image.channels),
                                        line_share * column_share,
                                    );
                                    if is_position_sensitive {
                                        let own = pixel.iter_mut().skip(bin).step_by(bins);
                                        own.zip(terms).for_each(|(sum, &term)| *sum += term * share);
                                    } else {
                                        update(pixel, terms, |sum, term| sum + term * share);
                                    }
                                }
                            }
                        }
                    }
                    Ok(())
                },
            )
        })
    }
}

impl Operator for RoiAlignGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![self.shape.clone()])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let layer = RoiAlign { layout: self.layer.layout.moved()?, ..self.layer };
        Twin::of(Self { layer, shape: with_channels_last(&self.shape, rank)? }, 1)
    }
}

impl Differentiable for RoiPool {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let inputs = [step.gradient, step.inputs[0], step.inputs[1]];
        Ok(smallvec![Some(builder.emit(RoiPoolGradient(*self), &inputs)?), None])
    }
}

/// The inputs are the gradient, the images and the regions. Of equal maxima, the first gets the gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
struct RoiPoolGradient(RoiPool);

impl RoiPoolGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([batch, channels, height, width], [down, across]) = (dims(inputs[1].shape), self.0.size);
        let cost = 16 * inputs[0].values.len() / channels;
        try_for_rows(cpu, outputs[0].values, height * width, cost, |plane, output| {
            let values = row(inputs[1].values, plane, height * width);
            output.fill(T::zero());
            for (index, region) in inputs[2].values.chunks_exact(5).enumerate() {
                if image_of(region, batch)? != Some(plane / channels) {
                    continue;
                }
                let terms = row(inputs[0].values, index * channels + plane % channels, down * across);
                for (bin, &term) in terms.iter().enumerate() {
                    let [lines, columns] =
                        self.0.bin(&region[1..], [bin / across, bin % across], [height, width]);
                    let pixels = lines.flat_map(|y| columns.clone().map(move |x| y * width + x));
                    let is_above =
                        |pixel: usize, best: usize| values[pixel] > values[best] || values[best].is_nan();
                    if let Some(best) =
                        pixels.reduce(|best, pixel| if is_above(pixel, best) { pixel } else { best })
                    {
                        output[best] += term;
                    }
                }
            }
            Ok(())
        })
    }
}

impl Operator for RoiPoolGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![inputs[1].into()])
    }
}
