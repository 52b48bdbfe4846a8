//! The core operators that networks are made of.

mod attention;
mod batch_norm;
pub(crate) mod bilinear;
pub(crate) mod boxes;
mod building;
mod conv;
mod conv_transpose;
mod deformable;
mod dense;
mod fused;
mod gpu;
pub(crate) mod gradients;
mod grid_sample;
mod local_response;
mod normalise;
mod pool;
mod prelu;
mod recurrent;
mod resize;
pub(crate) mod roi_align;
pub(crate) mod roi_pool;
mod sliding;
mod softmax;

pub use attention::Attention;
pub use batch_norm::BatchNorm;
pub use boxes::{BoxFormat, SelectBoxes, SuppressRows};
pub use conv::Conv;
pub use conv_transpose::ConvTranspose;
pub use deformable::DeformableConv;
pub use dense::Dense;
pub use fused::{Activation, Fused, ResidualPlace, Tail};
pub use grid_sample::{GridSample, Outside};
pub use local_response::LocalResponse;
pub use normalise::{Normalise, Over, Spread};
pub use pool::{Pool, Pooling, Rounding, Windows};
pub use prelu::PRelu;
pub use recurrent::{Cell, Recurrent};
pub use resize::{Alignment, Interpolation, Nearest, Resize, Resized};
pub use roi_align::RoiAlign;
pub use roi_pool::RoiPool;
pub use sliding::{Fold, Slide, Sliding, Unfold};
pub use softmax::Softmax;
pub(crate) use softmax::distribution;

pub use super::images::Channels;
pub use crate::cpu::Padding;
