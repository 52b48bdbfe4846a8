//! Operators that choose, order and repeat elements by shapes and attributes alone.

use std::iter::zip;

use super::shapes::counts;
use crate::onnx::ops::prelude::*;
use crate::ops::rules::{broadcast_shapes, distinct_axes};
use crate::ops::tensor::{Border, Concat, Pad, Progression, Slice};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Transpose", 1.., 1..=1, |node| {
        let order: Option<Vec<usize>> = node.get("perm")?;
        node.lower(move |b, x| match &order {
            Some(order) => b.transpose(x[0], order),
            None => b.transpose(x[0], &Shape::from_iter((0..b.rank(x[0])?).rev())),
        })
    }),
    op("Concat", 4.., 1..=MANY, |node| {
        let axis = node.required("axis")?;
        node.is(Concat { axis })
    }),
    op("Split", 2.., 1..=2, split).outputs(MANY),
    op("Slice", 1.., 1..=5, slice),
    op("Expand", 8.., 2..=2, |node| {
        node.lower(|b, x| {
            let shape = counts("shape", &x.integers(b, 1)?.unwrap_or_default())?;
            b.expand(x[0], &broadcast_shapes(&b.shape(x[0])?, &shape)?)
        })
    }),
    op("Tile", 6.., 2..=2, |node| {
        node.lower(|b, x| {
            let repeats = counts("repeats", &x.integers(b, 1)?.unwrap_or_default())?;
            b.tile(x[0], &repeats)
        })
    }),
    op("Pad", 2.., 1..=4, pad),
    op("CenterCropPad", 18.., 2..=2, centre_crop_or_pad),
    op("DepthToSpace", 1.., 1..=1, depth_to_space),
    op("SpaceToDepth", 1.., 1..=1, space_to_depth),
];

/// The positions of `axes`, or else the first `count`. There must be `count` of them.
fn named_or_leading(axes: Option<&[i64]>, count: usize, rank: usize) -> Result<Shape> {
    let positions =
        axes.map_or_else(|| Ok((0..count.min(rank)).collect()), |axes| distinct_axes(axes, rank))?;
    ensure!(positions.len() == count, "values for {count} axes do not fit the axes {}", show(&positions));
    Ok(positions)
}

fn split(node: &mut Node) -> Result<Lowering> {
    let (axis, lengths, count): (i32, _, _) =
        (node.or("axis", 0)?, node.integers("split", 1, 13)?, node.output_count());
    let stated: Option<usize> = node.get("num_outputs")?;
    ensure!(stated.is_none_or(|stated| stated == count), "num_outputs is not {count}, the number of outputs");
    node.lower_all(move |b, x| {
        let axis = resolve_axis(axis, b.rank(x[0])?)?;
        let len = b.extent(x[0], axis)?;
        let lengths = match lengths.get(b, x)?.filter(|lengths| !lengths.is_empty()) {
            Some(lengths) => counts("split", &lengths)?,
            None => {
                ensure!(
                    stated.is_some() || len.is_multiple_of(count),
                    "{count} parts do not divide the extent {len}"
                );
                let full = len.div_ceil(count);
                (0..count).map(|part| full.min(len.saturating_sub(part * full))).collect()
            }
        };
        let is_whole =
            lengths.len() == count && lengths.iter().copied().fold(0, usize::saturating_add) == len;
        ensure!(is_whole, "split {} does not cut the extent {len} into {count} parts", show(&lengths));
        b.split(x[0], axis, lengths)
    })
}

fn slice(node: &mut Node) -> Result<Lowering> {
    let (starts, ends) = (node.integers("starts", 1, 10)?, node.integers("ends", 2, 10)?);
    let axes = node.integers("axes", 3, 10)?;
    node.lower(move |b, x| {
        let (Some(starts), Some(ends)) = (starts.get(b, x)?, ends.get(b, x)?) else {
            bail!("starts and ends are required")
        };
        let steps = x.integers(b, 4)?.unwrap_or_else(|| vec![1; starts.len()]);
        ensure!([ends.len(), steps.len()] == [starts.len(); 2], "starts, ends and steps differ in length");
        ensure!(!steps.contains(&0), "steps is {}, but no step can be 0", show(&steps));
        let shape = b.shape(x[0])?;
        let mut slice = Slice::whole(&shape);
        for (index, axis) in
            named_or_leading(axes.get(b, x)?.as_deref(), starts.len(), shape.len())?.into_iter().enumerate()
        {
            // Unlike in Python, a start before the axis is its first element even when going backwards.
            let start = starts[index].max(-(shape[axis] as i64));
            slice.axes[axis] =
                Progression::between(Some(start), Some(ends[index]), steps[index], shape[axis]);
        }
        b.slice(x[0], slice)
    })
}

fn pad(node: &mut Node) -> Result<Lowering> {
    let borders = [
        ("constant", Border::Constant),
        ("edge", Border::Edge),
        ("reflect", Border::Reflect),
        ("wrap", Border::Wrap),
    ];
    let (border, pads, value) =
        (node.choice("mode", "constant", &borders)?, node.integers("pads", 1, 11)?, node.or("value", 0.0)?);
    node.lower(move |b, x| {
        let pads = pads.get(b, x)?.ok_or_else(|| failure!("pads is required"))?;
        let axes = x.integers(b, 3)?;
        let rank = if axes.is_some() { b.rank(x[0])? } else { pads.len() / 2 };
        ensure!(pads.len().is_multiple_of(2), "pads is {}, but needs two items for each axis", show(&pads));
        let (before, after) = pads.split_at(pads.len() / 2);
        let mut margins = vec![[0; 2]; rank];
        for (index, axis) in named_or_leading(axes.as_deref(), before.len(), rank)?.into_iter().enumerate() {
            margins[axis] = [before[index], after[index]];
        }
        let constant = match x.get(2) {
            _ if border != Border::Constant => None,
            Some(constant) => Some(constant),
            None => Some(b.scalar(value, b.dtype(x[0])?)?),
        };
        with_margins(b, x[0], &margins, border, constant)
    })
}

/// Cuts off the negative margins before and after each axis, and then adds the positive ones.
fn with_margins(
    b: &mut dyn Builder,
    mut data: ValueId,
    margins: &[[i64; 2]],
    border: Border,
    constant: Option<ValueId>,
) -> Result<ValueId> {
    if margins.as_flattened().iter().any(|&margin| margin < 0) {
        let kept = |(&extent, margins): (&usize, &[i64; 2])| {
            let [before, after] = margins.map(|margin| margin.min(0).unsigned_abs() as usize);
            ensure!(
                before.saturating_add(after) <= extent,
                "cannot cut {before} and {after} from the extent {extent}"
            );
            Ok(Progression::of(before..extent - after))
        };
        let axes = zip(&b.shape(data)?, margins).map(kept).collect::<Result<_>>()?;
        data = b.slice(data, Slice { axes })?;
    }
    if margins.as_flattened().iter().all(|&margin| margin <= 0) && b.rank(data)? == margins.len() {
        return Ok(data);
    }
    let widths = margins.iter().map(|margins| margins.map(|margin| margin.max(0) as usize)).collect();
    b.emit(Pad { widths, border }, &ValueIds::from_iter([data].into_iter().chain(constant)))
}

fn centre_crop_or_pad(node: &mut Node) -> Result<Lowering> {
    let axes: Option<Vec<i64>> = node.get("axes")?;
    node.lower(move |b, x| {
        let (shape, sizes) = (b.shape(x[0])?, counts("shape", &x.integers(b, 1)?.unwrap_or_default())?);
        let mut margins = vec![[0; 2]; shape.len()];
        for (axis, &size) in zip(named_or_leading(axes.as_deref(), sizes.len(), shape.len())?, &sizes) {
            let growth = size as i64 - shape[axis] as i64;
            margins[axis] = [growth / 2, growth - growth / 2];
        }
        let zero = b.scalar(0.0, b.dtype(x[0])?)?;
        with_margins(b, x[0], &margins, Border::Constant, Some(zero))
    })
}

fn block_side(node: &mut Node) -> Result<usize> {
    let side = node.required("blocksize")?;
    check_positive("blocksize", side).map(|()| side)
}

fn image_shape(b: &dyn Builder, data: ValueId) -> Result<[usize; 4]> {
    exactly("the data's shape", &b.shape(data)?)
}

fn depth_to_space(node: &mut Node) -> Result<Lowering> {
    let (side, has_depth_last) =
        (block_side(node)?, node.choice("mode", "DCR", &[("DCR", true), ("CRD", false)])?);
    node.lower(move |b, x| {
        let [batch, channels, height, width] = image_shape(b, x[0])?;
        let block = side.saturating_mul(side);
        ensure!(channels.is_multiple_of(block), "{channels} channels do not make blocks of {side} by {side}");
        let depth = channels / block;
        let shape = [batch, depth, height.saturating_mul(side), width.saturating_mul(side)];
        if has_depth_last {
            b.shuffle(x[0], &[batch, side, side, depth, height, width], &[0, 3, 4, 1, 5, 2], &shape)
        } else {
            b.shuffle(x[0], &[batch, depth, side, side, height, width], &[0, 1, 4, 2, 5, 3], &shape)
        }
    })
}

fn space_to_depth(node: &mut Node) -> Result<Lowering> {
    let side = block_side(node)?;
    node.lower(move |b, x| {
        let [batch, channels, height, width] = image_shape(b, x[0])?;
        let is_even = height.is_multiple_of(side) && width.is_multiple_of(side);
        ensure!(is_even, "{height} by {width} pixels do not make blocks of {side} by {side}");
        let (rows, columns) = (height / side, width / side);
        let shape = [batch, channels.saturating_mul(side).saturating_mul(side), rows, columns];
        b.shuffle(x[0], &[batch, channels, rows, side, columns, side], &[0, 3, 5, 1, 2, 4], &shape)
    })
}
