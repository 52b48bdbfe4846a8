//! Fusing into an integer layer what follows it, so that its sums go to memory once.

use std::iter::zip;

use super::bytes::LookUp;
use super::layer::{Draft, IntegerLayer, Operand, Outcome};
use super::{channels_to_end, channels_to_front, grid_of, sole_writer};
use crate::Result;
use crate::cpu::int8::Grid;
use crate::graph::{Graph, Rewriter, Step};
use crate::memory::Block;
use crate::ops::nn::{Activation, Channels, ResidualPlace, Tail};
use crate::ops::tensor::{Arithmetic, Binary, Cast, Scalar, Unary};
use crate::ops::{Quantise, ValueId};
use crate::tensor::{DType, Tensor};

/// The layer that computes `id` for one reader alone.
fn head(rewriter: &Rewriter<'_>, id: ValueId) -> Option<Draft> {
    let step = rewriter.writer(id).filter(|_| rewriter.has_one_reader(id))?;
    Some(Draft::of(step.downcast()?, &step.inputs))
}

fn replace(rewriter: &mut Rewriter<'_>, head: ValueId, draft: Draft) -> Result<Option<ValueId>> {
    rewriter.name_after(head);
    draft.emit(rewriter.builder()).map(Some)
}

fn are_alike(graph: &Graph, first: ValueId, second: ValueId) -> bool {
    graph.shape(first).is_some_and(|shape| Some(shape) == graph.shape(second))
}

pub(super) fn conversion(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    match (step.downcast(), head(rewriter, step.inputs[0])) {
        (Some(Cast { dtype: DType::F32 }), Some(draft)) if matches!(draft.layer.outcome, Outcome::Sums) => {
            replace(rewriter, step.inputs[0], draft.giving(Outcome::Floats(Tail::default())))
        }
        _ => Ok(None),
    }
}

/// Offsets, scales, a bias or a residual.
pub(super) fn operand(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let (arithmetic, scalar) = match (step.downcast(), step.downcast()) {
        (Some(&Binary { arithmetic, .. }), _) => (arithmetic, None),
        (_, Some(&Scalar { arithmetic, scalar, .. })) => (arithmetic, Some(scalar)),
        _ => return Ok(None),
    };
    for (side, &output) in step.inputs.iter().enumerate() {
        let Some(draft) = head(rewriter, output) else { continue };
        let other = match scalar {
            Some(scalar) => rewriter.builder().scalar(scalar, DType::F32)?,
            None => step.inputs[1 - side],
        };
        let is_vector = runs_along_channels(rewriter.graph, other, &draft.layer, output);
        let lacks = |operand| is_vector && draft.get(operand).is_none();
        let is_bare = matches!(draft.layer.outcome, Outcome::Floats(tail) if tail == Tail::default());
        let fused = match (arithmetic, &draft.layer.outcome) {
            (Arithmetic::Add, Outcome::Sums) if scalar.is_none() && lacks(Operand::Offsets) => {
                draft.with(Operand::Offsets, other)
            }
            (Arithmetic::Multiply, _) if is_bare && lacks(Operand::Scales) && lacks(Operand::Bias) => {
                draft.with(Operand::Scales, other)
            }
            (Arithmetic::Add, _) if is_bare && lacks(Operand::Bias) => draft.with(Operand::Bias, other),
            (Arithmetic::Add, &Outcome::Floats(Tail { activation, residual: None }))
                if are_alike(rewriter.graph, output, other) =>
            {
                let place =
                    activation.map_or(ResidualPlace::BeforeActivation, |_| ResidualPlace::AfterActivation);
                draft
                    .with(Operand::Residual, other)
                    .giving(Outcome::Floats(Tail { activation, residual: Some(place) }))
            }
            _ => continue,
        };
        return replace(rewriter, output, fused);
    }
    Ok(None)
}

/// Whether broadcasting gives each channel of the layer's output one value of `vector`.
fn runs_along_channels(graph: &Graph, vector: ValueId, layer: &IntegerLayer, output: ValueId) -> bool {
    let Some((shape, rank)) = graph.shape(vector).zip(graph.fact(output).shape.rank()) else { return false };
    let later_axes = if layer.has_channels_first() { rank - 2 } else { 0 };
    let fits = |(later, &extent): (usize, &usize)| {
        extent == 1 || (later == later_axes && extent == layer.channels())
    };
    shape.len() <= rank && shape.iter().rev().enumerate().all(fits)
}

pub(super) fn activation(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let function = step.downcast::<Unary>().copied().filter(|&function| Activation::takes(function));
    let Some((function, draft)) = function.zip(head(rewriter, step.inputs[0])) else { return Ok(None) };
    let Outcome::Floats(Tail { activation: None, residual }) = draft.layer.outcome else { return Ok(None) };
    let tail = Tail { activation: Some(Activation::Function(function)), residual };
    replace(rewriter, step.inputs[0], draft.giving(Outcome::Floats(tail)))
}

/// The grid that does the work of `function` too, if that only keeps values between two bounds.
pub(super) fn clipped(grid: Grid, function: Unary) -> Option<Grid> {
    match function {
        Unary::Relu => Some(grid.clipped(0.0, f32::INFINITY)),
        Unary::Clip { min, max } if min <= max => Some(grid.clipped(min, max)),
        _ => None,
    }
}

pub(super) fn quantisation(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let grid = step.downcast::<Quantise>().and_then(|_| grid_of(step, rewriter.graph));
    let Some((grid, mut draft)) = grid.zip(head(rewriter, step.inputs[0])) else { return Ok(None) };
    let grid = match draft.layer.outcome {
        Outcome::Floats(Tail { activation: None, residual: None }) => Some(grid),
        Outcome::Floats(Tail { activation: Some(Activation::Function(function)), residual: None }) => {
            clipped(grid, function)
        }
        _ => None,
    };
    let Some(grid) = grid else { return Ok(None) };
    if let Some(offsets) = whole_bias(rewriter.graph, &draft)? {
        draft = draft.with(Operand::Offsets, rewriter.builder().constant(offsets)).with(Operand::Bias, None);
    }
    replace(rewriter, step.inputs[0], draft.giving(Outcome::Bytes { grid, addend: None, table: None }))
}

/// A bias is mostly stored as whole multiples of the scales. Added to the sums as such, it is not rounded.
fn whole_bias(graph: &Graph, draft: &Draft) -> Result<Option<Tensor>> {
    const LARGEST: f32 = (1 << f32::MANTISSA_DIGITS) as f32;
    let constant = |operand| graph.constant(draft.get(operand)?);
    let (Some(bias), Some(scales), None) =
        (constant(Operand::Bias), constant(Operand::Scales), draft.get(Operand::Offsets))
    else {
        return Ok(None);
    };
    let (bias, scales) = (bias.to_block::<f32>()?, scales.to_block::<f32>()?);
    let pairs = (0..draft.layer.channels())
        .map(|channel| (bias[channel % bias.len()], scales[channel % scales.len()]));
    let offsets = Block::collect(
        pairs.clone().map(|(bias, scale)| (bias / scale).round().clamp(-LARGEST, LARGEST) as i32),
    )?;
    let are_exact = zip(pairs, offsets.iter()).all(|((bias, scale), &offset)| offset as f32 * scale == bias);
    are_exact.then(|| Tensor::from_block(&[offsets.len()], offsets)).transpose()
}

/// Has the layer behind the dequantised `term` add `addend`, and round the sum to `result`.
pub(super) fn addend(
    rewriter: &mut Rewriter<'_>,
    (term, term_grid): (ValueId, Grid),
    (addend, addend_grid): (ValueId, Grid),
    result: Grid,
) -> Result<Option<ValueId>> {
    let Some(output) = sole_writer(rewriter, term).map(|step| step.inputs[0]) else { return Ok(None) };
    let Some(draft) = head(rewriter, output).filter(|_| are_alike(rewriter.graph, output, addend)) else {
        return Ok(None);
    };
    match draft.layer.outcome {
        Outcome::Bytes { grid, addend: None, table: None }
            if (grid.coding, grid.scale) == (term_grid.coding, term_grid.scale) =>
        {
            let outcome = Outcome::Bytes { grid, addend: Some([addend_grid, result]), table: None };
            replace(rewriter, output, draft.with(Operand::Residual, addend).giving(outcome))
        }
        _ => Ok(None),
    }
}

pub(super) fn table(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let Some((LookUp { table, dtype }, draft)) = step.downcast().zip(head(rewriter, step.inputs[0])) else {
        return Ok(None);
    };
    let Outcome::Bytes { grid, addend, table: None } = draft.layer.outcome else { return Ok(None) };
    replace(
        rewriter,
        step.inputs[0],
        draft.giving(Outcome::Bytes { grid, addend, table: Some((table.clone(), *dtype)) }),
    )
}

pub(super) fn lay_out(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let Some(layer) = step.downcast::<IntegerLayer>().filter(|layer| layer.has_channels_first()) else {
        return Ok(None);
    };
    let (mut draft, builder) = (Draft::of(layer, &step.inputs), rewriter.builder());
    let Some(conv) = &mut draft.layer.conv else { return Ok(None) };
    let rank = conv.sliding.rank() + 2;
    conv.layout = Channels::Last;
    draft.data = channels_to_end(builder, draft.data, rank)?;
    let residual = draft.get(Operand::Residual).map(|id| channels_to_end(builder, id, rank)).transpose()?;
    let output = draft.with(Operand::Residual, residual).emit(builder)?;
    channels_to_front(builder, output, rank).map(Some)
}
