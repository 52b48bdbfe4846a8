//! The loops around element-wise kernels: threads, broadcasting and the conversion of dtypes.

use std::array;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::strided::Strided;
use super::tasks::in_chunks;
use crate::cpu::{Cpu, vectorize};
use crate::tensor::{DType, Element, View, ViewMut, cast_bytes};

/// The elements that are gathered or converted at a time. They stay in the first-level cache.
pub(crate) const PIECE: usize = 1024;
/// A run of an operand that is this long is read where it lies.
const LONG_RUN: usize = 384;

/// The cost of an element whose loop compiles to vector instructions.
pub(crate) const CHEAP: usize = 1;
/// The cost of an element that takes a call to the maths library.
pub(crate) const COSTLY: usize = 16;

pub(crate) type Piece<T> = SmallVec<[T; PIECE]>;

/// Fills a slice from operands that are each as long as it or, if there are several, perhaps one value.
type Kernel<'a, T, const N: usize> = &'a (dyn Fn(&Cpu, [&[T]; N], &mut [T]) + Sync);

/// Runs loops over `T`. Only those over float32 are worth compiling for every instruction set.
#[inline(always)]
pub(crate) fn tuned<T: Element, R>(cpu: &Cpu, loops: impl FnOnce() -> R) -> R {
    if const { matches!(T::DTYPE, DType::F32) } { vectorize(cpu, loops) } else { loops() }
}

/// Sets each element of `output` to a function of the same element of `input`.
#[inline(always)]
pub(crate) fn each<T: Element>(cpu: &Cpu, input: &[T], output: &mut [T], function: impl Fn(T) -> T) {
    tuned::<T, _>(
        cpu,
        #[inline(always)]
        move || {
            for (slot, &value) in output.iter_mut().zip(input) {
                *slot = function(value);
            }
        },
    );
}

/// Computes `output` as `T` from `inputs`, which are broadcast to its shape.
pub(crate) fn map<T: Element, const N: usize>(
    cpu: &Cpu,
    inputs: [View<'_>; N],
    output: &mut ViewMut<'_>,
    cost: usize,
    kernel: Kernel<'_, T, N>,
) {
    let (count, serial) = (output.count(), cpu.serial());
    let is_ready = |input: &View<'_>| input.dtype == T::DTYPE && [1, count].contains(&input.count());
    if output.dtype == T::DTYPE && inputs.iter().all(is_ready) {
        let inputs = inputs.map(|input| input.values::<T>());
        return in_chunks(cpu, output.values(), 1, cost, &|first, chunk| {
            let part = |index: usize| match inputs[index] {
                one @ [_] => one,
                all => &all[first..][..chunk.len()],
            };
            kernel(&serial, array::from_fn(part), chunk);
        });
    }
    let layouts = inputs.map(|input| Strided::broadcast(input.shape, output.shape));
    let (dtype, size) = (output.dtype, output.dtype.size());
    in_chunks(cpu, output.bytes, size, cost, &|mut first, mut chunk| {
        let mut buffers: [Buffers<T>; N] = array::from_fn(|_| Buffers::default());
        let mut results = Piece::<T>::new();
        while !chunk.is_empty() {
            let long_runs =
                layouts.iter().map(|layout| layout.columns().extent).filter(|&run| run >= LONG_RUN);
            let len = long_runs.map(|run| run - first % run).fold(PIECE.min(chunk.len() / size), usize::min);
            let mut sources = inputs.iter().zip(&layouts);
            let operands = buffers.each_mut().map(|buffers| {
                let (input, layout) = sources.next().expect("one for each buffer");
                buffers.read(input, layout, first, len)
            });
            let (piece, rest) = chunk.split_at_mut(len * size);
            if dtype == T::DTYPE {
                kernel(&serial, operands, cast_slice_mut(piece));
            } else {
                let results = grown(&mut results, len);
                kernel(&serial, operands, results);
                cast_bytes(cast_slice(results), T::DTYPE, piece, dtype);
            }
            (first, chunk) = (first + len, rest);
        }
    });
}

/// Room for a piece of one operand.
#[derive(Default)]
struct Buffers<T> {
    gathered: Piece<u64>,
    converted: Piece<T>,
}

impl<T: Element> Buffers<T> {
    /// The `len` elements of a broadcast input from `first` on, or just one if they are all the same.
    fn read<'a>(&'a mut self, input: &View<'a>, layout: &Strided, first: usize, len: usize) -> &'a [T] {
        let (columns, size) = (layout.columns(), input.dtype.size());
        let stored = if first % columns.extent + len <= columns.extent {
            &input.bytes[layout.locate(first) * size..][..if columns.stride == 0 { size } else { len * size }]
        } else {
            let bytes =
                &mut cast_slice_mut(grown(&mut self.gathered, (len * size).div_ceil(8)))[..len * size];
            with_bits!(input.dtype, B => layout.gather::<B>(input.values(), first, cast_slice_mut(bytes)));
            &*bytes
        };
        if input.dtype == T::DTYPE {
            return cast_slice(stored);
        }
        let converted = grown(&mut self.converted, stored.len() / size);
        cast_bytes(stored, input.dtype, cast_slice_mut(converted), T::DTYPE);
        converted
    }
}

/// The first `len` values of `piece`, whatever they are.
pub(crate) fn grown<T: Clone + Default>(piece: &mut Piece<T>, len: usize) -> &mut [T] {
    if piece.len() < len {
        piece.resize(len, T::default());
    }
    &mut piece[..len]
}
