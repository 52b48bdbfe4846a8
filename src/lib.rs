//! The remx tensor engine.
