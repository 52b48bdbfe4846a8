//! Choosing between several ways of computing one array, so that neither speed nor rightness rests on a guess.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::library::{Proposal, Recipe};
use super::trial::Trial;
use super::{Device, Lane, Precision, Program, Real, Rehearsal, Task};
use crate::{ErrorKind, Result};

/// What cuBLASLt asks of its workspace. Scratch memory comes in multiples of it too.
const WORKSPACE_ALIGNMENT: usize = 256;
const MOST_REMEMBERED: usize = 4096;
/// Where the plainest way took longer than this, it is timed only if nothing else is right.
const HOPELESS: Duration = Duration::from_millis(50);

/// An operand as a trial makes it up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub real: Real,
    pub count: usize,
    /// Its elements lie within this of 0, but for those that are lifted.
    pub spread: f64,
    /// What is added to one element in eight.
    pub lift: f64,
}

pub(crate) struct Choice {
    /// Equal for equal computations only.
    pub name: String,
    /// Equal for computations that are so alike that one is timed for all.
    pub kind: String,
    pub inputs: Vec<Sample>,
    pub output: Sample,
    /// The first is the plainest, which calls no library. No other calls one more than once, but through a choice.
    pub ways: Vec<(&'static str, Program)>,
}

/// A way, with the recipe for its library call. The workspace follows its scratch memory.
pub(crate) struct Candidate {
    pub(super) program: Arc<Program>,
    pub(super) recipe: Option<Recipe>,
}

impl Candidate {
    pub(super) fn scratch_len(&self) -> usize {
        let workspace_len = self.recipe.as_ref().map_or(0, Recipe::workspace_len);
        self.program.scratch_len + workspace_len.next_multiple_of(WORKSPACE_ALIGNMENT)
    }
}

/// What it took a device to get ready for its work so far.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Preparation {
    /// Files of kernels that the cache did not have.
    pub compiled: usize,
    /// Layers for which all candidates were tried.
    pub searched: usize,
    /// Layers for which the cache named a candidate that proved right.
    pub recalled: usize,
    /// Candidates that a library proposed, but could not build or run.
    pub failed: usize,
    /// Candidates that ran, and gave other values than the plainest kernel.
    pub differed: usize,
    /// Layers that were left to the plainest kernel.
    pub plain: usize,
}

/// What a device has chosen.
#[derive(Default)]
pub(super) struct Choices {
    known: Mutex<HashMap<String, Arc<Candidate>>>,
    /// Trials take turns on it, so that they do not spoil each other's times. Recipes need it to stay.
    lane: Mutex<Option<Lane>>,
}

impl Program {
    /// Makes each choice, and makes room for the workspace of what was chosen.
    pub fn settle(self, device: &'static Device, precision: Precision) -> Result<Self> {
        let (scratch, mut scratch_len) = (self.scratch_len, self.scratch_len);
        let settle = |task| {
            let Task::Choose(choice, inputs, output) = task else { return Ok(task) };
            let chosen = choice.make(device, precision)?;
            scratch_len = scratch_len.max(scratch + chosen.scratch_len());
            Ok(Task::Run { chosen, inputs, output, scratch })
        };
        let tasks = self.tasks.into_iter().map(settle).collect::<Result<_>>()?;
        Ok(Self { tasks, scratch_len })
    }

    /// Describes each way to its library, which needs no device. `gpu` has one's properties in cuDNN's JSON.
    pub fn rehearse(&self, gpu: &str, precision: Precision, found: &mut Vec<Rehearsal>) -> Result<()> {
        for task in &self.tasks {
            let Task::Choose(choice, ..) = task else { continue };
            for (way, program) in &choice.ways {
                program.rehearse(gpu, precision, found)?;
                if let Some(call) = program.library_call() {
                    let has_engine = call
                        .rehearse(gpu, precision)
                        .map_err(|error| error.within(format_args!("{call:?}")))?;
                    found.push(Rehearsal { layer: choice.name.clone(), way, has_engine });
                }
            }
        }
        Ok(())
    }
}

impl Choice {
    fn make(self, device: &'static Device, precision: Precision) -> Result<Arc<Candidate>> {
        let allows_tf32 = precision != Precision::Float32 && self.output.real == Real::Float;
        let [name, kind] = [self.name, self.kind].map(|text| {
            format!("{text} in {:?}{}", self.output.real, if allows_tf32 { " or TF32" } else { "" })
        });
        let known = || device.choices.known.lock().get(&name).cloned();
        if let Some(chosen) = known() {
            return Ok(chosen);
        }
        let _exclusive = device.exclusive();
        if let Some(chosen) = known() {
            return Ok(chosen);
        }
        let settle = |(way, program): (_, Program)| Ok((way, Arc::new(program.settle(device, precision)?)));
        let ways = self.ways.into_iter().map(settle).collect::<Result<Vec<_>>>()?;

        let mut lane = device.choices.lane.lock();
        let lane = match &mut *lane {
            Some(lane) => lane,
            absent => absent.insert(Lane::new(device)?),
        };
        let plainest = Candidate { program: ways[0].1.clone(), recipe: None };
        let trial = Trial::new(lane, &self.inputs, self.output, allows_tf32, &plainest)?;
        let mut search = Search { device, trial, ways, name: &name, allows_tf32, lacked_memory: false };
        let chosen = Arc::new(match search.recall(&kind)? {
            Some(chosen) => chosen,
            None => search.fastest(&kind)?,
        });
        device.note(|so_far| so_far.plain += usize::from(Arc::ptr_eq(&chosen.program, &plainest.program)));

        let mut known = device.choices.known.lock();
        if known.len() == MOST_REMEMBERED {
            // An engine's kernels go with it, and work on arrays may still be queued.
            device.finish()?;
            known.clear();
        }
        known.insert(name.clone(), chosen.clone());
        Ok(chosen)
    }
}

struct Search<'a> {
    device: &'static Device,
    trial: Trial<'a>,
    ways: Vec<(&'static str, Arc<Program>)>,
    name: &'a str,
    allows_tf32: bool,
    lacked_memory: bool,
}

impl Search<'_> {
    /// The cache only says where to look: a way, and a place in its library's list. That candidate is compared like
    /// any other, so no entry can lead to a wrong answer.
    fn recall(&mut self, kind: &str) -> Result<Option<Candidate>> {
        let entry = self.device.cache.get(kind).and_then(|entry| serde_json::from_slice(&entry).ok());
        let Some((title, rank)): Option<(String, usize)> = entry else { return Ok(None) };
        let Some(way) = self.ways.iter().position(|(other, _)| *other == title) else { return Ok(None) };
        let Some(proposal) = self.proposals(way).into_iter().nth(rank) else { return Ok(None) };
        let found = self.prove(way, proposal, |_, _| Ok(Some(())))?;
        self.device.note(|so_far| so_far.recalled += usize::from(found.is_some()));
        Ok(found.map(|(candidate, ())| candidate))
    }

    fn fastest(&mut self, kind: &str) -> Result<Candidate> {
        self.device.note(|so_far| so_far.searched += 1);
        let mut best: Option<(Duration, Candidate, (&str, usize))> = None;
        for way in (1..self.ways.len()).chain([0]) {
            if way == 0 && (best.is_none() || self.trial.plainest_time > HOPELESS) {
                break;
            }
            for (rank, proposal) in self.proposals(way).into_iter().enumerate() {
                let to_beat = best.as_ref().map(|(time, ..)| *time);
                if let Some((candidate, time)) =
                    self.prove(way, proposal, |trial, candidate| trial.time(candidate, to_beat))?
                    && to_beat.is_none_or(|to_beat| time < to_beat)
                {
                    best = Some((time, candidate, (self.ways[way].0, rank)));
                }
            }
        }
        let Some((time, chosen, entry)) = best else {
            if self.ways.len() > 1 {
                log::warn!("{} runs slowly on {}, since no faster way proved right", self.name, self.device);
            }
            return Ok(Candidate { program: self.ways[0].1.clone(), recipe: None });
        };
        log::debug!("{} takes {time:?} by {entry:?}", self.name);
        // Another process may have the memory for a better one.
        if !self.lacked_memory {
            self.device.cache.put(kind, serde_json::json!(entry).to_string().as_bytes());
        }
        Ok(chosen)
    }

    /// A way that calls no library has one candidate.
    fn proposals(&mut self, way: usize) -> Vec<Option<Proposal>> {
        let (title, program) = &self.ways[way];
        let Some(call) = program.library_call() else { return vec![None] };
        let proposals = self.trial.lane.proposals(call, self.allows_tf32).unwrap_or_else(|error| {
            log::debug!("{} cannot be done by {title}: {error}", self.name);
            Vec::new()
        });
        proposals.into_iter().map(Some).collect()
    }

    /// Gives a candidate if it is right, with what `measure` then finds, unless that is `None` for wrong values.
    fn prove<T>(
        &mut self,
        way: usize,
        proposal: Option<Proposal>,
        measure: impl FnOnce(&mut Trial<'_>, &Candidate) -> Result<Option<T>>,
    ) -> Result<Option<(Candidate, T)>> {
        let ((title, program), trial) = (&self.ways[way], &mut self.trial);
        let attempt = || -> Result<_> {
            let recipe = proposal.map(|proposal| trial.lane.build(&proposal)).transpose()?;
            let candidate = Candidate { program: program.clone(), recipe };
            let measured = if trial.agrees(&candidate)? { measure(trial, &candidate)? } else { None };
            Ok(measured.map(|measured| (candidate, measured)))
        };
        match attempt() {
            Ok(Some(proven)) => return Ok(Some(proven)),
            Ok(None) => {
                log::info!("{} is not done by {title}, which gives other values", self.name);
                self.device.note(|so_far| so_far.differed += 1);
            }
            Err(error) => {
                log::debug!("{} is not done by {title}: {error}", self.name);
                self.lacked_memory |= matches!(error.kind(), ErrorKind::OutOfMemory { .. });
                self.device.note(|so_far| so_far.failed += 1);
                // A fault of the device itself lasts, and nothing can run any more.
                self.trial.lane.finish()?;
            }
        }
        Ok(None)
    }
}
