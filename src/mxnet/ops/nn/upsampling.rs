//! Enlarging images by a whole factor.

use super::sliding::sliding;
use crate::mxnet::prelude::*;
use crate::ops::nn::{Alignment, Conv, ConvTranspose, Interpolation, Nearest, Resize};
use crate::ops::tensor::Arithmetic;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("UpSampling", "Enlarges images by repeating pixels, or with a learned bilinear filter.")
        .inputs(&["data[]"])
        .build(|upsampling: UpSampling| {
            check_positive("scale", upsampling.scale)?;
            check_positive("num_args", upsampling.num_args).map(|()| upsampling)
        });
}

choices! {
    enum SampleType { Bilinear = "bilinear", Nearest = "nearest" }

    enum Merge { Concat = "concat", Sum = "sum" }
}

attributes! {
    struct UpSampling {
        scale: usize,
        num_filter: usize = "0",
        sample_type: SampleType,
        multi_input_mode: Merge = "concat",
        num_args: usize,
        workspace: u64 = "512",
    }
}

impl UpSampling {
    fn kernel(&self) -> usize {
        2 * self.scale - self.scale % 2
    }

    /// Adds a further input to `result`. It is enlarged by whatever factor gives it the result's size.
    fn refine_further(&self, input: &mut PartialShape, result: &mut PartialImage) -> Result<()> {
        let mut image = Channels::First.read(input, "data", 2)?;
        if let [Some(height), Some(width), Some(full_height), Some(full_width)] =
            [image.size[0], image.size[1], result.size[0], result.size[1]]
        {
            let scale = full_height / height.max(1);
            let fits = scale > 0
                && [height, width].map(|extent| extent.saturating_mul(scale)) == [full_height, full_width];
            ensure!(fits, "no whole factor enlarges {input} to {full_height}x{full_width}");
        }
        match self.multi_input_mode {
            Merge::Concat => {
                result.channels = result.channels.zip(image.channels).map(|(a, b)| a.saturating_add(b))
            }
            Merge::Sum => image.channels = result.channels,
        }
        image.batch = result.batch;
        Channels::First.constrain(input, "data", &image)
    }
}

impl Operator for UpSampling {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        if self.sample_type == SampleType::Bilinear {
            let sliding = sliding(&[self.kernel(); 2], &[self.scale; 2], &[], &[self.scale / 2; 2])?;
            let conv = Conv { sliding, groups: builder.shape(inputs[1])?[0], layout: Channels::First };
            return Ok(smallvec![builder.emit(ConvTranspose { conv, extension: [0; 3] }, inputs)?]);
        }
        let [_, _, height, width] = dims(&builder.expected_shape(0)?);
        let resize =
            Resize::planar([height, width], Interpolation::Nearest(Nearest::Floor), Alignment::Origins);
        let parts: ValueIds =
            inputs.iter().map(|&input| builder.emit(resize.clone(), &[input])).collect::<Result<_>>()?;
        let output = match self.multi_input_mode {
            Merge::Concat if parts.len() > 1 => builder.concat(&parts, 1),
            _ => parts[1..]
                .iter()
                .try_fold(parts[0], |total, &part| builder.binary(Arithmetic::Add, total, part)),
        };
        Ok(smallvec![output?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let mut result = Channels::First.read(&inputs[0], "data", 2)?;
        result.batch = result.batch.or(outputs[0].extent(0));
        Channels::First.constrain(&mut inputs[0], "data", &result)?;
        result.size.iter_mut().for_each(|extent| *extent = product(&[*extent, Some(self.scale)]));
        if self.sample_type == SampleType::Bilinear {
            inputs[1]
                .constrain("weight", [result.channels, Some(1), Some(self.kernel()), Some(self.kernel())])?;
        } else {
            inputs[1..].iter_mut().try_for_each(|input| self.refine_further(input, &mut result))?;
        }
        Channels::First.constrain(&mut outputs[0], "output", &result)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        (self.sample_type == SampleType::Bilinear).then_some(&["data", "weight"])
    }
}
