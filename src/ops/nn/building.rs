//! Short ways for a lowering to emit statistics.

use crate::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Reduction, Unary};

impl dyn Builder + '_ {
    /// The mean and the variance over `axes`, which keep an extent of 1. They are float32 for narrower floats, and
    /// float64 for integers.
    pub fn moments(&mut self, data: ValueId, axes: &[i32]) -> Result<[ValueId; 2]> {
        let dtype = self.dtype(data)?;
        let data =
            self.cast(data, if dtype.is_float() && dtype != DType::F64 { DType::F32 } else { DType::F64 })?;
        let mean = self.reduce(Reduction::Mean, data, axes, true)?;
        let deviations = self.binary(Arithmetic::Subtract, data, mean)?;
        let squares = self.unary(Unary::Square, deviations)?;
        Ok([mean, self.reduce(Reduction::Mean, squares, axes, true)?])
    }
}
