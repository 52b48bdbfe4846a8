//! A plan's steps as people read them.

use std::time::Duration;

use super::cpu::integers::IntegerLayer;
use super::cpu::{Packed, Repacked};
use super::gpu::Chain;
use crate::graph::{Graph, Step};
use crate::ops::nn::Fused;
use crate::ops::tensor::{Binary, Scalar};
use crate::ops::{Operator, ValueId};

/// Nodes that were folded or fused into another have none of their own.
#[derive(Clone, Debug)]
pub struct PlannedStep {
    /// That of the node that it stems from.
    pub name: String,
    pub operator: String,
    /// The shapes of the first input and the first output, in the layout that the step runs in.
    pub shapes: String,
}

/// One row of a profile.
#[derive(Clone, Debug)]
pub struct LayerTime {
    pub step: PlannedStep,
    pub time: Duration,
}

impl PlannedStep {
    pub(super) fn of(step: &Step, graph: &Graph) -> Self {
        let shape =
            |ids: &[ValueId]| ids.first().map_or_else(String::new, |&id| graph.fact(id).shape.to_string());
        Self {
            name: step.origin.name.to_string(),
            operator: title(&*step.operator).unwrap_or_else(|| step.origin.operator.clone()),
            shapes: format!("{} -> {}", shape(&step.inputs), shape(&step.outputs)),
        }
    }
}

/// `None` for an operator that only its format has a name for.
fn title(operator: &dyn Operator) -> Option<String> {
    if let Some(packed) = operator.downcast::<Packed>() {
        Some(packed.to_string())
    } else if let Some(repacked) = operator.downcast::<Repacked>() {
        Some(repacked.to_string())
    } else if let Some(layer) = operator.downcast::<IntegerLayer>() {
        Some(layer.to_string())
    } else if let Some(Fused { layer, tail, .. }) = operator.downcast() {
        Some(format!("{}{tail}", title(&**layer)?))
    } else if let Some(Chain { parts, .. }) = operator.downcast() {
        Some(parts.iter().map(|part| title(&**part)).collect::<Option<Vec<_>>>()?.join(", "))
    } else if let Some(Binary { arithmetic, .. }) = operator.downcast() {
        Some(format!("{arithmetic:?}"))
    } else if let Some(Scalar { arithmetic, .. }) = operator.downcast() {
        Some(format!("{arithmetic:?} scalar"))
    } else {
        operator.as_core().map(|core| core.title())
    }
}
