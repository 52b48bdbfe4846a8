//! Loops over pixels whose channels come last, with a parameter or a sum for each channel.

use crate::memory::Block;
use crate::ops::prelude::*;

/// A line has at least this many values.
const SHORTEST_LINE: usize = 512;
/// Sums go on in float64 after this many lines.
const LINES_PER_TASK: usize = 32;

/// Takes several pixels as one line, so that vectors are full however few the channels are.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    channels: usize,
    pub len: usize,
}

impl Lines {
    pub fn new(channels: usize) -> Self {
        let pixels = SHORTEST_LINE.div_ceil(channels.max(1));
        Self { channels, len: channels * if pixels > 4 { pixels.next_multiple_of(8) } else { pixels } }
    }

    /// A line that holds `parameter(channel)` in each pixel.
    pub fn repeat<T: Real>(&self, cpu: &Cpu, parameter: impl Fn(usize) -> T) -> Result<Block<T>> {
        let mut line = cpu.scratch(self.len)?;
        let (first, later) = line.split_at_mut(self.channels);
        first.iter_mut().enumerate().for_each(|(channel, slot)| *slot = parameter(channel));
        later.chunks_exact_mut(self.channels).for_each(|pixel| pixel.copy_from_slice(first));
        Ok(line)
    }

    /// Two sums for each channel of `count` values, as `[sum][channel]`. `add(start, first, second)` adds the terms of
    /// the line at `start`, which is as long as those slices. The result is the same on any number of threads.
    pub fn sums<T: Real>(
        &self,
        cpu: &Cpu,
        count: usize,
        add: impl Fn(usize, &mut [T], &mut [T]) + Sync,
    ) -> Result<Block<f64>> {
        let Self { channels, len } = *self;
        let task_len = LINES_PER_TASK * len;
        let mut shares = cpu.scratch::<f64>(count.div_ceil(task_len) * 2 * channels)?;
        try_for_rows(
            cpu,
            &mut shares,
            2 * channels,
            2 * task_len,
            #[inline(always)]
            |task, share| {
                let mut totals = cpu.scratch::<T>(2 * len)?;
                totals.fill(T::zero());
                let (first, second) = totals.split_at_mut(len);
                for start in (task * task_len..count.min((task + 1) * task_len)).step_by(len) {
                    let len = len.min(count - start);
                    add(start, &mut first[..len], &mut second[..len]);
                }
                share.fill(0.0);
                for (share, totals) in share.chunks_exact_mut(channels).zip(totals.chunks_exact(len)) {
                    for pixel in totals.chunks_exact(channels) {
                        share.iter_mut().zip(pixel).for_each(|(sum, &term)| *sum += Element::to_f64(term));
                    }
                }
                Ok(())
            },
        )?;
        let mut sums = cpu.scratch::<f64>(2 * channels)?;
        sums.fill(0.0);
        shares.chunks_exact(2 * channels).for_each(|share| update(&mut sums, share, |sum, term| sum + term));
        Ok(sums)
    }
}

/// Rounds `values` into `output`.
pub(super) fn store<T: Real>(values: &[f64], output: &mut Output<T>) {
    output.values.iter_mut().zip(values).for_each(|(slot, &value)| *slot = T::of(value));
}

/// The extent of `axis`, and the elements after it.
pub(super) fn channels_at(shape: &[usize], axis: i32) -> Result<[usize; 2]> {
    let axis = resolve_axis(axis, shape.len())?;
    let [_, channels, inner] = split(shape, axis..axis + 1);
    Ok([channels, inner])
}

/// The shape of one value for each channel. It keeps the other axes, so that it can follow the data's layout.
pub(super) fn per_channel(shape: &[usize], axis: i32) -> Result<Shape> {
    let axis = resolve_axis(axis, shape.len())?;
    Ok(shape.iter().enumerate().map(|(at, &extent)| if at == axis { extent } else { 1 }).collect())
}

/// The gradient of a bias: the sum over all axes but one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BiasGradient {
    pub axis: i32,
}

impl BiasGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [channels, inner] = channels_at(inputs[0].shape, self.axis)?;
        let gradient = transposed(cpu, inputs[0].values, channels, inner)?;
        let sums = Lines::new(channels).sums(
            cpu,
            gradient.len(),
            #[inline(always)]
            |start, sums: &mut [T], _| update(sums, &gradient[start..], |sum, term| sum + term),
        )?;
        store(&sums, &mut outputs[0]);
        Ok(())
    }
}

impl Operator for BiasGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![per_channel(inputs[0], self.axis)?])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { axis: Twin::axis(self.axis, rank)? as i32 }, 1)
    }
}
