//! Rewrites that make a graph faster and leave its outputs as they are.

mod candidates;
mod fuse;
pub(super) mod gpu;
mod layout;
mod links;
mod movement;
mod pack;
mod packed;
mod simplify;
mod strides;

use super::flat::{Graph, Step};
use crate::Result;
use crate::ops::{Context, Shapes};

/// The rewrites that hold for every input shape. They run once, when a model opens.
pub(super) fn freeze(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    simplify::bypass_identities(graph);
    simplify::fold_constants(graph, context)?;
    pack::pack_weights(graph, context.cpu)?;
    simplify::remove_unused(graph);
    Ok(())
}

/// The rewrites that need the shapes. They run once for each plan.
pub(super) fn specialise(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    simplify::outline_shape_inputs(graph);
    simplify::remove_unused(graph);
    simplify::merge_duplicates(graph);
    simplify::fold_constants(graph, context)?;
    candidates::gather_before_nms(graph)?;
    pack::pack_lone_normalisations(graph, context.cpu)?;
    fuse::fuse_tails(graph)?;
    strides::hoist_strides(graph)?;
    fuse::fuse_separable(graph);
    layout::keep_channels_last(graph, context.mode)?;
    simplify::remove_unused(graph);
    simplify::fold_constants(graph, context)
}

/// What a step does, for a profile.
pub(super) fn describe(step: &Step) -> String {
    step.downcast::<packed::Packed>().map_or_else(|| step.kind.to_owned(), ToString::to_string)
}

/// The shape rule of the passes' own operators, which only ever stand where all shapes are known.
fn planned_ahead() -> Result<Shapes> {
    bail!("the shapes of its inputs do not follow from those of the graph's")
}
