//! Following elements back through the operators that only move them, without running those.

use std::collections::HashMap;

use smallvec::{SmallVec, smallvec};

use crate::graph::{Graph, Links, Step};
use crate::ops::ValueId;
use crate::ops::tensor::{Concat, Expand, Slice, Transpose};
use crate::tensor::resolve_axis;

/// Evenly spaced elements of a value, by their row-major positions.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub start: usize,
    pub stride: usize,
    pub len: usize,
}

impl Run {
    pub fn part(self, first: usize, most: usize) -> Self {
        Self { start: self.start + first * self.stride, stride: self.stride, len: most.min(self.len - first) }
    }
}

/// Where the elements of one value come from.
pub(super) struct Provenance {
    target: ValueId,
    moves: HashMap<ValueId, Move>,
    /// The values that were really computed.
    pub sources: Vec<ValueId>,
}

/// An axis of a step's output, and how far one step along it goes in the input.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    stride: usize,
}

enum Move {
    Strided {
        input: ValueId,
        offset: usize,
        axes: SmallVec<[Axis; 4]>,
    },
    /// Each row of the output is a row of each input in turn. Inputs come with their rows' lengths.
    Joined {
        inputs: Vec<(ValueId, usize)>,
        row_len: usize,
    },
}

impl Provenance {
    pub fn of(graph: &Graph, links: &Links, target: ValueId) -> Self {
        let (mut moves, mut sources, mut pending) = (HashMap::new(), Vec::new(), vec![target]);
        while let Some(id) = pending.pop() {
            if moves.contains_key(&id) || sources.contains(&id) {
                continue;
            }
            let Some(found) = links.writer(id).and_then(|writer| Move::of(graph, &graph.steps[writer]))
            else {
                sources.push(id);
                continue;
            };
            match &found {
                Move::Strided { input, .. } => pending.push(*input),
                Move::Joined { inputs, .. } => pending.extend(inputs.iter().map(|(input, _)| input)),
            }
            moves.insert(id, found);
        }
        Self { target, moves, sources }
    }

    /// Traces as much of the start of `run` as lies evenly spaced in one source: at least one element.
    /// Gives that source's position in `sources`.
    pub fn trace(&self, mut run: Run) -> (usize, Run) {
        let mut id = self.target;
        while let Some(found) = self.moves.get(&id) {
            (id, run) = found.trace(run);
        }
        (self.sources.iter().position(|&source| source == id).expect("every path ends at a source"), run)
    }
}

impl Move {
    fn of(graph: &Graph, step: &Step) -> Option<Self> {
        let input = *step.inputs.first()?;
        let (from, to) = (graph.shape(input)?, graph.shape(step.outputs[0])?);
        if from.contains(&0) || to.contains(&0) {
            return None;
        }
        let stride = |axis: usize| from[axis + 1..].iter().product::<usize>();
        let along = |axis: usize, extent: usize| Axis { extent, stride: stride(axis) };
        let (offset, axes): (usize, Vec<Axis>) = if step.operator.is_reshape() {
            (0, vec![Axis { extent: from.iter().product(), stride: 1 }])
        } else if let Some(&Concat { axis }) = step.downcast() {
            let axis = resolve_axis(axis, to.len()).ok()?;
            let row_len = |shape: &[usize]| shape[axis..].iter().product();
            let inputs = step
                .inputs
                .iter()
                .map(|&id| Some((id, row_len(&graph.shape(id)?))))
                .collect::<Option<_>>()?;
            return Some(Self::Joined { inputs, row_len: row_len(&to) });
        } else if let Some(Transpose { axes }) = step.downcast() {
            (0, axes.iter().map(|&axis| along(axis, from[axis])).collect())
        } else if let Some(Slice { axes }) = step.downcast() {
            let forwards = |(axis, extent): (usize, &usize)| {
                Some(Axis { extent: *extent, stride: stride(axis) * usize::try_from(axes[axis].step).ok()? })
            };
            let offset = axes.iter().enumerate().map(|(axis, taken)| taken.first * stride(axis)).sum();
            (offset, to.iter().enumerate().map(forwards).collect::<Option<_>>()?)
        } else {
            step.downcast::<Expand>()?;
            let walked = |(axis, &extent): (usize, &usize)| match (axis + from.len()).checked_sub(to.len()) {
                Some(source) if from[source] == extent => along(source, extent),
                _ => Axis { extent, stride: 0 },
            };
            (0, to.iter().enumerate().map(walked).collect())
        };
        Some(Self::Strided { input, offset, axes: merged(&axes) })
    }

    fn trace(&self, run: Run) -> (ValueId, Run) {
        // How many elements of a run stay below `end`, on an axis where it starts `at` and moves by `step`.
        let room = |at: usize, step: usize, end: usize| {
            (end - 1 - at).checked_div(step).map_or(run.len, |steps| steps + 1)
        };
        match self {
            Self::Strided { input, offset, axes } => {
                let mut traced = Run { start: *offset, stride: 0, len: run.len };
                let (mut position, mut distance) = (run.start, run.stride);
                for axis in axes.iter().rev() {
                    let (at, step) = (position % axis.extent, distance % axis.extent);
                    traced.start += at * axis.stride;
                    traced.stride += step * axis.stride;
                    traced.len = traced.len.min(room(at, step, axis.extent));
                    (position, distance) = (position / axis.extent, distance / axis.extent);
                }
                (*input, traced)
            }
            Self::Joined { inputs, row_len } => {
                let (mut at, step) = (run.start % row_len, run.stride % row_len);
                for &(input, len) in inputs {
                    if at < len {
                        let (start, stride) =
                            (run.start / row_len * len + at, run.stride / row_len * len + step);
                        return (input, Run { start, stride, len: run.len.min(room(at, step, len)) });
                    }
                    at -= len;
                }
                unreachable!("the inputs' rows make up the output's")
            }
        }
    }
}

/// The same walk with fewer axes, along which runs are longer.
fn merged(axes: &[Axis]) -> SmallVec<[Axis; 4]> {
    let mut merged: SmallVec<[Axis; 4]> = smallvec![];
    for &axis in axes.iter().filter(|axis| axis.extent > 1) {
        match merged.last_mut() {
            Some(outer) if outer.stride == axis.stride * axis.extent => {
                *outer = Axis { extent: outer.extent * axis.extent, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    merged
}
