//! Scan. Its body takes the states and an item of each sequence. It gives the next states, and items to be stacked.

use std::iter::zip;
use std::sync::Arc;

use super::body::{Body, Pile};
use super::{Control, emit};
use crate::onnx::ops::prelude::*;
use crate::ops::Fact;
use crate::tensor::Spec;

/// The most sequences in a batch of opset 8, each of which gets steps of its own.
const MAX_BATCH: usize = 1 << 12;

/// Its inputs are the states, the sequences along their first axes, and the captured values.
struct Scan {
    body: Body,
    states: usize,
    sequences: usize,
}

pub fn read(node: &mut Node<'_>) -> Result<Lowering> {
    let scan = Scan::read(node, 0)?;
    let (states, stacked) = (scan.states, scan.body.outputs.len() - scan.states);
    let input_axes = flags(node, "scan_input_axes", scan.sequences)?;
    let input_directions = flags(node, "scan_input_directions", scan.sequences)?;
    let output_axes = flags(node, "scan_output_axes", stacked)?;
    let output_directions = flags(node, "scan_output_directions", stacked)?;
    node.lower_all(move |b, x| {
        let mut inputs = x.all();
        for (sequence, (&axis, &direction)) in zip(&mut inputs[states..], zip(&input_axes, &input_directions))
        {
            let moved = move_axis(b, *sequence, axis, 0)?;
            *sequence = directed(b, moved, direction)?;
        }
        inputs.extend_from_slice(&x.captured);
        let mut outputs = emit(b, scan.clone(), &inputs)?;
        for (pile, (&axis, &direction)) in zip(&mut outputs[states..], zip(&output_axes, &output_directions))
        {
            let ordered = directed(b, *pile, direction)?;
            *pile = move_axis(b, ordered, 0, axis)?;
        }
        Ok(outputs)
    })
}

/// In opset 8 every value has a batch axis first, and input 0 may give each sequence's length.
pub fn read_batched(node: &mut Node<'_>) -> Result<Lowering> {
    let scan = Scan::read(node, 1)?;
    let (states, count) = (scan.states, scan.body.inputs.len());
    let directions = flags(node, "directions", scan.sequences)?;
    node.lower_all(move |b, x| {
        let shape = b.shape(x[1 + states])?;
        let [batch @ 1..=MAX_BATCH, longest, ..] = shape[..] else {
            bail!("a sequence must have a length and a batch of 1 to {MAX_BATCH}, but is {}", show(&shape))
        };
        let lengths = x.integers(b, 0)?.unwrap_or_else(|| vec![longest as i64; batch]);
        let are_inside =
            lengths.len() == batch && lengths.iter().all(|len| (0..=longest as i64).contains(len));
        ensure!(are_inside, "sequence_lens must be {batch} numbers from 0 to {longest}");
        let mut parts = vec![Vec::new(); scan.body.outputs.len()];
        for (index, len) in lengths.into_iter().map(|len| len as usize).enumerate() {
            let index = b.integers(&[], &[index as i64])?;
            let mut inputs =
                (1..=count).map(|input| b.gather(x[input], index, 0)).collect::<Result<ValueIds>>()?;
            for (sequence, &direction) in zip(&mut inputs[states..], &directions) {
                let used = b.slice_axis(*sequence, 0, 0..len)?;
                *sequence = directed(b, used, direction)?;
            }
            inputs.extend_from_slice(&x.captured);
            let mut outputs = emit(b, scan.clone(), &inputs)?;
            for pile in &mut outputs[states..] {
                let padding =
                    b.fill(0.0, &[&[longest - len], &b.shape(*pile)?[1..]].concat(), b.dtype(*pile)?)?;
                *pile = b.concat(&[*pile, padding], 0)?;
            }
            zip(&mut parts, outputs)
                .try_for_each(|(part, output)| b.insert_axis(output, 0).map(|row| part.push(row)))?;
        }
        parts.iter().map(|rows| b.concat(rows, 0)).collect()
    })
}

fn flags(node: &mut Node<'_>, name: &str, count: usize) -> Result<Vec<i32>> {
    let flags = node.or(name, vec![0; count])?;
    ensure!(flags.len() == count, "{name} must have {count} items");
    Ok(flags)
}

fn move_axis(b: &mut dyn Builder, data: ValueId, from: i32, to: i32) -> Result<ValueId> {
    let rank = b.rank(data)?;
    let (from, to, mut axes) =
        (resolve_axis(from, rank)?, resolve_axis(to, rank)?, Shape::from_iter(0..rank));
    axes.remove(from);
    axes.insert(to, from);
    b.transpose(data, &axes)
}

fn directed(b: &mut dyn Builder, sequence: ValueId, direction: i32) -> Result<ValueId> {
    if direction == 0 { Ok(sequence) } else { b.reverse(sequence, 0) }
}

impl Scan {
    /// The states begin at input `first`.
    fn read(node: &mut Node<'_>, first: usize) -> Result<Arc<Self>> {
        let (body, sequences) = (Body::new(node.body("body")?), node.required("num_scan_inputs")?);
        let inputs = node.input_count().saturating_sub(first);
        ensure!((first..first + inputs).all(|index| node.has_input(index)), "an input is missing");
        ensure!(
            (1..=inputs).contains(&sequences),
            "num_scan_inputs is {sequences}, but must be 1 to {inputs}"
        );
        let (states, outputs) = (inputs - sequences, (inputs - sequences).max(node.output_count()));
        ensure!(
            body.inputs.len() == inputs && body.outputs.len() >= outputs,
            "the body must have {inputs} inputs and {outputs} outputs"
        );
        Ok(Arc::new(Self { body, states, sequences }))
    }

    /// The sequences' length, and the body's inputs in the first iteration.
    fn first_specs(&self, mut specs: Vec<Spec>) -> Result<(usize, Vec<Spec>)> {
        let len = specs[self.states].shape().first().copied().unwrap_or(0);
        for sequence in &mut specs[self.states..][..self.sequences] {
            ensure!(
                sequence.shape().first() == Some(&len),
                "a sequence is {sequence}, and the first has {len} items"
            );
            *sequence = Spec::new(&sequence.shape()[1..], sequence.dtype())?;
        }
        Ok((len, specs))
    }
}

impl Control for Scan {
    fn run(&self, context: &Context<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (len, specs) = self.first_specs(inputs.iter().map(|input| input.spec().clone()).collect())?;
        let (mut current, mut piles) = (inputs.to_vec(), Vec::new());
        for iteration in 0..len {
            for index in self.states..self.states + self.sequences {
                current[index] =
                    inputs[index].rows(iteration..iteration + 1)?.reshaped(specs[index].shape())?;
            }
            let outputs = (self.body.run(context, &Vec::from_iter(&current)))
                .map_err(|error| error.within(format_args!("iteration {iteration}")))?;
            current[..self.states].clone_from_slice(&outputs[..self.states]);
            Pile::add(&mut piles, &outputs[self.states..])?;
        }
        current.truncate(self.states);
        current.extend(match len {
            0 => self.body.empty_piles(context, &specs, self.states)?,
            _ => piles.into_iter().map(Pile::stacked).collect::<Result<_>>()?,
        });
        Ok(current)
    }

    fn foresee(&self, context: &Context<'_>, specs: &[Spec], _: &[&Fact]) -> Result<Option<Vec<Spec>>> {
        let (len, specs) = self.first_specs(specs.to_vec())?;
        let Some(outputs) = self.body.foresee(context, &specs)? else { return Ok(None) };
        let (states, stacked) = outputs.split_at(self.states);
        let kept = zip(states, &specs).map(|(next, first)| next.clone().filter(|next| next == first));
        Ok(kept.chain(stacked.iter().map(|item| Pile::spec(item.as_ref()?, len).ok())).collect())
    }
}
