//! Plans that run on a GPU.

mod plan;
mod workers;

use std::collections::BTreeSet;

pub(super) use plan::{DevicePlan, Weights, upload_constants};
pub(super) use workers::Workers;

use super::Symbol;
use crate::ops::Operation;

impl Symbol {
    /// The operators that would run through a copy on the host whatever their dtypes, in order of name.
    pub fn operators_without_gpu_kernel(&self) -> Vec<&'static str> {
        let operations = self.nodes().into_iter().filter_map(|node| node.operation());
        let lacking = operations.filter(|operation| !operation.has_gpu_kernel()).map(Operation::name);
        BTreeSet::from_iter(lacking).into_iter().collect()
    }
}
