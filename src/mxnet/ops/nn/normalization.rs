//! Layers that normalise by the mean and variance of the data itself.

use crate::mxnet::prelude::*;
use crate::ops::nn::{Normalise, Over, Spread};
use crate::ops::tensor::{Arithmetic, Unary};

const INPUTS: &[&str] = &["data", "gamma", "beta"];

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("LayerNorm", "Normalises the values along an axis.").inputs(INPUTS).build(
        |given: LayerNorm| {
            Ok(Normalization {
                over: Over::Axis(given.axis),
                eps: given.eps,
                output_mean_var: given.output_mean_var,
            })
        },
    );
    registry.declare("GroupNorm", "Normalises each group of channels of each sample.").inputs(INPUTS).build(
        |given: GroupNorm| {
            check_positive("num_groups", given.num_groups)?;
            Ok(Normalization {
                over: Over::Groups(given.num_groups),
                eps: given.eps,
                output_mean_var: given.output_mean_var,
            })
        },
    );
    registry.declare("InstanceNorm", "Normalises each channel of each sample.").inputs(INPUTS).build(
        |given: InstanceNorm| {
            Ok(Normalization { over: Over::Planes(Channels::First), eps: given.eps, output_mean_var: false })
        },
    );
    registry.declare("moments", "The mean and the variance over some axes.").plain::<Moments>();
}

attributes! {
    struct LayerNorm { axis: i32 = "-1", eps: f32 = "1e-5", output_mean_var: bool = "false" }

    struct GroupNorm { num_groups: usize = "1", eps: f32 = "1e-5", output_mean_var: bool = "false" }

    struct InstanceNorm { eps: f32 = "0.001" }

    struct Moments { axes: Option<Dims> = "None", keepdims: bool = "false" }
}

struct Normalization {
    over: Over,
    eps: f32,
    output_mean_var: bool,
}

/// Gives a statistic the shape of an output, and the dtype of `data`.
fn finish(builder: &mut dyn Builder, statistic: ValueId, output: usize, data: ValueId) -> Result<ValueId> {
    let statistic = builder.reshape(statistic, &builder.expected_shape(output)?)?;
    builder.cast(statistic, builder.dtype(data)?)
}

impl Operator for Normalization {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (data, epsilon) = (inputs[0], self.eps.into());
        let output = builder.emit(Normalise { over: self.over, by: Spread::Deviation, epsilon }, inputs)?;
        if !self.output_mean_var {
            return Ok(smallvec![output]);
        }
        let [mean, variance] = if let Over::Axis(axis) = self.over {
            builder.moments(data, &[axis])?
        } else {
            let (shape, groups) = (builder.shape(data)?, builder.expected_shape(1)?[1]);
            let grouped =
                builder.reshape(data, &[shape[0], groups, shape[1..].iter().product::<usize>() / groups])?;
            builder.moments(grouped, &[2])?
        };
        let floored = builder.with_scalar(Arithmetic::Add, variance, epsilon)?;
        let deviation = builder.unary(Unary::Sqrt, floored)?;
        Ok(smallvec![output, finish(builder, mean, 1, data)?, finish(builder, deviation, 2, data)?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let least_rank = if matches!(self.over, Over::Axis(_)) { 1 } else { 3 };
        let Some(mut extents) = inputs[0].at_least("data", least_rank)? else { return Ok(()) };
        let parameters = match self.over {
            Over::Axis(axis) => {
                let axis = resolve_axis(axis, extents.len())?;
                extents[axis].replace(1)
            }
            Over::Groups(groups) => {
                divide(extents[1], groups, "channels")?;
                extents = smallvec![extents[0], Some(groups)];
                Some(groups)
            }
            _ => extents[1],
        };
        inputs[1].constrain("gamma", [parameters])?;
        inputs[2].constrain("beta", [parameters])?;
        outputs[1..].iter_mut().try_for_each(|statistic| statistic.constrain("a statistic", extents.clone()))
    }

    fn output_count(&self) -> usize {
        if self.output_mean_var { 3 } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "mean", "std"][index].to_owned()
    }
}

impl Moments {
    fn reduced_axes(&self, rank: usize) -> Result<SmallVec<[bool; 8]>> {
        let axes = self.axes.as_deref().unwrap_or_default();
        let mut reduced: SmallVec<_> = smallvec![axes.is_empty(); rank];
        for &axis in axes {
            let was_named = std::mem::replace(&mut reduced[resolve_axis(axis, rank)?], true);
            ensure!(!was_named, "axes is {}, which names an axis twice", show(axes));
        }
        Ok(reduced)
    }
}

impl Operator for Moments {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let reduced = self.reduced_axes(builder.rank(inputs[0])?)?;
        let axes: SmallVec<[i32; 4]> =
            (0..).zip(reduced).filter_map(|(axis, is_reduced)| is_reduced.then_some(axis)).collect();
        let [mean, variance] = builder.moments(inputs[0], &axes)?;
        Ok(smallvec![finish(builder, mean, 0, inputs[0])?, finish(builder, variance, 1, inputs[0])?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let Some(extents) = inputs[0].extents() else { return Ok(()) };
        let remains =
            |(&extent, is_reduced)| if is_reduced { self.keepdims.then_some(Some(1)) } else { Some(extent) };
        let mut result: SmallVec<[Extent; 6]> =
            extents.iter().zip(self.reduced_axes(extents.len())?).filter_map(remains).collect();
        if result.is_empty() && mode == ShapeMode::Legacy {
            result.push(Some(1));
        }
        outputs.iter_mut().try_for_each(|output| output.constrain("output", result.clone()))
    }

    fn output_count(&self) -> usize {
        2
    }
}
