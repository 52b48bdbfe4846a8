//! Rewrites that make a graph faster and leave its outputs as they are.

mod simplify;

use super::flat::{Graph, Step};
use crate::Result;
use crate::ops::Context;

/// The rewrites that hold for every input shape. They run once, when a model opens.
pub(super) fn freeze(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    simplify::bypass_identities(graph);
    simplify::fold_constants(graph, context)?;
    simplify::remove_unused(graph);
    Ok(())
}

/// The rewrites that need the shapes. They run once for each plan.
pub(super) fn specialise(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    simplify::outline_shape_inputs(graph);
    simplify::remove_unused(graph);
    simplify::merge_duplicates(graph);
    simplify::fold_constants(graph, context)?;
    simplify::remove_unused(graph);
    Ok(())
}

/// What a step does, for a profile.
pub(super) fn describe(step: &Step) -> String {
    step.kind.to_owned()
}
