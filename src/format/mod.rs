//! Checkpoint files. Nothing here trusts a size that the file states.

#![forbid(unsafe_code)]

mod files;
pub mod params;
pub mod safetensors;

pub use files::{read_file, replace_file};
