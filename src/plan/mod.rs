//! A graph made ready for a device and one set of input shapes: packing, layouts, the arena, and the run.

mod arena;
mod cpu;
mod executor;
mod gpu;
mod model;
mod report;
mod run;
mod training;

pub use executor::Executor;
pub use gpu::rehearse;
pub use model::Model;
pub use report::{LayerTime, PlannedStep};
pub use training::{BoundGraph, Form, Report, Request, Trainer};
