//! The work of one operator as plain data, which names no device and no address.

use super::{Convolution, Launch, Precision, Product};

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

#[derive(Default)]
pub(crate) struct Program {
    pub tasks: Vec<Task>,
    pub scratch_len: usize,
    pub precision: Precision,
}

/// A library's task has its inputs' slots and then its output's.
pub(crate) enum Task {
    Launch(Launch),
    Copy { from: Slot, to: Slot, len: usize },
    Convolve(Convolution, [Slot; 3]),
    Multiply(Product, [Slot; 3]),
}
