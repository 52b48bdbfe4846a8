//! Batches of sequences of unequal length. The first two axes are the steps and the batch, in either order.

use crate::memory::Block;
use crate::mxnet::prelude::*;
use crate::ops::rules::show_extents;
use crate::ops::tensor::{Arithmetic, Range, gather_rows, positions};

pub(super) fn declare(registry: &mut Registry) {
    let inputs = &["data", "sequence_length?"];
    registry
        .declare("SequenceLast", "Takes the last step of each sequence in a batch.")
        .inputs(inputs)
        .build(|Steps { use_sequence_length, axis }| Sequences::new(Action::Last, use_sequence_length, axis));
    registry
        .declare("SequenceMask", "Sets the steps after the end of each sequence in a batch to a value.")
        .inputs(inputs)
        .build(|Mask { use_sequence_length, value, axis }| {
            Sequences::new(Action::Mask(value), use_sequence_length, axis)
        });
    registry.declare("SequenceReverse", "Reverses each sequence in a batch.").inputs(inputs).build(
        |Steps { use_sequence_length, axis }| {
            ensure!(axis == 0, "axis must be 0, not {axis}");
            Sequences::new(Action::Reverse, use_sequence_length, axis)
        },
    );
}

attributes! {
    struct Steps { use_sequence_length: bool = "false", axis: usize = "0" }

    struct Mask { use_sequence_length: bool = "false", value: f32 = "0", axis: usize = "0" }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Last,
    Mask(f32),
    Reverse,
}

#[derive(Clone, Copy)]
struct Sequences {
    action: Action,
    has_lengths: bool,
    step_axis: usize,
}

impl Sequences {
    fn new(action: Action, has_lengths: bool, step_axis: usize) -> Result<Self> {
        ensure!(step_axis < 2, "axis must be 0 or 1, not {step_axis}");
        Ok(Self { action, has_lengths, step_axis })
    }

    fn lengths(&self, inputs: &[View<'_>], steps: usize, batch: usize) -> Result<Block<usize>> {
        let least = i64::from(self.action == Action::Last);
        let checked = |length: i64| {
            let length =
                if matches!(self.action, Action::Mask(_)) { length.min(steps as i64) } else { length };
            ensure!(
                (least..=steps as i64).contains(&length),
                "a length must be {least} to {steps}, not {length}"
            );
            Ok(length as usize)
        };
        if self.has_lengths {
            return positions(inputs[1], |_, length| checked(length));
        }
        Block::collect(std::iter::repeat_n(checked(steps as i64)?, batch))
    }
}

impl Operator for Sequences {
    differentiable!(by 0);
    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (data, lengths) = inputs.split_at_mut(1);
        if self.action != Action::Last {
            PartialShape::unify([&mut data[0], &mut outputs[0]])?;
        }
        let Some(data) = data[0].extents() else { return Ok(()) };
        ensure!(data.len() >= 2, "the data must have at least 2 axes, but is {}", show_extents(data));
        let batch = data[1 - self.step_axis];
        if self.action == Action::Last {
            learn(&mut outputs[0], [batch].iter().chain(&data[2..]).copied())?;
        }
        lengths.iter_mut().try_for_each(|lengths| learn(lengths, [batch]))
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (data, output) = (inputs[0], &mut outputs[0]);
        let (steps, batch) = (data.shape[self.step_axis], data.shape[1 - self.step_axis]);
        let lengths = self.lengths(inputs, steps, batch)?;
        let row_of = |step, sequence| {
            if self.step_axis == 0 { step * batch + sequence } else { sequence * steps + step }
        };
        let rows = match self.action {
            Action::Last => {
                Block::collect((0..batch).map(|sequence| row_of(lengths[sequence] - 1, sequence)))?
            }
            Action::Reverse => Block::collect((0..steps * batch).map(|row| {
                let (step, sequence) = (row / batch, row % batch);
                row_of(lengths[sequence].checked_sub(step + 1).unwrap_or(step), sequence)
            }))?,
            Action::Mask(value) => {
                output.copy_from(data);
                let row_bytes = data.bytes.len() / (steps * batch);
                for (sequence, &length) in lengths.iter().enumerate() {
                    for step in length..steps {
                        let bytes = &mut output.bytes[row_of(step, sequence) * row_bytes..][..row_bytes];
                        ViewMut { shape: &data.shape[2..], dtype: data.dtype, bytes }.fill(value.into());
                    }
                }
                return Ok(());
            }
        };
        gather_rows(context.cpu, data, 1, &rows, output);
        Ok(())
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[0]])
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        self.has_lengths.then_some(&["data", "sequence_length"])
    }
}

impl Differentiable for Sequences {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let mut inputs = ValueIds::from_slice(step.inputs);
        inputs[0] = step.gradient;
        step.each(|_| match self.action {
            Action::Reverse => builder.emit(*self, &inputs),
            Action::Mask(_) => builder.emit(Self { action: Action::Mask(0.0), ..*self }, &inputs),
            Action::Last => self.place_at_last_steps(builder, step),
        })
    }
}

impl Sequences {
    fn place_at_last_steps(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<ValueId> {
        let shape = builder.shape(step.inputs[0])?;
        let only =
            |kept| Shape::from_iter((0..shape.len()).map(|axis| if axis == kept { shape[axis] } else { 1 }));
        let count = shape[self.step_axis];
        let counts = builder.emit(Range { start: 1.0, step: 1.0, count, dtype: DType::I64 }, &[])?;
        let counts = builder.reshape(counts, &only(self.step_axis))?;
        let lengths = match step.inputs.get(1) {
            Some(&lengths) => builder.reshape(lengths, &only(1 - self.step_axis))?,
            None => builder.scalar(count as f64, DType::I64)?,
        };
        let lengths = builder.cast(lengths, DType::I64)?;
        let is_last = builder.compare(Arithmetic::Equal, counts, lengths)?;
        let gradient = builder.insert_axis(step.gradient, self.step_axis as i64)?;
        builder.only_where(is_last, gradient)
    }
}
