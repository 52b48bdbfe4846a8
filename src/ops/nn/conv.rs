//! Convolution, and what its relatives share with it.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Padding, Sliding};
use crate::cpu::{Algorithm, ConvGeometry, ConvWeights, Tail};
use crate::ops::prelude::*;

/// Winograd's method saves little on fewer channels or pixels than these, and it rounds more.
const WINOGRAD_CHANNELS: usize = 32;
const WINOGRAD_PIXELS: usize = 100;

/// The inputs are data, a weight of `[filters, channels / groups, kernel..]` whatever the layout, and perhaps a bias.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conv {
    pub sliding: Sliding,
    pub groups: usize,
    pub layout: Channels,
}

impl Conv {
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// The layer as the tuned kernels take it, if it has its channels first, no depth, and fits the weight. To them,
    /// an image of one axis has a height of 1.
    pub fn geometry(&self, weight_shape: &[usize]) -> Option<ConvGeometry> {
        let [filters, per_group] = self.leading_extents(weight_shape)?;
        self.tuned(per_group.checked_mul(self.groups)?, filters)
    }

    /// The first two extents of a weight, if the rest fit the kernel and the channels come first.
    pub(super) fn leading_extents(&self, weight_shape: &[usize]) -> Option<[usize; 2]> {
        let (leading, kernel) = weight_shape.split_first_chunk()?;
        let fits = kernel.iter().copied().eq(self.sliding.axes().iter().map(|axis| axis.kernel));
        (fits && self.layout == Channels::First).then_some(*leading)
    }

    pub(super) fn tuned(&self, in_channels: usize, out_channels: usize) -> Option<ConvGeometry> {
        let divide =
            [in_channels, out_channels].iter().all(|&count| count > 0 && count.is_multiple_of(self.groups));
        let window = self.sliding.planar().filter(|_| divide)?;
        Some(ConvGeometry { in_channels, out_channels, groups: self.groups, window })
    }

    /// Reads the data's shape, and gives it the output's batch size.
    pub(super) fn refine_data(&self, data: &mut PartialShape, output: &PartialShape) -> Result<PartialImage> {
        check_positive("the number of groups", self.groups)?;
        let mut image = self.layout.read(data, "data", self.sliding.rank())?;
        image.batch = image.batch.or(output.extent(0));
        self.layout.constrain(data, "data", &image)?;
        Ok(image)
    }

    /// Constrains the weight, whose two axes beside the kernel's are `leading`.
    pub(crate) fn refine_weight(&self, weight: &mut PartialShape, leading: [Extent; 2]) -> Result<()> {
        weight.constrain(
            "weight",
            leading.into_iter().chain(self.sliding.axes().iter().map(|axis| Some(axis.kernel))),
        )
    }

    /// The rule from the data forwards. It gives the output's shape.
    pub(super) fn refine_forwards(
        &self,
        data: &mut PartialShape,
        parameters: &mut [PartialShape],
        output: &mut PartialShape,
    ) -> Result<PartialImage> {
        let (image, filters) = (self.refine_data(data, output)?, parameters[0].extent(0));
        divide(filters, self.groups, "filters")?;
        self.refine_weight(&mut parameters[0], [filters, divide(image.channels, self.groups, "channels")?])?;
        parameters.get_mut(1).map_or(Ok(()), |bias| bias.constrain("bias", [filters]))?;
        let result = PartialImage {
            batch: image.batch,
            channels: filters,
            size: self.sliding.positions(&image.size)?,
        };
        self.layout.constrain(output, "output", &result)?;
        Ok(result)
    }

    /// Multiplies each image's columns, which `unfold(image, columns)` writes, by `weight`.
    pub(super) fn convolve_columns<T: Real>(
        &self,
        cpu: &Cpu,
        weight: Input<T>,
        positions: usize,
        output: &mut [T],
        unfold: impl Fn(usize, &mut [T]),
    ) -> Result<()> {
        let (filters, depth) = (weight.shape[0], weight.values.len() / weight.shape[0]);
        let gemm = Gemm { batch: self.groups, ..Gemm::new(filters / self.groups, positions, depth) };
        let mut columns = cpu.scratch((self.groups * depth).saturating_mul(positions))?;
        output.chunks_mut(filters * positions).enumerate().try_for_each(|(image, output)| {
            unfold(image, &mut columns);
            T::multiply(gemm, cpu, weight.values, &columns, output)
        })
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (Self { layout, sliding, groups }, weight) = (*self, inputs[1]);
        let (image, result) = (layout.image(inputs[0].shape), layout.image(outputs[0].shape));
        if let Some(geometry) =
            self.tuned(image.channels, result.channels).filter(|_| T::IS_F32 && image.pixels() > 0)
        {
            let bias = inputs.get(2).map(|bias| cast_slice(bias.values));
            let is_large = image.channels.min(result.channels) / groups >= WINOGRAD_CHANNELS
                && result.batch * result.pixels() >= WINOGRAD_PIXELS;
            let algorithm = if is_large { Algorithm::Winograd(4) } else { Algorithm::Direct };
            let weights = ConvWeights::pack(cpu, geometry, cast_slice(weight.values), None, bias)?
                .with_algorithm(algorithm);
            let run = if layout == Channels::First { ConvWeights::run_planar } else { ConvWeights::run };
            return layout.write_as(Channels::Last, cpu, &mut outputs[0], |output| {
                run(
                    &weights,
                    cpu,
                    cast_slice(inputs[0].values),
                    image.extent(),
                    Tail::default(),
                    cast_slice_mut(output),
                )
            });
        }
        let data = layout.read_as(Channels::First, cpu, inputs[0])?;
        layout.write_as(Channels::First, cpu, &mut outputs[0], |output| {
            self.convolve_columns(cpu, weight, result.pixels(), output, |index, columns| {
                sliding.unfold(
                    cpu,
                    row(&data, index, image.channels * image.pixels()),
                    image.size,
                    result.size,
                    columns,
                );
            })?;
            add_bias(cpu, inputs.get(2), result.pixels(), output);
            Ok(())
        })
    }
}

/// Adds its channel's bias to each plane of `len` values.
pub(super) fn add_bias<T: Real>(cpu: &Cpu, bias: Option<&Input<T>>, len: usize, planes: &mut [T]) {
    let Some(&Input { values: bias, .. }) = bias else { return };
    for_rows(cpu, planes, len, 0, |index, plane| {
        let bias = bias[index % bias.len()];
        plane.iter_mut().for_each(|value| *value += bias);
    });
}

impl Operator for Conv {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (data, parameters) = inputs.split_at_mut(1);
        self.refine_forwards(&mut data[0], parameters, &mut outputs[0])?;

        // Without a stride, the output's size also tells the data's.
        let mut image = self.layout.read(&outputs[0], "output", self.sliding.rank())?;
        image.channels = None;
        for (extent, axis) in image.size.iter_mut().zip(self.sliding.axes()) {
            *extent = match (*extent, axis.padding, axis.stride) {
                (Some(extent), Padding::Fixed([before, after]), 1) => {
                    (extent + axis.reach() - 1).checked_sub(before + after)
                }
                _ => None,
            };
        }
        self.layout.constrain(&mut data[0], "data", &image)
    }

    fn channel_axis(&self) -> Option<i32> {
        Some(self.layout.axis())
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self { layout: self.layout.moved()?, ..*self }, 1)
    }
}
