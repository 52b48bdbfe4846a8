//! The optimizers' steps. They change their states in place, so they run on arrays and never in a graph.

mod adaptive;
mod descent;
mod jvm;
mod layerwise;
mod statistics;
mod update;

use crate::Result;
use crate::cuda::Device;
use crate::mxnet::{Operation, Registry};
use crate::ops::gpu::note_host_copy;
use crate::ops::{Arrays, Context};
use crate::tensor::Array;

pub(crate) const FAMILY: &str = "optimizer";

pub(crate) fn declare(registry: &mut Registry) {
    descent::declare(registry);
    adaptive::declare(registry);
    layerwise::declare(registry);
    jvm::declare(registry);
    statistics::declare(registry);
}

/// Runs a call that reads or changes more than an ordinary operator may. It gives `None` for any other.
pub(crate) fn invoke(
    operation: &Operation,
    device: Option<&'static Device>,
    inputs: &[&Array],
    outputs: &[&Array],
    context: &Context<'_>,
) -> Result<Option<Arrays>> {
    let Some(update) = operation.downcast::<update::Update>() else {
        return Ok(statistics::is_settled(operation, outputs)?.then(Arrays::new));
    };
    if device.is_some() {
        note_host_copy(operation.name(), &Vec::from_iter(inputs.iter().map(|input| input.spec())));
    }
    let results = update.perform(context.cpu, inputs, outputs)?;
    results.iter().map(|result| result.placed(device)).collect::<Result<_>>().map(Some)
}
