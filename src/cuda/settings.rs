//! The process's choices for all GPUs.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::{Error, Result};

static CONFIGURED: OnceLock<Settings> = OnceLock::new();

/// How convolutions and matrix products multiply float32 values. They always add and store in float32.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Precision {
    #[default]
    Float32,
    Tf32,
    Float16,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "float32" => Ok(Self::Float32),
            "tf32" => Ok(Self::Tf32),
            "float16" => Ok(Self::Float16),
            _ => bail!("the precision is '{name}', not one of float32, tf32, float16"),
        }
    }
}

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
