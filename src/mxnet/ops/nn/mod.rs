//! The layers of neural networks.

mod activation;
mod attention;
mod batch_norm;
mod border;
pub(super) mod convolution;
mod correlation;
mod ctc;
mod deconvolution;
mod dense;
mod dropout;
mod hawkes;
pub(crate) mod layout;
mod local_norm;
mod loss;
mod loss_gradients;
mod normalization;
mod pooling;
mod rnn;
pub(super) mod sliding;
mod softmax;
mod upsampling;
mod warping;

use crate::mxnet::Registry;

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    activation::declare(registry);
    attention::declare(registry);
    batch_norm::declare(registry);
    border::declare(registry);
    convolution::declare(registry);
    correlation::declare(registry);
    ctc::declare(registry);
    deconvolution::declare(registry);
    dense::declare(registry);
    dropout::declare(registry);
    hawkes::declare(registry);
    local_norm::declare(registry);
    loss::declare(registry);
    normalization::declare(registry);
    pooling::declare(registry);
    rnn::declare(registry);
    sliding::declare(registry);
    softmax::declare(registry);
    upsampling::declare(registry);
    warping::declare(registry);
}
