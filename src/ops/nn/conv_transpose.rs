//! Transposed convolution.

use bytemuck::{cast_slice, cast_slice_mut};

use super::conv::add_bias;
use super::{Conv, Slide};
use crate::cpu::{ConvGeometry, DeconvWeights, Tail};
use crate::ops::prelude::*;

/// Runs `conv` backwards, so that its padding is cropped from the output. The inputs are data, a weight of
/// `[channels, filters / groups, kernel..]` whatever the layout, and perhaps a bias.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConvTranspose {
    pub conv: Conv,
    /// The pixels that are added at the end of the first, second and third spatial axis.
    pub extension: [usize; 3],
}

impl Slide {
    /// The pixels that the window covers from so many positions.
    pub fn covered(&self, positions: usize) -> usize {
        positions.saturating_mul(self.stride).saturating_add(self.reach()).saturating_sub(self.stride)
    }

    /// The padding around an image that has a whole stride for each position.
    fn cropped(&self) -> [usize; 2] {
        self.padding_around(self.stride)
    }
}

impl ConvTranspose {
    pub fn groups(&self) -> usize {
        self.conv.groups
    }

    /// See [`Conv::geometry`].
    pub fn geometry(&self, weight_shape: &[usize]) -> Option<ConvGeometry> {
        let [channels, per_group] = self.conv.leading_extents(weight_shape)?;
        self.conv.tuned(channels, per_group.checked_mul(self.conv.groups)?)
    }

    fn enlarged(&self, index: usize, extent: usize) -> Result<usize> {
        let axis = self.conv.sliding.axes()[index];
        let (whole, [before, after]) =
            (axis.covered(extent).saturating_add(self.extension[index]), axis.cropped());
        let left = whole.checked_sub(before + after).filter(|&left| left > 0);
        left.ok_or_else(|| failure!("a pad of {before} and {after} leaves nothing of the extent {whole}"))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (data, weight, bias, output) = (inputs[0], inputs[1].values, inputs.get(2), &mut outputs[0]);
        let Conv { layout, sliding, groups } = self.conv;
        let (image, result) = (layout.image(data.shape), layout.image(output.shape));
        if let Some(geometry) =
            self.conv.tuned(image.channels, result.channels).filter(|_| T::IS_F32 && image.pixels() > 0)
        {
            let weights = DeconvWeights::pack(
                cpu,
                geometry,
                cast_slice(weight),
                None,
                bias.map(|bias| cast_slice(bias.values)),
            )?;
            let (data, size) = (layout.read_as(Channels::Last, cpu, data)?, [result.size[1], result.size[2]]);
            return layout.write_as(Channels::Last, cpu, output, |output| {
                weights.run(
                    cpu,
                    cast_slice(&data),
                    image.extent(),
                    size,
                    Tail::default(),
                    cast_slice_mut(output),
                )
            });
        }
        let (data, rows) =
            (layout.read_as(Channels::First, cpu, data)?, result.channels.saturating_mul(sliding.taps()));
        let gemm = Gemm {
            batch: groups,
            transpose_a: true,
            ..Gemm::new(rows / groups, image.pixels(), image.channels / groups)
        };
        let mut columns = cpu.scratch(rows.saturating_mul(image.pixels()))?;
        layout.write_as(Channels::First, cpu, output, |output| {
            for (index, planes) in output.chunks_mut(result.channels * result.pixels()).enumerate() {
                T::multiply(
                    gemm,
                    cpu,
                    weight,
                    row(&data, index, image.channels * image.pixels()),
                    &mut columns,
                )?;
                sliding.fold(cpu, &columns, result.size, image.size, planes);
            }
            add_bias(cpu, bias, result.pixels(), output);
            Ok(())
        })
    }
}

impl Operator for ConvTranspose {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Conv { layout, groups, sliding } = self.conv;
        let is_fixed = sliding.axes().iter().all(|axis| matches!(axis.padding, super::Padding::Fixed(_)));
        ensure!(is_fixed, "what a transposed convolution crops cannot depend on its output");
        let mut image = self.conv.refine_data(&mut inputs[0], &outputs[0])?;
        divide(image.channels, groups, "channels")?;
        self.conv.refine_weight(&mut inputs[1], [image.channels, None])?;
        image.channels = product(&[inputs[1].extent(1), Some(groups)]);
        inputs.get_mut(2).map_or(Ok(()), |bias| bias.constrain("bias", [image.channels]))?;
        for (index, extent) in image.size.iter_mut().enumerate() {
            *extent = extent.map(|extent| self.enlarged(index, extent)).transpose()?;
        }
        layout.constrain(&mut outputs[0], "output", &image)
    }

    fn channel_axis(&self) -> Option<i32> {
        self.conv.channel_axis()
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self { conv: Conv { layout: self.conv.layout.moved()?, ..self.conv }, ..*self }, 1)
    }
}
