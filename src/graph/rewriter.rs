//! The one walk on which all passes run. It builds a graph anew, step by step, and keeps its facts current.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Graph, Origin, Source, Step, Update};
use crate::cpu::Cpu;
use crate::ops::tensor::StopGradient;
use crate::ops::{Builder, Context, Fact, InputUse, Op, ValueId, ValueIds};
use crate::tensor::{ShapeMode, Tensor};
use crate::{ErrorKind, Result};

/// A graph in which each step has been seen by a pass, or is still to come.
///
/// A step that loses its last reader goes at once, and a constant's elements with it. So the weights are never in
/// memory twice over, and a rule may trust the count of a value's readers.
pub(crate) struct Rewriter<'a> {
    /// Its values only.
    pub graph: &'a mut Graph,
    context: Context<'a>,
    steps: Vec<Option<Step>>,
    writers: Vec<Option<usize>>,
    readers: Vec<usize>,
    /// The value that has taken each one's place: mostly itself.
    successors: Vec<ValueId>,
    /// The step that new ones stem from and stand in for.
    origin: Arc<Origin>,
    replaced: ValueIds,
    purpose: Purpose,
    /// Which steps are neither lowered nor folded, so that a later pass finds them as they are.
    pub holds: fn(&Graph, &Step) -> bool,
    /// What has been folded from each list of constants, so that tied weights stay one tensor.
    folded: HashMap<ValueIds, Vec<(Op, ValueIds)>>,
}

/// Bounds the comparisons for a value that thousands of steps read.
pub(super) const MOST_COMPARED: usize = 64;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Purpose {
    Pass,
    /// A composite that has a gradient rule stays whole.
    Recording,
    /// A step of a running graph, with its inputs as constants.
    LateCall,
    /// Nothing is folded, since the results belong on the caller's device.
    EagerCall,
}

type Visit<'a, 'v> = dyn FnMut(&mut Rewriter<'a>, &Step) -> Result<Option<ValueIds>> + 'v;

impl<'a> Rewriter<'a> {
    /// Offers each step to `visit`, which gives the values that replace its outputs, or `None` to keep it.
    pub fn walk(graph: &'a mut Graph, cpu: &'a Cpu, visit: &mut Visit<'a, '_>) -> Result<()> {
        graph.remove_unused();
        Self::walk_with(graph, cpu, visit, Purpose::Pass)
    }

    /// Lowers the one step of a call. The caller names it in an error.
    pub(super) fn lower_call(graph: &'a mut Graph, cpu: &'a Cpu, purpose: Purpose) -> Result<()> {
        Self::walk_with(graph, cpu, &mut Self::resolve, purpose)
    }

    /// Lowers a graph as far as differentiating it needs.
    pub(super) fn record(graph: &'a mut Graph, cpu: &'a Cpu) -> Result<()> {
        Self::walk_with(graph, cpu, &mut Self::resolve, Purpose::Recording)
    }

    /// Lets `build` add steps after the last.
    pub(super) fn append<R>(
        graph: &'a mut Graph,
        cpu: &'a Cpu,
        build: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let (mut rewriter, former) = Self::begin(graph, cpu, Purpose::Pass);
        former.into_iter().for_each(|step| rewriter.push(step));
        let built = build(&mut rewriter)?;
        rewriter.finish();
        Ok(built)
    }

    fn walk_with(
        graph: &'a mut Graph,
        cpu: &'a Cpu,
        visit: &mut Visit<'a, '_>,
        purpose: Purpose,
    ) -> Result<()> {
        let (mut rewriter, former) = Self::begin(graph, cpu, purpose);
        for mut step in former {
            step.inputs.iter_mut().for_each(|id| *id = rewriter.current(*id));
            rewriter.context.check_interruption()?;
            rewriter.settle(step, visit)?;
        }
        rewriter.finish();
        Ok(())
    }

    /// Takes the steps out of `graph`.
    fn begin(graph: &'a mut Graph, cpu: &'a Cpu, purpose: Purpose) -> (Self, Vec<Step>) {
        let (former, count) = (std::mem::take(&mut graph.steps), graph.values.len());
        let mut readers = vec![0; count];
        former.iter().flat_map(|step| &step.inputs).chain(&graph.outputs).for_each(|&id| readers[id] += 1);
        let rewriter = Self {
            context: Context { cpu, mode: graph.mode },
            graph,
            steps: Vec::with_capacity(former.len()),
            writers: vec![None; count],
            readers,
            successors: (0..count).collect(),
            origin: former.first().map_or_else(|| Origin::new("", ""), |step| step.origin.clone()),
            replaced: ValueIds::new(),
            purpose,
            holds: |_, _| false,
            folded: HashMap::new(),
        };
        (rewriter, former)
    }

    fn finish(self) {
        let outputs = self.graph.outputs.iter().map(|&id| self.current(id)).collect();
        (self.graph.steps, self.graph.outputs) = (self.steps.into_iter().flatten().collect(), outputs);
    }

    pub fn builder(&mut self) -> &mut dyn Builder {
        self
    }

    pub fn writer(&self, id: ValueId) -> Option<&Step> {
        self.steps[self.writers[id]?].as_ref()
    }

    /// Orders values by when they are computed.
    pub fn position(&self, id: ValueId) -> Option<usize> {
        self.writers[id]
    }

    pub fn has_one_reader(&self, id: ValueId) -> bool {
        self.readers[id] == 1
    }

    pub fn is_steady(&self, id: ValueId) -> bool {
        self.graph.values[id].is_steady
    }

    /// Has new steps bear the name of the node that computes `id`.
    pub fn name_after(&mut self, id: ValueId) {
        if let Some(origin) = self.writer(id).map(|step| step.origin.clone()) {
            self.origin = origin;
        }
    }

    pub(super) fn set_origin(&mut self, origin: Arc<Origin>) {
        self.origin = origin;
    }

    /// A stand-in for a value of which only the shape and dtype are read.
    fn outline(&mut self, id: ValueId) -> ValueId {
        let outline =
            self.graph.add_value(Source::Constant, Fact { value: None, ..self.graph.fact(id).clone() });
        self.grow();
        outline
    }

    /// Brings a step's facts up to date. Gives what replaces it, if it can be lowered or folded.
    pub fn resolve(&mut self, step: &Step) -> Result<Option<ValueIds>> {
        self.graph.infer_forward(step)?;
        let is_steady = step.operator.is_deterministic() && step.inputs.iter().all(|&id| self.is_steady(id));
        step.outputs.iter().for_each(|&id| self.graph.values[id].is_steady = is_steady);
        if (self.holds)(self.graph, step) {
            return Ok(None);
        }
        if step.operator.is_composite() {
            let stays_whole = self.purpose == Purpose::Recording
                && step.operator.gradient_rule().is_some()
                && step.inputs.iter().any(|&id| self.graph.constant(id).is_none());
            return if stays_whole { Ok(None) } else { self.lower(step) };
        }
        self.fold(step)?.map_or_else(|| self.detach_shapes(step), |constants| Ok(Some(constants)))
    }

    /// Cuts the links along which only a shape flows, so that nothing is computed or laid out for their sake.
    fn detach_shapes(&mut self, step: &Step) -> Result<Option<ValueIds>> {
        let mut inputs = step.inputs.clone();
        for (index, id) in inputs.iter_mut().enumerate() {
            let is_computed = self.purpose == Purpose::Pass && self.graph.values[*id].source == Source::Step;
            if step.operator.input_use(index) == InputUse::ShapeOnly
                && is_computed
                && self.graph.spec(*id).is_some()
            {
                *id = self.outline(*id);
            }
        }
        (inputs != step.inputs).then(|| self.emit_all(step.operator.clone(), &inputs)).transpose()
    }

    /// Offers a step to `visit`, and then each time again the step that has replaced it.
    fn settle(&mut self, mut step: Step, visit: &mut Visit<'a, '_>) -> Result<()> {
        loop {
            let (first_step, first_value) = (self.steps.len(), self.graph.values.len());
            (self.origin, self.replaced) = (step.origin.clone(), step.outputs.clone());
            let purpose = self.purpose;
            let explain = |graph: &Graph, error| match purpose {
                Purpose::Pass | Purpose::Recording => {
                    step.explain(error, step.inputs.iter().map(|&id| graph.describe(id, graph.fact(id))))
                }
                Purpose::LateCall | Purpose::EagerCall => error,
            };
            let replacements = visit(self, &step).map_err(|error| explain(self.graph, error))?;
            let Some(replacements) = replacements else {
                // A lowering that was put off, or a rule that declined, may have begun.
                self.push(step);
                self.drop_unread(first_value..self.graph.values.len());
                return Ok(());
            };
            for (&former, &new) in step.outputs.iter().zip(&replacements) {
                let fact = self.graph.fact(former).clone();
                self.graph.values[new].fact.merge(&fact).map_err(|error| explain(self.graph, error))?;
                self.readers[new] += std::mem::take(&mut self.readers[former]);
                self.successors[former] = new;
            }
            step.inputs.iter().for_each(|&id| self.readers[id] -= 1);
            self.drop_unread(step.inputs.iter().copied().chain(first_value..self.graph.values.len()));
            let is_successor =
                |last: &mut Option<Step>| last.as_ref().is_some_and(|last| last.outputs == replacements);
            match (self.steps.len() > first_step).then(|| self.steps.pop_if(is_successor)).flatten().flatten()
            {
                Some(successor) => step = successor,
                None => return Ok(()),
            }
            step.outputs.iter().for_each(|&id| self.writers[id] = None);
        }
    }

    fn current(&self, mut id: ValueId) -> ValueId {
        while self.successors[id] != id {
            id = self.successors[id];
        }
        id
    }

    fn push(&mut self, step: Step) {
        step.outputs.iter().for_each(|&id| self.writers[id] = Some(self.steps.len()));
        self.steps.push(Some(step));
    }

    /// Makes room for the values that were added to the graph.
    fn grow(&mut self) {
        let count = self.graph.values.len();
        self.successors.extend(self.readers.len()..count);
        self.readers.resize(count, 0);
        self.writers.resize(count, None);
    }

    fn drop_unread(&mut self, candidates: impl IntoIterator<Item = ValueId>) {
        let mut pending: SmallVec<[ValueId; 8]> = candidates.into_iter().collect();
        while let Some(id) = pending.pop() {
            if self.readers[id] > 0 {
                continue;
            }
            self.graph.values[id].release();
            let is_unread = |step: &mut Step| step.outputs.iter().all(|&id| self.readers[id] == 0);
            if let Some(step) = self.writers[id].and_then(|writer| self.steps[writer].take_if(is_unread)) {
                step.inputs.iter().for_each(|&id| self.readers[id] -= 1);
                pending.extend(step.inputs);
            }
        }
    }

    /// What a step stands for, unless that depends on something that is not known yet.
    pub fn lower(&mut self, step: &Step) -> Result<Option<ValueIds>> {
        let outer = std::mem::replace(&mut self.replaced, step.outputs.clone());
        let outcome = step.operator.lower(self, &step.inputs);
        self.replaced = outer;
        match outcome {
            Ok(outputs) => {
                let (given, wanted) = (outputs.len(), step.outputs.len());
                ensure!(given == wanted, "the operator has {given} outputs, not {wanted}");
                Ok(Some(outputs))
            }
            Err(error) if error.kind() == ErrorKind::NotYetKnown => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The outputs as constants, if the inputs are.
    pub fn fold(&mut self, step: &Step) -> Result<Option<ValueIds>> {
        let graph = &*self.graph;
        let is_known = |(index, &id): (usize, &ValueId)| {
            graph.constant(id).is_some()
                || (step.operator.input_use(index) == InputUse::ShapeOnly && graph.spec(id).is_some())
        };
        let is_sized = || {
            step.operator.has_data_dependent_shape()
                || step.outputs.iter().all(|&id| graph.spec(id).is_some())
        };
        if !(self.purpose != Purpose::EagerCall
            && step.operator.is_deterministic()
            && step.inputs.iter().enumerate().all(is_known)
            && is_sized())
        {
            return Ok(None);
        }
        let mut earlier = self.folded.get(&step.inputs).into_iter().flatten().rev().take(MOST_COMPARED);
        let twin = earlier.find(|(operator, outputs)| {
            operator.is_same_as(&*step.operator) && outputs.iter().all(|&id| graph.constant(id).is_some())
        });
        if let Some((_, outputs)) = twin {
            return Ok(Some(outputs.clone()));
        }
        let inputs: SmallVec<[_; 4]> = step.inputs.iter().map(|&id| graph.fact(id).clone()).collect();
        let results = graph.evaluate_step(step, &inputs, &self.context)?;
        let outputs: ValueIds = results.into_iter().map(|result| self.constant(result)).collect();
        // Without inputs, the readers may have decided the shape.
        if !step.inputs.is_empty() && step.operator.as_core().is_some() {
            self.folded
                .entry(step.inputs.clone())
                .or_default()
                .push((step.operator.clone(), outputs.clone()));
        }
        Ok(Some(outputs))
    }
}

impl Builder for Rewriter<'_> {
    fn fact(&self, value: ValueId) -> &Fact {
        self.graph.fact(value)
    }

    fn expected(&self, output: usize) -> &Fact {
        self.graph.fact(self.replaced[output])
    }

    fn mode(&self) -> ShapeMode {
        self.graph.mode
    }

    fn context(&self) -> &Context<'_> {
        &self.context
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        let id = self.graph.add_constant(tensor);
        self.grow();
        id
    }

    fn emit_all(&mut self, operator: Op, inputs: &[ValueId]) -> Result<ValueIds> {
        let outputs = self.graph.add_outputs(&*operator);
        self.grow();
        let step = Step { origin: self.origin.clone(), operator, inputs: inputs.into(), outputs };
        if let Some(replacements) = self.resolve(&step)? {
            return Ok(replacements);
        }
        let outputs = step.outputs.clone();
        inputs.iter().for_each(|&id| self.readers[id] += 1);
        self.push(step);
        Ok(outputs)
    }

    fn is_training(&self) -> bool {
        self.graph.is_training
    }

    fn is_variable(&self, value: ValueId) -> bool {
        matches!(self.graph.values[value].source, Source::Input(_))
    }

    fn assign(&mut self, state: ValueId, value: ValueId) -> Result<()> {
        let builder = self.builder();
        let value = builder.cast(value, builder.dtype(state)?)?;
        let value = builder.reshape(value, &builder.shape(state)?)?;
        let value = builder.emit(StopGradient, &[value])?;
        let wrote_state = |update: &Update| self.current(self.graph.outputs[update.output]) == state;
        let input = match (self.graph.updates.iter().position(wrote_state), self.graph.values[state].source) {
            (Some(earlier), _) => self.graph.updates.remove(earlier).input,
            (None, Source::Input(position)) => position,
            _ => bail!("training updates a state only if that is a variable, and no shape depends on data"),
        };
        self.graph.updates.push(Update { input, output: self.graph.outputs.len() });
        self.graph.outputs.push(value);
        self.readers[value] += self.readers[state] + 1;
        self.successors[state] = value;
        Ok(())
    }
}
