//! Matrix products of quantised factors.

use super::{BY_CHANNEL, quantise_to_fit};
use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, MatMul};
use crate::ops::{Factor, Quantise};

fn product(b: &mut dyn Builder, lhs: Factor, rhs: Factor) -> Result<ValueId> {
    b.integer_sums(MatMul::default(), lhs, rhs)
}

/// What 1 in the product stands for. A vector of scales is for the left factor's rows, or the right one's columns.
fn unit(b: &mut dyn Builder, lhs_scale: ValueId, rhs_scale: ValueId) -> Result<ValueId> {
    b.deferred(&[lhs_scale, rhs_scale], |b, scales| {
        let (mut rows, columns) = (b.cast(scales[0], DType::F32)?, b.cast(scales[1], DType::F32)?);
        if let [2..=usize::MAX] = b.shape(rows)?[..] {
            rows = b.insert_axis(rows, 1)?;
        }
        b.binary(Arithmetic::Multiply, rows, columns)
    })
}

fn scaled(b: &mut dyn Builder, sums: ValueId, unit: ValueId) -> Result<ValueId> {
    let sums = b.cast(sums, DType::F32)?;
    b.binary(Arithmetic::Multiply, sums, unit)
}

/// The sums meet one multiplier, as in ONNX Runtime, so that near-ties round the same way.
fn requantise(
    b: &mut dyn Builder,
    sums: ValueId,
    unit: ValueId,
    [scale, zero]: [ValueId; 2],
) -> Result<ValueId> {
    let (scale, one) = (b.cast(scale, DType::F32)?, b.scalar(1.0, DType::F32)?);
    let multiplier = b.binary(Arithmetic::Divide, unit, scale)?;
    let steps = scaled(b, sums, multiplier)?;
    b.emit(Quantise { sharing: BY_CHANNEL, dtype: b.dtype(zero)? }, &[steps, one, zero])
}

/// The result in the dtype of `like`, with a bias.
fn finish(b: &mut dyn Builder, result: ValueId, like: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let result = b.cast(result, b.dtype(like)?)?;
    bias.map_or(Ok(result), |bias| b.binary(Arithmetic::Add, result, bias))
}

pub fn integer(node: &mut Node<'_>) -> Result<Lowering> {
    node.lower(|b, x| product(b, (x[0], x.get(2)), (x[1], x.get(3))))
}

pub fn requantised(node: &mut Node<'_>) -> Result<Lowering> {
    node.lower(|b, x| {
        let (sums, unit) = (product(b, (x[0], x.get(2)), (x[3], x.get(5)))?, unit(b, x[1], x[4])?);
        requantise(b, sums, unit, [x[6], x[7]])
    })
}

pub fn to_float(node: &mut Node<'_>) -> Result<Lowering> {
    node.lower(|b, x| {
        let (sums, unit) = (product(b, (x[0], x.get(4)), (x[1], x.get(5)))?, unit(b, x[2], x[3])?);
        let result = scaled(b, sums, unit)?;
        finish(b, result, x[3], x.get(6))
    })
}

pub fn dynamic(node: &mut Node<'_>) -> Result<Lowering> {
    node.lower(|b, x| {
        let data = quantise_to_fit(b, x[0])?;
        let (sums, unit) = (product(b, (data[0], Some(data[2])), (x[1], x.get(3)))?, unit(b, data[1], x[2])?);
        let result = scaled(b, sums, unit)?;
        finish(b, result, x[2], x.get(4))
    })
}

pub fn gemm(node: &mut Node<'_>) -> Result<Lowering> {
    let (alpha, transposes) =
        (node.or("alpha", 1.0)?, [node.or("transA", false)?, node.or("transB", false)?]);
    node.lower(move |b, x| {
        let mut matrix =
            |side: usize| if transposes[side] { b.transpose(x[3 * side], &[1, 0]) } else { Ok(x[3 * side]) };
        let (lhs, rhs) = (matrix(0)?, matrix(1)?);
        let mut sums = product(b, (lhs, x.get(2)), (rhs, x.get(5)))?;
        if let Some(bias) = x.get(6) {
            sums = b.binary(Arithmetic::Add, sums, bias)?;
        }
        let lhs_scale = b.with_scalar(Arithmetic::Multiply, x[1], alpha)?;
        let unit = unit(b, lhs_scale, x[4])?;
        match x.get(7) {
            Some(scale) => requantise(b, sums, unit, [scale, x.required(8)?]),
            None => scaled(b, sums, unit),
        }
    })
}

/// Floats times a `[columns, depth]` weight of a few bits, whose rows have a scale for each block.
pub fn packed(node: &mut Node<'_>) -> Result<Lowering> {
    let (depth, columns): (usize, usize) = (node.required("K")?, node.required("N")?);
    let (bits, block): (usize, usize) = (node.or("bits", 4)?, node.required("block_size")?);
    ensure!([2, 4, 8].contains(&bits), "bits is {bits}, but must be 2, 4 or 8");
    ensure!(block > 0 && block.is_multiple_of(8), "block_size is {block}, but must be a multiple of 8");
    ensure!(
        !node.has_input(4) && !node.or("weight_prepacked", false)?,
        "reordered weights are not supported"
    );
    // It permits less precision, and asks for none.
    node.ignore(&["accuracy_level"]);
    let blocks = depth.div_ceil(block);
    node.lower(move |b, x| {
        let (dtype, by_block) = (b.dtype(x[2])?, [columns, blocks, 1]);
        let weight = unpacked(b, x[1], bits, [columns, blocks.saturating_mul(block)])?;
        let (weight, scales) = (b.reshape(weight, &[columns, blocks, block])?, b.reshape(x[2], &by_block)?);
        let zeros = match x.get(3) {
            Some(zeros) if b.dtype(zeros)? == DType::U8 => unpacked(b, zeros, bits, [columns, blocks])?,
            Some(zeros) => zeros,
            None => b.fill(f64::from(1 << (bits - 1)), &by_block, dtype)?,
        };
        let zeros = b.reshape(zeros, &by_block)?;
        let (weight, zeros) = (b.cast(weight, dtype)?, b.cast(zeros, dtype)?);
        let weight = b.binary(Arithmetic::Subtract, weight, zeros)?;
        let weight = b.binary(Arithmetic::Multiply, weight, scales)?;
        let weight = b.reshape(weight, &[columns, blocks * block])?;
        let weight = b.slice_axis(weight, 1, 0..depth)?;
        let result = b.emit(MatMul { transpose_a: false, transpose_b: true }, &[x[0], weight])?;
        finish(b, result, x[2], x.get(5))
    })
}

/// A matrix of numbers from rows of bytes, each of which holds its first number in its lowest bits.
fn unpacked(b: &mut dyn Builder, bytes: ValueId, bits: usize, [rows, len]: [usize; 2]) -> Result<ValueId> {
    let shifts = Vec::from_iter((0..8_u8).step_by(bits));
    let row_bytes = len.div_ceil(shifts.len());
    let bytes = b.reshape(bytes, &[rows, row_bytes, 1])?;
    let (shift, mask) =
        (b.constant(Tensor::from_slice(&[shifts.len()], &shifts)?), f64::from((1 << bits) - 1));
    let (shifted, mask) = (b.binary(Arithmetic::ShiftRight, bytes, shift)?, b.scalar(mask, DType::U8)?);
    let numbers = b.binary(Arithmetic::BitAnd, shifted, mask)?;
    let numbers = b.reshape(numbers, &[rows, row_bytes * shifts.len()])?;
    b.slice_axis(numbers, 1, 0..len)
}
