//! Passes that remove work, whatever the operators are.

use std::collections::HashMap;

use smallvec::SmallVec;

use crate::graph::flat::{Graph, Source, Step, ValueId};
use crate::ops::{Context, InputUse};
use crate::tensor::{Locks, Tensor, View, show};
use crate::{ErrorKind, Result};

/// Drops the steps for which `stand_ins` gives values that are equal to their outputs.
fn replace_steps(graph: &mut Graph, mut stand_ins: impl FnMut(&Step) -> Option<Vec<ValueId>>) {
    let mut current: Vec<ValueId> = (0..graph.values.len()).collect();
    graph.steps.retain_mut(|step| {
        step.inputs.iter_mut().for_each(|id| *id = current[*id]);
        let Some(stand_ins) = stand_ins(step) else { return true };
        step.outputs.iter().zip(stand_ins).for_each(|(&id, stand_in)| current[id] = stand_in);
        false
    });
    graph.outputs.iter_mut().for_each(|id| *id = current[*id]);
}

/// Dropout, BlockGrad and their kin would otherwise stand between steps that can be fused.
pub(super) fn bypass_identities(graph: &mut Graph) {
    replace_steps(graph, |step| {
        (step.operator.is_reshape() && step.operator.is_elementwise()).then(|| vec![step.inputs[0]])
    });
}

pub(super) fn merge_duplicates(graph: &mut Graph) {
    let specs: Vec<_> = graph.values.iter().map(|value| value.spec.clone()).collect();
    let mut seen = HashMap::new();
    replace_steps(graph, |step| {
        // A pass's own operators differ in more than their attributes show.
        if !step.operator.is_deterministic() || crate::ops::find(step.kind).is_none() {
            return None;
        }
        let key = (step.kind, step.attributes.clone(), step.inputs.clone(), specs[step.outputs[0]].clone());
        let first = seen.entry(key).or_insert_with(|| step.outputs.to_vec());
        (first[0] != step.outputs[0]).then(|| first.clone())
    });
}

/// Cuts the links along which only a shape flows, so that anchors and the like become constants.
pub(super) fn outline_shape_inputs(graph: &mut Graph) {
    let (mut steps, mut outlines) = (std::mem::take(&mut graph.steps), HashMap::new());
    for step in &mut steps {
        for (index, id) in step.inputs.iter_mut().enumerate() {
            if step.operator.input_use(index) == InputUse::ShapeOnly
                && let Some(spec) = graph.spec(*id).cloned()
            {
                *id = *outlines
                    .entry(spec.clone())
                    .or_insert_with(|| graph.add_value(Source::Outline, Some(spec)));
            }
        }
    }
    graph.steps = steps;
}

/// Frees each constant as soon as a pass has dealt with its last reader, so that the weights are never
/// in memory twice over.
pub(super) struct ConstantReaders(Vec<usize>);

impl ConstantReaders {
    pub fn of(graph: &Graph) -> Self {
        let mut counts = vec![0; graph.values.len()];
        graph
            .steps
            .iter()
            .flat_map(|step| &step.inputs)
            .chain(&graph.outputs)
            .for_each(|&id| counts[id] += 1);
        Self(counts)
    }

    pub fn release(&mut self, graph: &mut Graph, constants: &[ValueId]) {
        for &id in constants {
            self.0[id] -= 1;
            if self.0[id] == 0 {
                graph.values[id].source = Source::Outline;
            }
        }
    }
}

pub(super) fn fold_constants(graph: &mut Graph, context: &Context<'_>) -> Result<()> {
    let mut readers = ConstantReaders::of(graph);
    for step in std::mem::take(&mut graph.steps) {
        let is_known =
            |&id: &ValueId| matches!(graph.values[id].source, Source::Constant(_) | Source::Outline);
        if !step.operator.is_deterministic()
            || step.operator.has_data_dependent_shape()
            || !step.inputs.iter().all(is_known)
        {
            graph.steps.push(step);
            continue;
        }
        match evaluate(graph, &step, context) {
            Ok(results) => {
                step.outputs.iter().zip(results).for_each(|(&id, result)| graph.set_constant(id, result))
            }
            // Its shape is not known yet, or is wrong, which inference reports better.
            Err(error) if error.kind() == ErrorKind::Failed && graph.spec(step.outputs[0]).is_none() => {
                graph.steps.push(step);
                continue;
            }
            Err(error) => return Err(error),
        }
        readers.release(graph, &step.inputs);
    }
    Ok(())
}

fn evaluate(graph: &Graph, step: &Step, context: &Context<'_>) -> Result<SmallVec<[Tensor; 1]>> {
    let locks = Locks::new(step.inputs.iter().filter_map(|&id| graph.constant(id)), []);
    let view = |&id: &ValueId| {
        let spec = graph.spec(id).expect("constants and outlines have specs");
        let bytes = graph.constant(id).map_or(&[][..], |tensor| locks.view(tensor).bytes);
        View { shape: spec.shape(), dtype: spec.dtype(), bytes }
    };
    let inputs: SmallVec<[View; 4]> = step.inputs.iter().map(view).collect();
    let results = match step.outputs.iter().map(|&id| graph.spec(id).cloned()).collect() {
        Some(specs) => step.operator.evaluate_as(specs, context, &inputs),
        None => step.operator.evaluate(context, &inputs),
    };
    results.map_err(|error| step.explain(error, inputs.iter().map(|input| show(input.shape))))
}

/// Drops the steps and constants that no output depends on.
pub(super) fn remove_unused(graph: &mut Graph) {
    let mut is_used = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|&id| is_used[id] = true);
    graph.steps.reverse();
    graph.steps.retain(|step| {
        let is_needed = step.outputs.iter().any(|&id| is_used[id]);
        step.inputs.iter().for_each(|&id| is_used[id] |= is_needed);
        is_needed
    });
    graph.steps.reverse();
    for (value, is_used) in graph.values.iter_mut().zip(is_used) {
        if !is_used && matches!(value.source, Source::Constant(_)) {
            value.source = Source::Outline;
        }
    }
}
