//! Running candidates on seeded data: whether they agree with the plainest one, and how long they take.

use std::ptr;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent, CUresult};

use super::choice::{Candidate, Sample};
use super::device::{Raw, check};
use super::{Addresses, Buffer, Device, Lane, Launch, Real, Recording, Slot, Source, arguments};
use crate::Result;

/// A candidate may have this much scratch memory, or else so many times its operands' size.
const MODEST_SCRATCH: usize = 64 << 20;
const MOST_SCRATCH_FACTOR: usize = 8;
/// A measurement repeats a candidate for about this long, which hides the cost of starting a graph.
const MEASURED_SPAN: Duration = Duration::from_micros(500);
const MOST_REPEATS: u32 = 16;
const MEASUREMENTS: usize = 3;

pub(super) struct Trial<'a> {
    pub lane: &'a mut Lane,
    pub plainest_time: Duration,
    inputs: Vec<Buffer>,
    output: Sample,
    wanted: Buffer,
    got: Buffer,
    verdict: Buffer,
    /// Of the latest candidate.
    scratch: Buffer,
    tolerance: f64,
}

fn size(real: Real) -> usize {
    match real {
        Real::Half | Real::BFloat16 => 2,
        Real::Float => 4,
        Real::Double => 8,
    }
}

/// A buffer that any lane may use at once.
fn allocate(device: &'static Device, len: usize) -> Result<Buffer> {
    let buffer = Buffer::new(device, len)?;
    device.finish().map(|()| buffer)
}

impl<'a> Trial<'a> {
    pub fn new(
        lane: &'a mut Lane,
        inputs: &[Sample],
        output: Sample,
        allows_tf32: bool,
        plainest: &Candidate,
    ) -> Result<Self> {
        let device = lane.device;
        let room = |sample: &Sample| allocate(device, sample.count * size(sample.real));
        // For sums of about 1. Each allows a few roundings to the type, and float32's exposes TF32.
        let tolerance = match output.real {
            Real::Half => 4e-3,
            Real::BFloat16 => 3e-2,
            Real::Float if allows_tf32 => 4e-3,
            Real::Float => 5e-5,
            Real::Double => 1e-11,
        };
        let mut trial = Self {
            lane,
            plainest_time: Duration::ZERO,
            inputs: inputs.iter().map(room).collect::<Result<_>>()?,
            output,
            wanted: room(&output)?,
            got: room(&output)?,
            verdict: allocate(device, size_of::<u32>())?,
            scratch: allocate(device, plainest.scratch_len())?,
            tolerance,
        };
        for (salt, (sample, buffer)) in inputs.iter().zip(&trial.inputs).enumerate() {
            let arguments = arguments![Slot::Output(0), sample.count, salt, sample.spread, sample.lift];
            let seed = Launch::for_each(Source::Trial.kernel(sample.real, c"seed"), sample.count, arguments);
            trial.lane.launch(&seed, &Addresses { inputs: &[], outputs: &[buffer.address()], scratch: 0 })?;
        }
        trial.with_addresses(|lane, addresses| lane.run_candidate(plainest, addresses))?;
        // Only now, since queueing may have had to compile.
        let start = Instant::now();
        trial.lane.finish()?;
        trial.plainest_time = start.elapsed();
        std::mem::swap(&mut trial.wanted, &mut trial.got);
        Ok(trial)
    }

    /// All that the candidate may write holds NaNs at first, so it can rely on nothing there, and skip nothing.
    pub fn agrees(&mut self, candidate: &Candidate) -> Result<bool> {
        let operands: usize = self.inputs.iter().chain([&self.got]).map(Buffer::len).sum();
        let len = candidate.scratch_len();
        ensure!(
            len <= MODEST_SCRATCH.max(MOST_SCRATCH_FACTOR * operands),
            "it needs {len} bytes of workspace"
        );
        self.scratch = allocate(self.lane.device, len)?;
        for buffer in [&self.got, &self.scratch] {
            let poison = Launch::fill(Slot::Output(0), buffer.len() / 2, 2, u64::MAX);
            self.lane
                .launch(&poison, &Addresses { inputs: &[], outputs: &[buffer.address()], scratch: 0 })?;
        }
        self.with_addresses(|lane, addresses| lane.run_candidate(candidate, addresses))?;
        self.got_what_is_wanted()
    }

    /// How long the candidate that has just agreed takes in a CUDA graph, as models run it. `None` if it no longer
    /// agrees afterwards.
    pub fn time(&mut self, candidate: &Candidate, to_beat: Option<Duration>) -> Result<Option<Duration>> {
        let once = self.record(candidate, 1)?;
        let mut time = self.time_replay(&once)?.min(self.time_replay(&once)?);
        if to_beat.is_none_or(|to_beat| time < 2 * to_beat + MEASURED_SPAN / MOST_REPEATS) {
            let repeats = (MEASURED_SPAN.div_duration_f32(time) as u32).clamp(1, MOST_REPEATS);
            let repeated = self.record(candidate, repeats)?;
            for _ in 0..MEASUREMENTS {
                time = time.min(self.time_replay(&repeated)? / repeats);
            }
        }
        Ok(self.got_what_is_wanted()?.then_some(time))
    }

    fn got_what_is_wanted(&mut self) -> Result<bool> {
        let Sample { real, count, .. } = self.output;
        let arguments = arguments![Slot::Output(0), Slot::Input(0), Slot::Input(1), count, self.tolerance];
        let compare = Launch::for_each(Source::Trial.kernel(real, c"compare"), count, arguments);
        let (verdict, mut differs) = (self.verdict.address(), [0; size_of::<u32>()]);
        let addresses = Addresses {
            inputs: &[self.got.address(), self.wanted.address()],
            outputs: &[verdict],
            scratch: 0,
        };
        let clear = [0; size_of::<u32>()];
        let work = |lane: &mut Lane| lane.launch(&compare, &addresses);
        self.lane.exchange([(verdict, &clear[..])], work, [(verdict, &mut differs[..])])?;
        Ok(differs == clear)
    }

    fn record(&mut self, candidate: &Candidate, repeats: u32) -> Result<Recording> {
        self.with_addresses(|lane, addresses| {
            lane.record(|lane| (0..repeats).try_for_each(|_| lane.run_candidate(candidate, addresses)))
        })
    }

    fn time_replay(&mut self, recording: &Recording) -> Result<Duration> {
        let start = Mark::on(self.lane)?;
        self.lane.replay(recording)?;
        let end = Mark::on(self.lane)?;
        self.lane.finish()?;
        end.since(&start)
    }

    fn with_addresses<T>(&mut self, work: impl FnOnce(&mut Lane, &Addresses<'_>) -> T) -> T {
        let inputs = Vec::from_iter(self.inputs.iter().map(Buffer::address));
        work(
            self.lane,
            &Addresses { inputs: &inputs, outputs: &[self.got.address()], scratch: self.scratch.address() },
        )
    }
}

/// The buffers must outlast the work on them, also after a failure.
impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let _ = self.lane.finish();
    }
}

/// The moment at which a lane reaches a point in its work.
struct Mark(Raw<sys::CUevent_st>);

impl Mark {
    fn on(lane: &Lane) -> Result<Self> {
        let mut event = ptr::null_mut();
        // SAFETY: it writes only `event`, and the stream is alive.
        unsafe {
            check(sys::cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DEFAULT as u32))?;
            let mark = Self(Raw(event));
            check(sys::cuEventRecord(event, lane.stream.0)).map(|()| mark)
        }
    }

    fn since(&self, start: &Self) -> Result<Duration> {
        type Elapsed = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: the type is that of `cuda.h`. cudarc has only the call's second version, which came with 12.8.
        unsafe {
            let elapsed = sys::culib().get::<Elapsed>("cuEventElapsedTime").map_err(crate::Error::failed)?;
            check(elapsed(&mut milliseconds, start.0.0, self.0.0))?;
        }
        Duration::try_from_secs_f32(milliseconds / 1e3).map_err(crate::Error::failed)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: `on` made it.
        unsafe { sys::cuEventDestroy_v2(self.0.0) };
    }
}
