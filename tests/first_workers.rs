//! A process of its own, since the workers start only once.

use std::hint::black_box;
use std::sync::OnceLock;
use std::thread;

use remx::cpu::{Cpu, Isa};

/// The bits of twice the least positive float, as a worker computes it.
fn doubled_on_a_worker(cpu: &Cpu) -> u32 {
    let (caller, result) = (thread::current().id(), OnceLock::new());
    while result.get().is_none() {
        cpu.for_each(64, |_| {
            if thread::current().id() == caller {
                thread::yield_now();
            } else {
                result.get_or_init(|| (black_box(f32::from_bits(1)) * 2.0).to_bits());
            }
        });
    }
    result.into_inner().unwrap()
}

#[test]
fn workers_that_start_in_a_forward_pass_keep_denormals_in_eager_calls() {
    let cpu = Cpu::new(Isa::best(), 2).unwrap();
    cpu.enter(doubled_on_a_worker);
    assert_eq!(doubled_on_a_worker(&cpu), 2);
}
