//! One call of one of our kernels.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys;

use super::device::check;
use super::{Addresses, Formula, Kernel, Lane, Real, Slot, Source};
use crate::Result;

/// Kernels loop over whatever a grid of this many blocks does not cover.
const MOST_BLOCKS: usize = 1 << 16;

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub blocks: usize,
    pub arguments: Vec<Argument>,
}

impl Launch {
    /// A kernel whose threads share `count` items through `FOR_EACH`.
    pub fn for_each(kernel: Kernel, count: usize, arguments: Vec<Argument>) -> Self {
        Self { kernel, blocks: count.div_ceil(kernel.source.threads()).min(MOST_BLOCKS), arguments }
    }

    pub fn can_fault(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument, Argument::Faults))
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

/// Each is passed as words of 64 bits. A narrower integer parameter reads the low bytes of its word, and a float
/// becomes a `double` unless it is made by [`Real::argument`].
pub(crate) enum Argument {
    Address(Slot),
    Word(u64),
    /// A struct of `long long`s.
    Struct(Vec<i64>),
    /// The kernels' `Faults`.
    Faults,
}

impl Real {
    /// For a parameter of the kernels' type `Real`. Most devices convert a `double` slowly.
    pub fn argument(self, value: f64) -> Argument {
        Argument::Word(if self == Self::Double { value.to_bits() } else { (value as f32).to_bits().into() })
    }
}

/// A struct, or a part of one, whose fields have 32 bits.
#[derive(Default)]
pub(crate) struct Fields(Vec<u32>);

impl Fields {
    /// The kernels' `Divisor`, by the method of Granlund and Montgomery. `value` is from 1 to 2^31.
    pub fn divisor(value: usize) -> Self {
        let (value, power) = (value as u64, value.next_power_of_two() as u64);
        Self(vec![value as u32, (((power - value) << 32) / value + 1) as u32, power.ilog2()])
    }

    /// An array of `len` items of `width` fields each, unless there are too many. Zeros fill it.
    pub fn array(len: usize, width: usize, items: impl IntoIterator<Item = Self>) -> Option<Self> {
        let Self(mut fields) = items.into_iter().collect();
        (fields.len() <= len * width).then(|| {
            fields.resize(len * width, 0);
            Self(fields)
        })
    }
}

impl FromIterator<Self> for Fields {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }
}

macro_rules! fields {
    ($($field:expr),+ $(,)?) => { $crate::cuda::Fields::from_iter([$($crate::cuda::Fields::from($field)),+]) };
}
pub(crate) use fields;

macro_rules! arguments {
    ($($argument:expr),+ $(,)?) => { vec![$($crate::cuda::Argument::from($argument)),+] };
}
pub(crate) use arguments;

macro_rules! conversions {
    ($target:ty: $($value:ident: $type:ty => $converted:expr;)+) => {$(
        impl From<$type> for $target {
            fn from($value: $type) -> Self {
                $converted
            }
        }
    )+};
}

conversions! { Argument:
    slot: Slot => Self::Address(slot);
    count: usize => Self::Word(count as u64);
    number: i32 => Self::Word(i64::from(number).cast_unsigned());
    flag: bool => Self::Word(flag.into());
    number: f64 => Self::Word(number.to_bits());
    number: f32 => f64::from(number).into();
    formula: Formula => (formula as usize).into();
    fields: Fields => {
        let word = |pair: &[u32]| pair.iter().rev().fold(0, |word, &field| word << 32 | i64::from(field));
        Self::Struct(fields.0.chunks(2).map(word).collect())
    };
}

conversions! { Fields:
    count: usize => Self(vec![count as u32]);
    offset: isize => Self(vec![offset as u32]);
    flag: bool => Self(vec![flag.into()]);
    number: f32 => Self(vec![number.to_bits()]);
}

impl Lane {
    /// Queues one kernel.
    pub fn launch(&mut self, launch: &Launch, addresses: &Addresses<'_>) -> Result<()> {
        if launch.blocks == 0 {
            return Ok(());
        }
        self.device.enter()?;
        let function = self.device.function(launch.kernel)?;
        let (mut words, mut starts) = (Vec::new(), Vec::new());
        for argument in &launch.arguments {
            starts.push(words.len());
            match argument {
                Argument::Address(slot) => words.push(addresses.of(*slot)),
                Argument::Word(word) => words.push(*word),
                Argument::Struct(fields) => words.extend(fields.iter().map(|field| field.cast_unsigned())),
                Argument::Faults => words.extend(self.faults.argument(self.device)?),
            }
        }
        let pointers = starts.iter().map(|&start| words[start..].as_ptr().cast_mut().cast());
        // The driver needs no null at the end, but an emulator can count the arguments by it.
        let mut pointers: Vec<*mut c_void> = pointers.chain([ptr::null_mut()]).collect();
        let (blocks, threads, stream) =
            (launch.blocks as u32, launch.kernel.source.threads() as u32, self.stream.0);
        // SAFETY: there is an argument for each of the kernel's parameters, and the driver copies them at once.
        check(unsafe {
            sys::cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                ptr::null_mut(),
            )
        })?;
        // All threads share the array lane, so a fault that waited there might reach another caller.
        if launch.can_fault() && self.is_array_lane() { self.finish() } else { Ok(()) }
    }
}
