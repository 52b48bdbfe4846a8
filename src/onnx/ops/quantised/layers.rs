//! Layers on quantised data, or with quantised weights.

use super::{Dequantise, Sharing, dequantised, quantised, through_floats};
use crate::onnx::ops::named;
use crate::onnx::ops::nn::pooling::sliding;
use crate::onnx::ops::nn::window::Window;
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Conv, Pool, Pooling, Softmax, Windows};
use crate::ops::tensor::Arithmetic;

fn layout(node: &mut Node<'_>) -> Result<Channels> {
    Ok(if node.or("channels_last", false)? { Channels::Last } else { Channels::First })
}

pub fn integer_conv(node: &mut Node<'_>) -> Result<Lowering> {
    let (window, groups) = (Window::read(node)?, node.or("group", 1)?);
    node.lower(move |b, x| {
        let conv = window.conv(b, x[1], groups)?;
        b.integer_sums(conv, (x[0], x.get(2)), (x[1], x.get(3)))
    })
}

pub fn conv(node: &mut Node<'_>) -> Result<Lowering> {
    let (window, groups, layout) = (Window::read(node)?, node.or("group", 1)?, layout(node)?);
    node.lower(move |b, x| {
        let by_filter = Dequantise { sharing: Sharing::Slices(0), dtype: DType::F32 };
        let mut inputs = vec![dequantised(b, x, 0)?, b.emit(by_filter, &[x[3], x[4], x[5]])?];
        if let Some(bias) = x.get(8) {
            let scales = b.binary(Arithmetic::Multiply, x[1], x[4])?;
            inputs.push(b.emit(by_filter, &[bias, scales])?);
        }
        let result = b.emit(Conv { layout, ..window.conv(b, x[3], groups)? }, &inputs)?;
        quantised(b, result, x, 6, x[0])
    })
}

pub fn average_pool(node: &mut Node<'_>) -> Result<Lowering> {
    let pooling = Pooling::Average { counts_padding: node.or("count_include_pad", false)? };
    let (sliding, rounding) = sliding(node)?;
    let pool = Pool { pooling, windows: Windows::Sliding(sliding, rounding), layout: layout(node)? };
    through_floats(node, move |b, data| b.emit(pool, &[data]))
}

pub fn global_average_pool(node: &mut Node<'_>) -> Result<Lowering> {
    let pool = Pool {
        pooling: Pooling::Average { counts_padding: false },
        windows: Windows::Whole,
        layout: layout(node)?,
    };
    through_floats(node, move |b, data| b.emit(pool, &[data]))
}

pub fn softmax(node: &mut Node<'_>) -> Result<Lowering> {
    let softmax =
        Softmax { flattens: node.required::<i64>("opset")? < 13, ..Softmax::along(node.or("axis", -1)?) };
    through_floats(node, move |b, data| b.emit(softmax, &[data]))
}

pub fn attention(node: &mut Node<'_>) -> Result<Lowering> {
    node.delegate(named("com.microsoft", "Attention")[0], &[0, 1, 2, 5, 8], |b, x, input| {
        if input > 1 {
            return Ok(x[input]);
        }
        let operator = Dequantise { sharing: Sharing::Slices(-1), dtype: b.dtype(x[2])? };
        b.emit(operator, &ValueIds::from_iter([x[input], x[3 + input]].into_iter().chain(x.get(6 + input))))
    })
}

/// ONNX Runtime also rounds the data and the state to 8 bits before each product. Here they keep their precision.
pub fn recurrent(node: &mut Node<'_>) -> Result<Lowering> {
    node.delegate(named("", "LSTM")[0], &[0, 1, 2, 3, 4, 5, 6, 7], |b, x, input| {
        if !(1..=2).contains(&input) {
            return Ok(x[input]);
        }
        // A weight is [directions, inputs, gates], with a scale for each direction and perhaps for each gate.
        let mut spread = |index: usize| {
            let parameter = x.required(6 + 2 * input + index)?;
            let shape = b.shape(parameter)?;
            let extent = |axis: usize| shape.get(axis).copied().unwrap_or(1);
            b.reshape(parameter, &[extent(0), 1, extent(1)])
        };
        let (scales, zeros) = (spread(0)?, spread(1)?);
        let steps = b.centred((x[input], Some(zeros)), 0, DType::F32)?;
        let weight = b.binary(Arithmetic::Multiply, steps, scales)?;
        b.transpose(weight, &[0, 2, 1])
    })
}
