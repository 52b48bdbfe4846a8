//! Batch normalisation with the moving statistics or, in training, with those of the batch.

use std::sync::Arc;

use crate::mxnet::prelude::*;
use crate::ops::nn::BatchNorm;
use crate::ops::nn::gradients::{BatchMoments, ByOwnMoments};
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
        .build(|first: FirstVersion| Ok(Variant::plain(first)));
    registry
        .declare("_contrib_SyncBatchNorm", "A BatchNorm that was trained across several devices.")
        .inputs(INPUTS)
        .auxiliary(STATISTICS)
        .build(|Synchronized { eps, momentum, fix_gamma, use_global_stats, output_mean_var, .. }| {
            Ok(Variant::plain(FirstVersion { eps, momentum, fix_gamma, use_global_stats, output_mean_var }))
        });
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
    /// The share of the moving statistics that a batch leaves, unless training uses them as they are.
    momentum: Option<f64>,
    rectifies: bool,
    gives_statistics: bool,
    /// Whether the output `var` is really the inverse of the standard deviation.
    inverts_variance: bool,
}

impl Variant {
    fn new(given: Given, rectifies: bool) -> Self {
        Self {
            layer: BatchNorm { epsilon: given.eps, axis: given.axis, ignores_scale: given.fix_gamma },
            momentum: (!given.use_global_stats).then_some(given.momentum.into()),
            rectifies,
            gives_statistics: given.output_mean_var,
            inverts_variance: true,
        }
    }

    fn plain(
        FirstVersion { eps, momentum, fix_gamma, use_global_stats, output_mean_var }: FirstVersion,
    ) -> Self {
        Self {
            layer: BatchNorm { epsilon: eps.into(), axis: 1, ignores_scale: fix_gamma },
            momentum: (!use_global_stats).then_some(momentum.into()),
            rectifies: false,
            gives_statistics: output_mean_var,
            inverts_variance: false,
        }
    }
}

/// A moving statistic after it has taken in that of a batch.
fn moved(builder: &mut dyn Builder, former: ValueId, latest: ValueId, momentum: f64) -> Result<ValueId> {
    let former = builder.cast(former, builder.dtype(latest)?)?;
    let kept = builder.with_scalar(Arithmetic::Multiply, former, momentum)?;
    let added = builder.with_scalar(Arithmetic::Multiply, latest, 1.0 - momentum)?;
    builder.binary(Arithmetic::Add, kept, added)
}

impl Operator for Variant {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (momentum, mut operands) =
            (self.momentum.filter(|_| builder.is_training()), ValueIds::from(inputs));
        let mut outputs: ValueIds = if momentum.is_some() {
            let moments = builder.emit_all(Arc::new(BatchMoments { axis: self.layer.axis }), &inputs[..1])?;
            (operands[3], operands[4]) = (builder.flatten(moments[0])?, builder.flatten(moments[1])?);
            smallvec![builder.emit(ByOwnMoments(self.layer), &operands)?]
        } else {
            smallvec![builder.emit(self.layer, inputs)?]
        };
        if self.rectifies {
            outputs[0] = builder.unary(Unary::Relu, outputs[0])?;
        }
        if self.gives_statistics {
            let dtype = parameter_dtype(builder.dtype(inputs[0])?);
            outputs.extend([builder.cast(operands[3], dtype)?, builder.cast(operands[4], dtype)?]);
            if self.inverts_variance {
                let floored = builder.with_scalar(Arithmetic::Add, outputs[2], self.layer.epsilon)?;
                outputs[2] = builder.unary(Unary::ReciprocalSqrt, floored)?;
            }
        }
        // MXNet resets a fixed scale, so weight decay does not wear it away in a checkpoint.
        let resets = self.layer.ignores_scale && builder.is_training() && builder.is_variable(inputs[1]);
        let ones = resets.then(|| builder.fill(1.0, &builder.shape(inputs[1])?, DType::F32)).transpose()?;
        if let Some(momentum) = momentum {
            let mean = moved(builder, inputs[3], operands[3], momentum)?;
            let variance = moved(builder, inputs[4], operands[4], momentum)?;
            builder.assign(inputs[3], mean)?;
            builder.assign(inputs[4], variance)?;
        }
        ones.map_or(Ok(()), |ones| builder.assign(inputs[1], ones)).map(|()| outputs)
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
