//! The rewrites for a GPU. Its libraries take weights as they are stored, so nothing is packed or laid out anew.

use std::sync::Arc;

use super::fuse::Cursor;
use super::links::Links;
use super::pack::{Affine, floats, is_foldable, is_per_channel};
use super::planned_ahead;
use super::simplify::{self, remove_unused};
use crate::Result;
use crate::cpu::Activation;
use crate::graph::flat::{Graph, Source, Step, ValueIds};
use crate::ops::gpu::{Mapping, Tail};
use crate::ops::nn::Convolution;
use crate::ops::{Context, GpuKernel, Operand, Operator, Shapes, Work};
use crate::tensor::{ShapeMode, Tensor, View, ViewMut};

const FUSED: &str = "Fused layer";

/// The rewrites that hold for every input shape.
pub(in crate::graph) fn freeze(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    simplify::bypass_identities(graph);
    simplify::fold_constants(graph, context)?;
    fold_normalisations(graph)?;
    remove_unused(graph);
    Ok(())
}

/// The rewrites that need the shapes.
pub(in crate::graph) fn specialise(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    simplify::outline_shape_inputs(graph);
    remove_unused(graph);
    simplify::merge_duplicates(graph);
    simplify::fold_constants(graph, context)?;
    fuse_tails(graph);
    remove_unused(graph);
    Ok(())
}

/// Scales a convolution's weights by the BatchNorm that follows it.
fn fold_normalisations(graph: &mut Graph) -> Result<()> {
    let links = Links::of(graph);
    for position in 0..graph.steps.len() {
        let step = graph.steps[position].clone();
        let Some(convolution) = step.downcast::<Convolution>() else { continue };
        let weight =
            floats(graph, step.inputs[1]).filter(|weight| convolution.geometry(weight.shape()).is_some());
        let Some((weight, follower)) = weight.zip(links.only_reader(step.outputs[0])) else { continue };
        let channels = convolution.num_filter;
        if !is_per_channel(graph, &step.inputs[2..], channels)
            || !is_foldable(graph, &graph.steps[follower], channels)
        {
            continue;
        }
        let bias = step.inputs.get(2).and_then(|&id| graph.constant(id)).map(Tensor::to_block).transpose()?;
        let Affine { scale, shift } = Affine::of(graph, &graph.steps[follower], bias.as_deref())?;
        let mut scaled = weight.to_block::<f32>()?;
        for (filter, scale) in scaled.chunks_mut(weight.spec().count() / channels).zip(&*scale) {
            filter.iter_mut().for_each(|value| *value *= scale);
        }
        let parameters =
            [Tensor::from_block(weight.shape(), scaled)?, Tensor::from_block(&[channels], shift)?];
        let [weight, bias] = parameters
            .map(|tensor| graph.add_value(Source::Constant(tensor.clone()), Some(tensor.spec().clone())));
        let mut attributes = (*step.attributes).clone();
        attributes.insert("no_bias".to_owned(), "false".to_owned());
        let (inputs, outputs) = ([step.inputs[0], weight, bias], &graph.steps[follower].outputs);
        graph.steps[follower] = Step::declared(&step.name, step.kind, attributes, &inputs, outputs)?;
    }
    Ok(())
}

/// Moves a layer's bias, residual and activation into one kernel. The fused step takes the place of the last that it
/// covers.
fn fuse_tails(graph: &mut Graph) {
    let links = Links::of(graph);
    let mut is_claimed = vec![false; graph.steps.len()];
    // Backwards, so that of two layers that are added the later one does the adding.
    for position in (0..graph.steps.len()).rev() {
        let step = &graph.steps[position];
        let Some(channel_axis) = channel_axis(graph, step) else { continue };
        let mut tail = Cursor { graph, links: &links, is_claimed: &is_claimed, value: step.outputs[0] };
        let (before, activation) = (tail.residual(), tail.activation());
        let after = if before.is_none() { tail.residual() } else { None };
        let layer = FusedLayer {
            layer: step.operator.clone(),
            bias_axis: (step.inputs.len() > 2).then_some(channel_axis),
            activation: mapping(activation.unwrap_or_default()),
            adds_before: before.is_some(),
            adds_after: after.is_some(),
        };
        let inputs: ValueIds = step.inputs.iter().copied().chain(before).chain(after).collect();
        let fused = Step::internal(&step.name, FUSED, layer, &inputs, tail.value);
        if tail.value == step.outputs[0] || graph.gpu_program(&fused).is_none() {
            continue;
        }
        let last = links.writer(tail.value).expect("the cursor stands on a step's output");
        if let Some(sum) = before.and_then(|_| links.only_reader(step.outputs[0])) {
            is_claimed[sum] = true;
        }
        graph.steps[last] = fused;
    }
}

/// Where the output of a layer has its channels. `None` for other steps.
fn channel_axis(graph: &Graph, step: &Step) -> Option<usize> {
    let last = graph.shape(*step.outputs.first()?)?.len().checked_sub(1)?;
    match step.kind {
        "FullyConnected" => Some(last),
        "Convolution" | "Convolution_v1" | "Deconvolution" => {
            Some(if step.attribute::<String>("layout")?.ends_with('C') { last } else { 1 })
        }
        _ => None,
    }
}

fn mapping(activation: Activation<'_>) -> Mapping<'static> {
    match activation {
        Activation::Identity => Tail::NONE.activation,
        Activation::Relu => Mapping::of("relu"),
        Activation::Clip { min, max } => Mapping("clip", [min.into(), max.into()]),
        Activation::Leaky(slope) => Mapping("leaky", [slope.into(), 0.0]),
        Activation::Sigmoid => Mapping::of("sigmoid"),
        Activation::Tanh => Mapping::of("tanh"),
        Activation::HardSwish => Mapping::of("hard_swish"),
        Activation::Gelu => Mapping::of("gelu"),
        Activation::Prelu(_) => unreachable!("a cursor finds slopes only when it is asked for them"),
    }
}

/// Its inputs are the layer's, and then the residual if it has one.
struct FusedLayer {
    layer: Arc<dyn Operator>,
    bias_axis: Option<usize>,
    activation: Mapping<'static>,
    adds_before: bool,
    adds_after: bool,
}

impl Operator for FusedLayer {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        planned_ahead()
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], _: &mut [ViewMut<'_>]) -> Result<()> {
        unreachable!("a layer is fused only if the GPU takes it")
    }

    fn gpu_kernel(&self) -> Option<&dyn GpuKernel> {
        Some(self)
    }
}

impl GpuKernel for FusedLayer {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        self.layer.gpu_kernel()?.emit(work, &inputs[..2], outputs)?;
        let residual = inputs.last().copied();
        let tail = Tail {
            bias: self.bias_axis.map(|axis| (inputs[2], axis)),
            residual_before: residual.filter(|_| self.adds_before),
            activation: self.activation,
            residual_after: residual.filter(|_| self.adds_after),
        };
        work.tail(outputs[0], tail)
    }
}
