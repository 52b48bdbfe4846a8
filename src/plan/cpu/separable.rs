//! Joining a depthwise layer with the pointwise ones around it, whose wide values then stay in cache.

use std::sync::Arc;

use super::packed::{Joined, Packed};
use crate::cpu::ConvGeometry;
use crate::graph::{Graph, Links, Step};
use crate::ops::ValueId;

pub(super) fn join_separable(graph: &mut Graph) {
    let links = Links::of(graph);
    for position in 0..graph.steps.len() {
        let stage_before = |id: ValueId, fits| {
            let step = &graph.steps[links.only_reader(id).and(links.writer(id))?];
            let packed = convolution(step, fits).filter(|_| step.inputs.len() == 1)?;
            Some(((packed.main.clone(), packed.tail), step.inputs[0]))
        };
        let step = &graph.steps[position];
        let Some(project) = convolution(step, ConvGeometry::is_pointwise) else { continue };
        let Some((depthwise, data)) = stage_before(step.inputs[0], ConvGeometry::is_depthwise) else {
            continue;
        };
        let (expand, narrow_data) = stage_before(data, ConvGeometry::is_pointwise).unzip();
        let data = narrow_data.unwrap_or(data);
        // A joined block's rules are not its last layer's, so it must not be checked as it runs.
        if graph.spec(data).is_some() {
            let joined = Packed { joined: Some(Joined { expand, depthwise }), ..project.clone() };
            let step = &mut graph.steps[position];
            (step.operator, step.inputs[0]) = (Arc::new(joined), data);
        }
    }
    graph.remove_unused();
}

fn convolution(step: &Step, fits: fn(&ConvGeometry) -> bool) -> Option<&Packed> {
    let is_wanted =
        |packed: &&Packed| packed.main.convolution().is_some_and(|weights| fits(weights.geometry()));
    step.downcast::<Packed>().filter(|packed| packed.joined.is_none()).filter(is_wanted)
}
