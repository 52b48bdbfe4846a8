//! Layers whose parameters change at every step, as they do in training, and the steps of a backward pass.
//!
//! They get the tuned channels-last kernels too. Each is put between transpositions, which the choice of layouts then
//! cancels against those of its neighbours.

use std::fmt;
use std::sync::Arc;

use super::packed::in_registers;
use crate::cpu::{ConvGeometry, ConvWeights, Deconvolution, DenseWeights, Residual, Window};
use crate::graph::{Graph, Links, Rewriter, Step};
use crate::ops::Op;
use crate::ops::nn::gradients::{BatchNormGradient, ConvWeightGradient, PoolGradient};
use crate::ops::nn::{Activation, BatchNorm, Conv, ConvTranspose, Dense, Fused, ResidualPlace, Tail};
use crate::ops::prelude::*;
use crate::ops::real::run_as;
use crate::ops::tensor::{Unary, UnaryGradient};

/// With fewer channels than this, a normalisation's own kernel is faster.
const FEWEST_CHANNELS: usize = 8;
/// With fewer rows than this, a dense layer does not repay packing.
const FEWEST_ROWS: usize = 16;

pub(super) fn tune(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    fuse_rectifier_gradients(graph);
    Rewriter::walk(graph, cpu, &mut |rewriter, step| {
        let is_single = |&id: &ValueId| {
            rewriter.graph.spec(id).is_some_and(|spec| {
                spec.count() > 0 && matches!(spec.dtype(), DType::F32 | DType::F16 | DType::BF16)
            })
        };
        if !step.inputs.iter().chain(&step.outputs).all(is_single) || rewriter.is_steady(step.outputs[0]) {
            return Ok(None);
        }
        let output = if let Some(&ConvWeightGradient(conv @ Conv { layout: Channels::First, .. })) =
            step.downcast()
        {
            if conv.sliding.rank() == 3 {
                return Ok(None);
            }
            let (builder, conv) = (rewriter.builder(), Conv { layout: Channels::Last, ..conv });
            let images = [channels_last(builder, step.inputs[0])?, channels_last(builder, step.inputs[1])?];
            Some(builder.emit(ConvWeightGradient(conv), &images)?)
        } else if let Some(pool) = step.downcast::<PoolGradient>() {
            let Some(twin) = pool.channels_last(pool.shape.len()) else { return Ok(None) };
            Some(emit_channels_last(rewriter.builder(), twin.operator, &step.inputs, |_| true)?)
        } else {
            repack(rewriter, step)?
        };
        Ok(output.map(|output| smallvec![output]))
    })
}

/// A normalisation's gradient can tell by itself where a rectifier after it was active, which saves a pass.
fn fuse_rectifier_gradients(graph: &mut Graph) {
    let links = Links::of(graph);
    let rectified = Tail { activation: Some(Activation::Function(Unary::Relu)), residual: None };
    for position in 0..graph.steps.len() {
        let (steps, step) = (&graph.steps, &graph.steps[position]);
        let fusion = || {
            let gradient = step.downcast::<BatchNormGradient>().filter(|gradient| !gradient.rectifies)?;
            let masking = &steps[links.writer(step.inputs[0])?];
            let is_rectifier = masking.downcast() == Some(&UnaryGradient(Unary::Relu));
            let forward = &steps[links.writer(*masking.inputs.get(1).filter(|_| is_rectifier)?)?];
            let fused = forward.downcast::<Fused>().filter(|fused| fused.tail == rectified)?;
            let is_same =
                fused.layer.downcast() == Some(&gradient.layer) && forward.inputs[..] == step.inputs[1..];
            is_same.then(|| (BatchNormGradient { rectifies: true, ..*gradient }, masking.inputs[0]))
        };
        if let Some((gradient, unmasked)) = fusion() {
            let step = &mut graph.steps[position];
            (step.operator, step.inputs[0]) = (Arc::new(gradient), unmasked);
        }
    }
}

fn channels_last(builder: &mut dyn Builder, image: ValueId) -> Result<ValueId> {
    let axes: Shape = [0].into_iter().chain(2..builder.rank(image)?).chain([1]).collect();
    builder.transpose(image, &axes)
}

/// Emits an operator that takes and gives its images with their channels last, for images that have them first.
fn emit_channels_last(
    builder: &mut dyn Builder,
    operator: Op,
    inputs: &[ValueId],
    is_image: impl Fn(usize) -> bool,
) -> Result<ValueId> {
    let moved = |(index, &id)| if is_image(index) { channels_last(builder, id) } else { Ok(id) };
    let inputs: ValueIds = inputs.iter().enumerate().map(moved).collect::<Result<_>>()?;
    let output = builder.emit_all(operator, &inputs)?[0];
    let last = builder.rank(output)? - 1;
    builder.transpose(output, &Shape::from_iter([0, last].into_iter().chain(1..last)))
}

fn repack(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    if !Fused::can_follow(&*step.operator) {
        return Ok(None);
    }
    let Fused { layer, layer_inputs, tail } = Fused::of(&step.operator, step.inputs.len());
    if step.inputs[1..layer_inputs].iter().all(|&id| rewriter.is_steady(id)) {
        return Ok(None);
    }
    let builder = rewriter.builder();
    let (weight, mut shape) = (builder.shape(step.inputs[1])?, builder.shape(step.outputs[0])?);
    if layer.downcast::<Dense>().is_some() {
        let suits = shape[..shape.len() - 1].iter().product::<usize>() >= FEWEST_ROWS;
        let operator = Repacked { kind: Kind::Dense, layer_inputs, tail, shape };
        return suits.then(|| builder.emit(operator, &step.inputs)).transpose();
    }
    let kind = if let Some(conv) = layer.downcast::<Conv>() {
        conv.geometry(&weight).map(Kind::Conv)
    } else if let Some(conv) = layer.downcast::<ConvTranspose>() {
        conv.geometry(&weight).map(Kind::Transposed)
    } else {
        let suits = matches!(shape.len(), 3 | 4) && shape[1] >= FEWEST_CHANNELS;
        layer.downcast().copied().filter(|_| suits).map(Kind::Normalisation)
    };
    let Some(kind) = kind else { return Ok(None) };
    shape[1..].rotate_left(1);
    let residual = tail.residual.map(|_| step.inputs.len() - 1);
    let operator = Arc::new(Repacked { kind, layer_inputs, tail, shape });
    emit_channels_last(builder, operator, &step.inputs, |index| index == 0 || Some(index) == residual)
        .map(Some)
}

/// A layer that packs its parameters each time it runs. Its inputs are those of [`Fused`], with the images' channels
/// last. It computes in float32.
pub(in crate::plan) struct Repacked {
    kind: Kind,
    layer_inputs: usize,
    tail: Tail,
    /// The output's.
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Kind {
    Dense,
    Conv(ConvGeometry),
    Transposed(ConvGeometry),
    /// It runs as a depthwise 1x1 convolution.
    Normalisation(BatchNorm),
}

impl Repacked {
    fn compute(&self, cpu: &Cpu, inputs: &[Input<f32>], output: &mut [f32]) -> Result<()> {
        let (last, slopes) = (inputs[inputs.len() - 1].values, inputs.get(self.layer_inputs));
        let tail = cpu::Tail {
            activation: in_registers(self.tail, slopes.map_or(&[], |slopes| slopes.values)),
            residual: match self.tail.residual {
                None => Residual::None,
                Some(ResidualPlace::BeforeActivation) => Residual::BeforeActivation(last),
                Some(ResidualPlace::AfterActivation) => Residual::AfterActivation(last),
            },
        };
        let (data, weights) = (inputs[0].values, inputs[1].values);
        let bias = inputs[..self.layer_inputs].get(2).map(|bias| bias.values);
        let image = || Channels::Last.image(inputs[0].shape);
        let packed = match self.kind {
            Kind::Dense => {
                let [width, depth] = dims(inputs[1].shape);
                let packed = DenseWeights::pack(cpu, width, depth, weights, None, bias)?;
                return packed.run(cpu, data, output.len() / width, tail, output);
            }
            Kind::Conv(geometry) => ConvWeights::pack(cpu, geometry, weights, None, bias)?,
            Kind::Transposed(geometry) => {
                let [_, height, width] = Channels::Last.image(&self.shape).size;
                let (extent, output_size) = (image().extent(), [height, width]);
                return Deconvolution { geometry, weights, bias, extent, output_size }
                    .run(cpu, data, tail, output);
            }
            Kind::Normalisation(BatchNorm { epsilon, ignores_scale, .. }) => {
                let (channels, mut terms) = (image().channels, cpu.scratch::<f32>(2 * image().channels)?);
                let (scales, shifts) = terms.split_at_mut(channels);
                for at in 0..channels {
                    let [gamma, beta, mean, variance] =
                        [1, 2, 3, 4].map(|input| f64::from(inputs[input].values[at]));
                    let scale = if ignores_scale { 1.0 } else { gamma } / (variance + epsilon).sqrt();
                    (scales[at], shifts[at]) = (scale as f32, (beta - mean * scale) as f32);
                }
                let window = Window::POINT;
                let geometry =
                    ConvGeometry { in_channels: channels, out_channels: channels, groups: channels, window };
                ConvWeights::pack(cpu, geometry, scales, None, Some(shifts))?
            }
        };
        packed.run(cpu, data, image().extent(), tail, output)
    }
}

impl Operator for Repacked {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![self.shape.clone()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[0]])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        run_as::<f32>(inputs, outputs, &|inputs, outputs| {
            self.compute(context.cpu, inputs, outputs[0].values)
        })
    }
}

impl fmt::Display for Repacked {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.kind {
            Kind::Dense => "Dense",
            Kind::Conv(_) => "Conv",
            Kind::Transposed(_) => "ConvTranspose",
            Kind::Normalisation(_) => "Normalisation",
        })?;
        self.tail.fmt(formatter)
    }
}
