//! One call of one of our kernels.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys;

use super::device::check;
use super::{Addresses, Formula, Kernel, Lane, Real, Slot, Source, THREADS};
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
            }
        }
        let pointers = starts.iter().map(|&start| words[start..].as_ptr().cast_mut().cast());
        // The driver needs no null at the end, but an emulator can count the arguments by it.
        let mut pointers: Vec<*mut c_void> = pointers.chain([ptr::null_mut()]).collect();
        let (blocks, threads, stream) = (launch.blocks as u32, THREADS as u32, self.stream.0);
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
        })
    }
}
