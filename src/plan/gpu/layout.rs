//! Keeping images channels-last, as tensor cores read them, from the first convolution to the last.

use std::collections::HashMap;
use std::sync::Arc;

use super::place::program;
use crate::graph::{Graph, Source, Step};
use crate::ops::images::Channels;
use crate::ops::nn::{FiltersLast, Fused};
use crate::ops::tensor::Transpose;
use crate::ops::{Fact, ValueId};
use crate::plan::cpu::keep_channels_last;
use crate::tensor::{PartialShape, Shape};

/// Puts each convolution between transpositions. The pass that the CPU uses too then moves the steps between two
/// layers to the same layout, where those transpositions cancel.
pub(super) fn lay_out(graph: &mut Graph) {
    let mut moved = HashMap::new();
    for step in std::mem::take(&mut graph.steps) {
        let fused = Fused::of(&step.operator, step.inputs.len());
        let Some((layer, layout)) =
            FiltersLast::of(&*fused.layer).filter(|_| program(&step, graph).is_some())
        else {
            graph.steps.push(step);
            continue;
        };
        let (mut inputs, output) = (step.inputs.clone(), step.outputs[0]);
        for (index, input) in inputs.iter_mut().enumerate() {
            let is_image = index == 0 || index >= fused.layer_inputs;
            if index == 1 || (is_image && layout == Channels::First) {
                *input = *moved.entry(*input).or_insert_with(|| {
                    let (twin, axes) = twin_of(graph, *input);
                    graph.steps.push(step.sibling(Transpose { axes }, &[*input], twin));
                    twin
                });
            }
        }
        let layer = Fused { layer: Arc::new(layer), ..fused };
        if layout == Channels::Last {
            graph.steps.push(step.sibling(layer, &inputs, output));
            continue;
        }
        let (twin, axes) = twin_of(graph, output);
        let axes = [0, axes.len() - 1].into_iter().chain(1..axes.len() - 1).collect();
        let restore: Step = step.sibling(Transpose { axes }, &[twin], output);
        graph.steps.extend([step.sibling(layer, &inputs, twin), restore]);
    }
    keep_channels_last(graph);
    graph.remove_unused();
}

/// A new value like `id` with axis 1 at the end, and the axes that lead there.
fn twin_of(graph: &mut Graph, id: ValueId) -> (ValueId, Shape) {
    let shape = graph.shape(id).expect("a step with a program has its shapes");
    let axes: Shape = [0].into_iter().chain(2..shape.len()).chain([1]).collect();
    let shape = PartialShape::known(&Shape::from_iter(axes.iter().map(|&axis| shape[axis])));
    (graph.add_value(Source::Step, Fact { dtype: graph.fact(id).dtype, shape, value: None }), axes)
}
