//! Operators on a GPU. An operator's [`GpuKernel`] stands beside its CPU kernel and shares its attributes and rules.

mod call;
mod copies;
mod expression;
mod layer;
mod lines;
mod work;

pub(crate) use call::{device_of, note_host_copy};
pub(crate) use copies::MOST_AXES;
pub(crate) use expression::Mapping;
pub use expression::{Elementwise, Expression, Term};
pub use layer::Tail;
pub(crate) use layer::{Layer, Way};
pub use work::{Operand, Work};

use super::{InputUse, Operator};
use crate::cuda::{Program, Slot};
use crate::tensor::Spec;

/// Kernels index with 32 bits, as do cuDNN and cuBLAS.
const MOST_ELEMENTS: usize = i32::MAX as usize;

pub trait GpuKernel {
    /// Describes the work that writes every element of `outputs`, which overlap no input. The shapes have passed the
    /// operator's rules, and no input that is read is empty. `None` leaves this case to the CPU.
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()>;

    /// For a layer: like `emit`, on its data and weight, and with all that follows its sums.
    fn emit_layer(&self, _: &mut Work, _: [Operand<'_>; 2], _: Tail<'_>, _output: Operand<'_>) -> Option<()> {
        None
    }

    fn as_elementwise(&self) -> Option<&dyn Elementwise> {
        None
    }

    /// For an operator whose one output's size depends on data: the largest that it can be, and the axis that varies.
    /// `emit` then writes the elements to the front of such an array, and that axis's extent to an int64 after it.
    fn bound(&self, _inputs: &[&Spec]) -> Option<(Spec, usize)> {
        None
    }
}

/// `Operator::gpu_kernel` for an operator that is its own [`GpuKernel`], always or on a condition.
macro_rules! on_gpu {
    () => {
        on_gpu!(_operator => true);
    };
    ($operator:ident => $condition:expr) => {
        fn gpu_kernel(&self) -> Option<&dyn $crate::ops::GpuKernel> {
            let $operator = self;
            $condition.then_some(self)
        }
    };
}

impl dyn Operator {
    /// The work of a call whose specs have passed the rules, unless it is left to the CPU.
    pub(crate) fn gpu_program(&self, inputs: &[&Spec], outputs: &[&Spec]) -> Option<Program> {
        let mut work = Work::default();
        if outputs.iter().all(|output| output.count() == 0) {
            return Some(work.finish());
        }
        let is_missing =
            |(index, input): (usize, &&Spec)| input.count() == 0 && self.input_use(index) == InputUse::Values;
        if inputs.iter().enumerate().any(is_missing)
            || inputs.iter().chain(outputs).any(|spec| spec.count() > MOST_ELEMENTS)
        {
            return None;
        }
        let (inputs, outputs) = (operands(inputs, Slot::Input), operands(outputs, Slot::Output));
        if self.is_reshape() {
            work.convert(outputs[0], inputs[0]);
        } else {
            self.gpu_kernel()?.emit(&mut work, &inputs, &outputs)?;
        }
        Some(work.finish())
    }
}

fn operands<'a>(specs: &[&'a Spec], slot: fn(usize) -> Slot) -> Vec<Operand<'a>> {
    let operand = |(index, spec): (usize, &&'a Spec)| Operand {
        slot: slot(index),
        shape: spec.shape(),
        dtype: spec.dtype(),
    };
    specs.iter().enumerate().map(operand).collect()
}
