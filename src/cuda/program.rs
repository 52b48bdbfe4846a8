//! The work of one operator as plain data, which names no device and no address.

use std::sync::Arc;

use super::choice::Candidate;
use super::{Call, Choice, Launch};

/// Where an array lies.
#[derive(Clone, Copy)]
pub(crate) enum Slot {
    /// A null pointer.
    Absent,
    Input(usize),
    Output(usize),
    /// At this offset of the program's temporary memory.
    Scratch(usize),
}

/// What the slots stand for in one run.
pub(crate) struct Addresses<'a> {
    pub inputs: &'a [u64],
    pub outputs: &'a [u64],
    pub scratch: u64,
}

impl Addresses<'_> {
    pub(super) fn of(&self, slot: Slot) -> u64 {
        match slot {
            Slot::Absent => 0,
            Slot::Input(index) => self.inputs[index],
            Slot::Output(index) => self.outputs[index],
            Slot::Scratch(offset) => self.scratch + offset as u64,
        }
    }
}

/// One that has choices is [settled](Program::settle) before it runs.
#[derive(Default)]
pub(crate) struct Program {
    pub tasks: Vec<Task>,
    pub scratch_len: usize,
}

pub(crate) enum Task {
    Launch(Launch),
    Copy {
        from: Slot,
        to: Slot,
        len: usize,
    },
    /// Only in a choice's way. It has the slots of the data, the weight, the bias, the residual and the result.
    Call(Box<Call>, [Slot; 5]),
    /// With the slots of its inputs and its output.
    Choose(Box<Choice>, Vec<Slot>, Slot),
    /// A choice that has been made. Its scratch memory starts at this offset of the program's.
    Run {
        chosen: Arc<Candidate>,
        inputs: Vec<Slot>,
        output: Slot,
        scratch: usize,
    },
}

impl Program {
    pub(super) fn library_call(&self) -> Option<&Call> {
        self.tasks.iter().find_map(|task| if let Task::Call(call, _) = task { Some(&**call) } else { None })
    }
}
