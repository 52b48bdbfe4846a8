//! The sparse operators.

use super::Registry;

pub(super) fn declare(_registry: &mut Registry) {}

/// Runs `operation` on compressed arrays, or gives `None` to have it run on dense copies.
pub(super) fn invoke(
    _operation: &super::Operation,
    _inputs: &[&crate::tensor::Array],
    _context: &super::Context<'_>,
) -> Option<crate::Result<super::Arrays>> {
    None
}
