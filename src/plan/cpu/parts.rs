//! Letting a pointwise layer read the parts of a concatenation where they lie, and parts that were split off a value
//! from that value.

use std::ops::Range;
use std::sync::Arc;

use super::packed::Packed;
use crate::cpu::Part;
use crate::graph::{Graph, Links, Step};
use crate::ops::ValueId;
use crate::ops::images::Channels;
use crate::ops::tensor::{Concat, Progression, Slice};
use crate::tensor::resolve_axis;

/// The graph's images are channels-last by now.
pub(super) fn read_in_place(graph: &mut Graph) {
    graph.remove_unused();
    let links = Links::of(graph);
    for position in 0..graph.steps.len() {
        let Some(parts) = parts_of(&graph.steps[position], graph, &links) else { continue };
        let joined = graph.steps[position].outputs[0];
        let readers = links.readers(joined).unwrap_or_default();
        if !readers.iter().all(|&reader| takes_parts(&graph.steps[reader], joined)) {
            continue;
        }
        for &reader in readers {
            let step = &mut graph.steps[reader];
            let mut packed = step.downcast::<Packed>().expect("the reader is a convolution").clone();
            packed.parts = parts.iter().map(|(_, channels)| channels.clone()).collect();
            step.operator = Arc::new(packed);
            step.inputs = parts.iter().map(|&(id, _)| id).chain(step.inputs[1..].iter().copied()).collect();
        }
    }
}

/// The values, and their channels, that `step` joins.
fn parts_of(step: &Step, graph: &Graph, links: &Links) -> Option<Vec<(ValueId, Range<usize>)>> {
    let (&Concat { axis }, rank) = (step.downcast()?, graph.shape(step.outputs[0])?.len());
    let last = resolve_axis(axis, rank).ok().filter(|&axis| axis + 1 == rank)?;
    let part = |&id: &ValueId| {
        let channels = graph.spec(id)?.shape()[last];
        let source = links.writer(id).and_then(|writer| split_off(&graph.steps[writer], graph));
        (channels > 0 && channels.is_multiple_of(Part::GRAIN)).then(|| source.unwrap_or((id, 0..channels)))
    };
    step.inputs.iter().map(part).collect()
}

/// The value of which `step` takes a run of channels, and that run.
fn split_off(step: &Step, graph: &Graph) -> Option<(ValueId, Range<usize>)> {
    let (Slice { axes }, whole) = (step.downcast()?, graph.spec(step.inputs[0])?);
    let (&Progression { first, count, step: 1 }, others) = axes.split_last()? else { return None };
    let keeps_pixels =
        others.iter().zip(whole.shape()).all(|(axis, &extent)| *axis == Progression::of(0..extent));
    keeps_pixels.then_some((step.inputs[0], first..first + count))
}

fn takes_parts(step: &Step, joined: ValueId) -> bool {
    let is_pointwise = |packed: &Packed| {
        packed.main.convolution().is_some_and(|weights| weights.geometry().is_pointwise())
            && packed.joined.is_none()
            && (packed.reads, packed.writes) == (Channels::Last, Channels::Last)
    };
    step.downcast().is_some_and(is_pointwise) && !step.inputs[1..].contains(&joined)
}
