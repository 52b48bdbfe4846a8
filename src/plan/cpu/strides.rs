//! Not computing the pixels that a strided 1x1 convolution skips.
//!
//! If only such layers read a value, as between the stages of ResNet-50, the layer that makes it takes the stride.

use std::sync::Arc;

use super::packed::Packed;
use crate::cpu::{Padding, Window};
use crate::graph::{Graph, Links, Source, Step};
use crate::ops::ValueId;
use crate::ops::tensor::{Progression, Slice};
use crate::tensor::PartialShape;

pub(super) fn hoist_strides(graph: &mut Graph) {
    let links = Links::of(graph);
    let mut samplers = Vec::new();
    // Backwards, since a 1x1 layer that took a stride can pass it on.
    for position in (0..graph.steps.len()).rev() {
        let step = &graph.steps[position];
        let (output, readers) = (step.outputs[0], links.readers(step.outputs[0]).unwrap_or_default());
        let mut skips = readers.iter().map(|&reader| skipping_stride(&graph.steps[reader], output));
        let Some((window, skip)) = window(step).zip(skips.next().flatten()) else { continue };
        let Some(&[batch, channels, height, width]) = graph.shape(output).as_deref() else { continue };
        if skips.any(|other| other != Some(skip)) || graph.spec(step.inputs[0]).is_none() {
            continue;
        }
        let shape = [batch, channels, height.div_ceil(skip[0]), width.div_ceil(skip[1])];
        let has_residual = step.downcast::<Packed>().is_some_and(|packed| packed.tail.residual.is_some());
        graph.values[output].fact.shape = PartialShape::known(&shape);
        if has_residual {
            let sampled = graph.add_value(Source::Step, graph.fact(output).clone());
            let along = |(count, step): (usize, usize)| Progression { first: 0, count, step: step as isize };
            let axes = shape.into_iter().zip([1, 1, skip[0], skip[1]]).map(along).collect();
            let step = &mut graph.steps[position];
            let last = step.inputs.len() - 1;
            let residual = std::mem::replace(&mut step.inputs[last], sampled);
            samplers.push((position, step.sibling(Slice { axes }, &[residual], sampled)));
        }
        set_stride(&mut graph.steps[position], [window.stride[0] * skip[0], window.stride[1] * skip[1]]);
        readers.iter().for_each(|&reader| set_stride(&mut graph.steps[reader], [1, 1]));
    }
    samplers.into_iter().for_each(|(position, sampler)| graph.steps.insert(position, sampler));
}

fn window(step: &Step) -> Option<Window> {
    Some(step.downcast::<Packed>()?.main.convolution()?.geometry().window)
}

/// The stride, if `step` reads only every so many pixels of `value`.
fn skipping_stride(step: &Step, value: ValueId) -> Option<[usize; 2]> {
    let Window { kernel, stride, padding, .. } = window(step)?;
    let is_only_data = step.inputs[0] == value && !step.inputs[1..].contains(&value);
    (is_only_data && kernel == [1, 1] && padding == [Padding::NONE; 2] && stride != [1, 1]).then_some(stride)
}

fn set_stride(step: &mut Step, stride: [usize; 2]) {
    let mut packed = step.downcast::<Packed>().expect("the step is a convolution").clone();
    packed.main.stride = Some(stride);
    step.operator = Arc::new(packed);
}
