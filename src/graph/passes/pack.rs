//! Packing constant weights for the kernels, with the BatchNorm that follows a layer folded in.

use std::collections::HashMap;
use std::sync::Arc;

use super::links::Links;
use super::packed::{Kernel, Packed};
use super::simplify::ConstantReaders;
use crate::Result;
use crate::cpu::{ConvGeometry, ConvWeights, Cpu, DeconvWeights, DenseWeights, Window};
use crate::graph::flat::{Graph, Source, Step, ValueId};
use crate::memory::Block;
use crate::ops::nn::{Convolution, Deconvolution};
use crate::tensor::{DType, Tensor};

const PACKED: &str = "Packed";
/// With fewer channels than this, a channels-last kernel leaves most of each vector empty.
const FEWEST_LONE_CHANNELS: usize = 8;

#[derive(Clone, Copy)]
enum Layer {
    Convolution(ConvGeometry),
    Deconvolution(ConvGeometry),
    Dense { outputs: usize, inputs: usize },
}

/// `x * scale + shift` for each channel.
pub(super) struct Affine {
    pub scale: Block<f32>,
    pub shift: Block<f32>,
}

pub(super) fn pack_weights(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    let links = Links::of(graph);
    let is_unplanned = depends_on_unplanned_shape(graph);
    let mut readers = ConstantReaders::of(graph);
    // An unrolled network uses the same weights many times.
    let mut packed: HashMap<_, Kernel> = HashMap::new();
    for position in 0..graph.steps.len() {
        let step = graph.steps[position].clone();
        let Some(layer) = Layer::of(graph, &step).filter(|_| !is_unplanned[step.inputs[0]]) else { continue };
        let keeps_channel_axis =
            !matches!(layer, Layer::Dense { .. }) || step.attribute("flatten") == Some(true);
        let follower = links.only_reader(step.outputs[0]).filter(|_| keeps_channel_axis);
        let follower =
            follower.filter(|&follower| is_foldable(graph, &graph.steps[follower], layer.channels()));
        let last = follower.unwrap_or(position);
        let normalisation = follower.map(|follower| graph.steps[follower].clone());

        let weights_of = |step: &Step| (step.kind, step.attributes.clone(), step.inputs[1..].to_vec());
        let key = (weights_of(&step), normalisation.as_ref().map(weights_of));
        let kernel = match packed.get(&key) {
            Some(kernel) => kernel.clone(),
            None => layer.pack(cpu, graph, &step, normalisation.as_ref())?,
        };
        packed.insert(key, kernel.clone());
        let output = graph.steps[last].outputs[0];
        graph.steps[last] =
            Step::internal(&step.name, PACKED, Packed::new(kernel), &step.inputs[..1], output);
        readers.release(graph, &step.inputs[1..]);
    }
    Ok(())
}

/// A BatchNorm that follows no layer, as in pre-activation networks, becomes a depthwise 1x1
/// convolution. So it runs channels-last and takes the activation after it along.
pub(super) fn pack_lone_normalisations(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    for position in 0..graph.steps.len() {
        let step = &graph.steps[position];
        let Some(&data) = step.inputs.first().filter(|&&data| graph.is_float32(data)) else { continue };
        let Some(&[_, channels, _, _]) = graph.shape(data) else { continue };
        let is_computed = matches!(graph.values[data].source, Source::Step);
        if !is_computed || channels < FEWEST_LONE_CHANNELS || !is_foldable(graph, step, channels) {
            continue;
        }
        let Affine { scale, shift } = Affine::of(graph, step, None)?;
        let window = Window { kernel: [1, 1], stride: [1, 1], dilation: [1, 1], padding: [0, 0] };
        let geometry =
            ConvGeometry { in_channels: channels, out_channels: channels, groups: channels, window };
        let kernel =
            Kernel::Convolution(Arc::new(ConvWeights::pack(cpu, geometry, &scale, None, Some(&shift))?));
        graph.steps[position] =
            Step::internal(&step.name, PACKED, Packed::new(kernel), &[data], step.outputs[0]);
    }
    Ok(())
}

fn depends_on_unplanned_shape(graph: &Graph) -> Vec<bool> {
    let mut depends = vec![false; graph.values.len()];
    for step in &graph.steps {
        let does = step.operator.has_data_dependent_shape() || step.inputs.iter().any(|&id| depends[id]);
        step.outputs.iter().for_each(|&id| depends[id] = does);
    }
    depends
}

pub(super) fn floats(graph: &Graph, id: ValueId) -> Option<&Tensor> {
    graph.constant(id).filter(|tensor| tensor.dtype() == DType::F32 && tensor.spec().count() > 0)
}

pub(super) fn is_per_channel(graph: &Graph, ids: &[ValueId], channels: usize) -> bool {
    ids.iter().all(|&id| floats(graph, id).is_some_and(|tensor| tensor.spec().count() == channels))
}

pub(super) fn is_foldable(graph: &Graph, step: &Step, channels: usize) -> bool {
    matches!(step.kind, "BatchNorm" | "BatchNorm_v1" | "_contrib_SyncBatchNorm")
        && step.outputs.len() == 1
        && step.attribute::<i32>("axis").is_none_or(|axis| axis == 1)
        && is_per_channel(graph, &step.inputs[1..], channels)
}

impl Layer {
    /// `None` leaves the step as it is, and a misshapen weight to inference, which names it.
    fn of(graph: &Graph, step: &Step) -> Option<Self> {
        let shape = floats(graph, *step.inputs.get(1)?)?.shape();
        let layer = if let Some(convolution) = step.downcast::<Convolution>() {
            Self::Convolution(convolution.geometry(shape)?)
        } else if let Some(deconvolution) = step.downcast::<Deconvolution>() {
            Self::Deconvolution(deconvolution.geometry(shape)?)
        } else if let ("FullyConnected", &[outputs, inputs]) = (step.kind, shape) {
            Self::Dense { outputs, inputs }
        } else {
            return None;
        };
        is_per_channel(graph, &step.inputs[2..], layer.channels()).then_some(layer)
    }

    fn channels(self) -> usize {
        match self {
            Self::Convolution(geometry) | Self::Deconvolution(geometry) => geometry.out_channels,
            Self::Dense { outputs, .. } => outputs,
        }
    }

    fn pack(self, cpu: &Cpu, graph: &Graph, step: &Step, normalisation: Option<&Step>) -> Result<Kernel> {
        let bias = step.inputs.get(2).map(|&id| constant(graph, id).to_block::<f32>()).transpose()?;
        let affine = normalisation.map(|step| Affine::of(graph, step, bias.as_deref())).transpose()?;
        let scale = affine.as_ref().map(|affine| &*affine.scale);
        let bias = affine.as_ref().map(|affine| &*affine.shift).or(bias.as_deref());
        constant(graph, step.inputs[1]).read(|weights| {
            let weights = weights.values();
            Ok(match self {
                Self::Convolution(geometry) => {
                    Kernel::Convolution(Arc::new(ConvWeights::pack(cpu, geometry, weights, scale, bias)?))
                }
                Self::Deconvolution(geometry) => {
                    Kernel::Deconvolution(Arc::new(DeconvWeights::pack(cpu, geometry, weights, scale, bias)?))
                }
                Self::Dense { outputs, inputs } => {
                    Kernel::Dense(Arc::new(DenseWeights::pack(cpu, outputs, inputs, weights, scale, bias)?))
                }
            })
        })
    }
}

fn constant(graph: &Graph, id: ValueId) -> &Tensor {
    graph.constant(id).expect("the step was checked to have constant weights")
}

impl Affine {
    /// What `normalisation` does to a sum that `bias` has yet to be added to.
    pub fn of(graph: &Graph, normalisation: &Step, bias: Option<&[f32]>) -> Result<Self> {
        let input = |index: usize| constant(graph, normalisation.inputs[index]).to_block::<f64>();
        let (gamma, beta, mean, variance) = (input(1)?, input(2)?, input(3)?, input(4)?);
        let epsilon: f64 = normalisation.attribute("eps").expect("every BatchNorm declares eps");
        let ignores_gamma = normalisation.attribute("fix_gamma") == Some(true);
        let scale = |at: usize| if ignores_gamma { 1.0 } else { gamma[at] } / (variance[at] + epsilon).sqrt();
        let shift = |at: usize| (bias.map_or(0.0, |bias| bias[at].into()) - mean[at]) * scale(at) + beta[at];
        Ok(Self {
            scale: Block::collect((0..gamma.len()).map(|at| scale(at) as f32))?,
            shift: Block::collect((0..gamma.len()).map(|at| shift(at) as f32))?,
        })
    }
}
