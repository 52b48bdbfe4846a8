use super::{Grid, Trial, trials};

fn sigmoid(value: f64) -> f64 {
    1.0 / (1.0 + (-value).exp())
}

fn times(matrix: &[f64], vector: &[f64]) -> Vec<f64> {
    matrix.chunks(vector.len()).map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
}

fn plus(a: Vec<f64>, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// One direction of one layer.
struct Cell {
    mode: &'static str,
    /// For the input, the hidden state and, unless it is empty, the projection.
    weights: [Vec<f64>; 3],
    biases: [Vec<f64>; 2],
    clip: f64,
}

impl Cell {
    fn step(&self, input: &[f64], hidden: &mut [f64], memory: &mut [f64]) {
        let [driven, recalled] = [(0, input), (1, hidden)]
            .map(|(at, vector)| plus(times(&self.weights[at], vector), &self.biases[at]));
        let size = memory.len();
        let unit = |at: usize| {
            let gate = |gate: usize| driven[gate * size + at] + recalled[gate * size + at];
            match self.mode {
                "rnn_relu" => gate(0).max(0.0),
                "rnn_tanh" => gate(0).tanh(),
                "gru" => {
                    let candidate =
                        (driven[2 * size + at] + sigmoid(gate(0)) * recalled[2 * size + at]).tanh();
                    (1.0 - sigmoid(gate(1))) * candidate + sigmoid(gate(1)) * hidden[at]
                }
                _ => {
                    memory[at] = (sigmoid(gate(1)) * memory[at] + sigmoid(gate(0)) * gate(2).tanh())
                        .clamp(-self.clip, self.clip);
                    sigmoid(gate(3)) * memory[at].tanh()
                }
            }
        };
        let next: Vec<_> = (0..size).map(unit).collect();
        hidden.copy_from_slice(&if self.weights[2].is_empty() {
            next
        } else {
            times(&self.weights[2], &next)
        });
    }
}

fn last_axis(grid: &mut Grid, outer: usize, sample: usize) -> &mut [f64] {
    let (start, len) = (grid.position(&[outer, sample, 0]), grid.shape[2]);
    &mut grid.values[start..][..len]
}

fn check(mut trial: Trial) {
    let (mode, gates) = trial.pick(&[("lstm", 4), ("lstm", 4), ("gru", 3), ("rnn_relu", 1), ("rnn_tanh", 1)]);
    let [steps, batch, features, size, layers, directions] =
        [7, 3, 5, 10, 3, 2].map(|most| trial.number(1..=most));
    let projection = if mode == "lstm" { trial.pick(&[0, 3]) } else { 0 };
    let clip = if mode == "lstm" { trial.pick(&[0.5, 99.0]) } else { 0.0 };
    let (emitted, has_lengths) = (if projection > 0 { projection } else { size }, trial.flip());
    let lengths = trial.numbers(batch, if has_lengths { 0..=steps } else { steps..=steps });
    let cell = |pass: usize| {
        let inputs = if pass < directions { features } else { directions * emitted };
        let mut values =
            |len: usize| Vec::from_iter(trial.grid(&[len]).values.iter().map(|value| value / 2.0));
        let weights = [gates * size * inputs, gates * size * emitted, projection * size].map(&mut values);
        Cell { mode, weights, biases: [gates * size; 2].map(values), clip }
    };
    let cells: Vec<_> = (0..layers * directions).map(cell).collect();
    let vectors =
        cells.iter().flat_map(|cell| &cell.weights).chain(cells.iter().flat_map(|cell| &cell.biases));
    let values: Vec<_> = vectors.flatten().copied().collect();
    let parameters = Grid { shape: vec![values.len()], values };
    let [data, state, state_cell] =
        [[steps, batch, features], [cells.len(), batch, emitted], [cells.len(), batch, size]]
            .map(|shape| trial.grid(&shape));

    let (mut below, mut hidden, mut memory) = (data.clone(), state.clone(), state_cell.clone());
    for layer in 0..layers {
        let mut output = Grid::from_fn(&[steps, batch, directions * emitted], |_| 0.0);
        for (sample, &length) in lengths.iter().enumerate() {
            for (direction, count) in
                (0..directions).flat_map(|direction| (0..length).map(move |count| (direction, count)))
            {
                let (pass, step) = (layer * directions + direction, [count, length - 1 - count][direction]);
                let hidden = last_axis(&mut hidden, pass, sample);
                cells[pass].step(
                    last_axis(&mut below, step, sample),
                    hidden,
                    last_axis(&mut memory, pass, sample),
                );
                last_axis(&mut output, step, sample)[direction * emitted..][..emitted]
                    .copy_from_slice(hidden);
            }
        }
        below = output;
    }

    let mut attrs = format!(
        "mode={mode} state_size={size} num_layers={layers} bidirectional={} state_outputs=True use_sequence_length={has_lengths}",
        directions == 2
    );
    let (mut inputs, mut wanted) = (vec![&data, &parameters, &state], vec![&below, &hidden]);
    if mode == "lstm" {
        attrs += &format!(" lstm_state_clip_min=-{clip} lstm_state_clip_max={clip}");
        inputs.push(&state_cell);
        wanted.push(&memory);
    }
    if projection > 0 {
        attrs += &format!(" projection_size={projection}");
    }
    let lengths = Grid::from_fn(&[batch], |index| lengths[index[0]] as f64);
    inputs.extend(has_lengths.then_some(&lengths));
    trial.check("RNN", &attrs, &inputs, &wanted);
}

#[test]
fn stacked_cells_match_a_step_by_step_reference() {
    trials(90).for_each(check);
}
