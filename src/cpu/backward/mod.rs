//! The two products that training adds to each one of the forward pass.

mod data;
mod dense;
mod depthwise;
mod outer;
mod patches;
mod weights;
mod winograd;

pub use data::Deconvolution;
pub use weights::weight_gradient;
