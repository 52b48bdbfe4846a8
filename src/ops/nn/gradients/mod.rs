//! The layers' gradient rules, and the operators that only those emit. Such an operator's first input is the gradient
//! of the layer's output.

mod batch_norm;
mod channels;
mod conv;
mod grid_sample;
mod local_response;
mod normalise;
mod pool;
mod prelu;
mod recurrent;
mod regions;
mod softmax;

pub use batch_norm::{BatchMoments, BatchNormGradient, ByOwnMoments};
pub use conv::ConvWeightGradient;
pub use pool::PoolGradient;
pub use softmax::SoftmaxGradient;
