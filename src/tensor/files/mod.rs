//! Arrays in the files of NumPy and Hugging Face. Nothing here trusts a size that a file states.

#![forbid(unsafe_code)]

mod disk;
mod npy;
mod npz;
pub mod safetensors;
mod source;

use std::io::BufReader;
use std::path::Path;

pub use disk::{read_file, replace_file, with_file};
pub use source::Source;

use super::Tensor;
use crate::Result;

/// A file's arrays in its order, and a name for each or none at all.
pub type Contents = (Vec<String>, Vec<Tensor>);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ArrayFormat {
    Safetensors,
    Npy,
    Npz,
}

impl ArrayFormat {
    pub fn by_extension(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "safetensors" => Some(Self::Safetensors),
            "npy" => Some(Self::Npy),
            "npz" => Some(Self::Npz),
            _ => None,
        }
    }

    pub fn load(self, path: &Path) -> Result<Contents> {
        match self {
            Self::Safetensors => safetensors::load(path),
            Self::Npy => with_file(path, |file, len| {
                Ok((Vec::new(), npy::read_all(&mut Source::new(&mut BufReader::new(file), len))?))
            }),
            Self::Npz => with_file(path, |file, _| npz::read(file)),
        }
    }

    /// `names` is empty for a plain list.
    pub fn save(self, path: &Path, names: &[String], tensors: &[Tensor]) -> Result<()> {
        let count = tensors.len();
        ensure!(names.is_empty() || names.len() == count, "{count} arrays have {} names", names.len());
        replace_file(path, |sink| match self {
            Self::Safetensors => safetensors::write(sink, names, tensors),
            Self::Npy => npy::write_only(sink, tensors),
            Self::Npz => npz::write(sink, names, tensors),
        })
    }
}
