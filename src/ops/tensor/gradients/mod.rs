//! The gradient rules of the operators on plain arrays, and the few operators that only those rules emit.

mod arithmetic;
mod functions;
mod indexing;
mod movement;
mod reductions;

pub use functions::UnaryGradient;
pub use indexing::AddRows;
pub use movement::{PlaceSlices, StopGradient};

use super::{Arithmetic, Reduction};
use crate::ops::prelude::*;

impl dyn Builder + '_ {
    pub fn zeros_like(&mut self, value: ValueId) -> Result<ValueId> {
        self.fill(0.0, &self.shape(value)?, self.dtype(value)?)
    }

    /// The reverse of broadcasting from `shape`.
    pub fn sum_to(&mut self, value: ValueId, shape: &[usize]) -> Result<ValueId> {
        let whole = self.shape(value)?;
        let is_repeated = |&axis: &usize| {
            let own = (axis + shape.len()).checked_sub(whole.len()).map_or(1, |axis| shape[axis]);
            own != whole[axis]
        };
        let axes = Vec::from_iter((0..whole.len()).filter(is_repeated).map(|axis| axis as i32));
        let sums = if axes.is_empty() { value } else { self.reduce(Reduction::Sum, value, &axes, true)? };
        self.reshape(sums, shape)
    }

    pub fn multiply(&mut self, lhs: ValueId, rhs: ValueId) -> Result<ValueId> {
        self.binary(Arithmetic::Multiply, lhs, rhs)
    }

    /// `value` where `condition` holds, and 0 elsewhere, even if `value` is not a number there.
    pub fn only_where(&mut self, condition: ValueId, value: ValueId) -> Result<ValueId> {
        let zero = self.scalar(0.0, self.dtype(value)?)?;
        self.select(condition, value, zero)
    }
}
