//! Batch normalisation with the moving statistics.

use crate::cuda::Formula;
use crate::mxnet::prelude::*;
use crate::ops::gpu::Mapping;

const INPUTS: &[&str] = &["data", "gamma", "beta", "moving_mean", "moving_var"];
const STATISTICS: &[&str] = &["moving_mean", "moving_var"];

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("BatchNorm", "Normalises each channel by its moving mean and variance.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .plain::<BatchNorm>();
    registry
        .declare("_contrib_BatchNormWithReLU", "Applies BatchNorm and then a rectifier.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .build(|base| Ok(Variant::Rectified(base)));
    registry
        .declare("BatchNorm_v1", "The first version of BatchNorm, whose channels are on axis 1.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .unlisted(STATISTICS)
        .build(|first: FirstVersion| Ok(Variant::plain(first.eps, first.fix_gamma, first.output_mean_var)));
    registry
        .declare("_contrib_SyncBatchNorm", "A BatchNorm that was trained across several devices.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .build(|sync: Synchronized| Ok(Variant::plain(sync.eps, sync.fix_gamma, sync.output_mean_var)));
}

attributes! {
    pub(crate) struct BatchNorm {
        eps: f64 = "0.0010000000474974513",
        momentum: f32 = "0.9",
        fix_gamma: bool = "true",
        use_global_stats: bool = "false",
        output_mean_var: bool = "false",
        axis: i32 = "1",
        cudnn_off: bool = "false",
        min_calib_range: Option<f32> = "None",
        max_calib_range: Option<f32> = "None",
    }

    struct FirstVersion {
        eps: f32 = "0.001",
        momentum: f32 = "0.9",
        fix_gamma: bool = "true",
        use_global_stats: bool = "false",
        output_mean_var: bool = "false",
    }

    struct Synchronized {
        eps: f32 = "0.001",
        momentum: f32 = "0.9",
        fix_gamma: bool = "true",
        use_global_stats: bool = "false",
        output_mean_var: bool = "false",
        ndev: i32 = "1",
        key: String,
    }
}

/// Half-precision data comes with single-precision parameters.
fn parameter_dtype(data: DType) -> DType {
    if matches!(data, DType::F16 | DType::BF16) { DType::F32 } else { data }
}

impl BatchNorm {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [data, gamma, beta, mean, variance] = std::array::from_fn(|index| inputs[index].values);
        let axis = resolve_axis(self.axis, inputs[0].shape.len())?;
        let [_, channels, inner] = split(inputs[0].shape, axis..axis + 1);
        let mut scale = cpu.scratch::<T>(channels)?;
        update(&mut scale, variance, |_, variance| (variance + T::of(self.eps)).sqrt().recip());
        if let [_, means, inverse_deviations] = outputs {
            means.values.copy_from_slice(mean);
            inverse_deviations.values.copy_from_slice(&scale);
        }
        if !self.fix_gamma {
            update(&mut scale, gamma, |scale, gamma| scale * gamma);
        }
        let scale = &*scale;
        if inner == 1 {
            for_rows(
                cpu,
                outputs[0].values,
                channels,
                0,
                #[inline(always)]
                |index, pixel| {
                    let terms = row(data, index, channels).iter().zip(mean).zip(scale).zip(beta);
                    for (slot, (((&value, &mean), &scale), &beta)) in pixel.iter_mut().zip(terms) {
                        *slot = (value - mean) * scale + beta;
                    }
                },
            );
        } else {
            for_rows(
                cpu,
                outputs[0].values,
                inner,
                0,
                #[inline(always)]
                |index, plane| {
                    let [mean, scale, beta] = [mean, scale, beta].map(|values| values[index % channels]);
                    update(plane, row(data, index, inner), |_, value| (value - mean) * scale + beta);
                },
            );
        }
        Ok(())
    }
}

impl Operator for BatchNorm {
    computed_as_real!();
    on_gpu!(layer => !layer.output_mean_var);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(rank) = inputs[0].rank() else { return Ok(()) };
        let channels = inputs[0].extent(resolve_axis(self.axis, rank)?);
        let names = INPUTS[1..].iter().chain(&["mean", "var"]);
        let per_channel = inputs[1..].iter_mut().chain(&mut outputs[1..]);
        per_channel.zip(names).try_for_each(|(shape, name)| shape.constrain(name, [channels]))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let (data, parameters) = (check_float(inputs[0])?, parameter_dtype(inputs[0]));
        if let Some(other) = inputs.iter().find(|&&dtype| dtype != data && dtype != parameters) {
            bail!("the parameters for {data} data must be {parameters}, not {other}");
        }
        Ok([data, parameters, parameters][..self.output_count()].into())
    }

    fn default_input_dtype(&self, index: usize, known: DType) -> DType {
        if index == 0 { known } else { parameter_dtype(known) }
    }

    fn output_count(&self) -> usize {
        if self.output_mean_var { 3 } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "mean", "var"][index].to_owned()
    }
}

impl GpuKernel for BatchNorm {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output) = (inputs[0], outputs[0]);
        let axis = resolve_axis(self.axis, data.shape.len()).ok()?;
        let [_, channels, inner] = split(data.shape, axis..axis + 1);
        let [gamma, beta, mean, variance] =
            [1, 2, 3, 4].map(|index| work.read_as(inputs[index], data.computed_dtype()));
        let gamma = (!self.fix_gamma).then_some(gamma);
        let arguments =
            arguments![output, data, data.count(), channels, inner, gamma, beta, mean, variance, self.eps];
        work.each_element(Source::Elementwise, c"batch_norm", output, arguments)
    }
}

enum Variant {
    Rectified(BatchNorm),
    /// Its third output is the variance itself.
    Plain(BatchNorm),
}

impl Variant {
    fn plain(eps: f32, fix_gamma: bool, output_mean_var: bool) -> Self {
        Self::Plain(BatchNorm {
            eps: eps.into(),
            momentum: 0.0,
            fix_gamma,
            use_global_stats: true,
            output_mean_var,
            axis: 1,
            cudnn_off: false,
            min_calib_range: None,
            max_calib_range: None,
        })
    }

    fn base(&self) -> &BatchNorm {
        let (Self::Rectified(base) | Self::Plain(base)) = self;
        base
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        self.base().compute(cpu, inputs, outputs)?;
        match (self, outputs) {
            (Self::Rectified(_), [output, ..]) => {
                output.values.iter_mut().for_each(|x| *x = x.at_least(T::zero()))
            }
            (Self::Plain(_), [_, _, variance]) => variance.values.copy_from_slice(inputs[4].values),
            _ => {}
        }
        Ok(())
    }
}

impl Operator for Variant {
    computed_as_real!();
    on_gpu!(layer => !layer.base().output_mean_var);

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.base().refine(inputs, outputs, mode)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        self.base().dtypes(inputs)
    }

    fn default_input_dtype(&self, index: usize, known: DType) -> DType {
        self.base().default_input_dtype(index, known)
    }

    fn output_count(&self) -> usize {
        self.base().output_count()
    }

    fn output_name(&self, index: usize) -> String {
        self.base().output_name(index)
    }
}

impl GpuKernel for Variant {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        self.base().emit(work, inputs, outputs)?;
        match self {
            Self::Rectified(_) => work.map(outputs[0], Mapping::of(Formula::Relu), outputs[0]),
            Self::Plain(_) => Some(()),
        }
    }
}
