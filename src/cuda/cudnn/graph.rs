//! A convolution and its epilogue as a graph of cuDNN's operations.

use std::sync::Arc;

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::{self as Name, *};
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnDataType_t::{self, *};
use cudarc::cudnn::sys::cudnnPointwiseMode_t::{self, *};
use cudarc::cudnn::sys::{cudnnConvolutionMode_t, cudnnNanPropagation_t};

use super::descriptor::Descriptor;
use crate::Result;
use crate::cuda::library::{ALIGNMENT, Role};
use crate::cuda::{Epilogue, Formula, Real};

/// The trials' data reaches this far, so no greater limit of a clip would be checked.
const HIGHEST_CLIP: f64 = 6.0;

/// A window that slides over `input` and gives `output`. Both are shaped `[batch, channels, ..]` with two or three
/// spatial axes, however they are stored, and the other fields have an item for each of those.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub input: Vec<i64>,
    pub output: Vec<i64>,
    pub kernel: Vec<i64>,
    pub stride: Vec<i64>,
    pub dilation: Vec<i64>,
    /// At either end.
    pub padding: Vec<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Convolution {
    pub real: Real,
    pub window: Window,
    pub groups: i64,
    /// Whether it runs backwards, from the window's output to its input.
    pub is_transposed: bool,
    /// Of the images and the filters alike.
    pub has_channels_last: bool,
    pub epilogue: Epilogue,
}

/// A step after the sums.
enum Pointwise {
    Add(Role),
    Activate(cudnnPointwiseMode_t, Vec<(Name, f64)>),
}

impl Convolution {
    /// Whether cuDNN has operations for all of `epilogue`.
    pub fn takes(epilogue: &Epilogue) -> bool {
        steps(epilogue).is_some()
    }

    /// The operations, in order. Each array's id is the number of its role.
    pub(super) fn operations(&self) -> Result<Vec<Arc<Descriptor>>> {
        let Window { input, output, kernel, .. } = &self.window;
        let (source, result) = if self.is_transposed { (output, input) } else { (input, output) };
        let steps = steps(&self.epilogue).ok_or_else(|| failure!("cuDNN lacks the activation"))?;
        // What the convolution and each step give. Only the last is ever in memory.
        let stage = |at: usize| match at == steps.len() {
            true => self.array(Role::Result, result),
            false => self.tensor((Role::ALL.len() + at) as i64, result, true),
        };
        let filter = [&[output[1], input[1] / self.groups], &kernel[..]].concat();
        let mut latest = stage(0)?;
        let mut operations = vec![self.sums(
            &self.array(Role::Data, source)?,
            &self.array(Role::Weight, &filter)?,
            &latest,
        )?];
        for (at, step) in steps.iter().enumerate() {
            let next = stage(at + 1)?;
            operations.push(self.pointwise(step, result, &latest, &next)?);
            latest = next;
        }
        Ok(operations)
    }

    fn sums(
        &self,
        data: &Arc<Descriptor>,
        weight: &Arc<Descriptor>,
        sums: &Arc<Descriptor>,
    ) -> Result<Arc<Descriptor>> {
        let Window { stride, dilation, padding, .. } = &self.window;
        let convolution = Descriptor::new(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
            .with(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, &[self.computed()])?
            .with(CUDNN_ATTR_CONVOLUTION_CONV_MODE, &[cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION])?
            .with(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, &[stride.len() as i64])?
            .with(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, padding)?
            .with(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, padding)?
            .with(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilation)?
            .with(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, stride)?
            .finalized()?;
        let (operation, alpha, beta) = if self.is_transposed {
            let operation = Descriptor::new(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, data)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weight)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, sums)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, &convolution)?;
            (
                operation,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            )
        } else {
            let operation = Descriptor::new(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, data)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weight)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, sums)?
                .with_part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, &convolution)?;
            (
                operation,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            )
        };
        self.with_factor(self.with_factor(operation, alpha, 1.0)?, beta, 0.0)?.finalized()
    }

    fn pointwise(
        &self,
        step: &Pointwise,
        shape: &[i64],
        input: &Arc<Descriptor>,
        output: &Arc<Descriptor>,
    ) -> Result<Arc<Descriptor>> {
        let (mode, parameters) = match step {
            Pointwise::Add(_) => (CUDNN_POINTWISE_ADD, &[][..]),
            Pointwise::Activate(mode, parameters) => (*mode, &parameters[..]),
        };
        let mut function = Descriptor::new(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)?
            .with(CUDNN_ATTR_POINTWISE_MODE, &[mode])?
            .with(CUDNN_ATTR_POINTWISE_MATH_PREC, &[self.computed()])?;
        if mode == CUDNN_POINTWISE_RELU_FWD {
            let nans = cudnnNanPropagation_t::CUDNN_PROPAGATE_NAN;
            function = function.with(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, &[nans])?;
        }
        for &(name, value) in parameters {
            function = function.with(name, &[value])?;
        }
        let mut operation = Descriptor::new(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)?
            .with_part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &function.finalized()?)?
            .with_part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, input)?
            .with_part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output)?;
        if let &Pointwise::Add(role) = step {
            let extent = |(axis, &extent)| if role == Role::Bias && axis != 1 { 1 } else { extent };
            let term = self.array(role, &Vec::from_iter(shape.iter().enumerate().map(extent)))?;
            operation = operation.with_part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, &term)?;
        }
        let operation = self.with_factor(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0)?;
        self.with_factor(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0)?.finalized()
    }

    fn array(&self, role: Role, shape: &[i64]) -> Result<Arc<Descriptor>> {
        self.tensor(role as i64, shape, false)
    }

    /// The fused engines take a virtual tensor only in the type that they compute in.
    fn tensor(&self, id: i64, shape: &[i64], is_virtual: bool) -> Result<Arc<Descriptor>> {
        let mut order = Vec::from_iter(0..shape.len());
        if self.has_channels_last {
            order[1..].rotate_left(1);
        }
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis];
        }
        let stored = match self.real {
            Real::Half if !is_virtual => CUDNN_DATA_HALF,
            Real::BFloat16 if !is_virtual => CUDNN_DATA_BFLOAT16,
            _ => self.computed(),
        };
        Descriptor::new(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
            .with(CUDNN_ATTR_TENSOR_DATA_TYPE, &[stored])?
            .with(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)?
            .with(CUDNN_ATTR_TENSOR_STRIDES, &strides)?
            .with(CUDNN_ATTR_TENSOR_UNIQUE_ID, &[id])?
            .with(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &[i64::from(ALIGNMENT)])?
            .with(CUDNN_ATTR_TENSOR_IS_VIRTUAL, &[is_virtual])?
            .finalized()
    }

    fn computed(&self) -> cudnnDataType_t {
        if self.real == Real::Double { CUDNN_DATA_DOUBLE } else { CUDNN_DATA_FLOAT }
    }

    fn with_factor(&self, operation: Descriptor, name: Name, factor: f32) -> Result<Descriptor> {
        match self.real {
            Real::Double => operation.with(name, &[f64::from(factor)]),
            _ => operation.with(name, &[factor]),
        }
    }
}

/// The residual comes before the bias, which is the order that the precompiled engines match.
fn steps(epilogue: &Epilogue) -> Option<Vec<Pointwise>> {
    let &Epilogue { has_bias, adds_before, activation, parameters: [y, z], adds_after } = epilogue;
    let plain = |mode| Some(Pointwise::Activate(mode, Vec::new()));
    let rectifier = |name, value| Some(Pointwise::Activate(CUDNN_POINTWISE_RELU_FWD, vec![(name, value)]));
    let activation = match activation {
        Formula::Identity => None,
        Formula::Relu => plain(CUDNN_POINTWISE_RELU_FWD),
        Formula::Clip if y == 0.0 && z <= HIGHEST_CLIP => rectifier(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, z),
        Formula::Leaky => rectifier(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, y),
        Formula::Sigmoid => plain(CUDNN_POINTWISE_SIGMOID_FWD),
        Formula::Tanh => plain(CUDNN_POINTWISE_TANH_FWD),
        Formula::Gelu => plain(CUDNN_POINTWISE_GELU_FWD),
        Formula::GeluTanh => plain(CUDNN_POINTWISE_GELU_APPROX_TANH_FWD),
        Formula::Silu => {
            Some(Pointwise::Activate(CUDNN_POINTWISE_SWISH_FWD, vec![(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1.0)]))
        }
        _ => return None,
    };
    let add = |is_there: bool, role| is_there.then_some(Pointwise::Add(role));
    let steps = [
        add(adds_before, Role::Residual),
        add(has_bias, Role::Bias),
        activation,
        add(adds_after, Role::Residual),
    ];
    Some(steps.into_iter().flatten().collect())
}
