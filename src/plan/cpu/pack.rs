//! Packing the weights of layers for the tuned kernels, once for all plans.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::packed::{Packed, Weights};
use crate::Result;
use crate::cpu::{Bf16Weights, ConvGeometry, ConvWeights, Cpu, DeconvWeights, DenseWeights, Window};
use crate::graph::{Graph, Rewriter, Source, Step};
use crate::memory::Block;
use crate::ops::nn::{BatchNorm, Conv, ConvTranspose, Dense, Fused};
use crate::ops::{Op, Operator, ValueId, ValueIds};
use crate::tensor::{DType, Spec, Tensor};

/// With fewer channels than this, a channels-last kernel leaves most of each vector empty.
const FEWEST_LONE_CHANNELS: usize = 8;

/// Knows the packed weights that some plan still holds.
#[derive(Default)]
pub(in crate::plan) struct Packer(Mutex<HashMap<Vec<Identity>, Packings>>);

/// The ways in which one set of parameters has been packed.
type Packings = Vec<(Packing, Weak<Weights>)>;

/// Tells a parameter's elements from all others.
#[derive(Eq, Hash, PartialEq)]
enum Identity {
    /// The version of a tensor's storage, and the part of it that the tensor views.
    Stored(u64, Range<usize>),
    /// A value, and the versions of the inputs that it is computed from.
    Computed(ValueId, Vec<u64>),
}

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Conv(ConvGeometry),
    Transposed(ConvGeometry),
    Dense {
        outputs: usize,
        inputs: usize,
    },
    /// A normalisation that follows no layer, as in pre-activation networks, runs as a depthwise 1x1 convolution.
    /// So it is channels-last, and takes the activation after it along.
    Normalisation {
        channels: usize,
        epsilon: f64,
        ignores_scale: bool,
    },
}

impl Packer {
    /// Replaces each layer that the tuned kernels take, and takes any other fused one apart.
    pub fn pack(&self, graph: &mut Graph, inputs: &[&Tensor], cpu: &Cpu) -> Result<()> {
        self.0.lock().retain(|_, known| known.iter().any(|(_, weights)| weights.strong_count() > 0));
        // The walk holds the steps apart from the values, and steady parameters are computed from both.
        let whole = graph.inputs.iter().any(|&id| graph.values[id].is_steady).then(|| graph.clone());
        Rewriter::walk(graph, cpu, &mut |rewriter, step| {
            let is_fused = step.downcast::<Fused>().is_some();
            if !Fused::can_follow(&*step.operator) || (!is_fused && step.downcast::<Packed>().is_some()) {
                return Ok(None);
            }
            // A layer that computes another's weights must stay as `whole` has it.
            if !is_fused && rewriter.is_steady(step.outputs[0]) {
                return Ok(None);
            }
            let Fused { layer, layer_inputs, tail } = Fused::of(&step.operator, step.inputs.len());
            let (graph, parameters) =
                (whole.as_ref().unwrap_or(rewriter.graph), &step.inputs[1..layer_inputs]);
            let packed = match layer.downcast::<Packed>() {
                Some(packed) => Some(packed.clone()),
                None => self.pack_layer(&layer, step, parameters, rewriter.graph, (graph, inputs), cpu)?,
            };
            match packed {
                Some(packed) => {
                    let inputs: ValueIds =
                        step.inputs[..1].iter().chain(&step.inputs[layer_inputs..]).copied().collect();
                    rewriter.builder().emit_all(Arc::new(Packed { tail, ..packed }), &inputs).map(Some)
                }
                None if is_fused => rewriter.lower(step),
                None => Ok(None),
            }
        })
    }

    fn pack_layer(
        &self,
        layer: &Op,
        step: &Step,
        parameters: &[ValueId],
        graph: &Graph,
        (whole, inputs): (&Graph, &[&Tensor]),
        cpu: &Cpu,
    ) -> Result<Option<Packed>> {
        let is_packable =
            |spec: &Spec| spec.dtype().is_float() && spec.dtype() != DType::F64 && spec.count() > 0;
        let spec =
            |&id: &ValueId| graph.spec(id).filter(|spec| graph.values[id].is_steady && is_packable(spec));
        let Some(specs) = parameters.iter().map(spec).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let Some(packing) = Packing::of(&**layer, step.inputs[0], &specs, graph) else { return Ok(None) };

        let identities: Vec<_> = parameters.iter().map(|&id| Identity::of(id, whole, inputs)).collect();
        let find = |known: &Packings| {
            known.iter().find_map(|(other, weights)| weights.upgrade().filter(|_| *other == packing))
        };
        let known = self.0.lock().get(&identities).and_then(find);
        let weights = match known {
            Some(weights) => weights,
            None => {
                // Evaluating takes time in proportion to the whole graph.
                let tensors: Vec<_> =
                    match parameters.iter().map(|&id| stored(id, whole, inputs).cloned()).collect() {
                        Some(tensors) => tensors,
                        None => whole.evaluate(parameters, &|position| Ok(inputs[position].clone()), cpu)?,
                    };
                let weights = Arc::new(packing.pack(&tensors, cpu)?);
                self.0.lock().entry(identities).or_default().push((packing, Arc::downgrade(&weights)));
                weights
            }
        };
        Ok(Some(Packed::new(layer.clone(), specs, weights)))
    }
}

impl Identity {
    fn of(id: ValueId, graph: &Graph, inputs: &[&Tensor]) -> Self {
        match stored(id, graph, inputs) {
            Some(tensor) => Self::Stored(tensor.version(), tensor.byte_range()),
            None => {
                let is_needed = graph.needed_for(&[id]);
                let sources = graph.inputs.iter().zip(inputs).filter(|&(&source, _)| is_needed[source]);
                Self::Computed(id, sources.map(|(_, input)| input.version()).collect())
            }
        }
    }
}

/// A parameter that needs no computing.
fn stored<'a>(id: ValueId, graph: &'a Graph, inputs: &[&'a Tensor]) -> Option<&'a Tensor> {
    match graph.values[id].source {
        Source::Input(position) => Some(inputs[position]),
        _ => graph.constant(id),
    }
}

impl Packing {
    /// `None` leaves the layer to its own kernel, and a misshapen weight to inference, which names it.
    fn of(layer: &dyn Operator, data: ValueId, parameters: &[Spec], graph: &Graph) -> Option<Self> {
        let shape = parameters.first()?.shape();
        let (packing, channels) = if let Some(conv) = layer.downcast::<Conv>() {
            conv.geometry(shape).map(|geometry| (Self::Conv(geometry), geometry.out_channels))?
        } else if let Some(conv) = layer.downcast::<ConvTranspose>() {
            conv.geometry(shape).map(|geometry| (Self::Transposed(geometry), geometry.out_channels))?
        } else if let (Some(Dense { .. }), &[outputs, inputs]) = (layer.downcast(), shape) {
            (Self::Dense { outputs, inputs }, outputs)
        } else {
            let &BatchNorm { epsilon, ignores_scale, .. } = layer.downcast()?;
            let [_, channels @ (FEWEST_LONE_CHANNELS..), _, _] = graph.shape(data)?[..] else { return None };
            let is_computed = graph.values[data].source == Source::Step;
            is_computed.then_some((Self::Normalisation { channels, epsilon, ignores_scale }, channels))?
        };
        parameters[1..].iter().all(|vector| vector.count() == channels).then_some(packing)
    }

    fn pack(self, parameters: &[Tensor], cpu: &Cpu) -> Result<Weights> {
        let bias = parameters.get(1).map(Tensor::to_block::<f32>).transpose()?;
        let bias = bias.as_deref();
        let with_weights =
            |pack: &dyn Fn(&[f32]) -> Result<Weights>| parameters[0].read(|weights| pack(&weights.to()?));
        match self {
            Self::Conv(geometry) if Bf16Weights::suits_conv(cpu, &geometry) => with_weights(&|weights| {
                Bf16Weights::of_conv(cpu, geometry, weights, bias).map(Weights::Bf16Conv)
            }),
            Self::Dense { outputs, inputs } if Bf16Weights::suits_dense(cpu, outputs, inputs) => {
                with_weights(&|weights| {
                    Bf16Weights::of_dense(cpu, outputs, inputs, weights, bias).map(Weights::Bf16Dense)
                })
            }
            Self::Conv(geometry) => with_weights(&|weights| {
                ConvWeights::pack(cpu, geometry, weights, None, bias).map(Weights::Conv)
            }),
            Self::Transposed(geometry) => with_weights(&|weights| {
                DeconvWeights::pack(cpu, geometry, weights, None, bias).map(Weights::Transposed)
            }),
            Self::Dense { outputs, inputs } => with_weights(&|weights| {
                DenseWeights::pack(cpu, outputs, inputs, weights, None, bias).map(Weights::Dense)
            }),
            Self::Normalisation { channels, epsilon, ignores_scale } => {
                let vector = |index: usize| parameters[index].to_block::<f64>();
                let (gamma, beta, mean, variance) = (vector(0)?, vector(1)?, vector(2)?, vector(3)?);
                let scale =
                    |at: usize| if ignores_scale { 1.0 } else { gamma[at] } / (variance[at] + epsilon).sqrt();
                let scales = Block::collect((0..channels).map(|at| scale(at) as f32))?;
                let shifts =
                    Block::collect((0..channels).map(|at| (beta[at] - mean[at] * scale(at)) as f32))?;
                let window = Window::POINT;
                let geometry =
                    ConvGeometry { in_channels: channels, out_channels: channels, groups: channels, window };
                ConvWeights::pack(cpu, geometry, &scales, None, Some(&shifts)).map(Weights::Conv)
            }
        }
    }
}
