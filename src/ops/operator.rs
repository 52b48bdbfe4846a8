//! What an operator must say about itself.

use std::any::Any;

use smallvec::{SmallVec, smallvec};

use super::{Context, GpuKernel};
use crate::Result;
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, Tensor, View, ViewMut};

pub type Shapes = SmallVec<[Shape; 1]>;
pub type DTypes = SmallVec<[DType; 4]>;

/// What a forward pass takes from an input.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum InputUse {
    Values,
    /// Its shape and dtype. In a graph its view may have no bytes.
    ShapeOnly,
    /// Nothing: it is a training label. Labels come last, and a model leaves them out of every call.
    Label,
}

/// An operator whose attributes have been read. Most need only `shapes` and `run`.
pub trait Operator: Any + Send + Sync {
    /// The outputs' shapes. This is also where the inputs' shapes are checked, so `run` may trust them.
    /// In the legacy mode, the caller turns a scalar's `()` into `(1)`.
    fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes>;

    /// Writes every element of `outputs`, which hold arbitrary values and overlap no input. It is not
    /// called if all outputs are empty.
    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()>;

    /// Without one, a call on a GPU's arrays runs through a copy on the host. A reshape needs none.
    fn gpu_kernel(&self) -> Option<&dyn GpuKernel> {
        None
    }

    /// The outputs' dtypes, and the check of the inputs'. By default all are the same.
    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(inputs)?; self.output_count()])
    }

    /// Adds whatever follows from shapes that are only partly known, in either direction: weights from
    /// data, a batch size from an output. `shapes` takes over once all inputs are known.
    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        _mode: ShapeMode,
    ) -> Result<()> {
        if self.is_elementwise() { PartialShape::unify(inputs.iter_mut().chain(outputs)) } else { Ok(()) }
    }

    /// The dtype of a graph's variable that has none yet, given that of the first input that has one.
    fn default_input_dtype(&self, _index: usize, known: DType) -> DType {
        known
    }

    /// The inputs that these attributes call for, if they are not just the declaration's required ones.
    fn input_names(&self) -> Option<&'static [&'static str]> {
        None
    }

    fn input_use(&self, _index: usize) -> InputUse {
        InputUse::Values
    }

    fn output_count(&self) -> usize {
        1
    }

    fn output_name(&self, index: usize) -> String {
        if self.output_count() == 1 { "output".to_owned() } else { format!("output{index}") }
    }

    /// Whether all inputs and the one output have the same shape, and each element depends only on those
    /// at its own position. Such an operator runs in any layout, and piece by piece.
    fn is_elementwise(&self) -> bool {
        false
    }

    /// Whether the one output has exactly the bytes of the first input, so that a graph need not run it.
    fn is_reshape(&self) -> bool {
        false
    }

    /// Whether equal inputs give equal outputs, so that a graph may compute them ahead of time.
    fn is_deterministic(&self) -> bool {
        true
    }

    /// Whether the outputs' shapes depend on values. Then `run_unplanned` replaces `shapes` and `run`.
    fn has_data_dependent_shape(&self) -> bool {
        false
    }

    fn run_unplanned(&self, _context: &Context<'_>, _inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        bail!("the operator's shapes do not depend on values")
    }
}

/// The dtype that all of `inputs` have: float32 if there are none.
pub fn common_dtype(inputs: &[DType]) -> Result<DType> {
    let first = inputs.first().copied().unwrap_or(DType::F32);
    match inputs.iter().find(|&&dtype| dtype != first) {
        Some(other) => bail!("the inputs must have one dtype, but are {first} and {other}"),
        None => Ok(first),
    }
}
