//! The steps of a GPU's plan that run on the host.

use super::plan::{DevicePlan, Frame};
use crate::Result;
use crate::cuda::Lane;
use crate::graph::{Source, Step};
use crate::ops::{Context, ValueId};
use crate::plan::run::Unplanned;
use crate::tensor::{Locks, Tensor, View};

impl DevicePlan {
    pub(super) fn run_on_host(
        &self,
        step: &Step,
        lane: &mut Lane,
        frame: &Frame<'_>,
        unplanned: &mut Unplanned,
        context: &Context<'_>,
    ) -> Result<()> {
        let graph = &self.plan.graph;
        let fetch = |&id: &ValueId| match (unplanned.get(&id).or(graph.constant(id)), graph.values[id].source)
        {
            (Some(tensor), _) => Ok(Some(tensor.clone())),
            (_, Source::Constant) => Ok(None),
            _ => Tensor::build(self.planned_spec(id).clone(), |copy| {
                lane.download(self.address(id, frame), copy.bytes)
            })
            .map(Some),
        };
        let copies = step.inputs.iter().map(fetch).collect::<Result<Vec<_>>>()?;
        let locks = Locks::new(copies.iter().flatten(), []);
        let outline = |id| {
            let spec = self.planned_spec(id);
            View { shape: spec.shape(), dtype: spec.dtype(), bytes: &[] }
        };
        let views = copies
            .iter()
            .zip(&step.inputs)
            .map(|(copy, &id)| copy.as_ref().map_or_else(|| outline(id), |copy| locks.view(copy)));
        let views: Vec<_> = views.collect();
        let results = if self.plan.is_planned(step) {
            let specs = step.outputs.iter().map(|&id| self.planned_spec(id).clone()).collect();
            step.operator.evaluate_as(specs, context, &views)?
        } else {
            self.plan.evaluate(step, &views, unplanned, context)?
        };
        for (&id, result) in step.outputs.iter().zip(results) {
            match self.plan.specs[id] {
                Some(_) => result.read(|view| lane.upload(self.address(id, frame), view.bytes))?,
                // It stays on the host.
                None => drop(unplanned.insert(id, result)),
            }
        }
        Ok(())
    }
}
