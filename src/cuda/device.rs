//! One GPU, which is opened once and stays open.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::{fmt, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute, CUmemPool_attribute, CUresult};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, ReentrantMutex, ReentrantMutexGuard};

use super::cache::Cache;
use super::choice::Choices;
use super::{File, Kernel, Lane, Preparation, compiler, libraries};
use crate::Result;

/// The pool keeps freed memory for reuse while it holds less than this share of the device's.
const POOL_SHARE: usize = 4;

static OPEN: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());

/// A handle from one of NVIDIA's libraries.
pub(super) struct Raw<T>(pub *mut T);

// SAFETY: handles are not tied to a thread. Those that one thread at a time may use are behind `&mut`.
unsafe impl<T> Send for Raw<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Raw<T> {}

pub struct Device {
    index: usize,
    name: String,
    /// 90 for `sm_90`.
    architecture: i32,
    context: Raw<sys::CUctx_st>,
    pool: Raw<sys::CUmemPoolHandle_st>,
    /// It orders all allocations, all frees, and all work on arrays.
    pub(super) stream: Raw<sys::CUstream_st>,
    array_lane: Mutex<Option<Lane>>,
    modules: Mutex<HashMap<File, Raw<sys::CUmod_st>>>,
    functions: Mutex<HashMap<Kernel, Raw<sys::CUfunc_st>>>,
    pub(super) cache: Cache,
    pub(super) choices: Choices,
    preparation: Mutex<Preparation>,
    exclusive: ReentrantMutex<()>,
}

/// 0 if there is no working driver.
pub fn device_count() -> usize {
    count().unwrap_or(0)
}

/// The name of each GPU. It needs the driver alone, and opens no device.
pub fn device_names() -> Result<Vec<String>> {
    (0..device_count()).map(name).collect()
}

/// Waits for the queued work on arrays of every GPU that is in use.
pub fn finish_all() -> Result<()> {
    let open = OPEN.lock().clone();
    open.into_iter().try_for_each(Device::finish)
}

pub(super) fn count() -> Result<usize> {
    libraries::driver()?;
    let mut count = 0;
    // SAFETY: the driver is loaded, and writes only `count`.
    check(unsafe { sys::cuDeviceGetCount(&mut count) })?;
    Ok(count as usize)
}

fn name(index: usize) -> Result<String> {
    let (mut device, mut name) = (0, [0; 256]);
    // SAFETY: as in `architecture`, and the name stays terminated.
    unsafe {
        check(sys::cuDeviceGet(&mut device, index as i32))?;
        check(sys::cuDeviceGetName(name.as_mut_ptr(), name.len() as i32 - 1, device))?;
        Ok(message(name.as_ptr()))
    }
}

/// 90 for `sm_90`.
pub(super) fn architecture(index: usize) -> Result<i32> {
    use CUdevice_attribute::*;
    let (mut device, mut major, mut minor) = (0, 0, 0);
    // SAFETY: the driver has counted the device, and each call writes only the variable that it is given.
    unsafe {
        check(sys::cuDeviceGet(&mut device, index as i32))?;
        check(sys::cuDeviceGetAttribute(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
        check(sys::cuDeviceGetAttribute(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
    }
    Ok(10 * major + minor)
}

pub(super) fn check(status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = ptr::null();
    // SAFETY: the driver gives a static string, or leaves the null.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        message(text)
    };
    bail!("CUDA error {}: {text}", status as u32)
}

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn message(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { "unknown".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

pub(super) fn new_stream() -> Result<Raw<sys::CUstream_st>> {
    let mut stream = ptr::null_mut();
    // SAFETY: it writes only `stream`.
    check(unsafe { sys::cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32) })?;
    Ok(Raw(stream))
}

impl Device {
    /// The error names whatever is missing: the driver, the device or a library.
    pub fn get(index: usize) -> Result<&'static Self> {
        let mut open = OPEN.lock();
        if let Some(device) = open.iter().find(|device| device.index == index) {
            return Ok(device);
        }
        let device =
            Self::open(index).map_err(|error| error.within(format_args!("cannot use gpu({index})")))?;
        log::info!("{device} is {}, sm_{}", device.name, device.architecture);
        open.push(Box::leak(Box::new(device)));
        Ok(open[open.len() - 1])
    }

    fn open(index: usize) -> Result<Self> {
        let count = count()?;
        ensure!(index < count, "the number of GPUs that this process sees is {count}");
        let (versions, name, architecture) = (libraries::all()?, name(index)?, architecture(index)?);
        let (mut device, mut total, mut context, mut pool) = (0, 0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: each call writes only the variable that it is given.
        unsafe {
            check(sys::cuDeviceGet(&mut device, index as i32))?;
            check(sys::cuDeviceTotalMem_v2(&mut total, device))?;
            check(sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
            check(sys::cuCtxSetCurrent(context))?;
            check(sys::cuDeviceGetDefaultMemPool(&mut pool, device))
                .map_err(|error| error.within("the device has no stream-ordered memory pool"))?;
            let mut kept = (total / POOL_SHARE) as u64;
            let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            check(sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))?;
        }
        let cache = Cache::new(format!("{name}, sm_{architecture}, {versions}"));
        Ok(Self {
            index,
            name,
            architecture,
            context: Raw(context),
            pool: Raw(pool),
            stream: new_stream()?,
            array_lane: Mutex::default(),
            modules: Mutex::default(),
            functions: Mutex::default(),
            cache,
            choices: Choices::default(),
            preparation: Mutex::default(),
            exclusive: ReentrantMutex::new(()),
        })
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn preparation(&self) -> Preparation {
        *self.preparation.lock()
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Preparation)) {
        change(&mut self.preparation.lock());
    }

    /// The bytes of the pool that are in use once all queued work on arrays is done.
    pub fn used_bytes(&self) -> Result<usize> {
        self.finish()?;
        let (mut used, attribute) = (0_u64, CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
        // SAFETY: the attribute has 64 bits.
        check(unsafe { sys::cuMemPoolGetAttribute(self.pool.0, attribute, (&raw mut used).cast()) })?;
        Ok(used as usize)
    }

    /// Waits for all queued work on arrays, and reports its faults.
    pub fn finish(&self) -> Result<()> {
        self.enter()?;
        // SAFETY: the stream is never destroyed.
        check(unsafe { sys::cuStreamSynchronize(self.stream.0) })
    }

    /// The lane on which arrays are read and written. Whoever holds it does so atomically.
    pub(crate) fn array_lane(&'static self) -> MappedMutexGuard<'static, Lane> {
        let on_own_stream = || Lane::on(self, Raw(self.stream.0));
        MutexGuard::map(self.array_lane.lock(), |lane| lane.get_or_insert_with(on_own_stream))
    }

    /// Makes this the calling thread's device. Any thread may call next, so every entry point does this.
    pub(super) fn enter(&self) -> Result<()> {
        // SAFETY: the context is never released.
        check(unsafe { sys::cuCtxSetCurrent(self.context.0) })
    }

    /// Held while a graph is captured, and by the calls that may wait for the whole device, which would spoil one.
    pub(super) fn exclusive(&self) -> ReentrantMutexGuard<'_, ()> {
        self.exclusive.lock()
    }

    /// Loads the kernel's file when it is first needed.
    pub(super) fn function(&self, kernel: Kernel) -> Result<sys::CUfunction> {
        if let Some(function) = self.functions.lock().get(&kernel) {
            return Ok(function.0);
        }
        let _exclusive = self.exclusive();
        let (mut modules, file) = (self.modules.lock(), kernel.file());
        let mut module = modules.get(&file).map_or(ptr::null_mut(), |module| module.0);
        if module.is_null() {
            module = self.load(&file)?;
            modules.insert(file, Raw(module));
        }
        let mut function = ptr::null_mut();
        // SAFETY: modules are never unloaded.
        check(unsafe { sys::cuModuleGetFunction(&mut function, module, kernel.name.as_ptr()) })?;
        self.functions.lock().insert(kernel, Raw(function));
        Ok(function)
    }

    /// What the cache lacks, or the driver refuses, is compiled.
    fn load(&self, file: &File) -> Result<sys::CUmodule> {
        let load = |image: &[u8]| {
            let mut module = ptr::null_mut();
            // SAFETY: the image is a whole one: straight from the compiler, or sealed by the cache.
            check(unsafe { sys::cuModuleLoadData(&mut module, image.as_ptr().cast()) }).map(|()| module)
        };
        let key = format!("{} {}", file.contracts(), file.text());
        if let Some(module) = self.cache.get(&key).and_then(|image| load(&image).ok()) {
            return Ok(module);
        }
        let image = compiler::compile(file, self.architecture)?;
        self.note(|so_far| so_far.compiled += 1);
        self.cache.put(&key, &image);
        load(&image)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "gpu({})", self.index)
    }
}
