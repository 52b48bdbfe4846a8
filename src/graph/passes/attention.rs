//! Recovering attention from its two products and the softmax between them.

use super::Rules;
use super::simplify::of_matrices_transposed;
use crate::Result;
use crate::graph::Rewriter;
use crate::graph::pattern::{Match, Pattern, Rule, any, step, value};
use crate::ops::ValueId;
use crate::ops::nn::{Attention, Softmax};
use crate::ops::tensor::{Arithmetic, Compare, MatMul, Scalar, Select, Transpose};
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
    let softmax = any::<Softmax, _>([masked]).named("weights");
    // PyTorch's way to give zeros for a query from which the mask hides every key.
    let is_nan = step(
        |operator| operator.downcast() == Some(&Compare(Arithmetic::NotEqual)),
        [value("weights"), value("weights")],
    );
    let weights = any::<Select, _>([is_nan, value("fill"), softmax.clone()]).or(softmax).read_once();
    let turned = of_matrices_transposed(weights.clone()).named("turned").read_once();

    let swapped = |input| {
        step(|operator| operator.downcast().is_some_and(|Transpose { axes }| axes[..] == SWAP_HEADS), [input])
    };
    let by_head = any::<Attention, _>(["query", "key", "value"].map(|name| swapped(value(name))));
    vec![
        Rule::new("attention", any::<MatMul, _>([weights, value("value")]), recover),
        Rule::new("attention on columns", any::<MatMul, _>([value("value"), turned]), recover),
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
    let is_zero = |id| {
        rewriter
            .graph
            .constant(id)
            .is_some_and(|tensor| tensor.read(|view| view.bytes.iter().all(|&byte| byte == 0)))
    };
    if !found.get("fill").is_none_or(is_zero) {
        return Ok(None);
    }
    let mask = found.get("mask").filter(|&mask| !is_zero(mask));
    let builder = rewriter.builder();
    let scores = builder.shape(found["product"])?;
    let Some(leading) = scores.len().checked_sub(2) else { return Ok(None) };
    for name in ["query", "key", "value"] {
        let shape = builder.shape(found[name])?;
        if shape.len() != scores.len() || shape[..leading] != scores[..leading] || shape.contains(&0) {
            return Ok(None);
        }
    }
    // The softmax's own scale would apply to the mask too, and neither a mask nor a fill may enlarge the scores.
    let is_single = |fill| {
        builder
            .shape(fill)
            .is_ok_and(|shape| shape.len() <= scores.len() && shape.iter().all(|&extent| extent == 1))
    };
    let fits = (mask.is_none() || scale == 1.0)
        && builder.shape(found["weights"])? == scores
        && found.get("fill").is_none_or(is_single);
    if resolve_axis(axis, scores.len()).ok() != Some(leading + 1) || !fits {
        return Ok(None);
    }
    let key =
        if is_key_upright { found["key"] } else { transposed_back(found["key"], scores.len(), rewriter)? };
    let scale = scale * factors.into_iter().flatten().product::<f64>();
    let turn = |matrices, rewriter: &mut Rewriter<'_>| match found.get("turned") {
        Some(_) => transposed_back(matrices, scores.len(), rewriter),
        None => Ok(matrices),
    };
    let inputs =
        Vec::from_iter([found["query"], key, turn(found["value"], rewriter)?].into_iter().chain(mask));
    let mixed =
        rewriter.builder().emit(Attention { scale, causal: None, interleaves_heads: false }, &inputs)?;
    turn(mixed, rewriter).map(Some)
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
