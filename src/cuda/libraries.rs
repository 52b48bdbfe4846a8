//! Finding NVIDIA's driver and libraries.
//!
//! cudarc asks the system's loader for bare names, and panics if one is missing. So each library is first opened
//! here by its path, after which the loader knows it by name, and what cudarc then gets is checked.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use cudarc::{cublas, cudnn, driver, nvrtc};
use libloading::Library;

use super::Settings;
use super::device::check;
use crate::Result;

const OLDEST_CUDA: i32 = 12;
pub(super) const NEWEST_CUDA: i32 = 13;
const OLDEST_CUDNN: usize = 9;

/// The newest major version of CUDA that the driver runs.
pub(super) fn driver() -> Result<i32> {
    static OUTCOME: LazyLock<Result<i32>> = LazyLock::new(|| {
        open(&["libcuda.so.1".to_owned()])?;
        ensure!(
            // SAFETY: it only loads NVIDIA's library, as do the other probes.
            unsafe { driver::sys::is_culib_present() },
            "found no GPU: NVIDIA's driver (libcuda.so.1) is not installed. Install it from nvidia.com/drivers, \
             or start the container with --gpus all"
        );
        let mut version = 0;
        // SAFETY: the driver is there, and writes only `version`.
        unsafe {
            check(driver::sys::cuInit(0)).map_err(|error| error.within("found no GPU"))?;
            check(driver::sys::cuDriverGetVersion(&mut version))?;
        }
        let major = version / 1000;
        ensure!(major >= OLDEST_CUDA, "NVIDIA's driver is for CUDA {major}; update it to 525 or later");
        Ok(major)
    });
    OUTCOME.clone()
}

/// Loads NVRTC for a driver of CUDA `major`.
pub(super) fn compiler(major: i32) -> Result<()> {
    open(&versions("libnvrtc.so", major))?;
    // SAFETY: as in `driver`.
    require("NVRTC (libnvrtc.so)", unsafe { nvrtc::sys::is_culib_present() }, major)?;
    let (mut found, mut minor) = (0, 0);
    // SAFETY: NVRTC is there, and writes only the two numbers.
    unsafe { nvrtc::sys::nvrtcVersion(&mut found, &mut minor) };
    check_version("NVRTC", found, major)
}

/// Loads all that a device needs. cuDNN comes last, since it looks the others up by name.
pub(super) fn all() -> Result<()> {
    static OUTCOME: LazyLock<Result<()>> = LazyLock::new(|| {
        let major = driver()?;
        compiler(major)?;

        open(&versions("libcublas.so", major))?;
        // SAFETY: as in `driver`.
        require("cuBLAS (libcublas.so)", unsafe { cublas::sys::is_culib_present() }, major)?;
        let mut found = 0;
        // SAFETY: cuBLAS is there, and writes only `found`.
        unsafe {
            cublas::sys::cublasGetProperty(cublas::sys::libraryPropertyType::MAJOR_VERSION, &mut found)
        };
        check_version("cuBLAS", found, major)?;

        open(&[format!("libcudnn.so.{OLDEST_CUDNN}")])?;
        // SAFETY: as in `driver`.
        require("cuDNN 9 (libcudnn.so.9)", unsafe { cudnn::sys::is_culib_present() }, major)?;
        // SAFETY: cuDNN is there.
        let (version, cuda) = unsafe { (cudnn::sys::cudnnGetVersion(), cudnn::sys::cudnnGetCudartVersion()) };
        ensure!(version / 10_000 >= OLDEST_CUDNN, "cuDNN {version} is older than 9. {}", remedy(major));
        check_version("cuDNN", (cuda / 1000) as i32, major)
    });
    OUTCOME.clone()
}

fn require(library: &str, is_present: bool, major: i32) -> Result<()> {
    ensure!(is_present, "{library} was not found. {}", remedy(major));
    Ok(())
}

fn check_version(library: &str, found: i32, major: i32) -> Result<()> {
    ensure!(
        (OLDEST_CUDA..=major).contains(&found),
        "the {library} that was found is for CUDA {found}, and the driver for CUDA {major}. {}. If the \
         system has a link to it with no version in its name, that is taken first, and must be hidden",
        remedy(major)
    );
    Ok(())
}

fn remedy(major: i32) -> String {
    let packages = if major == OLDEST_CUDA {
        "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 nvidia-cudnn-cu12"
    } else {
        "nvidia-cuda-nvrtc nvidia-cublas nvidia-cudnn-cu13"
    };
    format!(
        "Run `pip install --target FOLDER {packages}`, and set REMX_CUDA_PATH or remx.cuda.path to FOLDER"
    )
}

/// The names of the library that a driver of CUDA `major` can run, the newest first.
fn versions(stem: &str, major: i32) -> Vec<String> {
    (OLDEST_CUDA..=major.min(NEWEST_CUDA)).rev().map(|version| format!("{stem}.{version}")).collect()
}

/// Opens one of `names`, if there is any: from the user's folders, the system's, or a toolkit's.
fn open(names: &[String]) -> Result<()> {
    let find = |roots: &[PathBuf]| {
        let folders: Vec<_> = roots.iter().flat_map(|root| library_folders(root)).collect();
        names
            .iter()
            .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
            .find(|file| file.is_file())
    };
    if let Some(file) = find(&Settings::configured().folders) {
        return keep_open(&file);
    }
    if names.iter().any(|name| keep_open(Path::new(name)).is_ok()) {
        return Ok(());
    }
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let toolkits: Vec<_> = named.map(PathBuf::from).chain(["/usr/local/cuda".into()]).collect();
    find(&toolkits).map_or(Ok(()), |file| keep_open(&file))
}

/// `root` may hold the libraries itself, be a toolkit, or be where pip put its `nvidia` folder.
fn library_folders(root: &Path) -> Vec<PathBuf> {
    let packages = fs::read_dir(root.join("nvidia")).into_iter().flatten().flatten();
    let mut packages: Vec<_> = packages.map(|package| package.path().join("lib")).collect();
    packages.sort();
    [root.to_owned(), root.join("lib64"), root.join("lib")].into_iter().chain(packages).collect()
}

fn keep_open(file: &Path) -> Result<()> {
    // SAFETY: the file is one of NVIDIA's libraries, and is never unloaded.
    let library = unsafe { Library::new(file.as_os_str()) }
        .map_err(|error| failure!("cannot load {}: {}", file.display(), error.source().unwrap_or(&error)))?;
    std::mem::forget(library);
    Ok(())
}
