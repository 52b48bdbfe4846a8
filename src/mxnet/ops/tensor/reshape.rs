//! Operators that keep the elements in order and change only the shape.

use std::ops::Range;

use super::arrangement::{Arrangement, Given};
use crate::mxnet::prelude::*;
use crate::ops::rules::{distinct_axes, show_extents};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "Reshape",
            "Changes the shape, in which 0 keeps an extent, -1 infers one, -2 keeps the rest, -3 merges two and -4 splits one.",
        )
        .aliases(&["reshape"])
        .plain::<Reshape>();
    registry
        .declare("Flatten", "Merges all axes but the first.")
        .aliases(&["flatten"])
        .build(|()| Ok(Flatten));
    registry.declare("expand_dims", "Inserts an axis of extent 1.").plain::<ExpandDims>();
    registry.declare("squeeze", "Removes axes of extent 1.").plain::<Squeeze>();
    registry
        .declare(
            "reshape_like",
            "Gives lhs, or a range of its axes, the shape of rhs or of a range of its axes.",
        )
        .inputs(&["lhs", "rhs"])
        .plain::<ReshapeLike>();
}

attributes! {
    struct Reshape {
        shape: Dims = "()",
        reverse: bool = "false",
        target_shape: Dims = "()",
        keep_highest: bool = "false",
    }

    struct ExpandDims { axis: i32 }

    struct Squeeze { axis: Option<Dims> = "None" }

    struct ReshapeLike {
        lhs_begin: Option<i32> = "None",
        lhs_end: Option<i32> = "None",
        rhs_begin: Option<i32> = "None",
        rhs_end: Option<i32> = "None",
    }
}

struct Flatten;

arrangements!(reshaping: Reshape, Flatten, ExpandDims, Squeeze, ReshapeLike);

const KEEP: i64 = 0;
const INFER: i64 = -1;
const KEEP_REST: i64 = -2;
const MERGE: i64 = -3;
const SPLIT: i64 = -4;

type Codes = SmallVec<[i64; 4]>;

impl Reshape {
    /// The older `target_shape` has one special value, 0, which infers an extent.
    fn codes_of_target_shape(&self) -> Result<Codes> {
        let target = &self.target_shape;
        ensure!(target.iter().all(|&extent| extent >= INFER), "target_shape {} is negative", show(target));
        let code = |(axis, &extent): (usize, &i64)| match extent {
            _ if axis == 0 && self.keep_highest => KEEP,
            0 => INFER,
            _ => extent,
        };
        Ok(target.iter().enumerate().map(code).collect())
    }
}

impl Arrangement for Reshape {
    fn extents(&self, Given { data, mode, .. }: Given<'_>) -> Result<Extents> {
        let (written, extents) = if self.shape.is_empty() {
            ensure!(
                mode == ShapeMode::NumPy || !self.target_shape.is_empty(),
                "the attribute shape is required"
            );
            (&self.target_shape, decode(&self.codes_of_target_shape()?, data))
        } else if self.reverse {
            let codes: Codes = self.shape.iter().rev().copied().collect();
            (&self.shape, decode(&codes, &reversed(data)).map(|extents| reversed(&extents)))
        } else {
            (&self.shape, decode(&self.shape, data))
        };
        extents.map_err(|reason| {
            reason.within(format_args!("cannot reshape {} to {}", show_extents(data), show(written)))
        })
    }
}

fn reversed(extents: &[Extent]) -> Extents {
    extents.iter().rev().copied().collect()
}

fn decode(codes: &[i64], data: &[Extent]) -> Result<Extents> {
    let (mut codes, mut unread) = (codes.iter().copied(), data.iter().copied());
    let (mut extents, mut inferred_at) = (Extents::new(), None);
    let needed = |extent: Option<Extent>| extent.ok_or_else(|| failure!("the data has too few axes"));
    while let Some(code) = codes.next() {
        match code {
            KEEP => extents.push(needed(unread.next())?),
            KEEP_REST => extents.extend(unread.by_ref()),
            MERGE => extents.push(product(&[needed(unread.next())?, needed(unread.next())?])),
            SPLIT => {
                let parts = codes
                    .next()
                    .zip(codes.next())
                    .ok_or_else(|| failure!("-4 needs two extents after it"))?;
                extents.extend(split(needed(unread.next())?, parts)?);
            }
            INFER => {
                ensure!(inferred_at.replace(extents.len()).is_none(), "only one extent can be inferred");
                extents.push(Some(1));
                unread.next();
            }
            1.. => {
                extents.push(Some(code as usize));
                unread.next();
            }
            _ => bail!("{code} is no extent"),
        }
    }
    if let Some(axis) = inferred_at {
        extents[axis] = quotient(product(data), product(&extents));
    }
    check_counts(data, &extents)?;
    Ok(extents)
}

fn split(whole: Extent, parts: (i64, i64)) -> Result<[Extent; 2]> {
    let given = |part: i64| Some(part as usize);
    let extents = match parts {
        (INFER, second @ 1..) => [quotient(whole, given(second)), given(second)],
        (first @ 1.., INFER) => [given(first), quotient(whole, given(first))],
        (first @ 0.., second @ 0..) => [given(first), given(second)],
        (first, second) => bail!("an axis cannot be split into {first} and {second}"),
    };
    check_counts(&[whole], &extents)?;
    Ok(extents)
}

fn quotient(whole: Extent, part: Extent) -> Extent {
    whole?.checked_div(part?)
}

fn check_counts(from: &[Extent], to: &[Extent]) -> Result<()> {
    if let (Some(count), Some(needed)) = (product(from), product(to)) {
        ensure!(count == needed, "{count} elements do not make the shape {}", show_extents(to));
    }
    Ok(())
}

impl Arrangement for Flatten {
    fn extents(&self, given: Given<'_>) -> Result<Extents> {
        let (&first, rest) =
            given.data.split_first().ok_or_else(|| failure!("a scalar cannot be flattened"))?;
        Ok(smallvec![first, product(rest)])
    }
}

impl Arrangement for ExpandDims {
    fn extents(&self, given: Given<'_>) -> Result<Extents> {
        let mut extents = Extents::from_slice(given.data);
        extents.insert(resolve_axis(self.axis, extents.len() + 1)?, Some(1));
        Ok(extents)
    }

    fn data_extents(&self, output: &[Extent]) -> Result<Option<Extents>> {
        let mut extents = Extents::from_slice(output);
        extents.remove(resolve_axis(self.axis, extents.len())?);
        Ok(Some(extents))
    }
}

impl Arrangement for Squeeze {
    fn needs_complete_shapes(&self) -> bool {
        self.axis.is_none()
    }

    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        let named = self.axis.as_ref().map(|axes| distinct_axes(axes, data.len())).transpose()?;
        let mut extents = Extents::new();
        for (axis, &extent) in data.iter().enumerate() {
            match (named.as_ref().map(|named| named.contains(&axis)), extent) {
                (None | Some(true), Some(1) | None) => {}
                (Some(true), Some(extent)) => bail!("axis {axis} has the extent {extent}, not 1"),
                _ => extents.push(extent),
            }
        }
        // Even in the NumPy mode, squeezing makes no scalar.
        Ok(if extents.is_empty() { smallvec![Some(1)] } else { extents })
    }
}

impl Arrangement for ReshapeLike {
    fn extents(&self, Given { data, like, .. }: Given<'_>) -> Result<Extents> {
        let replaced = axis_range("lhs", self.lhs_begin, self.lhs_end, data.len())?;
        let taken = axis_range("rhs", self.rhs_begin, self.rhs_end, like.len())?;
        check_counts(&data[replaced.clone()], &like[taken.clone()])?;
        Ok(data[..replaced.start].iter().chain(&like[taken]).chain(&data[replaced.end..]).copied().collect())
    }
}

fn axis_range(name: &str, begin: Option<i32>, end: Option<i32>, rank: usize) -> Result<Range<usize>> {
    let rank = rank as i32;
    let position = |axis: i32| if axis < 0 { axis + rank } else { axis };
    let (first, last) = (begin.map_or(0, position), end.map_or(rank, position));
    let is_valid = 0 <= first && (first < last || (rank, first, last) == (0, 0, 0)) && last <= rank;
    ensure!(is_valid, "axes {first} to {last} are no range of the {rank} axes of {name}");
    Ok(first as usize..last as usize)
}
