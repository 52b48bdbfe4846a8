//! Shape and dtype inference. Knowledge flows both ways, until nothing more follows.

use std::collections::HashMap;
use std::fmt::Display;

use smallvec::{SmallVec, smallvec};

use super::flat::{Graph, Source, Step, ValueId};
use super::{Node, Symbol};
use crate::Result;
use crate::ops::{AttributeValue, DTypes, Dims, InputUse};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, Spec};

/// What is known of a symbol's variables, in the order of [`Symbol::variables`], and of its outputs.
pub struct Inferred<T> {
    pub arguments: Vec<T>,
    pub auxiliary: Vec<T>,
    pub outputs: Vec<T>,
}

impl Symbol {
    /// `given` is asked about each variable. Where it knows nothing, the `__shape__` annotation counts.
    pub fn infer_shapes(
        &self,
        given: impl Fn(&Node) -> PartialShape,
        mode: ShapeMode,
    ) -> Result<Inferred<PartialShape>> {
        let graph = Graph::lower(self, Node::inputs);
        let mut shapes = vec![PartialShape::default(); graph.values.len()];
        for (id, variable) in graph.variables() {
            let annotated = || Dims::<i64>::parse(variable.attribute("__shape__")?);
            let known = Some(given(variable)).filter(|shape| shape.rank().is_some());
            let known = known.or_else(|| Some(PartialShape::spelled(&annotated()?, mode)));
            shapes[id].merge(&known.unwrap_or_default()).map_err(|error| error.within(variable.name()))?;
        }
        graph.infer_shapes(&mut shapes, mode)?;
        Ok(self.report(&graph, &shapes))
    }

    /// `given` is asked about each variable. Where it knows nothing, the `__dtype__` annotation counts,
    /// then what the operators need, and then `fallback`.
    pub fn infer_dtypes(
        &self,
        given: impl Fn(&Node) -> Option<DType>,
        fallback: Option<DType>,
    ) -> Result<Inferred<Option<DType>>> {
        let graph = Graph::lower(self, Node::inputs);
        let mut dtypes = vec![None; graph.values.len()];
        for (id, variable) in graph.variables() {
            dtypes[id] = given(variable)
                .or_else(|| DType::from_id(variable.attribute("__dtype__")?.parse().ok()?).ok());
        }
        graph.infer_dtypes(&mut dtypes, fallback)?;
        Ok(self.report(&graph, &dtypes))
    }

    fn report<T: Clone>(&self, graph: &Graph, facts: &[T]) -> Inferred<T> {
        let ids: HashMap<_, _> = graph.variables().map(|(id, variable)| (variable.identity(), id)).collect();
        let (arguments, auxiliary) = self.variables();
        let [arguments, auxiliary] = [arguments, auxiliary]
            .map(|nodes| nodes.iter().map(|node| facts[ids[&node.identity()]].clone()).collect());
        Inferred {
            arguments,
            auxiliary,
            outputs: graph.outputs.iter().map(|&id| facts[id].clone()).collect(),
        }
    }
}

impl Graph {
    /// The spec of every value that does not depend on data, from those of the variables.
    pub(super) fn infer_specs(
        &self,
        variables: impl Iterator<Item = (ValueId, Spec)>,
        mode: ShapeMode,
    ) -> Result<Vec<Option<Spec>>> {
        let mut shapes = vec![PartialShape::default(); self.values.len()];
        let mut dtypes = vec![None; self.values.len()];
        for (id, spec) in variables {
            (shapes[id], dtypes[id]) = (PartialShape::known(spec.shape()), Some(spec.dtype()));
        }
        self.infer_shapes(&mut shapes, mode)?;
        self.infer_dtypes(&mut dtypes, None)?;
        let spec =
            |(shape, dtype): (&PartialShape, Option<DType>)| Some(Spec::new(&shape.complete()?, dtype?));
        let mut specs: Vec<_> =
            shapes.iter().zip(dtypes).map(|pair| spec(pair).transpose()).collect::<Result<_>>()?;
        // What follows a data-dependent shape was never checked against its inputs, so it is checked as it runs.
        for step in &self.steps {
            if step.operator.has_data_dependent_shape() || step.inputs.iter().any(|&id| specs[id].is_none()) {
                step.outputs.iter().for_each(|&id| specs[id] = None);
            }
        }
        Ok(specs)
    }

    fn infer_shapes(&self, shapes: &mut [PartialShape], mode: ShapeMode) -> Result<()> {
        self.sweep(shapes, |step, shapes| refine_shapes(step, shapes, mode), |shape| shape.to_string())
    }

    pub(super) fn infer_dtypes(&self, dtypes: &mut [Option<DType>], fallback: Option<DType>) -> Result<()> {
        let describe = |dtype: &Option<DType>| dtype.map_or("unknown", DType::name);
        self.sweep(dtypes, |step, dtypes| refine_dtypes(step, dtypes, None), describe)?;
        if fallback.is_some() {
            self.sweep(dtypes, |step, dtypes| refine_dtypes(step, dtypes, fallback), describe)?;
            self.variables().for_each(|(id, _)| dtypes[id] = dtypes[id].or(fallback));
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
                let named = |(&id, fact): (&ValueId, &T)| match &self.values[id].source {
                    Source::Variable(variable) => format!("{} {}", variable.name(), describe(fact)),
                    _ => describe(fact).to_string(),
                };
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
        // Such as `_zeros(shape=(2,0,200))`, whose consumers know the rest.
        Err(_) if step.inputs.is_empty() => {}
        Err(error) => return Err(error),
    }
    Ok(is_settled)
}

fn refine_dtypes(step: &Step, dtypes: &mut [Option<DType>], fallback: Option<DType>) -> Result<bool> {
    let operator = &step.operator;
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
    for (&id, &found) in ids.iter().zip(found) {
        let known = *dtypes[id].get_or_insert(found);
        ensure!(known == found, "a dtype is {found} where {known} is needed");
    }
    Ok(())
}
