//! Arrays whose elements follow from attributes alone.

use bytemuck::{bytes_of, bytes_of_mut};

use super::number::Number;
use crate::cuda::Formula;
use crate::ops::prelude::*;

/// An attribute's number, stored as one element of a dtype.
pub(crate) struct Constant {
    storage: u64,
    dtype: DType,
}

impl Constant {
    pub fn new(value: f64, dtype: DType) -> Self {
        let mut storage = 0;
        ViewMut { shape: &[], dtype, bytes: &mut bytes_of_mut(&mut storage)[..dtype.size()] }.fill(value);
        Self { storage, dtype }
    }

    pub fn view(&self) -> View<'_> {
        View { shape: &[], dtype: self.dtype, bytes: &bytes_of(&self.storage)[..self.dtype.size()] }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fill {
    pub value: f64,
    pub shape: Shape,
    pub dtype: DType,
}

impl Operator for Fill {
    core_operator!();
    on_gpu!();

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs[0].require(&self.shape)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].fill(self.value);
        Ok(())
    }
}

impl GpuKernel for Fill {
    fn emit(&self, work: &mut Work, _: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.fill(outputs[0], self.value);
        Some(())
    }
}

/// A vector of evenly spaced values. For a dtype of integers, `start` and `step` lose their fractions first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub start: f64,
    pub step: f64,
    pub count: usize,
    pub dtype: DType,
}

impl Operator for Range {
    core_operator!();
    on_gpu!();

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs[0].require(&[self.count])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        with_number!(self.dtype, T => outputs[0].write_as::<T>(|values| {
            let (start, step) = (T::from_f64(self.start), T::from_f64(self.step));
            for (index, slot) in (0..).zip(values) {
                *slot = start.plus(T::from_i64(index).times(step));
            }
            Ok(())
        }))
    }
}

impl GpuKernel for Range {
    fn emit(&self, work: &mut Work, _: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (mut expression, computed) = (Expression::default(), outputs[0].computed_dtype());
        let [start, step] = [self.start, self.step].map(|value| expression.number(value, computed));
        let position = expression.position();
        let position = expression.convert(position, computed);
        let distance = expression.apply(Formula::Multiply, &[position, step]);
        let value = expression.apply(Formula::Add, &[start, distance]);
        let result = expression.convert(value, self.dtype);
        work.compute(outputs[0], &expression, result, &[])
    }
}
