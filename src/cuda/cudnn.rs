//! Convolution through cuDNN's descriptor calls, which are the same in all of version 9.

use std::collections::HashMap;
use std::mem::zeroed;
use std::ptr;

use cudarc::cudnn::sys::{self, cudnnDataType_t::*, cudnnMathType_t::*, cudnnStatus_t};
use cudarc::driver::sys::CUstream;
use parking_lot::Mutex;

use super::cublas::one_and_zero;
use super::device::{Raw, message};
use super::{Buffer, Device, Precision, Real};
use crate::Result;

const SUCCESS: cudnnStatus_t = cudnnStatus_t::CUDNN_STATUS_SUCCESS;
/// Each algorithm may be listed for two kinds of arithmetic.
const MOST_CANDIDATES: usize = 16;
const MOST_REMEMBERED: usize = 4096;

/// A window that slides over `input` and gives `output`. Both are shaped `[batch, channels, ..]` with two or three
/// spatial axes, and the other fields have an item for each of those.
#[derive(Clone, Eq, Hash, PartialEq)]
pub(crate) struct Window {
    pub real: Real,
    pub input: Vec<i32>,
    pub output: Vec<i32>,
    pub kernel: Vec<i32>,
    pub stride: Vec<i32>,
    pub dilation: Vec<i32>,
    pub padding: Vec<i32>,
}

/// Its arrays have their channels first.
#[derive(Clone, Eq, Hash, PartialEq)]
pub(crate) struct Convolution {
    pub window: Window,
    pub groups: i32,
    /// Whether it runs backwards, from the window's output to its input.
    pub is_transposed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Tuning {
    pub precision: Precision,
    pub measures: bool,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Forward(sys::cudnnConvolutionFwdAlgo_t),
    Backward(sys::cudnnConvolutionBwdDataAlgo_t),
}

#[derive(Clone, Copy)]
struct Choice {
    algorithm: Algorithm,
    math: sys::cudnnMathType_t,
    is_measured: bool,
}

/// What a device's lanes have chosen.
#[derive(Default)]
pub(super) struct Algorithms(Mutex<HashMap<(Convolution, Precision), Choice>>);

pub(super) struct Dnn(Raw<sys::cudnnContext>);

impl Dnn {
    pub fn new(stream: CUstream) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the lane keeps the stream for as long as the handle.
        unsafe {
            check(sys::cudnnCreate(&mut handle))?;
            let dnn = Self(Raw(handle));
            check(sys::cudnnSetStream(handle, stream.cast()))?;
            Ok(dnn)
        }
    }

    /// The addresses are those of the data, the weight and the result.
    pub fn convolve(
        &mut self,
        device: &Device,
        convolution: &Convolution,
        addresses: [u64; 3],
        workspace: &Buffer,
        tuning: Tuning,
    ) -> Result<()> {
        let call = Call::new(self.0.0, convolution, addresses, workspace)?;
        let (key, known) = ((convolution.clone(), tuning.precision), &device.algorithms.0);
        let remembered = known.lock().get(&key).copied();
        let choice = match remembered.filter(|choice| choice.is_measured || !tuning.measures) {
            Some(choice) => choice,
            None => {
                let _exclusive = tuning.measures.then(|| device.exclusive());
                let choice = call.choose(convolution, tuning)?;
                let mut known = known.lock();
                if known.len() == MOST_REMEMBERED {
                    known.clear();
                }
                known.insert(key, choice);
                choice
            }
        };
        call.run(choice, convolution.window.real)
    }
}

impl Drop for Dnn {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { sys::cudnnDestroy(self.0.0) };
    }
}

/// A convolution's descriptors and addresses, under cuDNN's names: `y` is `x` convolved with `w`.
struct Call<'a> {
    handle: sys::cudnnHandle_t,
    x: Descriptor<sys::cudnnTensorStruct>,
    w: Descriptor<sys::cudnnFilterStruct>,
    y: Descriptor<sys::cudnnTensorStruct>,
    convolution: Descriptor<sys::cudnnConvolutionStruct>,
    addresses: [u64; 3],
    workspace: &'a Buffer,
}

impl<'a> Call<'a> {
    fn new(
        handle: sys::cudnnHandle_t,
        Convolution { window, groups, .. }: &Convolution,
        addresses: [u64; 3],
        workspace: &'a Buffer,
    ) -> Result<Self> {
        let (x, y) =
            (tensor(window.real, &window.input, false)?, tensor(window.real, &window.output, false)?);
        let w = Descriptor::new(sys::cudnnCreateFilterDescriptor, sys::cudnnDestroyFilterDescriptor)?;
        let convolution =
            Descriptor::new(sys::cudnnCreateConvolutionDescriptor, sys::cudnnDestroyConvolutionDescriptor)?;
        let filter = [&[window.output[1], window.input[1] / groups], &window.kernel[..]].concat();
        // SAFETY: each list has as many items as is said, and cuDNN copies them.
        unsafe {
            let (stored, format) = (data_type(window.real), sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW);
            check(sys::cudnnSetFilterNdDescriptor(
                w.raw,
                stored,
                format,
                filter.len() as i32,
                filter.as_ptr(),
            ))?;
            check(sys::cudnnSetConvolutionNdDescriptor(
                convolution.raw,
                window.kernel.len() as i32,
                window.padding.as_ptr(),
                window.stride.as_ptr(),
                window.dilation.as_ptr(),
                sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
                if window.real == Real::Double { CUDNN_DATA_DOUBLE } else { CUDNN_DATA_FLOAT },
            ))?;
            check(sys::cudnnSetConvolutionGroupCount(convolution.raw, *groups))?;
        }
        Ok(Self { handle, x, w, y, convolution, addresses, workspace })
    }

    fn choose(&self, convolution: &Convolution, tuning: Tuning) -> Result<Choice> {
        let allowed = match (convolution.window.real, tuning.precision) {
            (Real::Half | Real::BFloat16, _) => CUDNN_TENSOR_OP_MATH,
            // cuDNN's default is TF32 wherever the device has it.
            (Real::Double, _) | (Real::Float, Precision::Tf32 | Precision::BFloat16) => CUDNN_DEFAULT_MATH,
            (Real::Float, Precision::Float32) => CUDNN_FMA_MATH,
            (Real::Float, Precision::Float16) => CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION,
        };
        self.set_math(allowed)?;
        let mut candidates = if convolution.is_transposed {
            self.rank_backward()
        } else {
            self.rank_forward(tuning.measures)
        }?;
        for (_, math) in candidates.iter_mut().filter(|(_, math)| *math != CUDNN_DEFAULT_MATH) {
            *math = allowed;
        }
        // cuDNN lists algorithms with the default arithmetic too, whatever it was asked for.
        if allowed == CUDNN_FMA_MATH {
            candidates.sort_by_key(|&(_, math)| math != allowed);
            candidates.iter_mut().for_each(|(_, math)| *math = allowed);
        }
        let choices = candidates.into_iter().map(|(algorithm, math)| Choice {
            algorithm,
            math,
            is_measured: tuning.measures,
        });
        choices
            .into_iter()
            .find(|&choice| self.fits(choice))
            .ok_or_else(|| failure!("cuDNN has no algorithm for it"))
    }

    /// The best first. The last needs no workspace and takes every shape.
    fn rank_forward(&self, measures: bool) -> Result<Vec<(Algorithm, sys::cudnnMathType_t)>> {
        let (handle, x, w, y, convolution) =
            (self.handle, self.x.raw, self.w.raw, self.y.raw, self.convolution.raw);
        let ([data, weight, result], most, mut count) = (self.addresses, MOST_CANDIDATES as i32, 0);
        // SAFETY: zeros are valid results, and there is room for `most`. Timing writes what the real call then does.
        let results = unsafe {
            let mut results: [sys::cudnnConvolutionFwdAlgoPerf_t; MOST_CANDIDATES] = zeroed();
            let first = results.as_mut_ptr();
            let is_timed = measures
                && SUCCESS
                    == sys::cudnnFindConvolutionForwardAlgorithmEx(
                        handle,
                        x,
                        data as _,
                        w,
                        weight as _,
                        convolution,
                        y,
                        result as _,
                        most,
                        &mut count,
                        first,
                        self.workspace.address() as _,
                        self.workspace.len(),
                    );
            if !is_timed {
                check(sys::cudnnGetConvolutionForwardAlgorithm_v7(
                    handle,
                    x,
                    w,
                    convolution,
                    y,
                    most,
                    &mut count,
                    first,
                ))?;
            }
            results
        };
        let usable = results.iter().take(count as usize).filter(|result| result.status == SUCCESS);
        let plainest =
            (sys::cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_DEFAULT_MATH);
        let ranked = usable.map(|result| (result.algo, result.mathType)).chain([plainest]);
        Ok(ranked.map(|(algorithm, math)| (Algorithm::Forward(algorithm), math)).collect())
    }

    fn rank_backward(&self) -> Result<Vec<(Algorithm, sys::cudnnMathType_t)>> {
        let mut count = 0;
        // SAFETY: zeros are valid results, and there is room for as many as are asked for.
        let results = unsafe {
            let mut results: [sys::cudnnConvolutionBwdDataAlgoPerf_t; MOST_CANDIDATES] = zeroed();
            check(sys::cudnnGetConvolutionBackwardDataAlgorithm_v7(
                self.handle,
                self.w.raw,
                self.y.raw,
                self.convolution.raw,
                self.x.raw,
                MOST_CANDIDATES as i32,
                &mut count,
                results.as_mut_ptr(),
            ))?;
            results
        };
        let usable = results.iter().take(count as usize).filter(|result| result.status == SUCCESS);
        let plainest =
            (sys::cudnnConvolutionBwdDataAlgo_t::CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, CUDNN_DEFAULT_MATH);
        let ranked = usable.map(|result| (result.algo, result.mathType)).chain([plainest]);
        Ok(ranked.map(|(algorithm, math)| (Algorithm::Backward(algorithm), math)).collect())
    }

    fn fits(&self, choice: Choice) -> bool {
        let (handle, x, w, y, convolution) =
            (self.handle, self.x.raw, self.w.raw, self.y.raw, self.convolution.raw);
        let mut needed = 0;
        // SAFETY: the calls write only `needed`.
        let mut ask = || unsafe {
            match choice.algorithm {
                Algorithm::Forward(algorithm) => sys::cudnnGetConvolutionForwardWorkspaceSize(
                    handle,
                    x,
                    w,
                    convolution,
                    y,
                    algorithm,
                    &mut needed,
                ),
                Algorithm::Backward(algorithm) => sys::cudnnGetConvolutionBackwardDataWorkspaceSize(
                    handle,
                    w,
                    y,
                    convolution,
                    x,
                    algorithm,
                    &mut needed,
                ),
            }
        };
        self.set_math(choice.math).is_ok() && ask() == SUCCESS && needed <= self.workspace.len()
    }

    fn run(&self, choice: Choice, real: Real) -> Result<()> {
        let (handle, x, w, y, convolution) =
            (self.handle, self.x.raw, self.w.raw, self.y.raw, self.convolution.raw);
        let ([data, weight, result], [one, zero]) =
            (self.addresses.map(|address| address as *mut _), one_and_zero(real));
        let (workspace, len) = (self.workspace.address() as _, self.workspace.len());
        self.set_math(choice.math)?;
        // SAFETY: the only host memory is the descriptors and the two static factors.
        check(unsafe {
            match choice.algorithm {
                Algorithm::Forward(algorithm) => sys::cudnnConvolutionForward(
                    handle,
                    one,
                    x,
                    data,
                    w,
                    weight,
                    convolution,
                    algorithm,
                    workspace,
                    len,
                    zero,
                    y,
                    result,
                ),
                Algorithm::Backward(algorithm) => sys::cudnnConvolutionBackwardData(
                    handle,
                    one,
                    w,
                    weight,
                    y,
                    data,
                    convolution,
                    algorithm,
                    workspace,
                    len,
                    zero,
                    x,
                    result,
                ),
            }
        })
    }

    fn set_math(&self, math: sys::cudnnMathType_t) -> Result<()> {
        // SAFETY: the descriptor is alive.
        check(unsafe { sys::cudnnSetConvolutionMathType(self.convolution.raw, math) })
    }
}

struct Descriptor<T> {
    raw: *mut T,
    destroy: unsafe fn(*mut T) -> cudnnStatus_t,
}

impl<T> Descriptor<T> {
    fn new(
        create: unsafe fn(*mut *mut T) -> cudnnStatus_t,
        destroy: unsafe fn(*mut T) -> cudnnStatus_t,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: it writes only `raw`.
        check(unsafe { create(&mut raw) })?;
        Ok(Self { raw, destroy })
    }
}

impl<T> Drop for Descriptor<T> {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { (self.destroy)(self.raw) };
    }
}

/// `shape` has the channels second, wherever they are stored.
fn tensor(real: Real, shape: &[i32], has_channels_last: bool) -> Result<Descriptor<sys::cudnnTensorStruct>> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    if has_channels_last {
        order[1..].rotate_left(1);
    }
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    let tensor = Descriptor::new(sys::cudnnCreateTensorDescriptor, sys::cudnnDestroyTensorDescriptor)?;
    let rank = shape.len() as i32;
    // SAFETY: both lists have `rank` items, and cuDNN copies them.
    check(unsafe {
        sys::cudnnSetTensorNdDescriptor(tensor.raw, data_type(real), rank, shape.as_ptr(), strides.as_ptr())
    })?;
    Ok(tensor)
}

fn data_type(real: Real) -> sys::cudnnDataType_t {
    match real {
        Real::Half => CUDNN_DATA_HALF,
        Real::BFloat16 => CUDNN_DATA_BFLOAT16,
        Real::Float => CUDNN_DATA_FLOAT,
        Real::Double => CUDNN_DATA_DOUBLE,
    }
}

fn check(status: cudnnStatus_t) -> Result<()> {
    if status == SUCCESS {
        return Ok(());
    }
    // SAFETY: cuDNN gives a static string.
    bail!("cuDNN error {}: {}", status as u32, unsafe { message(sys::cudnnGetErrorString(status)) })
}
