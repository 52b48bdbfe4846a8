//! Sharing work between threads, when there is enough of it.

use crate::cpu::Cpu;

/// The work of one task, where 1 is the cost of copying or adding an element.
pub(crate) const TASK_WORK: usize = 32 << 10;
/// Less work than this is done before another thread could help.
const SHARED_WORK: usize = 3 * TASK_WORK;

/// Runs `task(first, chunk)` on chunks of whole units, each `unit_len` values long and `unit_cost` to
/// compute. `first` counts units.
pub(crate) fn in_chunks<T: Send>(
    cpu: &Cpu,
    values: &mut [T],
    unit_len: usize,
    unit_cost: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    if values.is_empty() {
        return;
    }
    if values.len().div_ceil(unit_len).saturating_mul(unit_cost) < SHARED_WORK {
        return task(0, values);
    }
    let units = TASK_WORK.div_ceil(unit_cost);
    cpu.for_chunks(values, units * unit_len, |index, chunk| task(index * units, chunk));
}
