//! A calling thread and the pool's workers that help it.
//!
//! The caller computes too and never waits for a worker to arrive: tasks are claimed one at a time, so a
//! busy or absent pool only makes a step serial.

#![allow(unsafe_code)]

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{hint, ptr, thread};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Cpu;
use super::context::cores;
use super::denormals::FlushDenormals;

/// How long a worker spins for the next step before it goes back to the pool and sleeps.
const PATIENCE: Duration = Duration::from_millis(1);

/// Callers and workers that are computing. Workers help only while there is a core for each.
static COMPUTING: AtomicUsize = AtomicUsize::new(0);

static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(cores().max(Cpu::configured().threads()).max(2) - 1)
        .thread_name(|index| format!("remx-worker-{index}"))
        .start_handler(|_| FlushDenormals::undo_inherited())
        .panic_handler(|_| log::error!("a worker panicked outside a task"))
        .build()
        .inspect_err(|error| log::warn!("running without workers: {error}"))
        .ok()
});

pub(super) struct Team {
    /// The caller has the first.
    seats: Box<[Seat]>,
    step: AtomicPtr<Step<'static>>,
    sharing: AtomicBool,
    dismissed: AtomicBool,
    flush_denormals: bool,
}

#[derive(Default)]
#[repr(align(128))]
struct Seat {
    /// The unclaimed tasks, as `first << 32 | end`.
    tasks: AtomicU64,
    taken: AtomicBool,
}

struct Step<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Team {
    pub(super) fn assemble<R>(
        threads: usize,
        flush_denormals: bool,
        work: impl FnOnce(&Arc<Self>) -> R,
    ) -> R {
        struct Dismissal(Arc<Team>);
        impl Drop for Dismissal {
            fn drop(&mut self) {
                self.0.dismissed.store(true, Relaxed);
                COMPUTING.fetch_sub(1, Relaxed);
            }
        }

        let team = Dismissal(Arc::new(Self {
            seats: (0..threads).map(|_| Seat::default()).collect(),
            step: AtomicPtr::default(),
            sharing: AtomicBool::new(false),
            dismissed: AtomicBool::new(false),
            flush_denormals,
        }));
        COMPUTING.fetch_add(1, Relaxed);
        let _mode = flush_denormals.then(FlushDenormals::new);
        work(&team.0)
    }

    pub(super) fn share(self: &Arc<Self>, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        if u32::try_from(tasks).is_err() || self.sharing.swap(true, Acquire) {
            return (0..tasks).for_each(task);
        }
        let step = Step { task, unfinished: AtomicUsize::new(tasks), panic: Mutex::new(None) };
        self.step.store(ptr::from_ref(&step).cast_mut().cast(), Relaxed);
        let boundary = |seat: usize| (seat as u64 * tasks as u64).div_ceil(self.seats.len() as u64);
        for (index, seat) in self.seats.iter().enumerate() {
            seat.tasks.store(boundary(index) << 32 | boundary(index + 1), Release);
        }
        self.recruit(tasks);
        self.work(0);
        let mut spins = 0_u32;
        while step.unfinished.load(Acquire) > 0 {
            // A worker that lost its core in mid-task needs ours.
            if spins > 4096 {
                thread::yield_now()
            } else {
                hint::spin_loop()
            }
            spins = spins.saturating_add(1);
        }
        self.sharing.store(false, Release);
        if let Some(payload) = step.panic.into_inner() {
            panic::resume_unwind(payload);
        }
    }

    fn has_spare_core(&self, computing: usize) -> bool {
        computing < cores().max(self.seats.len())
    }

    fn recruit(self: &Arc<Self>, tasks: usize) {
        for (index, seat) in self.seats.iter().enumerate().take(tasks).skip(1) {
            if seat.taken.load(Relaxed) || !self.has_spare_core(COMPUTING.load(Relaxed)) {
                continue;
            }
            let Some(pool) = &*POOL else { return };
            seat.taken.store(true, Relaxed);
            let team = self.clone();
            pool.spawn(move || team.help(index));
        }
    }

    fn help(&self, seat: usize) {
        let _mode = self.flush_denormals.then(FlushDenormals::new);
        COMPUTING.fetch_add(1, Relaxed);
        let mut idle_since = Instant::now();
        while !self.dismissed.load(Relaxed) && self.has_spare_core(COMPUTING.load(Relaxed) - 1) {
            if self.work(seat) {
                idle_since = Instant::now();
            } else if idle_since.elapsed() > PATIENCE {
                break;
            }
            hint::spin_loop();
        }
        COMPUTING.fetch_sub(1, Relaxed);
        self.seats[seat].taken.store(false, Relaxed);
    }

    /// Runs the seat's own tasks from the front, then the others' from the back. Says if it ran any.
    fn work(&self, seat: usize) -> bool {
        let mut finished = 0;
        let mut current = None;
        for other in (seat..self.seats.len()).chain(0..seat) {
            while let Some(index) = self.seats[other].claim(other == seat) {
                // SAFETY: the step was published before its tasks, and `share` keeps it alive until
                // every claimed task has been reported as finished, which this one has not.
                let step = current.get_or_insert_with(|| unsafe { &*self.step.load(Relaxed) });
                if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (step.task)(index))) {
                    *step.panic.lock() = Some(payload);
                }
                finished += 1;
            }
        }
        current.map(|step| step.unfinished.fetch_sub(finished, Release)).is_some()
    }
}

impl Seat {
    fn claim(&self, from_front: bool) -> Option<usize> {
        let split = |tasks: u64| (tasks >> 32, tasks & u64::from(u32::MAX));
        let shrink = |tasks: u64| {
            let (first, end) = split(tasks);
            (first < end).then(|| if from_front { tasks + (1 << 32) } else { tasks - 1 })
        };
        let (first, end) = split(self.tasks.fetch_update(AcqRel, Relaxed, shrink).ok()?);
        Some(if from_front { first } else { end - 1 } as usize)
    }
}

/// A mutable slice whose chunks go to different threads.
pub(super) struct Chunks<'a, T> {
    start: *mut T,
    len: usize,
    chunk_len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: `get` hands each thread elements that no other has.
unsafe impl<T: Send> Sync for Chunks<'_, T> {}

impl<'a, T> Chunks<'a, T> {
    pub(super) fn new(values: &'a mut [T], chunk_len: usize) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), chunk_len, borrow: PhantomData }
    }

    pub(super) fn count(&self) -> usize {
        self.len.div_ceil(self.chunk_len)
    }

    /// # Safety
    /// `index` is below `count()` and is asked for only once.
    pub(super) unsafe fn get(&self, index: usize) -> &'a mut [T] {
        let first = index * self.chunk_len;
        // SAFETY: the chunk lies inside the borrowed slice, and the caller keeps chunks distinct.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(first), self.chunk_len.min(self.len - first)) }
    }
}
