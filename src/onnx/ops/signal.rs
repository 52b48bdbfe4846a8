//! Fourier transforms, and the windows and filter banks that go with them.

use std::f64::consts::TAU;
use std::iter::zip;

use num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};

use super::prelude::*;
use crate::memory::{Block, Reservation};
use crate::ops::tensor::Arithmetic;

pub(super) const OPERATORS: &[Declaration] = &[
    op("BlackmanWindow", 17.., 1..=1, |node| window(node, [0.42, 0.5, 0.08])),
    op("DFT", 17.., 1..=2, transform),
    op("DFT", 20.., 1..=3, transform),
    op("HammingWindow", 17.., 1..=1, |node| window(node, [25.0 / 46.0, 21.0 / 46.0, 0.0])),
    op("HannWindow", 17.., 1..=1, |node| window(node, [0.5, 0.5, 0.0])),
    op("MelWeightMatrix", 17.., 5..=5, mel_weights),
    op("STFT", 17.., 2..=4, short_time_transform),
];

/// An input that is one count.
fn count(b: &dyn Builder, x: &Inputs, index: usize) -> Result<Option<usize>> {
    let count = |number: f64| {
        usize::try_from(number as i64).map_err(|_| failure!("input {index} is negative: {number}"))
    };
    x.number(b, index)?.map(count).transpose()
}

/// A sum of cosines with alternating signs.
fn window(node: &mut Node<'_>, weights: [f64; 3]) -> Result<Lowering> {
    let (dtype, is_periodic) = (node.or("output_datatype", DType::F32)?, node.or("periodic", true)?);
    node.lower(move |b, x| {
        let len = count(b, x, 0)?.unwrap_or_default();
        let step = TAU / (len as f64 - f64::from(!is_periodic));
        let height = |angle: f64| weights[0] - weights[1] * angle.cos() + weights[2] * (2.0 * angle).cos();
        let heights = Block::collect((0..len).map(|index| height(index as f64 * step)))?;
        Ok(b.constant(Tensor::from_block(&[len], heights)?.cast(dtype)?))
    })
}

/// Triangles whose corners are evenly spaced on the mel scale, and rounded down to whole bins.
fn mel_weights(node: &mut Node<'_>) -> Result<Lowering> {
    let dtype = node.or("output_datatype", DType::F32)?;
    node.lower(move |b, x| {
        let (filters, len) = (count(b, x, 0)?.unwrap_or_default(), count(b, x, 1)?.unwrap_or_default());
        let number = |index| x.number(b, index).map(Option::unwrap_or_default);
        let mel = |hertz: f64| 2595.0 * (1.0 + hertz / 700.0).log10();
        let (rate, low, high, bins) = (number(2)?, mel(number(3)?), mel(number(4)?), len / 2 + 1);
        let corner = |index: usize| {
            let hertz = 700.0
                * (10_f64.powf((low + index as f64 * (high - low) / (filters + 2) as f64) / 2595.0) - 1.0);
            let bin = ((len + 1) as f64 * hertz / rate).floor();
            ensure!(
                low <= high && (0.0..bins as f64).contains(&bin),
                "the edges must rise, from 0 to half the sample rate"
            );
            Ok(bin as usize)
        };
        let mut weights = Block::<f64>::zeroed(element_count(&[bins, filters])?)?;
        for filter in 0..filters {
            let (left, centre, right) = (corner(filter)?, corner(filter + 1)?, corner(filter + 2)?);
            for bin in left..right.max(centre + 1) {
                let foot = if bin < centre { left } else { right };
                weights[bin * filters + filter] = if bin == centre {
                    1.0
                } else {
                    bin.abs_diff(foot) as f64 / centre.abs_diff(foot) as f64
                };
            }
        }
        Ok(b.constant(Tensor::from_block(&[bins, filters], weights)?.cast(dtype)?))
    })
}

fn transform(node: &mut Node<'_>) -> Result<Lowering> {
    let (is_inverse, is_one_sided) = (node.or("inverse", false)?, node.or("onesided", false)?);
    let default_axis: i64 = if node.opset() < 20 { node.or("axis", 1)? } else { -2 };
    node.lower(move |b, x| {
        let shape = b.shape(x[0])?;
        let axis = resolve_axis(x.number(b, 2)?.map_or(default_axis, |axis| axis as i64), shape.len())?;
        let whole = if is_inverse && is_one_sided { 2 * shape[axis].saturating_sub(1) } else { shape[axis] };
        let len = count(b, x, 1)?.unwrap_or(whole);
        ensure!(
            axis + 1 < shape.len(),
            "the last axis holds the real and imaginary parts, and cannot be transformed"
        );
        let mut order = Shape::from_iter(0..shape.len());
        order.swap(axis, shape.len() - 2);
        let signals = b.transpose(x[0], &order)?;
        let spectra = b.emit(Fourier { len, is_inverse, is_one_sided }, &[signals])?;
        b.transpose(spectra, &order)
    })
}

fn short_time_transform(node: &mut Node<'_>) -> Result<Lowering> {
    let is_one_sided = node.or("onesided", true)?;
    node.lower(move |b, x| {
        let mut shape = b.shape(x[0])?;
        // PyTorch exports real signals without the axis of parts.
        shape.extend((shape.len() == 2).then_some(1));
        let [_, samples, _] = exactly("the signal's shape", &shape)?;
        let window_len =
            x.get(2).map(|window| b.shape(window)).transpose()?.map(|shape| shape.iter().product());
        let (step, len) =
            (count(b, x, 1)?.unwrap_or_default(), count(b, x, 3)?.or(window_len).unwrap_or(samples));
        let signal = b.reshape(x[0], &shape)?;
        let mut frames = b.emit(Frames { step, len }, &[signal])?;
        if let Some(window) = x.get(2) {
            let column = b.reshape(window, &[len, 1])?;
            frames = b.binary(Arithmetic::Multiply, frames, column)?;
        }
        b.emit(Fourier { len, is_inverse: false, is_one_sided }, &[frames])
    })
}

/// From `[batch, samples, parts]` to `[batch, frames, len, parts]`.
struct Frames {
    step: usize,
    len: usize,
}

impl Operator for Frames {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let [batch, samples, parts] = dims(inputs[0]);
        check_positive("frame_step", self.step)?;
        ensure!(
            self.len <= samples,
            "a frame of {} samples is longer than the signal of {samples}",
            self.len
        );
        Ok(smallvec![smallvec![batch, (samples - self.len) / self.step + 1, self.len, parts]])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let ([_, samples, parts], frames) = (dims(inputs[0].shape), outputs[0].shape[1]);
        let sample_bytes = parts * inputs[0].dtype.size();
        for_rows(context.cpu, outputs[0].bytes, self.len * sample_bytes, 0, |index, frame| {
            let first = index / frames * samples + index % frames * self.step;
            frame.copy_from_slice(&inputs[0].bytes[first * sample_bytes..][..frame.len()]);
        });
        Ok(())
    }
}

/// Transforms `[.., samples, parts]`, cut or padded with zeros to `len` samples. It computes in float64.
struct Fourier {
    len: usize,
    is_inverse: bool,
    /// The signal is real, and the spectrum lacks the half that mirrors the other.
    is_one_sided: bool,
}

impl Operator for Fourier {
    of_one_float_dtype!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let [batch @ .., _, parts @ (1 | 2)] = inputs[0] else {
            bail!("the last axis must hold a real part, or a real and an imaginary one")
        };
        check_positive("the transform's length", self.len)?;
        ensure!(
            !self.is_one_sided || self.is_inverse || *parts == 1,
            "a one-sided transform needs a real signal"
        );
        let last = match (self.is_one_sided, self.is_inverse) {
            (true, false) => [self.len / 2 + 1, 2],
            (true, true) => [self.len, 1],
            (false, _) => [self.len, 2],
        };
        Ok(smallvec![batch.iter().copied().chain(last).collect()])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        /// Bounds the planner's tables for each sample, whatever the length's prime factors.
        const TABLE_BYTES: usize = 16 * size_of::<Complex64>();
        let (len, rank, signals) = (self.len, inputs[0].shape.len(), inputs[0].to::<f64>()?);
        let ([samples, parts], [results, result_parts]) =
            (dims(&inputs[0].shape[rank - 2..]), dims(&outputs[0].shape[rank - 2..]));
        let (direction, scale) = if self.is_inverse {
            (FftDirection::Inverse, 1.0 / len as f64)
        } else {
            (FftDirection::Forward, 1.0)
        };
        let _tables = Reservation::new(len.saturating_mul(TABLE_BYTES))?;
        let fft = FftPlannerScalar::new().plan_fft(len, direction);
        outputs[0].write_as::<f64>(|output| {
            try_for_rows(context.cpu, output, results * result_parts, 16 * len, |index, result| {
                let mut buffer = context.cpu.scratch::<Complex64>(len + fft.get_inplace_scratch_len())?;
                let (values, scratch) = buffer.split_at_mut(len);
                values.fill(Complex64::ZERO);
                for (value, sample) in zip(&mut *values, row(&signals, index, samples * parts).chunks(parts))
                {
                    *value = Complex64::new(sample[0], sample.get(1).copied().unwrap_or(0.0));
                }
                if self.is_one_sided && self.is_inverse {
                    (len / 2 + 1..len).for_each(|mirrored| values[mirrored] = values[len - mirrored].conj());
                }
                fft.process_with_scratch(values, scratch);
                for (slots, value) in zip(result.chunks_mut(result_parts), values) {
                    slots.copy_from_slice(&[value.re * scale, value.im * scale][..result_parts]);
                }
                Ok(())
            })
        })
    }
}
