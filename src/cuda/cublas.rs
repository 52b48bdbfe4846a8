//! Matrix products through cuBLAS.

use std::ffi::c_void;
use std::ptr;

use cudarc::cublas::sys::{self, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t::*};
use cudarc::driver::sys::CUstream;

use super::device::{Raw, message};
use super::{Buffer, Precision, Real};
use crate::Result;

/// `batch` products of row-major `[m, k]` and `[k, n]` matrices. No size is 0, and all fit in 31 bits.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub real: Real,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

/// The factors 1 and 0, in the type in which both libraries compute `real`.
pub(super) fn one_and_zero(real: Real) -> [*const c_void; 2] {
    static SINGLES: [f32; 2] = [1.0, 0.0];
    static DOUBLES: [f64; 2] = [1.0, 0.0];
    let factor = |at: usize| {
        if real == Real::Double { (&raw const DOUBLES[at]).cast() } else { (&raw const SINGLES[at]).cast() }
    };
    [factor(0), factor(1)]
}

pub(super) struct Blas(Raw<sys::cublasContext>);

impl Blas {
    pub fn new(stream: CUstream, workspace: &Buffer) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the lane keeps the stream and the workspace for as long as the handle.
        unsafe {
            check(sys::cublasCreate_v2(&mut handle))?;
            let blas = Self(Raw(handle));
            // In this order, since setting the stream resets the workspace.
            check(sys::cublasSetStream_v2(handle, stream.cast()))?;
            check(sys::cublasSetWorkspace_v2(handle, workspace.address() as _, workspace.len()))?;
            Ok(blas)
        }
    }

    pub fn multiply(&mut self, product: &Product, [a, b, c]: [u64; 3], precision: Precision) -> Result<()> {
        let &Product { real, batch, m, n, k, transpose_a, transpose_b } = product;
        let (stored, computed) = match (real, precision) {
            (Real::Double, _) => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            (Real::BFloat16, _) => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
            (Real::Half, _) => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
            (Real::Float, Precision::Float32) => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
            (Real::Float, Precision::Tf32) => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32),
            (Real::Float, Precision::Float16) => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_16F),
            (Real::Float, Precision::BFloat16) => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_16BF),
        };
        let (a_operation, a_pitch) = if transpose_a { (CUBLAS_OP_T, m) } else { (CUBLAS_OP_N, k) };
        let (b_operation, b_pitch) = if transpose_b { (CUBLAS_OP_T, k) } else { (CUBLAS_OP_N, n) };
        let [one, zero] = one_and_zero(real);
        // cuBLAS is column-major, so it sees each matrix transposed, and gets the factors in reverse.
        // SAFETY: the only host memory is the two static factors.
        check(unsafe {
            sys::cublasGemmStridedBatchedEx(
                self.0.0,
                b_operation,
                a_operation,
                n as i32,
                m as i32,
                k as i32,
                one,
                b as _,
                stored,
                b_pitch as i32,
                (k * n) as i64,
                a as _,
                stored,
                a_pitch as i32,
                (m * k) as i64,
                zero,
                c as _,
                stored,
                n as i32,
                (m * n) as i64,
                batch as i32,
                computed,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        })
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { sys::cublasDestroy_v2(self.0.0) };
    }
}

fn check(status: sys::cublasStatus_t) -> Result<()> {
    if status == sys::cublasStatus_t::CUBLAS_STATUS_SUCCESS {
        return Ok(());
    }
    // SAFETY: cuBLAS gives a static string.
    bail!("cuBLAS error {}: {}", status as u32, unsafe { message(sys::cublasGetStatusString(status)) })
}
