//! Fusing into a packed layer what follows it, so that its sums go to memory once.
//!
//! The fused step takes the place of the last step that it covers; the others are left unused.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::sync::Arc;

use super::links::Links;
use super::packed::{FusedActivation, Kernel, Packed, ResidualPlace, Stage};
use super::simplify::remove_unused;
use crate::Result;
use crate::cpu::{Activation, ConvGeometry};
use crate::graph::flat::{Graph, Step, ValueId};
use crate::memory::Block;

pub(super) fn fuse_tails(graph: &mut Graph) -> Result<()> {
    remove_unused(graph);
    let links = Links::of(graph);
    let mut is_claimed = vec![false; graph.steps.len()];
    // Backwards, so that of two layers that are added the later one does the adding.
    for position in (0..graph.steps.len()).rev() {
        let step = &graph.steps[position];
        let Some(mut packed) = step.downcast::<Packed>().cloned() else { continue };
        let mut tail = Cursor { graph, links: &links, is_claimed: &is_claimed, value: step.outputs[0] };
        let before = tail.residual();
        if let Some(activation) =
            tail.prelu(&packed.kernel)?.or_else(|| tail.activation().map(FusedActivation::Uniform))
        {
            packed.activation = activation;
        }
        let residual = match before {
            Some(before) => Some((before, ResidualPlace::BeforeActivation)),
            None => tail.residual().map(|after| (after, ResidualPlace::AfterActivation)),
        };
        packed.residual = residual.map(|(_, place)| place);
        let inputs: Vec<_> = std::iter::once(step.inputs[0]).chain(residual.map(|(id, _)| id)).collect();
        let fused = Step::internal(&step.name, step.kind, packed, &inputs, tail.value);
        let last = links.writer(tail.value).expect("the cursor stands on a step's output");
        if let Some(sum) = before.and_then(|_| links.only_reader(step.outputs[0])) {
            is_claimed[sum] = true;
        }
        graph.steps[last] = fused;
    }
    remove_unused(graph);
    Ok(())
}

/// Walks down from a layer's output. Each method moves past the pattern that it names, if that is all
/// that reads the current value, and otherwise stays.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub graph: &'a Graph,
    pub links: &'a Links,
    pub is_claimed: &'a [bool],
    pub value: ValueId,
}

impl<'a> Cursor<'a> {
    fn reader(&self) -> Option<&'a Step> {
        let position = self.links.only_reader(self.value).filter(|&position| !self.is_claimed[position])?;
        Some(&self.graph.steps[position]).filter(|step| step.outputs.len() == 1)
    }

    fn after(self, step: &Step) -> Self {
        Self { value: step.outputs[0], ..self }
    }

    /// Moves past the only reader if `recognise` makes something of it.
    fn take<T>(&mut self, recognise: impl FnOnce(&'a Step) -> Option<T>) -> Option<T> {
        let step = self.reader()?;
        let found = recognise(step)?;
        *self = self.after(step);
        Some(found)
    }

    fn expect(&mut self, is_expected: impl FnOnce(&Step) -> bool) -> Option<()> {
        self.take(|step| is_expected(step).then_some(()))
    }

    /// Gives the value that is added.
    pub fn residual(&mut self) -> Option<ValueId> {
        let (graph, value) = (self.graph, self.value);
        self.take(|step| {
            let other = other_operand(step, &["elemwise_add", "broadcast_add", "add_n"], value)?;
            (graph.spec(other) == graph.spec(value)).then_some(other)
        })
    }

    fn prelu(&mut self, kernel: &Kernel) -> Result<Option<FusedActivation>> {
        let (graph, value) = (self.graph, self.value);
        let Some(shape) = graph.shape(value) else { return Ok(None) };
        let slopes = self.take(|step| {
            let has_channels_second = !matches!(kernel, Kernel::Dense(_)) || shape.len() == 2;
            let is_prelu =
                step.kind == "LeakyReLU" && step.has_word("act_type", "prelu") && step.inputs[0] == value;
            let slopes = graph.constant(*step.inputs.get(1).filter(|_| is_prelu && has_channels_second)?)?;
            (slopes.shape() == [shape[1]] || slopes.shape() == [1]).then_some(slopes)
        });
        let Some(slopes) = slopes.map(|slopes| slopes.to_block::<f32>()).transpose()? else {
            return Ok(None);
        };
        let slopes = Block::collect((0..shape[1]).map(|channel| slopes[channel % slopes.len()]))?;
        Ok(Some(FusedActivation::Prelu(Arc::new(slopes))))
    }

    pub fn activation(&mut self) -> Option<Activation<'static>> {
        self.take(single_activation).or_else(|| self.two_sided_clip()).or_else(|| self.gated_activation())
    }

    fn two_sided_clip(&mut self) -> Option<Activation<'static>> {
        let mut cursor = *self;
        let min = cursor.take(|step| scalar_of(step, "_maximum_scalar"))?;
        let max = cursor.take(|step| scalar_of(step, "_minimum_scalar")).unwrap_or(f32::INFINITY);
        *self = cursor;
        Some(Activation::Clip { min, max })
    }

    /// Activations that Gluon spells out as `x` times a function of `x`.
    fn gated_activation(&mut self) -> Option<Activation<'static>> {
        let &[first, second] = self.links.readers(self.value)? else { return None };
        let (first, second) = (&self.graph.steps[first], &self.graph.steps[second]);
        let (cursor, activation) =
            [(first, second), (second, first)].into_iter().find_map(|(gate, other)| {
                let hard_swish = self.hard_swish(gate).map(|cursor| (cursor, Activation::HardSwish));
                hard_swish.or_else(|| Some((self.gelu(gate, other)?, Activation::Gelu)))
            })?;
        *self = cursor;
        Some(activation)
    }

    /// `x * (clip(x + 3, 0, 6) / 6)`.
    fn hard_swish(self, gate: &Step) -> Option<Self> {
        let mut cursor = (scalar_of(gate, "_plus_scalar") == Some(3.0)).then(|| self.after(gate))?;
        cursor.expect(|step| single_activation(step) == Some(Activation::Clip { min: 0.0, max: 6.0 }))?;
        cursor.expect(|step| scalar_of(step, "_div_scalar") == Some(6.0))?;
        cursor.times(self.value)
    }

    /// `(x * 0.5) * (erf(x / sqrt(2)) + 1)`.
    fn gelu(self, gate: &Step, halving: &Step) -> Option<Self> {
        let is_near =
            |kind, wanted: f32| scalar_of(gate, kind).is_some_and(|scalar| (scalar - wanted).abs() < 1e-6);
        let is_scaled = is_near("_div_scalar", SQRT_2) || is_near("_mul_scalar", FRAC_1_SQRT_2);
        let is_halved =
            scalar_of(halving, "_mul_scalar") == Some(0.5) && self.after(halving).reader().is_some();
        let mut cursor = (is_scaled && is_halved).then(|| self.after(gate))?;
        cursor.expect(|step| step.kind == "erf")?;
        cursor.expect(|step| scalar_of(step, "_plus_scalar") == Some(1.0))?;
        cursor.times(halving.outputs[0])
    }

    fn times(mut self, factor: ValueId) -> Option<Self> {
        let gate = self.value;
        self.expect(|step| other_operand(step, &["elemwise_mul", "broadcast_mul"], gate) == Some(factor))?;
        Some(self)
    }
}

fn other_operand(step: &Step, kinds: &[&str], operand: ValueId) -> Option<ValueId> {
    match step.inputs[..] {
        [left, right] if kinds.contains(&step.kind) => Some(if left == operand { right } else { left }),
        _ => None,
    }
}

fn scalar_of(step: &Step, kind: &str) -> Option<f32> {
    (step.kind == kind).then(|| step.attribute("scalar")).flatten().filter(|scalar: &f32| !scalar.is_nan())
}

fn single_activation(step: &Step) -> Option<Activation<'static>> {
    let function = match step.kind {
        "Activation" | "LeakyReLU" => step.attribute("act_type")?,
        kind => kind.to_owned(),
    };
    Some(match &*function {
        "relu" => Activation::Relu,
        "sigmoid" => Activation::Sigmoid,
        "tanh" => Activation::Tanh,
        "gelu" => Activation::Gelu,
        "leaky" => Activation::Leaky(step.attribute("slope")?),
        "clip" => {
            let (min, max) = (step.attribute("a_min")?, step.attribute("a_max")?);
            (min <= max).then_some(Activation::Clip { min, max })?
        }
        _ => return None,
    })
}

/// Joins a depthwise layer with the pointwise ones around it, whose wide values then stay in cache.
pub(super) fn fuse_separable(graph: &mut Graph) {
    let links = Links::of(graph);
    for position in 0..graph.steps.len() {
        let stage_before = |id: ValueId, fits: fn(&ConvGeometry) -> bool| {
            let step = &graph.steps[links.only_reader(id).and(links.writer(id))?];
            match step.downcast::<Packed>()? {
                Packed { kernel: Kernel::Convolution(weights), activation, residual: None }
                    if fits(weights.geometry()) =>
                {
                    Some((Stage { weights: weights.clone(), activation: activation.clone() }, step.inputs[0]))
                }
                _ => None,
            }
        };
        let step = &graph.steps[position];
        let Some(packed @ Packed { kernel: Kernel::Convolution(project), .. }) = step.downcast() else {
            continue;
        };
        let depthwise = stage_before(step.inputs[0], ConvGeometry::is_depthwise);
        let Some((depthwise, data)) = depthwise.filter(|_| project.geometry().is_pointwise()) else {
            continue;
        };
        let (expand, narrow_data) = stage_before(data, ConvGeometry::is_pointwise).unzip();
        let fused = Packed {
            kernel: Kernel::Separable { expand, depthwise, project: project.clone() },
            ..packed.clone()
        };
        let step = &mut graph.steps[position];
        (step.operator, step.inputs[0]) = (Arc::new(fused), narrow_data.unwrap_or(data));
    }
    remove_unused(graph);
}
