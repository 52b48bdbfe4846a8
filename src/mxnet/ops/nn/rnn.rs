//! Stacked recurrent layers. The parameters are one vector: all weights, layer by layer, and then all biases.

use bytemuck::{cast_slice, cast_slice_mut};

use super::dense::affine;
use crate::cpu::{DenseWeights, Tail};
use crate::mxnet::prelude::*;

/// Packing the recurrent weights pays off from this many steps on.
const STEPS_WORTH_PACKING: usize = 4;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("RNN", "Runs stacked RNN, LSTM or GRU layers over sequences whose first axis is time.")
        .inputs(&["data", "parameters", "state", "state_cell?", "sequence_length?"])
        .build(Rnn::checked);
}

choices! {
    enum Cell { Gru = "gru", Lstm = "lstm", Relu = "rnn_relu", Tanh = "rnn_tanh" }
}

attributes! {
    struct Rnn {
        state_size: usize,
        num_layers: usize,
        bidirectional: bool = "false",
        mode: Cell,
        p: f32 = "0",
        state_outputs: bool = "false",
        projection_size: Option<usize> = "None",
        lstm_state_clip_min: Option<f64> = "None",
        lstm_state_clip_max: Option<f64> = "None",
        lstm_state_clip_nan: bool = "false",
        use_sequence_length: bool = "false",
    }
}

/// A matrix that is applied at every step.
enum Recurrent<'a, T> {
    Packed(DenseWeights),
    Plain { weight: &'a [T], bias: Option<&'a [T]>, width: usize },
}

impl<'a, T: Real> Recurrent<'a, T> {
    fn new(cpu: &Cpu, weight: &'a [T], bias: Option<&'a [T]>, width: usize, steps: usize) -> Result<Self> {
        if !T::IS_F32 || steps < STEPS_WORTH_PACKING {
            return Ok(Self::Plain { weight, bias, width });
        }
        DenseWeights::pack(cpu, width, weight.len() / width, cast_slice(weight), None, bias.map(cast_slice))
            .map(Self::Packed)
    }

    fn apply(&self, cpu: &Cpu, input: &[T], rows: usize, output: &mut [T]) -> Result<()> {
        match *self {
            Self::Packed(ref packed) => {
                packed.run(cpu, cast_slice(input), rows, Tail::default(), cast_slice_mut(output))
            }
            Self::Plain { weight, bias, width } => affine(cpu, input, weight, bias, width, output),
        }
    }
}

/// One direction of one layer.
struct Pass<'a, T> {
    direction: usize,
    /// What the input adds to the gates, for all steps.
    drive: &'a [T],
    recurrent: Recurrent<'a, T>,
    projection: Option<Recurrent<'a, T>>,
    hidden: &'a mut [T],
    /// Empty unless the cell is an LSTM.
    memory: &'a mut [T],
}

impl Rnn {
    fn checked(self) -> Result<Self> {
        check_positive("state_size", self.state_size)?;
        check_positive("num_layers", self.num_layers)?;
        check_positive("projection_size", self.emitted())?;
        let clip = [self.lstm_state_clip_min, self.lstm_state_clip_max];
        ensure!(
            self.mode == Cell::Lstm || (self.projection_size.is_none() && clip == [None; 2]),
            "projection_size and state clipping need the mode lstm"
        );
        match clip {
            [None, None] => Ok(self),
            [Some(min), Some(max)] if min <= max => Ok(self),
            [min, max] => {
                bail!("lstm_state_clip_min and lstm_state_clip_max are {min:?} and {max:?}, not a range")
            }
        }
    }

    fn directions(&self) -> usize {
        1 + usize::from(self.bidirectional)
    }

    fn states(&self) -> usize {
        1 + usize::from(self.mode == Cell::Lstm)
    }

    /// The width of the hidden state.
    fn emitted(&self) -> usize {
        self.projection_size.unwrap_or(self.state_size)
    }

    /// The width of all gates together.
    fn gates(&self) -> usize {
        match self.mode {
            Cell::Lstm => 4 * self.state_size,
            Cell::Gru => 3 * self.state_size,
            Cell::Relu | Cell::Tanh => self.state_size,
        }
    }

    fn parameter_count(&self, features: usize) -> usize {
        let [features, layers, directions, gates, emitted] =
            [features, self.num_layers, self.directions(), self.gates(), self.emitted()]
                .map(|count| count as u128);
        let projection = self.projection_size.unwrap_or(0) as u128 * self.state_size as u128;
        let input_weights = gates * (features + (layers - 1) * directions * emitted);
        let count = directions * (input_weights + layers * (gates * (emitted + 2) + projection));
        count.try_into().unwrap_or(usize::MAX)
    }

    /// Moves one sample on by a step. `gates` holds what the hidden state adds, and is used up.
    fn advance<T: Real>(
        &self,
        cpu: &Cpu,
        drive: &[T],
        gates: &mut [T],
        former: &[T],
        memory: &mut [T],
        next: &mut [T],
    ) {
        let size = self.state_size;
        let summed = if self.mode == Cell::Gru { 2 * size } else { gates.len() };
        update(&mut gates[..summed], drive, |recurrent, drive| recurrent + drive);
        match self.mode {
            Cell::Relu => update(next, gates, |_, gate| gate.at_least(T::zero())),
            Cell::Tanh => {
                next.copy_from_slice(gates);
                T::apply(Function::Tanh, cpu, next);
            }
            Cell::Gru => {
                T::apply(Function::Sigmoid, cpu, &mut gates[..2 * size]);
                let [reset, keep, recalled] = std::array::from_fn(|gate| row(gates, gate, size));
                for (at, slot) in next.iter_mut().enumerate() {
                    *slot = drive[2 * size + at] + reset[at] * recalled[at];
                }
                T::apply(Function::Tanh, cpu, next);
                for ((slot, &keep), &former) in next.iter_mut().zip(keep).zip(former) {
                    *slot = (T::one() - keep) * *slot + keep * former;
                }
            }
            Cell::Lstm => {
                T::apply(Function::Sigmoid, cpu, &mut gates[..2 * size]);
                T::apply(Function::Tanh, cpu, row_mut(gates, 2, size));
                T::apply(Function::Sigmoid, cpu, row_mut(gates, 3, size));
                let [admit, keep, candidate, emit] = std::array::from_fn(|gate| row(gates, gate, size));
                for (((cell, &admit), &keep), &candidate) in
                    memory.iter_mut().zip(admit).zip(keep).zip(candidate)
                {
                    *cell = keep * *cell + admit * candidate;
                }
                self.clip(memory);
                next.copy_from_slice(memory);
                T::apply(Function::Tanh, cpu, next);
                update(next, emit, |value, emit| value * emit);
            }
        }
    }

    fn clip<T: Real>(&self, memory: &mut [T]) {
        let Some((min, max)) = self.lstm_state_clip_min.zip(self.lstm_state_clip_max) else { return };
        for cell in memory.iter_mut().filter(|cell| self.lstm_state_clip_nan || !cell.is_nan()) {
            *cell = cell.max(T::of(min)).min(T::of(max));
        }
    }

    /// Writes this direction's half of `output`. Past a sample's length its state rests and its output is 0.
    fn sweep<T: Real>(&self, cpu: &Cpu, pass: Pass<T>, lengths: &[usize], output: &mut [T]) -> Result<()> {
        let (batch, size, width, emitted) = (lengths.len(), self.state_size, self.gates(), self.emitted());
        let steps = pass.drive.len() / batch / width;
        let (mut gates, mut next) = (cpu.scratch(batch * width)?, cpu.scratch(batch * size)?);
        let mut projected = cpu.scratch(batch * self.projection_size.unwrap_or(0))?;
        for step in (0..steps).map(|step| if pass.direction == 0 { step } else { steps - 1 - step }) {
            pass.recurrent.apply(cpu, pass.hidden, batch, &mut gates)?;
            for sample in (0..batch).filter(|&sample| step < lengths[sample]) {
                let (drive, former) =
                    (row(pass.drive, step * batch + sample, width), row(pass.hidden, sample, emitted));
                let memory = row_mut(pass.memory, sample, size * (self.states() - 1));
                self.advance(
                    cpu,
                    drive,
                    row_mut(&mut gates, sample, width),
                    former,
                    memory,
                    row_mut(&mut next, sample, size),
                );
            }
            let next = match &pass.projection {
                Some(projection) => {
                    projection.apply(cpu, &next, batch, &mut projected).map(|()| &projected)?
                }
                None => &next,
            };
            for (sample, &length) in lengths.iter().enumerate() {
                let target =
                    row_mut(output, (step * batch + sample) * self.directions() + pass.direction, emitted);
                if step < length {
                    target.copy_from_slice(row(next, sample, emitted));
                    row_mut(pass.hidden, sample, emitted).copy_from_slice(target);
                } else {
                    target.fill(T::zero());
                }
            }
        }
        Ok(())
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([steps, batch, features], width, emitted) =
            (dims(inputs[0].shape), self.gates(), self.emitted());
        let mut lengths = cpu.scratch::<usize>(batch)?;
        for (sample, length) in lengths.iter_mut().enumerate() {
            let given = inputs.get(2 + self.states());
            *length = given.map_or(Ok(steps), |given| {
                given.values[sample].index_below(steps + 1, "a sequence length")
            })?;
        }
        let copy = |state: &[T]| {
            cpu.scratch(state.len()).map(|mut copy| {
                copy.copy_from_slice(state);
                copy
            })
        };
        let mut hidden = copy(inputs[2].values)?;
        let mut memory = copy(if self.mode == Cell::Lstm { inputs[3].values } else { &[] })?;
        let (passes, parameters) = (self.num_layers * self.directions(), inputs[1].values);
        let (mut weights, biases) = parameters.split_at(parameters.len() - passes * 2 * width);
        let mut take = |len: usize| weights.split_off(..len).expect("the shape rule counted the parameters");

        let mut drive = cpu.scratch((steps * batch).saturating_mul(width))?;
        let mut below = cpu.scratch(if self.num_layers > 1 { outputs[0].values.len() } else { 0 })?;
        for index in 0..passes {
            let (is_first_layer, direction) = (index < self.directions(), index % self.directions());
            if !is_first_layer && direction == 0 {
                below.copy_from_slice(outputs[0].values);
            }
            let (input, depth) = if is_first_layer {
                (inputs[0].values, features)
            } else {
                (&*below, self.directions() * emitted)
            };
            affine(cpu, input, take(width * depth), Some(row(biases, 2 * index, width)), width, &mut drive)?;
            let recurrent = Recurrent::new(
                cpu,
                take(width * emitted),
                Some(row(biases, 2 * index + 1, width)),
                width,
                steps,
            )?;
            let projection = self
                .projection_size
                .map(|size| Recurrent::new(cpu, take(size * self.state_size), None, size, steps));
            let memory_len = memory.len() / passes;
            let (hidden, memory) =
                (row_mut(&mut hidden, index, batch * emitted), row_mut(&mut memory, index, memory_len));
            let pass = Pass {
                direction,
                drive: &drive,
                recurrent,
                projection: projection.transpose()?,
                hidden,
                memory,
            };
            self.sweep(cpu, pass, &lengths, outputs[0].values)?;
        }
        outputs[1..]
            .iter_mut()
            .zip([hidden, memory])
            .for_each(|(output, state)| output.values.copy_from_slice(&state));
        Ok(())
    }
}

impl Operator for Rnn {
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [steps, batch, features] = inputs[0].axes("data")?;
        let (steps, batch) =
            (steps.or(outputs[0].extent(0)), batch.or(inputs[2].extent(1)).or(outputs[0].extent(1)));
        inputs[0].constrain("data", [steps, batch, features])?;
        inputs[1].constrain("parameters", [features.map(|features| self.parameter_count(features))])?;
        outputs[0].constrain("output", [steps, batch, Some(self.directions() * self.emitted())])?;
        let states = [("state", self.emitted()), ("state_cell", self.state_size)];
        for (index, &(name, width)) in states[..self.states()].iter().enumerate() {
            let extents = [Some(self.num_layers * self.directions()), batch, Some(width)];
            inputs[2 + index].constrain(name, extents)?;
            outputs.get_mut(1 + index).map_or(Ok(()), |output| output.constrain(name, extents))?;
        }
        inputs
            .get_mut(2 + self.states())
            .map_or(Ok(()), |lengths| lengths.constrain("sequence_length", [batch]))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..2 + self.states()], self.output_count())
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        Some(match (self.mode, self.use_sequence_length) {
            (Cell::Lstm, true) => &["data", "parameters", "state", "state_cell", "sequence_length"],
            (Cell::Lstm, false) => &["data", "parameters", "state", "state_cell"],
            (_, true) => &["data", "parameters", "state", "sequence_length"],
            (_, false) => &["data", "parameters", "state"],
        })
    }

    fn output_count(&self) -> usize {
        if self.state_outputs { 1 + self.states() } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "state_output", "statecell_output"][index].to_owned()
    }
}
