//! Normalisations, and softmax with its kin.

use super::plus;
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{BatchNorm, LocalResponse, Normalise, Over, Softmax, Spread};
use crate::ops::tensor::{ArgReduce, Arithmetic, Range, Reduction, Unary};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("BatchNormalization", 7.., 5..=5, batch),
    op("InstanceNormalization", 6.., 3..=3, |node| by_deviation(node, Over::Planes(Channels::First))),
    op("GroupNormalization", 18.., 3..=3, |node| {
        node.ignore(&["stash_type"]);
        node.required("num_groups").and_then(|groups| by_deviation(node, Over::Groups(groups)))
    }),
    // ONNX Runtime's optimiser writes these two into models of any opset.
    op("LayerNormalization", 1.., 2..=3, |node| layer(node, Spread::Deviation)).outputs(3),
    op("SimplifiedLayerNormalization", 1.., 2..=2, |node| layer(node, Spread::RootMeanSquare)).outputs(2),
    op("RMSNormalization", 23.., 2..=2, |node| layer(node, Spread::RootMeanSquare)),
    op("LpNormalization", 1.., 1..=1, |node| {
        let axis = node.or("axis", -1)?;
        let reduction = match node.or("p", 2_i64)? {
            1 => Reduction::SumOfMagnitudes,
            2 => Reduction::Length,
            p => bail!("p is {p}, but must be 1 or 2"),
        };
        node.lower(move |b, x| {
            // Zeros are divided by 1.
            let norm = b.reduce(reduction, x[0], &[axis], true)?;
            let is_zero = b.unary(Unary::Not, norm)?;
            let divisor = b.binary(Arithmetic::Add, norm, is_zero)?;
            b.binary(Arithmetic::Divide, x[0], divisor)
        })
    }),
    op("MeanVarianceNormalization", 9.., 1..=1, |node| {
        const LEAST_DEVIATION: f64 = 1e-9;
        let axes: Vec<i32> = node.or("axes", vec![0, 2, 3])?;
        node.lower(move |b, x| {
            let [mean, variance] = b.moments(x[0], &axes)?;
            let (data, deviation) = (b.cast(x[0], b.dtype(mean)?)?, b.unary(Unary::Sqrt, variance)?);
            let centred = b.binary(Arithmetic::Subtract, data, mean)?;
            let divisor = b.with_scalar(Arithmetic::Add, deviation, LEAST_DEVIATION)?;
            let output = b.binary(Arithmetic::Divide, centred, divisor)?;
            b.cast(output, b.dtype(x[0])?)
        })
    }),
    op("LRN", 1.., 1..=1, |node| {
        let (alpha, beta, offset) = (node.or("alpha", 1e-4)?, node.or("beta", 0.75)?, node.or("bias", 1.0)?);
        let size = node.required("size")?;
        node.is(LocalResponse { size, alpha, beta, offset, layout: Channels::First })
    }),
    op("Softmax", 1.., 1..=1, |node| softmax(node, false)),
    op("LogSoftmax", 1.., 1..=1, |node| softmax(node, true)),
    op("Hardmax", 1.., 1..=1, hardmax),
];

fn epsilon(node: &mut Node<'_>) -> Result<f64> {
    node.or("epsilon", 1e-5_f32).map(f64::from)
}

fn batch(node: &mut Node<'_>) -> Result<Lowering> {
    ensure!(
        !node.or("training_mode", false)?,
        "training_mode is not supported: export the model for inference"
    );
    node.ignore(&["momentum"]);
    let (layer, is_spatial) =
        (BatchNorm { epsilon: epsilon(node)?, axis: 1, ignores_scale: false }, node.or("spatial", true)?);
    if is_spatial {
        return node.is(layer);
    }
    // Each element of a sample has its own parameters.
    node.lower(move |b, x| {
        let (shape, mut inputs) = (b.shape(x[0])?, x.all());
        ensure!(shape.len() > 1, "the data must have at least 2 axes, but is {}", show(&shape));
        inputs[0] = b.reshape(x[0], &[shape[0], shape[1..].iter().product()])?;
        for parameter in &mut inputs[1..] {
            *parameter = b.flatten(*parameter)?;
        }
        let output = b.emit(layer, &inputs)?;
        b.reshape(output, &shape)
    })
}

fn by_deviation(node: &mut Node<'_>, over: Over) -> Result<Lowering> {
    let epsilon = epsilon(node)?;
    node.is(Normalise { over, by: Spread::Deviation, epsilon })
}

fn layer(node: &mut Node<'_>, by: Spread) -> Result<Lowering> {
    let layer = LayerNorm { axis: node.or("axis", -1)?, by, epsilon: epsilon(node)? };
    let (stash, wants_statistics) =
        (node.or("stash_type", DType::F32)?, node.wants_output(1) || node.wants_output(2));
    node.lower_all(move |b, x| {
        let output = layer.normalise(b, x[0], x[1], x.get(2))?;
        if !wants_statistics {
            return Ok(smallvec![output]);
        }
        let statistics = layer.statistics(b, x[0], stash)?;
        Ok([output]
            .into_iter()
            .chain(statistics.into_iter().skip(usize::from(by != Spread::Deviation)))
            .collect())
    })
}

/// Normalises over all axes from `axis` on.
#[derive(Clone, Copy)]
pub(super) struct LayerNorm {
    pub axis: i32,
    pub by: Spread,
    pub epsilon: f64,
}

impl LayerNorm {
    /// The parameters broadcast to the data, and the output has their dtype.
    pub fn normalise(
        self,
        b: &mut dyn Builder,
        data: ValueId,
        scale: ValueId,
        shift: Option<ValueId>,
    ) -> Result<ValueId> {
        let over = if self.axis == -1 { Over::Axis(-1) } else { Over::From(self.axis) };
        let (normalise, dtype) = (Normalise { over, by: self.by, epsilon: self.epsilon }, b.dtype(scale)?);
        let inputs: ValueIds = [data, scale].into_iter().chain(shift).collect();
        let mut fit = b.fact(data).dtype.is_none_or(|own| own == dtype);
        for &parameter in &inputs[1..] {
            let shape = b.shape(parameter)?;
            if !(self.axis == -1 && matches!(shape[..], [len] if len > 1)) {
                let data = b.shape(data)?;
                fit &= shape[..] == data[resolve_axis(self.axis, data.len())?..];
            }
        }
        if fit {
            return b.emit(normalise, &inputs);
        }
        let normalised = b.emit(normalise, &[data])?;
        let normalised = b.cast(normalised, dtype)?;
        let scaled = b.binary(Arithmetic::Multiply, normalised, scale)?;
        plus(b, scaled, shift)
    }

    /// The mean, and the reciprocal of what the data is divided by.
    pub fn statistics(self, b: &mut dyn Builder, data: ValueId, dtype: DType) -> Result<[ValueId; 2]> {
        let rank = b.rank(data)?;
        let [mean, mut spread] =
            b.moments(data, &Vec::from_iter(resolve_axis(self.axis, rank)? as i32..rank as i32))?;
        if self.by != Spread::Deviation {
            let square = b.unary(Unary::Square, mean)?;
            spread = b.binary(Arithmetic::Add, spread, square)?;
        }
        let floored = b.with_scalar(Arithmetic::Add, spread, self.epsilon)?;
        let factor = b.unary(Unary::ReciprocalSqrt, floored)?;
        Ok([b.cast(mean, dtype)?, b.cast(factor, dtype)?])
    }
}

/// The axis, and whether all later ones go with it.
fn axes(node: &mut Node<'_>) -> Result<(i32, bool)> {
    let flattens = node.opset() < 13;
    Ok((node.or("axis", if flattens { 1 } else { -1 })?, flattens))
}

fn softmax(node: &mut Node<'_>, takes_log: bool) -> Result<Lowering> {
    let (axis, flattens) = axes(node)?;
    node.lower(move |b, x| {
        let is_last = axis == -1 || (flattens && resolve_axis(axis, b.rank(x[0])?)? + 1 == b.rank(x[0])?);
        let along = if is_last { Softmax::along(-1) } else { Softmax { flattens, ..Softmax::along(axis) } };
        b.emit(Softmax { takes_log, ..along }, &[x[0]])
    })
}

fn hardmax(node: &mut Node<'_>) -> Result<Lowering> {
    let (axis, flattens) = axes(node)?;
    node.lower(move |b, x| {
        let (shape, dtype) = (b.shape(x[0])?, DType::I64);
        let first = resolve_axis(axis, shape.len())?;
        let lines @ [_, len, _] = split(&shape, first..if flattens { shape.len() } else { first + 1 });
        if len == 0 {
            return Ok(x[0]);
        }
        let lines = b.reshape(x[0], &lines)?;
        let peaks = b.emit(ArgReduce { finds_greatest: true, axis: 1, keeps_axis: true, dtype }, &[lines])?;
        let positions = b.emit(Range { start: 0.0, step: 1.0, count: len, dtype }, &[])?;
        let positions = b.reshape(positions, &[len, 1])?;
        let is_peak = b.compare(Arithmetic::Equal, peaks, positions)?;
        let output = b.cast(is_peak, b.dtype(x[0])?)?;
        b.reshape(output, &shape)
    })
}
