//! Attention, and rotary position embeddings.

use super::heads::{Attend, Heads, compare_keys, hide};
use super::{extents, linear_attention};
use crate::onnx::ops::prelude::*;
use crate::ops::rules::require_shape;
use crate::ops::tensor::{Arithmetic, Border, Pad};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Attention", 23.., 3..=7, attention).outputs(4),
    op("LinearAttention", 27.., 3..=6, linear_attention::read).outputs(2),
    op("RotaryEmbedding", 23.., 3..=4, rotary),
];

fn attention(node: &mut Node<'_>) -> Result<Lowering> {
    let counts: [Option<usize>; 2] = [node.get("q_num_heads")?, node.get("kv_num_heads")?];
    let (scale, is_causal) = (node.get("scale")?, node.or("is_causal", false)?);
    let cap = node.get::<f64>("softcap")?.filter(|&cap| cap > 0.0);
    let (stage, wants_scores) = (node.or("qk_matmul_output_mode", 0_usize)?, node.wants_output(3));
    ensure!(stage < 4, "qk_matmul_output_mode is {stage}, but must be from 0 to 3");
    ensure!(node.has_input(4) == node.has_input(5), "past_key and past_value must come together");
    // Softmax is computed in float32 at least.
    node.ignore(&["softmax_precision"]);
    node.lower_all(move |b, x| {
        let are_joined = b.rank(x[0])? == 3;
        let mut heads = |value, count: Option<usize>| match count {
            _ if !are_joined => Heads::upright(b, value),
            Some(count) => Heads::split(b, value, count),
            None => bail!("inputs of 3 axes need q_num_heads and kv_num_heads"),
        };
        let (query, new_key, value) =
            (heads(x[0], counts[0])?, heads(x[1], counts[1])?, heads(x[2], counts[1])?);
        let (key, value) = (new_key.after(b, x.get(4))?, value.after(b, x.get(5))?);
        let (keys, dtype) = (key.len(b)?, b.dtype(x[0])?);
        let mut mask = x.get(3).map(|mask| additive(b, mask, keys, dtype)).transpose()?;
        if let Some(lengths) = x.get(6) {
            let is_seen = compare_keys(b, keys, Arithmetic::Lesser, lengths)?;
            mask = Some(hide(b, mask, is_seen, f64::NEG_INFINITY, dtype)?);
        }
        let attend = Attend { scale, causal: is_causal.then_some(keys - new_key.len(b)?), mask };
        let (output, scores) = if wants_scores || cap.is_some() {
            attend
                .in_stages(b, [query, key, value], cap)
                .map(|(output, stages)| (output, Some(stages[stage])))?
        } else {
            (attend.in_blocks(b, [query, key, value])?, None)
        };
        let output = if are_joined { output.joined(b)? } else { output.apart(b)? };
        Ok([output, key.apart(b)?, value.apart(b)?].into_iter().chain(scores).collect())
    })
}

/// A mask as terms for all `keys`. Those that it is too short for are hidden.
fn additive(b: &mut dyn Builder, mask: ValueId, keys: usize, dtype: DType) -> Result<ValueId> {
    let mask = if b.dtype(mask)? == DType::Bool {
        hide(b, None, mask, f64::NEG_INFINITY, dtype)?
    } else {
        b.cast(mask, dtype)?
    };
    let shape = b.shape(mask)?;
    let Some(len) = shape.last().filter(|&&len| len != 1 && len < keys) else { return Ok(mask) };
    let widths = shape[1..].iter().map(|_| [0, 0]).chain([[0, keys - len]]).collect();
    let hidden = b.scalar(f64::NEG_INFINITY, dtype)?;
    b.emit(Pad { widths, border: Border::Constant }, &[mask, hidden])
}

fn rotary(node: &mut Node<'_>) -> Result<Lowering> {
    let is_interleaved: bool = node.or("interleaved", false)?;
    let (heads, turned): (usize, usize) = (node.or("num_heads", 0)?, node.or("rotary_embedding_dim", 0)?);
    node.lower(move |b, x| {
        let shape = b.shape(x[0])?;
        let (apart, steps, head_axis) = match shape[..] {
            [batch, steps, features] => {
                ([batch, steps, heads, divide(Some(features), heads, "features")?.unwrap_or(0)], steps, 2)
            }
            _ => extents::<4>(b, "X", x[0]).map(|apart| (apart, apart[2], 1))?,
        };
        let (width, turned) = (apart[3], if turned == 0 { apart[3] } else { turned });
        ensure!(
            turned <= width && turned % 2 == 0,
            "{turned} of {width} features cannot be rotated in pairs"
        );
        // The two of a pair lie along an axis of their own.
        let (pair_axis, half) = (if is_interleaved { 4 } else { 3 }, turned / 2);
        let mut angles = |cache: ValueId| {
            let angles = x.get(3).map_or(Ok(cache), |positions| b.gather(cache, positions, 0))?;
            let [batch, ..] = extents::<3>(b, "the cosines and sines", angles)?;
            require_shape(
                "the cosines and sines",
                &b.shape(angles)?,
                &[if batch == 1 { 1 } else { apart[0] }, steps, half],
            )?;
            let angles = b.insert_axis(angles, head_axis)?;
            b.insert_axis(angles, pair_axis as i64)
        };
        let (cosines, sines) = (angles(x[1])?, angles(x[2])?);
        let data = b.reshape(x[0], &apart)?;
        let parts = b.split(data, 3, [turned, width - turned])?;
        let pairs = b.reshape(
            parts[0],
            &[&apart[..3], &if is_interleaved { [half, 2] } else { [2, half] }].concat(),
        )?;
        let pair = b.split(pairs, pair_axis, [1, 1])?;
        let mut mix = |arithmetic, own, other| {
            let (along, across) = (
                b.binary(Arithmetic::Multiply, own, cosines)?,
                b.binary(Arithmetic::Multiply, other, sines)?,
            );
            b.binary(arithmetic, along, across)
        };
        let rotated = [mix(Arithmetic::Subtract, pair[0], pair[1])?, mix(Arithmetic::Add, pair[1], pair[0])?];
        let rotated = b.concat(&rotated, pair_axis as i32)?;
        let rotated = b.reshape(rotated, &b.shape(parts[0])?)?;
        let whole = if turned == width { rotated } else { b.concat(&[rotated, parts[1]], 3)? };
        b.reshape(whole, &shape)
    })
}
