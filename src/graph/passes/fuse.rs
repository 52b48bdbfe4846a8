//! Fusing into a layer what follows it, so that a device can send its sums to memory once.

use super::Rules;
use crate::Result;
use crate::graph::Rewriter;
use crate::graph::pattern::{Match, Rule, any, step, value};
use crate::ops::nn::{Activation, Fused, PRelu, ResidualPlace};
use crate::ops::tensor::Unary;
use crate::ops::{ValueId, ValueIds};
use crate::tensor::resolve_axis;

pub(super) static RULES: Rules = Rules::new(|| {
    let head = || step(Fused::can_follow, []).named("head").read_once();
    vec![
        Rule::new("fuse a residual", head() + value("residual"), fuse_residual),
        Rule::new("fuse an activation", any::<Unary, _>([head()]), fuse_activation),
        Rule::new("fuse slopes", any::<PRelu, _>([head(), value("slopes")]), fuse_slopes),
    ]
});

/// What has been fused so far into the layer that computes `id`, and its inputs. All their shapes are known.
fn head(id: ValueId, rewriter: &Rewriter<'_>) -> Option<(Fused, ValueIds)> {
    let step = rewriter.writer(id)?;
    let is_planned = step.inputs.iter().chain(&step.outputs).all(|&id| rewriter.graph.spec(id).is_some());
    // A steady value may be computed ahead, by the operators' own kernels.
    (is_planned && !rewriter.is_steady(id))
        .then(|| (Fused::of(&step.operator, step.inputs.len()), step.inputs.clone()))
}

fn emit(
    fused: Fused,
    inputs: &[ValueId],
    found: &Match<'_>,
    rewriter: &mut Rewriter<'_>,
) -> Result<Option<ValueId>> {
    rewriter.name_after(found["head"]);
    rewriter.builder().emit(fused, inputs).map(Some)
}

fn fuse_residual(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (output, residual) = (found["head"], found["residual"]);
    let open_head = |id| {
        let can_follow = rewriter.has_one_reader(id) && Fused::can_follow(&*rewriter.writer(id)?.operator);
        head(id, rewriter).filter(|(fused, _)| can_follow && fused.tail.residual.is_none())
    };
    // Of two layers that are added, the later one does the adding.
    let yields = rewriter.position(residual) > rewriter.position(output) && open_head(residual).is_some();
    let is_alike = rewriter.graph.spec(residual) == rewriter.graph.spec(output);
    let Some((mut fused, mut inputs)) = open_head(output).filter(|_| is_alike && !yields) else {
        return Ok(None);
    };
    fused.tail.residual = Some(match fused.tail.activation {
        None => ResidualPlace::BeforeActivation,
        Some(_) => ResidualPlace::AfterActivation,
    });
    inputs.push(residual);
    emit(fused, &inputs, found, rewriter)
}

fn fuse_activation(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let function = found.root.downcast::<Unary>().copied().filter(|&function| Activation::takes(function));
    let bare = head(found["head"], rewriter).filter(|(fused, _)| fused.tail.activation.is_none());
    let Some(((mut fused, inputs), function)) = bare.zip(function) else { return Ok(None) };
    fused.tail.activation = Some(Activation::Function(function));
    emit(fused, &inputs, found, rewriter)
}

fn fuse_slopes(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let bare = head(found["head"], rewriter).filter(|(fused, _)| fused.tail.activation.is_none());
    let Some(((mut fused, mut inputs), &PRelu { axis })) = bare.zip(found.root.downcast()) else {
        return Ok(None);
    };
    let (shape, slopes) =
        (rewriter.builder().shape(found["head"])?, rewriter.builder().shape(found["slopes"])?);
    let channel_axis = resolve_axis(fused.layer_axis(), shape.len())?;
    if resolve_axis(axis, shape.len()).ok() != Some(channel_axis) || slopes[..] != [shape[channel_axis]] {
        return Ok(None);
    }
    fused.tail.activation = Some(Activation::Slopes);
    inputs.insert(fused.layer_inputs, found["slopes"]);
    emit(fused, &inputs, found, rewriter)
}
