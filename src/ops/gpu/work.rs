//! Building a program, with the launches that several operators share.

use std::ffi::CStr;

use crate::cuda::{Argument, Formula, Launch, Program, Real, Slot, Source, THREADS, Task, arguments};
use crate::ops::strided::{Axis, Strided};
use crate::tensor::{DType, fill_launch};

const SCRATCH_ALIGNMENT: usize = 256;
/// `Walk::MOST_AXES` of the kernels.
const MOST_AXES: usize = 8;
/// A thread of a team is given about this many elements of its line.
const ELEMENTS_PER_THREAD: usize = 8;
/// So many interleaved lines keep a device busy with a thread each, and neighbours then read neighbouring memory.
const MANY_LINES: usize = 4096;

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

    /// `None` for integers, on which only the CPU computes.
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

/// A formula, and its parameters `y` and `z`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mapping(pub Formula, pub [f64; 2]);

impl Mapping {
    pub const fn of(formula: Formula) -> Self {
        Self(formula, [0.0; 2])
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

    /// Fills `output` with the elements of `input` that `layout` names.
    pub(crate) fn gather(&mut self, output: Operand<'_>, input: Operand<'_>, layout: &Strided) -> Option<()> {
        self.copy(output, &in_order(output), input, layout, output.count())
    }

    /// Writes all of `input` to the elements of `output` that `layout` names.
    pub(crate) fn scatter(
        &mut self,
        output: Operand<'_>,
        layout: &Strided,
        input: Operand<'_>,
    ) -> Option<()> {
        self.copy(output, layout, input, &in_order(input), input.count())
    }

    fn copy(
        &mut self,
        output: Operand<'_>,
        to: &Strided,
        input: Operand<'_>,
        from: &Strided,
        count: usize,
    ) -> Option<()> {
        let arguments =
            arguments![output, Self::walk(to)?, input, Self::walk(from)?, count, output.dtype.size()];
        self.launch(Launch::for_each(Source::Movement.kernel(Real::Float, c"copy"), count, arguments));
        Some(())
    }

    /// A function of one array.
    pub(crate) fn map(&mut self, output: Operand<'_>, mapping: Mapping, input: Operand<'_>) -> Option<()> {
        self.combine(output, mapping, [Some(input), None])
    }

    /// A function of two operands that broadcast to the output. The mapping's first parameter stands in for an absent one.
    pub(crate) fn combine(
        &mut self,
        output: Operand<'_>,
        Mapping(function, [scalar, parameter]): Mapping,
        [left, right]: [Option<Operand<'_>>; 2],
    ) -> Option<()> {
        if left.iter().chain(&right).any(|operand| operand.dtype != output.dtype) {
            return None;
        }
        let walk = |operand: Option<Operand<'_>>| {
            Self::walk(&Strided::broadcast(operand.map_or(&[], |operand| operand.shape), output.shape))
        };
        let count = output.count();
        let arguments =
            arguments![output, count, function, left, walk(left)?, right, walk(right)?, scalar, parameter];
        self.each_element(Source::Elementwise, c"map", output, arguments)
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

    /// Launches a kernel of `lines.cu` along the middle axis of `[outer, len, inner]`. `more` follows the arguments
    /// that they all take.
    pub(crate) fn each_line(
        &mut self,
        name: &'static CStr,
        [output, data]: [Operand<'_>; 2],
        [outer, len, inner]: [usize; 3],
        more: Vec<Argument>,
    ) -> Option<()> {
        let count = outer * inner;
        let is_interleaved = inner > 1 && count >= MANY_LINES;
        let team =
            if is_interleaved { 1 } else { (len / ELEMENTS_PER_THREAD).next_power_of_two().min(THREADS) };
        let lines = Argument::Struct([count, len, inner, team].map(|field| field as i64).into());
        let mut arguments = arguments![output, data, lines];
        arguments.extend(more);
        let kernel = Source::Lines.kernel(data.real().filter(|_| output.dtype == data.dtype)?, name);
        self.launch(Launch { kernel, blocks: count.div_ceil(THREADS / team), arguments });
        Some(())
    }

    /// The kernels' `Walk`, unless the layout has too many axes.
    pub(crate) fn walk(layout: &Strided) -> Option<Argument> {
        let axes: Vec<&Axis> = layout.axes.iter().rev().filter(|axis| axis.extent != 1).collect();
        let field = |of: fn(&Axis) -> i64| {
            axes.iter().map(move |axis| of(axis)).chain([0; MOST_AXES]).take(MOST_AXES)
        };
        let fields = [layout.offset as i64, axes.len() as i64].into_iter();
        let fields = fields.chain(field(|axis| axis.extent as i64)).chain(field(|axis| axis.stride as i64));
        (axes.len() <= MOST_AXES).then(|| Argument::Struct(fields.collect()))
    }
}

fn in_order(operand: Operand<'_>) -> Strided {
    Strided::new(0, Axis::all_of(operand.shape))
}
