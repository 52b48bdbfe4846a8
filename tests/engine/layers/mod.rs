//! Network layers and detector tails on seeded random problems, against plain references.

mod attention;
mod convolution;
mod default_states;
mod hostile;
mod layouts;
mod pooling;
mod recurrent;
mod suppression;

use std::ops::RangeInclusive;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::cpu::{Cpu, Isa};
use remx::graph::Call;
use remx::mxnet::invoke;
use remx::ops::{Arrays, Context, Op};
use remx::tensor::{Array, DType, ShapeMode, Tensor};

use crate::support::{is_close, values};

/// A plain array for the references.
#[derive(Clone, Debug)]
struct Grid {
    shape: Vec<usize>,
    values: Vec<f64>,
}

/// Every index into `shape`, in row-major order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let shape = shape.to_vec();
    (0..shape.iter().product()).map(move |flat: usize| {
        (0..shape.len())
            .map(|axis| flat / shape[axis + 1..].iter().product::<usize>() % shape[axis])
            .collect()
    })
}

impl Grid {
    fn from_fn(shape: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        Self { shape: shape.to_vec(), values: indices(shape).map(|index| value(&index)).collect() }
    }

    fn position(&self, index: &[usize]) -> usize {
        index.iter().zip(&self.shape).fold(0, |flat, (at, extent)| flat * extent + at)
    }

    fn at(&self, index: &[usize]) -> f64 {
        self.values[self.position(index)]
    }

    fn channels_last(&self) -> Self {
        let mut shape = self.shape.clone();
        shape[1..].rotate_left(1);
        Self::from_fn(&shape, |index| {
            let mut index = index.to_vec();
            index[1..].rotate_right(1);
            self.at(&index)
        })
    }
}

/// One random problem. Its seed also picks the instruction set, the threads and the dtype.
struct Trial {
    generator: Pcg64,
    cpu: Cpu,
    dtype: DType,
}

fn trials(count: u64) -> impl Iterator<Item = Trial> {
    (0..count).map(|seed| {
        let (mut generator, isas) = (Pcg64::seed_from_u64(seed), Vec::from_iter(Isa::available()));
        let cpu =
            Cpu::new(isas[generator.random_range(0..isas.len())], generator.random_range(1..=3)).unwrap();
        Trial { generator, cpu, dtype: if seed % 3 == 0 { DType::F64 } else { DType::F32 } }
    })
}

impl Trial {
    fn number(&mut self, range: RangeInclusive<usize>) -> usize {
        self.generator.random_range(range)
    }

    fn numbers(&mut self, count: usize, range: RangeInclusive<usize>) -> Vec<usize> {
        (0..count).map(|_| self.number(range.clone())).collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.number(0..=choices.len() - 1)]
    }

    fn flip(&mut self) -> bool {
        self.pick(&[false, true])
    }

    /// Values from -1 to 1 that every float dtype holds exactly.
    fn grid(&mut self, shape: &[usize]) -> Grid {
        let values = (0..shape.iter().product()).map(|_| self.number(0..=128) as f64 / 64.0 - 1.0).collect();
        Grid { shape: shape.to_vec(), values }
    }

    fn call(
        &self,
        inputs: &[&Grid],
        call: impl Fn(&[&Array], &Context<'_>) -> remx::Result<Arrays>,
    ) -> remx::Result<Vec<Grid>> {
        let array = |grid: &&Grid| {
            Tensor::from_slice(&grid.shape, &grid.values).unwrap().cast(self.dtype).unwrap().into()
        };
        let inputs: Vec<Array> = inputs.iter().map(array).collect();
        let outputs = call(&Vec::from_iter(&inputs), &Context { cpu: &self.cpu, mode: ShapeMode::NumPy })?;
        let grid = |output: &Array| Grid {
            shape: output.spec().shape().to_vec(),
            values: values(&output.to_dense().unwrap()),
        };
        Ok(outputs.iter().map(grid).collect())
    }

    /// `attrs` is written as `key=value`, separated by spaces.
    fn try_run(&self, name: &str, attrs: &str, inputs: &[&Grid]) -> remx::Result<Vec<Grid>> {
        self.call(inputs, |inputs, context| invoke(name, &settings(attrs), inputs, context))
    }

    fn run_core(&self, operator: &Op, inputs: &[&Grid]) -> Grid {
        self.call(inputs, |inputs, context| {
            Call { name: "", device: None, context }.run(operator, inputs, &[])
        })
        .unwrap()
        .remove(0)
    }

    #[track_caller]
    fn check(&self, name: &str, attrs: &str, inputs: &[&Grid], wanted: &[&Grid]) {
        let shapes: Vec<_> = inputs.iter().map(|input| &input.shape).collect();
        let call = format!("{name} {attrs} on {shapes:?} {}, {:?}", self.dtype, self.cpu.isa());
        let outputs = self.try_run(name, attrs, inputs).unwrap_or_else(|error| panic!("{call}: {error}"));
        assert_eq!(outputs.len(), wanted.len(), "{call}");
        outputs.iter().zip(wanted).for_each(|(got, want)| self.assert_close(&call, got, want));
    }

    #[track_caller]
    fn assert_close(&self, call: &str, got: &Grid, want: &Grid) {
        assert_eq!(got.shape, want.shape, "{call}");
        let scale = want.values.iter().fold(1.0, |largest: f64, value| largest.max(value.abs()));
        let tolerance = scale * if self.dtype == DType::F64 { 1e-12 } else { 1e-5 };
        for (at, (&got, &want)) in got.values.iter().zip(&want.values).enumerate() {
            assert!(is_close(got, want, 0.0, tolerance), "{call}: element {at} is {got}, want {want}");
        }
    }
}

fn settings(attrs: &str) -> Vec<(&str, &str)> {
    attrs.split_whitespace().map(|attr| attr.split_once('=').unwrap()).collect()
}

/// A random sliding window.
struct Window {
    kernel: Vec<usize>,
    stride: Vec<usize>,
    dilate: Vec<usize>,
    pad: Vec<usize>,
}

impl Window {
    fn new(trial: &mut Trial, rank: usize, most_dilation: usize) -> Self {
        let [kernel, stride, dilate, pad] =
            [1..=3, 1..=3, 1..=most_dilation, 0..=2].map(|range| trial.numbers(rank, range));
        Self { kernel, stride, dilate, pad }
    }

    fn reach(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilate[axis] + 1
    }

    /// A size that the window fits into.
    fn size(&self, trial: &mut Trial) -> Vec<usize> {
        (0..self.kernel.len()).map(|axis| self.reach(axis) + trial.number(0..=3)).collect()
    }

    /// The pixel under `tap` when the window is at `position`, unless it is outside.
    fn pixel(&self, position: &[usize], tap: &[usize], size: &[usize]) -> Option<Vec<usize>> {
        let along = |axis: usize| {
            let padded = position[axis] * self.stride[axis] + tap[axis] * self.dilate[axis];
            padded.checked_sub(self.pad[axis]).filter(|&at| at < size[axis])
        };
        (0..size.len()).map(along).collect()
    }
}
