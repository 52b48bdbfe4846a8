//! The gradients of arithmetic, choices, casts and matrix products.

use crate::ops::prelude::*;
use crate::ops::rules::broadcast_shapes;
use crate::ops::tensor::{Arithmetic, Binary, Cast, MatMul, Scalar, Select, Unary};

impl Arithmetic {
    /// Whether it is constant wherever it has a derivative.
    pub(in crate::ops::tensor) fn is_stepwise(self) -> bool {
        use Arithmetic::{
            Add, Divide, Hypot, Maximum, Minimum, Modulo, Multiply, Power, Remainder, Subtract,
        };
        !matches!(
            self,
            Add | Subtract | Multiply | Divide | Modulo | Remainder | Power | Hypot | Maximum | Minimum
        )
    }

    /// The gradient of the left or the right operand, in the result's shape. In a tie, the left one wins.
    fn gradient_of(
        self,
        builder: &mut dyn Builder,
        side: usize,
        operands @ [lhs, rhs]: [ValueId; 2],
        step: &Backward<'_>,
    ) -> Result<ValueId> {
        let (result, gradient) = (step.outputs[0], step.gradient);
        let slope = match (self, side) {
            (Self::Add, _) | (Self::Subtract | Self::Modulo | Self::Remainder, 0) => return Ok(gradient),
            (Self::Subtract, _) => return builder.unary(Unary::Negate, gradient),
            (Self::Multiply, _) => operands[1 - side],
            (Self::Divide, 0) => return builder.binary(Self::Divide, gradient, rhs),
            (Self::Divide, _) => {
                let negated = builder.unary(Unary::Negate, rhs)?;
                builder.binary(Self::Divide, result, negated)?
            }
            (Self::Modulo | Self::Remainder, _) => {
                let quotient = builder.binary(Self::Divide, lhs, rhs)?;
                let rounding = if self == Self::Modulo { Unary::Floor } else { Unary::Truncate };
                let whole = builder.unary(rounding, quotient)?;
                builder.unary(Unary::Negate, whole)?
            }
            (Self::Power, 0) => {
                let is_square = builder.value(rhs).is_ok_and(|exponent| {
                    exponent.spec().count() == 1 && exponent.to_block::<f64>().is_ok_and(|all| all[0] == 2.0)
                });
                let lowered = builder.with_scalar(Self::Subtract, rhs, 1.0)?;
                let power = if is_square { lhs } else { builder.binary(Self::Power, lhs, lowered)? };
                builder.multiply(power, rhs)?
            }
            (Self::Power, _) => {
                let logarithm = builder.unary(Unary::Log, lhs)?;
                builder.multiply(result, logarithm)?
            }
            (Self::Hypot, _) => builder.binary(Self::Divide, operands[side], result)?,
            (Self::Maximum, 0) => builder.binary(Self::GreaterEqual, lhs, rhs)?,
            (Self::Maximum, _) => builder.binary(Self::Lesser, lhs, rhs)?,
            (Self::Minimum, 0) => builder.binary(Self::LesserEqual, lhs, rhs)?,
            (Self::Minimum, _) => builder.binary(Self::Greater, lhs, rhs)?,
            _ => return builder.zeros_like(result),
        };
        builder.multiply(gradient, slope)
    }
}

impl Differentiable for Binary {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|side| {
            let whole = self.arithmetic.gradient_of(builder, side, [step.inputs[0], step.inputs[1]], step)?;
            builder.sum_to(whole, &builder.shape(step.inputs[side])?)
        })
    }
}

impl Differentiable for Scalar {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let dtype = builder.dtype(step.outputs[0])?;
        let mut operands = [builder.cast(step.inputs[0], dtype)?, builder.scalar(self.scalar, dtype)?];
        let side = usize::from(self.comes_first);
        operands.swap(0, side);
        step.each(|_| self.arithmetic.gradient_of(builder, side, operands, step))
    }
}

impl Differentiable for Select {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let zero = builder.scalar(0.0, builder.dtype(step.gradient)?)?;
        step.each(|index| {
            let [x, y] = if index == 1 { [step.gradient, zero] } else { [zero, step.gradient] };
            let whole = builder.select(step.inputs[0], x, y)?;
            builder.sum_to(whole, &builder.shape(step.inputs[index])?)
        })
    }
}

impl Differentiable for Cast {
    fn backward(&self, _: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| Ok(step.gradient))
    }
}

impl Differentiable for MatMul {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (mut left, mut right) = (builder.shape(step.inputs[0])?, builder.shape(step.inputs[1])?);
        let (turns_left, turns_right) =
            (self.transpose_a && left.len() > 1, self.transpose_b && right.len() > 1);
        if right.len() == 1 {
            right.push(1);
        }
        // A batch of products with one matrix is one product, whose gradient then needs no sum over the batch.
        if left.len() == 1 || (right.len() == 2 && !turns_left) {
            let (depth, rows) = left.split_last().expect("the shape rule checked the rank");
            left = smallvec![rows.iter().product(), *depth];
        }
        let (left_batch, right_batch) = (left.len() - 2, right.len() - 2);
        let mut product = broadcast_shapes(&left[..left_batch], &right[..right_batch])?;
        product.push(left[left_batch + usize::from(turns_left)]);
        product.push(right[right_batch + usize::from(!turns_right)]);
        let gradient = builder.reshape(step.gradient, &product)?;
        let (lhs, rhs) = (builder.reshape(step.inputs[0], &left)?, builder.reshape(step.inputs[1], &right)?);
        step.each(|side| {
            let (factors, transpose_a, transpose_b) = match side {
                0 if turns_left => ([rhs, gradient], turns_right, true),
                0 => ([gradient, rhs], false, !turns_right),
                _ if turns_right => ([gradient, lhs], true, turns_left),
                _ => ([lhs, gradient], !turns_left, false),
            };
            let whole = builder.emit(Self { transpose_a, transpose_b }, &factors)?;
            builder.sum_to(whole, [&left, &right][side])
        })
    }
}
