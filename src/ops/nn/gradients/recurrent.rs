//! Backpropagation through time, for one direction of one layer.
//!
//! The output is every step's hidden state, so one large product gives the gates again if they were not kept.

use std::hint::select_unpredictable as select;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::cpu::{DenseWeights, Tail, vectorize};
use crate::memory::Block;
use crate::ops::nn::dense::affine;
use crate::ops::nn::{Cell, Recurrent};
use crate::ops::prelude::*;
use crate::ops::tensor::Unary;

/// Fewer rows than this do not repay packing a weight.
const ROWS_WORTH_PACKING: usize = 4;

impl Recurrent {
    /// Whether it is one of the usual cells, which are those that have a gradient.
    pub(in crate::ops::nn) fn is_usual(&self) -> bool {
        let is_gated = self.activations[..2] == [Unary::Sigmoid, Unary::Tanh];
        self.gate_limit.is_none()
            && match self.cell {
                Cell::Plain => matches!(self.activations[0], Unary::Relu | Unary::Tanh),
                Cell::Gru { resets_first } => is_gated && !resets_first,
                Cell::Lstm { has_peepholes, couples_gates, .. } => {
                    is_gated && self.activations[2] == Unary::Tanh && !has_peepholes && !couples_gates
                }
            }
    }
}

impl Differentiable for Recurrent {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let mut inputs = Vec::new();
        for (&gradient, &output) in step.gradients.iter().zip(&step.outputs[..1 + self.cell.states()]) {
            inputs.push(gradient.map_or_else(|| builder.zeros_like(output), Ok)?);
        }
        inputs.push(step.outputs[0]);
        inputs.extend(step.outputs.last().filter(|_| self.keeps_gates));
        inputs.extend(step.inputs);
        let found = builder.emit_all(Arc::new(RecurrentGradient(self.clone())), &inputs)?;
        Ok((0..step.inputs.len()).map(|index| found.get(index).copied()).collect())
    }
}

/// The inputs are the gradients of the layer's output and last states, that output, any gates that it kept, and its
/// inputs. The outputs are the gradients of those inputs, without the lengths.
#[derive(Clone, Debug, PartialEq)]
struct RecurrentGradient(Recurrent);

/// The order of the steps. A row is one sample at one time.
struct Course {
    steps: usize,
    batch: usize,
    lengths: Block<usize>,
    is_reversed: bool,
}

impl Course {
    fn times(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.steps).map(|time| if self.is_reversed { self.steps - 1 - time } else { time })
    }

    fn is_active(&self, index: usize) -> bool {
        index / self.batch < self.lengths[index % self.batch]
    }

    /// The state from which a row starts: that of the row before it in `states`, or its sample's in `first`.
    #[inline(always)]
    fn former<'a, T>(&self, index: usize, states: &'a [T], first: &'a [T]) -> &'a [T] {
        let (time, sample, len) = (index / self.batch, index % self.batch, first.len() / self.batch);
        let before = if self.is_reversed { time + 1 } else { time.wrapping_sub(1) };
        if before < self.lengths[sample] {
            row(states, before * self.batch + sample, len)
        } else {
            row(first, sample, len)
        }
    }
}

#[inline(always)]
fn quarters<T>(values: &mut [T], size: usize) -> [&mut [T]; 4] {
    let (first, rest) = values.split_at_mut(size);
    let (second, rest) = rest.split_at_mut(size);
    let (third, rest) = rest.split_at_mut(size);
    [first, second, third, &mut rest[..size]]
}

/// An LSTM's memory after each step, and the hyperbolic tangent of that.
struct Memories<T> {
    cells: Block<T>,
    squashed: Block<T>,
    /// No gradient passes a memory that is not strictly inside.
    range: [T; 2],
}

impl<T: Real> Memories<T> {
    fn recall(cpu: &Cpu, cell: Cell, course: &Course, gates: &[T], first: &[T]) -> Result<Self> {
        let size = first.len() / course.batch;
        let (range, clips_nan) = match cell {
            Cell::Lstm { memory_range: Some(range), clips_nan, .. } => (range.map(T::of), clips_nan),
            _ => ([T::neg_infinity(), T::infinity()], false),
        };
        let (mut cells, mut latest) = (cpu.scratch(gates.len() / 4)?, Block::copy_of(first)?);
        vectorize(
            cpu,
            #[inline(always)]
            || {
                for index in course.times().flat_map(|time| time * course.batch..(time + 1) * course.batch) {
                    let memory = row_mut(&mut latest, index % course.batch, size);
                    let (admit, keep, candidate) = (
                        row(gates, 4 * index, size),
                        row(gates, 4 * index + 1, size),
                        row(gates, 4 * index + 2, size),
                    );
                    for at in 0..if course.is_active(index) { size } else { 0 } {
                        let cell = keep[at] * memory[at] + admit[at] * candidate[at];
                        memory[at] = select(clips_nan & cell.is_nan(), range[0], cell)
                            .at_least(range[0])
                            .at_most(range[1]);
                    }
                    row_mut(&mut cells, index, size).copy_from_slice(memory);
                }
            },
        );
        let mut squashed = cpu.scratch(cells.len())?;
        squashed.copy_from_slice(&cells);
        T::apply(Function::Tanh, cpu, &mut squashed);
        Ok(Self { cells, squashed, range })
    }

    /// Turns a row's `gates` into their gradients, and takes the gradient of the `memory` one step back.
    #[inline(always)]
    fn step_back(&self, index: usize, former: &[T], hidden: &[T], memory: &mut [T], gates: &mut [T]) {
        let (size, one) = (memory.len(), T::one());
        let (cells, squashed) = (row(&self.cells, index, size), row(&self.squashed, index, size));
        let ([admits, keeps, candidates, emits], former, hidden) =
            (quarters(gates, size), &former[..size], &hidden[..size]);
        let [min, max] = self.range;
        for at in 0..size {
            let (admit, keep, candidate, emit) = (admits[at], keeps[at], candidates[at], emits[at]);
            let total = memory[at] + hidden[at] * emit * (one - squashed[at] * squashed[at]);
            let total = select((cells[at] <= min) | (cells[at] >= max), T::zero(), total);
            admits[at] = total * candidate * admit * (one - admit);
            keeps[at] = total * former[at] * keep * (one - keep);
            candidates[at] = total * admit * (one - candidate * candidate);
            emits[at] = hidden[at] * squashed[at] * emit * (one - emit);
            memory[at] = total * keep;
        }
    }
}

/// Turns a GRU's `gates` into the gradients of what the data adds, and `recalled` into those of what the state adds.
/// It leaves in `hidden` the part of its gradient that goes straight to the `former` state.
#[inline(always)]
fn step_back_gru<T: Real>(former: &[T], hidden: &mut [T], gates: &mut [T], recalled: &mut [T]) {
    let (size, one) = (hidden.len(), T::one());
    let (resets, rest) = gates.split_at_mut(size);
    let (keeps, candidates) = rest.split_at_mut(size);
    let (candidates, recalls, former) =
        (&mut candidates[..size], &mut recalled[2 * size..][..size], &former[..size]);
    for at in 0..size {
        let (reset, keep, candidate) = (resets[at], keeps[at], candidates[at]);
        let inner = hidden[at] * (one - keep) * (one - candidate * candidate);
        resets[at] = inner * recalls[at] * reset * (one - reset);
        keeps[at] = hidden[at] * (former[at] - candidate) * keep * (one - keep);
        candidates[at] = inner;
        recalls[at] = inner * reset;
        hidden[at] *= keep;
    }
    recalled[..2 * size].copy_from_slice(&gates[..2 * size]);
}

impl RecurrentGradient {
    /// Writes each row's activated `gates`. For a GRU it gives what the hidden state added to them.
    fn recall_gates<T: Real>(
        &self,
        cpu: &Cpu,
        inputs: &[Input<T>],
        formers: &[T],
        gates: &mut [T],
    ) -> Result<Block<T>> {
        let (drive, width) = (inputs[0].values, inputs[0].shape[2]);
        let (size, is_gru) = (width / self.0.cell.gates(), matches!(self.0.cell, Cell::Gru { .. }));
        let mut recalled = cpu.scratch(if is_gru { gates.len() } else { 0 })?;
        if self.0.cell == Cell::Plain {
            return Ok(recalled);
        }
        affine(cpu, formers, inputs[1].values, Some(inputs[2].values), width, gates)?;
        update(&mut recalled, gates, |_, value| value);
        for_rows(
            cpu,
            gates,
            width,
            8 * width,
            #[inline(always)]
            |index, gates| {
                let (drive, (first, rest)) = (row(drive, index, width), gates.split_at_mut(2 * size));
                update(first, drive, |recalled, drive| recalled + drive);
                T::apply(Function::Sigmoid, cpu, first);
                if is_gru {
                    update(rest, first, |recalled, reset| recalled * reset);
                }
                update(rest, &drive[2 * size..], |recalled, drive| recalled + drive);
                let (candidate, emit) = rest.split_at_mut(size);
                T::apply(Function::Tanh, cpu, candidate);
                T::apply(Function::Sigmoid, cpu, emit);
            },
        );
        Ok(recalled)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let Recurrent { cell, is_reversed, activations: [activation, ..], .. } = self.0;
        let (arriving, rest) = inputs.split_at(1 + cell.states());
        let (states, (kept, inputs)) = (rest[0].values, rest[1..].split_at(usize::from(self.0.keeps_gates)));
        let ([steps, batch, width], emitted) = (dims(inputs[0].shape), inputs[3].shape[2]);
        let (size, rows) = (width / cell.gates(), steps * batch);
        outputs[1..].iter_mut().for_each(|output| output.values.fill(T::zero()));
        outputs[3..]
            .iter_mut()
            .zip(&arriving[1..])
            .for_each(|(state, last)| state.values.copy_from_slice(last.values));
        if rows == 0 {
            return Ok(());
        }
        let course = Course { steps, batch, lengths: self.0.lengths(cpu, inputs)?, is_reversed };
        let [gates, by_weight, by_bias, hidden, later @ ..] = outputs else {
            unreachable!("every cell has a state")
        };
        let (gates, hidden) = (&mut *gates.values, &mut *hidden.values);

        let mut formers = cpu.scratch(rows * emitted)?;
        for_rows(cpu, &mut formers, emitted, 0, |index, former| {
            former.copy_from_slice(course.former(index, states, inputs[3].values));
        });
        let mut recalled = if let [kept] = kept {
            gates.copy_from_slice(kept.values);
            cpu.scratch(0)?
        } else {
            self.recall_gates(cpu, inputs, &formers, gates)?
        };
        let memories =
            (cell.states() == 2).then(|| Memories::recall(cpu, cell, &course, gates, inputs[4].values));
        let memories = memories.transpose()?;
        let factor = |input: usize, [depth, columns]: [usize; 2]| {
            Factor::new(cpu, inputs[input].values, Gemm::new(rows, columns, depth))
        };
        let weight = factor(1, [width, emitted])?;
        let projection = cell.later_inputs().0[0].map(|input| factor(input, [emitted, size])).transpose()?;
        // With a projection: what went into it, and the gradient of what came out.
        let projected_rows = if projection.is_some() { rows } else { 0 };
        let (mut unprojected, mut by_state) =
            (cpu.scratch(projected_rows * size)?, cpu.scratch(projected_rows * emitted)?);
        let (mut by_cell_output, mut passed) = (cpu.scratch(batch * size)?, cpu.scratch(batch * emitted)?);
        by_state.fill(T::zero());
        unprojected.fill(T::zero());

        for time in course.times().rev() {
            let active = (0..batch).map(|sample| (sample, time * batch + sample));
            let active = active.filter(|&(_, index)| course.is_active(index));
            for (sample, index) in active.clone() {
                update(
                    row_mut(hidden, sample, emitted),
                    row(arriving[0].values, index, emitted),
                    |sum, term| sum + term,
                );
            }
            match projection.as_ref().zip(memories.as_ref()) {
                None => by_cell_output.copy_from_slice(hidden),
                Some((projection, memories)) => {
                    projection.multiply(cpu, hidden, batch, &mut by_cell_output)?;
                    for (sample, index) in active {
                        row_mut(&mut by_state, index, emitted).copy_from_slice(row(hidden, sample, emitted));
                        let output = row_mut(&mut unprojected, index, size);
                        output.copy_from_slice(row(&memories.squashed, index, size));
                        update(output, row(gates, 4 * index + 3, size), |squashed, emit| squashed * emit);
                    }
                }
            }
            vectorize(
                cpu,
                #[inline(always)]
                || {
                    for (sample, index) in (time * batch..(time + 1) * batch).enumerate() {
                        let (gates, hidden) =
                            (row_mut(gates, index, width), row_mut(hidden, sample, emitted));
                        let recalled =
                            recalled.get_mut(index * width..(index + 1) * width).unwrap_or_default();
                        let by_output = row(&by_cell_output, sample, size);
                        if !course.is_active(index) {
                            gates.fill(T::zero());
                            recalled.fill(T::zero());
                        } else if let Some(memories) = &memories {
                            let former = course.former(index, &memories.cells, inputs[4].values);
                            memories.step_back(
                                index,
                                former,
                                by_output,
                                row_mut(later[0].values, sample, size),
                                gates,
                            );
                            hidden.fill(T::zero());
                        } else if cell == Cell::Plain {
                            gates.copy_from_slice(by_output);
                            let states = row(states, index, size);
                            if activation == Unary::Relu {
                                update(gates, states, |gradient, y| {
                                    select(y > T::zero(), gradient, T::zero())
                                });
                            } else {
                                update(gates, states, |gradient, y| gradient * (T::one() - y * y));
                            }
                            hidden.fill(T::zero());
                        } else {
                            step_back_gru(row(&formers, index, size), hidden, gates, recalled);
                        }
                    }
                },
            );
            let by_recalled = if recalled.is_empty() { &*gates } else { &*recalled };
            weight.multiply(cpu, row(by_recalled, time, batch * width), batch, &mut passed)?;
            update(hidden, &passed, |direct, passed| direct + passed);
        }

        let by_recalled = if recalled.is_empty() { &*gates } else { &*recalled };
        let of_columns = |m, n| Gemm { transpose_a: true, ..Gemm::new(m, n, rows) };
        by_recalled
            .chunks_exact(width)
            .for_each(|terms| update(by_bias.values, terms, |sum, term| sum + term));
        if let Some(by_projection) = later.get_mut(1) {
            T::multiply(of_columns(emitted, size), cpu, &by_state, &unprojected, by_projection.values)?;
        }
        T::multiply(of_columns(width, emitted), cpu, by_recalled, &formers, by_weight.values)
    }
}

impl Operator for RecurrentGradient {
    core_operator!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(inputs[1 + self.0.output_count()..][..self.output_count()]
            .iter()
            .map(|&shape| shape.into())
            .collect())
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..1], self.output_count())
    }

    fn output_count(&self) -> usize {
        self.0.cell.later_inputs().1
    }
}

/// A weight, as the right side of the product of each time step.
enum Factor<'a, T> {
    Packed(DenseWeights),
    Plain(&'a [T], Gemm),
}

impl<'a, T: Real> Factor<'a, T> {
    /// `gemm` is the product with the rows of all steps.
    fn new(cpu: &Cpu, matrix: &'a [T], gemm: Gemm) -> Result<Self> {
        if !T::IS_F32 || gemm.m < ROWS_WORTH_PACKING || gemm.k == 0 {
            return Ok(Self::Plain(matrix, gemm));
        }
        DenseWeights::of_factor(cpu, [gemm.k, gemm.n], cast_slice(matrix), false, 1.0).map(Self::Packed)
    }

    fn multiply(&self, cpu: &Cpu, left: &[T], rows: usize, product: &mut [T]) -> Result<()> {
        match self {
            Self::Packed(packed) => {
                packed.run(cpu, cast_slice(left), rows, Tail::default(), cast_slice_mut(product))
            }
            Self::Plain(matrix, gemm) => T::multiply(Gemm { m: rows, ..*gemm }, cpu, left, matrix, product),
        }
    }
}
