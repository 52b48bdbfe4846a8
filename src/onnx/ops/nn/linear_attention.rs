//! Attention as a recurrence, whose state is a matrix from keys to values.

use std::sync::Arc;

use super::extents;
use super::heads::Heads;
use crate::cpu::vectorize;
use crate::onnx::ops::prelude::*;
use crate::ops::rules::require_shape;
use crate::ops::tensor::Unary;

pub(super) fn read(node: &mut Node<'_>) -> Result<Lowering> {
    let rules = [
        ("linear", [false, false]),
        ("gated", [true, false]),
        ("delta", [false, true]),
        ("gated_delta", [true, true]),
    ];
    let needs @ [_, corrects] = node.choice("update_rule", "gated_delta", &rules)?;
    ensure!(
        [4, 5].map(|index| node.has_input(index)) == needs,
        "the gated rules take decay, the delta rules take beta, and no others do"
    );
    let (query_heads, heads): (usize, usize) =
        (node.required("q_num_heads")?, node.required("kv_num_heads")?);
    divide(Some(query_heads), heads, "heads")?;
    let scale = node.get::<f64>("scale")?.filter(|&scale| scale != 0.0);
    node.ignore(&["chunk_size"]);
    node.lower_all(move |b, x| {
        let mut operands = ValueIds::new();
        let mut push = |b: &mut dyn Builder, value, heads| {
            let value = b.cast(value, DType::F32)?;
            Heads::split(b, value, heads)?.apart(b).map(|apart| operands.push(apart))
        };
        let [batch, steps, _] = extents(b, "query", x[0])?;
        let mut for_all_heads = |index, neutral| match x.get(index) {
            Some(given) if b.shape(given)?.last() == Some(&1) => b.expand(given, &[batch, steps, heads]),
            Some(given) => Ok(given),
            None => b.fill(neutral, &[batch, steps, heads], DType::F32),
        };
        let (decay, rate) = (for_all_heads(4, 0.0)?, for_all_heads(5, 1.0)?);
        for (value, heads) in
            [(x[0], query_heads), (x[1], heads), (x[2], heads), (decay, heads), (rate, heads)]
        {
            push(b, value, heads)?;
        }
        operands[3] = b.unary(Unary::Exp, operands[3])?;
        let (width, depth) = (b.shape(operands[0])?[3], b.shape(operands[2])?[3]);
        let state =
            x.get(3).map_or_else(|| b.fill(0.0, &[batch, heads, width, depth], b.dtype(x[0])?), Ok)?;
        operands.push(b.cast(state, DType::F32)?);
        let recurrence =
            Recurrence { scale: scale.unwrap_or((width as f64).sqrt().recip()) as f32, corrects };
        let results = b.emit_all(Arc::new(recurrence), &operands)?;
        let output = Heads::upright(b, results[0])?.joined(b)?;
        Ok(smallvec![b.cast(output, b.dtype(x[0])?)?, b.cast(results[1], b.dtype(state)?)?])
    })
}

/// The inputs are float32: queries, keys, values, the factors by which the state fades, and the rates at which it learns,
/// all as `[batch, heads, steps, width]`, and then the first state.
struct Recurrence {
    scale: f32,
    /// Whether the state learns only what it does not recall already.
    corrects: bool,
}

/// Adds `factor` times the product of `key` and the matrix `state`.
#[inline(always)]
fn recall(state: &[f32], key: &[f32], factor: f32, total: &mut [f32]) {
    for (line, &weight) in state.chunks_exact(total.len()).zip(key) {
        update(total, line, |total, value| total + factor * weight * value);
    }
}

impl Operator for Recurrence {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let ([batch, query_heads, steps, width], [_, heads, _, depth]) = (dims(inputs[0]), dims(inputs[2]));
        check_positive("the width of a key", width)?;
        require_shape("key", inputs[1], &[batch, heads, steps, width])?;
        require_shape("value", inputs[2], &[batch, heads, steps, depth])?;
        require_shape("decay", inputs[3], &[batch, heads, steps, if inputs[3][3] == 1 { 1 } else { width }])?;
        require_shape("beta", inputs[4], &[batch, heads, steps, 1])?;
        require_shape("past_state", inputs[5], &[batch, heads, width, depth])?;
        Ok(smallvec![smallvec![batch, query_heads, steps, depth], inputs[5].into()])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let ([_, query_heads, steps, width], [_, heads, _, depth]) =
            (dims(inputs[0].shape), dims(inputs[2].shape));
        let [output, states] = outputs else { unreachable!("the operator has two outputs") };
        states.copy_from(inputs[5]);
        let (output, group, mut lesson) =
            (output.values::<f32>(), query_heads / heads, context.cpu.scratch(depth)?);
        output.fill(0.0);
        let at = |input: usize, head: usize, step: usize| {
            row(inputs[input].values::<f32>(), head * steps + step, inputs[input].shape[3])
        };
        vectorize(
            context.cpu,
            #[inline(always)]
            || {
                for (head, state) in states.values::<f32>().chunks_exact_mut(width * depth).enumerate() {
                    for step in 0..steps {
                        let [key, value, fading, rate] = [1, 2, 3, 4].map(|input| at(input, head, step));
                        for (line, factor) in state.chunks_exact_mut(depth).zip(fading.iter().cycle()) {
                            line.iter_mut().for_each(|value| *value *= factor);
                        }
                        lesson.copy_from_slice(value);
                        if self.corrects {
                            recall(state, key, -1.0, &mut lesson);
                        }
                        for (line, &weight) in state.chunks_exact_mut(depth).zip(key) {
                            update(line, &lesson, |value, lesson| value + weight * rate[0] * lesson);
                        }
                        for reader in head * group..(head + 1) * group {
                            recall(
                                state,
                                at(0, reader, step),
                                self.scale,
                                row_mut(output, reader * steps + step, depth),
                            );
                        }
                    }
                }
            },
        );
        Ok(())
    }

    fn output_count(&self) -> usize {
        2
    }
}
