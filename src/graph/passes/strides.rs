//! Not computing the pixels that a strided 1x1 convolution skips.
//!
//! If only such layers read a value, as between the stages of ResNet-50, the layer that makes it takes the stride.

use std::sync::Arc;

use super::links::Links;
use super::packed::{Kernel, Packed};
use crate::Result;
use crate::cpu::{ConvWeights, Window};
use crate::graph::flat::{Graph, Source, Step, ValueId};
use crate::tensor::{DType, Spec, show};

pub(super) fn hoist_strides(graph: &mut Graph) -> Result<()> {
    let links = Links::of(graph);
    let mut samplers = Vec::new();
    // Backwards, since a 1x1 layer that took a stride can pass it on.
    for position in (0..graph.steps.len()).rev() {
        let step = &graph.steps[position];
        let (output, readers) = (step.outputs[0], links.readers(step.outputs[0]).unwrap_or_default());
        let mut skips = readers.iter().map(|&reader| skipping_stride(&graph.steps[reader], output));
        let Some((weights, skip)) = convolution(step).zip(skips.next().flatten()) else { continue };
        let Some(&[batch, channels, height, width]) = graph.shape(output) else { continue };
        if skips.any(|other| other != Some(skip)) {
            continue;
        }
        let [down, across] = weights.geometry().window.stride;
        let spec =
            Spec::new(&[batch, channels, height.div_ceil(skip[0]), width.div_ceil(skip[1])], DType::F32)?;
        if let Some(&residual) = step.inputs.get(1) {
            let (name, sampled) = (step.name.clone(), graph.add_value(Source::Step, Some(spec.clone())));
            let attributes = [("kernel", "(1,1)"), ("pool_type", "sum"), ("stride", &show(&skip))];
            let attributes = attributes.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
            samplers.push((position, Step::declared(&name, "Pooling", attributes, &[residual], &[sampled])?));
            graph.steps[position].inputs[1] = sampled;
        }
        graph.values[output].spec = Some(spec);
        set_stride(&mut graph.steps[position], [down * skip[0], across * skip[1]]);
        readers.iter().for_each(|&reader| set_stride(&mut graph.steps[reader], [1, 1]));
    }
    samplers.into_iter().for_each(|(position, sampler)| graph.steps.insert(position, sampler));
    Ok(())
}

fn convolution(step: &Step) -> Option<&ConvWeights> {
    match &step.downcast::<Packed>()?.kernel {
        Kernel::Convolution(weights) => Some(weights),
        _ => None,
    }
}

/// The stride, if `step` reads only every so many pixels of `value`.
fn skipping_stride(step: &Step, value: ValueId) -> Option<[usize; 2]> {
    let Window { kernel, stride, padding, .. } = convolution(step)?.geometry().window;
    let is_only_data = step.inputs[0] == value && step.inputs.get(1) != Some(&value);
    (is_only_data && kernel == [1, 1] && padding == [0, 0] && stride != [1, 1]).then_some(stride)
}

fn set_stride(step: &mut Step, stride: [usize; 2]) {
    let (packed, weights) =
        step.downcast::<Packed>().zip(convolution(step)).expect("the step is a convolution");
    step.operator = Arc::new(Packed {
        kernel: Kernel::Convolution(Arc::new(weights.with_stride(stride))),
        ..packed.clone()
    });
}
