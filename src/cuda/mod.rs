//! NVIDIA GPUs, through libraries that are loaded when a GPU is first asked for.
//!
//! Work is described as a [`Program`], which needs no device, and a [`Lane`] runs it. Where a program offers
//! a [`Choice`], a trial on the device makes it. Each device has one lane
//! that orders all work on arrays, and models make further ones for their concurrent calls.

#![allow(unsafe_code)]

mod cache;
mod choice;
mod compiler;
mod cublas;
mod cudnn;
mod device;
mod faults;
mod formulas;
mod kernels;
mod lane;
mod launch;
mod libraries;
mod library;
mod memory;
mod program;
mod settings;
mod trial;
mod upload;

pub use choice::Preparation;
pub(crate) use choice::{Choice, Sample};
pub use compiler::compile_all;
pub(crate) use cublas::Product;
pub(crate) use cudnn::{Convolution, Window};
pub use device::{Device, device_count, device_names, finish_all};
pub(crate) use formulas::Formula;
pub(crate) use kernels::{File, Kernel, Real, Source, THREADS};
pub(crate) use lane::{Lane, Recording};
pub(crate) use launch::{Argument, Fields, Launch, arguments, fields};
pub use library::Rehearsal;
pub(crate) use library::{Call, Epilogue};
pub(crate) use memory::Pinned;
pub use memory::{Buffer, live_bytes};
pub(crate) use program::{Addresses, Program, Slot, Task};
pub use settings::Settings;
pub(crate) use upload::Upload;

pub use crate::cpu::Precision;
