//! Running a graph as it stands, a step at a time, into new tensors: no passes, no arena.

use smallvec::{SmallVec, smallvec};

use super::rewriter::Purpose;
use super::{Graph, Rewriter, Source, Step};
use crate::Result;
use crate::cpu::Cpu;
use crate::ops::{Context, Fact, Specs, ValueId};
use crate::tensor::{Locks, Spec, Tensor, View};

pub(crate) type Tensors = SmallVec<[Tensor; 1]>;

impl Graph {
    /// The outputs for these inputs, by each operator's own kernel. They may share storage with inputs and constants.
    pub fn run_plain(&self, inputs: &[&Tensor], cpu: &Cpu) -> Result<Vec<Tensor>> {
        self.evaluate(&self.outputs, &|position| Ok(inputs[position].clone()), cpu)
    }

    /// Computes the values `wanted`, and asks only for the inputs that they depend on.
    pub(crate) fn evaluate(
        &self,
        wanted: &[ValueId],
        input: &dyn Fn(usize) -> Result<Tensor>,
        cpu: &Cpu,
    ) -> Result<Vec<Tensor>> {
        let (is_needed, context) = (self.needed_for(wanted), Context { cpu, mode: self.mode });
        let mut computed: Vec<Option<Tensor>> = vec![None; self.values.len()];
        let fact = |computed: &[Option<Tensor>], id: ValueId| match (&computed[id], self.values[id].source) {
            (Some(tensor), _) => Ok(Fact::from(tensor.clone())),
            (None, Source::Input(position)) => input(position).map(Fact::from),
            (None, _) => Ok(self.fact(id).clone()),
        };
        for step in self.steps.iter().filter(|step| step.outputs.iter().any(|&id| is_needed[id])) {
            let inputs = step.inputs.iter().map(|&id| fact(&computed, id)).collect::<Result<Vec<_>>>()?;
            let results = self.evaluate_step(step, &inputs, &context);
            let results = results.map_err(|error| step.explain(error, inputs.iter()))?;
            step.outputs.iter().zip(results).for_each(|(&id, result)| computed[id] = Some(result));
        }
        let elements =
            |&id: &ValueId| fact(&computed, id)?.value.ok_or_else(|| failure!("a weight is no longer held"));
        wanted.iter().map(elements).collect()
    }

    /// Checks a step's inputs and runs it. Each input has its elements, unless only its shape is read.
    pub(crate) fn evaluate_step(
        &self,
        step: &Step,
        inputs: &[Fact],
        context: &Context<'_>,
    ) -> Result<Tensors> {
        let operator = &step.operator;
        if operator.is_composite() {
            return self.lower_and_run(step, inputs, context.cpu);
        }
        let specs: Option<SmallVec<[Spec; 4]>> = inputs.iter().map(Fact::spec).collect();
        let specs =
            specs.ok_or_else(|| failure!("an input's shape does not follow from the graph's inputs"))?;
        let locks = Locks::new(inputs.iter().filter_map(|input| input.value.as_ref()), []);
        let views: SmallVec<[View; 4]> = (inputs.iter().zip(&specs))
            .map(|(input, spec)| View {
                shape: spec.shape(),
                dtype: spec.dtype(),
                bytes: input.value.as_ref().map_or(&[], |tensor| locks.view(tensor).bytes),
            })
            .collect();
        if operator.has_data_dependent_shape() {
            return operator.evaluate(context, &views);
        }
        let expected: Option<Specs> = step.outputs.iter().map(|&id| self.spec(id)).collect();
        // Without inputs, the readers may have decided the shape.
        let outputs = match expected.filter(|_| inputs.is_empty()) {
            Some(expected) => expected,
            None => operator.output_specs(&views, self.mode)?,
        };
        match inputs.first().and_then(|data| data.value.as_ref()).filter(|_| operator.is_reshape()) {
            Some(data) => Ok(smallvec![data.reshaped(outputs[0].shape())?]),
            None => operator.evaluate_as(outputs, context, &views),
        }
    }

    /// With its inputs as constants, a composite lacks nothing that it could ask for.
    fn lower_and_run(&self, step: &Step, inputs: &[Fact], cpu: &Cpu) -> Result<Tensors> {
        let mut fragment = Self { is_training: self.is_training, ..Self::new(self.mode) };
        let ids: Vec<_> =
            inputs.iter().map(|input| fragment.add_value(Source::Constant, input.clone())).collect();
        fragment.outputs = fragment.add_step(step.origin.clone(), step.operator.clone(), &ids).to_vec();
        for (&ours, &theirs) in step.outputs.iter().zip(&fragment.outputs) {
            fragment.values[theirs].fact = self.fact(ours).clone();
        }
        Rewriter::lower_call(&mut fragment, cpu, Purpose::LateCall)?;
        let is_stuck =
            fragment.steps.iter().any(|left| std::sync::Arc::ptr_eq(&left.operator, &step.operator));
        ensure!(!is_stuck, "the outputs' shapes do not follow from the inputs");
        Ok(fragment.run_plain(&[], cpu)?.into())
    }
}
