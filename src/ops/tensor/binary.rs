//! Arithmetic between two arrays of one shape, two that broadcast, or an array and a scalar.

use super::{Arithmetic, Constant};
use crate::cuda::Formula;
use crate::ops::prelude::*;
use crate::ops::rules::{broadcast, broadcast_shapes, common_shape, from_end};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binary {
    pub arithmetic: Arithmetic,
    /// If not, the operands must have one shape.
    pub broadcasts: bool,
}

impl Binary {
    pub const fn new(arithmetic: Arithmetic) -> Self {
        Self { arithmetic, broadcasts: true }
    }
}

impl Operator for Binary {
    differentiable!(unless |binary: &Self| binary.arithmetic.is_stepwise());
    core_operator!();
    on_gpu!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        if !self.broadcasts || inputs[0] == inputs[1] {
            return common_shape(inputs);
        }
        Ok(smallvec![broadcast_shapes(inputs[0], inputs[1])?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        if !self.broadcasts {
            return PartialShape::unify(inputs.iter_mut().chain(outputs));
        }
        let (Some(lhs), Some(rhs)) = (inputs[0].extents(), inputs[1].extents()) else { return Ok(()) };
        learn(&mut outputs[0], broadcast(lhs, rhs)?)?;
        let output = outputs[0].extents().unwrap_or_default();
        let implied = [implied_operand(lhs.len(), rhs, output), implied_operand(rhs.len(), lhs, output)];
        inputs.iter_mut().zip(implied).try_for_each(|(input, extents)| learn(input, extents))
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        self.arithmetic.run(context.cpu, inputs[0].dtype, [inputs[0], inputs[1]], &mut outputs[0])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let (dtype, arithmetic) = (common_dtype(inputs)?, self.arithmetic);
        ensure!(
            !(arithmetic.needs_integers() && dtype.is_float()),
            "{arithmetic:?} needs integers, not {dtype}"
        );
        Ok(smallvec![dtype])
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(*self, Twin::ALL)
    }

    fn is_elementwise(&self) -> bool {
        !self.broadcasts
    }
}

impl Elementwise for Binary {
    fn express(&self, expression: &mut Expression, inputs: &[Term], _: DType) -> Option<Term> {
        Some(expression.apply(self.arithmetic.formula(), inputs))
    }
}

/// An operand has the output's extent wherever that is 1, or the other operand's is.
fn implied_operand(rank: usize, other: &[Extent], output: &[Extent]) -> Extents {
    let extent =
        |later| from_end(output, later).filter(|&extent| extent == 1 || from_end(other, later) == Some(1));
    (0..rank).rev().map(extent).collect()
}

/// A comparison of two arrays that broadcast, whose result is bool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compare(pub Arithmetic);

impl Operator for Compare {
    constant_gradient!();
    core_operator!();
    on_gpu!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        Binary::new(self.0).refine(inputs, outputs, mode)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        common_dtype(inputs).map(|_| smallvec![DType::Bool])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        Binary::new(self.0).run(context, inputs, outputs)
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(*self, Twin::ALL)
    }
}

impl Elementwise for Compare {
    fn express(&self, expression: &mut Expression, inputs: &[Term], dtype: DType) -> Option<Term> {
        let truths = expression.apply(self.0.formula(), inputs);
        Some(expression.convert(truths, dtype))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    pub arithmetic: Arithmetic,
    pub scalar: f64,
    /// Whether the scalar is the left operand.
    pub comes_first: bool,
    /// Whether the scalar is converted to the dtype of an array of integers. If not, both become float64.
    pub keeps_integers: bool,
}

impl Scalar {
    pub const fn new(arithmetic: Arithmetic, scalar: f64) -> Self {
        Self { arithmetic, scalar, comes_first: false, keeps_integers: true }
    }
}

impl Operator for Scalar {
    differentiable!(unless |scalar: &Self| scalar.arithmetic.is_stepwise());
    core_operator!();
    elementwise!();
    on_gpu!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![match inputs[0] {
            dtype if !dtype.is_float() && !self.keeps_integers => DType::F64,
            DType::Bool => DType::I64,
            dtype => dtype,
        }])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let scalar = Constant::new(self.scalar, outputs[0].dtype);
        let operands = if self.comes_first { [scalar.view(), inputs[0]] } else { [inputs[0], scalar.view()] };
        self.arithmetic.run(context.cpu, outputs[0].dtype, operands, &mut outputs[0])
    }
}

impl Elementwise for Scalar {
    fn express(&self, expression: &mut Expression, inputs: &[Term], dtype: DType) -> Option<Term> {
        let stored = with_element!(dtype, T => Element::to_f64(<T as Element>::from_f64(self.scalar)));
        let (data, scalar) = (expression.convert(inputs[0], dtype), expression.number(stored, dtype));
        Some(match (self.arithmetic, self.comes_first) {
            (Arithmetic::Power, false) if stored == 2.0 => expression.apply(Formula::Square, &[data]),
            (arithmetic, false) => expression.apply(arithmetic.formula(), &[data, scalar]),
            (arithmetic, true) => expression.apply(arithmetic.formula(), &[scalar, data]),
        })
    }
}
