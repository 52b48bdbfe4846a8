//! A layer together with the residual and the activation that follow it.

use std::fmt;

use super::{BatchNorm, PRelu};
use crate::ops::gpu::Tail as DeviceTail;
use crate::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Binary, Unary};
use crate::ops::{Core, Op, Shapes};

/// Its inputs are the layer's, then slopes if the activation has them, and last the residual if there is one.
/// It has no CPU kernel: a device either takes it whole, or has `lower` take it apart again.
#[derive(Clone)]
pub struct Fused {
    pub layer: Op,
    pub layer_inputs: usize,
    pub tail: Tail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tail {
    pub activation: Option<Activation>,
    pub residual: Option<ResidualPlace>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Function(Unary),
    /// A slope below zero for each channel.
    Slopes,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ResidualPlace {
    BeforeActivation,
    AfterActivation,
}

impl Activation {
    /// Whether `function` is one that networks put after their layers.
    pub fn takes(function: Unary) -> bool {
        use Unary::{Clip, Gelu, HardSwish, Leaky, Relu, Sigmoid, Silu, Tanh};
        match function {
            Clip { min, max } => min <= max,
            _ => matches!(function, Relu | Leaky(_) | Sigmoid | Tanh | Gelu | HardSwish | Silu),
        }
    }
}

impl Fused {
    /// Whether a tail can follow the operator.
    pub fn can_follow(operator: &dyn Operator) -> bool {
        operator.channel_axis().is_some()
            || operator.downcast::<Self>().is_some()
            || matches!(operator.downcast(), Some(BatchNorm { axis: 1, .. }))
    }

    /// An operator that a tail can follow, with the tail that it has so far.
    pub fn of(operator: &Op, inputs: usize) -> Self {
        let bare = || Self { layer: operator.clone(), layer_inputs: inputs, tail: Tail::default() };
        operator.downcast::<Self>().cloned().unwrap_or_else(bare)
    }

    /// The output's axis of channels.
    pub fn layer_axis(&self) -> i32 {
        self.layer.channel_axis().unwrap_or(1)
    }
}

impl Operator for Fused {
    on_gpu!(fused => fused.layer.has_gpu_kernel());

    fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        self.layer.shapes(&inputs[..self.layer_inputs], mode)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        self.layer.dtypes(&inputs[..self.layer_inputs])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let add_residual = |builder: &mut dyn Builder, place, sums| match inputs.last() {
            Some(&residual) if self.tail.residual == Some(place) => {
                builder.emit(Binary::new(Arithmetic::Add), &[sums, residual])
            }
            _ => Ok(sums),
        };
        let sums = builder.emit_all(self.layer.clone(), &inputs[..self.layer_inputs])?[0];
        let sums = add_residual(builder, ResidualPlace::BeforeActivation, sums)?;
        let activated = match self.tail.activation {
            None => sums,
            Some(Activation::Function(function)) => builder.emit(function, &[sums])?,
            Some(Activation::Slopes) => {
                builder.emit(PRelu { axis: self.layer_axis() }, &[sums, inputs[self.layer_inputs]])?
            }
        };
        Ok(smallvec![add_residual(builder, ResidualPlace::AfterActivation, activated)?])
    }
}

impl GpuKernel for Fused {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let residual = |place| inputs.last().copied().filter(|_| self.tail.residual == Some(place));
        let tail = DeviceTail {
            bias: None,
            residual_before: residual(ResidualPlace::BeforeActivation),
            activation: match self.tail.activation {
                None => DeviceTail::NONE.activation,
                Some(Activation::Function(function)) => function.gpu_mapping()?,
                Some(Activation::Slopes) => return None,
            },
            residual_after: residual(ResidualPlace::AfterActivation),
        };
        work.layer(self.layer.gpu_kernel()?, &inputs[..self.layer_inputs], tail, outputs[0])
    }
}

/// As it continues a layer's name in a plan.
impl fmt::Display for Tail {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let residual = |place| if self.residual == Some(place) { " + residual" } else { "" };
        formatter.write_str(residual(ResidualPlace::BeforeActivation))?;
        match self.activation {
            None => {}
            Some(Activation::Function(function)) => write!(formatter, " + {}", function.title())?,
            Some(Activation::Slopes) => formatter.write_str(" + PRelu")?,
        }
        formatter.write_str(residual(ResidualPlace::AfterActivation))
    }
}
