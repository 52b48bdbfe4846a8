//! Storing the values between a float32 graph's layers in 16 bits.
//!
//! Layers read and write the narrow type. So does a step between two layers, if that loses no more than a rounding.
//! All else keeps float32: coordinates, indices that are floats, powers and sums, and whatever follows the last layers.

use std::collections::{HashMap, HashSet};

use super::place::program;
use crate::graph::{Graph, Step};
use crate::ops::nn::{
    Activation, Attention, BatchNorm, Fused, Normalise, PRelu, Pool, Pooling, Resize, Softmax,
};
use crate::ops::tensor::{
    Arithmetic, Binary, Cast, Concat, Expand, Gather, GatherElements, MatMul, Pad, Reduce, Reduction, Scalar,
    Slice, Transpose, Unary,
};
use crate::ops::{Operator, ValueId};
use crate::tensor::DType;

/// `dtype` is float16 or bfloat16.
pub(super) fn narrow(graph: &mut Graph, dtype: DType) {
    let layers = graph.steps.iter().filter(|step| is_layer(step));
    let feeds_layer = graph.needed_for(&Vec::from_iter(layers.flat_map(|step| step.inputs.clone())));
    let steps = std::mem::take(&mut graph.steps);
    let mut pass = Narrowing { graph, dtype, twins: HashMap::new(), computed_narrow: HashSet::new() };
    for step in steps {
        let is_between = step.outputs.iter().all(|&id| feeds_layer[id]);
        if !((is_layer(&step) || is_between) && pass.rewrite(&step)) {
            pass.graph.steps.push(step);
        }
    }
    graph.remove_unused();
}

fn is_layer(step: &Step) -> bool {
    let layer = Fused::of(&step.operator, step.inputs.len()).layer;
    layer.channel_axis().is_some()
        || step.downcast::<MatMul>().is_some()
        || step.downcast::<Attention>().is_some()
}

struct Narrowing<'a> {
    graph: &'a mut Graph,
    dtype: DType,
    /// The narrow form of each value that has one.
    twins: HashMap<ValueId, ValueId>,
    computed_narrow: HashSet<ValueId>,
}

impl Narrowing<'_> {
    /// Adds steps that replace `step`, or says that it stays. Steps that nothing reads may have been added even then.
    fn rewrite(&mut self, step: &Step) -> bool {
        let count = if is_layer(step) { step.inputs.len() } else { self.followed_inputs(step) };
        let (narrowed, &[output]) = (&step.inputs[..count], &step.outputs[..]) else { return false };
        let mask = step.downcast::<Attention>().and(step.inputs.get(3));
        let is_single = |&id: &ValueId| self.graph.spec(id).is_some_and(|spec| spec.dtype() == DType::F32);
        let may_be_narrow = |(index, id): (usize, &ValueId)| match self.graph.constant(*id) {
            // A bias that is too small to be stored is also too small to matter.
            Some(_) => Some(id) == mask || self.constant_fits(*id, is_layer(step) && index > 1),
            None => is_layer(step) || self.computed_narrow.contains(id),
        };
        if count == 0
            || !is_single(&output)
            || !narrowed.iter().all(is_single)
            || !narrowed.iter().enumerate().all(may_be_narrow)
        {
            return false;
        }
        let mut inputs = step.inputs.clone();
        for (input, id) in inputs.iter_mut().zip(narrowed) {
            *input = if Some(id) == mask { self.mask(step, *id) } else { self.twin(step, *id) };
        }
        let twin = self.graph.add_like(output, self.dtype);
        let narrow = Step { inputs, outputs: [twin][..].into(), ..step.clone() };
        if program(&narrow, self.graph).is_none() {
            return false;
        }
        self.graph.steps.extend([narrow, step.sibling(Cast { dtype: DType::F32 }, &[twin], output)]);
        self.twins.insert(output, twin);
        self.computed_narrow.insert(output);
        true
    }

    /// How many of a step's first inputs are narrow if it follows the layer before it into that type.
    fn followed_inputs(&self, step: &Step) -> usize {
        macro_rules! is {
            ($($type:ty),+) => { $(step.downcast::<$type>().is_some())||+ };
        }
        let is_tame =
            |arithmetic| matches!(arithmetic, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply);
        let takes_all = if let Some(&function) = step.downcast::<Unary>() {
            Activation::takes(function)
                || matches!(function, Unary::GeluTanh | Unary::HardSigmoid { .. } | Unary::Elu { .. })
        } else if let Some(binary) = step.downcast::<Binary>() {
            // A square soon overflows.
            is_tame(binary.arithmetic) && step.inputs[0] != step.inputs[1]
        } else if let Some(&Scalar { arithmetic, scalar, comes_first, .. }) = step.downcast() {
            let divides = arithmetic == Arithmetic::Divide && !comes_first;
            (is_tame(arithmetic) || divides) && (1.0 / 256.0..=256.0).contains(&scalar.abs())
        } else if let Some(pool) = step.downcast::<Pool>() {
            matches!(pool.pooling, Pooling::Max | Pooling::Average { .. })
        } else if let Some(reduce) = step.downcast::<Reduce>() {
            reduce.reduction == Reduction::Mean
        } else {
            is!(Concat, Pad, Normalise, Softmax, PRelu)
        };
        let takes_first = step.operator.is_reshape()
            || is!(Transpose, Slice, Expand, Gather, GatherElements, Resize, BatchNorm);
        let count = if takes_all { step.inputs.len() } else { usize::from(takes_first) };
        if step.inputs[..count].iter().any(|id| self.computed_narrow.contains(id)) { count } else { 0 }
    }

    /// The greatest magnitude that the narrow type holds, and the least that has its full precision.
    fn range(&self) -> (f32, f32) {
        if self.dtype == DType::F16 {
            (half::f16::MAX.into(), half::f16::MIN_POSITIVE.into())
        } else {
            (half::bf16::MAX.into(), half::bf16::MIN_POSITIVE.into())
        }
    }

    fn constant_fits(&self, id: ValueId, may_vanish: bool) -> bool {
        let greatest_bits = |values: &[f32]| values.iter().map(|value| value.abs().to_bits()).max();
        let bits =
            self.graph.constant(id).and_then(|tensor| tensor.read(|view| greatest_bits(view.values())));
        let (greatest, (most, least)) = (f32::from_bits(bits.unwrap_or(0)), self.range());
        greatest <= most && (greatest >= least || greatest == 0.0 || may_vanish)
    }

    fn twin(&mut self, reader: &Step, id: ValueId) -> ValueId {
        if let Some(&twin) = self.twins.get(&id) {
            return twin;
        }
        let twin = self.graph.add_like(id, self.dtype);
        self.graph.steps.push(reader.sibling(Cast { dtype: self.dtype }, &[id], twin));
        self.twins.insert(id, twin);
        twin
    }

    /// Masks hide scores with float32's least number, which must stay finite. What is infinite stays so.
    fn mask(&mut self, reader: &Step, id: ValueId) -> ValueId {
        if let Some(&twin) = self.twins.get(&id) {
            return twin;
        }
        let clip = |limit: f32| Unary::Clip { min: -limit, max: limit };
        let moderate = self.single(reader, clip(self.range().0 / 4.0), &[id]);
        let finite = self.single(reader, clip(f32::MAX), &[id]);
        let infinities = self.single(reader, Binary::new(Arithmetic::Subtract), &[id, finite]);
        let mask = self.single(reader, Binary::new(Arithmetic::Add), &[moderate, infinities]);
        let twin = self.twin(reader, mask);
        self.twins.insert(id, twin);
        twin
    }

    /// Adds an element-wise step in float32.
    fn single(&mut self, cause: &Step, operator: impl Operator, inputs: &[ValueId]) -> ValueId {
        let output = self.graph.add_like(inputs[0], DType::F32);
        self.graph.steps.push(cause.sibling(operator, inputs, output));
        output
    }
}
