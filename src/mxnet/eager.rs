//! Calls of a single operator by its name.

use super::ops::{optimizer, sparse};
use super::{Operation, Settings, find};
use crate::cuda::Device;
use crate::graph::Call;
use crate::ops::eager::copy_results;
use crate::ops::gpu::device_of;
use crate::ops::{Arrays, Context};
use crate::tensor::{Array, Shape, ShapeMode, Spec, show};
use crate::{Error, Result};

/// Runs the operator `name` into new arrays.
pub fn invoke(
    name: &str,
    settings: &Settings<'_>,
    inputs: &[&Array],
    context: &Context<'_>,
) -> Result<Arrays> {
    Operation::new(name, settings, inputs.len())?.call(inputs, context)
}

/// The shape that `codes`, as `Reshape` takes them, make of `shape`.
pub fn coded_shape(shape: &[usize], codes: &[i64], reverse: bool, mode: ShapeMode) -> Result<Shape> {
    let (codes, reverse) = (show(codes), reverse.to_string());
    let operation = Operation::new("Reshape", &[("shape", &codes), ("reverse", &reverse)], 1)?;
    Ok(operation.shapes(&[shape], mode)?.swap_remove(0))
}

impl Operation {
    /// Arithmetic between an array and a scalar.
    pub fn with_scalar(name: &str, scalar: &str) -> Result<Self> {
        Self::new(name, &[("scalar", scalar)], 1)
    }

    /// An operator without inputs, such as a random one. It takes the shape and dtype that are left out from `output`.
    pub fn filling(name: &str, settings: &Settings<'_>, output: &Spec) -> Result<Self> {
        let (shape, dtype) = (show(output.shape()), output.dtype().to_string());
        let is_declared = |key| find(name).is_some_and(|declaration| declaration.has_attribute(key));
        let implied =
            [("shape", &*shape), ("dtype", &*dtype)].into_iter().filter(|(key, _)| is_declared(key));
        // Of two settings with one key, the later counts.
        Self::new(name, &Vec::from_iter(implied.chain(settings.iter().copied())), 0)
    }

    /// Runs into new arrays, on the device of the inputs.
    pub fn call(&self, inputs: &[&Array], context: &Context<'_>) -> Result<Arrays> {
        let outcome =
            device_of(inputs.iter().copied()).and_then(|device| self.perform(device, inputs, &[], context));
        outcome.map_err(|error| self.explain(error, inputs))
    }

    /// Runs an operator that takes no inputs into new arrays on a GPU.
    pub fn create_on(&self, device: &'static Device, context: &Context<'_>) -> Result<Arrays> {
        self.perform(Some(device), &[], &[], context).map_err(|error| self.explain(error, &[]))
    }

    /// Runs into `outputs`, which may be or overlap inputs.
    pub fn call_into(&self, inputs: &[&Array], outputs: &[&Array], context: &Context<'_>) -> Result<()> {
        let outcome = device_of(inputs.iter().chain(outputs).copied())
            .and_then(|device| self.perform(device, inputs, outputs, context));
        outcome.map(drop).map_err(|error| self.explain(error, inputs))
    }

    fn explain(&self, error: Error, inputs: &[&Array]) -> Error {
        let specs: Vec<_> = inputs.iter().take(8).map(|input| input.spec().to_string()).collect();
        error.within(format_args!("{}({})", self.name(), specs.join(", ")))
    }

    /// Gives new arrays if there are no `outputs`.
    fn perform(
        &self,
        device: Option<&'static Device>,
        inputs: &[&Array],
        outputs: &[&Array],
        context: &Context<'_>,
    ) -> Result<Arrays> {
        self.check_input_count(inputs.len())?;
        let mode = if self.declaration().has_numpy_shapes() { ShapeMode::NumPy } else { context.mode };
        let context = &Context { mode, ..*context };
        if self.declaration().family == optimizer::FAMILY
            && let Some(results) = optimizer::invoke(self, device, inputs, outputs, context)?
        {
            return Ok(results);
        }
        if let Some(custom) = self.custom() {
            let bound = custom
                .bound_to(inputs[custom.argument_count()..].iter().map(|&state| state.clone()).collect());
            return Call { name: self.name(), device, context }.run(&bound, inputs, outputs);
        }
        let may_be_sparse =
            self.declaration().family == "sparse" || inputs.iter().any(|input| input.is_sparse());
        let compressed = may_be_sparse.then(|| sparse::invoke(self, inputs, context)).flatten();
        match compressed.transpose()? {
            Some(results) if outputs.is_empty() => {
                results.iter().map(|result| result.placed(device)).collect()
            }
            Some(results) => copy_results(&results, outputs).map(|()| Arrays::new()),
            None => Call { name: self.name(), device, context }.run(self.operator(), inputs, outputs),
        }
    }
}
