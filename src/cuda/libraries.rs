//! Finding NVIDIA's driver and libraries.
//!
//! cudarc asks the system's loader for bare names, and panics if one is missing. So each library is first opened
//! here by its path, after which the loader knows it by name, and what cudarc then gets is checked. The same goes for
//! the parts that NVRTC and cuDNN load by name when they first need them.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use cudarc::{cudnn, driver, nvrtc};
use libloading::Library;

use super::device::{architecture, check, count};
use super::{Settings, cublas};
use crate::Result;

const OLDEST_CUDA: i32 = 12;
const NEWEST_CUDA: i32 = 13;
/// CUDA 13 compiles for nothing older.
const TURING: i32 = 75;
const OLDEST_CUDNN: usize = 9;
/// What the graph API needs, each after those that it depends on. Without the first, cuDNN ends the process.
const CUDNN_PARTS: [&str; 4] = ["graph", "heuristic", "engines_precompiled", "engines_runtime_compiled"];

/// The driver's version: 12090 if it runs up to CUDA 12.9.
pub(super) fn driver() -> Result<i32> {
    static OUTCOME: LazyLock<Result<i32>> = LazyLock::new(|| {
        ensure!(cfg!(target_os = "linux"), "found no GPU: remx uses GPUs only on Linux");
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
        Ok(version)
    });
    OUTCOME.clone()
}

/// What the machine can run.
struct Limit {
    /// The newest major version of CUDA.
    major: i32,
    /// The oldest architecture, if CUDA 13 has dropped it.
    old_gpu: Option<i32>,
}

static LIMIT: LazyLock<Limit> = LazyLock::new(|| {
    let architectures = (0..count().unwrap_or(0)).filter_map(|index| architecture(index).ok());
    let old_gpu = architectures.min().filter(|&oldest| oldest < TURING);
    let newest = if old_gpu.is_some() { OLDEST_CUDA } else { NEWEST_CUDA };
    Limit { major: driver().map_or(newest, |version| version / 1000).min(newest), old_gpu }
});

impl Limit {
    /// The names of a library that can run, the newest first.
    fn names(&self, stem: &str) -> Vec<String> {
        (OLDEST_CUDA..=self.major).rev().map(|version| format!("{stem}.{version}")).collect()
    }

    fn check(&self, library: &str, found: i32) -> Result<()> {
        let limit = match self.old_gpu {
            Some(architecture) => format!("a GPU of sm_{architecture} needs CUDA {}", self.major),
            None => format!("only up to CUDA {} can be used with this driver", self.major),
        };
        ensure!(
            (OLDEST_CUDA..=self.major).contains(&found),
            "the {library} that was found is for CUDA {found}, and {limit}. {}. If the system has a link to it with \
             no version in its name, that is taken first, and must be hidden",
            self.remedy()
        );
        Ok(())
    }

    fn missing(&self, library: &str) -> crate::Error {
        failure!("{library} was not found. {}", self.remedy())
    }

    fn remedy(&self) -> String {
        let packages = match self {
            Self { old_gpu: Some(_), .. } => {
                "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 'nvidia-cudnn-cu12<9.11'"
            }
            Self { major: OLDEST_CUDA, .. } => "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 nvidia-cudnn-cu12",
            _ => "nvidia-cuda-nvrtc nvidia-cublas nvidia-cudnn-cu13",
        };
        format!(
            "Run `pip install --target FOLDER {packages}`, and set REMX_CUDA_PATH or remx.cuda.path to FOLDER"
        )
    }
}

/// Loads NVRTC, and gives its version.
pub(super) fn compiler() -> Result<(i32, i32)> {
    static OUTCOME: LazyLock<Result<(i32, i32)>> = LazyLock::new(|| {
        open(&LIMIT.names("libnvrtc.so"))?;
        // SAFETY: as in `driver`.
        if !unsafe { nvrtc::sys::is_culib_present() } {
            return Err(LIMIT.missing("NVRTC (libnvrtc.so)"));
        }
        let (mut major, mut minor) = (0, 0);
        // SAFETY: NVRTC is there, and writes only the two numbers.
        unsafe { nvrtc::sys::nvrtcVersion(&mut major, &mut minor) };
        LIMIT.check("NVRTC", major)?;
        // Not every release looks beside itself for this. One that does may find it where we do not.
        open(&[format!("libnvrtc-builtins.so.{major}.{minor}")])?;
        Ok((major, minor))
    });
    OUTCOME.clone()
}

pub(super) fn cublas() -> Result<&'static cublas::Functions> {
    static OUTCOME: LazyLock<Result<cublas::Functions>> = LazyLock::new(|| {
        let library = open(&LIMIT.names("libcublasLt.so"))?;
        cublas::Functions::of(library.ok_or_else(|| LIMIT.missing("cuBLAS (libcublasLt.so)"))?)
    });
    OUTCOME.as_ref().map_err(Clone::clone)
}

/// Loads cuDNN, and gives its version.
pub(super) fn cudnn() -> Result<usize> {
    static OUTCOME: LazyLock<Result<usize>> = LazyLock::new(|| {
        open(&[format!("libcudnn.so.{OLDEST_CUDNN}")])?
            .ok_or_else(|| LIMIT.missing("cuDNN 9 (libcudnn.so.9)"))?;
        for name in CUDNN_PARTS.map(|part| format!("libcudnn_{part}.so.{OLDEST_CUDNN}")) {
            let part = open(std::slice::from_ref(&name))?;
            part.ok_or_else(|| LIMIT.missing(&format!("a part of cuDNN ({name})")))?;
        }
        // SAFETY: cuDNN is there.
        let (version, cuda) = unsafe { (cudnn::sys::cudnnGetVersion(), cudnn::sys::cudnnGetCudartVersion()) };
        ensure!(version / 10_000 >= OLDEST_CUDNN, "cuDNN {version} is older than 9. {}", LIMIT.remedy());
        LIMIT.check("cuDNN", (cuda / 1000) as i32).map(|()| version)
    });
    OUTCOME.clone()
}

/// Loads all that a device needs, and names the versions. cuDNN comes last, since it looks the others up by name.
pub(super) fn all() -> Result<String> {
    let (driver, (major, minor), cublas, cudnn) = (driver()?, compiler()?, cublas()?.version(), cudnn()?);
    Ok(format!("driver {driver}, NVRTC {major}.{minor}, cuBLAS {cublas}, cuDNN {cudnn}"))
}

/// Opens one of `names`, if there is any: from the user's folders, the system's, or a toolkit's.
fn open(names: &[String]) -> Result<Option<&'static Library>> {
    let find = |roots: &[PathBuf]| {
        let folders: Vec<_> = roots.iter().flat_map(|root| library_folders(root)).collect();
        names
            .iter()
            .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
            .find(|file| file.is_file())
    };
    if let Some(file) = find(&Settings::configured().folders) {
        return keep_open(&file).map(Some);
    }
    if let Some(library) = names.iter().find_map(|name| keep_open(Path::new(name)).ok()) {
        return Ok(Some(library));
    }
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let toolkits: Vec<_> = named.map(PathBuf::from).chain(["/usr/local/cuda".into()]).collect();
    find(&toolkits).map(|file| keep_open(&file)).transpose()
}

/// `root` may hold the libraries itself, be a toolkit, or be where pip put its `nvidia` folder.
fn library_folders(root: &Path) -> Vec<PathBuf> {
    let packages = fs::read_dir(root.join("nvidia")).into_iter().flatten().flatten();
    let mut packages: Vec<_> = packages.map(|package| package.path().join("lib")).collect();
    packages.sort();
    [root.to_owned(), root.join("lib64"), root.join("lib")].into_iter().chain(packages).collect()
}

fn keep_open(file: &Path) -> Result<&'static Library> {
    // SAFETY: the file is one of NVIDIA's libraries, and is never unloaded.
    let library = unsafe { Library::new(file.as_os_str()) }
        .map_err(|error| failure!("cannot load {}: {}", file.display(), error.source().unwrap_or(&error)))?;
    Ok(Box::leak(Box::new(library)))
}
