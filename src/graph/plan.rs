//! A graph made ready for one set of input shapes, and the loop that runs it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::arena::{self, Layout, Readable};
use super::flat::{Graph, Source, Step, ValueId};
use super::passes;
use crate::Result;
use crate::cpu::Cpu;
use crate::memory::Spares;
use crate::ops::Context;
use crate::tensor::{Locks, ShapeMode, Spec, Tensor, View, ViewMut, show};

/// One row of a profile. Nodes that were fused into another have none of their own.
#[derive(Clone, Debug)]
pub struct LayerTime {
    pub name: String,
    pub operator: String,
    /// The shapes of the first input and the first output, in the layout that the layer runs in.
    pub shapes: String,
    pub time: Duration,
}

pub(super) struct Plan {
    pub graph: Graph,
    pub mode: ShapeMode,
    /// The value that holds each value's bytes: itself, unless it is only a reshaped view.
    pub roots: Vec<ValueId>,
    /// Where each root that has a planned shape lies in the arena.
    pub ranges: Vec<Range<usize>>,
    /// The last step that reads each root.
    last_uses: Vec<usize>,
    constants: Vec<Tensor>,
    arena_len: usize,
}

/// The values of a running pass that are not in the arena.
struct Frame<'a> {
    inputs: &'a [&'a Tensor],
    locks: Locks<'a>,
    /// Those whose shapes depend on data.
    unplanned: HashMap<ValueId, Tensor>,
}

impl Plan {
    /// `graph` has the spec of every value that can be known ahead.
    pub fn new(mut graph: Graph, context: &Context<'_>) -> Result<Self> {
        passes::specialise(&mut graph, context)?;
        Self::arrange(graph, context.mode)
    }

    /// Gives each value of a rewritten graph its place.
    pub fn arrange(mut graph: Graph, mode: ShapeMode) -> Result<Self> {
        let mut roots: Vec<ValueId> = (0..graph.values.len()).collect();
        let values = &graph.values;
        graph.steps.retain(|step| {
            let is_view = step.operator.is_reshape() && values[step.outputs[0]].spec.is_some();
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
                ranges[id] = layout.take(graph.spec(id).map_or(0, Spec::byte_len))?;
                occupied[id] = ranges[id].clone();
            }
            for root in step.inputs.iter().chain(&step.outputs).map(|&id| roots[id]) {
                if last_uses[root] == index {
                    layout.give_back(&std::mem::take(&mut occupied[root]));
                }
            }
        }
        let constants = (0..roots.len()).filter_map(|id| graph.constant(id).cloned()).collect();
        Ok(Self { graph, mode, roots, ranges, last_uses, constants, arena_len: layout.len() })
    }

    pub fn arena_len(&self) -> usize {
        self.arena_len
    }

    pub fn output_specs(&self) -> Vec<Option<Spec>> {
        self.graph.outputs.iter().map(|&id| self.graph.spec(id).cloned()).collect()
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
        let mut frame = Frame { inputs, locks, unplanned: HashMap::new() };
        cpu.enter(|cpu| {
            let context = Context { cpu, mode: self.mode };
            self.graph.steps.iter().enumerate().try_for_each(|(index, step)| {
                let start = profile.is_some().then(Instant::now);
                let results = self.run_step(step, &context, &mut arena, &frame)?;
                frame.unplanned.extend(step.outputs.iter().copied().zip(results));
                frame.unplanned.retain(|&id, _| self.last_uses[id] > index);
                if let Some((profile, start)) = profile.as_mut().zip(start) {
                    profile.push(self.layer_time(step, start.elapsed()));
                }
                Ok(())
            })
        })?;
        let (readable, _) = arena::split(&mut arena, &[]);
        let copy = |&id: &ValueId| match frame.unplanned.get(&id) {
            Some(tensor) => tensor.cast(tensor.dtype()),
            None => {
                let view = self.view(id, &readable, &frame);
                Tensor::build(Spec::new(view.shape, view.dtype)?, |output| {
                    output.copy_from(view);
                    Ok(())
                })
            }
        };
        self.graph.outputs.iter().map(copy).collect()
    }

    /// Gives the step's outputs if they have no place in the arena.
    fn run_step(
        &self,
        step: &Step,
        context: &Context<'_>,
        arena: &mut [u8],
        frame: &Frame<'_>,
    ) -> Result<SmallVec<[Tensor; 1]>> {
        let ranges: SmallVec<[_; 2]> = step.outputs.iter().map(|&id| self.ranges[id].clone()).collect();
        let (readable, writable) = arena::split(arena, &ranges);
        let unplanned = Locks::new(step.inputs.iter().filter_map(|id| frame.unplanned.get(id)), []);
        let view = |&id: &ValueId| match frame.unplanned.get(&id) {
            Some(tensor) => unplanned.view(tensor),
            None => self.view(id, &readable, frame),
        };
        let inputs: SmallVec<[View; 4]> = step.inputs.iter().map(view).collect();
        let outputs: Option<SmallVec<[ViewMut; 2]>> = (step.outputs.iter().zip(writable))
            .map(|(&id, bytes)| {
                self.graph.spec(id).map(|spec| ViewMut { shape: spec.shape(), dtype: spec.dtype(), bytes })
            })
            .collect();
        let outcome = match outputs {
            Some(mut outputs) => step.operator.fill(context, &inputs, &mut outputs).map(|()| SmallVec::new()),
            None => step.operator.evaluate(context, &inputs),
        };
        outcome.map_err(|error| step.explain(error, inputs.iter().map(|input| show(input.shape))))
    }

    /// A value that has a planned shape.
    fn view<'a>(&'a self, id: ValueId, arena: &Readable<'a>, frame: &'a Frame<'_>) -> View<'a> {
        let root = self.roots[id];
        let bytes = match &self.graph.values[root].source {
            Source::Input(position) => frame.locks.view(frame.inputs[*position]).bytes,
            Source::Constant(tensor) => frame.locks.view(tensor).bytes,
            Source::Outline | Source::Variable(_) => &[],
            Source::Step => arena.get(&self.ranges[root]),
        };
        let spec = self.graph.spec(id).expect("the value is not among the unplanned");
        View { shape: spec.shape(), dtype: spec.dtype(), bytes }
    }

    pub fn layer_time(&self, step: &Step, time: Duration) -> LayerTime {
        let shape = |ids: &[ValueId]| {
            ids.first().and_then(|&id| self.graph.shape(id)).map_or_else(|| "?".to_owned(), show)
        };
        let shapes = format!("{} -> {}", shape(&step.inputs), shape(&step.outputs));
        LayerTime { name: step.name.to_string(), operator: passes::describe(step), shapes, time }
    }
}
