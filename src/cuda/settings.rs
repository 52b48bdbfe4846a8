//! The process's choices for all GPUs.

use std::env;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::cpu::Precision;

static CONFIGURED: OnceLock<Settings> = OnceLock::new();

pub struct Settings {
    /// Where NVIDIA's libraries are looked for first.
    pub folders: Vec<PathBuf>,
    pub precision: Precision,
}

impl Settings {
    /// `path` lists folders as `PATH` does. Without it, the variable `REMX_CUDA_PATH` does.
    pub fn new(path: Option<&str>, precision: Precision) -> Self {
        let path = path.map(Into::into).or_else(|| env::var_os("REMX_CUDA_PATH")).unwrap_or_default();
        let folders = env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty());
        Self { folders: folders.collect(), precision }
    }

    pub fn configured() -> &'static Self {
        CONFIGURED.get_or_init(|| Self::new(None, Precision::default()))
    }

    /// Makes these the process's settings, unless it has some already.
    pub fn configure(self) {
        CONFIGURED.get_or_init(|| self);
    }
}
