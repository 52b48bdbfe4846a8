//! The tensor operators.

use super::Registry;

pub(super) fn declare(_registry: &mut Registry) {}
