//! The general matrix product, and the rectifier with learned slopes.

use super::{plus, scaled};
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Dense, PRelu};
use crate::ops::tensor::{Arithmetic, MatMul};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Gemm", 7.., 2..=3, |node| {
        let gemm = Gemm::read(node)?;
        node.lower(move |b, x| gemm.lower(b, x))
    }),
    op("PRelu", 7.., 2..=2, |node| node.lower(|b, x| prelu(b, x[0], x[1]))),
];

pub(super) struct Gemm {
    product: MatMul,
    alpha: f64,
    beta: f64,
}

impl Gemm {
    pub fn read(node: &mut Node<'_>) -> Result<Self> {
        let product =
            MatMul { transpose_a: node.or("transA", false)?, transpose_b: node.or("transB", false)? };
        Ok(Self { product, alpha: node.or("alpha", 1.0)?, beta: node.or("beta", 1.0)? })
    }

    pub fn lower(&self, b: &mut dyn Builder, x: &Inputs) -> Result<ValueId> {
        b.fact(x[0]).shape.axes::<2>("A")?;
        b.fact(x[1]).shape.axes::<2>("B")?;
        let mut term =
            x.get(2).filter(|_| self.beta != 0.0).map(|term| scaled(b, term, self.beta)).transpose()?;
        if !b.value(x[1]).is_ok_and(|weight| weight.dtype().is_float()) {
            let product = b.emit(self.product, &[x[0], x[1]])?;
            let product = scaled(b, product, self.alpha)?;
            return plus(b, product, term);
        }
        let data = if self.product.transpose_a { b.transpose(x[0], &[1, 0])? } else { x[0] };
        let weight = if self.product.transpose_b { x[1] } else { b.transpose(x[1], &[1, 0])? };
        let mut inputs: ValueIds = smallvec![data, scaled(b, weight, self.alpha)?];
        let width = b.shape(weight)?[0];
        if let Some(bias) = term
            .take_if(|term| b.shape(*term).is_ok_and(|shape| shape[..] == [width] || shape[..] == [1, width]))
        {
            inputs.push(b.flatten(bias)?);
        }
        let product = b.emit(Dense { flattens: false }, &inputs)?;
        plus(b, product, term)
    }
}

fn prelu(b: &mut dyn Builder, data: ValueId, slopes: ValueId) -> Result<ValueId> {
    let (shape, rank) = (b.shape(slopes)?, b.fact(data).shape.rank());
    ensure!(
        rank.is_none_or(|rank| shape.len() <= rank),
        "the slope {} has more axes than the data",
        show(&shape)
    );
    let mut varying = (0..shape.len()).filter(|&axis| shape[axis] != 1);
    if let (axis, None, true) = (varying.next(), varying.next(), b.dtype(slopes)?.is_float()) {
        let axis = axis.map_or(1, |axis| axis as i32 - shape.len() as i32 + rank.unwrap_or(0) as i32);
        let slopes = b.flatten(slopes)?;
        return b.emit(PRelu { axis }, &[data, slopes]);
    }
    let (above, below) =
        (b.with_scalar(Arithmetic::Maximum, data, 0.0)?, b.with_scalar(Arithmetic::Minimum, data, 0.0)?);
    let leaked = b.binary(Arithmetic::Multiply, below, slopes)?;
    b.binary(Arithmetic::Add, above, leaked)
}
