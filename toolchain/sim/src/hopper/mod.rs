//! Runs Hopper's instructions for the threads of one block.
//!
//! A thread pauses at each such instruction, and is *held* until it may go on. Work in the background,
//! which is a copy or a product, ends as late as it can: when a thread waits for it, and no thread of
//! the cluster can run. Until then its results are poison, so a missing wait shows in every run.

mod mbarrier;
mod memory;
mod named_barrier;
mod operand;
mod stuck;
mod tma;
mod wgmma;

use std::collections::BTreeMap;
use std::ops::Range;

use ferrokern_abi::Dim3;
use ferrokern_abi::hopper::{Instruction, Request, SharedMemory};
use ferrokern_abi::sim::Site;

use crate::clock::Halt;
use crate::races::{Actor, Trace};
use crate::runtime::locate;
use crate::{AccessKind, Error, Fault};
pub use stuck::deadlock;

const WARP: usize = 32;
const WARPGROUP: usize = 128;

type Result<T = ()> = std::result::Result<T, Halt>;

/// A paused thread's request. The pointers stay valid while it is paused.
#[derive(Clone, Copy)]
pub struct Call {
    pub request: *mut Request,
    /// Its accumulators, if the instruction has any.
    pub sums: *mut u32,
}

/// Who has issued an instruction, and where.
#[derive(Clone, Copy)]
struct Origin {
    block: Dim3,
    thread: Dim3,
    rank: usize,
    site: Site,
}

impl Origin {
    /// `what` continues a sentence whose subject is the thread.
    fn fail(&self, what: impl Into<String>) -> Halt {
        let fault = Fault::Instruction(self.location(), what.into());
        Halt::Failed(Box::new(Error { block: self.block, thread: self.thread, fault }))
    }

    fn location(&self) -> crate::Location {
        // SAFETY: an instruction's file name is a static string in the kernel.
        unsafe { locate(&self.site) }
    }
}

#[derive(Clone, Copy)]
struct Held {
    call: Call,
    instruction: Instruction,
    origin: Origin,
}

/// What an instruction does to another block of the cluster. That block gets it at the start of its
/// next turn, because its shared statics are in place only then.
pub struct Message {
    /// The rank of that block.
    pub to: usize,
    origin: Origin,
    barrier: u32,
    actor: Actor,
    /// A multicast has one. Any other message is an arrival.
    load: Option<mbarrier::Write>,
}

impl Message {
    /// The error for a message whose block has ended.
    pub fn undeliverable(&self) -> Halt {
        let what = if self.load.is_some() { "copies to" } else { "arrives at an mbarrier of" };
        self.origin.fail(format!("{what} block {} of its cluster, which has ended", self.to))
    }
}

/// The state of a block's mbarriers, named barriers, TMA and tensor cores.
pub struct Unit {
    position: Dim3,
    block_dim: Dim3,
    cluster_blocks: u32,
    memory: memory::Memory,
    held: Vec<Option<Held>>,
    /// How many threads of each warp, and of each warpgroup, are at an instruction for all of it.
    gathered: [Vec<usize>; 2],
    barriers: BTreeMap<u32, mbarrier::Barrier>,
    named_barriers: [named_barrier::Barrier; 16],
    stores: Vec<tma::Store>,
    warpgroups: Vec<wgmma::Warpgroup>,
    /// The threads that are no longer held. The scheduler takes them from here.
    pub released: Vec<usize>,
    pub outbox: Vec<Message>,
    /// It is set by every instruction that could end another thread's wait.
    pub has_signalled: bool,
}

impl Unit {
    /// # Safety
    /// `memory` must be valid whenever a method is called, and no thread may be running then.
    pub unsafe fn new(
        position: Dim3,
        block_dim: Dim3,
        cluster_blocks: u32,
        memory: SharedMemory,
    ) -> Self {
        let threads = block_dim.volume() as usize;
        let warpgroups = (0..threads.div_ceil(WARPGROUP)).map(|_| wgmma::Warpgroup::new(threads));
        Self {
            position,
            block_dim,
            cluster_blocks,
            // SAFETY: the caller guarantees the memory.
            memory: unsafe { memory::Memory::new(memory) },
            held: vec![None; threads],
            gathered: [WARP, WARPGROUP].map(|size| vec![0; threads.div_ceil(size)]),
            barriers: BTreeMap::new(),
            named_barriers: Default::default(),
            stores: Vec::new(),
            warpgroups: warpgroups.collect(),
            released: Vec::new(),
            outbox: Vec::new(),
            has_signalled: false,
        }
    }

    /// Runs the instruction at which the thread `rank` has just paused, or holds the thread.
    ///
    /// # Safety
    /// The call's pointers, and those in its instruction, must be valid as `Runtime::hopper` requires.
    pub unsafe fn execute(&mut self, rank: usize, call: Call, trace: &mut Trace<'_, '_>) -> Result {
        use Instruction::*;
        // SAFETY: the caller guarantees the request.
        let Request { instruction, site, .. } = unsafe { *call.request };
        let thread = self.block_dim.position_of(rank as u64);
        let origin = Origin { block: self.position, thread, rank, site };
        self.held[rank] = Some(Held { call, instruction, origin });
        self.has_signalled |= !matches!(instruction, Wait { .. } | Fence);
        match instruction {
            Init { barrier, arrivals } => self.init(origin, barrier, arrivals, trace)?,
            Arrive { barrier, bytes } => {
                self.arrive(origin, barrier, bytes, &trace.thread(rank), trace)?;
            }
            ArriveInBlock { barrier, block } => {
                let (to, actor) = (block as usize, trace.thread(rank));
                self.send(Message { to, origin, barrier, actor, load: None }, trace)?;
            }
            ArriveAfterCopies { barrier, copies, count } => {
                // SAFETY: the caller guarantees so many copies.
                let copies = unsafe { std::slice::from_raw_parts(copies, count) };
                self.arrive_after_copies(origin, barrier, copies, trace)?;
            }
            WaitForCopies => self.land_own_copies(rank, trace)?,
            Fence => trace.fence_proxies(rank),
            Load { copy, barrier } => {
                // SAFETY: the caller guarantees the tensor map.
                unsafe { self.load(origin, copy, barrier, 1 << self.rank_in_cluster(), trace) }?;
            }
            Multicast { copy, barrier, blocks } => {
                // SAFETY: the caller guarantees the tensor map.
                unsafe { self.load(origin, copy, barrier, blocks.into(), trace) }?;
            }
            // SAFETY: the caller guarantees the tensor map.
            Store { copy } => unsafe { self.store(origin, copy, AccessKind::Write, trace) }?,
            // SAFETY: the caller guarantees the tensor map.
            Add { copy } => unsafe { self.store(origin, copy, AccessKind::AtomicUpdate, trace) }?,
            Settle { count } => {
                // SAFETY: the caller guarantees so many accumulators, and their thread is paused.
                let sums = unsafe { std::slice::from_raw_parts_mut(call.sums, count) };
                self.warpgroups[rank / WARPGROUP].settle(rank % WARPGROUP, sums);
            }
            Wait { barrier, parity, .. } => return self.wait(origin, barrier, parity, trace),
            WaitForReads { pending } if self.stores_of(rank) > pending as usize => return Ok(()),
            WaitForReads { .. } => {}
            ClusterSync => return Ok(()),
            NamedBarrier { id, threads, waits } => {
                let Some(warp) = self.gather(rank, WARP)? else { return Ok(()) };
                return self.meet(origin, warp, id, threads, waits, trace);
            }
            SetRegisters { .. } | Begin | Multiply(_) | Commit | WaitForProducts { .. } => {
                let Some(ranks) = self.gather(rank, WARPGROUP)? else { return Ok(()) };
                return self.execute_in_warpgroup(ranks, trace);
            }
        }
        self.release(rank);
        Ok(())
    }

    /// Counts the thread `rank` in at an instruction that all `size` threads of its warp or warpgroup
    /// run together. The last of them gets their ranks.
    fn gather(&mut self, rank: usize, size: usize) -> Result<Option<Range<usize>>> {
        let first = rank / size * size;
        // A block's last warp may be short, but a warpgroup must be whole.
        let ranks =
            first..if size == WARP { self.held.len().min(first + size) } else { first + size };
        let count = &mut self.gathered[usize::from(size == WARPGROUP)][rank / size];
        *count = (*count + 1) % ranks.len();
        if *count > 0 {
            return Ok(None);
        }
        let key = |Held { instruction, origin, .. }| {
            (wgmma::without_registers(instruction), origin.site.line, origin.site.column)
        };
        let leader = self.held_at(first);
        match ranks.clone().map(|rank| self.held_at(rank)).find(|&it| key(it) != key(leader)) {
            None => Ok(Some(ranks)),
            Some(other) => Err(other.origin.fail(format!(
                "must run the same instruction with the same operands as thread {} of its {}, which is at {}",
                leader.origin.thread,
                if size == WARP { "warp" } else { "warpgroup" },
                leader.origin.location()
            ))),
        }
    }

    fn held_at(&self, rank: usize) -> Held {
        self.held[rank].expect("the thread is held")
    }

    fn release(&mut self, rank: usize) {
        self.held[rank] = None;
        self.released.push(rank);
    }

    /// The ranks of the threads that are held at an instruction for which `is_wanted` holds.
    fn held_by(&self, is_wanted: impl Fn(Instruction) -> bool) -> Vec<usize> {
        let wanted = self.held.iter().flatten().filter(|held| is_wanted(held.instruction));
        wanted.map(|held| held.origin.rank).collect()
    }

    fn rank_in_cluster(&self) -> usize {
        (self.position.x % self.cluster_blocks) as usize
    }

    fn send(&mut self, message: Message, trace: &mut Trace<'_, '_>) -> Result {
        let (to, blocks) = (message.to, self.cluster_blocks);
        if to >= blocks as usize {
            let what = format!("names block {to} of its cluster, whose size is {blocks}");
            return Err(message.origin.fail(what));
        }
        if to == self.rank_in_cluster() {
            return self.receive(message, trace);
        }
        self.outbox.push(message);
        Ok(())
    }

    pub fn receive(&mut self, message: Message, trace: &mut Trace<'_, '_>) -> Result {
        let Message { origin, barrier, actor, load, .. } = message;
        match load {
            Some(write) => self.start_load(barrier, write, &actor, trace),
            None => self.arrive(origin, barrier, 0, &actor, trace),
        }
    }

    pub fn holds_a_thread(&self) -> bool {
        self.held.iter().any(Option::is_some)
    }

    /// Whether [`finish_awaited_work`](Self::finish_awaited_work) would release a thread.
    pub fn has_awaited_work(&self) -> bool {
        let is_store = |held: &Held| matches!(held.instruction, Instruction::WaitForReads { .. });
        self.barriers.values().any(mbarrier::Barrier::has_awaited_writes)
            || self.warpgroups.iter().any(wgmma::Warpgroup::is_waiting)
            || self.held.iter().flatten().any(is_store)
    }

    /// Ends the copies and products for which threads are waiting.
    pub fn finish_awaited_work(&mut self, trace: &mut Trace<'_, '_>) -> Result {
        // Loads land last, since one could put back the very bytes that it has poisoned.
        self.finish_products(trace)?;
        self.finish_stores(trace)?;
        self.finish_loads(trace)
    }

    /// Releases the threads that wait at the cluster's barrier.
    pub fn pass_cluster_barrier(&mut self) {
        self.at_cluster_barrier().into_iter().for_each(|rank| self.release(rank));
    }

    pub fn at_cluster_barrier(&self) -> Vec<usize> {
        self.held_by(|instruction| instruction == Instruction::ClusterSync)
    }

    /// Checks that nothing uses the block's shared memory any more, when its last thread has ended.
    pub fn end(&self) -> Result {
        let loads = self.barriers.values().flat_map(mbarrier::Barrier::origins_of_writes);
        match loads.chain(self.stores.iter().map(tma::Store::origin)).next() {
            Some(origin) => Err(origin.fail(format!(
                "has started a copy that no thread has waited for when block {} ends",
                self.position
            ))),
            None => Ok(()),
        }
    }
}
