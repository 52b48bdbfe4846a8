//! A forward and a backward pass as one plan in one arena.

use std::collections::HashMap;
use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use super::delivery::{self, Delivery, Targets};
use super::{BoundGraph, Report, Request, Workplace};
use crate::cpu::Cpu;
use crate::graph::{Differentiated, Graph, Origin, Source, Tape, passes};
use crate::memory::Block;
use crate::ops::{Context, Fact, ValueId};
use crate::plan::cpu::{self, Packer};
use crate::plan::run::{Plan, Unplanned};
use crate::tensor::{Array, DType, PartialShape, Tensor, View, show};
use crate::{Error, ErrorKind, Result};

pub(super) struct Program {
    graph: Graph,
    outline: Arc<Outline>,
    packer: Packer,
    /// With the versions of the steady inputs that were packed for it.
    latest: Option<(Vec<u64>, Arc<Schedule>)>,
}

/// What goes into a program's graph, and what becomes of its outputs.
struct Outline {
    inputs: Vec<Array>,
    /// For each further input, the position of the output whose gradient it is.
    heads: Vec<usize>,
    /// By the position of the output that each hands on.
    forward: Vec<(usize, Delivery)>,
    backward: Vec<(usize, Delivery)>,
    /// For each request, the position of its input.
    wanted: Vec<Option<usize>>,
    /// Why there is no backward pass.
    obstacle: Option<Error>,
}

struct Schedule {
    plan: Plan,
    /// The steps before this one are the forward pass.
    first_backward: usize,
    /// For each input, whether the backward pass reads it.
    is_read_backwards: Vec<bool>,
}

/// A forward pass that has run, with the values that it has left for any number of backward passes.
pub(super) struct Pass {
    outline: Arc<Outline>,
    schedule: Arc<Schedule>,
    arena: Block<u8>,
    unplanned: Unplanned,
}

impl Program {
    pub fn new(BoundGraph { graph, inputs, wanted, reported }: BoundGraph, cpu: &Cpu) -> Result<Self> {
        let output_count = graph.outputs.len() - reported.len();
        let Differentiated { mut graph, heads, gradients, probes } =
            Tape::record(graph, output_count, &wanted, cpu)?.differentiate(cpu)?;
        for changing in
            wanted.iter().flatten().copied().chain(graph.updates.iter().map(|update| update.input))
        {
            graph.values[graph.inputs[changing]].is_steady = false;
        }
        passes::prepare(&mut graph, cpu)?;
        passes::specialise(&mut graph, cpu)?;

        let forward = (0..output_count)
            .map(|position| (position, Delivery::Output(position)))
            .chain(zip(output_count.., reported.into_iter().map(Delivery::Report)))
            .chain(graph.updates.iter().map(|update| (update.output, Delivery::State(update.input))))
            .collect();
        let backward = (gradients.into_iter().map(|(request, output)| (output, Delivery::Gradient(request))))
            .chain(probes.into_iter().map(|(name, output)| (output, Delivery::Report(name))))
            .collect();
        let outline = Arc::new(Outline { inputs, heads, forward, backward, wanted, obstacle: None });
        Ok(Self { graph, outline, packer: Packer::default(), latest: None })
    }

    pub fn without_backward(mut self, obstacle: Error) -> Self {
        Arc::get_mut(&mut self.outline).expect("the program has not run").obstacle = Some(obstacle);
        self
    }

    pub fn forward(&mut self, place: Workplace<'_>) -> Result<(Pass, Vec<Report>)> {
        let mut inputs = self.outline.inputs.iter().map(Array::to_dense).collect::<Result<Vec<_>>>()?;
        inputs.resize(self.graph.inputs.len(), Tensor::zeros(&[0], DType::F32)?);
        let schedule = self.current_schedule(&Vec::from_iter(&inputs), place.cpu)?;
        let (steps, arena) = (0..schedule.first_backward, place.arenas.lend(schedule.plan.arena_len())?);
        let mut pass = Pass { outline: self.outline.clone(), schedule, arena, unplanned: Unplanned::new() };
        let reports = pass.run(steps, &inputs, Targets::default(), place)?;
        Ok((pass, reports))
    }

    /// Weights that are not trained are packed, as they are for a prediction.
    fn current_schedule(&mut self, inputs: &[&Tensor], cpu: &Cpu) -> Result<Arc<Schedule>> {
        let steady = zip(&self.graph.inputs, inputs).filter(|&(&id, _)| self.graph.values[id].is_steady);
        let versions: Vec<_> = steady.map(|(_, input)| input.version()).collect();
        if let Some((_, schedule)) = self.latest.as_ref().filter(|(packed, _)| *packed == versions) {
            return Ok(schedule.clone());
        }
        let mut graph = self.graph.clone();
        cpu.enter(|cpu| cpu::rewrite(&mut graph, &self.packer, inputs, cpu))?;
        let schedule = Arc::new(Schedule::of(graph, &self.outline)?);
        self.latest = Some((versions, schedule.clone()));
        Ok(schedule)
    }
}

impl Schedule {
    /// Whatever the forward pass does not need waits for the backward pass, unless it draws random numbers.
    fn of(mut graph: Graph, outline: &Outline) -> Result<Self> {
        graph.remove_unused();
        let results = std::mem::take(&mut graph.outputs);
        let mut early = Vec::from_iter(outline.forward.iter().map(|&(position, _)| results[position]));
        let draws =
            graph.steps.iter().filter(|step| step.inputs.is_empty() && !step.operator.is_deterministic());
        early.extend(draws.map(|step| step.outputs[0]));
        let is_early = graph.needed_for(&early);
        let (forward, backward): (Vec<_>, Vec<_>) = std::mem::take(&mut graph.steps)
            .into_iter()
            .partition(|step| step.outputs.iter().any(|&id| is_early[id]));

        let mut is_computed_early = vec![false; graph.values.len()];
        forward.iter().flat_map(|step| &step.outputs).for_each(|&id| is_computed_early[id] = true);
        graph.steps = forward;
        // A state is overwritten only when no step reads it any more.
        outline.forward.iter().for_each(|(position, to)| deliver(&mut graph, results[*position], to));
        let last_receipt = graph.outputs.last().copied();

        let mut waiting: HashMap<ValueId, Vec<&Delivery>> = HashMap::new();
        outline
            .backward
            .iter()
            .for_each(|(position, to)| waiting.entry(results[*position]).or_default().push(to));
        let first_backward = graph.steps.len();
        for step in backward {
            let outputs = step.outputs.clone();
            graph.steps.push(step);
            for id in outputs {
                waiting.remove(&id).into_iter().flatten().for_each(|to| deliver(&mut graph, id, to));
            }
        }
        for (position, to) in
            outline.backward.iter().filter(|(position, _)| waiting.contains_key(&results[*position]))
        {
            deliver(&mut graph, results[*position], to);
        }

        // What the backward pass reads stays in place to the end, so that it can run again.
        let read = graph.steps[first_backward..].iter().flat_map(|step| &step.inputs);
        graph.outputs.extend(read.filter(|&&id| is_computed_early[id]));

        let plan = Plan::arrange(graph)?;
        let steps = &plan.graph.steps;
        let first_backward =
            steps.iter().position(|step| Some(step.outputs[0]) == last_receipt).map_or(0, |last| last + 1);
        let mut is_read_backwards = vec![false; plan.graph.inputs.len()];
        for &id in steps[first_backward..].iter().flat_map(|step| &step.inputs) {
            if let Source::Input(position) = plan.graph.values[plan.roots[id]].source {
                is_read_backwards[position] = true;
            }
        }
        Ok(Self { plan, first_backward, is_read_backwards })
    }
}

fn deliver(graph: &mut Graph, id: ValueId, to: &Delivery) {
    let receipt = graph.add_step(Origin::new("", "a delivery"), Arc::new(to.clone()), &[id])[0];
    graph.values[receipt].fact = Fact::new(DType::U8, PartialShape::known(&[0]));
    graph.outputs.push(receipt);
}

impl Pass {
    /// `heads` are the gradients of the outputs, as far as they are given.
    pub fn backward(
        &mut self,
        heads: &[Option<&Array>],
        targets: Targets<'_>,
        place: Workplace<'_>,
    ) -> Result<Vec<Report>> {
        self.outline.obstacle.clone().map_or(Ok(()), Err)?;
        let inputs = self.backward_inputs(heads, targets)?;
        let mut is_zero = vec![true; targets.requests.len()];
        for (_, to) in &self.outline.backward {
            if let Delivery::Gradient(request) = to {
                is_zero[*request] = false;
            }
        }
        for ((target, request), is_zero) in zip(zip(targets.gradients, targets.requests), is_zero) {
            if is_zero && *request == Request::Write {
                delivery::clear(target)?;
            }
        }
        self.run(self.schedule.first_backward..self.schedule.plan.graph.steps.len(), &inputs, targets, place)
    }

    /// Checks the arrays of a backward pass, and gives the inputs of its steps.
    fn backward_inputs(&self, heads: &[Option<&Array>], targets: Targets<'_>) -> Result<Vec<Tensor>> {
        let (Outline { inputs, wanted, .. }, graph) = (&*self.outline, &self.schedule.plan.graph);
        let name = |position: usize| graph.values[graph.inputs[position]].name.as_deref().unwrap_or_default();
        for (position, target) in
            zip(wanted, targets.gradients).filter_map(|(at, target)| Some(((*at)?, target)))
        {
            let (own, given) = (inputs[position].spec(), target.spec());
            ensure!(own == given, "{} is {own}, but the array for its gradient is {given}", name(position));
        }
        let unread = Tensor::zeros(&[0], DType::F32)?;
        let input = |(position, &is_read): (usize, &bool)| {
            let Some(head) = position.checked_sub(inputs.len()).filter(|_| is_read) else {
                return if is_read { inputs[position].to_dense() } else { Ok(unread.clone()) };
            };
            let output = self.outline.heads[head];
            let spec = graph.spec(graph.inputs[position]).expect("an output that has a gradient has a shape");
            let given = heads.get(output).copied().flatten();
            let given = given
                .ok_or_else(|| failure!("output {output} is no loss, so backward needs its gradient"))?;
            let (own, found) = (spec.shape(), given.spec().shape());
            ensure!(own == found, "output {output} is {}, but its gradient is {}", show(own), show(found));
            let given = given.to_dense()?;
            let is_overwritten = targets
                .gradients
                .iter()
                .any(|target| matches!(target, Array::Dense(target) if target.shares_storage(&given)));
            if given.dtype() == spec.dtype() && !is_overwritten {
                Ok(given)
            } else {
                given.cast(spec.dtype())
            }
        };
        self.schedule.is_read_backwards.iter().enumerate().map(input).collect()
    }

    fn run(
        &mut self,
        steps: Range<usize>,
        inputs: &[Tensor],
        targets: Targets<'_>,
        place: Workplace<'_>,
    ) -> Result<Vec<Report>> {
        let (plan, inputs) = (&self.schedule.plan, Vec::from_iter(inputs));
        let mut receivers =
            Receivers { outline: &self.outline, targets, place, reports: Vec::new(), has_accumulated: false };
        let outcome = place.cpu.enter(|cpu| {
            let context = Context { cpu, mode: plan.graph.mode };
            steps.into_iter().try_for_each(|index| {
                let step = &plan.graph.steps[index];
                match step.downcast::<Delivery>() {
                    Some(to) => {
                        plan.read(step.inputs[0], &self.arena, &inputs, &self.unplanned, &mut |value| {
                            receivers.receive(to, value, &context)
                        })
                    }
                    None => plan.run_alone(index, &context, &mut self.arena, &inputs, &mut self.unplanned),
                }
            })
        });
        match outcome {
            // The caller would try again, and add some terms twice.
            Err(error)
                if receivers.has_accumulated && matches!(error.kind(), ErrorKind::OutOfMemory { .. }) =>
            {
                Err(Error::failed(error))
            }
            outcome => outcome.map(|()| receivers.reports),
        }
    }
}

struct Receivers<'a> {
    outline: &'a Outline,
    targets: Targets<'a>,
    place: Workplace<'a>,
    reports: Vec<Report>,
    /// Whether an array has been changed in a way that depends on what it held.
    has_accumulated: bool,
}

impl Receivers<'_> {
    fn receive(&mut self, to: &Delivery, value: View<'_>, context: &Context<'_>) -> Result<()> {
        match *to {
            Delivery::Output(position) => {
                let output = &mut self.place.outputs.lock()[position];
                if (output.spec().shape(), output.spec().dtype()) == (value.shape, value.dtype) {
                    return delivery::write(context.cpu, value, output);
                }
                *output = Array::from(Tensor::copy_of(value)?).placed(output.device())?;
            }
            Delivery::State(position) => {
                delivery::write(context.cpu, value, &self.outline.inputs[position])?;
                self.has_accumulated = true;
            }
            Delivery::Gradient(request) if self.targets.requests[request] == Request::Add => {
                delivery::add(context, value, self.targets.gradients[request])?;
                self.has_accumulated = true;
            }
            Delivery::Gradient(request) => {
                delivery::write(context.cpu, value, self.targets.gradients[request])?
            }
            Delivery::Report(ref name) => self.reports.push((name.clone(), Tensor::copy_of(value)?)),
        }
        Ok(())
    }
}
