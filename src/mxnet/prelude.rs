//! What the declaration of nearly every operator uses.

pub(crate) use super::ops::nn::layout::Layout;
pub(crate) use super::{Dims, Registry, Tuple};
pub(crate) use crate::ops::prelude::*;
