//! Operators that read a shape, or change nothing but the shape.

use crate::onnx::ops::prelude::*;
use crate::ops::rules::distinct_axes;
use crate::ops::tensor::Progression;
use crate::tensor::MAX_RANK;

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Shape", 1.., 1..=1, shape),
    op("Size", 1.., 1..=1, |node| {
        node.lower(|b, x| b.integers(&[], &[b.shape(x[0])?.iter().product::<usize>() as i64]))
    }),
    op("Reshape", 5.., 2..=2, reshape),
    op("Flatten", 1.., 1..=1, flatten),
    op("Squeeze", 1.., 1..=2, squeeze),
    op("Unsqueeze", 1.., 1..=2, unsqueeze),
];

/// Integers as counts, none of which may be negative.
pub(super) fn counts(name: &str, integers: &[i64]) -> Result<Shape> {
    let counts: Option<Shape> = integers.iter().map(|&integer| integer.try_into().ok()).collect();
    counts.ok_or_else(|| failure!("{name} is {}, but must not be negative", show(integers)))
}

fn shape(node: &mut Node) -> Result<Lowering> {
    let (start, end) = (node.get("start")?, node.get("end")?);
    node.lower(move |b, x| {
        let Progression { first, count, .. } = Progression::between(start, end, 1, b.rank(x[0])?);
        let extents = (first..first + count).map(|axis| Ok(b.extent(x[0], axis)? as i64));
        b.integers(&[count], &extents.collect::<Result<Vec<_>>>()?)
    })
}

fn reshape(node: &mut Node) -> Result<Lowering> {
    let allows_zero = node.or("allowzero", false)?;
    node.lower(move |b, x| {
        let written = x.integers(b, 1)?.unwrap_or_default();
        let shape = target_shape(b, x[0], &written, allows_zero);
        b.reshape(x[0], &shape.map_err(|error| error.within(format_args!("the shape {}", show(&written))))?)
    })
}

/// An extent of -1 is inferred, and one of 0 is the data's unless zeros are allowed.
fn target_shape(b: &dyn Builder, data: ValueId, written: &[i64], allows_zero: bool) -> Result<Shape> {
    let (mut shape, mut inferred) = (Shape::new(), None);
    for (axis, &extent) in written.iter().enumerate() {
        shape.push(match extent {
            -1 => {
                ensure!(inferred.replace(axis).is_none(), "only one extent can be inferred");
                1
            }
            0 if !allows_zero => b.extent(data, resolve_axis(axis as i64, b.rank(data)?)?)?,
            0.. => extent as usize,
            _ => bail!("{extent} is no extent"),
        });
    }
    if let Some(axis) = inferred {
        let (count, others) = (element_count(&b.shape(data)?)?, element_count(&shape)?);
        ensure!(others > 0 && count.is_multiple_of(others), "no extent makes it hold {count} elements");
        shape[axis] = count / others;
    }
    Ok(shape)
}

fn flatten(node: &mut Node) -> Result<Lowering> {
    let axis: i64 = node.or("axis", 1)?;
    node.lower(move |b, x| {
        let shape = b.shape(x[0])?;
        let position =
            if axis == shape.len() as i64 { shape.len() } else { resolve_axis(axis, shape.len())? };
        b.reshape(x[0], &[shape[..position].iter().product(), shape[position..].iter().product()])
    })
}

fn squeeze(node: &mut Node) -> Result<Lowering> {
    let axes = node.integers("axes", 1, 13)?;
    node.lower(move |b, x| {
        let shape = b.shape(x[0])?;
        let named = distinct_axes(&axes.get(b, x)?.unwrap_or_default(), shape.len())?;
        if let Some(&axis) = named.iter().find(|&&axis| shape[axis] != 1) {
            bail!("axis {axis} has the extent {}, not 1", shape[axis]);
        }
        let stays = |&axis: &usize| if named.is_empty() { shape[axis] != 1 } else { !named.contains(&axis) };
        b.reshape(x[0], &Shape::from_iter((0..shape.len()).filter(stays).map(|axis| shape[axis])))
    })
}

fn unsqueeze(node: &mut Node) -> Result<Lowering> {
    let axes = node.integers("axes", 1, 13)?;
    node.lower(move |b, x| {
        let (mut shape, axes) =
            (b.shape(x[0])?, axes.get(b, x)?.ok_or_else(|| failure!("axes is required"))?);
        let rank = shape.len() + axes.len();
        ensure!(rank <= MAX_RANK, "a shape has {rank} axes, and the limit is {MAX_RANK}");
        let mut inserted = distinct_axes(&axes, rank)?;
        inserted.sort_unstable();
        inserted.iter().for_each(|&axis| shape.insert(axis, 1));
        b.reshape(x[0], &shape)
    })
}
