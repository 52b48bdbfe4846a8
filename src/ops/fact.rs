//! What is known of a value before it is computed.

use std::fmt;

use crate::Result;
use crate::tensor::{DType, PartialShape, Spec, Tensor};

/// The default knows nothing.
#[derive(Clone, Debug, Default)]
pub struct Fact {
    pub dtype: Option<DType>,
    pub shape: PartialShape,
    /// The elements, if they are the same in every run.
    pub value: Option<Tensor>,
}

impl Fact {
    pub fn new(dtype: DType, shape: PartialShape) -> Self {
        Self { dtype: Some(dtype), shape, value: None }
    }

    /// The shape and dtype, if all of both is known.
    pub fn spec(&self) -> Option<Spec> {
        Spec::new(&self.shape.complete()?, self.dtype?).ok()
    }

    /// Adds what `other` knows of the shape and dtype. A contradiction is an error.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        other.dtype.map_or(Ok(()), |found| agree(&mut self.dtype, found))?;
        self.shape.merge(&other.shape)
    }
}

/// Says that a dtype, which may be known already, is `found`.
pub(crate) fn agree(dtype: &mut Option<DType>, found: DType) -> Result<()> {
    let known = *dtype.get_or_insert(found);
    ensure!(known == found, "a dtype is {found} where {known} is needed");
    Ok(())
}

impl From<&Spec> for Fact {
    fn from(spec: &Spec) -> Self {
        Self::new(spec.dtype(), PartialShape::known(spec.shape()))
    }
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Self {
        let outline = Self::from(tensor.spec());
        Self { value: Some(tensor), ..outline }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.shape)?;
        self.dtype.map_or(Ok(()), |dtype| write!(formatter, " {dtype}"))
    }
}
