//! Compiling the kernels with NVRTC. The result is machine code, which even a driver that is a minor version older
//! than the compiler loads.

use std::ffi::CString;
use std::{iter, panic, ptr, thread};

use cudarc::nvrtc::sys::{self, nvrtcResult};
use parking_lot::Mutex;

use super::device::message;
use super::{File, libraries};
use crate::{Error, Result};

/// NVRTC recurses deeply, and a JVM's threads have small stacks.
const STACK_BYTES: usize = 64 << 20;

/// Compiles every file for every type, which needs no driver. It gives the number of files that were made.
pub fn compile_all(architecture: i32) -> Result<usize> {
    libraries::compiler()?;
    let files = Mutex::new(File::all());
    let work = || {
        iter::from_fn(|| files.lock().pop())
            .map(|file| compile(&file, architecture).map(|_| 1))
            .sum::<Result<usize>>()
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
            .sum()
    })
}

struct Compilation(sys::nvrtcProgram);

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: the program was created, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

pub(super) fn compile(file: &File, architecture: i32) -> Result<Vec<u8>> {
    let compiler = thread::Builder::new().name("remx-nvrtc".into()).stack_size(STACK_BYTES);
    thread::scope(|scope| {
        let compiling = compiler.spawn_scoped(scope, || compile_here(file, architecture));
        compiling.map_err(Error::failed)?.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn compile_here(file: &File, architecture: i32) -> Result<Vec<u8>> {
    let terminated = |text: String| CString::new(text).map_err(Error::failed);
    let (text, target) = (terminated(file.text())?, terminated(format!("-arch=sm_{architecture}"))?);
    let contraction = if file.contracts() { c"--fmad=true" } else { c"--fmad=false" };
    // Without this, NVRTC takes a generic lambda for the host's.
    let on_device = c"--device-as-default-execution-space";
    let options = [target.as_ptr(), c"--std=c++17".as_ptr(), on_device.as_ptr(), contraction.as_ptr()];
    let (mut program, mut len) = (ptr::null_mut(), 0);
    // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC asked for.
    unsafe {
        let (name, none) = (c"kernels.cu".as_ptr(), ptr::null());
        check(sys::nvrtcCreateProgram(&mut program, text.as_ptr(), name, 0, none, none))?;
        let program = Compilation(program);
        if let Err(error) = check(sys::nvrtcCompileProgram(program.0, options.len() as i32, options.as_ptr()))
        {
            check(sys::nvrtcGetProgramLogSize(program.0, &mut len))?;
            let mut log = vec![0; len + 1];
            check(sys::nvrtcGetProgramLog(program.0, log.as_mut_ptr()))?;
            bail!(
                "cannot compile the kernels of {file:?} for sm_{architecture}: {error}\n{}",
                message(log.as_ptr())
            );
        }
        check(sys::nvrtcGetCUBINSize(program.0, &mut len))?;
        let mut image = vec![0_u8; len];
        check(sys::nvrtcGetCUBIN(program.0, image.as_mut_ptr().cast()))?;
        Ok(image)
    }
}

fn check(status: nvrtcResult) -> Result<()> {
    ensure!(status == nvrtcResult::NVRTC_SUCCESS, "NVRTC error {}", status as u32);
    Ok(())
}
