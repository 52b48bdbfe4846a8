//! Copies never wait for the pool, and shared arrays never deadlock or tear.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use remx::cpu::{Cpu, Isa};
use remx::mxnet::Operation;
use remx::ops::Context;
use remx::tensor::{Array, DType, ShapeMode, Tensor};

use crate::support::values;

const LARGE: usize = 1 << 20;

fn filled(len: usize, value: f64) -> Tensor {
    let tensor = Tensor::zeros(&[len], DType::F32).unwrap();
    tensor.write(|view| view.fill(value));
    tensor
}

fn copies_work(source: &Tensor) -> bool {
    let target = Tensor::zeros(source.shape(), DType::I32).unwrap();
    target.copy_from(&source.cast(DType::F64).unwrap()).unwrap();
    target.to_block::<f32>().unwrap().iter().all(|&value| value == 3.0)
}

#[test]
fn copies_and_operators_finish_while_every_worker_is_busy() {
    let threads = Cpu::configured().threads().max(2);
    let (started, gate) = (Barrier::new(2), parking_lot::RwLock::new(()));
    let closed = gate.write();
    thread::scope(|scope| {
        scope.spawn(|| {
            Cpu::new(Isa::best(), threads).unwrap().for_each(threads, |task| {
                if task == 0 {
                    started.wait();
                }
                drop(gate.read());
            });
        });
        started.wait();
        let source = filled(LARGE, 3.0);
        let negated =
            remx::mxnet::invoke("negative", &[], &[&source.clone().into()], &Context::new(ShapeMode::Legacy));
        drop((copies_work(&source).then_some(closed)).expect("the copies are right"));
        assert_eq!(values(&negated.unwrap()[0].to_dense().unwrap()), vec![-3.0; LARGE]);
    });
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn copies_finish_in_a_forked_child() {
    Cpu::new(Isa::best(), 2).unwrap().for_each(64, |_| thread::yield_now());
    let source = filled(LARGE, 3.0);
    // SAFETY: the child only copies, and leaves through `_exit`. The alarm ends it if it hangs.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!copies_work(&source)));
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(status, 0);
}

#[test]
fn each_task_runs_once_and_a_panic_reaches_the_caller() {
    Cpu::new(Isa::best(), 4).unwrap().enter(|cpu| {
        for tasks in 0..300 {
            let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            cpu.for_each(tasks, |task| cpu.for_each(2, |_| _ = runs[task].fetch_add(1, Relaxed)));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 2));
        }
        let failing = std::panic::AssertUnwindSafe(|| cpu.for_each(8, |task| assert_ne!(task, 7)));
        assert!(std::panic::catch_unwind(failing).is_err());
    });
}

#[test]
fn crossed_updates_neither_deadlock_nor_tear() {
    let maximum = Operation::new("_maximum", &[], 2).unwrap();
    let increment = Operation::new("_plus_scalar", &[("scalar", "1")], 1).unwrap();
    let (a, b): (Array, Array) = (filled(20_000, 0.0).into(), filled(20_000, 0.0).into());
    thread::scope(|scope| {
        for (target, other) in [(&a, &b), (&b, &a), (&a, &a)] {
            let (maximum, increment, context) = (&maximum, &increment, Context::new(ShapeMode::Legacy));
            scope.spawn(move || {
                for _ in 0..200 {
                    maximum.call_into(&[target, other], &[target], &context).unwrap();
                    increment.call_into(&[target], &[target], &context).unwrap();
                }
            });
        }
    });
    let a = values(&a.to_dense().unwrap());
    assert!(a.iter().all(|&value| value == a[0] && (400.0..=600.0).contains(&value)));
}

#[test]
fn overlapping_views_read_the_values_from_before_the_call() {
    let whole = Tensor::from_slice(&[4], &[1.0_f32, 2.0, 3.0, 4.0]).unwrap();
    let (front, back): (Array, Array) = (whole.rows(0..3).unwrap().into(), whole.rows(1..4).unwrap().into());
    let add = Operation::new("elemwise_add", &[], 2).unwrap();
    add.call_into(&[&back, &front], &[&back], &Context::new(ShapeMode::Legacy)).unwrap();
    assert_eq!(values(&whole), [1.0, 3.0, 5.0, 7.0]);
}
