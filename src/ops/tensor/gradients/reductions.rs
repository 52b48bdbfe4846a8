//! The gradients of reductions and running sums.

use crate::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Cumulative, Reduce, Reduction, Unary};

impl Differentiable for Reduce {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, shape) = (step.inputs[0], builder.shape(step.inputs[0])?);
        let (reduced, mut kept) = (self.positions(shape.len())?, shape.clone());
        reduced.iter().for_each(|&axis| kept[axis] = 1);
        let (result, gradient) =
            (builder.reshape(step.outputs[0], &kept)?, builder.reshape(step.gradient, &kept)?);
        let whole = match self.reduction {
            Reduction::Sum => builder.expand(gradient, &shape)?,
            Reduction::Mean => {
                let count: usize = reduced.iter().map(|&axis| shape[axis]).product();
                let share = builder.with_scalar(Arithmetic::Divide, gradient, count.max(1) as f64)?;
                builder.expand(share, &shape)?
            }
            // In a tie, each of the extremes gets all of it.
            Reduction::Max | Reduction::Min => {
                let is_extreme = builder.compare(Arithmetic::Equal, data, result)?;
                builder.only_where(is_extreme, gradient)?
            }
            Reduction::SumOfNumbers => {
                let is_number = builder.compare(Arithmetic::Equal, data, data)?;
                builder.only_where(is_number, gradient)?
            }
            Reduction::Product => {
                let others = self.products_of_others(builder, data)?;
                builder.multiply(others, gradient)?
            }
            Reduction::ProductOfNumbers => {
                let is_number = builder.compare(Arithmetic::Equal, data, data)?;
                let others = self.products_of_others(builder, data)?;
                let whole = builder.multiply(others, gradient)?;
                builder.only_where(is_number, whole)?
            }
            Reduction::SumOfMagnitudes => {
                let signs = builder.unary(Unary::Sign, data)?;
                builder.multiply(signs, gradient)?
            }
            Reduction::SumOfSquares => {
                let doubled = builder.with_scalar(Arithmetic::Multiply, gradient, 2.0)?;
                builder.multiply(data, doubled)?
            }
            // A length of 0 is a minimum, so nothing flows back from it.
            Reduction::Length => {
                let scale = builder.binary(Arithmetic::Divide, gradient, result)?;
                let scale = builder.only_where(result, scale)?;
                builder.multiply(data, scale)?
            }
        };
        Ok(smallvec![Some(whole)])
    }
}

impl Reduce {
    /// For each element, the product of the others in its line. Dividing the whole product would fail at a zero.
    fn products_of_others(&self, builder: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
        let is_zero = builder.unary(Unary::Not, data)?;
        let zeros = builder.reduce(Reduction::Sum, is_zero, &self.axes, true)?;
        let has_no_other_zero = builder.compare(Arithmetic::Equal, zeros, is_zero)?;
        let factors = builder.binary(Arithmetic::Add, data, is_zero)?;
        let product = builder.reduce(self.reduction, factors, &self.axes, true)?;
        let others = builder.binary(Arithmetic::Divide, product, factors)?;
        builder.only_where(has_no_other_zero, others)
    }
}

impl Differentiable for Cumulative {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        ensure!(!self.multiplies, "a running product has no gradient");
        let axis = resolve_axis(self.axis, builder.rank(step.gradient)?)?;
        let reversed = builder.reverse(step.gradient, axis)?;
        let sums = builder.emit(*self, &[reversed])?;
        step.each(|_| builder.reverse(sums, axis))
    }
}
