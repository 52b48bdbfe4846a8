//! The layers of neural networks, and the tails of detectors.

pub(super) mod attention;
pub(super) mod convolution;
pub(super) mod dense;
pub(super) mod detection;
pub(super) mod fused;
mod heads;
mod linear_attention;
pub(super) mod normalisation;
pub(super) mod pooling;
pub(super) mod recurrent;
pub(super) mod resampling;
pub(super) mod window;

use super::prelude::*;
use crate::ops::tensor::{Arithmetic, Unary};

/// The extents of an input that must have `N` axes.
fn extents<const N: usize>(b: &dyn Builder, name: &str, value: ValueId) -> Result<[usize; N]> {
    b.fact(value).shape.axes::<N>(name)?;
    Ok(dims(&b.shape(value)?))
}

/// The items of a list that holds sizes.
fn sizes(name: &str, list: &[i64]) -> Result<Shape> {
    list.iter()
        .map(|&size| size.try_into().map_err(|_| failure!("{name} holds the negative size {size}")))
        .collect()
}

fn scaled(b: &mut dyn Builder, data: ValueId, factor: f64) -> Result<ValueId> {
    if factor == 1.0 { Ok(data) } else { b.with_scalar(Arithmetic::Multiply, data, factor) }
}

fn plus(b: &mut dyn Builder, data: ValueId, term: Option<ValueId>) -> Result<ValueId> {
    term.map_or(Ok(data), |term| b.binary(Arithmetic::Add, data, term))
}

/// A function that an attribute names. It takes the numbers that it needs from `alphas` and `betas`, if any are left.
fn activation(
    name: &str,
    alphas: &mut dyn Iterator<Item = f32>,
    betas: &mut dyn Iterator<Item = f32>,
) -> Result<Unary> {
    let (mut alpha, mut beta) =
        (|default| alphas.next().unwrap_or(default), |default| betas.next().unwrap_or(default));
    Ok(match &*name.to_ascii_lowercase() {
        "relu" => Unary::Relu,
        "sigmoid" => Unary::Sigmoid,
        "tanh" => Unary::Tanh,
        "softsign" => Unary::Softsign,
        "softplus" => Unary::Softplus,
        "hardswish" => Unary::HardSwish,
        "leakyrelu" => Unary::Leaky(alpha(0.01)),
        "hardsigmoid" => Unary::HardSigmoid { slope: alpha(0.2), offset: beta(0.5) },
        "elu" => Unary::Elu { alpha: alpha(1.0).into(), scale: 1.0 },
        "selu" => Unary::Elu { alpha: alpha(1.673_263_2).into(), scale: beta(1.050_701).into() },
        "clip" => Unary::Clip { min: alpha(f32::MIN), max: beta(f32::MAX) },
        // Converters spell "none" so.
        "affine" if [alpha(1.0), beta(0.0)] == [1.0, 0.0] => Unary::Leaky(1.0),
        _ => bail!("the activation {name} is not supported"),
    })
}
