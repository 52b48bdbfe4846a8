//! Building a program, with the launches that most operators share.

use std::ffi::CStr;

use crate::cuda::{Argument, Launch, Program, Real, Slot, Source, Task};
use crate::tensor::{DType, fill_launch};

const SCRATCH_ALIGNMENT: usize = 256;
/// The widest load or store.
const PACK_BYTES: usize = 16;

/// An array as a GPU kernel gets it.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub(crate) slot: Slot,
    pub shape: &'a [usize],
    pub dtype: DType,
}

impl Operand<'_> {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements of a pack.
    pub(crate) fn lanes(&self) -> usize {
        PACK_BYTES / self.dtype.size()
    }

    /// `None` for integers.
    pub(crate) fn real(&self) -> Option<Real> {
        match self.dtype {
            DType::F16 => Some(Real::Half),
            DType::BF16 => Some(Real::BFloat16),
            DType::F32 => Some(Real::Float),
            DType::F64 => Some(Real::Double),
            _ => None,
        }
    }

    /// The dtype in which its elements are computed.
    pub(crate) fn computed_dtype(&self) -> DType {
        if matches!(self.dtype, DType::F16 | DType::BF16) { DType::F32 } else { self.dtype }
    }
}

impl From<Operand<'_>> for Argument {
    fn from(operand: Operand<'_>) -> Self {
        operand.slot.into()
    }
}

impl From<Option<Operand<'_>>> for Argument {
    fn from(operand: Option<Operand<'_>>) -> Self {
        operand.map_or(Slot::Absent, |operand| operand.slot).into()
    }
}

#[derive(Default)]
pub struct Work(Program);

impl Work {
    pub(super) fn finish(self) -> Program {
        self.0
    }

    pub(crate) fn push(&mut self, task: Task) {
        self.0.tasks.push(task);
    }

    pub(crate) fn launch(&mut self, launch: Launch) {
        self.push(Task::Launch(launch));
    }

    /// An array that lasts until the end of the call.
    pub(crate) fn scratch<'a>(&mut self, shape: &'a [usize], dtype: DType) -> Operand<'a> {
        let operand = Operand { slot: Slot::Scratch(self.0.scratch_len), shape, dtype };
        self.0.scratch_len += (operand.count() * dtype.size()).next_multiple_of(SCRATCH_ALIGNMENT);
        operand
    }

    pub(crate) fn fill(&mut self, output: Operand<'_>, value: f64) {
        self.launch(fill_launch(output.slot, output.count(), output.dtype, value));
    }

    /// Copies equally many elements, into any dtype.
    pub(crate) fn convert(&mut self, output: Operand<'_>, input: Operand<'_>) {
        if output.dtype == input.dtype {
            self.push(Task::Copy {
                from: input.slot,
                to: output.slot,
                len: output.count() * output.dtype.size(),
            });
        } else {
            self.launch(Launch::cast(
                (output.slot, output.dtype.id()),
                (input.slot, input.dtype.id()),
                output.count(),
            ));
        }
    }

    pub(crate) fn read_as<'a>(&mut self, input: Operand<'a>, dtype: DType) -> Operand<'a> {
        if input.dtype == dtype {
            return input;
        }
        let converted = self.scratch(input.shape, dtype);
        self.convert(converted, input);
        converted
    }

    /// Lets `write` fill `output` as if it had `dtype`.
    pub(crate) fn write_as(
        &mut self,
        output: Operand<'_>,
        dtype: DType,
        write: impl FnOnce(&mut Self, Operand<'_>) -> Option<()>,
    ) -> Option<()> {
        if output.dtype == dtype {
            return write(self, output);
        }
        let staged = self.scratch(output.shape, dtype);
        write(self, staged)?;
        self.convert(output, staged);
        Some(())
    }

    /// Launches a kernel with a thread for each element of `output`, in that array's dtype.
    pub(crate) fn each_element(
        &mut self,
        source: Source,
        name: &'static CStr,
        output: Operand<'_>,
        arguments: Vec<Argument>,
    ) -> Option<()> {
        self.launch(Launch::for_each(source.kernel(output.real()?, name), output.count(), arguments));
        Some(())
    }

    /// Launches a kernel that takes any dtype, with a thread for each of `count` items.
    pub(crate) fn each_item(
        &mut self,
        source: Source,
        name: &'static CStr,
        count: usize,
        arguments: Vec<Argument>,
    ) {
        self.launch(Launch::for_each(source.kernel(Real::Float, name), count, arguments));
    }
}
