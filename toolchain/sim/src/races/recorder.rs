//! Takes the events that a kernel's threads report, and keeps the first race among them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::ptr;

use ferrokern_abi::Dim3;
use ferrokern_abi::trace::{Action, Event, Reply};
use rustc_hash::FxHashMap;

use super::background::Channel;
use super::clock::VectorClock;
use super::shadow::{Access, AccessKind, Shadow};
use super::stacks::CallStacks;
use super::timeline::{Published, Timeline};
use super::{Memory, Race, RacingAccess};
use crate::{Library, fiber};

/// A thread is spinning once it has seen the same value in the same atomic this many times in a row.
const SPINS: u32 = 32;

thread_local! {
    /// The block and the rank of the simulated thread that is running, if its launch is recorded.
    static RUNNING: Cell<Option<(*mut BlockRecorder<'static>, usize)>> = const { Cell::new(None) };
}

/// What is known about the memory of a launch, or about the shared memory of a block.
#[derive(Default)]
pub(super) struct Space {
    pub shadow: Shadow,
    published: Published,
}

/// The record of one launch.
pub struct Recorder {
    library: &'static Library,
    block_dim: Dim3,
    /// The library's thread-local variables. All simulated threads use them in turn, as registers.
    thread_locals: OnceCell<Range<usize>>,
    global: RefCell<Space>,
    stacks: RefCell<CallStacks>,
    /// The position of each block that has started.
    blocks: RefCell<Vec<Dim3>>,
    race: OnceCell<Race>,
}

impl Recorder {
    pub fn new(library: &'static Library, block_dim: Dim3) -> Self {
        Self {
            library,
            block_dim,
            thread_locals: OnceCell::new(),
            global: RefCell::default(),
            stacks: RefCell::default(),
            blocks: RefCell::default(),
            race: OnceCell::new(),
        }
    }

    /// Starts to record the block at `position`, which has this dynamic shared memory, and this
    /// scratch memory for reductions.
    pub fn start_block(
        &self,
        position: Dim3,
        dynamic: Range<usize>,
        scratch: Range<usize>,
    ) -> BlockRecorder<'_> {
        let mut blocks = self.blocks.borrow_mut();
        let threads = self.block_dim.volume() as usize;
        let timeline = Timeline::new(blocks.len() as u32, threads);
        blocks.push(position);
        let statics = self.library.statics();
        BlockRecorder {
            launch: self,
            timeline,
            dynamic,
            scratch,
            statics: statics.data.addr()..statics.data.addr() + statics.size,
            shared: Space::default(),
            last_reads: vec![None; threads],
            spinning: Default::default(),
            instruction_stacks: vec![0; threads],
            channels: FxHashMap::default(),
            fenced: VectorClock::default(),
        }
    }

    /// The first race that was found.
    pub fn race(&self) -> Option<&Race> {
        self.race.get()
    }

    fn describe(&self, access: Access) -> RacingAccess {
        let stacks = self.stacks.borrow();
        let stack = stacks.get(access.stack).iter().filter_map(|&it| self.library.in_file(it));
        RacingAccess {
            block: self.blocks.borrow()[access.thread.block as usize],
            thread: self.block_dim.position_of(access.thread.rank.into()),
            kind: access.kind,
            is_in_background: access.thread.channel != 0,
            stack: stack.collect(),
        }
    }
}

/// The record of one block. Its shared memory has a shadow of its own, because the next block gets
/// the same addresses.
pub struct BlockRecorder<'a> {
    launch: &'a Recorder,
    pub(super) timeline: Timeline,
    dynamic: Range<usize>,
    scratch: Range<usize>,
    statics: Range<usize>,
    shared: Space,
    /// Each thread's last event, if that is a plain read, with its call stack. It is recorded when
    /// the thread goes on, unless it only fetched the first guess for a compare-and-swap. LLVM
    /// builds `fetch_min` and `fetch_max` that way.
    last_reads: Vec<Option<(Range<usize>, u32)>>,
    /// The address and value of the atomic that the running thread has used last, and how many
    /// times in a row it has seen that value.
    spinning: ((usize, u64), u32),
    /// The call stack of the last instruction that each thread has handed to the simulator.
    pub(super) instruction_stacks: Vec<u32>,
    /// The number of each channel that the block has used.
    pub(super) channels: FxHashMap<Channel, u16>,
    /// The accesses that a proxy fence has followed.
    pub(super) fenced: VectorClock,
}

/// The [`Tracer`](ferrokern_abi::trace::Tracer) of every library.
///
/// # Safety
/// If the event is an atomic operation, its bytes must be readable.
pub unsafe extern "C" fn on_event(event: &Event) -> Reply {
    let (Some((block, rank)), Some(stack)) = (RUNNING.get(), fiber::current_stack()) else {
        return Reply::default();
    };
    let stack = stack.usable();
    // SAFETY: `run` has lent the recorder to the running thread, whose stack this is. The caller
    // guarantees an atomic's bytes.
    let is_spinning = !stack.contains(&event.address)
        && unsafe {
            (*block).record(rank, event, stack.clone());
            (*block).is_spinning(event)
        };
    Reply { stack_end: stack.end, is_spinning }
}

impl BlockRecorder<'_> {
    /// Records what happens during `resume` as the events of the thread `rank`.
    pub fn run<T>(&mut self, rank: usize, resume: impl FnOnce() -> T) -> T {
        self.spinning = Default::default();
        RUNNING.set(Some((ptr::from_mut(self).cast(), rank)));
        let outcome = resume();
        RUNNING.set(None);
        outcome
    }

    /// The block passes a barrier.
    pub fn pass_barrier(&mut self) {
        self.timeline.pass_barrier();
    }

    /// The lanes in `mask`, of the warp that starts with the thread `first`, wait for each other.
    pub fn sync_warp(&mut self, first: usize, mask: u32) {
        self.timeline.sync_warp(first, mask);
    }

    /// Records the thread's last read. This must be called when it exits or waits for other threads.
    pub fn flush(&mut self, rank: usize) {
        if let Some((bytes, stack)) = self.last_reads[rank].take() {
            self.access(rank, AccessKind::Read, bytes, stack);
        }
    }

    /// # Safety
    /// `stack` must be the running thread's.
    unsafe fn record(&mut self, rank: usize, event: &Event, stack: Range<usize>) {
        let &Event { action, address, size, acquires, releases, frame } = event;
        let launch = self.launch;
        // They exist only once the library has used one on this system thread, as it has by now.
        let thread_locals = launch.thread_locals.get_or_init(|| launch.library.thread_locals());
        if launch.race().is_some() || thread_locals.contains(&address) {
            return;
        }
        let bytes = address..address.saturating_add(size);
        if matches!(action, Action::Exchanged | Action::NotExchanged) {
            self.last_reads[rank].take_if(|(read, _)| *read == bytes);
        }
        self.flush(rank);
        let code = &launch.library.code;
        // SAFETY: the caller guarantees that this is the running thread's stack.
        let capture = || unsafe { launch.stacks.borrow_mut().capture(frame, stack, code) };
        let kind = match action {
            Action::Instruction => return self.instruction_stacks[rank] = capture(),
            Action::BlockFence | Action::DeviceFence => {
                if acquires {
                    self.timeline.acquire_fence(rank, action == Action::DeviceFence);
                }
                if releases {
                    self.timeline.release_fence(rank, action == Action::DeviceFence);
                }
                return;
            }
            _ if bytes.is_empty() => return,
            Action::Free => return launch.global.borrow_mut().shadow.forget(bytes),
            Action::Read => AccessKind::Read,
            Action::Write => AccessKind::Write,
            Action::Load | Action::NotExchanged => AccessKind::AtomicRead,
            Action::Store => AccessKind::AtomicWrite,
            Action::Update | Action::Exchanged => AccessKind::AtomicUpdate,
        };
        let stack = capture();
        if kind == AccessKind::Read {
            self.last_reads[rank] = Some((bytes, stack));
            return;
        }
        if matches!(kind, AccessKind::AtomicRead | AccessKind::AtomicUpdate) {
            self.in_space(address, |timeline, space| {
                let was_released = timeline.observe(rank, address, acquires, &space.published);
                // A counter's relaxed updates come after the fences that release, so those do not
                // order them. But this update has read them all, so the block that counts last may
                // reset the counter with a plain store, as CUDA code does.
                if was_released && kind == AccessKind::AtomicUpdate {
                    space.shadow.forget_updates(bytes.clone());
                }
            });
        }
        self.access(rank, kind, bytes, stack);
        if matches!(kind, AccessKind::AtomicWrite | AccessKind::AtomicUpdate) {
            let keeps = kind == AccessKind::AtomicUpdate;
            self.in_space(address, |timeline, space| {
                timeline.publish(rank, address, releases, keeps, &mut space.published);
            });
        }
    }

    fn access(&mut self, rank: usize, kind: AccessKind, bytes: Range<usize>, stack: u32) {
        let new =
            Access { thread: self.timeline.thread(rank), time: self.timeline.now(), stack, kind };
        let found = self.in_space(bytes.start, |timeline, space| {
            space.shadow.record(new, bytes, |old| timeline.is_ordered(old.thread, old.time, rank))
        });
        if let Some((old, address)) = found {
            self.report([old, new], address, false);
        }
    }

    pub(super) fn report(&self, accesses: [Access; 2], address: usize, lacks_only_fence: bool) {
        self.launch.race.get_or_init(|| Race {
            memory: self.memory_at(address),
            accesses: accesses.map(|access| self.launch.describe(access)),
            lacks_only_fence,
        });
    }

    pub(super) fn is_shared(&self, address: usize) -> bool {
        [&self.dynamic, &self.statics, &self.scratch].iter().any(|it| it.contains(&address))
    }

    pub(super) fn in_space<T>(
        &mut self,
        address: usize,
        action: impl FnOnce(&mut Timeline, &mut Space) -> T,
    ) -> T {
        match self.is_shared(address) {
            true => action(&mut self.timeline, &mut self.shared),
            false => action(&mut self.timeline, &mut self.launch.global.borrow_mut()),
        }
    }

    fn memory_at(&self, address: usize) -> Memory {
        match self.launch.library.in_file(address) {
            Some(in_file) if self.statics.contains(&address) => Memory::SharedStatic(in_file),
            Some(in_file) => Memory::Static(in_file),
            None if self.dynamic.contains(&address) => {
                Memory::DynamicShared(address - self.dynamic.start)
            }
            None => Memory::Other(address),
        }
    }

    /// Whether the running thread should let others run. A timer would seldom notice that it spins,
    /// because it spends most of its time in the recorder, where it cannot be preempted.
    ///
    /// # Safety
    /// If the event is an atomic operation, its bytes must be readable.
    unsafe fn is_spinning(&mut self, event: &Event) -> bool {
        use Action::{Exchanged, Load, NotExchanged, Update};
        if !matches!(event.action, Load | Update | Exchanged | NotExchanged) {
            return false;
        }
        let mut value = [0; 8];
        let atomic = ptr::with_exposed_provenance(event.address);
        // SAFETY: the caller guarantees the atomic's bytes, and at most eight are copied.
        unsafe { value.as_mut_ptr().copy_from(atomic, event.size.min(8)) };
        let seen = (event.address, u64::from_ne_bytes(value));
        let (last, times) = self.spinning;
        self.spinning = (seen, if seen == last { times + 1 } else { 1 });
        self.spinning.1 >= SPINS
    }
}
