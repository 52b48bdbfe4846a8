//! The engine through its public API. It is one binary, since each costs a link.

mod laws;
mod photos;
mod recorded_calls;
mod support;
