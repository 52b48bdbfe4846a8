//! MXNet's `.params` files: a list of array records, then their names.

mod read;
mod write;

pub use read::{is_params_file, load, parse, parse_record};
pub use write::{save, write, write_record};

use crate::tensor::Array;
use crate::tensor::files::Contents;

const FILE_MAGIC: u64 = 0x112;
const RECORD_V1: u32 = 0xF993_FAC8;
const RECORD_V2: u32 = 0xF993_FAC9;
/// Like V2, under NumPy's shape semantics.
const RECORD_V3: u32 = 0xF993_FACA;
const DENSE_STORAGE: i32 = 0;

#[derive(Debug, Default)]
pub struct Params {
    pub arrays: Vec<Array>,
    /// One for each array, or none for a plain list.
    pub names: Vec<String>,
}

impl From<Contents> for Params {
    fn from((names, tensors): Contents) -> Self {
        Self { arrays: tensors.into_iter().map(Array::from).collect(), names }
    }
}

impl Params {
    pub fn into_named(self) -> impl Iterator<Item = (String, Array)> {
        self.names.into_iter().zip(self.arrays)
    }
}

/// A weight's name as the graph spells it.
pub fn variable_name(key: &str) -> &str {
    key.strip_prefix("arg:").or_else(|| key.strip_prefix("aux:")).unwrap_or(key)
}
