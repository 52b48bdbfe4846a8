//! Between floats and the integers that stand for them: `float = (integer - zero) * scale`.
//!
//! The inputs are the data, the scales, and perhaps the zero points, of which there are as many as scales.

use std::iter::zip;

use crate::ops::prelude::*;
use crate::tensor::{Values, cast_bytes};

/// Which elements share a scale, unless there is only one for all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// Those at one index along this axis. The scales are a vector.
    Slices(i32),
    /// So many neighbours along the axis. On the other axes the scales have the data's extents.
    Blocks { axis: i32, len: usize },
}

/// Rounds half to even, and saturates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantise {
    pub sharing: Sharing,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dequantise {
    pub sharing: Sharing,
    pub dtype: DType,
}

/// The scale and the uint8 zero point that cover the data and 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FitScale;

impl Sharing {
    fn refine(self, inputs: &mut [PartialShape], outputs: &mut [PartialShape]) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let counts = Vec::from_iter(inputs[1..].iter().filter_map(|shape| shape.extents().and_then(product)));
        ensure!(
            counts.iter().all(|&count| count == counts[0]),
            "there must be as many zero points as scales"
        );
        match inputs[0].complete().zip(inputs[1].complete()) {
            Some((data, scales)) => self.axis(&data, &scales).map(drop),
            None => Ok(()),
        }
    }

    /// The axis along which the scales change, if they do.
    fn axis(self, data: &[usize], scales: &[usize]) -> Result<Option<usize>> {
        if scales.iter().all(|&extent| extent == 1) {
            return Ok(None);
        }
        let (Self::Slices(axis) | Self::Blocks { axis, .. }) = self;
        let (axis, mut needed) = (resolve_axis(axis, data.len())?, Shape::from_slice(data));
        match self {
            Self::Slices(_) => needed = smallvec![data[axis]],
            Self::Blocks { len, .. } => needed[axis] = data[axis].div_ceil(len.max(1)),
        }
        ensure!(
            *scales == *needed,
            "the scales must be one number or {}, not {}",
            show(&needed),
            show(scales)
        );
        Ok(Some(axis))
    }

    fn channels_last(self, rank: usize) -> Option<Self> {
        let Self::Slices(axis) = self else { return None };
        Some(Self::Slices(Twin::axis(axis, rank)? as i32))
    }
}

/// The scales and zero points for the data, which is cut into runs of neighbours.
struct Runs<'a> {
    scales: Values<'a, f32>,
    zeros: Option<Values<'a, f32>>,
    len: usize,
    sharing: Sharing,
    along: Option<Along>,
}

impl<'a> Runs<'a> {
    fn of(sharing: Sharing, inputs: &[View<'a>]) -> Result<Self> {
        let along =
            sharing.axis(inputs[0].shape, inputs[1].shape)?.map(|axis| Along::axis(inputs[0].shape, axis));
        let (scales, zeros) = (inputs[1].to()?, inputs.get(2).map(View::to).transpose()?);
        Ok(Self { scales, zeros, len: along.map_or(TASK_ELEMENTS, |along| along.inner), sharing, along })
    }

    /// Calls `convert(target, source, scale, zero)` on each element of a run.
    #[inline(always)]
    fn each<T, S>(
        &self,
        run: usize,
        elements: impl Iterator<Item = (T, S)>,
        convert: impl Fn(T, S, f32, f32),
    ) {
        let zero = |at: usize| self.zeros.as_ref().map_or(0.0, |zeros| zeros[at]);
        if let (Some(along), Sharing::Blocks { len, .. }) = (self.along, self.sharing) {
            let len = len.max(1);
            let first = (run / along.len * along.len.div_ceil(len) + run % along.len / len) * along.inner;
            for (at, (target, source)) in zip(first.., elements) {
                convert(target, source, self.scales[at], zero(at));
            }
        } else {
            let at = self.along.map_or(0, |along| run % along.len);
            let (scale, zero) = (self.scales[at], zero(at));
            for (target, source) in elements {
                convert(target, source, scale, zero);
            }
        }
    }
}

impl Quantise {
    fn range(&self) -> Result<[f32; 2]> {
        Ok(match self.dtype {
            DType::U8 => [u8::MIN, u8::MAX].map(f32::from),
            DType::I8 => [i8::MIN, i8::MAX].map(f32::from),
            DType::U16 => [u16::MIN, u16::MAX].map(f32::from),
            DType::I16 => [i16::MIN, i16::MAX].map(f32::from),
            other => bail!("the quantised dtype must be an integer of 8 or 16 bits, not {other}"),
        })
    }

    fn store<T: Send>(
        &self,
        cpu: &Cpu,
        inputs: &[View<'_>],
        integers: &mut [T],
        narrow: impl Fn(u32) -> T + Sync,
    ) -> Result<()> {
        // A sum with this is rounded half to even, and its lowest bits hold the integer.
        const BIAS: f32 = (3 << 22) as f32;
        let (data, runs, [low, high]) =
            (inputs[0].to::<f32>()?, Runs::of(self.sharing, inputs)?, self.range()?);
        for_rows(
            cpu,
            integers,
            runs.len,
            0,
            #[inline(always)]
            |run, integers| {
                runs.each(run, zip(integers, &data[run * runs.len..]), |slot, value, scale, zero| {
                    let steps = (low - zero).at_least(value / scale).at_most(high - zero);
                    *slot = narrow((steps + BIAS + zero).to_bits());
                });
            },
        );
        Ok(())
    }
}

impl Operator for Quantise {
    core_operator!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.sharing.refine(inputs, outputs)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        self.range()?;
        common_dtype(&[self.dtype, inputs.get(2).copied().unwrap_or(self.dtype)])
            .map(|dtype| smallvec![dtype])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { sharing: self.sharing.channels_last(rank)?, ..*self }, 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        match self.dtype.size() {
            1 => self.store(context.cpu, inputs, outputs[0].values(), |bits| bits as u8),
            _ => self.store(context.cpu, inputs, outputs[0].values(), |bits| bits as u16),
        }
    }
}

impl Operator for Dequantise {
    core_operator!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.sharing.refine(inputs, outputs)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let stored = common_dtype(&[inputs[0], inputs.get(2).copied().unwrap_or(inputs[0])])?;
        ensure!(!stored.is_float(), "the quantised data must be integers, not {stored}");
        Ok(smallvec![check_float(self.dtype)?])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self { sharing: self.sharing.channels_last(rank)?, ..*self }, 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (View { dtype, bytes, .. }, runs) = (inputs[0], Runs::of(self.sharing, inputs)?);
        outputs[0].write_as::<f32>(|floats| {
            for_rows(
                context.cpu,
                floats,
                runs.len,
                0,
                #[inline(always)]
                |run, floats| {
                    let stored = &bytes[run * runs.len * dtype.size()..][..floats.len() * dtype.size()];
                    cast_bytes(stored, dtype, bytemuck::cast_slice_mut(floats), DType::F32);
                    let elements = floats.iter_mut().map(|slot| (slot, ()));
                    runs.each(run, elements, |slot, (), scale, zero| *slot = (*slot - zero) * scale);
                },
            );
            Ok(())
        })
    }
}

impl Operator for FitScale {
    core_operator!();

    fn output_count(&self) -> usize {
        2
    }

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        outputs.iter_mut().try_for_each(|output| output.require(&[]))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        check_float(inputs[0]).map(|_| smallvec![DType::F32, DType::U8])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        const PIECE: usize = 4096;
        let data = inputs[0].to::<f32>()?;
        let mut ranges = context.cpu.scratch::<[f32; 2]>(data.len().div_ceil(PIECE))?;
        for_rows(
            context.cpu,
            &mut ranges,
            1,
            PIECE,
            #[inline(always)]
            |index, range| {
                let piece = &data[index * PIECE..data.len().min((index + 1) * PIECE)];
                range[0] = [fold(piece, 0.0, |x| x, f32::at_most), fold(piece, 0.0, |x| x, f32::at_least)];
            },
        );
        let widest =
            |[least, most]: [f32; 2], &[low, high]: &[f32; 2]| [least.at_most(low), most.at_least(high)];
        let [least, most] = ranges.iter().fold([0.0; 2], widest);
        let scale = if least == most { 1.0 } else { (most - least) / f32::from(u8::MAX) };
        outputs[0].values()[0] = scale;
        outputs[1].values()[0] = (-least / scale).round_ties_even() as u8;
        Ok(())
    }
}
