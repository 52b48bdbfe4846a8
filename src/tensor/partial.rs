//! What shape inference knows of a shape so far.

use std::fmt;

use smallvec::SmallVec;

use super::{MAX_RANK, Shape, ShapeMode, element_count, show};
use crate::Result;

/// A shape whose rank, or some of whose extents, may be unknown. The default knows nothing.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct PartialShape(Option<SmallVec<[Option<usize>; 4]>>);

impl PartialShape {
    pub fn new(extents: impl IntoIterator<Item = Option<usize>>) -> Self {
        Self(Some(extents.into_iter().collect()))
    }

    pub fn known(shape: &[usize]) -> Self {
        Self::new(shape.iter().copied().map(Some))
    }

    /// Reads a shape as a user spells it in `mode`.
    pub fn spelled(extents: &[i64], mode: ShapeMode) -> Self {
        let is_legacy = mode == ShapeMode::Legacy;
        if is_legacy && extents.is_empty() {
            return Self::default();
        }
        Self::new(
            extents
                .iter()
                .map(|&extent| usize::try_from(extent).ok().filter(|&extent| !is_legacy || extent > 0)),
        )
    }

    /// The extents, if the rank is known.
    pub fn extents(&self) -> Option<&[Option<usize>]> {
        self.0.as_deref()
    }

    pub fn rank(&self) -> Option<usize> {
        self.extents().map(<[_]>::len)
    }

    pub fn extent(&self, axis: usize) -> Option<usize> {
        *self.extents()?.get(axis)?
    }

    /// The shape, if all of it is known.
    pub fn complete(&self) -> Option<Shape> {
        self.extents()?.iter().copied().collect()
    }

    /// Adds what `other` knows. A contradiction is an error.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let Some(theirs) = other.extents() else { return Ok(()) };
        ensure!(theirs.len() <= MAX_RANK, "a shape has {} axes, and the limit is {MAX_RANK}", theirs.len());
        let mut merged = self.0.clone().unwrap_or_else(|| theirs.into());
        let agree =
            |(ours, theirs): (&Option<usize>, &Option<usize>)| ours.zip(*theirs).is_none_or(|(a, b)| a == b);
        ensure!(
            merged.len() == theirs.len() && merged.iter().zip(theirs).all(agree),
            "a shape is {self} where {other} is needed"
        );
        merged.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours = ours.or(*theirs));
        element_count(&merged.iter().map(|extent| extent.unwrap_or(1)).collect::<Shape>())?;
        self.0 = Some(merged);
        Ok(())
    }

    /// Says that the shape is `shape`.
    pub fn require(&mut self, shape: &[usize]) -> Result<()> {
        self.merge(&Self::known(shape))
    }

    /// Says that all of these shapes are equal.
    pub fn unify<'a>(shapes: impl IntoIterator<Item = &'a mut Self>) -> Result<()> {
        let shapes: SmallVec<[&mut Self; 4]> = shapes.into_iter().collect();
        let mut common = Self::default();
        shapes.iter().try_for_each(|shape| common.merge(shape))?;
        shapes.into_iter().for_each(|shape| shape.clone_from(&common));
        Ok(())
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(extents) = self.extents() else { return formatter.write_str("unknown") };
        let spell =
            |extent: &Option<usize>| extent.map_or_else(|| "?".to_owned(), |extent| extent.to_string());
        formatter.write_str(&show(&extents.iter().map(spell).collect::<Vec<_>>()))
    }
}
