//! Folding into a layer's weights whatever scales or shifts its channels.
//!
//! The rules emit the arithmetic on the weights as ordinary steps. Constants are folded at once; for an executor's
//! arrays, the device that packs them runs those steps again after each write.

use super::Rules;
use crate::Result;
use crate::graph::pattern::{Match, Rule, any, step, value, with_scalar};
use crate::graph::{Rewriter, Step};
use crate::ops::nn::{BatchNorm, Conv, ConvTranspose, Dense, Padding};
use crate::ops::tensor::{Arithmetic, Binary, MatMul, Reduction, Reshape, Scalar, Transpose, Unary};
use crate::ops::{Builder, Op, ValueId};
use crate::tensor::{DType, Shape, resolve_axis};

pub(super) static RULES: Rules = Rules::new(|| {
    let layer = || step(|operator| operator.channel_axis().is_some(), []).named("layer").read_once();
    let moderate = |arithmetic, input| with_scalar(arithmetic, input, is_moderate).read_once();
    let activated = || any::<Unary, _>([]).named("x");
    let scaled = || moderate(Arithmetic::Multiply, activated()).named("scaled");
    let shifted = moderate(Arithmetic::Add, scaled().or(activated())).named("shifted");
    vec![
        Rule::new(
            "make a layer of a product with weights",
            any::<MatMul, _>([value("x"), value("weight")]),
            as_layer,
        ),
        Rule::new("fold a batch normalisation", any::<BatchNorm, _>([layer()]), fold_normalisation),
        Rule::new("fold a scale", layer() * value("scale"), fold_operand),
        Rule::new("fold a shift", layer() + value("shift"), fold_operand),
        Rule::new("fold a scalar", any::<Scalar, _>([layer()]), fold_scalar),
        Rule::new(
            "fold scalars into the next layer",
            any::<Conv, _>([shifted.or(scaled())]),
            fold_scalars_before,
        ),
    ]
});

fn as_layer(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let Some(&MatMul { transpose_a: false, transpose_b }) = found.root.downcast() else { return Ok(None) };
    let (mut weight, is_steady) = (found["weight"], rewriter.is_steady(found["weight"]));
    let builder = rewriter.builder();
    if !is_steady
        || !builder.dtype(weight)?.is_float()
        || !matches!(builder.shape(weight)?[..], [(1..), (1..)])
    {
        return Ok(None);
    }
    if !transpose_b {
        weight = builder.emit(Transpose { axes: Shape::from_slice(&[1, 0]) }, &[weight])?;
    }
    builder.emit(Dense { flattens: false }, &[found["x"], weight]).map(Some)
}

fn fold_normalisation(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (Some(layer), Some(&BatchNorm { epsilon, axis, ignores_scale }), &[_, gamma, beta, mean, variance]) =
        (Layer::of(found["layer"], rewriter), found.root.downcast(), &found.root.inputs[..])
    else {
        return Ok(None);
    };
    let is_vector = |id| {
        layer.is_parameter(id, rewriter)
            && rewriter.graph.shape(id).is_some_and(|shape| shape[..] == [layer.channels])
    };
    let same_axis = |rank| resolve_axis(axis, rank).ok() == resolve_axis(layer.channel_axis, rank).ok();
    if !layer.rank.is_some_and(same_axis) || ![gamma, beta, mean, variance].into_iter().all(is_vector) {
        return Ok(None);
    }
    rewriter.name_after(found["layer"]);
    let builder = rewriter.builder();
    let spread = builder.emit(Scalar::new(Arithmetic::Add, epsilon), &[variance])?;
    let deviation = builder.emit(Unary::Sqrt, &[spread])?;
    let scale = if ignores_scale {
        builder.emit(Unary::Reciprocal, &[deviation])?
    } else {
        builder.emit(Binary::new(Arithmetic::Divide), &[gamma, deviation])?
    };
    let offset = builder.emit(Binary::new(Arithmetic::Multiply), &[mean, scale])?;
    let shift = builder.emit(Binary::new(Arithmetic::Subtract), &[beta, offset])?;
    layer.followed_by(Some(scale), Some(shift), builder).map(Some)
}

fn fold_operand(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (scale, shift) = (found.get("scale"), found.get("shift"));
    let Some((layer, operand)) = Layer::of(found["layer"], rewriter).zip(scale.or(shift)) else {
        return Ok(None);
    };
    // Half precision would round the products once more.
    let rounds_more = scale.is_some() && layer.dtype.size() < size_of::<f32>();
    let shape = rewriter.builder().shape(operand)?;
    let later_axes = if layer.channel_axis == 1 { layer.rank.map(|rank| rank - 2) } else { Some(0) };
    let runs_along_channels = shape.len() <= layer.rank.unwrap_or(1)
        && shape.iter().product::<usize>() == layer.channels
        && later_axes.and_then(|later| shape.iter().rev().nth(later)) == Some(&layer.channels);
    if rounds_more || !runs_along_channels || !layer.is_parameter(operand, rewriter) {
        return Ok(None);
    }
    rewriter.name_after(found["layer"]);
    let vector = reshape(rewriter.builder(), operand, &[layer.channels])?;
    layer.followed_by(scale.and(Some(vector)), shift.and(Some(vector)), rewriter.builder()).map(Some)
}

fn fold_scalar(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let layer = Layer::of(found["layer"], rewriter).filter(|layer| layer.dtype.size() >= size_of::<f32>());
    let Some((layer, &Scalar { arithmetic, scalar, .. })) = layer.zip(found.root.downcast()) else {
        return Ok(None);
    };
    if !matches!(arithmetic, Arithmetic::Multiply | Arithmetic::Add) || !is_moderate(scalar) {
        return Ok(None);
    }
    rewriter.name_after(found["layer"]);
    let vector = Some(rewriter.builder().fill(scalar, &[layer.channels], layer.dtype)?);
    let (scale, shift) = if arithmetic == Arithmetic::Multiply { (vector, None) } else { (None, vector) };
    layer.followed_by(scale, shift, rewriter.builder()).map(Some)
}

/// Whether weights stay far from both ends of a float's range if this is folded into them.
fn is_moderate(scalar: f64) -> bool {
    (1e-6..1e6).contains(&scalar.abs())
}

/// For a convolution of `x * scale + shift`. Its padding stands for zeros after the shift, which must then stay.
fn fold_scalars_before(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let layer = Layer::at(found.root, rewriter).filter(|layer| layer.dtype.size() >= size_of::<f32>());
    let Some((mut layer, Conv { sliding, .. })) = layer.zip(found.root.downcast()) else { return Ok(None) };
    let [scale, shift] =
        ["scaled", "shifted"].map(|name| Some(found.operator::<Scalar>(name, rewriter)?.scalar));
    let is_padded = sliding.axes().iter().any(|axis| axis.padding != Padding::NONE);
    let is_alike = rewriter.graph.fact(found["x"]).dtype == Some(layer.dtype);
    if !is_alike || (is_padded && scale.is_none()) {
        return Ok(None);
    }
    let (builder, mut added) = (rewriter.builder(), None);
    layer.data = found["x"];
    match shift {
        Some(shift) if is_padded => {
            layer.data = builder.with_scalar(Arithmetic::Add, layer.data, shift / scale.unwrap_or(1.0))?;
        }
        Some(shift) => {
            let filters = reshape(builder, layer.weight, &layer.weight_parts[2..])?;
            let sums = builder.reduce(Reduction::Sum, filters, &[1], false)?;
            added = Some(builder.with_scalar(Arithmetic::Multiply, sums, shift)?);
        }
        None => {}
    }
    if let Some(scale) = scale {
        layer.weight = builder.with_scalar(Arithmetic::Multiply, layer.weight, scale)?;
    }
    layer.followed_by(None, added, builder).map(Some)
}

/// A layer whose weights can be had, and fit each other. A misshapen one is left to inference, which names it.
struct Layer {
    operator: Op,
    data: ValueId,
    weight: ValueId,
    bias: Option<ValueId>,
    dtype: DType,
    /// The weight as `[groups, before, channels of a group, after]`.
    weight_parts: [usize; 4],
    channels: usize,
    channel_axis: i32,
    /// Of the output.
    rank: Option<usize>,
}

impl Layer {
    fn of(output: ValueId, rewriter: &Rewriter<'_>) -> Option<Self> {
        Self::at(rewriter.writer(output)?, rewriter)
    }

    fn at(step: &Step, rewriter: &Rewriter<'_>) -> Option<Self> {
        let (output, graph) = (step.outputs[0], &*rewriter.graph);
        let (weight, channel_axis) = (*step.inputs.get(1)?, step.operator.channel_axis()?);
        let spec = graph.spec(weight).filter(|spec| spec.dtype().is_float() && spec.count() > 0)?;
        let &[first, second, ref kernel @ ..] = spec.shape() else { return None };
        let taps: usize = kernel.iter().product();
        let weight_parts = match step.downcast::<ConvTranspose>().map(ConvTranspose::groups) {
            None => [1, 1, first, second * taps],
            Some(groups) if channel_axis == 1 && first.is_multiple_of(groups) => {
                [groups, first / groups, second, taps]
            }
            Some(_) => return None,
        };
        let layer = Self {
            operator: step.operator.clone(),
            data: step.inputs[0],
            weight,
            bias: step.inputs.get(2).copied(),
            dtype: spec.dtype(),
            weight_parts,
            channels: weight_parts[0] * weight_parts[2],
            channel_axis,
            rank: match step.downcast() {
                Some(Dense { flattens: false }) => graph.fact(output).shape.rank(),
                _ => Some(spec.shape().len()),
            },
        };
        let fits = |bias| {
            layer.is_parameter(bias, rewriter)
                && graph.spec(bias).is_some_and(|bias| bias.count() == layer.channels)
        };
        (rewriter.is_steady(weight) && layer.bias.is_none_or(fits)).then_some(layer)
    }

    fn is_parameter(&self, id: ValueId, rewriter: &Rewriter<'_>) -> bool {
        rewriter.is_steady(id) && rewriter.graph.fact(id).dtype == Some(self.dtype)
    }

    /// The same layer with its channels multiplied by one vector, and then shifted by another.
    fn followed_by(
        &self,
        scale: Option<ValueId>,
        shift: Option<ValueId>,
        builder: &mut dyn Builder,
    ) -> Result<ValueId> {
        let mut weight = self.weight;
        let mut bias = self.bias.map(|bias| reshape(builder, bias, &[self.channels])).transpose()?;
        if let Some(scale) = scale {
            let ([groups, _, group_channels, _], shape) = (self.weight_parts, builder.shape(weight)?);
            let parts = reshape(builder, weight, &self.weight_parts)?;
            let factors = reshape(builder, scale, &[groups, 1, group_channels, 1])?;
            let scaled = builder.emit(Binary::new(Arithmetic::Multiply), &[parts, factors])?;
            weight = reshape(builder, scaled, &shape)?;
            bias = bias
                .map(|bias| builder.emit(Binary::new(Arithmetic::Multiply), &[bias, scale]))
                .transpose()?;
        }
        let bias = match (bias, shift) {
            (Some(bias), Some(shift)) => Some(builder.emit(Binary::new(Arithmetic::Add), &[bias, shift])?),
            _ => bias.or(shift),
        };
        let inputs = Vec::from_iter([self.data, weight].into_iter().chain(bias));
        Ok(builder.emit_all(self.operator.clone(), &inputs)?[0])
    }
}

fn reshape(builder: &mut dyn Builder, value: ValueId, shape: &[usize]) -> Result<ValueId> {
    builder.emit(Reshape { shape: Shape::from_slice(shape) }, &[value])
}
