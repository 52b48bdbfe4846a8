//! Keeping images channels-last, as the convolutions need them, from the first layer to the last.
//!
//! A value's twin holds the same elements with axis 1 moved to the end. A step that can work on twins
//! does, and is followed by a transposition that restores its outputs. Nearly all of those end up unused.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::packed::Packed;
use crate::graph::{Graph, Source, Step};
use crate::ops::images::Channels;
use crate::ops::tensor::{Binary, Reshape, Transpose};
use crate::ops::{Fact, Shapes, Twin, ValueId, ValueIds};
use crate::tensor::{PartialShape, Shape};

pub(in crate::plan) fn keep_channels_last(graph: &mut Graph) {
    let steps = std::mem::take(&mut graph.steps);
    let mut layouts = Layouts { graph, twins: HashMap::new(), computed_as_twins: HashSet::new() };
    for step in steps {
        if !layouts.rewrite(&step) {
            layouts.graph.steps.push(step);
        }
    }
}

struct Layouts<'a> {
    graph: &'a mut Graph,
    twins: HashMap<ValueId, ValueId>,
    computed_as_twins: HashSet<ValueId>,
}

fn twin_axes(rank: usize) -> Shape {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Where each axis of a value lies in its twin.
fn restoring_axes(rank: usize) -> Shape {
    [0, rank - 1].into_iter().chain(1..rank - 1).collect()
}

fn permuted(shape: &[usize], axes: &[usize]) -> Shape {
    axes.iter().map(|&axis| shape[axis]).collect()
}

impl Layouts<'_> {
    /// Adds steps that replace `step`, or says that it stays.
    fn rewrite(&mut self, step: &Step) -> bool {
        let is_planned = step.inputs.iter().chain(&step.outputs).all(|&id| self.graph.spec(id).is_some());
        if step.inputs.is_empty() || !is_planned || step.operator.is_composite() {
            return false;
        }
        if let Some(packed) = step.downcast::<Packed>().filter(|packed| !packed.is_dense()) {
            self.rewrite_packed(step, packed);
            return true;
        }
        let (input, output) = (self.shape(step.inputs[0]), self.shape(step.outputs[0]));
        let follows_twin = step.inputs.iter().any(|id| self.computed_as_twins.contains(id));
        if let Some(Transpose { axes }) = step.downcast().filter(|_| input.len() >= 3) {
            if follows_twin {
                let axes = permuted(&restoring_axes(axes.len()), axes);
                self.permute(step, self.twins[&step.inputs[0]], axes, step.outputs[0]);
            } else if *axes == restoring_axes(axes.len()) {
                self.set_twin(step.outputs[0], step.inputs[0]);
            }
            return follows_twin;
        }
        if !follows_twin || output.len() < 3 {
            return false;
        }
        if step.operator.is_reshape() {
            let keeps_channels = input.len() >= 3 && input[..2] == output[..2];
            if keeps_channels {
                let twin = self.twin(step, step.inputs[0], input.len());
                let shape = permuted(&output, &twin_axes(output.len()));
                self.push_on_twins(step.sibling(Reshape { shape }, &[twin], step.outputs[0]));
            }
            return keeps_channels;
        }
        let is_indifferent = step.operator.is_elementwise() || step.downcast::<Binary>().is_some();
        let itself = is_indifferent.then(|| Twin { operator: step.operator.clone(), images: Twin::ALL });
        let twin = itself.or_else(|| step.operator.channels_last(output.len()));
        twin.is_some_and(|twin| self.rewrite_as(twin, step, output.len()))
    }

    fn rewrite_packed(&mut self, step: &Step, packed: &Packed) {
        let (mut inputs, rank) = (step.inputs.clone(), self.shape(step.outputs[0]).len());
        // The first layer reads its few planes as they are.
        let reads = if self.twins.contains_key(&inputs[0]) { Channels::Last } else { Channels::First };
        let images = [(0, reads == Channels::Last), (inputs.len() - 1, packed.tail.residual.is_some())];
        for (index, _) in images.into_iter().filter(|&(_, needs_twin)| needs_twin) {
            inputs[index] = self.twin(step, inputs[index], rank);
        }
        let packed = Packed { reads, writes: Channels::Last, ..packed.clone() };
        self.push_on_twins(step.sibling(packed, &inputs, step.outputs[0]));
    }

    fn rewrite_as(&mut self, Twin { operator, images }: Twin, step: &Step, rank: usize) -> bool {
        let images = images.min(step.inputs.len());
        let broadcasts = step.downcast::<Binary>().is_some();
        let fits =
            |&id: &ValueId| self.shape(id).len() == rank || (broadcasts && self.shape(id).len() < rank);
        if !step.inputs[..images].iter().chain(&step.outputs).all(fits) {
            return false;
        }
        let mut inputs = step.inputs.clone();
        inputs[..images].iter_mut().for_each(|input| *input = self.twin(step, *input, rank));
        // The operator's own rule has the last word on whether it takes this layout.
        let shapes: Vec<_> = inputs.iter().map(|&id| self.shape(id)).collect();
        let found = operator.shapes(&Vec::from_iter(shapes.iter().map(Shape::as_slice)), self.graph.mode);
        let expected: Shapes =
            step.outputs.iter().map(|&id| permuted(&self.shape(id), &twin_axes(rank))).collect();
        let agrees = found.is_ok_and(|found| found == expected);
        if agrees {
            self.push_on_twins(Step { operator, inputs, ..step.clone() });
        }
        agrees
    }

    /// Adds `step`, which reads twins, with twins in place of its outputs.
    fn push_on_twins(&mut self, step: Step) {
        let rank = self.shape(step.outputs[0]).len();
        let twins: ValueIds = step
            .outputs
            .iter()
            .map(|&id| self.like(id, &permuted(&self.shape(id), &twin_axes(rank))))
            .collect();
        self.graph.steps.push(Step { outputs: twins.clone(), ..step.clone() });
        for (&id, twin) in step.outputs.iter().zip(twins) {
            self.set_twin(id, twin);
            self.permute(&step, twin, restoring_axes(rank), id);
        }
    }

    fn set_twin(&mut self, id: ValueId, twin: ValueId) {
        self.twins.insert(id, twin);
        self.computed_as_twins.insert(id);
    }

    /// The twin of a value, after leading axes of extent 1 have brought it to `rank`, as in broadcasting.
    fn twin(&mut self, reader: &Step, id: ValueId, rank: usize) -> ValueId {
        let mut shape = self.shape(id);
        let mut planar = id;
        if shape.len() < rank {
            shape.insert_many(0, std::iter::repeat_n(1, rank - shape.len()));
            planar = self.like(id, &shape);
            self.graph.steps.push(reader.sibling(Reshape { shape: shape.clone() }, &[id], planar));
        } else if let Some(&twin) = self.twins.get(&id) {
            return twin;
        }
        let twin = self.like(planar, &permuted(&shape, &twin_axes(rank)));
        if self.graph.values[id].source == Source::Constant && self.graph.constant(id).is_none() {
            self.graph.values[twin].source = Source::Constant;
        } else {
            self.permute(reader, planar, twin_axes(rank), twin);
        }
        self.twins.insert(planar, twin);
        twin
    }

    fn permute(&mut self, cause: &Step, input: ValueId, axes: Shape, output: ValueId) {
        let shape = self.shape(input);
        let mut step = cause.sibling(Reshape { shape: permuted(&shape, &axes) }, &[input], output);
        if !axes.iter().filter(|&&axis| shape[axis] != 1).is_sorted() {
            step.operator = Arc::new(Transpose { axes });
        }
        self.graph.steps.push(step);
    }

    /// A new value with the dtype of another.
    fn like(&mut self, id: ValueId, shape: &[usize]) -> ValueId {
        let fact = Fact { dtype: self.graph.fact(id).dtype, shape: PartialShape::known(shape), value: None };
        self.graph.add_value(Source::Step, fact)
    }

    fn shape(&self, id: ValueId) -> Shape {
        self.graph.shape(id).expect("only steps with planned shapes are rewritten")
    }
}
