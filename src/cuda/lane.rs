//! A stream with the library handles that go with it.

use std::ptr;

use cudarc::driver::sys;

use super::choice::Candidate;
use super::cublas::Blas;
use super::cudnn::Dnn;
use super::device::{Raw, check, new_stream};
use super::faults::Faults;
use super::library::Recipe;
use super::{Addresses, Device, Program, Slot, Task};
use crate::Result;

pub(crate) struct Lane {
    pub(super) device: &'static Device,
    pub(super) stream: Raw<sys::CUstream_st>,
    pub(super) faults: Faults,
    dnn: Option<Dnn>,
    blas: Option<Blas>,
}

/// A CUDA graph. It holds the addresses that it was captured with.
pub(crate) struct Recording(&'static Device, Raw<sys::CUgraphExec_st>);

impl Lane {
    pub fn new(device: &'static Device) -> Result<Self> {
        device.enter()?;
        Ok(Self::on(device, new_stream()?))
    }

    pub(super) fn on(device: &'static Device, stream: Raw<sys::CUstream_st>) -> Self {
        Self { device, stream, faults: Faults::default(), dnn: None, blas: None }
    }

    /// Waits for all that is queued, and reports its faults.
    pub fn finish(&mut self) -> Result<()> {
        self.device.enter()?;
        // SAFETY: the stream lives as long as `self`.
        check(unsafe { sys::cuStreamSynchronize(self.stream.0) })?;
        self.faults.check()
    }

    /// Copies each slice to its address, queues `work`, and fills each slice from its address. All of that has ended
    /// when this returns, even after a failure or a panic.
    pub fn exchange<'a>(
        &mut self,
        uploads: impl IntoIterator<Item = (u64, &'a [u8])>,
        work: impl FnOnce(&mut Self) -> Result<()>,
        downloads: impl IntoIterator<Item = (u64, &'a mut [u8])>,
    ) -> Result<()> {
        struct Unfinished<'a>(&'a mut Lane);
        impl Drop for Unfinished<'_> {
            fn drop(&mut self) {
                let _ = self.0.finish();
            }
        }
        self.device.enter()?;
        let (stream, lane) = (self.stream.0, Unfinished(self));
        for (address, bytes) in uploads.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            // SAFETY: the bytes stay borrowed until the stream has finished.
            check(unsafe { sys::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), stream) })?;
        }
        work(lane.0)?;
        for (address, bytes) in downloads.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            // SAFETY: as above.
            check(unsafe {
                sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, bytes.len(), stream)
            })?;
        }
        let outcome = lane.0.finish();
        std::mem::forget(lane);
        outcome
    }

    pub fn upload(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.exchange([(address, bytes)], |_| Ok(()), [])
    }

    pub fn download(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.exchange([], |_| Ok(()), [(address, bytes)])
    }

    /// Queues a copy between ranges of the device's memory that do not overlap.
    pub fn copy(&mut self, from: u64, to: u64, len: usize) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        self.device.enter()?;
        // SAFETY: no host memory is involved.
        check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, len, self.stream.0) })
    }

    /// Queues a program that has been settled.
    pub fn run(&mut self, program: &Program, addresses: &Addresses<'_>) -> Result<()> {
        self.run_by(program, None, addresses)
    }

    pub(super) fn run_candidate(&mut self, candidate: &Candidate, addresses: &Addresses<'_>) -> Result<()> {
        self.run_by(&candidate.program, candidate.recipe.as_ref(), addresses)
    }

    fn run_by(
        &mut self,
        program: &Program,
        recipe: Option<&Recipe>,
        addresses: &Addresses<'_>,
    ) -> Result<()> {
        let address = |slot| addresses.of(slot);
        self.device.enter()?;
        program.tasks.iter().try_for_each(|task| match (task, recipe) {
            (Task::Launch(launch), _) => self.launch(launch, addresses),
            (&Task::Copy { from, to, len }, _) => self.copy(address(from), address(to), len),
            (Task::Call(call, slots), Some(recipe)) => {
                self.call(call, recipe, slots.map(address), address(Slot::Scratch(program.scratch_len)))
            }
            (Task::Run { chosen, inputs, output, scratch }, _) => {
                let inputs = Vec::from_iter(inputs.iter().copied().map(address));
                let (outputs, scratch) = (&[address(*output)], address(Slot::Scratch(*scratch)));
                self.run_candidate(chosen, &Addresses { inputs: &inputs, outputs, scratch })
            }
            (Task::Call(..) | Task::Choose(..), _) => unreachable!("the program has been settled"),
        })
    }

    /// Captures what `work` queues, and runs none of it. The same work must have run on this lane before, so that
    /// nothing is left to be loaded or allocated.
    pub fn record(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<Recording> {
        let (device, stream) = (self.device, self.stream.0);
        let _exclusive = device.exclusive();
        device.enter()?;
        let (mut graph, mut executable) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: each call writes only the variable that it is given, and the graph is destroyed once.
        unsafe {
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
            check(sys::cuStreamBeginCapture_v2(stream, mode))?;
            let queued = work(self);
            let ended = check(sys::cuStreamEndCapture(stream, &mut graph));
            let outcome = queued
                .and(ended)
                .and_then(|()| check(sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0)));
            if !graph.is_null() {
                sys::cuGraphDestroy(graph);
            }
            outcome.map(|()| Recording(device, Raw(executable)))
        }
    }

    /// Queues a recording of this lane.
    pub fn replay(&mut self, recording: &Recording) -> Result<()> {
        self.device.enter()?;
        // SAFETY: both handles are alive, and the graph touches no host memory.
        check(unsafe { sys::cuGraphLaunch(recording.1.0, self.stream.0) })
    }

    pub(super) fn dnn(&mut self) -> Result<&mut Dnn> {
        made(&mut self.dnn, self.device, || Dnn::new(self.stream.0))
    }

    pub(super) fn blas(&mut self) -> Result<&mut Blas> {
        made(&mut self.blas, self.device, Blas::new)
    }
}

/// A library's handle, which is made when it is first needed.
fn made<'a, T>(
    handle: &'a mut Option<T>,
    device: &Device,
    make: impl FnOnce() -> Result<T>,
) -> Result<&'a mut T> {
    Ok(match handle {
        Some(handle) => handle,
        absent => {
            let _exclusive = device.exclusive();
            device.enter()?;
            absent.insert(make()?)
        }
    })
}

/// The array lane, which shares its stream with the device, is never dropped.
impl Drop for Lane {
    fn drop(&mut self) {
        let _ = self.finish();
        let _exclusive = self.device.exclusive();
        (self.dnn, self.blas) = (None, None);
        // SAFETY: nothing refers to the stream any more.
        unsafe { sys::cuStreamDestroy_v2(self.stream.0) };
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.0.enter().is_ok() {
            // SAFETY: `record` made it.
            unsafe { sys::cuGraphExecDestroy(self.1.0) };
        }
    }
}
