//! Stacked recurrent layers. The parameters are one vector: all weights, layer by layer, and then all biases.

use std::sync::Arc;

use crate::mxnet::prelude::*;
use crate::ops::nn::{self, Dense, RandomMask, Recurrent, Thin};
use crate::ops::tensor::Unary;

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

impl Rnn {
    fn checked(self) -> Result<Self> {
        check_positive("state_size", self.state_size)?;
        check_positive("num_layers", self.num_layers)?;
        check_positive("projection_size", self.emitted())?;
        ensure!((0.0..=1.0).contains(&self.p), "p is {}, but must be from 0 to 1", self.p);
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

    fn layer(&self, is_reversed: bool, is_training: bool) -> Recurrent {
        let (cell, first) = match self.mode {
            Cell::Relu => (nn::Cell::Plain, Unary::Relu),
            Cell::Tanh => (nn::Cell::Plain, Unary::Tanh),
            Cell::Gru => (nn::Cell::Gru { resets_first: false }, Unary::Sigmoid),
            Cell::Lstm => {
                let cell = nn::Cell::Lstm {
                    projects: self.projection_size.is_some(),
                    has_peepholes: false,
                    couples_gates: false,
                    memory_range: self.lstm_state_clip_min.zip(self.lstm_state_clip_max).map(Into::into),
                    clips_nan: self.lstm_state_clip_nan,
                };
                (cell, Unary::Sigmoid)
            }
        };
        let keeps_gates = is_training && self.mode == Cell::Lstm;
        Recurrent {
            cell,
            is_reversed,
            activations: [first, Unary::Tanh, Unary::Tanh],
            gate_limit: None,
            keeps_gates,
        }
    }
}

/// The part of the parameters that starts at `next`, which moves on.
fn take(
    builder: &mut dyn Builder,
    parameters: ValueId,
    next: &mut usize,
    shape: &[usize],
) -> Result<ValueId> {
    let first = *next;
    *next += shape.iter().product::<usize>();
    let part = builder.slice_axis(parameters, 0, first..*next)?;
    builder.reshape(part, shape)
}

impl Operator for Rnn {
    composite!();

    fn has_gpu_kernel(&self) -> bool {
        self.projection_size.is_none() && !self.use_sequence_length
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (mut data, parameters, width, emitted) = (inputs[0], inputs[1], self.gates(), self.emitted());
        let (first_states, lengths) = inputs[2..].split_at(self.states());
        let (directions, mut features) = (self.directions(), builder.shape(data)?[2]);
        let (mut next_weight, mut next_bias) =
            (0, builder.shape(parameters)?[0] - self.num_layers * directions * 2 * width);
        let mut last_states = [ValueIds::new(), ValueIds::new()];
        for layer in 0..self.num_layers {
            if layer > 0 && self.p > 0.0 && builder.is_training() {
                let probability = 1.0 - f64::from(self.p);
                let mask = builder.emit(RandomMask { probability, shape: builder.shape(data)? }, &[])?;
                data = builder.emit(Thin { scale: probability.recip() }, &[data, mask])?;
            }
            let mut halves = ValueIds::new();
            for direction in 0..directions {
                let mut affine = |builder: &mut dyn Builder, depth| -> Result<_> {
                    Ok([
                        take(builder, parameters, &mut next_weight, &[width, depth])?,
                        take(builder, parameters, &mut next_bias, &[width])?,
                    ])
                };
                let [weight, bias] = affine(builder, features)?;
                let mut operands = vec![builder.emit(Dense { flattens: false }, &[data, weight, bias])?];
                operands.extend(affine(builder, emitted)?);
                let pass = layer * directions + direction;
                for &states in first_states {
                    operands.push(builder.slice_axis(states, 0, pass..pass + 1)?);
                }
                if self.projection_size.is_some() {
                    operands.push(take(builder, parameters, &mut next_weight, &[emitted, self.state_size])?);
                }
                operands.extend(lengths);
                let recurrent = self.layer(direction == 1, builder.is_training());
                let results = builder.emit_all(Arc::new(recurrent), &operands)?;
                halves.push(results[0]);
                last_states.iter_mut().zip(&results[1..]).for_each(|(states, &state)| states.push(state));
            }
            data = if let [whole] = *halves { whole } else { builder.concat(&halves, 2)? };
            features = directions * emitted;
        }
        let states = last_states[..self.output_count() - 1].iter().map(|states| builder.concat(states, 0));
        [Ok(data)].into_iter().chain(states).collect()
    }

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
