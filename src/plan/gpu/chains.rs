//! Element-wise steps that feed only each other become one kernel, so that what lies between them is never stored.

use std::collections::{BTreeMap, BinaryHeap, HashMap};

use crate::Result;
use crate::graph::{Graph, Links, Step};
use crate::ops::gpu::{Elementwise, Expression, Term};
use crate::ops::strided::Strided;
use crate::ops::tensor::{Expand, Slice};
use crate::ops::{DTypes, GpuKernel, Op, Operand, Operator, Shapes, ValueId, Work};
use crate::tensor::{DType, Shape, ShapeMode, Spec};

/// It bounds a kernel's parameters, and the time to compile it.
const MOST_STEPS: usize = 24;
const MOST_INPUTS: usize = 10;
/// A value that is broadcast is computed anew for each element that reads it. Beyond so many, that costs more than a
/// launch of its own.
const MOST_RECOMPUTED: usize = 1 << 20;

/// It exists only in a GPU's plan, for the shapes that it was made for.
pub(in crate::plan) struct Chain {
    /// The operators that it stands for.
    pub parts: Vec<Op>,
    expression: Expression,
    result: Term,
    output: Spec,
}

impl Operator for Chain {
    on_gpu!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(Shapes::from_iter([self.output.shape().into()]))
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(DTypes::from_iter([self.output.dtype()]))
    }
}

impl GpuKernel for Chain {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.compute(outputs[0], &self.expression, self.result, inputs)
    }
}

/// What a step can be in a chain.
enum Link<'a> {
    Function(&'a dyn Elementwise),
    /// It hands on its input, broadcast.
    Expand,
    /// It hands on its input, under another shape.
    Reshape,
    /// Its reader takes the elements from the whole array.
    Slice(&'a Slice),
}

/// A graph's steps, with their values' specs.
struct Finder<'a> {
    graph: &'a Graph,
    links: Links,
    specs: Vec<Option<Spec>>,
}

/// The positions of a chain's steps, each with its frame: the shape that it broadcasts to, and whose elements in order
/// are those of the chain's output.
type Members = BTreeMap<usize, Shape>;

pub(super) fn fuse(graph: &mut Graph) {
    graph.remove_unused();
    let specs = (0..graph.values.len()).map(|id| graph.spec(id)).collect();
    let finder = Finder { graph, links: Links::of(graph), specs };
    let (mut is_taken, mut chains) = (vec![false; graph.steps.len()], Vec::new());
    for last in (0..graph.steps.len()).rev() {
        if is_taken[last] || !matches!(finder.link(last), Some(Link::Function(_))) {
            continue;
        }
        let members = finder.members(last);
        if let Some(chain) = finder.chain(&members) {
            members.keys().for_each(|&position| is_taken[position] = true);
            chains.push((last, chain));
        }
    }
    chains.into_iter().for_each(|(position, chain)| graph.steps[position] = chain);
    graph.remove_unused();
}

impl Finder<'_> {
    fn spec(&self, id: ValueId) -> &Spec {
        self.specs[id].as_ref().expect("a link's values have specs")
    }

    fn link(&self, position: usize) -> Option<Link<'_>> {
        let step = &self.graph.steps[position];
        let is_sized = |&id: &ValueId| self.specs[id].as_ref().is_some_and(|spec| spec.count() > 0);
        if step.operator.is_composite() || !step.inputs.iter().chain(&step.outputs).all(is_sized) {
            None
        } else if step.operator.is_reshape() {
            Some(Link::Reshape)
        } else if step.downcast::<Expand>().is_some() {
            Some(Link::Expand)
        } else {
            let function = || step.operator.gpu_kernel()?.as_elementwise().map(Link::Function);
            step.downcast().map(Link::Slice).or_else(function)
        }
    }

    /// How the step at `position` sees its input at `index`, if not by its own shape.
    fn parameter_shape(&self, function: &dyn Elementwise, step: &Step, index: usize) -> Option<Shape> {
        let rank = self.spec(step.outputs[0]).shape().len();
        function.parameter_shape(index, self.spec(step.inputs[index]).count(), rank)
    }

    /// Goes back from the last step. A value's readers all come after its writer, so they have been decided before it.
    fn members(&self, last: usize) -> Members {
        let output = self.spec(self.graph.steps[last].outputs[0]);
        let (mut members, mut inputs) = (Members::new(), Vec::new());
        let mut pending = BinaryHeap::from([last]);
        while let Some(position) = pending.pop().filter(|_| members.len() < MOST_STEPS) {
            let step = &self.graph.steps[position];
            let frame = if position == last {
                Some(output.shape().into())
            } else {
                self.frame(position, &members, output)
            };
            let mut grown = inputs.clone();
            grown.retain(|id| !step.outputs.contains(id) && !step.inputs.contains(id));
            grown.extend(&step.inputs);
            if let Some(frame) =
                frame.filter(|_| grown.len() <= MOST_INPUTS && !members.contains_key(&position))
            {
                members.insert(position, frame);
                inputs = grown;
                pending.extend(step.inputs.iter().filter_map(|&id| self.links.writer(id)));
            }
        }
        members
    }

    /// The frame of the step at `position`, if it can join `members`.
    fn frame(&self, position: usize, members: &Members, output: &Spec) -> Option<Shape> {
        let (link, id) = (self.link(position)?, self.graph.steps[position].outputs[0]);
        let frame_of = |reader: &usize| {
            let (frame, step) = (members.get(reader)?, &self.graph.steps[*reader]);
            let needs_memory = match self.link(*reader)? {
                Link::Function(function) => (0..step.inputs.len()).any(|index| {
                    step.inputs[index] == id && self.parameter_shape(function, step, index).is_some()
                }),
                Link::Slice(_) => true,
                Link::Expand | Link::Reshape => false,
            };
            (!needs_memory).then_some(frame)
        };
        let frames = self.links.readers(id)?.iter().map(frame_of).collect::<Option<Vec<_>>>()?;
        if self.spec(id).count() == output.count() {
            return Some(self.spec(id).shape().into());
        }
        let broadcasts =
            matches!(link, Link::Function(_) | Link::Expand) && output.count() <= MOST_RECOMPUTED;
        frames
            .first()
            .filter(|&first| broadcasts && frames.iter().all(|frame| frame == first))
            .copied()
            .cloned()
    }

    /// The step that does the work of all `members`, if that saves a kernel.
    fn chain(&self, members: &Members) -> Option<Step> {
        let steps = || members.keys().map(|&position| &self.graph.steps[position]);
        let parts =
            Vec::from_iter(steps().map(|step| step.operator.clone()).filter(|part| !part.is_reshape()));
        (parts.len() > 1).then_some(())?;
        let (mut expression, mut inputs, mut terms) = (Expression::default(), Vec::new(), HashMap::new());
        for (step, (&position, frame)) in steps().zip(members) {
            let link = self.link(position)?;
            let read = |(index, &id): (usize, &ValueId)| {
                if let Some(&term) = terms.get(&id) {
                    return term;
                }
                let shape = self.spec(id).shape();
                let layout = match link {
                    Link::Function(function) => Strided::broadcast(
                        self.parameter_shape(function, step, index).as_deref().unwrap_or(shape),
                        frame,
                    ),
                    Link::Expand => Strided::broadcast(shape, frame),
                    Link::Reshape => Strided::broadcast(shape, shape),
                    Link::Slice(slice) => slice.layout(shape),
                };
                let input = inputs.iter().position(|&known| known == id).unwrap_or_else(|| {
                    inputs.push(id);
                    inputs.len() - 1
                });
                expression.array(input, self.spec(id).dtype(), layout)
            };
            // A reshape may have further inputs, which only lend their shapes.
            let count = if matches!(link, Link::Function(_)) { step.inputs.len() } else { 1 };
            let operands = Vec::from_iter(step.inputs[..count].iter().enumerate().map(read));
            let term = match link {
                Link::Function(function) => {
                    function.express(&mut expression, &operands, self.spec(step.outputs[0]).dtype())?
                }
                _ => operands[0],
            };
            terms.insert(step.outputs[0], term);
        }
        let last = steps().next_back()?;
        let (result, output) = (terms[&last.outputs[0]], self.spec(last.outputs[0]));
        let chain = last.sibling(
            Chain { parts, expression, result, output: output.clone() },
            &inputs,
            last.outputs[0],
        );
        let specs = Vec::from_iter(inputs.iter().map(|&id| self.spec(id)));
        chain.operator.gpu_program(&specs, &[output]).map(|_| chain)
    }
}
