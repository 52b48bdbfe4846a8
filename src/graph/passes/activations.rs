//! Recovering the activations that exporters spell as several steps.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::Rules;
use crate::Result;
use crate::graph::Rewriter;
use crate::graph::pattern::{Match, Pattern, Rule, near, step, unary, value, with_scalar};
use crate::ops::tensor::{Arithmetic, Scalar, Unary};
use crate::ops::{Operator, ValueId};

pub(super) static RULES: Rules = Rules::new(|| {
    let x = || value("x");
    let halved_product =
        |gate: Pattern| ((x() * 0.5) * gate.clone()).or((x() * gate.clone()) * 0.5).or(x() * (gate * 0.5));

    let relu6 = || unary(Unary::Clip { min: 0.0, max: 6.0 }, x() + 3.0);
    let hard_sigmoid = step(is_swish_gate, [x()]).or(relu6() * (1.0 / 6.0));
    let cube = with_scalar(Arithmetic::Power, x(), near(3.0)).or(x() * (x() * x()));
    let tanh_gate = unary(Unary::Tanh, (x() + cube * 0.044_715) * FRAC_2_PI.sqrt()) + 1.0;
    let bounded = |arithmetic, input| with_scalar(arithmetic, input, |bound| !bound.is_nan());
    let floored = step(|operator| floor_of(operator).is_some(), [x()]).named("floored").read_once();
    vec![
        function("SiLU", x() * unary(Unary::Sigmoid, x()), Unary::Silu),
        function("hard swish", (x() * hard_sigmoid).or((x() * relu6()) * (1.0 / 6.0)), Unary::HardSwish),
        function("GELU", halved_product(unary(Unary::Erf, x() * FRAC_1_SQRT_2) + 1.0), Unary::Gelu),
        function("GELU by tanh", halved_product(tanh_gate), Unary::GeluTanh),
        Rule::new("a lower bound", bounded(Arithmetic::Maximum, x()), clip),
        Rule::new("two bounds", bounded(Arithmetic::Minimum, floored), clip),
    ]
});

fn function(name: &'static str, pattern: Pattern, function: Unary) -> Rule {
    Rule::new(name, pattern, move |found, rewriter| emit_on_floats(function, found, rewriter))
}

/// On integers, each of the small steps would round.
fn emit_on_floats(
    function: Unary,
    found: &Match<'_>,
    rewriter: &mut Rewriter<'_>,
) -> Result<Option<ValueId>> {
    let builder = rewriter.builder();
    builder.dtype(found["x"])?.is_float().then(|| builder.emit(function, &[found["x"]])).transpose()
}

fn is_swish_gate(operator: &dyn Operator) -> bool {
    matches!(operator.downcast(), Some(&Unary::HardSigmoid { slope, offset: 0.5 }) if near(1.0 / 6.0)(slope.into()))
}

fn floor_of(operator: &dyn Operator) -> Option<f32> {
    match *operator.downcast()? {
        Unary::Relu => Some(0.0),
        Unary::Clip { min, max: f32::INFINITY } => Some(min),
        _ => None,
    }
}

fn clip(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let Some(&Scalar { scalar, .. }) = found.root.downcast() else { return Ok(None) };
    let floor = found.get("floored").and_then(|id| floor_of(&*rewriter.writer(id)?.operator));
    let bound = scalar as f32;
    let (min, max) = floor.map_or((bound, f32::INFINITY), |floor| (floor, bound));
    // Bounds are held in single precision.
    let is_exact =
        f64::from(bound) == scalar || rewriter.builder().dtype(found["x"])?.size() <= size_of::<f32>();
    if min <= max && is_exact { emit_on_floats(Unary::Clip { min, max }, found, rewriter) } else { Ok(None) }
}
