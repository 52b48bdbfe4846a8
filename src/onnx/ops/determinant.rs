//! The determinants of matrices.

use super::prelude::*;
use crate::memory::Block;
use crate::ops::elimination::{diagonal, eliminate};

pub(super) const OPERATORS: &[Declaration] = &[op("Det", 11.., 1..=1, |node| node.is(Determinant))];

struct Determinant;

impl Operator for Determinant {
    of_one_float_dtype!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        match inputs[0] {
            [batch @ .., rows, columns] if rows == columns => Ok(smallvec![batch.into()]),
            other => bail!("the last two axes must be square matrices, but the shape is {}", show(other)),
        }
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (matrices, side) = (inputs[0].to::<f64>()?, inputs[0].shape[inputs[0].shape.len() - 1]);
        outputs[0].write_as::<f64>(|determinants| {
            try_for_rows(context.cpu, determinants, 1, side.saturating_pow(3), |index, determinant| {
                let mut matrix = Block::copy_of(row(&matrices, index, side * side))?;
                let sign = if side == 0 { 1.0 } else { eliminate(&mut matrix, side, &mut []) };
                determinant[0] = sign * diagonal(&matrix, side).product::<f64>();
                Ok(())
            })
        })
    }
}
