//! Copies and casts run on the caller's thread, so they finish when no worker can help.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use remx::cpu::Cpu;
use remx::tensor::{DType, Tensor};

/// Large enough that any operator would share it among threads.
const COUNT: usize = 1 << 19;

fn source() -> Tensor {
    Tensor::from_slice(&[COUNT], &(0..COUNT).map(|value| value as f32).collect::<Vec<_>>()).unwrap()
}

fn copies_are_right(source: &Tensor) -> bool {
    let target = Tensor::zeros(&[COUNT], DType::F64).unwrap();
    target.copy_from(&source.cast(DType::F32).unwrap().cast(DType::I32).unwrap()).unwrap();
    target.to_block::<i64>().unwrap().iter().copied().eq(0..COUNT as i64)
}

/// Runs `work` while a step with a blocked task for each thread holds all the workers that it could get.
fn while_workers_are_busy(work: impl FnOnce() -> bool) -> bool {
    let (cpu, started, released) = (Cpu::configured(), AtomicUsize::new(0), AtomicBool::new(false));
    let wait_while = |condition: &dyn Fn() -> bool| {
        while condition() {
            thread::sleep(Duration::from_millis(1));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            cpu.for_each(cpu.threads(), |_| {
                started.fetch_add(1, SeqCst);
                wait_while(&|| !released.load(SeqCst));
            });
        });
        // Other tests may have the cores, and then fewer workers come.
        let patience = AtomicUsize::new(0);
        wait_while(&|| started.load(SeqCst) < cpu.threads() && patience.fetch_add(1, SeqCst) < 200);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        released.store(true, SeqCst);
        outcome.unwrap_or(false)
    })
}

#[test]
fn copies_finish_while_every_worker_is_busy() {
    assert!(while_workers_are_busy(|| copies_are_right(&source())));
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn copies_finish_in_a_forked_child() {
    let source = source();
    // SAFETY: the child only copies tensors, and leaves through `_exit`. The alarm ends it if it hangs.
    let fork_and_copy = || unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| copies_are_right(&source)));
            libc::_exit(i32::from(!outcome.unwrap_or(false)));
        }
        let mut status = -1;
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    };
    assert!(while_workers_are_busy(fork_and_copy));
}
