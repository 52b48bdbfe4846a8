//! Keeping the values of a half-precision model in float32, as the kernels need them, from the first layer to the last.
//!
//! A step that can work on the wide values does, and is followed by a cast that restores its output. Nearly all of
//! those end up unused.

use std::collections::{HashMap, HashSet};

use super::packed::Packed;
use crate::graph::{Graph, Step};
use crate::ops::ValueId;
use crate::ops::nn::{Attention, Normalise, Pool, Softmax};
use crate::ops::tensor::{Binary, Cast, Concat, Reduce, Scalar, Slice, Transpose, Unary};
use crate::tensor::DType;

pub(super) fn keep_single_precision(graph: &mut Graph) {
    let (mut wide, mut computed_wide) = (HashMap::new(), HashSet::new());
    for step in std::mem::take(&mut graph.steps) {
        let follows_wide =
            || step.inputs.iter().any(|id| computed_wide.contains(id)) && takes_any_float(&step);
        let is_narrow = |&id: &ValueId| {
            graph.spec(id).is_some_and(|spec| matches!(spec.dtype(), DType::F16 | DType::BF16))
        };
        let can_widen = step.outputs.len() == 1 && step.inputs.iter().chain(&step.outputs).all(is_narrow);
        if !can_widen || !(step.downcast::<Packed>().is_some() || follows_wide()) {
            graph.steps.push(step);
            continue;
        }
        let mut inputs = step.inputs.clone();
        for input in &mut inputs {
            *input = *wide.entry(*input).or_insert_with(|| {
                let widened = graph.add_like(*input, DType::F32);
                graph.steps.push(step.sibling(Cast { dtype: DType::F32 }, &[*input], widened));
                widened
            });
        }
        let (output, result) = (step.outputs[0], graph.add_like(step.outputs[0], DType::F32));
        let dtype = graph.fact(output).dtype.expect("the output is narrow");
        let restoring = step.sibling(Cast { dtype }, &[result], output);
        graph.steps.extend([Step { inputs, outputs: [result].into_iter().collect(), ..step }, restoring]);
        wide.insert(output, result);
        computed_wide.insert(output);
    }
    graph.remove_unused();
}

/// Whether the step means the same in every precision, and gives the dtype of its inputs.
fn takes_any_float(step: &Step) -> bool {
    macro_rules! is_one_of {
        ($($operator:ty),*) => { $(step.downcast::<$operator>().is_some())||* };
    }
    step.operator.is_reshape()
        || is_one_of!(
            Attention, Binary, Concat, Normalise, Pool, Reduce, Scalar, Slice, Softmax, Transpose, Unary
        )
}
