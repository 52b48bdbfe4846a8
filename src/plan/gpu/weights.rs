//! Constants on a device, each converted and uploaded once for all plans.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::place::program;
use crate::Result;
use crate::cuda::Device;
use crate::graph::{Graph, Source, Step};
use crate::ops::tensor::{Cast, Reshape, Transpose};
use crate::ops::{Context, Op, ValueId};
use crate::tensor::{DeviceTensor, Spec, Tensor};

/// A constant with fewer elements is converted while planning, so that later passes can read it.
const SMALL: usize = 4096;

/// A constant, as the casts and transpositions that lead to it from a tensor.
#[derive(Clone)]
pub(in crate::plan) struct Derived {
    source: Tensor,
    steps: Vec<Op>,
}

/// Knows the constants that some plan still holds.
#[derive(Default)]
pub(in crate::plan) struct Weights(Mutex<HashMap<Identity, Weak<DeviceTensor>>>);

/// The version of a tensor's storage, the part of it that the tensor views, and all that is then done to it.
type Identity = (u64, Range<usize>, String);

impl Derived {
    pub fn itself(source: &Tensor) -> Self {
        Self { source: source.clone(), steps: Vec::new() }
    }

    fn compute(&self, context: &Context<'_>) -> Result<Tensor> {
        let apply =
            |tensor: Tensor, step: &Op| Ok(tensor.read(|view| step.evaluate(context, &[view]))?.remove(0));
        self.steps.iter().try_fold(self.source.clone(), apply)
    }

    fn identity(&self) -> Identity {
        let steps = Vec::from_iter(self.steps.iter().map(|step| step.as_core()));
        let spec: &Spec = self.source.spec();
        (self.source.version(), self.source.byte_range(), format!("{spec} {steps:?}"))
    }
}

impl Weights {
    pub fn upload(
        &self,
        constant: &Derived,
        device: &'static Device,
        context: &Context<'_>,
    ) -> Result<Arc<DeviceTensor>> {
        let (mut known, identity) = (self.0.lock(), constant.identity());
        if let Some(weight) = known.get(&identity).and_then(Weak::upgrade) {
            return Ok(weight);
        }
        if known.len() == known.capacity() {
            known.retain(|_, weight| weight.strong_count() > 0);
        }
        let weight = Arc::new(DeviceTensor::uploaded(device, &constant.compute(context)?)?);
        known.insert(identity, Arc::downgrade(&weight));
        Ok(weight)
    }
}

/// Takes the steps that only convert a constant out of `graph`. The results become constants, the large ones without
/// elements.
pub(super) fn derive_constants(
    graph: &mut Graph,
    context: &Context<'_>,
) -> Result<HashMap<ValueId, Derived>> {
    let on_host = graph.steps.iter().filter(|step| program(step, graph).is_none());
    let needs_elements: HashSet<_> =
        on_host.flat_map(|step| &step.inputs).chain(&graph.outputs).copied().collect();
    let mut derived = HashMap::<ValueId, Derived>::new();
    for step in std::mem::take(&mut graph.steps) {
        let source = |id| derived.get(id).cloned().or_else(|| graph.constant(*id).map(Derived::itself));
        let Some(mut constant) = step.inputs.first().filter(|_| converts(&step)).and_then(source) else {
            graph.steps.push(step);
            continue;
        };
        constant.steps.push(step.operator.clone());
        let output = step.outputs[0];
        graph.values[output].source = Source::Constant;
        if constant.source.spec().count() < SMALL || needs_elements.contains(&output) {
            graph.values[output].fact = constant.compute(context)?.into();
        }
        derived.insert(output, constant);
    }
    Ok(derived)
}

fn converts(step: &Step) -> bool {
    step.downcast::<Cast>().is_some()
        || step.downcast::<Transpose>().is_some()
        || step.downcast::<Reshape>().is_some()
}
