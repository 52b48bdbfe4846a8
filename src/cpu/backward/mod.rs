//! The two products that training adds to each one of the forward pass.

mod columns;
mod data;
mod depthwise;
mod outer;
mod patches;
mod weights;
mod winograd;

pub use data::Deconvolution;
pub use weights::weight_gradient;
