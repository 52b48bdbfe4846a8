//! A rewritten graph with a place for each value, and the loop that runs it on the CPU.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::arena::{self, Layout, Readable};
use super::{LayerTime, PlannedStep};
use crate::Result;
use crate::cpu::Cpu;
use crate::graph::{Graph, Source, Step, Tensors, Value};
use crate::memory::{Reservation, Spares};
use crate::ops::{Context, Fact, ValueId};
use crate::tensor::{Locks, Spec, Tensor, View, ViewMut, show};

pub(super) struct Plan {
    pub graph: Graph,
    /// `None` where the shape depends on data. Such a value has no place, and is allocated as the graph runs.
    pub specs: Vec<Option<Spec>>,
    /// The value that holds each value's bytes: itself, unless it is only a reshaped view.
    pub roots: Vec<ValueId>,
    /// Where each root that has a planned shape lies in the arena.
    pub ranges: Vec<Range<usize>>,
    /// The last step that reads each root.
    last_uses: Vec<usize>,
    constants: Vec<Tensor>,
    arena_len: usize,
    _tables: Reservation,
}

/// The values whose shapes depend on data.
pub(super) type Unplanned = HashMap<ValueId, Tensor>;

/// The values of a running pass that are not in the arena.
struct Frame<'a> {
    inputs: &'a [&'a Tensor],
    locks: Locks<'a>,
    unplanned: Unplanned,
}

impl Plan {
    /// Gives each value of a rewritten graph its place.
    pub fn arrange(mut graph: Graph) -> Result<Self> {
        graph.remove_unused();
        let specs: Vec<_> = graph.values.iter().map(|value| value.fact.spec()).collect();
        let mut roots: Vec<ValueId> = (0..specs.len()).collect();
        graph.steps.retain(|step| {
            let is_view = step.operator.is_reshape() && has_known_shapes(step, &specs);
            if is_view {
                roots[step.outputs[0]] = roots[step.inputs[0]];
            }
            !is_view
        });
        let mut last_uses = vec![0; roots.len()];
        for (index, step) in graph.steps.iter().enumerate() {
            step.inputs.iter().chain(&step.outputs).for_each(|&id| last_uses[roots[id]] = index);
        }
        graph.outputs.iter().for_each(|&id| last_uses[roots[id]] = usize::MAX);

        let (mut layout, mut ranges) = (Layout::default(), vec![0..0; roots.len()]);
        let mut occupied = ranges.clone();
        for (index, step) in graph.steps.iter().enumerate() {
            for &id in &step.outputs {
                ranges[id] = layout.take(specs[id].as_ref().map_or(0, Spec::byte_len))?;
                occupied[id] = ranges[id].clone();
            }
            for root in step.inputs.iter().chain(&step.outputs).map(|&id| roots[id]) {
                if last_uses[root] == index {
                    layout.give_back(&std::mem::take(&mut occupied[root]));
                }
            }
        }
        let constants = (0..roots.len()).filter_map(|id| graph.constant(id).cloned()).collect();
        graph.values.shrink_to_fit();
        let tables = Reservation::new(table_bytes(&graph))?;
        Ok(Self {
            graph,
            specs,
            roots,
            ranges,
            last_uses,
            constants,
            arena_len: layout.len(),
            _tables: tables,
        })
    }

    pub fn arena_len(&self) -> usize {
        self.arena_len
    }

    /// The memory that the plan holds beyond the first `shared` values, which are its model's.
    pub fn own_bytes(&self, shared: usize) -> usize {
        let constants = (shared..self.specs.len()).filter_map(|id| self.graph.constant(id));
        table_bytes(&self.graph) + constants.map(|constant| constant.spec().byte_len()).sum::<usize>()
    }

    pub fn output_specs(&self) -> Vec<Option<Spec>> {
        self.graph.outputs.iter().map(|&id| self.specs[id].clone()).collect()
    }

    /// Whether the step's rules have been checked, so that its kernel can write straight to the planned places.
    pub fn is_planned(&self, step: &Step) -> bool {
        has_known_shapes(step, &self.specs)
    }

    /// `inputs` have the planned specs. The outputs share storage with nothing.
    pub fn run(
        &self,
        cpu: &Cpu,
        arenas: &Arc<Spares>,
        inputs: &[&Tensor],
        mut profile: Option<&mut Vec<LayerTime>>,
    ) -> Result<Vec<Tensor>> {
        let mut arena = arenas.lend::<u8>(self.arena_len)?;
        let locks = Locks::new(inputs.iter().copied().chain(&self.constants), []);
        let mut frame = Frame { inputs, locks, unplanned: Unplanned::new() };
        cpu.enter(|cpu| {
            let context = Context { cpu, mode: self.graph.mode };
            self.graph.steps.iter().enumerate().try_for_each(|(index, step)| {
                context.check_interruption()?;
                let start = profile.is_some().then(Instant::now);
                self.advance(index, &context, &mut arena, &mut frame)?;
                if let Some((profile, start)) = profile.as_mut().zip(start) {
                    profile
                        .push(LayerTime { time: start.elapsed(), step: PlannedStep::of(step, &self.graph) });
                }
                Ok(())
            })
        })?;
        let (readable, _) = arena::split(&mut arena, &[]);
        let copy = |&id: &ValueId| match frame.unplanned.get(&id) {
            Some(tensor) => tensor.cast(tensor.dtype()),
            None => Tensor::copy_of(self.view(id, &readable, &frame)),
        };
        self.graph.outputs.iter().map(copy).collect()
    }

    /// Runs one step of a pass that holds no locks between its steps.
    pub fn run_alone(
        &self,
        index: usize,
        context: &Context<'_>,
        arena: &mut [u8],
        inputs: &[&Tensor],
        unplanned: &mut Unplanned,
    ) -> Result<()> {
        let locks =
            Locks::new(self.graph.steps[index].inputs.iter().filter_map(|&id| self.stored(id, inputs)), []);
        let mut frame = Frame { inputs, locks, unplanned: std::mem::take(unplanned) };
        let outcome = self.advance(index, context, arena, &mut frame);
        *unplanned = frame.unplanned;
        outcome
    }

    /// Shows a value of such a pass to `read`, which may lock any array.
    pub fn read(
        &self,
        id: ValueId,
        arena: &[u8],
        inputs: &[&Tensor],
        unplanned: &Unplanned,
        read: &mut dyn FnMut(View<'_>) -> Result<()>,
    ) -> Result<()> {
        match (&self.specs[id], self.stored(id, inputs)) {
            (None, _) => unplanned[&id].read(read),
            (Some(spec), Some(stored)) => stored.cast(spec.dtype())?.reshaped(spec.shape())?.read(read),
            (Some(spec), None) => {
                let bytes = &arena[self.ranges[self.roots[id]].clone()];
                read(View { shape: spec.shape(), dtype: spec.dtype(), bytes })
            }
        }
    }

    /// The input or the constant that holds a value's bytes.
    fn stored<'a>(&'a self, id: ValueId, inputs: &[&'a Tensor]) -> Option<&'a Tensor> {
        match self.graph.values[self.roots[id]].source {
            Source::Input(position) => Some(inputs[position]),
            Source::Constant => self.graph.constant(self.roots[id]),
            Source::Step => None,
        }
    }

    /// Runs a step, and puts its outputs where later ones look for them.
    fn advance(
        &self,
        index: usize,
        context: &Context<'_>,
        arena: &mut [u8],
        frame: &mut Frame<'_>,
    ) -> Result<()> {
        let step = &self.graph.steps[index];
        for (&id, result) in step.outputs.iter().zip(self.run_step(step, context, arena, frame)?) {
            match self.specs[id] {
                Some(_) => result.read(|view| arena[self.ranges[id].clone()].copy_from_slice(view.bytes)),
                None => drop(frame.unplanned.insert(id, result)),
            }
        }
        frame.unplanned.retain(|&id, _| self.last_uses[id] > index);
        Ok(())
    }

    /// Gives the step's outputs, unless it could write them to their places.
    fn run_step(
        &self,
        step: &Step,
        context: &Context<'_>,
        arena: &mut [u8],
        frame: &Frame<'_>,
    ) -> Result<Tensors> {
        let ranges: SmallVec<[_; 2]> = step.outputs.iter().map(|&id| self.ranges[id].clone()).collect();
        let (readable, writable) = arena::split(arena, &ranges);
        let unplanned = Locks::new(step.inputs.iter().filter_map(|id| frame.unplanned.get(id)), []);
        let view = |&id: &ValueId| match frame.unplanned.get(&id) {
            Some(tensor) => unplanned.view(tensor),
            None => self.view(id, &readable, frame),
        };
        let inputs: SmallVec<[View; 4]> = step.inputs.iter().map(view).collect();
        let outcome = if self.is_planned(step) {
            let mut outputs: SmallVec<[ViewMut; 2]> =
                (step.outputs.iter().flat_map(|&id| &self.specs[id]).zip(writable))
                    .map(|(spec, bytes)| ViewMut { shape: spec.shape(), dtype: spec.dtype(), bytes })
                    .collect();
            step.operator.fill(context, &inputs, &mut outputs).map(|()| Tensors::new())
        } else {
            self.evaluate(step, &inputs, &frame.unplanned, context)
        };
        outcome.map_err(|error| step.explain(error, inputs.iter().map(|input| show(input.shape))))
    }

    /// Checks a step that could not be checked ahead, and runs it into new tensors.
    pub fn evaluate(
        &self,
        step: &Step,
        inputs: &[View<'_>],
        unplanned: &Unplanned,
        context: &Context<'_>,
    ) -> Result<Tensors> {
        let results = if step.operator.is_composite() {
            let fact = |(&id, &view): (&ValueId, &View<'_>)| match unplanned.get(&id) {
                Some(tensor) => Ok(tensor.clone().into()),
                None if self.graph.values[id].source == Source::Constant => Ok(self.graph.fact(id).clone()),
                None => Tensor::copy_of(view).map(Fact::from),
            };
            let inputs = step.inputs.iter().zip(inputs).map(fact).collect::<Result<Vec<_>>>()?;
            self.graph.evaluate_step(step, &inputs, context)?
        } else {
            step.operator.evaluate(context, inputs)?
        };
        ensure!(
            results.len() == step.outputs.len(),
            "there are {} results, not {}",
            results.len(),
            step.outputs.len()
        );
        for (&id, result) in step.outputs.iter().zip(&results) {
            self.graph.fact(id).clone().merge(&result.spec().into())?;
        }
        Ok(results)
    }

    /// A value that has a planned shape.
    fn view<'a>(&'a self, id: ValueId, arena: &Readable<'a>, frame: &'a Frame<'_>) -> View<'a> {
        let root = self.roots[id];
        let bytes = match self.graph.values[root].source {
            Source::Input(position) => frame.locks.view(frame.inputs[position]).bytes,
            Source::Constant => {
                self.graph.constant(root).map_or(&[][..], |tensor| frame.locks.view(tensor).bytes)
            }
            Source::Step => arena.get(&self.ranges[root]),
        };
        let spec = self.specs[id].as_ref().expect("the value is not among the unplanned");
        View { shape: spec.shape(), dtype: spec.dtype(), bytes }
    }
}

fn has_known_shapes(step: &Step, specs: &[Option<Spec>]) -> bool {
    !step.operator.is_composite()
        && !step.operator.has_data_dependent_shape()
        && step.inputs.iter().chain(&step.outputs).all(|&id| specs[id].is_some())
}

fn table_bytes(graph: &Graph) -> usize {
    let for_each_value = size_of::<(Value, Option<Spec>, ValueId, Range<usize>, usize)>();
    graph.values.len() * for_each_value + graph.steps.capacity() * size_of::<Step>()
}
