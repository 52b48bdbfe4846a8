//! The core operators that are layers of neural networks.
