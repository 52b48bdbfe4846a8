//! Removing work, and giving each computation one spelling for later rules to match.

use std::collections::HashMap;

use super::Rules;
use crate::Result;
use crate::cpu::Cpu;
use crate::graph::pattern::{Match, Pattern, Rule, any, step, value};
use crate::graph::rewriter::MOST_COMPARED;
use crate::graph::{Graph, Rewriter, Step};
use crate::ops::tensor::{Arithmetic, Binary, Cast, Expand, Scalar, Slice, Transpose};
use crate::ops::{ValueId, ValueIds};

pub(super) static RULES: Rules = Rules::new(|| {
    let inner = any::<Transpose, _>([value("x")]).named("inner");
    let reshaped = |input| step(|operator| operator.is_reshape(), [input]);
    let stacked = of_matrices_transposed(reshaped(value("x")).named("joined"));
    vec![
        Rule::new("drop a step that changes nothing", step(|_| true, [value("x")]), drop_identity),
        Rule::new("take a constant operand as a scalar", any::<Binary, _>([]), take_scalar),
        Rule::new("merge two transpositions", any::<Transpose, _>([inner]), merge_transpositions),
        Rule::new("transpose matrices where they are", reshaped(stacked), transpose_unstacked),
        Rule::new("add one to a gate", (value("x") * value("gate")).read_once() + value("x"), add_to_gate),
    ]
});

/// A transposition of the last two axes only.
pub(super) fn of_matrices_transposed(input: Pattern) -> Pattern {
    let swaps_last = |Transpose { axes }: &Transpose| {
        axes.len()
            .checked_sub(2)
            .is_some_and(|rows| axes.iter().copied().eq((0..rows).chain([rows + 1, rows])))
    };
    step(move |operator| operator.downcast().is_some_and(swaps_last), [input])
}

fn drop_identity(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let (step, graph, input) = (found.root, &*rewriter.graph, found["x"]);
    let keeps_spec = || graph.spec(input).is_some_and(|spec| Some(spec) == graph.spec(step.outputs[0]));
    let changes_nothing = if step.operator.is_reshape() {
        step.operator.is_elementwise() || keeps_spec()
    } else if let Some(Cast { dtype, .. }) = step.downcast() {
        graph.fact(input).dtype == Some(*dtype)
    } else if let Some(Transpose { axes }) = step.downcast() {
        axes.is_sorted() && keeps_spec()
    } else if let Some(Slice { axes }) = step.downcast() {
        axes.iter().all(|axis| axis.step == 1) && keeps_spec()
    } else {
        step.downcast::<Expand>().is_some() && keeps_spec()
    };
    Ok(changes_nothing.then_some(input))
}

fn take_scalar(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    use Arithmetic::{Add, Divide, Maximum, Minimum, Multiply, Power, Subtract};
    let (step, graph) = (found.root, &*rewriter.graph);
    let Some(&Binary {
        arithmetic: arithmetic @ (Add | Subtract | Multiply | Divide | Power | Maximum | Minimum),
        ..
    }) = step.downcast()
    else {
        return Ok(None);
    };
    let is_scalar = |side: &usize| {
        let other = graph.fact(step.inputs[1 - side]);
        graph.constant(step.inputs[*side]).is_some_and(|constant| {
            constant.spec().count() == 1
                && constant.dtype().is_float()
                && Some(constant.dtype()) == other.dtype
                && constant.shape().len() <= other.shape.rank().unwrap_or(0)
        })
    };
    let Some(side) = [1, 0].into_iter().find(is_scalar) else { return Ok(None) };
    let scalar = rewriter.builder().value(step.inputs[side])?.to_block::<f64>()?[0];
    let mut operator = Scalar::new(arithmetic, scalar);
    operator.comes_first = side == 0;
    rewriter.builder().emit(operator, &[step.inputs[1 - side]]).map(Some)
}

fn merge_transpositions(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let both = found.operator::<Transpose>("inner", rewriter).zip(found.root.downcast::<Transpose>());
    let Some((inner, outer)) = both.filter(|(inner, outer)| inner.axes.len() == outer.axes.len()) else {
        return Ok(None);
    };
    let axes = outer.axes.iter().map(|&axis| inner.axes[axis]).collect();
    rewriter.builder().emit(Transpose { axes }, &[found["x"]]).map(Some)
}

/// An exporter that does not know the rank joins the leading axes for the transposition, and parts them again.
fn transpose_unstacked(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let builder = rewriter.builder();
    let (mut shape, joined) = (builder.shape(found["x"])?, builder.shape(found["joined"])?);
    let Some(rows) = shape.len().checked_sub(2).filter(|&rows| joined.ends_with(&shape[rows..])) else {
        return Ok(None);
    };
    shape.swap(rows, rows + 1);
    if builder.shape(found.root.outputs[0])? != shape {
        return Ok(None);
    }
    let axes = (0..rows).chain([rows + 1, rows]).collect();
    builder.emit(Transpose { axes }, &[found["x"]]).map(Some)
}

/// `x * gate + x` takes one pass over `x` if the gate is smaller.
fn add_to_gate(found: &Match<'_>, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
    let [x, gate] = ["x", "gate"].map(|name| rewriter.graph.spec(found[name]));
    let pays = x.zip(gate).is_some_and(|(x, gate)| {
        // In half precision, the sum would lose most of a small gate.
        x.dtype() == gate.dtype()
            && x.dtype().is_float()
            && x.dtype().size() >= size_of::<f32>()
            && gate.count() < x.count()
    });
    if !pays {
        return Ok(None);
    }
    let gate = rewriter.builder().with_scalar(Arithmetic::Add, found["gate"], 1.0)?;
    rewriter.builder().binary(Arithmetic::Multiply, found["x"], gate).map(Some)
}

/// Steps that do the same to the same values become one.
pub(super) fn merge_duplicates(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    let mut readers: HashMap<ValueIds, Vec<Step>> = HashMap::new();
    Rewriter::walk(graph, cpu, &mut |_, step| {
        let earlier = readers.entry(step.inputs.clone()).or_default();
        let twin =
            earlier.iter().rev().take(MOST_COMPARED).find(|other| other.operator.is_same_as(&*step.operator));
        let outputs = twin.map(|twin| twin.outputs.clone());
        if outputs.is_none() {
            earlier.push(step.clone());
        }
        Ok(outputs)
    })
}
