//! Operators with subgraphs. Each body is a model of its own, planned once for each set of shapes.

mod body;
mod branch;
mod repeat;
mod scan;

use std::sync::Arc;

use super::prelude::*;
use crate::ops::Fact;
use crate::tensor::Spec;
use crate::{Error, ErrorKind};

pub(super) const OPERATORS: &[Declaration] = &[
    op("If", 1.., 1..=1, branch::read).outputs(MANY),
    op("Loop", 1.., 0..=MANY, repeat::read).outputs(MANY),
    op("Scan", 8.., 0..=MANY, scan::read_batched).outputs(MANY),
    op("Scan", 9.., 1..=MANY, scan::read).outputs(MANY),
];

/// A node that runs its bodies. The values that they capture are its last inputs.
trait Control: Send + Sync + 'static {
    fn run(&self, context: &Context<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// The outputs' specs if they follow from `specs`, and from those of `facts` that are constants.
    fn foresee(&self, context: &Context<'_>, specs: &[Spec], facts: &[&Fact]) -> Result<Option<Vec<Spec>>>;
}

/// Gives the node a place in the plan if its outputs' shapes can be foreseen. If not, it waits for its inputs' values.
fn emit(builder: &mut dyn Builder, control: Arc<dyn Control>, inputs: &[ValueId]) -> Result<ValueIds> {
    let not_yet_known = match inputs.iter().map(|&id| builder.value(id)).collect::<Result<Vec<_>>>() {
        Ok(values) => {
            let results = control.run(builder.context(), &values)?;
            return Ok(results.into_iter().map(|result| builder.constant(result)).collect());
        }
        Err(error) => error,
    };
    let facts = Vec::from_iter(inputs.iter().map(|&id| builder.fact(id)));
    let specs: Option<Vec<_>> = facts.iter().map(|fact| fact.spec()).collect();
    let foreseen = specs.map(|specs| control.foresee(builder.context(), &specs, &facts)).transpose()?;
    let outputs = foreseen.flatten().ok_or(not_yet_known)?;
    builder.emit_all(Arc::new(Foreseen { control, outputs }), inputs)
}

/// A body that does not suit its inputs is at fault only if it runs.
fn unless_unsuited<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome
        .map(Some)
        .or_else(|error: Error| if error.kind() == ErrorKind::Failed { Ok(None) } else { Err(error) })
}

/// The one element of a condition or a count.
fn single(name: &str, tensor: &Tensor) -> Result<i64> {
    let spec = tensor.spec();
    ensure!(
        spec.count() == 1 && !spec.dtype().is_float(),
        "the {name} must be one integer or bool, but is {spec}"
    );
    Ok(tensor.to_block::<i64>()?[0])
}

struct Foreseen {
    control: Arc<dyn Control>,
    outputs: Vec<Spec>,
}

impl Operator for Foreseen {
    fn output_count(&self) -> usize {
        self.outputs.len()
    }

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(self.outputs.iter().map(|spec| spec.shape().into()).collect())
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(self.outputs.iter().map(Spec::dtype).collect())
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let inputs = inputs.iter().map(|&input| Tensor::copy_of(input)).collect::<Result<Vec<_>>>()?;
        for ((result, output), spec) in
            self.control.run(context, &inputs)?.iter().zip(outputs).zip(&self.outputs)
        {
            ensure!(result.spec() == spec, "an output is {}, where {spec} was planned", result.spec());
            result.read(|result| output.copy_from(result));
        }
        Ok(())
    }
}
