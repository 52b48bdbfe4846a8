//! Convolution, and what its relatives share with it.

use bytemuck::{cast_slice, cast_slice_mut};

use super::sliding::Sliding;
use crate::cpu::{Algorithm, ConvGeometry, ConvWeights, Tail};
use crate::mxnet::prelude::*;

/// Winograd's method saves little on fewer channels or pixels than these, and it rounds more.
const WINOGRAD_CHANNELS: usize = 32;
const WINOGRAD_PIXELS: usize = 100;

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary) in [
        ("Convolution", "Convolves data of one to three spatial axes with a bank of filters."),
        ("Convolution_v1", "The first version of Convolution."),
    ] {
        registry
            .declare(name, summary)
            .inputs(&["data", "weight", "bias?"])
            .build(|convolution: Convolution| convolution.filters().map(|_| convolution));
    }
}

choices! {
    pub(crate) enum Tuning { Fastest = "fastest", LimitedWorkspace = "limited_workspace", Off = "off" }
}

attributes! {
    pub(crate) struct Convolution {
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
        num_filter: usize,
        num_group: usize = "1",
        workspace: u64 = "1024",
        no_bias: bool = "false",
        cudnn_tune: Option<Tuning> = "None",
        cudnn_off: bool = "false",
        layout: Option<Layout> = "None",
    }
}

/// A checked bank of filters.
#[derive(Clone, Copy)]
pub(crate) struct Filters {
    pub sliding: Sliding,
    pub count: usize,
    pub groups: usize,
    pub layout: Channels,
}

impl Filters {
    pub fn new(sliding: Sliding, count: usize, groups: usize, layout: Option<Layout>) -> Result<Self> {
        check_positive("num_filter", count)?;
        check_positive("num_group", groups)?;
        divide(Some(count), groups, "filters")?;
        Ok(Self { sliding, count, groups, layout: Channels::of(layout, sliding.rank())? })
    }

    /// Reads the data's shape, and gives it the output's batch size.
    pub fn refine_data(&self, data: &mut PartialShape, output: &PartialShape) -> Result<PartialImage> {
        let mut image = self.layout.read(data, "data", self.sliding.rank())?;
        image.batch = image.batch.or(output.extent(0));
        self.layout.constrain(data, "data", &image)?;
        Ok(image)
    }

    /// Constrains the weight, whose two axes beside the kernel's are `leading`, and the bias if there is one.
    pub fn refine_parameters(&self, parameters: &mut [PartialShape], leading: [Extent; 2]) -> Result<()> {
        let size = self.sliding.axes().iter().map(|axis| Some(axis.kernel)).collect();
        let weight = PartialImage { batch: leading[0], channels: leading[1], size };
        self.layout.constrain(&mut parameters[0], "weight", &weight)?;
        parameters.get_mut(1).map_or(Ok(()), |bias| bias.constrain("bias", [Some(self.count)]))
    }

    /// The rule of a forward convolution. It gives the output's shape.
    pub fn refine(
        &self,
        data: &mut PartialShape,
        parameters: &mut [PartialShape],
        output: &mut PartialShape,
    ) -> Result<PartialImage> {
        let image = self.refine_data(data, output)?;
        self.refine_parameters(
            parameters,
            [Some(self.count), divide(image.channels, self.groups, "channels")?],
        )?;
        let result = PartialImage {
            batch: image.batch,
            channels: Some(self.count),
            size: self.sliding.positions(&image.size)?,
        };
        self.layout.constrain(output, "output", &result)?;
        Ok(result)
    }

    pub fn geometry(&self, in_channels: usize) -> Option<ConvGeometry> {
        let window = self.sliding.planar().filter(|_| in_channels > 0)?;
        Some(ConvGeometry { in_channels, out_channels: self.count, groups: self.groups, window })
    }

    /// Whether the filters are planar, channels first, and have a weight of this shape.
    pub fn is_planar_with(&self, weight_shape: &[usize], leading: [usize; 2]) -> bool {
        let [_, height, width] = self.sliding.all_axes;
        self.sliding.rank() == 2
            && self.layout == Channels::First
            && weight_shape == [leading[0], leading[1], height.kernel, width.kernel]
    }

    /// Multiplies each image's columns, which `unfold(image, columns)` writes, by `weight`.
    pub fn convolve_columns<T: Real>(
        &self,
        cpu: &Cpu,
        weight: &[T],
        positions: usize,
        output: &mut [T],
        unfold: impl Fn(usize, &mut [T]),
    ) -> Result<()> {
        let depth = weight.len() / self.count;
        let gemm = Gemm { batch: self.groups, ..Gemm::new(self.count / self.groups, positions, depth) };
        let mut columns = cpu.scratch((self.groups * depth).saturating_mul(positions))?;
        output.chunks_mut(self.count * positions).enumerate().try_for_each(|(image, output)| {
            unfold(image, &mut columns);
            T::multiply(gemm, cpu, weight, &columns, output)
        })
    }
}

/// Adds its channel's bias to each plane of `len` values.
pub(crate) fn add_bias<T: Real>(cpu: &Cpu, bias: Option<&Input<T>>, len: usize, planes: &mut [T]) {
    let Some(&Input { values: bias, .. }) = bias else { return };
    for_rows(cpu, planes, len, 0, |index, plane| {
        let bias = bias[index % bias.len()];
        plane.iter_mut().for_each(|value| *value += bias);
    });
}

pub(super) fn inputs_with_bias(no_bias: bool) -> Option<&'static [&'static str]> {
    (!no_bias).then_some(&["data", "weight", "bias"])
}

impl Convolution {
    fn filters(&self) -> Result<Filters> {
        let sliding = Sliding::new(&self.kernel, &self.stride, &self.dilate, &self.pad)?;
        Filters::new(sliding, self.num_filter, self.num_group, self.layout)
    }

    /// The layer as the tuned kernels take it, if it is 2-D, NCHW, and fits the weight.
    pub(crate) fn geometry(&self, weight_shape: &[usize]) -> Option<ConvGeometry> {
        let (filters, &per_group) = (self.filters().ok()?, weight_shape.get(1)?);
        let geometry = filters.geometry(per_group.checked_mul(filters.groups)?);
        geometry.filter(|_| filters.is_planar_with(weight_shape, [filters.count, per_group]))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let filters @ Filters { layout, sliding, .. } = self.filters()?;
        let (image, result) = (layout.image(inputs[0].shape), layout.image(outputs[0].shape));
        let weight = layout.read_as(Channels::First, cpu, inputs[1])?;
        if let Some(geometry) = filters.geometry(image.channels).filter(|_| T::IS_F32 && image.pixels() > 0) {
            let bias = inputs.get(2).map(|bias| cast_slice(bias.values));
            let is_large = image.channels.min(filters.count) / filters.groups >= WINOGRAD_CHANNELS
                && result.batch * result.pixels() >= WINOGRAD_PIXELS;
            let algorithm = if is_large { Algorithm::Winograd(4) } else { Algorithm::Direct };
            let weights =
                ConvWeights::pack(cpu, geometry, cast_slice(&weight), None, bias)?.with_algorithm(algorithm);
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
            filters.convolve_columns(cpu, &weight, result.pixels(), output, |index, columns| {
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

impl Operator for Convolution {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (filters, (data, parameters)) = (self.filters()?, inputs.split_at_mut(1));
        filters.refine(&mut data[0], parameters, &mut outputs[0])?;

        // Without a stride, the output's size also tells the data's.
        let mut image = filters.layout.read(&outputs[0], "output", filters.sliding.rank())?;
        image.channels = None;
        for (extent, axis) in image.size.iter_mut().zip(filters.sliding.axes()) {
            let unstrided = extent.filter(|_| axis.stride == 1);
            *extent = unstrided.and_then(|extent| (extent + axis.reach() - 1).checked_sub(2 * axis.padding));
        }
        filters.layout.constrain(&mut data[0], "data", &image)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        inputs_with_bias(self.no_bias)
    }
}

impl GpuKernel for Convolution {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        self.filters().ok()?.emit(work, inputs, outputs[0], false)
    }
}
