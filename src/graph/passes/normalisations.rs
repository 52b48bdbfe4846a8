//! Recovering the normalisations that exporters spell as several steps.

use super::Rules;
use crate::Result;
use crate::graph::Rewriter;
use crate::graph::pattern::{Match, Pattern, Rule, any, step, unary, value, with_scalar};
use crate::ops::ValueId;
use crate::ops::nn::{Normalise, Over, Spread};
use crate::ops::tensor::{Arithmetic, Reduce, Reduction, Scalar, Unary};
use crate::tensor::resolve_axis;

pub(super) static RULES: Rules = Rules::new(|| {
    let centred = (value("x") - mean(value("x")).named("centre")).named("centred");
    let bare = || any::<Normalise, _>([value("x")]).named("normalised").read_once();
    vec![
        Rule::new("layer normalisation", over_its_root_mean_square(centred), recover),
        Rule::new("RMS normalisation", over_its_root_mean_square(value("x")), recover),
        Rule::new("a normalisation's scale", bare() * value("scale"), absorb),
        Rule::new("a normalisation's shift", bare() + value("shift"), absorb),
    ]
});

fn mean(input: Pattern) -> Pattern {
    step(
        |operator| {
            matches!(operator.downcast(), Some(Reduce { reduction: Reduction::Mean, keeps_axes: true, .. }))
        },
        [input],
    )
}

fn over_its_root_mean_square(x: Pattern) -> Pattern {
    let square = with_scalar(Arithmetic::Power, x.clone(), |power| power == 2.0)
        .or(unary(Unary::Square, x.clone()))
        .or(x.clone() * x.clone());
    let padded = with_scalar(Arithmetic::Add, mean(square).named("mean square"), |epsilon| epsilon >= 0.0);
    let root = unary(Unary::Sqrt, padded.named("padded"));
    let is_reciprocal =
        |found: &Scalar| found.arithmetic == Arithmetic::Divide && found.comes_first && found.scalar == 1.0;
    let reciprocal = unary(Unary::Reciprocal, root.clone())
        .or(step(move |operator| operator.downcast().is_some_and(is_reciprocal), [root.clone()]));
    (x.clone() / root).or(x * reciprocal)
}

fn recover(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (rank, dtype) = (rewriter.builder().rank(found["x"])?, rewriter.builder().dtype(found["x"])?);
    let axes = |name| found.operator::<Reduce>(name, rewriter)?.positions(rank).ok();
    let (Some(reduced), Some(Scalar { scalar: epsilon, .. })) =
        (axes("mean square"), found.operator("padded", rewriter))
    else {
        return Ok(None);
    };
    let by = match found.get("centre") {
        None => Spread::RootMeanSquare,
        Some(_) if axes("centre").as_ref() == Some(&reduced) => Spread::Deviation,
        Some(_) => return Ok(None),
    };
    let over = match reduced[..] {
        [first, ..] if first + reduced.len() == rank => Over::From(first as i32),
        [only] => Over::Axis(only as i32),
        _ => return Ok(None),
    };
    dtype
        .is_float()
        .then(|| rewriter.builder().emit(Normalise { over, by, epsilon }, &[found["x"]]))
        .transpose()
}

/// A scale becomes the second input, and a shift the third.
fn absorb(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (operand, position) = found.get("scale").map_or_else(|| (found["shift"], 2), |scale| (scale, 1));
    let Some(mut inputs) = rewriter.writer(found["normalised"]).map(|step| step.inputs.clone()) else {
        return Ok(None);
    };
    let Some(operator) = found.operator::<Normalise>("normalised", rewriter) else { return Ok(None) };
    let (shape, operand_shape) = (rewriter.builder().shape(found["x"])?, rewriter.builder().shape(operand)?);
    let axes = match operator.over {
        Over::From(axis) => resolve_axis(axis, shape.len()).map(|first| first..shape.len()),
        Over::Axis(axis) => resolve_axis(axis, shape.len()).map(|only| only..only + 1),
        _ => return Ok(None),
    };
    let (Ok(axes), Some(missing)) = (axes, shape.len().checked_sub(operand_shape.len())) else {
        return Ok(None);
    };
    let extent = |axis: usize| axis.checked_sub(missing).map_or(1, |axis| operand_shape[axis]);
    let is_one_line =
        (0..shape.len()).all(|axis| extent(axis) == if axes.contains(&axis) { shape[axis] } else { 1 });
    if inputs.len() != position || !is_one_line {
        return Ok(None);
    }
    inputs.push(operand);
    rewriter.builder().emit(operator, &inputs).map(Some)
}
