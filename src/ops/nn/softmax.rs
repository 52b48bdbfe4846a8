//! Softmax and its logarithm.

use bytemuck::{cast_slice, cast_slice_mut};

use super::normalise::axes_at;
use crate::memory::Reservation;
use crate::ops::prelude::*;

/// Along an inner axis, this many neighbouring distributions are computed together.
const BAND: usize = 1024;
/// With fewer neighbours than this, it is faster to transpose.
const NARROWEST_BAND: usize = 32;
/// Distributions of at most this many values would leave most of a vector idle, so they go in bands too.
const SHORT_ROW: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Softmax {
    pub axis: i32,
    /// Whether a distribution spans all axes from `axis` on.
    pub flattens: bool,
    /// The data is multiplied by this first.
    pub scale: f64,
    pub takes_log: bool,
}

/// Computes one distribution, or its logarithm.
#[inline(always)]
pub(crate) fn distribution<T: Real>(cpu: &Cpu, input: &[T], scale: T, takes_log: bool, output: &mut [T]) {
    // With the sign taken out of the scale, the largest value gives the largest exponent.
    let (sign, scale) = (scale.signum(), scale.abs());
    let peak = fold(input, T::neg_infinity(), |value| sign * value, T::at_least);
    let exponent = |value: T| (sign * value - peak) * scale;
    update(output, input, |_, value| exponent(value));
    T::apply(Function::Exp, cpu, output);
    let total = sum(output, |value| value);
    if takes_log {
        let log_total = total.ln();
        update(output, input, |_, value| exponent(value) - log_total);
    } else {
        output.iter_mut().for_each(|value| *value /= total);
    }
}

/// The softmax of each row of `len` values, with a positive `scale`.
pub(super) fn softmax_of_rows<T: Real>(cpu: &Cpu, rows: &[T], len: usize, scale: T, output: &mut [T]) {
    if len <= SHORT_ROW {
        softmax_of_short_rows(cpu, rows, len, scale, output);
    } else if T::IS_F32 {
        cpu::softmax(cpu, cast_slice(rows), len, scale.cast(), cast_slice_mut(output));
    } else {
        for_rows(cpu, output, len, 0, |index, output| {
            distribution(cpu, row(rows, index, len), scale, false, output)
        });
    }
}

/// The softmax down the columns of `[len, inner]` matrices. A task takes a band of columns.
fn softmax_in_bands<T: Real>(
    cpu: &Cpu,
    input: &[T],
    len: usize,
    inner: usize,
    scale: T,
    output: &mut [T],
) -> Result<()> {
    let bands = inner.div_ceil(BAND);
    let count = output.len() / inner * bands;
    let _counted = Reservation::new(count * size_of::<&[T]>())?;
    let mut pieces: Vec<&mut [T]> = std::iter::repeat_with(Default::default).take(count).collect();
    for (line, values) in output.chunks_mut(inner).enumerate() {
        for (band, piece) in values.chunks_mut(BAND).enumerate() {
            pieces[(line / len * bands + band) * len + line % len] = piece;
        }
    }
    for_rows(
        cpu,
        &mut pieces,
        len,
        len * BAND.min(inner),
        #[inline(always)]
        |index, pieces| {
            let matrix = &input[index / bands * len * inner + index % bands * BAND..];
            for (piece, line) in pieces.iter_mut().zip(matrix.chunks(inner)) {
                piece.copy_from_slice(&line[..piece.len()]);
            }
            softmax_of_columns(cpu, pieces, scale);
        },
    );
    Ok(())
}

fn softmax_of_short_rows<T: Real>(cpu: &Cpu, input: &[T], len: usize, scale: T, output: &mut [T]) {
    const ROWS: usize = BAND / 4;
    for_rows(
        cpu,
        output,
        ROWS * len,
        4 * ROWS * len,
        #[inline(always)]
        |index, output| {
            let (input, rows) = (&input[index * ROWS * len..][..output.len()], output.len() / len);
            let mut band = [[T::zero(); ROWS]; SHORT_ROW];
            let lines = &mut band.each_mut().map(|line| &mut line[..rows])[..len];
            for (class, line) in lines.iter_mut().enumerate() {
                line.iter_mut().zip(input.chunks_exact(len)).for_each(|(slot, values)| *slot = values[class]);
            }
            softmax_of_columns(cpu, lines, scale);
            for (class, line) in lines.iter().enumerate() {
                output
                    .chunks_exact_mut(len)
                    .zip(line.iter())
                    .for_each(|(slots, &value)| slots[class] = value);
            }
        },
    );
}

/// Works in place, on lines of at most `BAND` values.
#[inline(always)]
fn softmax_of_columns<T: Real>(cpu: &Cpu, lines: &mut [&mut [T]], scale: T) {
    let (mut peaks, mut totals) = ([T::neg_infinity(); BAND], [T::zero(); BAND]);
    let totals = &mut totals[..lines[0].len()];
    for line in lines.iter() {
        update(&mut peaks, line, T::at_least);
    }
    for line in lines.iter_mut() {
        update(line, &peaks, |value, peak| (value - peak) * scale);
        T::apply(Function::Exp, cpu, line);
        update(totals, line, |total, value| total + value);
    }
    totals.iter_mut().for_each(|total| *total = total.recip());
    for line in lines {
        update(line, totals, |value, share| value * share);
    }
}

impl Softmax {
    /// The plain softmax along one axis.
    pub fn along(axis: i32) -> Self {
        Self { axis, flattens: false, scale: 1.0, takes_log: false }
    }

    /// The elements before, in and after a distribution. A scalar counts as having one axis.
    pub(super) fn lines(&self, shape: &[usize]) -> Result<[usize; 3]> {
        let shape = if shape.is_empty() { &[1] } else { shape };
        Ok(split(shape, axes_at(self.axis, self.flattens, shape.len())?))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([_, len, inner], scale) = (self.lines(inputs[0].shape)?, T::of(self.scale));
        let is_plain = !self.takes_log && scale.is_normal() && scale > T::zero();
        if is_plain && inner >= NARROWEST_BAND {
            return softmax_in_bands(cpu, inputs[0].values, len, inner, scale, outputs[0].values);
        }
        let rows = transposed(cpu, inputs[0].values, len, inner)?;
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            if is_plain {
                softmax_of_rows(cpu, &rows, len, scale, output);
            } else {
                for_rows(
                    cpu,
                    output,
                    len,
                    0,
                    #[inline(always)]
                    |index, output| distribution(cpu, row(&rows, index, len), scale, self.takes_log, output),
                );
            }
            Ok(())
        })
    }
}

impl Operator for Softmax {
    core_operator!();
    differentiable!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        inputs[0].rank().map_or(Ok(()), |rank| axes_at(self.axis, self.flattens, rank.max(1)).map(drop))
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        let axis = Twin::axis(self.axis, rank).filter(|_| !self.flattens)?;
        Twin::of(Self { axis: axis as i32, ..*self }, 1)
    }
}

impl GpuKernel for Softmax {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let real = outputs[0].real()?;
        let arguments =
            arguments![real.argument(self.scale.signum()), real.argument(self.scale.abs()), self.takes_log];
        work.each_line(c"softmax", [outputs[0], inputs[0]], self.lines(inputs[0].shape).ok()?, arguments)
    }
}
