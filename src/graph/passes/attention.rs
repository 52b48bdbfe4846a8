//! Recovering attention from its two products and the softmax between them.

use super::Rules;
use crate::Result;
use crate::graph::Rewriter;
use crate::graph::pattern::{Match, Pattern, Rule, any, step, value};
use crate::ops::ValueId;
use crate::ops::nn::{Attention, Softmax};
use crate::ops::tensor::{Arithmetic, MatMul, Scalar, Transpose};
use crate::tensor::{Shape, resolve_axis};

/// Swaps the axis of heads with that of positions.
const SWAP_HEADS: [usize; 4] = [0, 2, 1, 3];

pub(super) static RULES: Rules = Rules::new(|| {
    let product = any::<MatMul, _>([
        perhaps_scaled(value("query"), "query scale"),
        perhaps_scaled(value("key"), "key scale"),
    ]);
    let scores = perhaps_scaled(product.named("product").read_once(), "score scale");
    let masked = (scores.clone() + value("mask")).read_once().or(scores);
    let weights = any::<Softmax, _>([masked]).named("weights").read_once();

    let swapped = |input| {
        step(|operator| operator.downcast().is_some_and(|Transpose { axes }| axes[..] == SWAP_HEADS), [input])
    };
    let by_head = any::<Attention, _>(["query", "key", "value"].map(|name| swapped(value(name))));
    vec![
        Rule::new("attention", any::<MatMul, _>([weights, value("value")]), recover),
        Rule::new(
            "attention on interleaved heads",
            swapped(by_head.named("attention").read_once()),
            interleave,
        ),
    ]
});

fn perhaps_scaled(input: Pattern, name: &'static str) -> Pattern {
    let scaled = step(|operator| operator.downcast().and_then(factor_of).is_some(), [input.clone()]);
    scaled.named(name).read_once().or(input)
}

fn factor_of(operator: &Scalar) -> Option<f64> {
    let factor = match operator.arithmetic {
        Arithmetic::Multiply => operator.scalar,
        Arithmetic::Divide if !operator.comes_first => operator.scalar.recip(),
        _ => return None,
    };
    factor.is_normal().then_some(factor)
}

fn recover(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (
        Some(MatMul { transpose_a: false, transpose_b: false }),
        Some(MatMul { transpose_a: false, transpose_b: is_key_upright }),
        Some(Softmax { axis, scale, takes_log: false, .. }),
    ) = (
        found.root.downcast().copied(),
        found.operator("product", rewriter),
        found.operator("weights", rewriter),
    )
    else {
        return Ok(None);
    };
    let factors =
        ["query scale", "key scale", "score scale"].map(|name| factor_of(&found.operator(name, rewriter)?));
    let (mask, builder) = (found.get("mask"), rewriter.builder());
    let scores = builder.shape(found["product"])?;
    let Some(leading) = scores.len().checked_sub(2) else { return Ok(None) };
    for name in ["query", "key", "value"] {
        let shape = builder.shape(found[name])?;
        if shape.len() != scores.len() || shape[..leading] != scores[..leading] || shape.contains(&0) {
            return Ok(None);
        }
    }
    // The softmax's own scale would apply to the mask too, and a mask may not enlarge the scores.
    let takes_mask = mask.is_none() || (scale == 1.0 && builder.shape(found["weights"])? == scores);
    if resolve_axis(axis, scores.len()).ok() != Some(leading + 1) || !takes_mask {
        return Ok(None);
    }
    let key =
        if is_key_upright { found["key"] } else { transposed_back(found["key"], scores.len(), rewriter)? };
    let scale = scale * factors.into_iter().flatten().product::<f64>();
    let inputs = Vec::from_iter([found["query"], key, found["value"]].into_iter().chain(mask));
    rewriter.builder().emit(Attention { scale, causal: None, interleaves_heads: false }, &inputs).map(Some)
}

/// `matrices` with its last two axes swapped, by one transposition of what it was transposed from.
fn transposed_back(matrices: ValueId, rank: usize, rewriter: &mut Rewriter<'_>) -> Result<ValueId> {
    let earlier = rewriter
        .writer(matrices)
        .and_then(|step| Some((step.downcast::<Transpose>()?.axes.clone(), step.inputs[0])));
    let (mut axes, source) = earlier.unwrap_or_else(|| (Shape::from_iter(0..rank), matrices));
    axes.swap(rank - 2, rank - 1);
    if axes.is_sorted() { Ok(source) } else { rewriter.builder().emit(Transpose { axes }, &[source]) }
}

fn interleave(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let by_head =
        found.operator::<Attention>("attention", rewriter).filter(|attention| !attention.interleaves_heads);
    let Some((attention, step)) = by_head.zip(rewriter.writer(found["attention"])) else { return Ok(None) };
    let inputs = Vec::from_iter(
        ["query", "key", "value"].map(|name| found[name]).into_iter().chain(step.inputs.get(3).copied()),
    );
    rewriter.name_after(found["attention"]);
    rewriter.builder().emit(Attention { interleaves_heads: true, ..attention }, &inputs).map(Some)
}
