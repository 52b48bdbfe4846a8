//! Checkpoint files. Nothing here trusts a size that the file states.

#![forbid(unsafe_code)]

pub mod params;
pub mod symbol_json;
