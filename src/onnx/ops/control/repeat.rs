//! Loop. Its body takes the iteration's number, the condition and the carried values. It gives the next condition,
//! the next carried values, and those to be stacked.

use std::iter::zip;
use std::sync::Arc;

use super::body::{Body, Pile};
use super::{Control, emit, single};
use crate::onnx::ops::prelude::*;
use crate::ops::Fact;
use crate::tensor::Spec;

/// Its inputs are the most iterations, the first condition, the carried values and the captured ones.
struct Repeat {
    body: Body,
    carried: usize,
}

pub fn read(node: &mut Node<'_>) -> Result<Lowering> {
    let (body, carried) = (Body::new(node.body("body")?), node.input_count().saturating_sub(2));
    ensure!((2..2 + carried).all(|index| node.has_input(index)), "a carried value is missing");
    let (inputs, outputs) = (2 + carried, 1 + carried.max(node.output_count()));
    ensure!(
        body.inputs.len() == inputs && body.outputs.len() >= outputs,
        "the body must have {inputs} inputs and {outputs} outputs"
    );
    let repeat = Arc::new(Repeat { body, carried });
    node.lower_all(move |b, x| {
        let most = x.get(0).map_or_else(|| b.integers(&[], &[i64::MAX]), Ok)?;
        let condition = x.get(1).map_or_else(|| b.scalar(1.0, DType::Bool), Ok)?;
        let carried = (2..2 + carried).map(|index| x[index]);
        let inputs =
            Vec::from_iter([most, condition].into_iter().chain(carried).chain(x.captured.iter().copied()));
        emit(b, repeat.clone(), &inputs)
    })
}

impl Repeat {
    /// The body's inputs in the first iteration. Some exporters declare the first two as vectors of one element.
    fn first_specs<'a>(&self, rest: impl Iterator<Item = &'a Spec>) -> Result<Vec<Spec>> {
        let scalar = |index: usize, dtype| match self.body.inputs[index].shape().rank() {
            None | Some(0) => Spec::new(&[], dtype),
            Some(_) => Spec::new(&[1], dtype),
        };
        Ok([scalar(0, DType::I64)?, scalar(1, DType::Bool)?].into_iter().chain(rest.cloned()).collect())
    }

    /// The number of iterations, if only constants bear on it.
    fn fixed_count(&self, facts: &[&Fact]) -> Option<usize> {
        let (graph, holds) =
            (&self.body.graph, |condition: &Tensor| single("", condition).is_ok_and(|is| is != 0));
        let keeps_going =
            graph.outputs[0] == graph.inputs[1] || graph.constant(graph.outputs[0]).is_some_and(holds);
        let most = single("", facts[0].value.as_ref()?).ok().filter(|&most| most < i64::MAX)?;
        usize::try_from(most).ok().filter(|_| keeps_going && facts[1].value.as_ref().is_some_and(holds))
    }
}

impl Control for Repeat {
    fn run(&self, context: &Context<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (most, mut goes_on) = (single("trip count", &inputs[0])?, single("condition", &inputs[1])? != 0);
        let specs = self.first_specs(inputs[2..].iter().map(Tensor::spec))?;
        let (first, captured) = inputs[2..].split_at(self.carried);
        let condition = Tensor::from_slice(specs[1].shape(), &[1_u8])?.cast(DType::Bool)?;
        let (mut carried, mut piles, mut iteration) = (first.to_vec(), Vec::new(), 0);
        while goes_on && iteration < most {
            let number = Tensor::from_slice(specs[0].shape(), &[iteration])?;
            let inputs = Vec::from_iter([&number, &condition].into_iter().chain(&carried).chain(captured));
            let mut outputs = self
                .body
                .run(context, &inputs)
                .map_err(|error| error.within(format_args!("iteration {iteration}")))?;
            Pile::add(&mut piles, &outputs[1 + self.carried..])?;
            goes_on = single("body's condition", &outputs[0])? != 0;
            carried = outputs.drain(1..=self.carried).collect();
            iteration += 1;
        }
        carried.extend(match iteration {
            0 => self.body.empty_piles(context, &specs, 1 + self.carried)?,
            _ => piles.into_iter().map(Pile::stacked).collect::<Result<_>>()?,
        });
        Ok(carried)
    }

    fn foresee(&self, context: &Context<'_>, specs: &[Spec], facts: &[&Fact]) -> Result<Option<Vec<Spec>>> {
        let Some(outputs) = self.body.foresee(context, &self.first_specs(specs[2..].iter())?)? else {
            return Ok(None);
        };
        let (carried, stacked) = outputs[1..].split_at(self.carried);
        let kept = zip(carried, &specs[2..]).map(|(next, first)| next.clone().filter(|next| next == first));
        let count = self.fixed_count(facts);
        Ok(kept.chain(stacked.iter().map(|item| Pile::spec(item.as_ref()?, count?).ok())).collect())
    }
}
