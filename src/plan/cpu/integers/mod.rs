//! Running quantised graphs on integers.
//!
//! A layer between dequantisations becomes an [`IntegerLayer`] when its model opens. Each plan then fuses into it
//! what follows, and turns what lies between a dequantisation and a quantisation into steps on bytes. Whatever is
//! not recognised stays as it is, and computes in floats.

mod adopt;
mod bytes;
mod fuse;
mod layer;
mod requantise;

use std::collections::HashMap;

pub(in crate::plan) use adopt::adopt_layers;
pub(in crate::plan) use layer::IntegerLayer;

use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::int8::{Coding, Grid};
use crate::graph::{Graph, Rewriter, Step};
use crate::ops::tensor::Transpose;
use crate::ops::{Builder, Dequantise, FitScale, Quantise, ValueId, ValueIds};
use crate::tensor::{DType, Shape};

/// Gives the value that replaces a step's one output.
type Rule = fn(&mut Rewriter<'_>, &Step) -> Result<Option<ValueId>>;

/// Gives each step to the first rule that takes it.
fn apply(rules: &[Rule], graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    Rewriter::walk(graph, cpu, &mut |rewriter, step| {
        let has_one_result = step.outputs.len() == 1 && !step.inputs.is_empty();
        let mut outcomes = rules.iter().filter(|_| has_one_result).map(|rule| rule(rewriter, step));
        Ok(outcomes.find_map(Result::transpose).transpose()?.map(|id| ValueIds::from_slice(&[id])))
    })
}

pub(super) fn keep_in_bytes(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    let is_quantised =
        |step: &Step| step.downcast::<Quantise>().is_some() || step.downcast::<IntegerLayer>().is_some();
    if !graph.steps.iter().any(is_quantised) {
        return Ok(());
    }
    let rules: [Rule; 8] = [
        fuse::conversion,
        fuse::operand,
        fuse::activation,
        fuse::quantisation,
        requantise::function,
        requantise::combination,
        requantise::average,
        requantise::movement,
    ];
    apply(&rules, graph, cpu)?;
    apply(&[fuse::table], graph, cpu)?;
    apply(&[fuse::lay_out], graph, cpu)
}

/// The range of some values does not depend on their order, so nothing is transposed for its sake.
pub(super) fn measure_in_any_layout(graph: &mut Graph) {
    let mut sources = HashMap::new();
    for step in &mut graph.steps {
        if step.downcast::<Transpose>().is_some() {
            sources.insert(step.outputs[0], step.inputs[0]);
        } else if step.downcast::<FitScale>().is_some() {
            step.inputs[0] = sources.get(&step.inputs[0]).copied().unwrap_or(step.inputs[0]);
        }
    }
}

fn is_byte(dtype: Option<DType>) -> bool {
    matches!(dtype, Some(DType::U8 | DType::I8))
}

fn dtype_of(coding: Coding) -> DType {
    if coding.is_signed { DType::I8 } else { DType::U8 }
}

fn is_single(graph: &Graph, id: ValueId) -> bool {
    graph.shape(id).is_some_and(|shape| shape.iter().all(|&extent| extent == 1))
}

/// The grid of a step that goes between float32 and bytes with one constant scale.
fn grid_of(step: &Step, graph: &Graph) -> Option<Grid> {
    let (floats, bytes) = match step.downcast::<Quantise>() {
        Some(_) => (step.inputs[0], step.outputs[0]),
        None => step.downcast::<Dequantise>().map(|_| (step.outputs[0], step.inputs[0]))?,
    };
    let single = |id: ValueId| graph.constant(id).filter(|_| is_single(graph, id));
    let scale = single(step.inputs[1])?.to_block::<f32>().ok()?[0];
    let zero = step.inputs.get(2).map_or(Some(0), |&id| Some(single(id)?.read(|view| view.bytes[0])))?;
    let stored = graph.fact(bytes).dtype;
    // Products and ratios of such scales are still normal numbers.
    let is_moderate = (1e-12..1e12).contains(&scale);
    (is_byte(stored) && graph.fact(floats).dtype == Some(DType::F32) && is_moderate)
        .then(|| Grid::new(Coding { is_signed: stored == Some(DType::I8), zero }, scale))
}

/// The bytes that a value is dequantised from.
fn dequantised(rewriter: &Rewriter<'_>, id: ValueId) -> Option<(ValueId, Grid)> {
    let step = rewriter.writer(id).filter(|step| step.downcast::<Dequantise>().is_some())?;
    Some((step.inputs[0], grid_of(step, rewriter.graph)?))
}

/// The step that computes a value for one reader alone.
fn sole_writer(rewriter: &Rewriter<'_>, id: ValueId) -> Option<Step> {
    rewriter.writer(id).filter(|step| rewriter.has_one_reader(id) && step.outputs.len() == 1).cloned()
}

/// The kernels take only channels-last images. The choice of layouts later cancels these transpositions.
fn channels_to_end(builder: &mut dyn Builder, images: ValueId, rank: usize) -> Result<ValueId> {
    builder.emit(Transpose { axes: Shape::from_iter([0].into_iter().chain(2..rank).chain([1])) }, &[images])
}

fn channels_to_front(builder: &mut dyn Builder, images: ValueId, rank: usize) -> Result<ValueId> {
    builder
        .emit(Transpose { axes: Shape::from_iter([0, rank - 1].into_iter().chain(1..rank - 1)) }, &[images])
}
