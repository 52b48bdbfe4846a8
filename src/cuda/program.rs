//! The work of one operator as plain data, which names no device and no address.

use super::{Convolution, Formula, Kernel, Pooling, Product, Real, Source, THREADS};

/// Kernels loop over whatever a grid of this many blocks does not cover.
const MOST_BLOCKS: usize = 1 << 16;

/// Where an array lies.
#[derive(Clone, Copy)]
pub(crate) enum Slot {
    /// A null pointer.
    Absent,
    Input(usize),
    Output(usize),
    /// At this offset of the program's temporary memory.
    Scratch(usize),
}

/// What the slots stand for in one run.
pub(crate) struct Addresses<'a> {
    pub inputs: &'a [u64],
    pub outputs: &'a [u64],
    pub scratch: u64,
}

impl Addresses<'_> {
    pub(super) fn of(&self, slot: Slot) -> u64 {
        match slot {
            Slot::Absent => 0,
            Slot::Input(index) => self.inputs[index],
            Slot::Output(index) => self.outputs[index],
            Slot::Scratch(offset) => self.scratch + offset as u64,
        }
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub tasks: Vec<Task>,
    pub scratch_len: usize,
}

/// A library's task has its inputs' slots and then its output's.
pub(crate) enum Task {
    Launch(Launch),
    Copy { from: Slot, to: Slot, len: usize },
    Convolve(Convolution, [Slot; 3]),
    Multiply(Product, [Slot; 3]),
    Pool { pooling: Pooling, slots: [Slot; 2], if_unsupported: Launch },
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub blocks: usize,
    pub arguments: Vec<Argument>,
}

impl Launch {
    /// A kernel whose threads share `count` items through `FOR_EACH`.
    pub fn for_each(kernel: Kernel, count: usize, arguments: Vec<Argument>) -> Self {
        Self { kernel, blocks: count.div_ceil(THREADS).min(MOST_BLOCKS), arguments }
    }

    /// Sets `count` elements of `size` bytes to the low bytes of `bits`.
    pub fn fill(output: Slot, count: usize, size: usize, bits: u64) -> Self {
        let arguments = arguments![output, count, size, Argument::Word(bits)];
        Self::for_each(Source::Movement.kernel(Real::Float, c"fill"), count, arguments)
    }

    /// Each array comes with MXNet's id of its dtype.
    pub fn cast(output: (Slot, i32), input: (Slot, i32), count: usize) -> Self {
        let arguments = arguments![output.0, output.1, input.0, input.1, count];
        Self::for_each(Source::Movement.kernel(Real::Float, c"cast"), count, arguments)
    }
}

/// Each is passed as words of 64 bits. A narrower integer parameter reads the low bytes of its word, and every real
/// parameter is a `double`.
pub(crate) enum Argument {
    Address(Slot),
    Word(u64),
    /// A struct of `long long`s.
    Struct(Vec<i64>),
}

macro_rules! arguments {
    ($($argument:expr),+ $(,)?) => { vec![$($crate::cuda::Argument::from($argument)),+] };
}
pub(crate) use arguments;

macro_rules! conversions {
    ($($value:ident: $type:ty => $argument:expr;)+) => {$(
        impl From<$type> for Argument {
            fn from($value: $type) -> Self {
                $argument
            }
        }
    )+};
}

conversions! {
    slot: Slot => Self::Address(slot);
    count: usize => Self::Word(count as u64);
    number: i32 => Self::Word(i64::from(number).cast_unsigned());
    flag: bool => Self::Word(flag.into());
    number: f64 => Self::Word(number.to_bits());
    number: f32 => f64::from(number).into();
    formula: Formula => (formula as usize).into();
}
