//! Recurrent layers.

use std::sync::Arc;

use super::{activation, extents};
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Cell, Dense, Recurrent};
use crate::ops::rules::require_shape;
use crate::ops::tensor::Unary;

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("RNN", 7.., 3..=6, |node| read(node, Cell::Plain, &["Tanh"])).outputs(2),
    op("GRU", 7.., 3..=6, |node| {
        let resets_first = !node.or("linear_before_reset", false)?;
        read(node, Cell::Gru { resets_first }, &["Sigmoid", "Tanh"])
    })
    .outputs(2),
    op("LSTM", 7.., 3..=8, |node| {
        let (has_peepholes, couples_gates) = (node.has_input(7), node.or("input_forget", false)?);
        let cell = Cell::Lstm {
            projects: false,
            has_peepholes,
            couples_gates,
            memory_range: None,
            clips_nan: false,
        };
        read(node, cell, &["Sigmoid", "Tanh", "Tanh"])
    })
    .outputs(3),
];

fn read(node: &mut Node<'_>, cell: Cell, usual: &[&str]) -> Result<Lowering> {
    let choices: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", "forward", &choices)?;
    let needed = usual.len() * directions.len();
    let names: Vec<String> =
        node.or("activations", usual.iter().cycle().take(needed).map(|&name| name.to_owned()).collect())?;
    ensure!(names.len() >= needed, "activations has {} names, but needs {needed}", names.len());
    let mut alphas = node.or::<Vec<f32>>("activation_alpha", Vec::new())?.into_iter();
    let mut betas = node.or::<Vec<f32>>("activation_beta", Vec::new())?.into_iter();
    let gate_limit = node.get("clip")?;
    let mut passes = Vec::new();
    for (&is_reversed, names) in directions.iter().zip(names.chunks(usual.len())) {
        let mut activations = [Unary::Tanh; 3];
        for (function, name) in activations.iter_mut().zip(names) {
            *function = activation(name, &mut alphas, &mut betas)?;
        }
        passes.push(Arc::new(Recurrent { cell, is_reversed, activations, gate_limit, keeps_gates: false }));
    }
    let layer =
        Layer { cell, passes, size: node.get("hidden_size")?, is_batch_first: node.or("layout", false)? };
    node.lower_all(move |b, x| layer.lower(b, x))
}

struct Layer {
    cell: Cell,
    /// One for each direction.
    passes: Vec<Arc<Recurrent>>,
    size: Option<usize>,
    is_batch_first: bool,
}

/// Takes the blocks numbered `first + order` out of `all`, whose blocks have `shape`, and joins them along its first axis.
fn blocks(
    b: &mut dyn Builder,
    all: ValueId,
    shape: &[usize],
    first: usize,
    order: &[usize],
) -> Result<ValueId> {
    let count = element_count(&b.shape(all)?)? / element_count(shape)?;
    let all = b.reshape(all, &[&[count], shape].concat())?;
    let indices =
        b.integers(&[order.len()], &Vec::from_iter(order.iter().map(|block| (first + block) as i64)))?;
    let taken = b.gather(all, indices, 0)?;
    b.reshape(taken, &[&[order.len() * shape[0]], &shape[1..]].concat())
}

impl Layer {
    /// Between the node's order of the first two axes and the core operator's.
    fn turned(&self, b: &mut dyn Builder, value: ValueId) -> Result<ValueId> {
        if self.is_batch_first { b.transpose(value, &[1, 0, 2]) } else { Ok(value) }
    }

    fn lower(&self, b: &mut dyn Builder, x: &Inputs) -> Result<ValueIds> {
        // Where ONNX has each of the core operator's gates.
        let order: &[usize] = match self.cell {
            Cell::Plain => &[0],
            Cell::Gru { .. } => &[1, 0, 2],
            Cell::Lstm { .. } => &[0, 2, 3, 1],
        };
        let ([_, _, features], [_, _, own_size]) = (extents(b, "W", x[1])?, extents(b, "R", x[2])?);
        let (directions, gates, size, dtype) =
            (self.passes.len(), order.len(), self.size.unwrap_or(own_size), b.dtype(x[1])?);
        check_positive("hidden_size", size)?;
        check_positive("the number of features", features)?;
        let width = gates.saturating_mul(size);
        require_shape("W", &b.shape(x[1])?, &[directions, width, features])?;
        require_shape("R", &b.shape(x[2])?, &[directions, width, size])?;
        let biases = x.get(3).map_or_else(|| b.fill(0.0, &[directions, 2 * width], dtype), Ok)?;
        require_shape("B", &b.shape(biases)?, &[directions, 2 * width])?;

        let data = self.turned(b, x[0])?;
        let mut results: [ValueIds; 3] = Default::default();
        for (direction, pass) in self.passes.iter().enumerate() {
            let weight = blocks(b, x[1], &[size, features], direction * gates, order)?;
            let bias = blocks(b, biases, &[size], 2 * direction * gates, order)?;
            let drive = b.emit(Dense { flattens: false }, &[data, weight, bias])?;
            let mut operands = vec![
                drive,
                blocks(b, x[2], &[size, size], direction * gates, order)?,
                blocks(b, biases, &[size], (2 * direction + 1) * gates, order)?,
            ];
            for state in 0..self.cell.states() {
                operands.push(match x.get(5 + state) {
                    Some(states) => {
                        let (states, own) = (self.turned(b, states)?, b.integers(&[1], &[direction as i64])?);
                        b.fact(states)
                            .shape
                            .clone()
                            .constrain("a first state", [Some(directions), None, Some(size)])?;
                        b.gather(states, own, 0)?
                    }
                    None => b.deferred(&[drive], move |b, drive| {
                        b.fill(0.0, &[1, extents::<3>(b, "X", drive[0])?[1], size], dtype)
                    })?,
                });
            }
            if let Some(peepholes) = x.get(7) {
                require_shape("P", &b.shape(peepholes)?, &[directions, 3 * size])?;
                operands.push(blocks(b, peepholes, &[1, size], 3 * direction, &[0, 2, 1])?);
            }
            operands.extend(x.get(4));
            results
                .iter_mut()
                .zip(b.emit_all(pass.clone(), &operands)?)
                .for_each(|(all, result)| all.push(result));
        }

        let mut outputs = ValueIds::new();
        for (parts, axis) in results[..1 + self.cell.states()].iter().zip([2, 0, 0]) {
            let joined = if let [whole] = parts[..] { whole } else { b.concat(parts, axis)? };
            outputs.push(self.turned(b, joined)?);
        }
        let order = if self.is_batch_first { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
        outputs[0] = b.deferred(&outputs[..1], move |b, joined| {
            let [first, second, _] = extents(b, "Y", joined[0])?;
            let apart = b.reshape(joined[0], &[first, second, directions, size])?;
            b.transpose(apart, &order)
        })?;
        Ok(outputs)
    }
}
