//! Batch normalisation with the moving statistics.

use crate::mxnet::prelude::*;
use crate::ops::nn::BatchNorm;
use crate::ops::tensor::{Arithmetic, Unary};

const INPUTS: &[&str] = &["data", "gamma", "beta", "moving_mean", "moving_var"];
const STATISTICS: &[&str] = &["moving_mean", "moving_var"];

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("BatchNorm", "Normalises each channel by its moving mean and variance.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .build(|given| Ok(Variant::new(given, false)));
    registry
        .declare("_contrib_BatchNormWithReLU", "Applies BatchNorm and then a rectifier.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .build(|given| Ok(Variant::new(given, true)));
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
    struct Given {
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

struct Variant {
    layer: BatchNorm,
    rectifies: bool,
    gives_statistics: bool,
    /// Whether the output `var` is really the inverse of the standard deviation.
    inverts_variance: bool,
}

impl Variant {
    fn new(Given { eps, fix_gamma, output_mean_var, axis, .. }: Given, rectifies: bool) -> Self {
        let layer = BatchNorm { epsilon: eps, axis, ignores_scale: fix_gamma };
        Self { layer, rectifies, gives_statistics: output_mean_var, inverts_variance: true }
    }

    fn plain(eps: f32, fix_gamma: bool, output_mean_var: bool) -> Self {
        let layer = BatchNorm { epsilon: eps.into(), axis: 1, ignores_scale: fix_gamma };
        Self { layer, rectifies: false, gives_statistics: output_mean_var, inverts_variance: false }
    }
}

impl Operator for Variant {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let mut outputs: ValueIds = smallvec![builder.emit(self.layer, inputs)?];
        if self.rectifies {
            outputs[0] = builder.unary(Unary::Relu, outputs[0])?;
        }
        if self.gives_statistics {
            let dtype = parameter_dtype(builder.dtype(inputs[0])?);
            outputs.extend([builder.cast(inputs[3], dtype)?, builder.cast(inputs[4], dtype)?]);
            if self.inverts_variance {
                let floored = builder.with_scalar(Arithmetic::Add, outputs[2], self.layer.epsilon)?;
                outputs[2] = builder.unary(Unary::ReciprocalSqrt, floored)?;
            }
        }
        Ok(outputs)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(rank) = inputs[0].rank() else { return Ok(()) };
        let channels = inputs[0].extent(resolve_axis(self.layer.axis, rank)?);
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
        if self.gives_statistics { 3 } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "mean", "var"][index].to_owned()
    }
}
