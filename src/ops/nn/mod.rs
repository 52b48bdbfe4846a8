//! The core operators that are layers of neural networks.

mod prelu;

pub use prelu::PRelu;
