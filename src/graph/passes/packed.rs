//! The operator that stands for a layer with packed weights and all that was fused into it.

use std::fmt;
use std::sync::Arc;

use super::planned_ahead;
use crate::Result;
use crate::cpu::{Activation, ConvWeights, DeconvWeights, DenseWeights, Extent, Residual, Separable, Tail};
use crate::memory::Block;
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{ShapeMode, View, ViewMut};

/// Its inputs are the data and, if it has one, the residual. Until the layout pass has run, a
/// convolution's values still have their channels-first shapes.
#[derive(Clone)]
pub(super) struct Packed {
    pub kernel: Kernel,
    pub activation: FusedActivation,
    pub residual: Option<ResidualPlace>,
}

#[derive(Clone)]
pub(super) enum Kernel {
    Convolution(Arc<ConvWeights>),
    /// One whose data is channels-first.
    FirstConvolution(Arc<ConvWeights>),
    Deconvolution(Arc<DeconvWeights>),
    Dense(Arc<DenseWeights>),
    Separable {
        expand: Option<Stage>,
        depthwise: Stage,
        project: Arc<ConvWeights>,
    },
}

#[derive(Clone)]
pub(super) struct Stage {
    pub weights: Arc<ConvWeights>,
    pub activation: FusedActivation,
}

#[derive(Clone)]
pub(super) enum FusedActivation {
    Uniform(Activation<'static>),
    Prelu(Arc<Block<f32>>),
}

#[derive(Clone, Copy)]
pub(super) enum ResidualPlace {
    BeforeActivation,
    AfterActivation,
}

impl Packed {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, activation: FusedActivation::Uniform(Activation::Identity), residual: None }
    }
}

impl Stage {
    fn borrowed(&self) -> (&ConvWeights, Activation<'_>) {
        (&self.weights, self.activation.borrowed())
    }
}

impl FusedActivation {
    fn borrowed(&self) -> Activation<'_> {
        match self {
            Self::Uniform(activation) => *activation,
            Self::Prelu(slopes) => Activation::Prelu(slopes),
        }
    }
}

impl Operator for Packed {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        planned_ahead()
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let residual = match self.residual {
            None => Residual::None,
            Some(ResidualPlace::BeforeActivation) => Residual::BeforeActivation(inputs[1].values()),
            Some(ResidualPlace::AfterActivation) => Residual::AfterActivation(inputs[1].values()),
        };
        let tail = Tail { activation: self.activation.borrowed(), residual };
        let (cpu, data, shape) = (context.cpu, inputs[0].values(), inputs[0].shape);
        let extent = |height_axis: usize| Extent {
            batch: shape[0],
            height: shape[height_axis],
            width: shape[height_axis + 1],
        };
        let (output_shape, output) = (outputs[0].shape, outputs[0].values());
        match &self.kernel {
            Kernel::Convolution(weights) => weights.run(cpu, data, extent(1), tail, output),
            Kernel::FirstConvolution(weights) => weights.run_planar(cpu, data, extent(2), tail, output),
            Kernel::Deconvolution(weights) => {
                weights.run(cpu, data, extent(1), [output_shape[1], output_shape[2]], tail, output)
            }
            Kernel::Dense(weights) => {
                let rows = output_shape[..output_shape.len() - 1].iter().product();
                weights.run(cpu, data, rows, tail, output)
            }
            Kernel::Separable { expand, depthwise, project } => {
                let expand = expand.as_ref().map(Stage::borrowed);
                Separable { expand, depthwise: depthwise.borrowed(), project }.run(
                    cpu,
                    data,
                    extent(1),
                    tail,
                    output,
                )
            }
        }
    }
}

impl fmt::Display for Packed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sized = |kind: &str, weights: &ConvWeights| {
            let [height, width] = weights.geometry().window.kernel;
            format!("{kind} {height}x{width}")
        };
        let layer = match &self.kernel {
            Kernel::Convolution(weights) if weights.geometry().is_depthwise() => sized("Depthwise", weights),
            Kernel::Convolution(weights) | Kernel::FirstConvolution(weights) => sized("Convolution", weights),
            Kernel::Separable { expand: None, depthwise, .. } => sized("Separable", &depthwise.weights),
            Kernel::Separable { depthwise, .. } => sized("Expanding separable", &depthwise.weights),
            Kernel::Deconvolution(_) => "Deconvolution".to_owned(),
            Kernel::Dense(_) => "FullyConnected".to_owned(),
        };
        let residual = if self.residual.is_some() { " + residual" } else { "" };
        let activation =
            if self.activation.borrowed() == Activation::Identity { "" } else { " + activation" };
        write!(formatter, "{layer}{residual}{activation}")
    }
}
