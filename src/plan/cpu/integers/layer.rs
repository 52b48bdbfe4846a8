//! The operator that stands for a layer on integers and all that was fused into it.

use std::fmt;
use std::sync::Arc;

use super::dtype_of;
use crate::cpu::int8::{Addend, Coding, Finish, Grid, Images, Table, Target, Weights};
use crate::cpu::{Extent, Residual};
use crate::ops::check_bytes;
use crate::ops::nn::{Conv, ResidualPlace, Tail};
use crate::ops::prelude::*;
use crate::ops::tensor::MatMul;
use crate::plan::cpu::packed::in_registers;

/// The inputs that may follow the data, in their order.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    /// The data's one zero point.
    Zero,
    /// These three have a value for each channel, or one for all: `(sum + offset) * scale + bias`.
    Offsets,
    Scales,
    Bias,
    /// Floats for the tail, or the bytes of an addend.
    Residual,
}

const OPERANDS: usize = Operand::Residual as usize + 1;

#[derive(Clone)]
pub(super) enum Outcome {
    Sums,
    Floats(Tail),
    Bytes {
        grid: Grid,
        /// The grids of the addend and of the sum.
        addend: Option<[Grid; 2]>,
        table: Option<(Arc<Table>, DType)>,
    },
}

#[derive(Clone)]
pub(in crate::plan) struct IntegerLayer {
    weights: Arc<Weights>,
    /// Without one, it multiplies the last axis by a matrix.
    pub(super) conv: Option<Conv>,
    pub(super) outcome: Outcome,
    has: [bool; OPERANDS],
}

/// A layer with its inputs, while more is fused into it.
pub(super) struct Draft {
    pub layer: IntegerLayer,
    pub data: ValueId,
    operands: [Option<ValueId>; OPERANDS],
}

impl Draft {
    pub fn new(weights: Arc<Weights>, conv: Option<Conv>, outcome: Outcome, data: ValueId) -> Self {
        let layer = IntegerLayer { weights, conv, outcome, has: [false; OPERANDS] };
        Self { layer, data, operands: [None; OPERANDS] }
    }

    pub fn of(layer: &IntegerLayer, inputs: &[ValueId]) -> Self {
        Self { layer: layer.clone(), data: inputs[0], operands: layer.operands(inputs) }
    }

    pub fn get(&self, operand: Operand) -> Option<ValueId> {
        self.operands[operand as usize]
    }

    pub fn with(mut self, operand: Operand, value: impl Into<Option<ValueId>>) -> Self {
        self.operands[operand as usize] = value.into();
        self
    }

    pub fn giving(mut self, outcome: Outcome) -> Self {
        self.layer.outcome = outcome;
        self
    }

    pub fn emit(self, builder: &mut dyn Builder) -> Result<ValueId> {
        let inputs = ValueIds::from_iter([self.data].into_iter().chain(self.operands.into_iter().flatten()));
        builder.emit(IntegerLayer { has: self.operands.map(|id| id.is_some()), ..self.layer }, &inputs)
    }
}

impl IntegerLayer {
    pub(super) fn channels(&self) -> usize {
        self.weights.geometry().out_channels
    }

    pub(super) fn has_channels_first(&self) -> bool {
        self.conv.is_some_and(|conv| conv.layout == Channels::First)
    }

    fn operands<T: Copy>(&self, inputs: &[T]) -> [Option<T>; OPERANDS] {
        let mut rest = inputs[1..].iter().copied();
        self.has.map(|has| if has { rest.next() } else { None })
    }
}

impl Operator for IntegerLayer {
    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let cpu::ConvGeometry { in_channels, out_channels, groups, .. } = self.weights.geometry();
        let with_weight = |shape: &[usize]| [inputs[0].clone(), PartialShape::known(shape)];
        match self.conv {
            Some(conv) => {
                let kernel = conv.sliding.axes().iter().map(|axis| axis.kernel);
                let shape = Shape::from_iter([out_channels, in_channels / groups].into_iter().chain(kernel));
                conv.refine(&mut with_weight(&shape), outputs, mode)
            }
            None => MatMul::default().refine(&mut with_weight(&[in_channels, out_channels]), outputs, mode),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        check_bytes(&inputs[..1 + usize::from(self.has[Operand::Zero as usize])])?;
        Ok(smallvec![match self.outcome {
            Outcome::Sums => DType::I32,
            Outcome::Floats(_) => DType::F32,
            Outcome::Bytes { table: Some((_, dtype)), .. } => dtype,
            Outcome::Bytes { grid, addend, .. } => dtype_of(addend.map_or(grid, |[_, sum]| sum).coding),
        }])
    }

    /// It cannot be computed ahead of time before it has been laid out for its kernel.
    fn is_deterministic(&self) -> bool {
        !self.has_channels_first()
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        assert!(!self.has_channels_first(), "an integer layer runs only in a plan");
        let ([zero, offsets, scales, bias, residual], data) = (self.operands(inputs), inputs[0]);
        let extent = match self.conv {
            Some(_) => Channels::Last.image(data.shape).extent(),
            None => Extent { batch: 1, height: 1, width: outputs[0].count() / self.channels() },
        };
        let coding =
            Coding { is_signed: data.dtype == DType::I8, zero: zero.map_or(0, |zero| zero.bytes[0]) };
        let target = match &self.outcome {
            Outcome::Sums => Target::Sums(outputs[0].values()),
            Outcome::Floats(tail) => {
                let residual = match tail.residual {
                    None => Residual::None,
                    Some(ResidualPlace::BeforeActivation) => Residual::BeforeActivation(values(residual)),
                    Some(ResidualPlace::AfterActivation) => Residual::AfterActivation(values(residual)),
                };
                Target::Floats(
                    outputs[0].values(),
                    cpu::Tail { activation: in_registers(*tail, &[]), residual },
                )
            }
            Outcome::Bytes { grid, addend, table } => Target::Bytes {
                bytes: outputs[0].values(),
                grid: *grid,
                addend: addend.map(|[grid, result]| Addend { bytes: values(residual), grid, result }),
                table: table.as_ref().map(|(table, _)| &**table),
            },
        };
        let finish = Finish { offsets: values(offsets), scales: values(scales), bias: values(bias), target };
        self.weights.run(context.cpu, Images { bytes: data.bytes, extent, coding }, finish)
    }
}

fn values<T: Element>(operand: Option<View<'_>>) -> &[T] {
    operand.map_or(&[], |view| view.values())
}

impl fmt::Display for IntegerLayer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let geometry = self.weights.geometry();
        let [height, width] = geometry.window.kernel;
        match self.conv {
            None => formatter.write_str("Integer Dense")?,
            Some(_) if geometry.is_depthwise() => write!(formatter, "Integer Depthwise {height}x{width}")?,
            Some(_) => write!(formatter, "Integer Conv {height}x{width}")?,
        }
        match &self.outcome {
            Outcome::Sums => Ok(()),
            Outcome::Floats(tail) => tail.fmt(formatter),
            Outcome::Bytes { addend, table, .. } => {
                let (addend, table) =
                    (addend.map_or("", |_| " + residual"), table.as_ref().map_or("", |_| " + LookUp"));
                write!(formatter, " + Quantise{addend}{table}")
            }
        }
    }
}
