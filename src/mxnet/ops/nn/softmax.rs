//! Softmax and its variants.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::memory::Reservation;
use crate::mxnet::prelude::*;

/// Along an inner axis, this many neighbouring distributions are computed together.
const BAND: usize = 1024;
/// With fewer neighbours than this, it is faster to transpose.
const NARROWEST_BAND: usize = 32;
/// Distributions of at most this many values would leave most of a vector idle, so they go in bands too.
const SHORT_ROW: usize = 12;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("softmax", "Turns the values along an axis into probabilities.")
        .inputs(&["data", "length?"])
        .build(|given| Softmax::new(Flavour::Plain, given));
    registry
        .declare("log_softmax", "The logarithm of softmax.")
        .build(|given| Softmax::new(Flavour::Log, given));
    registry
        .declare("softmin", "The softmax of the negated data.")
        .build(|given| Softmax::new(Flavour::Negated, given));
    registry
        .declare("SoftmaxActivation", "Applies softmax along the last axis, or along the channels.")
        .plain::<SoftmaxActivation>();
}

choices! {
    enum Mode { Channel = "channel", Instance = "instance" }
}

attributes! {
    struct Given {
        axis: i32 = "-1",
        temperature: Option<f64> = "None",
        dtype: Option<DType> = "None",
        use_length: Option<bool> = "false",
    }

    struct SoftmaxActivation { mode: Mode = "instance" }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flavour {
    Plain,
    Log,
    Negated,
}

impl Flavour {
    /// Computes the distributions over `axes` together on a GPU.
    pub fn emit(
        self,
        work: &mut Work,
        data: Operand<'_>,
        axes: Range<usize>,
        scale: f64,
        output: Operand<'_>,
    ) -> Option<()> {
        let sign = if self == Self::Negated { -1.0 } else { 1.0 };
        work.each_line(
            c"softmax",
            [output, data],
            split(data.shape, axes),
            arguments![sign, scale, self == Self::Log],
        )
    }

    /// Computes one distribution. `scale` is the inverse of the temperature.
    #[inline(always)]
    pub fn apply<T: Real>(self, cpu: &Cpu, input: &[T], scale: T, output: &mut [T]) {
        let sign = if self == Self::Negated { -T::one() } else { T::one() };
        let peak = fold(input, T::neg_infinity(), |value| sign * value, T::at_least);
        let exponent = |value: T| (sign * value - peak) * scale;
        update(output, input, |_, value| exponent(value));
        T::apply(Function::Exp, cpu, output);
        let total = sum(output, |value| value);
        if self == Self::Log {
            let log_total = total.ln();
            update(output, input, |_, value| exponent(value) - log_total);
        } else {
            output.iter_mut().for_each(|value| *value /= total);
        }
    }
}

/// The softmax over `axes` together, with a positive `scale`.
pub(super) fn softmax<T: Real>(
    cpu: &Cpu,
    data: Input<T>,
    axes: Range<usize>,
    scale: T,
    output: &mut [T],
) -> Result<()> {
    let [_, len, inner] = split(data.shape, axes);
    if inner >= NARROWEST_BAND {
        return softmax_in_bands(cpu, data.values, len, inner, scale, output);
    }
    let rows = transposed(cpu, data.values, len, inner)?;
    write_transposed(cpu, output, len, inner, |output| {
        if len <= SHORT_ROW {
            softmax_of_short_rows(cpu, &rows, len, scale, output);
        } else if T::IS_F32 {
            cpu::softmax(cpu, cast_slice(&rows), len, scale.cast(), cast_slice_mut(output));
        } else {
            for_rows(cpu, output, len, 0, |index, output| {
                Flavour::Plain.apply(cpu, row(&rows, index, len), scale, output)
            });
        }
        Ok(())
    })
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

struct Softmax {
    flavour: Flavour,
    axis: i32,
    scale: f64,
    dtype: Option<DType>,
    use_length: bool,
}

impl Softmax {
    fn new(flavour: Flavour, given: Given) -> Result<Self> {
        let use_length = given.use_length == Some(true);
        ensure!(
            !use_length || flavour == Flavour::Plain,
            "use_length is true, but only softmax takes lengths"
        );
        let dtype = given.dtype.map(check_float).transpose()?;
        Ok(Self {
            flavour,
            axis: given.axis,
            scale: given.temperature.map_or(1.0, f64::recip),
            dtype,
            use_length,
        })
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (data, rank, scale) = (inputs[0], inputs[0].shape.len(), T::of(self.scale));
        let axis = resolve_axis(self.axis, rank.max(1))?;
        let axes = axis..rank.min(axis + 1);
        if self.flavour == Flavour::Plain && !self.use_length && scale.is_normal() && scale > T::zero() {
            return softmax(cpu, data, axes, scale, outputs[0].values);
        }
        let [_, len, inner] = split(data.shape, axes);
        let rows = transposed(cpu, data.values, len, inner)?;
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            try_for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let valid = inputs
                        .get(1)
                        .map_or(Ok(len), |lengths| lengths.values[index].index_below(len + 1, "a length"))?;
                    self.flavour.apply(cpu, &row(&rows, index, len)[..valid], scale, &mut output[..valid]);
                    output[valid..].fill(T::zero());
                    Ok(())
                },
            )
        })
    }
}

impl Operator for Softmax {
    computed_as_real!();
    on_gpu!(softmax => !softmax.use_length);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(mut extents) = inputs[0].at_least("data", usize::from(self.use_length))? else {
            return Ok(());
        };
        let axis = resolve_axis(self.axis, extents.len().max(1))?;
        let Some(lengths) = inputs.get_mut(1) else { return Ok(()) };
        extents.remove(axis);
        if extents.is_empty() && lengths.rank() != Some(0) {
            extents.push(Some(1));
        }
        lengths.constrain("length", extents)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype.unwrap_or(check_float(inputs[0])?)])
    }

    fn default_input_dtype(&self, index: usize, _: DType) -> DType {
        if index == 0 { DType::F32 } else { DType::I32 }
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        self.use_length.then_some(&["data", "length"])
    }
}

impl GpuKernel for Softmax {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let axis = resolve_axis(self.axis, inputs[0].shape.len()).ok()?;
        self.flavour.emit(work, inputs[0], axis..axis + 1, self.scale, outputs[0])
    }
}

impl SoftmaxActivation {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let axis = if self.mode == Mode::Channel { 1 } else { inputs[0].shape.len() - 1 };
        softmax(cpu, inputs[0], axis..axis + 1, T::one(), outputs[0].values)
    }
}

impl Operator for SoftmaxActivation {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].at_least("data", if self.mode == Mode::Channel { 3 } else { 1 })?;
        keep_shape(inputs, outputs)
    }
}

impl GpuKernel for SoftmaxActivation {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let axis = if self.mode == Mode::Channel { 1 } else { inputs[0].shape.len() - 1 };
        Flavour::Plain.emit(work, inputs[0], axis..axis + 1, 1.0, outputs[0])
    }
}
