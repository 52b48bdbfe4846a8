//! Quantised models, in the form of QuantizeLinear and DequantizeLinear pairs and in that of operators on integers.
//!
//! The latter lower to the former, or to exact sums. A device with integer kernels finds its layers in those.

mod layers;
mod products;

use super::prelude::*;
use crate::ops::tensor::{Arithmetic, Unary};
use crate::ops::{Dequantise, FitScale, Quantise, Sharing};

pub(super) const OPERATORS: &[Declaration] = &[
    op("ConvInteger", 10.., 2..=4, layers::integer_conv),
    op("DequantizeLinear", 10.., 2..=3, dequantise_linear),
    op("DynamicQuantizeLinear", 11.., 1..=1, |node| node.lower_all(|b, x| quantise_to_fit(b, x[0])))
        .outputs(3),
    op("MatMulInteger", 10.., 2..=4, products::integer),
    op("QLinearConv", 10.., 8..=9, layers::conv),
    op("QLinearMatMul", 10.., 8..=8, products::requantised),
    op("QuantizeLinear", 10.., 2..=3, quantise_linear),
    microsoft("DequantizeLinear", 2..=3, dequantise_linear),
    microsoft("DynamicQuantizeLSTM", 3..=12, layers::recurrent).outputs(3),
    microsoft("DynamicQuantizeMatMul", 3..=5, products::dynamic),
    microsoft("MatMulIntegerToFloat", 4..=7, products::to_float),
    microsoft("MatMulNBits", 3..=6, products::packed),
    microsoft("QAttention", 5..=9, layers::attention).outputs(2),
    microsoft("QGemm", 6..=9, products::gemm),
    microsoft("QLinearAdd", 2..=8, |node| binary(node, Arithmetic::Add)),
    microsoft("QLinearAveragePool", 2..=5, layers::average_pool),
    microsoft("QLinearConcat", 5..=MANY, concat),
    microsoft("QLinearConv", 8..=9, layers::conv),
    microsoft("QLinearGlobalAveragePool", 5..=5, layers::global_average_pool),
    microsoft("QLinearLeakyRelu", 2..=5, |node| {
        let function = Unary::Leaky(node.or("alpha", 0.01)?);
        through_floats(node, move |b, data| b.unary(function, data))
    }),
    microsoft("QLinearMul", 2..=8, |node| binary(node, Arithmetic::Multiply)),
    microsoft("QLinearSigmoid", 2..=5, |node| through_floats(node, |b, data| b.unary(Unary::Sigmoid, data))),
    microsoft("QLinearSoftmax", 2..=5, layers::softmax),
    microsoft("QLinearWhere", 9..=9, |node| {
        node.lower(|b, x| {
            let (first, second) = (dequantised(b, x, 1)?, dequantised(b, x, 4)?);
            let chosen = b.select(x[0], first, second)?;
            quantised(b, chosen, x, 7, x[1])
        })
    }),
    microsoft("QuantizeLinear", 2..=3, quantise_linear),
];

/// Where scales are not for the whole tensor, they are for its channels.
const BY_CHANNEL: Sharing = Sharing::Slices(1);

fn sharing(node: &mut Node<'_>) -> Result<Sharing> {
    let (axis, len) = (node.or("axis", 1)?, node.or("block_size", 0)?);
    Ok(if len == 0 { Sharing::Slices(axis) } else { Sharing::Blocks { axis, len } })
}

/// An attribute for a dtype, where 0 means that it is not given.
fn stated_dtype(node: &mut Node<'_>, name: &str) -> Result<Option<DType>> {
    if node.or::<i64>(name, 0)? == 0 { Ok(None) } else { node.get(name) }
}

fn quantise_linear(node: &mut Node<'_>) -> Result<Lowering> {
    let (sharing, stated) = (sharing(node)?, stated_dtype(node, "output_dtype")?);
    let precision = stated_dtype(node, "precision")?.unwrap_or(DType::F32);
    ensure!(precision == DType::F32, "the precision must be float32, not {precision}");
    // It bears only on float8.
    node.ignore(&["saturate"]);
    node.lower(move |b, x| {
        let dtype = stated.map_or_else(|| x.get(2).map_or(Ok(DType::U8), |zero| b.dtype(zero)), Ok)?;
        b.emit(Quantise { sharing, dtype }, &x.all())
    })
}

fn dequantise_linear(node: &mut Node<'_>) -> Result<Lowering> {
    let (sharing, stated) = (sharing(node)?, stated_dtype(node, "output_dtype")?);
    node.lower(move |b, x| {
        b.emit(Dequantise { sharing, dtype: stated.map_or_else(|| b.dtype(x[1]), Ok)? }, &x.all())
    })
}

/// The data as uint8, its scale and its zero point.
fn quantise_to_fit(b: &mut dyn Builder, data: ValueId) -> Result<ValueIds> {
    let mut values = b.emit_all(std::sync::Arc::new(FitScale), &[data])?;
    values.insert(
        0,
        b.emit(Quantise { sharing: BY_CHANNEL, dtype: DType::U8 }, &[data, values[0], values[1]])?,
    );
    Ok(values)
}

/// The floats that the input `first` stands for. Its scale and its optional zero point follow it.
fn dequantised(b: &mut dyn Builder, x: &Inputs, first: usize) -> Result<ValueId> {
    let inputs = [x.required(first)?, x.required(first + 1)?].into_iter().chain(x.get(first + 2));
    b.emit(Dequantise { sharing: BY_CHANNEL, dtype: DType::F32 }, &ValueIds::from_iter(inputs))
}

/// Quantises by the input `scale` and the zero point after it. Without that, the result has the dtype of `like`.
fn quantised(b: &mut dyn Builder, data: ValueId, x: &Inputs, scale: usize, like: ValueId) -> Result<ValueId> {
    let (scale, zero) = (x.required(scale)?, x.get(scale + 1));
    let operator = Quantise { sharing: BY_CHANNEL, dtype: b.dtype(zero.unwrap_or(like))? };
    b.emit(operator, &ValueIds::from_iter([data, scale].into_iter().chain(zero)))
}

/// A node whose inputs are the data with its scale and zero point, and those of the result.
fn through_floats(
    node: &Node<'_>,
    function: impl Fn(&mut dyn Builder, ValueId) -> Result<ValueId> + Send + Sync + 'static,
) -> Result<Lowering> {
    node.lower(move |b, x| {
        let data = dequantised(b, x, 0)?;
        let result = function(b, data)?;
        quantised(b, result, x, 3, x[0])
    })
}

fn binary(node: &Node<'_>, arithmetic: Arithmetic) -> Result<Lowering> {
    node.lower(move |b, x| {
        let (lhs, rhs) = (dequantised(b, x, 0)?, dequantised(b, x, 3)?);
        let result = b.binary(arithmetic, lhs, rhs)?;
        quantised(b, result, x, 6, x[0])
    })
}

fn concat(node: &mut Node<'_>) -> Result<Lowering> {
    let (axis, count) = (node.required("axis")?, node.input_count());
    node.lower(move |b, x| {
        let parts =
            (2..count).step_by(3).map(|first| dequantised(b, x, first)).collect::<Result<ValueIds>>()?;
        let joined = b.concat(&parts, axis)?;
        quantised(b, joined, x, 0, x[2])
    })
}
