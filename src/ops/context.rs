//! What an operator may use beside its inputs.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::cpu::Cpu;
use crate::tensor::ShapeMode;

/// Until it is seeded, each process draws its own numbers.
static GENERATOR: LazyLock<Mutex<Pcg64>> =
    LazyLock::new(|| Mutex::new(Pcg64::seed_from_u64(RandomState::new().hash_one(0))));

/// Makes the random operators that follow repeatable.
pub fn seed(seed: u64) {
    *GENERATOR.lock() = Pcg64::seed_from_u64(seed);
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cpu: &'a Cpu,
    pub mode: ShapeMode,
}

impl Context<'_> {
    /// The process's own settings.
    pub fn new(mode: ShapeMode) -> Self {
        Self { cpu: Cpu::configured(), mode }
    }

    /// A generator for one call, split off the process's.
    pub fn generator(&self) -> Pcg64 {
        Pcg64::from_rng(&mut *GENERATOR.lock())
    }
}
