//! Plans that run on a GPU: their types and layouts, their weights, and the calls.

mod chains;
mod host;
mod late;
mod layout;
mod listing;
mod narrow;
mod place;
mod plan;
mod weights;
mod workers;

pub(super) use chains::Chain;
pub(super) use listing::steps_without_device;
pub use place::rehearse;
pub(super) use plan::DevicePlan;
pub(super) use weights::Weights;
pub(super) use workers::Workers;
