//! What the forms of multi-head attention share.

use super::{extents, plus, scaled};
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Attention, Softmax};
use crate::ops::tensor::{Arithmetic, MatMul, Range, Unary};

/// Queries, keys or values.
#[derive(Clone, Copy)]
pub(super) struct Heads {
    value: ValueId,
    /// Whether they are `[batch, length, heads, width]`, and not `[batch, heads, length, width]`.
    are_interleaved: bool,
}

impl Heads {
    pub fn upright(b: &dyn Builder, value: ValueId) -> Result<Self> {
        extents::<4>(b, "an array of heads", value).map(|_| Self { value, are_interleaved: false })
    }

    /// From `[batch, length, heads * width]`.
    pub fn split(b: &mut dyn Builder, value: ValueId, heads: usize) -> Result<Self> {
        let [batch, len, features] = extents(b, "an array of joined heads", value)?;
        divide(Some(features), heads, "features")?;
        Ok(Self { value: b.reshape(value, &[batch, len, heads, features / heads])?, are_interleaved: true })
    }

    /// As `[batch, heads, length, width]`.
    pub fn apart(self, b: &mut dyn Builder) -> Result<ValueId> {
        if self.are_interleaved { b.transpose(self.value, &[0, 2, 1, 3]) } else { Ok(self.value) }
    }

    /// As `[batch, length, heads * width]`.
    pub fn joined(self, b: &mut dyn Builder) -> Result<ValueId> {
        let [batch, heads, len, width] = self.extents(b)?;
        let interleaved =
            if self.are_interleaved { self.value } else { b.transpose(self.value, &[0, 2, 1, 3])? };
        b.reshape(interleaved, &[batch, len, heads * width])
    }

    /// The batch, the heads, the length and the width.
    pub fn extents(self, b: &dyn Builder) -> Result<[usize; 4]> {
        let mut extents = dims(&b.shape(self.value)?);
        if self.are_interleaved {
            extents.swap(1, 2);
        }
        Ok(extents)
    }

    pub fn len(self, b: &dyn Builder) -> Result<usize> {
        Ok(self.extents(b)?[2])
    }

    /// With those of earlier steps in front.
    pub fn after(self, b: &mut dyn Builder, past: Option<ValueId>) -> Result<Self> {
        let Some(past) = past else { return Ok(self) };
        let own = self.apart(b)?;
        let all = b.concat(&[past, own], 2)?;
        Self::upright(b, all)
    }
}

/// 0, 1, 2 and so on.
pub(super) fn positions(b: &mut dyn Builder, count: usize, dtype: DType) -> Result<ValueId> {
    b.emit(Range { start: 0.0, step: 1.0, count, dtype }, &[])
}

/// Compares the position of each of `keys` with a bound for each sample. It gives `[batch, 1, 1, keys]`.
pub(super) fn compare_keys(
    b: &mut dyn Builder,
    keys: usize,
    comparison: Arithmetic,
    bounds: ValueId,
) -> Result<ValueId> {
    let [batch] = extents(b, "a list of lengths", bounds)?;
    let dtype = b.dtype(bounds)?;
    let (positions, bounds) = (positions(b, keys, dtype)?, b.reshape(bounds, &[batch, 1, 1, 1])?);
    b.compare(comparison, positions, bounds)
}

/// Adds `penalty` to a mask wherever `is_seen` is false.
pub(super) fn hide(
    b: &mut dyn Builder,
    mask: Option<ValueId>,
    is_seen: ValueId,
    penalty: f64,
    dtype: DType,
) -> Result<ValueId> {
    let (zero, penalty) = (b.scalar(0.0, dtype)?, b.scalar(penalty, dtype)?);
    let terms = b.select(is_seen, zero, penalty)?;
    plus(b, terms, mask)
}

pub(super) struct Attend {
    /// By default, the reciprocal of the root of the width.
    pub scale: Option<f64>,
    pub causal: Option<usize>,
    pub mask: Option<ValueId>,
}

impl Attend {
    fn scale(&self, b: &dyn Builder, query: Heads) -> Result<f64> {
        Ok(self.scale.unwrap_or((query.extents(b)?[3] as f64).sqrt().recip()))
    }

    pub fn in_blocks(&self, b: &mut dyn Builder, heads: [Heads; 3]) -> Result<Heads> {
        let (scale, are_interleaved) =
            (self.scale(b, heads[0])?, heads.iter().all(|heads| heads.are_interleaved));
        let operands =
            heads.iter().map(|heads| if are_interleaved { Ok(heads.value) } else { heads.apart(b) });
        let operands: ValueIds = operands.chain(self.mask.map(Ok)).collect::<Result<_>>()?;
        let value =
            b.emit(Attention { scale, causal: self.causal, interleaves_heads: are_interleaved }, &operands)?;
        Ok(Heads { value, are_interleaved })
    }

    /// Also gives the whole matrix of scores: at first, after they are capped, after they are masked, and as weights.
    pub fn in_stages(
        &self,
        b: &mut dyn Builder,
        [query, key, value]: [Heads; 3],
        cap: Option<f64>,
    ) -> Result<(Heads, [ValueId; 4])> {
        let ([_, heads, queries, _], [_, shared, keys, _]) = (query.extents(b)?, key.extents(b)?);
        let copies = divide(Some(heads), shared, "heads")?.unwrap_or(1);
        let (scale, query, key, value) =
            (self.scale(b, query)?, query.apart(b)?, key.apart(b)?, value.apart(b)?);
        let (key, value) = (b.repeat(key, 1, copies)?, b.repeat(value, 1, copies)?);
        let products = b.emit(MatMul { transpose_a: false, transpose_b: true }, &[query, key])?;
        let scores = scaled(b, products, scale)?;
        let mut capped = scores;
        if let Some(cap) = cap {
            let shrunk = b.with_scalar(Arithmetic::Divide, scores, cap)?;
            let squashed = b.unary(Unary::Tanh, shrunk)?;
            capped = scaled(b, squashed, cap)?;
        }
        let (mut mask, dtype) = (self.mask, b.dtype(query)?);
        if let Some(lookahead) = self.causal {
            let last_seen =
                b.emit(Range { start: lookahead as f64, step: 1.0, count: queries, dtype: DType::I64 }, &[])?;
            let (last_seen, positions) =
                (b.reshape(last_seen, &[queries, 1])?, positions(b, keys, DType::I64)?);
            let is_seen = b.compare(Arithmetic::LesserEqual, positions, last_seen)?;
            mask = Some(hide(b, mask, is_seen, f64::NEG_INFINITY, dtype)?);
        }
        let masked = plus(b, capped, mask)?;
        let mut weights = b.emit(Softmax::along(-1), &[masked])?;
        if self.mask.is_some() {
            // A query that sees no key gives zeros, and not NaN.
            let (hidden, zero) = (b.scalar(f64::NEG_INFINITY, dtype)?, b.scalar(0.0, dtype)?);
            let is_hidden = b.compare(Arithmetic::Equal, masked, hidden)?;
            weights = b.select(is_hidden, zero, weights)?;
        }
        let output = b.matmul(weights, value)?;
        Ok((Heads::upright(b, output)?, [scores, capped, masked, weights]))
    }
}
