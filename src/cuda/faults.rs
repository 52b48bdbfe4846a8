//! Errors that only an array's values reveal, such as an index out of range. A kernel notes them in the host's memory,
//! so finding none costs no copy, and a recording notes them too.

use bytemuck::pod_read_unaligned;

use super::{Device, Lane, Pinned, Program, Task};
use crate::Result;

/// Of the kernels' `Faults::Record`.
const RECORD_BYTES: usize = 24;
const INDEX: u32 = 1;

#[derive(Default)]
pub(super) struct Faults {
    /// With its address. Under unified addressing, a device reaches it by the host's.
    record: Option<(Pinned, u64)>,
    /// The nodes that have been blamed, and the one whose work is being queued.
    culprits: Vec<String>,
    culprit: Option<usize>,
}

impl Faults {
    /// The kernels' `Faults`.
    pub fn argument(&mut self, device: &'static Device) -> Result<[u64; 2]> {
        let address = match self.record {
            Some((_, address)) => address,
            None => {
                let mut record = Pinned::new(device, RECORD_BYTES)?;
                let address = record.as_mut_ptr() as u64;
                self.record.insert((record, address)).1
            }
        };
        Ok([address, self.culprit.map_or(u64::MAX, |culprit| culprit as u64)])
    }

    /// Reports the first fault since the last time. The lane has finished its work.
    pub fn check(&mut self) -> Result<()> {
        let Some((record, _)) = &mut self.record else { return Ok(()) };
        let [kind, culprit]: [u32; 2] = pod_read_unaligned(&record[..8]);
        let [index, extent]: [i64; 2] = pod_read_unaligned(&record[8..RECORD_BYTES]);
        let error = match kind {
            0 => return Ok(()),
            INDEX => failure!("the index {index} is out of range for the extent {extent}"),
            _ => failure!("integer division by zero"),
        };
        record.fill(0);
        Err(match self.culprits.get(culprit as usize) {
            Some(culprit) => error.within(culprit),
            None => error,
        })
    }
}

impl Lane {
    pub(super) fn is_array_lane(&self) -> bool {
        self.stream.0 == self.device.stream.0
    }

    /// Names the node whose work is queued next, for a fault that surfaces only when the lane finishes.
    pub fn blame(&mut self, culprit: String) {
        if self.is_array_lane() {
            return;
        }
        let culprits = &mut self.faults.culprits;
        let at = culprits.iter().position(|known| *known == culprit).unwrap_or_else(|| {
            culprits.push(culprit);
            culprits.len() - 1
        });
        self.faults.culprit = Some(at);
    }

    pub fn blame_no_node(&mut self) {
        self.faults.culprit = None;
    }
}

impl Program {
    pub fn can_fault(&self) -> bool {
        self.tasks.iter().any(|task| matches!(task, Task::Launch(launch) if launch.can_fault()))
    }
}
