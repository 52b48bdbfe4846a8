//! Inference of shapes and dtypes: forwards from a step's inputs, or both ways until nothing more follows.

use std::fmt::Display;

use smallvec::{SmallVec, smallvec};

use super::{Graph, Step};
use crate::Result;
use crate::ops::{DTypes, InputUse, ValueId, agree};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode};

/// Only lowering tells the facts of such a step.
fn has_no_rules(step: &Step) -> bool {
    step.operator.is_composite() && step.operator.has_data_dependent_shape()
}

impl Graph {
    /// Checks a step against what is known of its inputs, and adds what follows to its outputs' facts.
    pub(super) fn infer_forward(&mut self, step: &Step) -> Result<()> {
        let operator = &step.operator;
        let dtypes: Option<DTypes> = step.inputs.iter().map(|&id| self.fact(id).dtype).collect();
        if let Some(dtypes) = dtypes.filter(|_| !has_no_rules(step)) {
            for (&id, found) in step.outputs.iter().zip(operator.dtypes(&dtypes)?) {
                agree(&mut self.values[id].fact.dtype, found)?;
            }
        }
        if operator.has_data_dependent_shape() {
            return Ok(());
        }
        let shapes_of = |ids: &[ValueId]| -> SmallVec<[_; 4]> {
            ids.iter().map(|&id| self.fact(id).shape.clone()).collect()
        };
        let complete: Option<SmallVec<[Shape; 4]>> = step.inputs.iter().map(|&id| self.shape(id)).collect();
        let found = complete.map(|shapes| {
            operator
                .output_shapes(&SmallVec::<[_; 4]>::from_iter(shapes.iter().map(Shape::as_slice)), self.mode)
        });
        let outputs = match found {
            Some(Ok(shapes)) => shapes.iter().map(|shape| PartialShape::known(shape)).collect(),
            // A step without inputs may leave part of its shape to its readers.
            Some(Err(error)) if !step.inputs.is_empty() => return Err(error),
            _ => {
                let mut outputs = shapes_of(&step.outputs);
                operator.refine(&mut shapes_of(&step.inputs), &mut outputs, self.mode)?;
                if self.mode == ShapeMode::Legacy {
                    // Only `output_shapes` knows how a scalar is spelled.
                    outputs
                        .iter_mut()
                        .filter(|shape| shape.rank() == Some(0))
                        .for_each(|shape| *shape = PartialShape::default());
                }
                outputs
            }
        };
        step.outputs.iter().zip(&outputs).try_for_each(|(&id, shape)| self.values[id].fact.shape.merge(shape))
    }

    /// Gives the inputs these shapes, after checking them on `outline`, the graph that this one was rewritten from.
    pub fn assume_shapes(&mut self, inputs: &[&[usize]], outline: &Self) -> Result<()> {
        let mut shapes: Vec<_> = outline.values.iter().map(|value| value.fact.shape.clone()).collect();
        for (&id, shape) in outline.inputs.iter().zip(inputs) {
            let name = outline.values[id].name.as_deref().unwrap_or_default();
            shapes[id].require(shape).map_err(|error| error.within(format_args!("input '{name}'")))?;
        }
        outline.infer_shapes(&mut shapes)?;
        outline
            .infer_dtypes(&mut Vec::from_iter(outline.values.iter().map(|value| value.fact.dtype)), None)?;
        // All else follows forwards, but a step without inputs may owe its shape to its readers.
        let created =
            outline.steps.iter().filter(|step| step.inputs.is_empty()).flat_map(|step| &step.outputs);
        outline.inputs.iter().chain(created).try_for_each(|&id| self.values[id].fact.shape.merge(&shapes[id]))
    }

    /// Completes `shapes`, which has a place for each value.
    pub fn infer_shapes(&self, shapes: &mut [PartialShape]) -> Result<()> {
        self.sweep(shapes, |step, shapes| refine_shapes(step, shapes, self.mode), |shape| shape.to_string())
    }

    /// Completes `dtypes`. Inputs that nothing else decides get `fallback`.
    pub fn infer_dtypes(&self, dtypes: &mut [Option<DType>], fallback: Option<DType>) -> Result<()> {
        let describe = |dtype: &Option<DType>| dtype.map_or("unknown", DType::name);
        self.sweep(dtypes, |step, dtypes| refine_dtypes(step, dtypes, None), describe)?;
        if fallback.is_some() {
            self.sweep(dtypes, |step, dtypes| refine_dtypes(step, dtypes, fallback), describe)?;
            self.inputs.iter().for_each(|&id| dtypes[id] = dtypes[id].or(fallback));
        }
        Ok(())
    }

    /// Applies `refine` to the steps, forwards and backwards in turn. It says when a step is settled.
    fn sweep<T: Clone + PartialEq, D: Display>(
        &self,
        facts: &mut [T],
        refine: impl Fn(&Step, &mut [T]) -> Result<bool>,
        describe: impl Fn(&T) -> D,
    ) -> Result<()> {
        let mut open: Vec<&Step> = self.steps.iter().collect();
        let mut has_learned = true;
        while std::mem::take(&mut has_learned) {
            let mut still_open = Vec::new();
            for step in open {
                let touched = || step.inputs.iter().chain(&step.outputs);
                let before: SmallVec<[T; 4]> = touched().map(|&id| facts[id].clone()).collect();
                let named = |(&id, fact): (&ValueId, &T)| self.describe(id, describe(fact));
                let explain = |error| step.explain(error, step.inputs.iter().zip(&before).map(named));
                if !refine(step, facts).map_err(explain)? {
                    still_open.push(step);
                }
                has_learned |= touched().zip(&before).any(|(&id, fact)| facts[id] != *fact);
            }
            still_open.reverse();
            open = still_open;
        }
        Ok(())
    }
}

fn refine_shapes(step: &Step, shapes: &mut [PartialShape], mode: ShapeMode) -> Result<bool> {
    if step.operator.has_data_dependent_shape() {
        return Ok(true);
    }
    let complete = |shapes: &[PartialShape]| -> SmallVec<[Shape; 4]> {
        step.inputs.iter().map_while(|&id| shapes[id].complete()).collect()
    };
    if step.inputs.is_empty() || complete(shapes).len() < step.inputs.len() {
        let gather =
            |ids: &[ValueId]| -> SmallVec<[_; 4]> { ids.iter().map(|&id| shapes[id].clone()).collect() };
        let (mut inputs, mut outputs) = (gather(&step.inputs), gather(&step.outputs));
        step.operator.refine(&mut inputs, &mut outputs, mode)?;
        let ids = step.inputs.iter().chain(&step.outputs);
        ids.zip(inputs.iter().chain(&outputs)).try_for_each(|(&id, shape)| shapes[id].merge(shape))?;
    }
    let inputs = complete(shapes);
    let is_settled = inputs.len() == step.inputs.len();
    if !is_settled && step.operator.input_use(inputs.len()) != InputUse::Label {
        return Ok(false);
    }
    let inputs: SmallVec<[&[usize]; 4]> = inputs.iter().map(Shape::as_slice).collect();
    match step.operator.output_shapes(&inputs, mode) {
        Ok(outputs) => {
            step.outputs.iter().zip(&outputs).try_for_each(|(&id, shape)| shapes[id].require(shape))?
        }
        // Such as a recurrent state of zeros, whose readers know the batch size.
        Err(_) if step.inputs.is_empty() => {}
        Err(error) => return Err(error),
    }
    Ok(is_settled)
}

fn refine_dtypes(step: &Step, dtypes: &mut [Option<DType>], fallback: Option<DType>) -> Result<bool> {
    let operator = &step.operator;
    if has_no_rules(step) {
        return Ok(true);
    }
    let filled = |dtypes: &[Option<DType>], known: DType| -> DTypes {
        let dtype = |(index, &id): (usize, &ValueId)| {
            dtypes[id].unwrap_or_else(|| operator.default_input_dtype(index, known))
        };
        step.inputs.iter().enumerate().map(dtype).collect()
    };
    let inputs = match step.inputs.iter().find_map(|&id| dtypes[id]) {
        Some(known) => filled(dtypes, known),
        None if step.inputs.is_empty() => smallvec![],
        None => {
            let outputs_for = |known| operator.dtypes(&filled(dtypes, known)).ok();
            let wanted = dtypes[step.outputs[0]];
            // A cast's output is known whatever its input is, and says nothing about it.
            let fixed =
                outputs_for(DType::F32).filter(|outputs| Some(outputs) == outputs_for(DType::F64).as_ref());
            let passes_through =
                |&wanted: &DType| outputs_for(wanted).is_some_and(|outputs| outputs[0] == wanted);
            match wanted.filter(|_| fixed.is_none()).filter(passes_through).or(fallback) {
                Some(known) => filled(dtypes, known),
                None => return assign(&step.outputs, &fixed.unwrap_or_default(), dtypes).map(|()| false),
            }
        }
    };
    assign(&step.inputs, &inputs, dtypes)?;
    assign(&step.outputs, &operator.dtypes(&inputs)?, dtypes)?;
    Ok(true)
}

fn assign(ids: &[ValueId], found: &[DType], dtypes: &mut [Option<DType>]) -> Result<()> {
    ids.iter().zip(found).try_for_each(|(&id, &found)| agree(&mut dtypes[id], found))
}
