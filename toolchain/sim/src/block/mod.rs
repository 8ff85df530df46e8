//! Schedules the threads of one block.

mod barriers;

use std::mem::MaybeUninit;

use ferrokern_abi::Dim3;
use ferrokern_abi::hopper::SharedMemory;
use ferrokern_abi::sim::{BlockScratch, Statics, Thread};

use crate::clock::{Clock, Halt, Verdict};
use crate::fiber::{Fiber, Pause};
use crate::hopper::{Message, Unit};
use crate::races::{BlockRecorder, Recorder, Trace};
use crate::runtime::{locate, text};
use crate::stack::Stacks;
use crate::{Error, Fault, Launch, NEWEST_ARCH, Options};

const WARP: usize = 32;

/// Read as a float this is a NaN, so a use of unwritten shared memory shows in the results.
pub const POISON: u8 = 0xff;

#[repr(align(1024))]
#[derive(Clone, Copy)]
struct SharedPage(#[expect(dead_code, reason = "read through pointers")] [u8; 1024]);

/// The state of a block at the end of its turn. That of a cluster is the greatest of its blocks'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Ended,
    /// All of its threads wait, and some do so at one of Hopper's instructions.
    Held,
    Computing,
    /// One of its threads was seen spinning, that is, waiting for a change in memory.
    Spinning,
}

pub struct Block<'a> {
    launch: &'a Launch<'a>,
    options: &'a Options,
    position: Dim3,
    shared: Vec<SharedPage>,
    scratch: Box<MaybeUninit<BlockScratch>>,
    /// A copy of the block's shared statics, kept between its turns. All blocks use the same
    /// address for them while they run.
    statics: Vec<MaybeUninit<u8>>,
    has_started: bool,
    /// The threads that have started and not ended, by linear index, with the reason that each is
    /// paused. It stays empty until a thread has to wait.
    waiting: Vec<Option<(Fiber, Pause)>>,
    /// The number of threads in `waiting`.
    live: usize,
    /// How many of the threads in `waiting` can go on at any time.
    runnable: usize,
    saw_spinning: bool,
    /// It is there if the launch is searched for races.
    recorder: Option<Box<BlockRecorder<'a>>>,
    /// It is there once the block has used one of Hopper's instructions.
    pub unit: Option<Box<Unit>>,
    /// What other blocks of the cluster have done to this one since its last turn.
    pub inbox: Vec<Message>,
    /// Whether its next turn starts by ending the copies and products that its threads wait for.
    pub must_finish_work: bool,
}

impl<'a> Block<'a> {
    pub fn new(launch: &'a Launch<'a>, options: &'a Options) -> Self {
        let pages = launch.shared_bytes.div_ceil(size_of::<SharedPage>() as u32);
        Self {
            launch,
            options,
            position: Dim3::default(),
            shared: vec![SharedPage([POISON; _]); pages as usize],
            scratch: Box::new_uninit(),
            statics: Vec::new(),
            has_started: false,
            waiting: Vec::new(),
            live: 0,
            runnable: 0,
            saw_spinning: false,
            recorder: None,
            unit: None,
            inbox: Vec::new(),
            must_finish_work: false,
        }
    }

    /// Reuses this for the block at `position`, which has not started yet.
    pub fn reset(&mut self, position: Dim3, recorder: Option<&'a Recorder>) {
        self.position = position;
        self.has_started = false;
        self.unit = None;
        self.shared.fill(SharedPage([POISON; _]));
        self.recorder = recorder.map(|recorder| {
            let (shared, scratch) = (self.shared.as_ptr().addr(), self.scratch.as_ptr().addr());
            let dynamic = shared..shared + size_of_val(&self.shared[..]);
            let scratch = scratch..scratch + size_of::<BlockScratch>();
            Box::new(recorder.start_block(position, dynamic, scratch))
        });
    }

    pub fn has_ended(&self) -> bool {
        self.has_started && self.live == 0
    }

    pub fn live_threads(&self) -> usize {
        self.live
    }

    pub fn trace(&mut self) -> Trace<'_, 'a> {
        Trace(self.recorder.as_deref_mut())
    }

    /// Calls `action` on the unit for Hopper's instructions, and lets the threads that it has
    /// released go on. It must be the block's turn.
    fn with_unit(
        &mut self,
        action: impl FnOnce(&mut Unit, &mut Trace<'_, '_>) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let unit = self.unit.get_or_insert_with(|| {
            let none = Statics { data: std::ptr::null_mut(), size: 0 };
            let (dynamic, statics) =
                (self.shared.as_mut_ptr().cast(), self.options.statics.unwrap_or(none));
            let memory = SharedMemory::new(dynamic, self.launch.shared_bytes, statics);
            let blocks = self.options.blocks_per_cluster();
            // SAFETY: the unit touches memory only through this function. That runs between threads and
            // in the block's turn, when the statics are its own.
            Box::new(unsafe { Unit::new(self.position, self.launch.block, blocks, memory) })
        });
        action(unit, &mut Trace(self.recorder.as_deref_mut()))?;
        for rank in unit.released.drain(..) {
            let (_, pause) = self.waiting[rank].as_mut().expect("a held thread has not ended");
            *pause = Pause::Released;
            self.runnable += 1;
        }
        Ok(())
    }

    /// Runs the block to its end, or until other blocks should have a turn.
    ///
    /// # Safety
    /// The launch's arguments must match its kernel's parameters, and nothing else may be using the
    /// shared statics.
    pub unsafe fn turn(
        &mut self,
        stacks: &mut Stacks,
        clock: &mut Clock<'_>,
    ) -> Result<Progress, Halt> {
        let statics = self.options.statics;
        let slices = clock.slices;
        self.saw_spinning = false;
        if let Some(statics) = statics {
            // SAFETY: the caller guarantees that nothing else uses the statics, and they are
            // `MaybeUninit`, so any bytes are valid. A block that has started saved all of them at
            // the end of its last turn.
            unsafe {
                match self.has_started {
                    true => statics.data.copy_from(self.statics.as_ptr().cast(), statics.size),
                    false => statics.data.write_bytes(POISON, statics.size),
                }
            }
        }
        if self.unit.is_some() || !self.inbox.is_empty() {
            let inbox = std::mem::take(&mut self.inbox);
            let must_finish_work = std::mem::take(&mut self.must_finish_work);
            self.with_unit(|unit, trace| {
                inbox.into_iter().try_for_each(|message| unit.receive(message, trace))?;
                if must_finish_work { unit.finish_awaited_work(trace) } else { Ok(()) }
            })?;
        }
        if !self.has_started {
            // SAFETY: the caller guarantees that the arguments suit the kernel.
            unsafe { self.start(stacks, clock) }?;
        }
        while self.live > 0 {
            let all_wait = self.run_warps(stacks, clock)?;
            let is_held = all_wait && self.unit.as_deref().is_some_and(Unit::holds_a_thread);
            if all_wait && !is_held {
                self.pass_barrier(stacks, clock)?;
            }
            if self.live > 0 && (is_held || self.saw_spinning || clock.slices != slices) {
                if let Some(statics) = statics {
                    self.statics.clear();
                    // SAFETY: the statics have this size, and the caller guarantees that nothing
                    // else uses them.
                    self.statics.extend_from_slice(unsafe {
                        std::slice::from_raw_parts(statics.data.cast(), statics.size)
                    });
                }
                return Ok(match (is_held, self.saw_spinning) {
                    (true, _) => Progress::Held,
                    (false, true) => Progress::Spinning,
                    (false, false) => Progress::Computing,
                });
            }
        }
        self.unit.as_deref().map_or(Ok(()), Unit::end).map(|()| Progress::Ended)
    }

    /// # Safety
    /// The launch's arguments must match its kernel's parameters.
    unsafe fn start(&mut self, stacks: &mut Stacks, clock: &mut Clock<'_>) -> Result<(), Halt> {
        self.has_started = true;
        let mut thread = Thread {
            thread_idx: Dim3::default(),
            block_idx: self.position,
            block_dim: self.launch.block,
            grid_dim: self.launch.grid,
            shared: self.shared.as_mut_ptr().cast(),
            shared_bytes: self.launch.shared_bytes,
            arch: self.options.arch.unwrap_or(NEWEST_ARCH).number(),
            scratch: self.scratch.as_mut_ptr(),
        };
        let threads = self.launch.block.volume() as usize;
        for rank in self.turns(threads) {
            thread.thread_idx = self.launch.block.position_of(rank as u64);
            // SAFETY: the caller guarantees that the arguments match the kernel. The fiber is
            // resumed at once, and the worker finishes or abandons every block before the arguments
            // go away.
            let fiber = unsafe { Fiber::new(self.launch, thread, stacks) };
            let mut fiber = fiber.map_err(|e| self.fail(rank, Fault::NoStack(e.to_string())))?;
            if let Some(pause) = run(&mut fiber, rank, stacks, &mut self.recorder) {
                self.waiting.resize_with(threads, || None);
                self.waiting[rank] = Some((fiber, pause));
                self.live += 1;
                if !matches!(pause, Pause::Barrier(_) | Pause::Warp(_)) {
                    self.handle_interruption(rank, stacks, clock)?;
                }
            }
        }
        clock.check()
    }

    fn turns(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        self.options.order.turns(count as u64).map(|turn| turn as usize)
    }

    /// Runs a waiting thread to its next pause. Returns true if that is not at a barrier or a warp
    /// exchange, and [`Self::handle_interruption`] must then handle it.
    #[inline]
    fn resume(&mut self, rank: usize, stacks: &mut Stacks) -> bool {
        let Some((fiber, pause)) = &mut self.waiting[rank] else { return false };
        let Some(next) = run(fiber, rank, stacks, &mut self.recorder) else {
            self.waiting[rank] = None;
            self.live -= 1;
            return false;
        };
        *pause = next;
        !matches!(next, Pause::Barrier(_) | Pause::Warp(_))
    }

    #[inline]
    fn release(
        &mut self,
        rank: usize,
        stacks: &mut Stacks,
        clock: &mut Clock<'_>,
    ) -> Result<(), Halt> {
        if self.resume(rank, stacks) {
            self.handle_interruption(rank, stacks, clock)
        } else {
            Ok(())
        }
    }

    /// Handles a thread that has just failed, been preempted, or come to one of Hopper's instructions.
    #[cold]
    fn handle_interruption(
        &mut self,
        rank: usize,
        stacks: &mut Stacks,
        clock: &mut Clock<'_>,
    ) -> Result<(), Halt> {
        let mut sample = None;
        loop {
            match self.pause_of(rank) {
                Some(Pause::Panic(site, message)) => {
                    // SAFETY: the thread has just paused, with both strings alive.
                    let fault = unsafe { Fault::Panic(locate(site), text(*message)) };
                    return Err(self.fail(rank, fault));
                }
                Some(Pause::StackOverflow) => return Err(self.fail(rank, Fault::StackOverflow)),
                Some(Pause::Preempted) => match clock.judge(&mut sample)? {
                    Verdict::Continue => _ = self.resume(rank, stacks),
                    verdict => {
                        self.saw_spinning |= verdict == Verdict::Spinning;
                        self.runnable += 1;
                        return Ok(());
                    }
                },
                Some(Pause::Spinning) => {
                    self.saw_spinning = true;
                    self.runnable += 1;
                    return clock.check();
                }
                Some(&Pause::Hopper(call)) => {
                    self.waiting[rank].as_mut().expect("it has paused").1 = Pause::Held;
                    // SAFETY: the device library has made this request, and no thread has run since.
                    self.with_unit(|unit, trace| unsafe { unit.execute(rank, call, trace) })?;
                    return clock.check();
                }
                Some(Pause::Barrier(_) | Pause::Warp(_) | Pause::Held | Pause::Released) | None => {
                    return Ok(());
                }
            }
        }
    }

    fn pause_of(&self, rank: usize) -> Option<&Pause> {
        self.waiting.get(rank)?.as_ref().map(|(_, pause)| pause)
    }

    /// Gives each warp a turn. Returns true if no thread can go further until a barrier is passed.
    fn run_warps(&mut self, stacks: &mut Stacks, clock: &mut Clock<'_>) -> Result<bool, Halt> {
        let mut all_wait = true;
        for first in self.turns(self.waiting.len().div_ceil(WARP)).map(|warp| warp * WARP) {
            if self.runnable > 0 {
                for rank in self.turns(WARP).map(|lane| first + lane) {
                    if let Some(Pause::Preempted | Pause::Spinning | Pause::Released) =
                        self.pause_of(rank)
                    {
                        self.runnable -= 1;
                        self.release(rank, stacks, clock)?;
                    }
                }
            }
            // A warp runs as far as it can before the next gets a turn, which a GPU may also allow.
            // But it may be polling for what the next warp will write, so it stops when a time
            // slice ends.
            let slices = clock.slices;
            while self.exchange_in_warp(first, stacks, clock)? {
                clock.check()?;
                if clock.slices != slices {
                    all_wait = false;
                    break;
                }
            }
        }
        Ok(all_wait && self.runnable == 0)
    }

    fn fail(&self, rank: usize, fault: Fault) -> Halt {
        let thread = self.launch.block.position_of(rank as u64);
        Halt::Failed(Box::new(Error { block: self.position, thread, fault }))
    }

    /// Ends the remaining threads, after the launch has failed or was stopped.
    pub fn abandon(&mut self, stacks: &mut Stacks) {
        for (fiber, _) in self.waiting.drain(..).flatten() {
            match self.options.library {
                // SAFETY: a library's kernels are written for a GPU, where a thread that panics
                // also ends without destructors, and where no other thread can point into its
                // stack.
                Some(_) => unsafe { fiber.discard(stacks) },
                None => fiber.unwind(stacks),
            }
        }
    }
}

/// Runs the thread `rank` to its next pause, or to its end.
#[inline]
fn run(
    fiber: &mut Fiber,
    rank: usize,
    stacks: &mut Stacks,
    recorder: &mut Option<Box<BlockRecorder<'_>>>,
) -> Option<Pause> {
    let Some(recorder) = recorder else { return fiber.resume(true, stacks) };
    let pause = recorder.run(rank, || fiber.resume(true, stacks));
    // A timer can interrupt a thread between a read and the compare-and-swap that it belongs to.
    if !matches!(pause, Some(Pause::Preempted)) {
        recorder.flush(rank);
    }
    pause
}
