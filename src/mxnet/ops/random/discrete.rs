//! Random integers, choices and orders.

use rand::RngExt;
use smallvec::smallvec;

use super::stated_shape;
use crate::Result;
use crate::memory::Block;
use crate::mxnet::{Dims, Registry};
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, Shape, ShapeMode, View, ViewMut, show};

attributes! {
    struct Integers {
        low: i64,
        high: i64,
        shape: Option<Dims> = "None",
        ctx: String = "",
        dtype: Option<DType> = "None",
    }
    struct Multinomial { shape: Dims<usize> = "()", get_prob: bool = "false", dtype: DType = "int32" }
    struct UniqueZipfian { range_max: usize, shape: Option<Dims> = "None" }
}

struct Shuffle;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_random_randint", "Draws integers uniformly from [low, high).")
        .aliases(&["random_randint"])
        .inputs(&[])
        .plain::<Integers>();
    registry
        .declare("_sample_multinomial", "Draws classes by the probabilities along the last axis.")
        .aliases(&["sample_multinomial"])
        .plain::<Multinomial>();
    registry
        .declare(
            "_sample_unique_zipfian",
            "Draws rows of distinct, log-uniform classes, and counts the tries.",
        )
        .inputs(&[])
        .plain::<UniqueZipfian>();
    registry
        .declare("_shuffle", "Permutes the first axis at random.")
        .aliases(&["shuffle"])
        .build(|()| Ok(Shuffle));
}

impl Operator for Integers {
    fn shapes(&self, _: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        ensure!(self.low < self.high, "low={} is not below high={}", self.low, self.high);
        Ok(smallvec![stated_shape(self.shape.as_ref(), mode)?])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        let (Self { low, high, .. }, dtype) = (self, self.dtype.unwrap_or(DType::I32));
        ensure!(matches!(dtype, DType::I32 | DType::I64), "the dtype is {dtype}, not int32 or int64");
        let fits_int32 = *low >= i32::MIN.into() && *high <= i64::from(i32::MAX) + 1;
        ensure!(dtype == DType::I64 || fits_int32, "low={low} and high={high} need the dtype int64");
        Ok(smallvec![dtype])
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn run(&self, context: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let mut generator = context.generator();
        outputs[0].write_as(|values: &mut [i64]| {
            values.fill_with(|| generator.random_range(self.low..self.high));
            Ok(())
        })
    }
}

/// Writes the running sums of `probabilities` and gives their total, which need not be 1.
fn accumulate(probabilities: &[f64], sums: &mut [f64]) -> Result<f64> {
    let mut total = 0.0;
    for (sum, &probability) in sums.iter_mut().zip(probabilities) {
        ensure!(probability >= 0.0, "a probability is {probability}");
        total += probability;
        *sum = total;
    }
    ensure!(total.is_normal(), "the probabilities sum to {total}");
    Ok(total)
}

impl Operator for Multinomial {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let Some((&classes, batch)) = inputs[0].split_last() else { bail!("the probabilities are a scalar") };
        let exact_bits = match self.dtype {
            DType::Bool => 1,
            DType::I8 => 7,
            DType::U8 | DType::BF16 => 8,
            DType::F16 => 11,
            DType::I16 => 15,
            DType::U16 => 16,
            DType::F32 => 24,
            _ => 31,
        };
        ensure!((1..=1 << exact_bits).contains(&classes), "{} cannot number {classes} classes", self.dtype);
        let shape: Shape = batch.iter().chain(self.shape.iter()).copied().collect();
        Ok(smallvec![shape; self.output_count()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok([self.dtype, inputs[0]].into_iter().take(self.output_count()).collect())
    }

    fn output_count(&self) -> usize {
        1 + usize::from(self.get_prob)
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (probabilities, classes) = (inputs[0].to::<f64>()?, inputs[0].shape[inputs[0].shape.len() - 1]);
        let (draws_per_row, mut generator) = (self.shape.iter().product(), context.generator());
        let mut choices = Block::<i64>::for_overwrite(outputs[0].count())?;
        let mut sums = Block::for_overwrite(classes)?;
        for (choices, row) in choices.chunks_exact_mut(draws_per_row).zip(probabilities.chunks_exact(classes))
        {
            let total = accumulate(row, &mut sums)?;
            choices.fill_with(|| {
                let point = total * generator.random::<f64>();
                sums[..classes - 1].partition_point(|&sum| sum <= point) as i64
            });
        }
        outputs[0].copy_from(View::of(&[], &choices));
        let Some(log_probabilities) = outputs.get_mut(1) else { return Ok(()) };
        log_probabilities.write_as(|results: &mut [f64]| {
            for (index, (result, &choice)) in results.iter_mut().zip(choices.iter()).enumerate() {
                *result = probabilities[index / draws_per_row * classes + choice as usize].ln();
            }
            Ok(())
        })
    }
}

impl Operator for UniqueZipfian {
    fn shapes(&self, _: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        let shape = stated_shape(self.shape.as_ref(), mode)?;
        let [rows, count] = *shape else { bail!("shape is {}, not (rows,samples)", show(&shape)) };
        ensure!(count <= self.range_max, "range_max={} has no {count} distinct classes", self.range_max);
        Ok(smallvec![shape, smallvec![rows]])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64; 2])
    }

    fn output_count(&self) -> usize {
        2
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn run(&self, context: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (samples, tries) = outputs.split_at_mut(1);
        let (count, samples) = (samples[0].shape[1], samples[0].values::<i64>());
        let (log_range, mut generator) = ((self.range_max as f64).ln(), context.generator());
        let mut taken_bits = Block::<u8>::zeroed(self.range_max.div_ceil(8))?;
        for (index, tries) in tries[0].values::<i64>().iter_mut().enumerate() {
            let (row, mut found) = (&mut samples[index * count..][..count], 0);
            *tries = 0;
            while found < count {
                let class = (generator.random::<f64>() * log_range).exp().round() as usize - 1;
                let (byte, bit) = (&mut taken_bits[class / 8], 1 << (class % 8));
                row[found] = class as i64;
                found += usize::from(*byte & bit == 0);
                *byte |= bit;
                *tries += 1;
            }
            row.iter().for_each(|&class| taken_bits[class as usize / 8] = 0);
        }
        Ok(())
    }
}

impl Operator for Shuffle {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        ensure!(!inputs[0].is_empty(), "a scalar has no axis to shuffle");
        Ok(smallvec![inputs[0].into()])
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (input, shuffled, mut generator) = (inputs[0], &mut *outputs[0].bytes, context.generator());
        let row_bytes = input.bytes.len() / input.shape[0];
        // Fisher and Yates, inside out: each row takes a random place, and what was there moves to the end.
        for (index, row) in input.bytes.chunks_exact(row_bytes).enumerate() {
            let place = generator.random_range(0..=index) * row_bytes;
            shuffled.copy_within(place..place + row_bytes, index * row_bytes);
            shuffled[place..][..row_bytes].copy_from_slice(row);
        }
        Ok(())
    }
}
