//! Matrix products with epilogues, through cuBLASLt. The numbers and signatures are those of `cublasLt.h`.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use cudarc::cublas::sys::{
    cublasComputeType_t, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t, cudaDataType_t::*,
};
use cudarc::driver::sys::CUstream;
use libloading::Library;

use super::device::{Raw, message};
use super::library::{ALIGNMENT, Arrays};
use super::{Epilogue, Formula, Real, libraries};
use crate::Result;

const MOST_ALGORITHMS: usize = 6;
/// What NVIDIA recommends for its largest GPUs. An algorithm is given only what it asks for.
const MOST_WORKSPACE: u64 = 32 << 20;

const LAYOUT_BATCH_COUNT: u32 = 5;
const LAYOUT_STRIDED_BATCH_OFFSET: u32 = 6;
const DESC_TRANSA: u32 = 3;
const DESC_TRANSB: u32 = 4;
const DESC_EPILOGUE: u32 = 7;
const DESC_BIAS_POINTER: u32 = 8;
const PREF_MAX_WORKSPACE_BYTES: u32 = 1;
const PREF_REDUCTION_SCHEME_MASK: u32 = 3;
const PREF_MIN_ALIGNMENTS: [u32; 4] = [5, 6, 7, 8];
const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;
const REDUCTION_SCHEME_MASK: u32 = 7;
const EPILOGUE_DEFAULT: u32 = 1;
const EPILOGUE_RELU: u32 = 2;
const EPILOGUE_BIAS: u32 = 4;
const EPILOGUE_GELU: u32 = 32;

/// `batch` products of row-major `[m, k]` and `[k, n]` matrices. No size is 0, and all fit in 31 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub real: Real,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

type Handle = *mut c_void;
type Status = c_int;
type Destroy = unsafe extern "C" fn(Handle) -> Status;
type Set = unsafe extern "C" fn(Handle, u32, *const c_void, usize) -> Status;

/// A `cublasLtMatmulHeuristicResult_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Algorithm {
    configuration: [u64; 8],
    pub workspace_len: usize,
    state: Status,
    waves: f32,
    reserved: [c_int; 4],
}

macro_rules! functions {
    ($($field:ident = $symbol:literal: $type:ty,)+) => {
        pub(super) struct Functions {
            $($field: $type),+
        }

        impl Functions {
            pub fn of(library: &'static Library) -> Result<Self> {
                let missing = |error| failure!("cuBLASLt lacks a function: {error}");
                // SAFETY: each type is that of the header's declaration.
                Ok(unsafe { Self { $($field: *library.get($symbol).map_err(missing)?),+ } })
            }
        }
    };
}

functions! {
    version = "cublasLtGetVersion": unsafe extern "C" fn() -> usize,
    status_text = "cublasLtGetStatusString": unsafe extern "C" fn(Status) -> *const c_char,
    create = "cublasLtCreate": unsafe extern "C" fn(*mut Handle) -> Status,
    destroy = "cublasLtDestroy": Destroy,
    create_layout = "cublasLtMatrixLayoutCreate":
        unsafe extern "C" fn(*mut Handle, cudaDataType_t, u64, u64, i64) -> Status,
    set_layout = "cublasLtMatrixLayoutSetAttribute": Set,
    destroy_layout = "cublasLtMatrixLayoutDestroy": Destroy,
    create_operation = "cublasLtMatmulDescCreate":
        unsafe extern "C" fn(*mut Handle, cublasComputeType_t, cudaDataType_t) -> Status,
    set_operation = "cublasLtMatmulDescSetAttribute": Set,
    destroy_operation = "cublasLtMatmulDescDestroy": Destroy,
    create_preference = "cublasLtMatmulPreferenceCreate": unsafe extern "C" fn(*mut Handle) -> Status,
    set_preference = "cublasLtMatmulPreferenceSetAttribute": Set,
    destroy_preference = "cublasLtMatmulPreferenceDestroy": Destroy,
    rank = "cublasLtMatmulAlgoGetHeuristic": unsafe extern "C" fn(
        Handle, Handle, Handle, Handle, Handle, Handle, Handle, c_int, *mut Algorithm, *mut c_int,
    ) -> Status,
    multiply = "cublasLtMatmul": unsafe extern "C" fn(
        Handle, Handle, *const c_void, u64, Handle, u64, Handle, *const c_void, u64, Handle, u64, Handle,
        *const [u64; 8], u64, usize, CUstream,
    ) -> Status,
}

impl Functions {
    /// 120903 for 12.9.3.
    pub fn version(&self) -> usize {
        // SAFETY: it takes nothing.
        unsafe { (self.version)() }
    }
}

impl Product {
    /// Whether one call can also do `epilogue`.
    pub fn takes(&self, epilogue: &Epilogue) -> bool {
        self.code(epilogue).is_some()
    }

    fn code(&self, epilogue: &Epilogue) -> Option<u32> {
        let activation = match epilogue.activation {
            Formula::Identity => 0,
            Formula::Relu => EPILOGUE_RELU,
            Formula::GeluTanh => EPILOGUE_GELU,
            // The library's is the approximation, whose error of 5e-4 only 16 bits hide.
            Formula::Gelu if matches!(self.real, Real::Half | Real::BFloat16) => EPILOGUE_GELU,
            _ => return None,
        };
        let code = activation | if epilogue.has_bias { EPILOGUE_BIAS } else { 0 };
        (!epilogue.adds_after).then_some(code.max(EPILOGUE_DEFAULT))
    }
}

/// One of the library's objects.
struct Object(Raw<c_void>, Destroy);

impl Object {
    fn new(create: impl FnOnce(*mut Handle) -> Status, destroy: Destroy) -> Result<Self> {
        let mut raw = ptr::null_mut();
        check(create(&mut raw))?;
        Ok(Self(Raw(raw), destroy))
    }

    /// The library refuses a value of the wrong size.
    fn with<T: Copy>(self, set: Set, attribute: u32, value: T) -> Result<Self> {
        // SAFETY: it copies no more bytes than `value` has.
        check(unsafe { set(self.0.0, attribute, (&raw const value).cast(), size_of::<T>()) }).map(|()| self)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { (self.1)(self.0.0) };
    }
}

/// A product as the library takes it. That is column-major, so it sees each matrix transposed, and gets the factors
/// in reverse.
pub(super) struct Description {
    operation: Object,
    /// Of the second factor, the first, and the result.
    layouts: [Object; 3],
}

impl Description {
    /// It needs no device.
    pub fn new(product: &Product, epilogue: &Epilogue, allows_tf32: bool, bias: u64) -> Result<Self> {
        let (lt, &Product { real, batch, m, n, k, transpose_a, transpose_b }) =
            (libraries::cublas()?, product);
        let (stored, computed, scale) = match real {
            Real::Double => (CUDA_R_64F, CUBLAS_COMPUTE_64F, CUDA_R_64F),
            Real::Half => (CUDA_R_16F, CUBLAS_COMPUTE_32F, CUDA_R_32F),
            Real::BFloat16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F, CUDA_R_32F),
            Real::Float if allows_tf32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F),
            Real::Float => (CUDA_R_32F, CUBLAS_COMPUTE_32F, CUDA_R_32F),
        };
        let layout = |rows: usize, columns: usize, is_transposed: bool| {
            let (rows, columns) = if is_transposed { (columns, rows) } else { (rows, columns) };
            // SAFETY: it writes only the handle.
            let create =
                |made| unsafe { (lt.create_layout)(made, stored, rows as u64, columns as u64, rows as i64) };
            Object::new(create, lt.destroy_layout)?
                .with(lt.set_layout, LAYOUT_BATCH_COUNT, batch as i32)?
                .with(
                    lt.set_layout,
                    LAYOUT_STRIDED_BATCH_OFFSET,
                    if batch > 1 { (rows * columns) as i64 } else { 0 },
                )
        };
        let code = product.code(epilogue).ok_or_else(|| failure!("cuBLASLt lacks the epilogue"))?;
        let transposition = |transposes| if transposes { CUBLAS_OP_T } else { CUBLAS_OP_N };
        // SAFETY: it writes only the handle.
        let create = |made| unsafe { (lt.create_operation)(made, computed, scale) };
        let operation = Object::new(create, lt.destroy_operation)?
            .with(lt.set_operation, DESC_TRANSA, transposition(transpose_b))?
            .with(lt.set_operation, DESC_TRANSB, transposition(transpose_a))?
            .with(lt.set_operation, DESC_EPILOGUE, code)?
            .with(lt.set_operation, DESC_BIAS_POINTER, if epilogue.has_bias { bias } else { 0 })?;
        Ok(Self {
            operation,
            layouts: [layout(n, k, transpose_b)?, layout(k, m, transpose_a)?, layout(n, m, false)?],
        })
    }

    fn handles(&self) -> (Handle, [Handle; 3]) {
        (self.operation.0.0, self.layouts.each_ref().map(|layout| layout.0.0))
    }
}

/// What the search for algorithms is limited to. It needs no device.
pub(super) struct Preference(Object);

impl Preference {
    pub fn new(real: Real) -> Result<Self> {
        let lt = libraries::cublas()?;
        // The other schemes keep partial sums in the result's type.
        let schemes = match real {
            Real::Half | Real::BFloat16 => REDUCTION_SCHEME_COMPUTE_TYPE,
            Real::Float | Real::Double => REDUCTION_SCHEME_MASK,
        };
        // SAFETY: it writes only the handle.
        let preference = Object::new(|made| unsafe { (lt.create_preference)(made) }, lt.destroy_preference)?
            .with(lt.set_preference, PREF_MAX_WORKSPACE_BYTES, MOST_WORKSPACE)?
            .with(lt.set_preference, PREF_REDUCTION_SCHEME_MASK, schemes)?;
        let align = |preference: Object, matrix| preference.with(lt.set_preference, matrix, ALIGNMENT);
        PREF_MIN_ALIGNMENTS.into_iter().try_fold(preference, align).map(Self)
    }
}

pub(super) struct Blas(Object);

impl Blas {
    pub fn new() -> Result<Self> {
        let lt = libraries::cublas()?;
        // SAFETY: it writes only the handle.
        Object::new(|made| unsafe { (lt.create)(made) }, lt.destroy).map(Self)
    }

    /// What is worth trying, the most promising first.
    pub fn algorithms(
        &self,
        product: &Product,
        epilogue: &Epilogue,
        allows_tf32: bool,
    ) -> Result<Vec<Algorithm>> {
        // The search reads only the alignment from the bias's address.
        let description = Description::new(product, epilogue, allows_tf32, ALIGNMENT.into())?;
        let (preference, (operation, [b, a, c])) = (Preference::new(product.real)?, description.handles());
        let (mut found, mut count) = ([Algorithm::default(); MOST_ALGORITHMS], 0);
        let (rank, most) = (libraries::cublas()?.rank, MOST_ALGORITHMS as c_int);
        // SAFETY: the objects are alive, and there is room for as many results as are asked for.
        check(unsafe {
            rank(self.0.0.0, operation, b, a, c, c, preference.0.0.0, most, found.as_mut_ptr(), &mut count)
        })?;
        Ok(found.into_iter().take(count as usize).filter(|algorithm| algorithm.state == 0).collect())
    }

    pub fn run(
        &mut self,
        (product, epilogue, allows_tf32): (&Product, &Epilogue, bool),
        algorithm: &Algorithm,
        [left, right, bias, residual, result]: Arrays,
        workspace: u64,
        stream: CUstream,
    ) -> Result<()> {
        static SINGLES: [f32; 2] = [0.0, 1.0];
        static DOUBLES: [f64; 2] = [0.0, 1.0];
        let factor = |is_one: bool| match product.real {
            Real::Double => (&raw const DOUBLES[usize::from(is_one)]).cast(),
            _ => (&raw const SINGLES[usize::from(is_one)]).cast(),
        };
        let description = Description::new(product, epilogue, allows_tf32, bias)?;
        let (operation, [b, a, c]) = description.handles();
        // SAFETY: the only host memory is the objects, the algorithm and the static factors.
        check(unsafe {
            (libraries::cublas()?.multiply)(
                self.0.0.0,
                operation,
                factor(true),
                right,
                b,
                left,
                a,
                factor(epilogue.adds_before),
                if epilogue.adds_before { residual } else { result },
                c,
                result,
                c,
                &algorithm.configuration,
                workspace,
                algorithm.workspace_len,
                stream,
            )
        })
    }
}

fn check(status: Status) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: it gives a static string.
    bail!("cuBLASLt error {status}: {}", unsafe { message((libraries::cublas()?.status_text)(status)) })
}
