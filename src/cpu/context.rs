//! What a kernel may use: an instruction set, threads and scratch memory.

use std::num::NonZero;
use std::sync::{Arc, LazyLock, OnceLock};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::team::Team;
use super::{Bf16Unit, Isa, Precision};
use crate::Result;
use crate::memory::{Block, Spares};

const MAX_THREADS: usize = 1024;

static CONFIGURED: OnceLock<Cpu> = OnceLock::new();

/// Its instruction set is always one that the processor has, which is what makes kernels safe to call.
#[derive(Clone)]
pub struct Cpu {
    isa: Isa,
    threads: usize,
    bf16_unit: Option<&'static Bf16Unit>,
    team: Option<Arc<Team>>,
    scratch: Option<Arc<Spares>>,
}

impl Cpu {
    pub fn new(isa: Isa, threads: usize) -> Result<Self> {
        ensure!(isa.is_available(), "this processor does not have {}", isa.name());
        ensure!((1..=MAX_THREADS).contains(&threads), "threads must be 1 to {MAX_THREADS}, not {threads}");
        Ok(Self { isa, threads, bf16_unit: None, team: None, scratch: None })
    }

    /// The process's settings: those of `configure`, or else all cores and the best instruction set.
    pub fn configured() -> &'static Self {
        CONFIGURED.get_or_init(|| Self {
            isa: Isa::best(),
            threads: cores(),
            bf16_unit: None,
            team: None,
            scratch: None,
        })
    }

    /// Makes these the process's settings, unless it has some already.
    pub fn configure(self) {
        CONFIGURED.get_or_init(|| self);
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The same processor for work that is too small to share.
    pub fn serial(&self) -> Self {
        Self { threads: 1, team: None, scratch: self.scratch.clone(), ..*self }
    }

    /// The same settings, without the workers and the memory of a running call.
    pub fn detached(&self) -> Self {
        Self { team: None, scratch: None, ..*self }
    }

    /// How the layers that are packed with the result multiply.
    pub fn with_precision(self, precision: Precision) -> Result<Self> {
        match precision {
            Precision::Float32 => Ok(Self { bf16_unit: None, ..self }),
            Precision::BFloat16 => Bf16Unit::best(&self).map(|unit| self.with_bf16_unit(unit)),
            other => bail!("{} needs a GPU: the CPU multiplies in float32 or bfloat16", other.name()),
        }
    }

    pub fn with_bf16_unit(self, unit: &'static Bf16Unit) -> Self {
        Self { bf16_unit: Some(unit), ..self }
    }

    pub(super) fn bf16_unit(&self) -> Option<&'static Bf16Unit> {
        self.bf16_unit
    }

    /// Keeps scratch memory between calls for as long as the result or a clone of it lives.
    pub fn with_own_scratch(&self) -> Self {
        Self { scratch: Some(Spares::new(8 * self.threads.max(cores()))), ..self.clone() }
    }

    /// Temporary memory with arbitrary contents. Tasks may ask for it too.
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Block<T>> {
        match &self.scratch {
            Some(pool) => pool.lend(len),
            None => Block::for_overwrite(len),
        }
    }

    /// Runs a forward pass. Workers stay awake between its parallel steps, and denormals count as zero.
    pub fn enter<R>(&self, pass: impl FnOnce(&Self) -> R) -> R {
        if self.team.is_some() {
            return pass(self);
        }
        Team::assemble(self.threads, true, |team| pass(&Self { team: Some(team.clone()), ..self.clone() }))
    }

    /// Runs `task(0..tasks)` on this thread and any free workers. Each thread starts on its own run of
    /// neighbouring tasks, the same one in every step, and then helps the others. A nested call is serial.
    pub fn for_each(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        self.share(tasks, &task);
    }

    /// Like `for_each`, for tasks that can fail. It gives one of the errors.
    pub fn try_for_each(&self, tasks: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let outcome = Mutex::new(Ok(()));
        self.share(tasks, &|index| {
            if let Err(error) = task(index) {
                *outcome.lock() = Err(error);
            }
        });
        outcome.into_inner()
    }

    /// Runs `task(index, chunk)` for each `chunk_len` values. The last chunk may be shorter.
    pub fn for_chunks<T: Send>(
        &self,
        values: &mut [T],
        chunk_len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let chunks = super::team::Chunks::new(values, chunk_len.max(1));
        self.share(chunks.count(), &|index| {
            #[allow(unsafe_code)]
            // SAFETY: `share` runs each index once.
            task(index, unsafe { chunks.get(index) });
        });
    }

    fn share(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        match &self.team {
            _ if tasks < 2 || self.threads == 1 => (0..tasks).for_each(task),
            Some(team) => team.share(tasks, task),
            None => Team::assemble(self.threads, false, |team| team.share(tasks, task)),
        }
    }
}

pub(super) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));
    *CORES
}
