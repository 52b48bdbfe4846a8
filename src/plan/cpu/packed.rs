//! The operator that stands for a layer with packed weights and all that was fused into it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::cpu::{Bf16Weights, ConvWeights, DeconvWeights, DenseWeights, Part, Residual, Separable};
use crate::ops::nn::{Activation, ResidualPlace, Tail};
use crate::ops::prelude::*;
use crate::ops::real::run_as;
use crate::ops::tensor::Unary;
use crate::ops::{Op, Shapes};
use crate::tensor::Spec;

pub(in crate::plan) enum Weights {
    Conv(ConvWeights),
    Transposed(DeconvWeights),
    Dense(DenseWeights),
    Bf16Conv(Bf16Weights),
    Bf16Dense(Bf16Weights),
}

/// Its inputs are the data and then those of the tail. It computes in float32, whatever float type they are stored in.
#[derive(Clone)]
pub(in crate::plan) struct Packed {
    /// The layer and its parameters, whose rules hold until strides or layouts are changed.
    pub(super) original: Arc<(Op, Vec<Spec>)>,
    pub(super) main: Stage,
    pub(super) joined: Option<Joined>,
    /// If there are any, the data is these channels of as many inputs.
    pub(super) parts: Vec<Range<usize>>,
    pub(super) tail: Tail,
    pub(super) reads: Channels,
    pub(super) writes: Channels,
}

/// The layers that run together with a pointwise one, before it.
#[derive(Clone)]
pub(super) struct Joined {
    pub expand: Option<(Stage, Tail)>,
    pub depthwise: (Stage, Tail),
}

#[derive(Clone)]
pub(super) struct Stage {
    weights: Arc<Weights>,
    /// A convolution's, where it is not the layer's own.
    pub stride: Option<[usize; 2]>,
}

impl Stage {
    pub fn convolution(&self) -> Option<ConvWeights> {
        let Weights::Conv(weights) = &*self.weights else { return None };
        Some(weights.with_stride(self.stride.unwrap_or(weights.geometry().window.stride)))
    }
}

impl Packed {
    pub(super) fn new(layer: Op, parameters: Vec<Spec>, weights: Arc<Weights>) -> Self {
        Self {
            original: Arc::new((layer, parameters)),
            main: Stage { weights, stride: None },
            joined: None,
            parts: Vec::new(),
            tail: Tail::default(),
            reads: Channels::First,
            writes: Channels::First,
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        matches!(*self.main.weights, Weights::Dense(_) | Weights::Bf16Dense(_))
    }

    /// A dense layer's sums have their channels last as they are.
    fn compute<'a>(&self, cpu: &Cpu, inputs: &[Input<'a, f32>], output: &mut Output<f32>) -> Result<()> {
        let last = inputs[inputs.len() - 1].values;
        let tail = cpu::Tail {
            activation: in_registers(
                self.tail,
                inputs.get(self.parts.len().max(1)).map_or(&[], |slopes| slopes.values),
            ),
            residual: match self.tail.residual {
                None => Residual::None,
                Some(ResidualPlace::BeforeActivation) => Residual::BeforeActivation(last),
                Some(ResidualPlace::AfterActivation) => Residual::AfterActivation(last),
            },
        };
        let data = inputs[0];
        let rows = output.shape[..output.shape.len() - 1].iter().product();
        match &*self.main.weights {
            Weights::Dense(weights) => return weights.run(cpu, data.values, rows, tail, output.values),
            Weights::Bf16Dense(weights) => {
                return weights.run_dense(cpu, data.values, rows, tail, output.values);
            }
            _ => {}
        }
        let (extent, result) =
            (self.reads.image(data.shape).extent(), self.writes.image(output.shape).extent());
        let interleaved = || self.reads.read_as(Channels::Last, cpu, data);
        self.writes.write_as(Channels::Last, cpu, output, |sums| {
            if let Weights::Transposed(weights) = &*self.main.weights {
                return weights.run(cpu, &interleaved()?, extent, [result.height, result.width], tail, sums);
            }
            if let Weights::Bf16Conv(weights) = &*self.main.weights {
                return weights.run_conv(cpu, &interleaved()?, extent, tail, sums);
            }
            let weights_of =
                |stage: &Stage| stage.convolution().expect("the other kinds have been dealt with");
            let main = weights_of(&self.main);
            match &self.joined {
                None if !self.parts.is_empty() => {
                    let part = |(input, channels): (&Input<'a, f32>, &Range<usize>)| Part {
                        values: input.values,
                        channels: channels.clone(),
                    };
                    let parts: SmallVec<[_; 8]> = inputs.iter().zip(&self.parts).map(part).collect();
                    main.run_on_parts(cpu, &parts, tail, sums)
                }
                None if self.reads == Channels::First => {
                    main.run_planar(cpu, data.values, extent, tail, sums)
                }
                None => main.run(cpu, data.values, extent, tail, sums),
                Some(Joined { expand, depthwise: (depthwise, depthwise_tail) }) => {
                    let expand =
                        expand.as_ref().map(|(stage, tail)| (weights_of(stage), in_registers(*tail, &[])));
                    let block = Separable {
                        expand: expand.as_ref().map(|(weights, activation)| (weights, *activation)),
                        depthwise: (&weights_of(depthwise), in_registers(*depthwise_tail, &[])),
                        project: &main,
                    };
                    block.run(cpu, &interleaved()?, extent, tail, sums)
                }
            }
        })
    }
}

pub(super) fn in_registers(tail: Tail, slopes: &[f32]) -> cpu::Activation<'_> {
    let function = match tail.activation {
        None => return cpu::Activation::Identity,
        Some(Activation::Slopes) => return cpu::Activation::Prelu(slopes),
        Some(Activation::Function(function)) => function,
    };
    match function {
        Unary::Relu => cpu::Activation::Relu,
        Unary::Clip { min, max } => cpu::Activation::Clip { min, max },
        Unary::Leaky(slope) => cpu::Activation::Leaky(slope),
        Unary::Sigmoid => cpu::Activation::Sigmoid,
        Unary::Tanh => cpu::Activation::Tanh,
        Unary::Gelu => cpu::Activation::Gelu,
        Unary::HardSwish => cpu::Activation::HardSwish,
        Unary::Silu => cpu::Activation::Silu,
        _ => unreachable!("{function:?} is never fused"),
    }
}

impl Operator for Packed {
    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let (layer, parameters) = &*self.original;
        let parameters = parameters.iter().map(|parameter| PartialShape::known(parameter.shape()));
        layer.refine(&mut Vec::from_iter(inputs[..1].iter().cloned().chain(parameters)), outputs, mode)
    }

    fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        let (layer, parameters) = &*self.original;
        layer.shapes(&Vec::from_iter([inputs[0]].into_iter().chain(parameters.iter().map(Spec::shape))), mode)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let (layer, parameters) = &*self.original;
        layer.dtypes(&DTypes::from_iter([inputs[0]].into_iter().chain(parameters.iter().map(Spec::dtype))))
    }

    fn channel_axis(&self) -> Option<i32> {
        self.original.0.channel_axis()
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        run_as::<f32>(inputs, outputs, &|inputs, outputs| self.compute(context.cpu, inputs, &mut outputs[0]))
    }
}

impl fmt::Display for Packed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, stage) = match (&self.joined, &*self.main.weights) {
            (Some(Joined { expand: None, depthwise: (depthwise, _) }), _) => ("Separable", depthwise),
            (Some(Joined { depthwise: (depthwise, _), .. }), _) => ("Expanding separable", depthwise),
            (None, Weights::Conv(weights)) if weights.geometry().is_depthwise() => ("Depthwise", &self.main),
            (None, Weights::Conv(_)) => ("Conv", &self.main),
            (None, Weights::Transposed(_)) => ("ConvTranspose", &self.main),
            (None, Weights::Dense(_)) => ("Dense", &self.main),
            (None, Weights::Bf16Conv(_)) => ("bfloat16 Conv", &self.main),
            (None, Weights::Bf16Dense(_)) => ("bfloat16 Dense", &self.main),
        };
        formatter.write_str(kind)?;
        if let Some([height, width]) = stage.convolution().map(|weights| weights.geometry().window.kernel) {
            write!(formatter, " {height}x{width}")?;
        }
        if !self.parts.is_empty() {
            write!(formatter, " of {} parts", self.parts.len())?;
        }
        self.tail.fmt(formatter)
    }
}
