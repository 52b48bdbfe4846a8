//! The same elements in another shape or order.

use std::iter::zip;

use super::recipe::{Recipe, Typing, recipe};
use super::reduce::listed;
use crate::mxnet::prelude::*;
use crate::ops::rules::distinct_axes;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_np_reshape", "Gives an array another shape, in which one extent may be -1.")
        .build(|NewShape { newshape, .. }| reshaping(move |shape| completed(&newshape, shape)));
    registry
        .declare(
            "_npx_reshape",
            "Reshapes by codes: -1 infers an extent, -2 copies one, -3 drops a 1, -4 copies the rest, -5 merges two and -6 splits one.",
        )
        .aliases(&["_npi_reshape"])
        .build(|given: CodedShape| reshaping(move |shape| given.of(shape)));
    registry
        .declare("_np_squeeze", "Drops the given axes of extent 1, or all of them.")
        .build(|SomeAxes { axis }| reshaping(move |shape| squeezed(shape, axis.as_deref())));
    for (name, rank) in [("_np_atleast_1d", 1), ("_np_atleast_2d", 2), ("_np_atleast_3d", 3)] {
        registry
            .declare(name, "Adds axes of extent 1 to an array that has too few.")
            .inputs(&["arys[]"])
            .build(move |Count { num_args }| {
                ensure!(num_args == 1, "only one array at a time is supported, not {num_args}");
                reshaping(move |shape| Ok(at_least(shape, rank)))
            });
    }
    registry
        .declare("_npi_broadcast_to", "Broadcasts an array to a shape, in which -2 keeps an extent.")
        .build(|Target { shape }| {
            moving(move |b, data| {
                let shape = stretched(&b.shape(data)?, &shape)?;
                b.expand(data, &shape)
            })
        });
    registry.declare("_np_transpose", "Puts the axes in the given order, or reverses them.").build(
        |Order { axes }| {
            moving(move |b, data| {
                let rank = b.rank(data)?;
                let order: Shape = match axes.as_deref() {
                    Some(axes) => distinct_axes(axes, rank)?,
                    None => (0..rank).rev().collect(),
                };
                ensure!(order.len() == rank, "axes names {} of {rank} axes", order.len());
                b.transpose(data, &order)
            })
        },
    );
    registry
        .declare("_np_moveaxis", "Moves some axes to new places, and keeps the others in order.")
        .build(|given: Moves| moving(move |b, data| given.apply(b, data)));
    registry.declare("_npi_flip", "Reverses the given axes, or all of them.").build(|SomeAxes { axis }| {
        moving(move |b, data| {
            let rank = b.rank(data)?;
            let axes = distinct_axes(&listed(&axis, rank)[..], rank)?;
            axes.iter().try_fold(data, |data, &axis| b.reverse(data, axis))
        })
    });
    registry
        .declare("_npi_rot90", "Turns an array by k quarters, from the first of two axes towards the second.")
        .build(|given: Turns| moving(move |b, data| given.apply(b, data)));
    registry
        .declare("_np_roll", "Shifts elements round along axes, or in the flattened array.")
        .build(|given: Roll| moving(move |b, data| given.apply(b, data)));
}

choices! {
    enum ElementOrder { RowMajor = "C" }
}

attributes! {
    struct NewShape { newshape: Dims, order: ElementOrder = "C" }

    struct CodedShape { newshape: Dims, reverse: bool = "false", order: ElementOrder = "C" }

    struct SomeAxes { axis: Option<Dims<i32>> = "None" }

    struct Count { num_args: usize }

    struct Target { shape: Dims = "()" }

    struct Order { axes: Option<Dims<i32>> = "None" }

    struct Moves { source: Dims<i32>, destination: Dims<i32> }

    struct Turns { k: i32 = "1", axes: Dims<i32> = "(0,1)" }

    struct Roll { shift: Dims, axis: Option<Dims<i32>> = "None" }
}

pub(super) fn moving(
    steps: impl Fn(&mut dyn Builder, ValueId) -> Result<ValueId> + Send + Sync + 'static,
) -> Result<Recipe> {
    recipe(Typing::Promoted, move |b, x, _| steps(b, x[0]))
}

fn reshaping(rule: impl Fn(&[usize]) -> Result<Shape> + Send + Sync + 'static) -> Result<Recipe> {
    let reshape = moving(move |b, data| {
        let shape = rule(&b.shape(data)?)?;
        b.reshape(data, &shape)
    });
    reshape.map(Recipe::keeping_count)
}

/// `extents`, with a -1 replaced by what gives them as many elements as `shape` has.
fn completed(extents: &[i64], shape: &[usize]) -> Result<Shape> {
    let misfit = || failure!("{} cannot take the shape {}", show(shape), show(extents));
    let open = extents.iter().position(|&extent| extent == -1);
    let stated = |(axis, &extent): (usize, &i64)| {
        if Some(axis) == open { Some(1) } else { usize::try_from(extent).ok() }
    };
    let mut result: Shape =
        extents.iter().enumerate().map(stated).collect::<Option<_>>().ok_or_else(misfit)?;
    let count = element_count(shape)?;
    if let Some(axis) = open {
        result[axis] = count.checked_div(element_count(&result)?).ok_or_else(misfit)?;
    }
    if element_count(&result)? == count { Ok(result) } else { Err(misfit()) }
}

impl CodedShape {
    fn of(&self, shape: &[usize]) -> Result<Shape> {
        let (mut source, mut codes) =
            (Vec::from_iter(shape.iter().map(|&extent| extent as i64)), self.newshape.to_vec());
        if self.reverse {
            source.reverse();
            codes.reverse();
        }
        let mut extents = decoded(&codes, &source)
            .ok_or_else(|| failure!("the codes {} do not fit {}", show(&self.newshape), show(shape)))?;
        if self.reverse {
            extents.reverse();
        }
        completed(&extents, shape)
    }
}

/// Resolves all codes but -1.
fn decoded(codes: &[i64], source: &[i64]) -> Option<Vec<i64>> {
    let (mut codes, mut source, mut extents) = (codes.iter().copied(), source.iter().copied(), Vec::new());
    while let Some(code) = codes.next() {
        match code {
            -2 => extents.push(source.next()?),
            -3 => source.next().filter(|&extent| extent == 1).map(drop)?,
            -4 => extents.extend(source.by_ref()),
            -5 => extents.push(source.next()?.checked_mul(source.next()?)?),
            -6 => {
                let (whole, outer, inner) = (source.next()?, codes.next()?, codes.next()?);
                let outer = if outer == -1 { whole.checked_div(inner)? } else { outer };
                let inner = if inner == -1 { whole.checked_div(outer)? } else { inner };
                let divides = outer >= 0 && inner >= 0 && outer.checked_mul(inner) == Some(whole);
                extents.extend(divides.then_some([outer, inner])?);
            }
            _ => {
                source.next();
                extents.push(code);
            }
        }
    }
    Some(extents)
}

fn squeezed(shape: &[usize], axes: Option<&[i32]>) -> Result<Shape> {
    let Some(axes) = axes else { return Ok(shape.iter().copied().filter(|&extent| extent != 1).collect()) };
    let dropped = distinct_axes(axes, shape.len())?;
    if let Some(&axis) = dropped.iter().find(|&&axis| shape[axis] != 1) {
        bail!("axis {axis} has the extent {}, not 1", shape[axis]);
    }
    Ok((0..shape.len()).filter(|axis| !dropped.contains(axis)).map(|axis| shape[axis]).collect())
}

/// A vector becomes a row, and a matrix an image of one channel.
pub(super) fn at_least(shape: &[usize], rank: usize) -> Shape {
    let mut shape = Shape::from_slice(shape);
    while shape.len() < rank {
        shape.insert(if shape.len() == 2 { 2 } else { 0 }, 1);
    }
    shape
}

fn stretched(shape: &[usize], target: &[i64]) -> Result<Shape> {
    let extent = |(axis, &extent): (usize, &i64)| match extent {
        -2 => (axis + shape.len()).checked_sub(target.len()).map(|axis| shape[axis]),
        _ => usize::try_from(extent).ok(),
    };
    let extents: Option<Shape> = target.iter().enumerate().map(extent).collect();
    extents.ok_or_else(|| failure!("{} cannot be broadcast to {}", show(shape), show(target)))
}

impl Moves {
    fn apply(&self, b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
        let rank = b.rank(data)?;
        let (from, to) =
            (distinct_axes(&self.source[..], rank)?, distinct_axes(&self.destination[..], rank)?);
        ensure!(from.len() == to.len(), "source has {} axes, but destination has {}", from.len(), to.len());
        let mut order: Shape = (0..rank).filter(|axis| !from.contains(axis)).collect();
        let mut moves = Vec::from_iter(zip(to, from));
        moves.sort_unstable();
        moves.into_iter().for_each(|(place, axis)| order.insert(place, axis));
        b.transpose(data, &order)
    }
}

impl Turns {
    fn apply(&self, b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
        let rank = b.rank(data)?;
        let [first, second] = distinct_axes(&self.axes[..], rank)?[..] else {
            bail!("axes is {}, not two axes", show(&self.axes));
        };
        let (quarters, mut order) = (self.k.rem_euclid(4), Shape::from_iter(0..rank));
        let data = if matches!(quarters, 1 | 2) { b.reverse(data, second)? } else { data };
        let data = if matches!(quarters, 2 | 3) { b.reverse(data, first)? } else { data };
        if quarters % 2 == 1 {
            order.swap(first, second);
        }
        b.transpose(data, &order)
    }
}

impl Roll {
    fn apply(&self, b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
        let shape = b.shape(data)?;
        let (mut rolled, axes) = match self.axis.as_deref() {
            Some(axes) => (data, axes),
            None => (b.flatten(data)?, &[0][..]),
        };
        let fits = self.shift.len() == 1 || self.shift.len() == axes.len();
        ensure!(fits, "shift is {}, but there are {} axes", show(&self.shift), axes.len());
        for (&axis, &shift) in zip(axes, self.shift.iter().cycle()) {
            let position = resolve_axis(axis, b.rank(rolled)?)?;
            let len = b.extent(rolled, position)?;
            let wrapped = shift.checked_rem_euclid(len as i64).unwrap_or(0) as usize;
            let parts = b.split(rolled, position, [len - wrapped, wrapped])?;
            rolled = b.concat(&[parts[1], parts[0]], axis)?;
        }
        b.reshape(rolled, &shape)
    }
}
