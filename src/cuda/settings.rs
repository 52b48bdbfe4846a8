//! The process's choices for all GPUs.

use std::env;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::cpu::Precision;

static CONFIGURED: OnceLock<Settings> = OnceLock::new();

pub struct Settings {
    /// Where NVIDIA's libraries are looked for first.
    pub folders: Vec<PathBuf>,
    /// Where compiled kernels and the outcomes of trials are kept.
    pub cache: Option<PathBuf>,
    pub precision: Precision,
}

impl Settings {
    /// `path` lists folders as `PATH` does. Without it, the variable `REMX_CUDA_PATH` does. Likewise,
    /// `REMX_CUDA_CACHE` stands in for `cache`.
    pub fn new(path: Option<&str>, cache: Option<&str>, precision: Precision) -> Self {
        let path = path.map(Into::into).or_else(|| env::var_os("REMX_CUDA_PATH")).unwrap_or_default();
        let folders = env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty());
        let named = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = || named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache =
            cache.filter(|cache| !cache.is_empty()).map(PathBuf::from).or_else(|| named("REMX_CUDA_CACHE"));
        let cache = cache.or_else(|| Some(shared()?.join("remx/cuda")));
        Self { folders: folders.collect(), cache, precision }
    }

    pub fn configured() -> &'static Self {
        CONFIGURED.get_or_init(|| Self::new(None, None, Precision::default()))
    }

    /// Arrays keep their dtype, so a lower precision only lets their layers multiply in TF32.
    pub fn precision_of_arrays(&self) -> Precision {
        if self.precision == Precision::Float32 { Precision::Float32 } else { Precision::Tf32 }
    }

    /// Makes these the process's settings, unless it has some already.
    pub fn configure(self) {
        CONFIGURED.get_or_init(|| self);
    }
}
