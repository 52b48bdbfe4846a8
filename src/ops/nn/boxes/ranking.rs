//! Finding the best few of many scores, without sorting the rest.

use std::cmp::Ordering;

use crate::memory::Block;
use crate::ops::prelude::*;

/// The bits of a score as an `f64`, and its index.
type Candidate = [u64; 2];

/// An unused slot. It sorts last.
const VACANT: Candidate = [f64::NEG_INFINITY.to_bits(), u64::MAX];
/// A thread is worth this many scores.
const SCORES_PER_THREAD: usize = 1 << 15;

fn best_first(a: &Candidate, b: &Candidate) -> Ordering {
    f64::from_bits(b[0]).total_cmp(&f64::from_bits(a[0])).then(a[1].cmp(&b[1]))
}

/// Indices by falling score. Of equal scores the earlier comes first.
pub(crate) struct Ranking {
    candidates: Block<Candidate>,
    len: usize,
}

impl Ranking {
    /// Ranks the best `limit` of the `count` scores that exceed `floor` and are `eligible`.
    pub fn new<T: Real>(
        cpu: &Cpu,
        count: usize,
        limit: usize,
        floor: T,
        score: impl Fn(usize) -> T + Sync,
        eligible: impl Fn(usize) -> bool + Sync,
    ) -> Result<Self> {
        let limit = limit.min(count);
        let parts = (count / SCORES_PER_THREAD).clamp(1, cpu.threads());
        let share = count.div_ceil(parts);
        let room = if limit == 0 { 0 } else { (2 * limit + 64).min(share + 1) };
        let mut candidates = cpu.scratch(parts * room)?;
        cpu.for_chunks(&mut candidates, room, |part, slots| {
            let (mut floor, mut len) = (floor, 0);
            for index in part * share..count.min((part + 1) * share) {
                let score = score(index);
                if score > floor && eligible(index) {
                    // Adding 0 makes the two zeros equal.
                    slots[len] = [(score.cast::<f64>() + 0.0).to_bits(), index as u64];
                    len += 1;
                    if len == room {
                        floor =
                            T::of(f64::from_bits(slots.select_nth_unstable_by(limit - 1, best_first).1[0]));
                        len = limit;
                    }
                }
            }
            slots[len..].fill(VACANT);
        });
        if limit < candidates.len() {
            candidates.select_nth_unstable_by(limit, best_first);
        }
        candidates[..limit].sort_unstable_by(best_first);
        let len = candidates[..limit].partition_point(|candidate| candidate[1] != VACANT[1]);
        Ok(Self { candidates, len })
    }

    /// Ranks the best `limit` of all scores. NaN counts as the worst.
    pub fn of_all<T: Real>(
        cpu: &Cpu,
        count: usize,
        limit: usize,
        score: impl Fn(usize) -> T + Sync,
    ) -> Result<Self> {
        Self::new(cpu, count, limit, T::neg_infinity(), |index| score(index).max(T::min_value()), |_| true)
    }

    pub fn indices(&self) -> impl ExactSizeIterator<Item = usize> {
        self.candidates[..self.len].iter().map(|candidate| candidate[1] as usize)
    }
}
