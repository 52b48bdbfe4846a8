//! What an operator says about its gradient.

use smallvec::SmallVec;

use super::{Builder, ValueId};
use crate::Result;

/// For each input of a step, its gradient, or `None` for zeros.
pub type Gradients = SmallVec<[Option<ValueId>; 4]>;

/// Marks an operator that is `Differentiable`: by all inputs whose values it reads, `by` those of some positions, or
/// `unless` a function of it says that its gradient is 0.
macro_rules! differentiable {
    (unless $is_constant:expr) => {
        differentiable!();

        fn passes_gradient(&self, _: usize) -> bool {
            !$is_constant(self)
        }
    };
    ($(by $inputs:pat)?) => {
        fn gradient_rule(&self) -> Option<&dyn $crate::ops::Differentiable> {
            Some(self)
        }

        $(fn passes_gradient(&self, index: usize) -> bool {
            matches!(index, $inputs)
        })?
    };
}

/// Says that small changes of an operator's inputs count as leaving its outputs as they are.
macro_rules! constant_gradient {
    () => {
        fn passes_gradient(&self, _: usize) -> bool {
            false
        }
    };
}

/// A composite that has a rule is differentiated as a whole. Any other is differentiated through its lowering.
pub trait Differentiable {
    /// Emits the steps that compute the inputs' gradients. Every shape is known. Each result is then given the shape and
    /// the dtype of its input, so only the number and order of its elements matter.
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients>;

    /// Whether it sends a gradient back even if none arrives.
    fn is_loss(&self) -> bool {
        false
    }
}

/// A step of the forward pass, as its rule sees it.
pub struct Backward<'a> {
    pub inputs: &'a [ValueId],
    pub outputs: &'a [ValueId],
    /// The gradient of the first output.
    pub gradient: ValueId,
    /// The gradient of each output, or `None` for zeros.
    pub gradients: &'a [Option<ValueId>],
    /// Which inputs' gradients are needed. Any others that the rule gives are dropped.
    pub wanted: &'a [bool],
}

impl Backward<'_> {
    /// Asks `gradient_of` for each input that is wanted, by its position.
    pub fn each(&self, mut gradient_of: impl FnMut(usize) -> Result<ValueId>) -> Result<Gradients> {
        let wanted = self.wanted.iter().enumerate();
        wanted.map(|(index, is_wanted)| is_wanted.then(|| gradient_of(index)).transpose()).collect()
    }
}
