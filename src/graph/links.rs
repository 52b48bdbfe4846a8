//! Who writes and who reads each value.

use smallvec::SmallVec;

use super::Graph;
use crate::ops::ValueId;

/// Stands for the caller among the readers of a graph's output.
const CALLER: usize = usize::MAX;

/// Positions among the graph's steps, as they were when this was made.
pub(crate) struct Links {
    writers: Vec<Option<usize>>,
    readers: Vec<SmallVec<[usize; 2]>>,
}

impl Links {
    pub fn of(graph: &Graph) -> Self {
        let count = graph.values.len();
        let mut links = Self { writers: vec![None; count], readers: vec![SmallVec::new(); count] };
        for (position, step) in graph.steps.iter().enumerate() {
            step.inputs.iter().for_each(|&id| links.readers[id].push(position));
            step.outputs.iter().for_each(|&id| links.writers[id] = Some(position));
        }
        graph.outputs.iter().for_each(|&id| links.readers[id].push(CALLER));
        links
    }

    pub fn writer(&self, id: ValueId) -> Option<usize> {
        *self.writers.get(id)?
    }

    /// The steps that read a value, unless the caller does too.
    pub fn readers(&self, id: ValueId) -> Option<&[usize]> {
        Some(&self.readers[id][..]).filter(|readers| !readers.contains(&CALLER))
    }

    pub fn only_reader(&self, id: ValueId) -> Option<usize> {
        self.readers(id).filter(|readers| readers.len() == 1).map(|readers| readers[0])
    }
}
