//! Joining arrays to each other, or to a border.

use super::recipe::{Typing, cast_all, recipe};
use super::shapes::{at_least, moving};
use crate::mxnet::prelude::*;
use crate::mxnet::{AttributeKind, AttributeValue};
use crate::ops::tensor::{Border, Pad, Reduction};

/// From the shape of a part, the shape in which it is joined and the axis.
type Placement = fn(&[usize]) -> (Shape, i32);

const STACKS: [(&str, &str, Placement); 4] = [
    ("_npi_vstack", "Joins rows and matrices downwards.", |shape| (at_least(shape, 2), 0)),
    ("_npi_hstack", "Joins vectors or matrices sideways.", |shape| {
        (at_least(shape, 1), i32::from(shape.len() > 1))
    }),
    ("_npi_dstack", "Joins arrays along their third axis.", |shape| (at_least(shape, 3), 2)),
    ("_npi_column_stack", "Joins columns and matrices sideways.", |shape| {
        (
            if shape.len() < 2 {
                smallvec![shape.first().copied().unwrap_or(1), 1]
            } else {
                Shape::from_slice(shape)
            },
            1,
        )
    }),
];

pub(super) fn declare(registry: &mut Registry) {
    registry.declare_like("_npi_stack", "stack");
    registry.declare_like("_npi_hsplit", "_split_v2");
    registry.declare_like("_npi_dsplit", "_split_v2");
    registry
        .declare("_npi_concatenate", "Joins arrays along an axis that they have, or flattened.")
        .inputs(&["data[]"])
        .build(|Joint { axis }| {
            recipe(Typing::Promoted, move |b, x, dtype| {
                let mut parts = cast_all(b, x, dtype)?;
                if axis.is_none() {
                    parts = parts.iter().map(|&part| b.flatten(part)).collect::<Result<_>>()?;
                }
                b.concat(&parts, axis.unwrap_or(0))
            })
        });
    for (name, summary, place) in STACKS {
        registry.declare(name, summary).inputs(&["data[]"]).build(move |()| {
            recipe(Typing::Promoted, move |b, x, dtype| {
                let (mut parts, (_, axis)) = (cast_all(b, x, dtype)?, place(&b.shape(x[0])?));
                for part in &mut parts {
                    let (shape, _) = place(&b.shape(*part)?);
                    *part = b.reshape(*part, &shape)?;
                }
                b.concat(&parts, axis)
            })
        });
    }
    registry
        .declare("_npi_pad", "Adds a border before and after each axis.")
        .build(|given: Padding| moving(move |b, data| given.apply(b, data)));
}

/// Pairs such as `((1, 0), (2, 2))`.
#[derive(Clone, Debug)]
struct Widths(SmallVec<[[usize; 2]; 4]>);

impl AttributeValue for Widths {
    const KIND: AttributeKind = AttributeKind::Shape;

    fn parse(text: &str) -> Option<Self> {
        let numbers = text.split(['(', ')', '[', ']', ',', ' ']).filter(|number| !number.is_empty());
        let numbers: Vec<usize> = numbers.map(<usize as AttributeValue>::parse).collect::<Option<_>>()?;
        let (pairs, rest) = numbers.as_chunks::<2>();
        rest.is_empty().then(|| Self(SmallVec::from_slice(pairs)))
    }

    fn expected() -> String {
        "a pair of widths for each axis".to_owned()
    }
}

choices! {
    enum Filling {
        Constant = "constant",
        Edge = "edge",
        Reflect = "reflect",
        Symmetric = "symmetric",
        Maximum = "maximum",
        Minimum = "minimum",
    }

    enum Mirror { Even = "even" }
}

attributes! {
    struct Joint { axis: Option<i32> = "0" }

    struct Padding {
        pad_width: Widths,
        mode: Filling = "constant",
        constant_value: f64 = "0",
        reflect_type: Mirror = "even",
    }
}

impl Padding {
    fn apply(&self, b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
        let (widths, rank) = (self.pad_width.0.clone(), b.rank(data)?);
        ensure!(widths.len() == rank, "pad_width has {} pairs for {rank} axes", widths.len());
        let mut axes = self.pad_width.0.iter().copied().enumerate();
        match self.mode {
            Filling::Constant => {
                let constant = b.scalar(self.constant_value, b.dtype(data)?)?;
                b.emit(Pad { widths, border: Border::Constant }, &[data, constant])
            }
            Filling::Edge => b.emit(Pad { widths, border: Border::Edge }, &[data]),
            Filling::Reflect => b.emit(Pad { widths, border: Border::Reflect }, &[data]),
            Filling::Symmetric => axes.try_fold(data, |data, (axis, widths)| mirror(b, data, axis, widths)),
            Filling::Maximum | Filling::Minimum => {
                let extreme = if self.mode == Filling::Maximum { Reduction::Max } else { Reduction::Min };
                axes.try_fold(data, |data, (axis, widths)| surround(b, data, axis, widths, extreme))
            }
        }
    }
}

/// A mirror image that repeats the edge. The data and its reverse make one period.
fn mirror(b: &mut dyn Builder, data: ValueId, axis: usize, [before, after]: [usize; 2]) -> Result<ValueId> {
    let (len, reversed) = (b.extent(data, axis)?, b.reverse(data, axis)?);
    let period = b.concat(&[data, reversed], axis as i32)?;
    let widths =
        (0..b.rank(data)?).map(|other| if other == axis { [before, after] } else { [0, 0] }).collect();
    let wrapped = b.emit(Pad { widths, border: Border::Wrap }, &[period])?;
    b.slice_axis(wrapped, axis, 0..before + len + after)
}

fn surround(
    b: &mut dyn Builder,
    data: ValueId,
    axis: usize,
    widths: [usize; 2],
    extreme: Reduction,
) -> Result<ValueId> {
    let has_source = widths == [0, 0] || b.extent(data, axis)? > 0;
    ensure!(has_source, "axis {axis} is empty, so it has no extreme");
    let (mut shape, extremes) = (b.shape(data)?, b.reduce(extreme, data, &[axis as i32], true)?);
    let [before, after] = widths.map(|width| {
        shape[axis] = width;
        b.expand(extremes, &shape)
    });
    b.concat(&[before?, data, after?], axis as i32)
}
