//! The checks and allocations around an operator's rules and kernel.

use std::any::Any;

use smallvec::SmallVec;

use super::{Context, DTypes, Operator, Shapes};
use crate::Result;
use crate::memory::Block;
use crate::tensor::{ShapeMode, Spec, Tensor, View, ViewMut};

pub(crate) type Specs = SmallVec<[Spec; 1]>;

impl dyn Operator {
    pub fn downcast<O: Operator>(&self) -> Option<&O> {
        (self as &dyn Any).downcast_ref()
    }

    /// Whether equal inputs are sure to give the outputs that `other` gives.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is_deterministic()
            && (std::ptr::addr_eq(self, other) || self.as_core().is_some_and(|core| core.equals(other)))
    }

    /// `shapes`, with scalars spelled as `mode` has them, unless they come from an array of rank 0.
    pub(crate) fn output_shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        let mut shapes = self.shapes(inputs, mode)?;
        if mode == ShapeMode::Legacy && inputs.first().is_none_or(|first| !first.is_empty()) {
            shapes.iter_mut().filter(|shape| shape.is_empty()).for_each(|shape| shape.push(1));
        }
        Ok(shapes)
    }

    pub(crate) fn output_specs(&self, inputs: &[View<'_>], mode: ShapeMode) -> Result<Specs> {
        let shapes: SmallVec<[&[usize]; 4]> = inputs.iter().map(|input| input.shape).collect();
        let shapes = self.output_shapes(&shapes, mode)?;
        let dtypes = self.dtypes(&inputs.iter().map(|input| input.dtype).collect::<DTypes>())?;
        shapes.iter().zip(dtypes).map(|(shape, dtype)| Spec::new(shape, dtype)).collect()
    }

    /// `run`, unless there is nothing to write.
    pub(crate) fn fill(
        &self,
        context: &Context<'_>,
        inputs: &[View<'_>],
        outputs: &mut [ViewMut<'_>],
    ) -> Result<()> {
        if outputs.iter().all(|output| output.bytes.is_empty()) {
            Ok(())
        } else {
            self.run(context, inputs, outputs)
        }
    }

    /// Checks the inputs and runs into new tensors.
    pub(crate) fn evaluate(
        &self,
        context: &Context<'_>,
        inputs: &[View<'_>],
    ) -> Result<SmallVec<[Tensor; 1]>> {
        if self.has_data_dependent_shape() {
            return Ok(self.run_unplanned(context, inputs)?.into());
        }
        self.evaluate_as(self.output_specs(inputs, context.mode)?, context, inputs)
    }

    /// Runs into new tensors of the given shapes and dtypes.
    pub(crate) fn evaluate_as(
        &self,
        specs: Specs,
        context: &Context<'_>,
        inputs: &[View<'_>],
    ) -> Result<SmallVec<[Tensor; 1]>> {
        let mut blocks: SmallVec<[Block<u8>; 1]> =
            specs.iter().map(|spec| Block::for_overwrite(spec.byte_len())).collect::<Result<_>>()?;
        let mut outputs: SmallVec<[ViewMut; 1]> = (specs.iter().zip(&mut blocks))
            .map(|(spec, bytes)| ViewMut { shape: spec.shape(), dtype: spec.dtype(), bytes })
            .collect();
        self.fill(context, inputs, &mut outputs)?;
        drop(outputs);
        blocks.into_iter().zip(specs).map(|(bytes, spec)| Tensor::from_bytes(bytes, spec)).collect()
    }
}
