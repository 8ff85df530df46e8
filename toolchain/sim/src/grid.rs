//! Schedules the blocks of a launch.
//!
//! A system thread normally runs one block to its end before it starts the next. A GPU holds many
//! blocks resident at once, and they can wait for each other. So when its blocks seem to be waiting,
//! a system thread starts more of them, and gives each a turn.
//!
//! The blocks of a cluster start and end together, so here a whole cluster counts as one block.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use ferrokern_abi::Dim3;

use crate::block::Progress;
use crate::clock::{Clock, Halt};
use crate::cluster::Cluster;
use crate::races::{Race, Recorder, on_event};
use crate::stack::Stacks;
use crate::{Error, Fault, Launch, Options};

/// The threads and blocks that can be resident at once on an H100, with its 132 multiprocessors.
const RESIDENT_THREADS: u64 = 132 * 2048;
const RESIDENT_BLOCKS: u64 = 132 * 32;

/// A thread that counts while it spins looks like one that computes. So more blocks are also started
/// when none has ended for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// A launch in progress. Several system threads can run its blocks.
pub struct Grid<'a> {
    launch: Launch<'a>,
    options: Options,
    /// The number of clusters along each axis.
    size: Dim3,
    /// The linear index of the first block to run, and the step from each block to the next.
    stride: (u64, u64),
    blocks_per_claim: u64,
    claimed: AtomicU64,
    workers: AtomicU64,
    /// The blocks that are resident besides each worker's first.
    extra_blocks: AtomicU64,
    stopped: AtomicBool,
}

// SAFETY: only `work` uses the raw pointers, and its caller on each thread guarantees that they are
// valid there.
unsafe impl Sync for Grid<'_> {}

impl<'a> Grid<'a> {
    /// A launch of which each system thread claims `blocks_per_claim` blocks at a time.
    pub fn new(launch: Launch<'a>, options: Options, blocks_per_claim: u64) -> Self {
        let Dim3 { x, y, z } = launch.grid;
        let size = Dim3::new(x / options.blocks_per_cluster(), y, z);
        Self {
            launch,
            options,
            size,
            stride: options.order.stride(size.volume()),
            blocks_per_claim: blocks_per_claim.max(1),
            claimed: AtomicU64::new(0),
            workers: AtomicU64::new(0),
            extra_blocks: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
        }
    }

    /// Makes every call of [`work`](Self::work) return soon, with its blocks unfinished.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Runs blocks until none is left to claim, or the launch is stopped. A failure stops it too.
    ///
    /// If `poll` is given, a timer interrupts the work every few milliseconds to call it. If the
    /// options also name a library, its threads can be preempted and their stack overflows are
    /// caught. That installs handlers for `SIGURG` and `SIGSEGV`.
    ///
    /// # Safety
    /// The arguments must be what the kernel expects, with addresses in this process's memory.
    /// Nothing else may be using the statics, not even another call of this function.
    pub unsafe fn work(&self, poll: Option<&dyn Fn()>) -> Result<(), Error> {
        // SAFETY: the caller guarantees the arguments and the statics.
        unsafe { self.run(poll, None) }
    }

    /// Like [`work`](Self::work), but it returns the first data race, even if the launch then fails.
    /// A race does not stop the launch, so the library's statics end as the kernel would leave them.
    ///
    /// # Safety
    /// As for `work`. No other thread may work on this grid.
    ///
    /// # Panics
    /// If the options name no library. It must have been compiled to report its accesses.
    #[doc(hidden)]
    pub unsafe fn find_race(&self, poll: Option<&dyn Fn()>) -> Result<Option<Race>, Error> {
        let library = self.options.library.expect("only a library reports its accesses");
        (library.exports.trace_to)(on_event);
        let recorder = Recorder::new(library, self.launch.block);
        // SAFETY: the caller guarantees the arguments and the statics.
        let outcome = unsafe { self.run(poll, Some(&recorder)) };
        recorder.race().map_or(outcome.map(|()| None), |race| Ok(Some(race.clone())))
    }

    /// # Safety
    /// As for [`work`](Self::work).
    unsafe fn run(
        &self,
        poll: Option<&dyn Fn()>,
        recorder: Option<&Recorder>,
    ) -> Result<(), Error> {
        let clock = Clock::start(poll, self.options.library, &self.stopped).map_err(|error| {
            self.stop();
            let fault = Fault::NoTimer(error.to_string());
            Error { block: Dim3::default(), thread: Dim3::default(), fault }
        })?;
        self.workers.fetch_add(1, Relaxed);
        let stacks = Stacks::kept(self.options.has_large_stacks);
        let mut worker = Worker { grid: self, recorder, clock, stacks, claim: 0..0, started: 0 };
        let mut resident = vec![Cluster::new(&self.launch, &self.options)];
        // SAFETY: the caller guarantees that the arguments match the kernel and that nothing else
        // uses the statics.
        let outcome = unsafe { worker.run(&mut resident) };
        if outcome.is_err() {
            self.stop();
            resident.iter_mut().for_each(|block| block.abandon(&mut worker.stacks));
            if let Some(library) = self.options.library {
                // SAFETY: none of the library's threads is left on this system thread.
                unsafe { (library.exports.recover)() };
            }
        }
        worker.stacks.keep();
        match outcome {
            Err(Halt::Failed(error)) => Err(*error),
            Ok(()) | Err(Halt::Stopped) => Ok(()),
        }
    }
}

/// One system thread's part in a launch.
struct Worker<'a> {
    grid: &'a Grid<'a>,
    recorder: Option<&'a Recorder>,
    clock: Clock<'a>,
    stacks: Stacks,
    /// The blocks that it has claimed and not started, as positions in the order of execution.
    claim: Range<u64>,
    started: u64,
}

impl<'a> Worker<'a> {
    /// # Safety
    /// The arguments must match the kernel's parameters, and nothing else may be using the statics.
    unsafe fn run(&mut self, resident: &mut Vec<Cluster<'a>>) -> Result<(), Halt> {
        let mut stall_timeout = STALL_TIMEOUT;
        while let Some(position) = self.next_position() {
            resident[0].reset(position, self.recorder);
            loop {
                let count = resident.len();
                let stalled_for = self.clock.stalled_for();
                // SAFETY: the caller guarantees that the arguments match the kernel and that
                // nothing else uses the statics.
                let spinning = unsafe { self.round(resident) }?;
                if resident[0].has_ended() {
                    // A block has ended after this long, so such a delay is no sign of waiting.
                    stall_timeout = stall_timeout.max(2 * stalled_for);
                    break;
                }
                if resident.len() < count {
                    stall_timeout = stall_timeout.max(2 * stalled_for);
                } else if 2 * spinning >= count {
                    self.start_more(resident, 1 + count as u64 / 4);
                } else if self.clock.stalled_for() >= stall_timeout {
                    stall_timeout *= 2;
                    // The blocks may only be slow, so leave the other workers their share of the
                    // grid.
                    let workers = self.grid.workers.load(Relaxed);
                    let share = self.grid.size.volume().div_ceil(workers);
                    let claimed = self.claim.end - self.claim.start;
                    let most = share.saturating_sub(self.started).max(claimed).max(1);
                    self.start_more(resident, most.min(7 * count as u64));
                }
            }
        }
        Ok(())
    }

    /// Gives each resident block a turn, and returns how many were spinning. Blocks that end are
    /// removed, except for the last one, whose memory is reused.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters, and nothing else may be using the statics.
    unsafe fn round(&mut self, resident: &mut Vec<Cluster<'a>>) -> Result<usize, Halt> {
        let mut spinning = 0;
        let mut oldest_computes = false;
        for index in 0..resident.len() {
            // SAFETY: the caller guarantees that the arguments match the kernel and that nothing
            // else uses the statics.
            let progress = unsafe { self.turn(&mut resident[index]) }?;
            spinning += usize::from(progress == Progress::Spinning);
            if index == 0 {
                oldest_computes = progress == Progress::Computing;
            } else if oldest_computes {
                // The oldest block gets extra turns. If it is only slow, it then ends before more
                // and more blocks are started beside it.
                // SAFETY: the arguments are the same, and the previous turn has finished with the
                // statics.
                oldest_computes = unsafe { self.turn(&mut resident[0]) }? == Progress::Computing;
            }
        }
        if resident.len() > 1 {
            let count = resident.len();
            let ended = resident.extract_if(.., |block| block.has_ended()).last();
            if resident.is_empty() {
                resident.extend(ended);
            }
            self.grid.extra_blocks.fetch_sub((count - resident.len()) as u64, Relaxed);
        }
        Ok(spinning)
    }

    /// # Safety
    /// The arguments must match the kernel's parameters, and nothing else may be using the statics.
    unsafe fn turn(&mut self, block: &mut Cluster<'a>) -> Result<Progress, Halt> {
        // SAFETY: the caller guarantees that the arguments match the kernel and that nothing else
        // uses the statics.
        let progress = unsafe { block.turn(&mut self.stacks, &mut self.clock) }?;
        if progress == Progress::Ended {
            self.clock.note_end_of_block();
        }
        Ok(progress)
    }

    fn start_more(&mut self, resident: &mut Vec<Cluster<'a>>, count: u64) {
        let Grid { launch, options, extra_blocks, .. } = self.grid;
        let most = RESIDENT_BLOCKS.min(RESIDENT_THREADS / launch.block.volume().max(1));
        let most = most / u64::from(options.blocks_per_cluster());
        for _ in 0..count {
            if extra_blocks.load(Relaxed) >= most {
                return;
            }
            let Some(position) = self.next_position() else { return };
            extra_blocks.fetch_add(1, Relaxed);
            resident.push_mut(Cluster::new(launch, options)).reset(position, self.recorder);
        }
    }

    /// Blocks are claimed in order, so a block that waits for an earlier one cannot deadlock.
    fn next_position(&mut self) -> Option<Dim3> {
        let Grid { size, stride: (first, step), blocks_per_claim, claimed, stopped, .. } =
            self.grid;
        let count = size.volume();
        if stopped.load(Relaxed) {
            return None;
        }
        if self.claim.is_empty() {
            let start = claimed.fetch_add(*blocks_per_claim, Relaxed).min(count);
            self.claim = start..count.min(start + blocks_per_claim);
        }
        let turn = self.claim.next()?;
        self.started += 1;
        let rank = (u128::from(*first) + u128::from(turn) * u128::from(*step)) % u128::from(count);
        Some(size.position_of(rank as u64))
    }
}
