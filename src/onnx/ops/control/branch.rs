//! If.

use std::sync::Arc;

use super::body::Body;
use super::{Control, emit, single};
use crate::onnx::ops::prelude::*;
use crate::ops::Fact;
use crate::tensor::Spec;

struct Branch {
    then: Body,
    otherwise: Body,
}

pub fn read(node: &mut Node<'_>) -> Result<Lowering> {
    let (then, otherwise) = (Body::new(node.body("then_branch")?), Body::new(node.body("else_branch")?));
    let count = node.output_count();
    let fits = |body: &Body| body.inputs.is_empty() && body.outputs.len() == count;
    ensure!(fits(&then) && fits(&otherwise), "each branch must have no inputs and {count} outputs");
    let branch = Arc::new(Branch { then, otherwise });
    node.lower_all(move |b, x| match b.fact(x[0]).value.clone() {
        // With all values at hand, the branch's own plan is quicker than lowering it again.
        Some(condition) if x.captured.iter().any(|&id| b.fact(id).value.is_none()) => {
            branch.taken(&condition)?.inline(b, &x.captured)
        }
        _ => emit(b, branch.clone(), &[&[x[0]], &x.captured[..]].concat()),
    })
}

impl Branch {
    fn taken(&self, condition: &Tensor) -> Result<&Body> {
        Ok(if single("condition", condition)? != 0 { &self.then } else { &self.otherwise })
    }
}

impl Control for Branch {
    fn run(&self, context: &Context<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.taken(&inputs[0])?.run(context, &Vec::from_iter(&inputs[1..]))
    }

    fn foresee(&self, context: &Context<'_>, specs: &[Spec], _: &[&Fact]) -> Result<Option<Vec<Spec>>> {
        let outputs =
            match (self.then.foresee(context, &specs[1..])?, self.otherwise.foresee(context, &specs[1..])?) {
                (Some(first), Some(second)) => (first == second).then_some(first),
                (first, second) => first.or(second),
            };
        Ok(outputs.and_then(|outputs| outputs.into_iter().collect()))
    }
}
