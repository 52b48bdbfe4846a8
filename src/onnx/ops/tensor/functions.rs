//! Functions of one number, activations among them.

use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Unary};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Abs", 6.., 1..=1, |node| node.is(Unary::Abs)),
    op("Neg", 6.., 1..=1, |node| node.is(Unary::Negate)),
    op("Sign", 9.., 1..=1, |node| node.is(Unary::Sign)),
    op("Not", 1.., 1..=1, |node| node.is(Unary::Not)),
    op("Reciprocal", 6.., 1..=1, |node| node.is(Unary::Reciprocal)),
    op("Sqrt", 6.., 1..=1, |node| node.is(Unary::Sqrt)),
    op("Ceil", 6.., 1..=1, |node| node.is(Unary::Ceil)),
    op("Floor", 6.., 1..=1, |node| node.is(Unary::Floor)),
    op("Round", 11.., 1..=1, |node| node.is(Unary::RoundHalfEven)),
    op("Exp", 6.., 1..=1, |node| node.is(Unary::Exp)),
    op("Log", 6.., 1..=1, |node| node.is(Unary::Log)),
    op("Erf", 9.., 1..=1, |node| node.is(Unary::Erf)),
    op("Sin", 7.., 1..=1, |node| node.is(Unary::Sin)),
    op("Cos", 7.., 1..=1, |node| node.is(Unary::Cos)),
    op("Tan", 7.., 1..=1, |node| node.is(Unary::Tan)),
    op("Asin", 7.., 1..=1, |node| node.is(Unary::Asin)),
    op("Acos", 7.., 1..=1, |node| node.is(Unary::Acos)),
    op("Atan", 7.., 1..=1, |node| node.is(Unary::Atan)),
    op("Sinh", 9.., 1..=1, |node| node.is(Unary::Sinh)),
    op("Cosh", 9.., 1..=1, |node| node.is(Unary::Cosh)),
    op("Asinh", 9.., 1..=1, |node| node.is(Unary::Asinh)),
    op("Acosh", 9.., 1..=1, |node| node.is(Unary::Acosh)),
    op("Atanh", 9.., 1..=1, |node| node.is(Unary::Atanh)),
    op("Tanh", 6.., 1..=1, |node| node.is(Unary::Tanh)),
    op("Relu", 6.., 1..=1, |node| node.is(Unary::Relu)),
    op("Sigmoid", 6.., 1..=1, |node| node.is(Unary::Sigmoid)),
    op("Softplus", 1.., 1..=1, |node| node.is(Unary::Softplus)),
    op("Softsign", 1.., 1..=1, |node| node.is(Unary::Softsign)),
    op("HardSwish", 14.., 1..=1, |node| node.is(Unary::HardSwish)),
    op("HardSigmoid", 6.., 1..=1, |node| {
        let (slope, offset) = (node.or("alpha", 0.2)?, node.or("beta", 0.5)?);
        node.is(Unary::HardSigmoid { slope, offset })
    }),
    op("LeakyRelu", 6.., 1..=1, |node| {
        let slope = node.or("alpha", 0.01)?;
        node.is(Unary::Leaky(slope))
    }),
    op("Elu", 6.., 1..=1, |node| {
        let alpha = node.or("alpha", 1.0)?;
        node.is(Unary::Elu { alpha, scale: 1.0 })
    }),
    op("Selu", 6.., 1..=1, |node| {
        let (alpha, scale) = (node.or("alpha", 1.673_263_2_f32)?, node.or("gamma", 1.050_701_f32)?);
        node.is(Unary::Elu { alpha: alpha.into(), scale: scale.into() })
    }),
    op("Gelu", 20.., 1..=1, |node| {
        let function =
            node.choice("approximate", "none", &[("none", Unary::Gelu), ("tanh", Unary::GeluTanh)])?;
        node.is(function)
    }),
    op("Celu", 12.., 1..=1, celu),
    op("Swish", 24.., 1..=1, swish),
    op("Mish", 18.., 1..=1, |node| node.lower(|b, x| b.precisely(x[0], mish))),
    op("ThresholdedRelu", 10.., 1..=1, |node| {
        let threshold = node.or("alpha", 1.0)?;
        node.lower(move |b, x| {
            let is_above = b.with_scalar(Arithmetic::Greater, x[0], threshold)?;
            or_zero(b, is_above, x[0])
        })
    }),
    op("Shrink", 9.., 1..=1, shrink),
    op("Dropout", 7.., 1..=3, dropout).outputs(2),
];

/// `value` where `holds`, which has its dtype, is 1, and 0 where that is 0.
pub(super) fn or_zero(b: &mut dyn Builder, holds: ValueId, value: ValueId) -> Result<ValueId> {
    b.select(holds, value, holds)
}

fn celu(node: &mut Node) -> Result<Lowering> {
    let alpha = node.or("alpha", 1.0)?;
    node.lower(move |b, x| {
        b.precisely(x[0], |b, data| {
            let scaled = b.with_scalar(Arithmetic::Divide, data, alpha)?;
            let curve = b.unary(Unary::ExpM1, scaled)?;
            let below_zero = b.with_scalar(Arithmetic::Multiply, curve, alpha)?;
            let is_positive = b.with_scalar(Arithmetic::Greater, data, 0.0)?;
            b.select(is_positive, data, below_zero)
        })
    })
}

fn swish(node: &mut Node) -> Result<Lowering> {
    let alpha = node.or("alpha", 1.0)?;
    if alpha == 1.0 {
        return node.is(Unary::Silu);
    }
    node.lower(move |b, x| {
        b.precisely(x[0], |b, data| {
            let scaled = b.with_scalar(Arithmetic::Multiply, data, alpha)?;
            let gate = b.unary(Unary::Sigmoid, scaled)?;
            b.binary(Arithmetic::Multiply, data, gate)
        })
    })
}

fn mish(b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
    let soft = b.unary(Unary::Softplus, data)?;
    let gate = b.unary(Unary::Tanh, soft)?;
    b.binary(Arithmetic::Multiply, data, gate)
}

fn shrink(node: &mut Node) -> Result<Lowering> {
    let (bias, threshold): (f64, f64) = (node.or("bias", 0.0)?, node.or("lambd", 0.5)?);
    node.lower(move |b, x| {
        b.precisely(x[0], |b, data| {
            let is_below = b.with_scalar(Arithmetic::Lesser, data, -threshold)?;
            let is_above = b.with_scalar(Arithmetic::Greater, data, threshold)?;
            let raised = b.with_scalar(Arithmetic::Add, data, bias)?;
            let lowered = b.with_scalar(Arithmetic::Subtract, data, bias)?;
            let otherwise = or_zero(b, is_above, lowered)?;
            b.select(is_below, raised, otherwise)
        })
    })
}

fn dropout(node: &mut Node) -> Result<Lowering> {
    node.ignore(&["ratio", "seed"]);
    let (wants_mask, has_bool_mask) = (node.wants_output(1), node.opset() >= 10);
    node.lower_all(move |b, x| {
        let is_training = x.number(b, 2)?.is_some_and(|mode| mode != 0.0);
        ensure!(
            !is_training || x.number(b, 1)? == Some(0.0),
            "training_mode is true, and only inference is supported"
        );
        if !wants_mask {
            return Ok(smallvec![x[0]]);
        }
        let dtype = if has_bool_mask { DType::Bool } else { b.dtype(x[0])? };
        Ok(smallvec![x[0], b.fill(1.0, &b.shape(x[0])?, dtype)?])
    })
}
