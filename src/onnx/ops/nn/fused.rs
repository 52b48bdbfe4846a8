//! The layers that ONNX Runtime's optimisers write in place of several nodes.

use std::sync::Arc;

use super::dense::Gemm;
use super::heads::{Attend, Heads, compare_keys, hide, positions};
use super::normalisation::LayerNorm;
use super::window::Window;
use super::{activation, extents, plus, scaled};
use crate::onnx::ops::prelude::*;
use crate::ops::Composite;
use crate::ops::nn::{Dense, Spread};
use crate::ops::rules::require_shape;
use crate::ops::tensor::{Arithmetic, Gather, MatMul, OutOfRange, Reduction, Unary};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    microsoft("FusedConv", 2..=4, |node| {
        let (window, groups) = (Window::read(node)?, node.or("group", 1)?);
        let numbers: Vec<f32> = node.or("activation_params", Vec::new())?;
        let function = fused_activation(node, numbers.first().copied(), numbers.get(1).copied())?;
        node.lower(move |b, x| {
            let sums = b.emit(
                window.conv(b, x[1], groups)?,
                &(0..3).filter_map(|index| x.get(index)).collect::<ValueIds>(),
            )?;
            let sums = plus(b, sums, x.get(3))?;
            function.map_or(Ok(sums), |function| b.unary(function, sums))
        })
    }),
    microsoft("FusedGemm", 2..=3, |node| {
        let (alpha, beta) =
            (node.get("activation_alpha")?, node.get("activation_beta")?.or(node.get("activation_gamma")?));
        let (gemm, function) = (Gemm::read(node)?, fused_activation(node, alpha, beta)?);
        node.lower(move |b, x| {
            gemm.lower(b, x).and_then(|sums| function.map_or(Ok(sums), |function| b.unary(function, sums)))
        })
    }),
    microsoft("FusedMatMul", 2..=2, matmul),
    microsoft("Gelu", 1..=1, |node| node.is(Unary::Gelu)),
    microsoft("BiasGelu", 2..=2, |node| biased(node, Unary::Gelu)),
    microsoft("FastGelu", 1..=2, |node| biased(node, Unary::GeluTanh)),
    microsoft("QuickGelu", 1..=1, |node| {
        let alpha = node.or("alpha", 1.702_f32)?;
        if alpha == 1.0 {
            return node.is(Unary::Silu);
        }
        node.lower(move |b, x| {
            let steeper = scaled(b, x[0], alpha.into())?;
            let gate = b.unary(Unary::Sigmoid, steeper)?;
            b.binary(Arithmetic::Multiply, x[0], gate)
        })
    }),
    microsoft("SkipLayerNormalization", 3..=5, |node| skip_norm(node, Spread::Deviation)).outputs(4),
    microsoft("SkipSimplifiedLayerNormalization", 3..=4, |node| skip_norm(node, Spread::RootMeanSquare))
        .outputs(4),
    microsoft("EmbedLayerNormalization", 1..=9, embed).outputs(3),
    microsoft("Attention", 2..=6, self_attention).outputs(2),
    microsoft("MultiHeadAttention", 1..=8, multi_head).outputs(3),
];

fn fused_activation(node: &mut Node<'_>, alpha: Option<f32>, beta: Option<f32>) -> Result<Option<Unary>> {
    let name = node.get::<String>("activation")?.filter(|name| !name.is_empty());
    name.map(|name| activation(&name, &mut alpha.into_iter(), &mut beta.into_iter())).transpose()
}

fn biased(node: &mut Node<'_>, function: Unary) -> Result<Lowering> {
    node.lower(move |b, x| plus(b, x[0], x.get(1)).and_then(|sum| b.unary(function, sum)))
}

fn matmul(node: &mut Node<'_>) -> Result<Lowering> {
    let (alpha, transposes) =
        (node.or("alpha", 1.0)?, [node.or("transA", false)?, node.or("transB", false)?]);
    let turns_batch = [node.or("transBatchA", false)?, node.or("transBatchB", false)?];
    node.lower(move |b, x| {
        let (mut operands, mut transposes) = ([x[0], x[1]], transposes);
        for side in (0..2).filter(|&side| transposes[side] || turns_batch[side]).collect::<Shape>() {
            let rank = b.rank(operands[side])?;
            transposes[side] &= rank > 1;
            if turns_batch[side] {
                ensure!(rank > 2, "an operand of {rank} axes has no batch to transpose");
                operands[side] =
                    b.transpose(operands[side], &(1..rank - 1).chain([0, rank - 1]).collect::<Shape>())?;
            }
        }
        let product = b.emit(MatMul { transpose_a: transposes[0], transpose_b: transposes[1] }, &operands)?;
        scaled(b, product, alpha)
    })
}

fn last_axis_norm(node: &mut Node<'_>, by: Spread) -> Result<LayerNorm> {
    Ok(LayerNorm { axis: -1, by, epsilon: node.or("epsilon", 1e-12)? })
}

fn skip_norm(node: &mut Node<'_>, by: Spread) -> Result<Lowering> {
    let (layer, wants_statistics) = (last_axis_norm(node, by)?, node.wants_output(1) || node.wants_output(2));
    node.lower_all(move |b, x| {
        let (shift, bias) = if by == Spread::Deviation { (x.get(3), x.get(4)) } else { (None, x.get(3)) };
        // In this order, both sums can end the layer before.
        let biased = plus(b, x[0], bias)?;
        let sum = b.binary(Arithmetic::Add, biased, x[1])?;
        let [mean, factor] = if wants_statistics { layer.statistics(b, sum, DType::F32)? } else { [sum; 2] };
        Ok(smallvec![layer.normalise(b, sum, x[2], shift)?, mean, factor, sum])
    })
}

fn embed(node: &mut Node<'_>) -> Result<Lowering> {
    let is_complete =
        [2, 3, 5, 6].iter().all(|&index| node.has_input(index)) && node.has_input(1) == node.has_input(4);
    ensure!(
        is_complete,
        "it needs the embeddings of words and positions, gamma, beta, and segments with their embedding or neither"
    );
    node.ignore(&["mask_index_type"]);
    let layer = last_axis_norm(node, Spread::Deviation)?;
    node.lower_all(move |b, x| {
        let look_up = |b: &mut dyn Builder, table, ids| {
            b.emit(Gather { axis: 0, out_of_range: OutOfRange::Refuse }, &[table, ids])
        };
        let in_order = |b: &mut dyn Builder, ids: &[ValueId]| {
            extents(b, "input_ids", ids[0]).and_then(|[_, len]| positions(b, len, DType::I64))
        };
        let places = x.get(8).map_or_else(|| b.deferred(&[x[0]], in_order), Ok)?;
        let (words, places) = (look_up(b, x[2], x[0])?, look_up(b, x[3], places)?);
        let segments = x.get(1).map(|ids| look_up(b, x[4], ids)).transpose()?;
        let sum = b.binary(Arithmetic::Add, words, places)?;
        let sum = plus(b, sum, segments)?;
        let mask = x.get(7).map_or_else(|| b.with_scalar(Arithmetic::Multiply, x[0], 0.0), Ok)?;
        let lengths = b.reduce(Reduction::Sum, mask, &[1], false)?;
        Ok(smallvec![layer.normalise(b, sum, x[5], Some(x[6]))?, lengths, sum])
    })
}

#[derive(Clone, Copy)]
struct MultiHead {
    heads: usize,
    scale: Option<f64>,
    is_causal: bool,
    /// What is added to the scores of padding.
    penalty: f64,
}

impl MultiHead {
    fn read(node: &mut Node<'_>) -> Result<Self> {
        Ok(Self {
            heads: node.required("num_heads")?,
            scale: node.get::<f64>("scale")?.filter(|&scale| scale != 0.0),
            is_causal: node.or("unidirectional", false)?,
            penalty: node.or("mask_filter_value", -10_000.0)?,
        })
    }

    /// Gives the output, and the keys and values with their past.
    fn attend(
        self,
        b: &mut dyn Builder,
        [query, new_key, value]: [Heads; 3],
        [padding, bias, past_key, past_value]: [Option<ValueId>; 4],
        dtype: DType,
    ) -> Result<[ValueId; 3]> {
        let (key, value) = (new_key.after(b, past_key)?, value.after(b, past_value)?);
        let ([batch, _, queries, _], keys) = (query.extents(b)?, key.len(b)?);
        let is_seen = padding.map(|padding| seen_keys(b, padding, batch, keys)).transpose()?;
        let mask = is_seen.map(|is_seen| hide(b, bias, is_seen, self.penalty, dtype)).transpose()?.or(bias);
        let causal = (self.is_causal && queries > 1).then_some(keys - new_key.len(b)?);
        let output = Attend { scale: self.scale, causal, mask }.in_blocks(b, [query, key, value])?;
        Ok([output.joined(b)?, key.apart(b)?, value.apart(b)?])
    }
}

/// `mask` marks the keys that are no padding, or holds where they end in each sample, and perhaps then where they start.
fn seen_keys(b: &mut dyn Builder, mask: ValueId, batch: usize, keys: usize) -> Result<ValueId> {
    let marks = match b.shape(mask)?[..] {
        [len] if len == batch => return compare_keys(b, keys, Arithmetic::Lesser, mask),
        [len] if len == 2 * batch => {
            let bounds = b.split(mask, 0, [batch; 2])?;
            let before_end = compare_keys(b, keys, Arithmetic::Lesser, bounds[0])?;
            let after_start = compare_keys(b, keys, Arithmetic::GreaterEqual, bounds[1])?;
            return b.binary(Arithmetic::And, before_end, after_start);
        }
        [samples, len] => b.reshape(mask, &[samples, 1, 1, len])?,
        [_, _, _] => b.insert_axis(mask, 1)?,
        ref shape => bail!("a mask of the shape {} is not supported", show(shape)),
    };
    let zero = b.scalar(0.0, b.dtype(marks)?)?;
    b.compare(Arithmetic::Greater, marks, zero)
}

fn self_attention(node: &mut Node<'_>) -> Result<Lowering> {
    for name in ["do_rotary", "past_present_share_buffer"] {
        ensure!(!node.or(name, false)?, "{name} is not supported");
    }
    node.ignore(&["rotary_embedding_dim"]);
    let (layer, widths) = (
        MultiHead::read(node)?,
        node.get::<Vec<usize>>("qkv_hidden_sizes")?.filter(|widths| !widths.is_empty()),
    );
    let (widths, wants_present) = (
        widths.map(|widths| exactly::<3, _>("qkv_hidden_sizes", &widths)).transpose()?,
        node.wants_output(1),
    );
    node.lower_all(move |b, x| {
        let ([_, all], dtype) = (extents(b, "weights", x[1])?, b.dtype(x[1])?);
        let widths = widths.unwrap_or([all / 3; 3]);
        ensure!(
            widths.into_iter().fold(0, usize::saturating_add) == all,
            "the {all} columns of weights are not {}",
            show(&widths)
        );
        x.get(2).map_or(Ok(()), |bias| require_shape("bias", &b.shape(bias)?, &[all]))?;
        let weights = b.transpose(x[1], &[1, 0])?;
        let (weights, biases) =
            (b.split(weights, 0, widths)?, x.get(2).map(|bias| b.split(bias, 0, widths)).transpose()?);
        let mut operands = ValueIds::new();
        for (part, &weight) in weights.iter().enumerate() {
            let inputs: ValueIds =
                [x[0], weight].into_iter().chain(biases.as_ref().map(|biases| biases[part])).collect();
            operands.push(b.emit(Dense { flattens: false }, &inputs)?);
        }
        // The rest waits for the data's shape, and the projections need not.
        let optional = [3, 4, 5].map(|index| x.get(index));
        operands.extend(optional.into_iter().flatten());
        let rest = Composite::new(1 + usize::from(wants_present), move |b, operands| {
            let mut given = operands[3..].iter().copied();
            let [padding, past, bias] = optional.map(|input| input.and_then(|_| given.next()));
            let [query, key, value] = [0, 1, 2].map(|part| Heads::split(b, operands[part], layer.heads));
            let [past_key, past_value] = [0, 1].map(|part| {
                past.map(|past| b.integers(&[], &[part]).and_then(|part| b.gather(past, part, 0))).transpose()
            });
            let [output, key, value] =
                layer.attend(b, [query?, key?, value?], [padding, bias, past_key?, past_value?], dtype)?;
            if !wants_present {
                return Ok(smallvec![output]);
            }
            let present = [b.insert_axis(key, 0)?, b.insert_axis(value, 0)?];
            Ok(smallvec![output, b.concat(&present, 0)?])
        });
        b.emit_all(Arc::new(rest), &operands)
    })
}

fn multi_head(node: &mut Node<'_>) -> Result<Lowering> {
    let layer = MultiHead::read(node)?;
    ensure!(node.has_input(6) == node.has_input(7), "past_key and past_value must come together");
    node.lower_all(move |b, x| {
        // The last that is given may pack the rest, as `[batch, length, heads, parts, width]`.
        let mut parts: ValueIds = (0..3).map_while(|index| x.get(index)).collect();
        if let Some(packed) = (parts.len() < 3).then(|| parts.pop()).flatten() {
            let [batch, len, heads, count, width] = extents(b, "packed heads", packed)?;
            require_shape(
                "packed heads",
                &b.shape(packed)?,
                &[batch, len, layer.heads, 3 - parts.len(), width],
            )?;
            for part in b.split(packed, 3, vec![1; count])? {
                parts.push(b.reshape(part, &[batch, len, heads * width])?);
            }
        }
        let (mut first_bias, dtype) = (0, b.dtype(x[0])?);
        let [query, key, value] = [0, 1, 2].map(|part| {
            let &[_, _, width] = &b.shape(parts[part])?[..] else { return Heads::upright(b, parts[part]) };
            first_bias += width;
            let bias =
                x.get(3).map(|bias| b.slice_axis(bias, 0, first_bias - width..first_bias)).transpose()?;
            let biased = plus(b, parts[part], bias)?;
            Heads::split(b, biased, layer.heads)
        });
        Ok(layer.attend(b, [query?, key?, value?], [4, 5, 6, 7].map(|index| x.get(index)), dtype)?[..].into())
    })
}
