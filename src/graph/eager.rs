//! One operator called on arrays, on the host or a GPU. A composite is lowered first, so it uses the graph's kernels.

use smallvec::SmallVec;

use super::rewriter::Purpose;
use super::{Graph, Origin, Rewriter, Step};
use crate::Result;
use crate::cuda::Device;
use crate::ops::eager::copy_results;
use crate::ops::tensor::{Identity, Slice};
use crate::ops::{Arrays, Context, Op, Operator};
use crate::tensor::Array;

pub struct Call<'a> {
    /// The operator's name, for the log.
    pub name: &'a str,
    /// Where the arrays are.
    pub device: Option<&'static Device>,
    pub context: &'a Context<'a>,
}

impl Call<'_> {
    /// Runs into `outputs`, which may be or overlap inputs. If there are none, it gives new arrays.
    pub fn run(&self, operator: &Op, inputs: &[&Array], outputs: &[&Array]) -> Result<Arrays> {
        if !operator.is_composite() {
            return self.run_kernel(&**operator, inputs, outputs);
        }
        let mut graph = Graph::new(self.context.mode);
        let ids: SmallVec<[_; 4]> =
            inputs.iter().map(|input| graph.add_input("", input.spec().into())).collect();
        graph.outputs = graph.add_step(Origin::new("", self.name), operator.clone(), &ids).to_vec();
        Rewriter::lower_call(&mut graph, self.context.cpu, Purpose::EagerCall)?;
        self.run_lowered(&graph, inputs, outputs)
    }

    fn run_kernel(&self, operator: &dyn Operator, inputs: &[&Array], outputs: &[&Array]) -> Result<Arrays> {
        match self.device {
            Some(device) => operator.compute_on(self.name, device, inputs, outputs, self.context),
            None if outputs.is_empty() => operator.compute(inputs, self.context),
            None => operator.overwrite(inputs, outputs, self.context).map(|()| Arrays::new()),
        }
    }

    fn run_lowered(&self, graph: &Graph, inputs: &[&Array], outputs: &[&Array]) -> Result<Arrays> {
        let constant = |id| graph.constant(id).map(|tensor| Array::from(tensor.clone()).placed(self.device));
        let mut arrays =
            (0..graph.values.len()).map(|id| constant(id).transpose()).collect::<Result<Vec<_>>>()?;
        graph.inputs.iter().zip(inputs).for_each(|(&id, &input)| arrays[id] = Some(input.clone()));
        for (position, step) in graph.steps.iter().enumerate() {
            if step.operator.is_composite() {
                // It lacks a shape, and its own rule says why.
                let shapes: SmallVec<[_; 4]> = inputs.iter().map(|input| input.spec().shape()).collect();
                step.operator.output_shapes(&shapes, graph.mode)?;
                bail!("the outputs' shapes do not follow from the inputs");
            }
            let sources: SmallVec<[_; 4]> = step.inputs.iter().flat_map(|&id| &arrays[id]).collect();
            let is_last = position + 1 == graph.steps.len() && step.outputs[..] == graph.outputs[..];
            let results = match view(step, &sources, graph)? {
                Some(view) => Arrays::from_iter([view]),
                None if is_last => return self.run_kernel(&*step.operator, &sources, outputs),
                None => self.run_kernel(&*step.operator, &sources, &[])?,
            };
            drop(sources);
            step.outputs.iter().zip(results).for_each(|(&id, result)| arrays[id] = Some(result));
        }
        // A result must be no view of an input, or of another result.
        let mut results = Arrays::new();
        for result in graph.outputs.iter().flat_map(|&id| &arrays[id]) {
            if inputs.iter().copied().chain(&results).any(|other| shares_storage(other, result)) {
                results.extend(self.run_kernel(&Identity, &[result], &[])?);
            } else {
                results.push(result.clone());
            }
        }
        if outputs.is_empty() { Ok(results) } else { copy_results(&results, outputs).map(|()| Arrays::new()) }
    }
}

/// The step's output without a copy, if it is another shape of its input or some of its rows.
fn view(step: &Step, inputs: &[&Array], graph: &Graph) -> Result<Option<Array>> {
    let Some((&input, shape)) = inputs.first().zip(graph.shape(step.outputs[0])) else { return Ok(None) };
    let rows = step.downcast::<Slice>().and_then(|Slice { axes }| {
        let takes_whole_rows =
            axes.iter().all(|axis| axis.step == 1) && shape.get(1..)? == &input.spec().shape()[1..];
        takes_whole_rows.then(|| axes[0].first..axes[0].first + axes[0].count)
    });
    Ok(match (input, rows) {
        (Array::Dense(tensor), Some(rows)) if !rows.is_empty() => Some(tensor.rows(rows)?.into()),
        _ if !step.operator.is_reshape() => None,
        (Array::Device(tensor), _) => Some(Array::Device(tensor.reshaped(&shape)?)),
        _ => Some(input.to_dense()?.reshaped(&shape)?.into()),
    })
}

fn shares_storage(first: &Array, second: &Array) -> bool {
    match (first, second) {
        (Array::Dense(first), Array::Dense(second)) => first.shares_storage(second),
        (Array::Device(first), Array::Device(second)) => first.shares_storage(second),
        (Array::Sparse(_), Array::Sparse(_)) => true,
        _ => false,
    }
}
