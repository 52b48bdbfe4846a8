//! Plans that run on a GPU. Its libraries take weights as they are stored, so nothing is packed or laid out anew.

mod host;
mod listing;
mod place;
mod plan;
mod workers;

pub(super) use listing::steps_without_device;
pub(super) use plan::{DevicePlan, Weights, upload_constants};
pub(super) use workers::Workers;
