//! Convolutions.

use super::window::{AutoPad, Window};
use super::{extents, sizes};
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Conv, ConvTranspose, DeformableConv, Fold, Padding, Sliding};
use crate::ops::rules::require_shape;
use crate::ops::tensor::Unary;

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Conv", 1.., 2..=3, |node| {
        let (window, groups) = (Window::read(node)?, node.or("group", 1)?);
        node.lower(move |b, x| b.emit(window.conv(b, x[1], groups)?, &x.all()))
    }),
    op("ConvTranspose", 1.., 2..=3, transposed),
    op("DeformConv", 19.., 3..=5, |node| {
        let (window, groups, fields) =
            (Window::read(node)?, node.or("group", 1)?, node.or("offset_group", 1)?);
        node.lower(move |b, x| {
            let layer = DeformableConv {
                conv: window.conv(b, x[1], groups)?,
                fields,
                has_mask: x.get(4).is_some(),
                fades: true,
            };
            b.emit(layer, &[0, 2, 4, 1, 3].into_iter().filter_map(|index| x.get(index)).collect::<ValueIds>())
        })
    }),
    op("Col2Im", 18.., 3..=3, |node| {
        let window = Window::read(node)?;
        node.lower(move |b, x| {
            let size = sizes("image_shape", &x.integers(b, 1)?.unwrap_or_default())?;
            let sliding =
                window.with_kernel(&sizes("block_shape", &x.integers(b, 2)?.unwrap_or_default())?)?;
            b.emit(Fold { sliding, size: size[..].into() }, &[x[0]])
        })
    }),
    op("CausalConvWithState", 27.., 2..=4, causal).outputs(2),
];

fn transposed(node: &mut Node<'_>) -> Result<Lowering> {
    let (window, groups) = (Window::read(node)?, node.or("group", 1)?);
    let added: Vec<usize> = node.or("output_padding", Vec::new())?;
    let target: Vec<usize> = node.or("output_shape", Vec::new())?;
    node.lower(move |b, x| {
        let mut conv = window.conv(b, x[1], groups)?;
        let (rank, mut extension) = (conv.sliding.rank(), [0; 3]);
        ensure!(
            [0, rank].contains(&added.len()),
            "output_padding is {}, but the kernel has {rank} axes",
            show(&added)
        );
        extension[..added.len()].copy_from_slice(&added);
        if target.is_empty() && matches!(window.auto_pad, AutoPad::NotSet | AutoPad::Valid) {
            return b.emit(ConvTranspose { conv, extension }, &x.all());
        }
        // With "same" padding, what is cropped is the same for every size.
        let mut extents = [0, 1, 2].map(|at| [1, conv.sliding.axes().get(at).map_or(1, |axis| axis.stride)]);
        if !target.is_empty() {
            let data = b.shape(x[0])?;
            let fits = data.len() == rank + 2 && [rank, rank + 2].contains(&target.len());
            ensure!(fits, "output_shape is {} for data of {}", show(&target), show(&data));
            (0..rank).for_each(|at| extents[at] = [data[2 + at], target[target.len() - rank + at]]);
        }
        let mut padding = [Padding::NONE; 3];
        for (at, (axis, [extent, wanted])) in conv.sliding.axes().iter().zip(extents).enumerate() {
            let whole = axis.covered(extent).saturating_add(extension[at]);
            let excess = whole.saturating_sub(wanted);
            let before = if window.auto_pad == AutoPad::SameUpper { excess / 2 } else { excess.div_ceil(2) };
            padding[at] = Padding::Fixed([before, excess - before]);
            extension[at] += wanted.saturating_sub(whole);
        }
        conv.sliding = conv.sliding.with_padding(&padding[..rank])?;
        b.emit(ConvTranspose { conv, extension }, &x.all())
    })
}

/// A depthwise filter over a sequence, whose state is the last steps of the part before.
fn causal(node: &mut Node<'_>) -> Result<Lowering> {
    let is_gated = node.choice("activation", "none", &[("none", false), ("silu", true), ("swish", true)])?;
    node.lower_all(move |b, x| {
        let ([batch, channels, steps], [_, _, taps]) =
            (extents(b, "input", x[0])?, extents(b, "weight", x[1])?);
        let conv = Conv {
            sliding: Sliding::new(&[taps], &[], &[], &[])?,
            groups: channels,
            layout: Channels::First,
        };
        let past = x.get(3).map_or_else(|| b.fill(0.0, &[batch, channels, taps - 1], b.dtype(x[0])?), Ok)?;
        require_shape("past_state", &b.shape(past)?, &[batch, channels, taps - 1])?;
        let whole = b.concat(&[past, x[0]], 2)?;
        let output = b.emit(conv, &[whole, x[1]].into_iter().chain(x.get(2)).collect::<ValueIds>())?;
        let output = if is_gated { b.unary(Unary::Silu, output)? } else { output };
        Ok(smallvec![output, b.slice_axis(whole, 2, steps..steps + taps - 1)?])
    })
}
