//! The layers of neural networks, as they run in inference.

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
pub(super) mod gpu;
mod hawkes;
mod layout;
mod local_norm;
mod loops;
mod loss;
mod normalization;
mod pooling;
pub(super) mod real;
mod rnn;
pub(super) mod rules;
mod softmax;
mod upsampling;

pub(super) mod bilinear;
pub(super) mod sliding;
mod warping;

pub(crate) use convolution::Convolution;
pub(crate) use deconvolution::Deconvolution;

use super::Registry;

/// What the definition of nearly every layer uses.
pub(super) mod prelude {
    pub(crate) use smallvec::{SmallVec, smallvec};

    pub(crate) use super::layout::{
        Channels, Image, Layout, PartialImage, split, transposed, write_transposed,
    };
    pub(crate) use super::loops::{
        TASK_ELEMENTS, fold, for_rows, map, row, row_mut, sum, try_for_rows, update,
    };
    pub(crate) use super::real::{Input, Output, Real, check_float, dims, float_dtypes};
    pub(crate) use super::rules::{
        Extent, Rule, check_positive, derive_methods, divide, exactly, keep_shape, product,
    };
    pub(crate) use crate::Result;
    pub(crate) use crate::cpu::{self, Cpu, Function, Gemm};
    pub(crate) use crate::cuda::{Source, arguments};
    pub(crate) use crate::ops::{
        Context, DTypes, Dims, GpuKernel, InputUse, Operand, Operator, Registry, Tuple, Work,
    };
    pub(crate) use crate::tensor::{DType, PartialShape, ShapeMode, View, ViewMut, resolve_axis, show};
}

pub(super) fn declare(registry: &mut Registry) {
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
