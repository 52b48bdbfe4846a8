//! The core operators that are layers of neural networks.

mod fused;

pub use fused::{Activation, Fused, ResidualPlace, Tail};
