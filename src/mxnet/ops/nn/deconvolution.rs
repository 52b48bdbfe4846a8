//! Transposed convolution.

use bytemuck::{cast_slice, cast_slice_mut};

use super::convolution::{Filters, Tuning, add_bias, inputs_with_bias};
use super::sliding::{Axis, Sliding, per_axis};
use crate::cpu::{ConvGeometry, DeconvWeights, Tail};
use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Deconvolution", "Applies the transpose of a convolution, which enlarges the data.")
        .inputs(&["data", "weight", "bias?"])
        .build(|deconvolution: Deconvolution| deconvolution.filters().map(|_| deconvolution));
}

attributes! {
    pub(crate) struct Deconvolution {
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
        adj: Dims<usize> = "()",
        target_shape: Dims<usize> = "()",
        num_filter: usize,
        num_group: usize = "1",
        workspace: u64 = "512",
        no_bias: bool = "true",
        cudnn_tune: Option<Tuning> = "None",
        cudnn_off: bool = "false",
        layout: Option<Layout> = "None",
    }
}

/// The extent of the output before anything is cropped.
fn uncropped(axis: &Axis, extent: usize) -> usize {
    extent.saturating_mul(axis.stride).saturating_add(axis.reach()).saturating_sub(axis.stride)
}

impl Deconvolution {
    fn filters(&self) -> Result<Filters> {
        let sliding = Sliding::new(&self.kernel, &self.stride, &self.dilate, &self.pad)?;
        per_axis("adj", &self.adj, sliding.rank(), 0)?;
        per_axis("target_shape", self.target().unwrap_or_default(), sliding.rank(), 1)?;
        Filters::new(sliding, self.num_filter, self.num_group, self.layout)
    }

    /// A target shape overrides `pad` and `adj`. Old files spell "none" as zeros.
    fn target(&self) -> Option<&[usize]> {
        self.target_shape.iter().any(|&extent| extent > 0).then_some(&self.target_shape)
    }

    /// What is cropped at the start of spatial axis `index`, and the extent that is left.
    fn crop(&self, index: usize, axis: &Axis, extent: usize) -> Result<(usize, usize)> {
        let whole = uncropped(axis, extent);
        let (padding, adjustment) = match self.target() {
            Some(target) => {
                let excess = whole.checked_sub(target[index]);
                let excess = excess
                    .ok_or_else(|| failure!("target_shape {} exceeds the extent {whole}", show(target)))?;
                (excess.div_ceil(2), excess % 2)
            }
            None => {
                let adjustment = self.adj.get(index).copied().unwrap_or(0);
                ensure!(adjustment < axis.stride, "adj is {}, but must be below the stride", show(&self.adj));
                (axis.padding, adjustment)
            }
        };
        let left =
            whole.saturating_add(adjustment).checked_sub(padding.saturating_mul(2)).filter(|&left| left > 0);
        Ok((
            padding,
            left.ok_or_else(|| failure!("a pad of {padding} leaves nothing of the extent {whole}"))?,
        ))
    }

    /// The layer as the tuned kernels take it, if it is 2-D, NCHW, fits the weight and has no target shape.
    pub(crate) fn geometry(&self, weight_shape: &[usize]) -> Option<ConvGeometry> {
        let (filters, &channels) = (self.filters().ok()?, weight_shape.first()?);
        let fits = filters.is_planar_with(weight_shape, [channels, filters.count / filters.groups]);
        filters
            .geometry(channels)
            .filter(|_| fits && channels.is_multiple_of(filters.groups) && self.target().is_none())
    }

    /// The filters whose padding is what is cropped for data of this shape.
    fn cropping_filters(&self, data: &[usize]) -> Result<Filters> {
        let mut filters = self.filters()?;
        let (size, first) = (filters.layout.image(data).size, 3 - filters.sliding.rank());
        for (index, (axis, &extent)) in filters.sliding.all_axes.iter_mut().zip(&size).skip(first).enumerate()
        {
            axis.padding = self.crop(index, axis, extent)?.0;
        }
        Ok(filters)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let filters = self.cropping_filters(inputs[0].shape)?;
        let weight = filters.layout.read_as(Channels::First, cpu, inputs[1])?;
        deconvolve(cpu, filters, inputs[0], &weight, inputs.get(2), &mut outputs[0])
    }
}

/// `weight` has its channels first, whatever the data's layout.
pub(super) fn deconvolve<T: Real>(
    cpu: &Cpu,
    filters: Filters,
    data: Input<T>,
    weight: &[T],
    bias: Option<&Input<T>>,
    output: &mut Output<T>,
) -> Result<()> {
    let Filters { layout, sliding, count, groups } = filters;
    let (image, result) = (layout.image(data.shape), layout.image(output.shape));
    if let Some(geometry) = filters.geometry(image.channels).filter(|_| T::IS_F32 && image.pixels() > 0) {
        let weights = DeconvWeights::pack(
            cpu,
            geometry,
            cast_slice(weight),
            None,
            bias.map(|bias| cast_slice(bias.values)),
        )?;
        let (data, size) = (layout.read_as(Channels::Last, cpu, data)?, [result.size[1], result.size[2]]);
        return layout.write_as(Channels::Last, cpu, output, |output| {
            weights.run(cpu, cast_slice(&data), image.extent(), size, Tail::default(), cast_slice_mut(output))
        });
    }
    let (data, rows) = (layout.read_as(Channels::First, cpu, data)?, count * sliding.taps());
    let gemm = Gemm {
        batch: groups,
        transpose_a: true,
        ..Gemm::new(rows / groups, image.pixels(), image.channels / groups)
    };
    let mut columns = cpu.scratch(rows.saturating_mul(image.pixels()))?;
    layout.write_as(Channels::First, cpu, output, |output| {
        for (index, planes) in output.chunks_mut(count * result.pixels()).enumerate() {
            T::multiply(gemm, cpu, weight, row(&data, index, image.channels * image.pixels()), &mut columns)?;
            sliding.fold(cpu, &columns, result.size, image.size, planes);
        }
        add_bias(cpu, bias, result.pixels(), output);
        Ok(())
    })
}

impl Operator for Deconvolution {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let filters = self.filters()?;
        let mut image = filters.refine_data(&mut inputs[0], &outputs[0])?;
        divide(image.channels, filters.groups, "channels")?;
        filters
            .refine_parameters(&mut inputs[1..], [image.channels, Some(filters.count / filters.groups)])?;
        image.channels = Some(filters.count);
        for (index, (extent, axis)) in image.size.iter_mut().zip(filters.sliding.axes()).enumerate() {
            *extent = extent.map(|extent| self.crop(index, axis, extent)).transpose()?.map(|(_, left)| left);
        }
        filters.layout.constrain(&mut outputs[0], "output", &image)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        inputs_with_bias(self.no_bias)
    }
}

impl GpuKernel for Deconvolution {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        self.cropping_filters(inputs[0].shape).ok()?.emit(work, inputs, outputs[0], true)
    }
}
