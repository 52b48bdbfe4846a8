//! Bytes that go to a device as they are made, beside all its other work.

use parking_lot::Mutex;

use super::{Buffer, Device, Lane, Pinned};
use crate::Result;

/// Large enough for the bus's full speed.
const STAGING_BYTES: usize = 2 << 20;
const MOST_IDLE: usize = 16;

/// Pinning memory waits for the whole device, so it is kept.
static IDLE: Mutex<Vec<Channel>> = Mutex::new(Vec::new());

struct Channel {
    device: &'static Device,
    lane: Lane,
    staging: Pinned,
}

/// Fills a buffer from its start.
pub(crate) struct Upload<'a> {
    target: &'a Buffer,
    channel: Option<Channel>,
    sent: usize,
    staged: usize,
}

impl<'a> Upload<'a> {
    /// Waits until all that has been allocated on the device so far exists for other lanes too.
    pub fn new(target: &'a Buffer) -> Result<Self> {
        let device = target.device();
        let idle = {
            let mut idle = IDLE.lock();
            idle.iter().position(|channel| channel.device == device).map(|at| idle.swap_remove(at))
        };
        let channel = match idle {
            Some(channel) => channel,
            None => {
                Channel { device, lane: Lane::new(device)?, staging: Pinned::new(device, STAGING_BYTES)? }
            }
        };
        device.finish()?;
        Ok(Self { target, channel: Some(channel), sent: 0, staged: 0 })
    }

    /// How many bytes have been pushed.
    pub fn position(&self) -> usize {
        self.sent + self.staged
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        ensure!(bytes.len() <= self.target.len() - self.position(), "more than {:?} were sent", self.target);
        while !bytes.is_empty() {
            if self.staged == STAGING_BYTES {
                self.send_and_run(|_| Ok(()))?;
            }
            let Channel { staging, .. } = self.channel.as_mut().expect("only dropping takes it");
            let (part, rest) = bytes.split_at(bytes.len().min(STAGING_BYTES - self.staged));
            staging[self.staged..][..part.len()].copy_from_slice(part);
            (self.staged, bytes) = (self.staged + part.len(), rest);
        }
        Ok(())
    }

    /// Sends what is staged, queues `work` behind it, and waits for both.
    pub fn send_and_run(&mut self, work: impl FnOnce(&mut Lane) -> Result<()>) -> Result<()> {
        let Channel { lane, staging, .. } = self.channel.as_mut().expect("only dropping takes it");
        lane.exchange([(self.target.address() + self.sent as u64, &staging[..self.staged])], work, [])?;
        (self.sent, self.staged) = (self.sent + self.staged, 0);
        Ok(())
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        let mut idle = IDLE.lock();
        if idle.len() < MOST_IDLE {
            idle.extend(self.channel.take());
        }
    }
}
