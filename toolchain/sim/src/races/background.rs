//! Records what the simulator does on behalf of threads: mbarriers, and work in the background.
//!
//! A copy or a product runs beside the thread that has started it, so a barrier which that thread
//! passes says nothing about it. Its accesses therefore belong to a [`Channel`], which has a key of
//! its own in the vector clocks. Only a wait for the work acquires that key.

use std::ops::Range;

use super::clock::VectorClock;
use super::recorder::BlockRecorder;
use super::shadow::{Access, AccessKind};
use super::timeline::ThreadId;

/// Work in the background that ends in the order in which a block starts it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Channel {
    /// The TMA loads that one barrier of one block of the cluster counts.
    Loads { block: usize, barrier: u32 },
    /// The `cp.async` copies that this thread leaves to barriers.
    SmallCopies(usize),
    /// This thread's TMA stores, as they read shared memory.
    StoreReads(usize),
    /// All TMA stores, as they write global memory. No wait covers that.
    StoreWrites,
    /// The products of the warpgroup that starts with this thread.
    Products(usize),
}

/// A thread at one moment, or one piece of work in the background. It is empty if the launch is not
/// recorded.
#[derive(Default)]
pub struct Actor {
    /// The thread, the time and the call stack of its accesses.
    identity: Option<(ThreadId, u32, u32)>,
    /// An access is ordered before it if each of these says so.
    before: Vec<VectorClock>,
    released: VectorClock,
    /// Whether it is in the async proxy. A thread's earlier reads and writes of shared memory are then
    /// ordered before it only by a proxy fence.
    needs_fence: bool,
}

impl Actor {
    /// What becomes ordered before a thread that waits for it.
    pub fn released(&self) -> &VectorClock {
        &self.released
    }
}

/// A block's recorder, if it has one. Without one, no method does anything.
pub struct Trace<'a, 'launch>(pub Option<&'a mut BlockRecorder<'launch>>);

impl Trace<'_, '_> {
    /// The thread `rank`, at the instruction where it has paused.
    pub fn thread(&mut self, rank: usize) -> Actor {
        let Some(recorder) = &mut self.0 else { return Actor::default() };
        let (stack, timeline) = (recorder.instruction_stacks[rank], &mut recorder.timeline);
        let identity = Some((timeline.thread(rank), timeline.now(), stack));
        let history = timeline.history(rank);
        Actor { identity, before: vec![history.clone()], released: history, needs_fence: false }
    }

    /// Work that the threads `ranks` start together.
    pub fn background(&mut self, ranks: &[usize], channel: Channel) -> Actor {
        let Some(recorder) = &mut self.0 else { return Actor::default() };
        let count = recorder.channels.len() as u16;
        let number = *recorder.channels.entry(channel).or_insert(count + 1);
        let (stack, timeline) = (recorder.instruction_stacks[ranks[0]], &mut recorder.timeline);
        let (thread, time) =
            (ThreadId { channel: number, ..timeline.thread(ranks[0]) }, timeline.now());
        Actor {
            identity: Some((thread, time, stack)),
            before: ranks.iter().map(|&rank| timeline.history(rank)).collect(),
            released: thread.up_to(time),
            needs_fence: !matches!(channel, Channel::SmallCopies(_)),
        }
    }

    #[inline]
    pub fn access(&mut self, actor: &Actor, kind: AccessKind, bytes: Range<usize>) {
        let (Some(recorder), Some((thread, time, stack))) = (&mut self.0, actor.identity) else {
            return;
        };
        let is_before = |old: &Access| actor.before.iter().all(|it| old.thread.is_in(it, old.time));
        let fenced =
            (actor.needs_fence && recorder.is_shared(bytes.start)).then(|| recorder.fenced.clone());
        let lacks_fence = |old: &Access| {
            let is_plain = matches!(old.kind, AccessKind::Read | AccessKind::Write);
            is_plain
                && old.thread.channel == 0
                && fenced.as_ref().is_some_and(|it| !old.thread.is_in(it, old.time))
        };
        let new = Access { thread, time, stack, kind };
        let found = recorder.in_space(bytes.start, |_, space| {
            space.shadow.record(new, bytes, |old| is_before(old) && !lacks_fence(old))
        });
        if let Some((old, address)) = found {
            recorder.report([old, new], address, is_before(&old));
        }
    }

    /// Orders `released` before what the thread `rank` does next.
    pub fn acquire(&mut self, rank: usize, released: &VectorClock) {
        if let Some(recorder) = &mut self.0 {
            recorder.timeline.acquire(rank, released);
        }
    }

    pub fn acquire_in_block(&mut self, released: &VectorClock) {
        let threads = self.0.as_ref().map_or(0, |recorder| recorder.instruction_stacks.len());
        (0..threads).for_each(|rank| self.acquire(rank, released));
    }

    /// Orders the lanes of the warp that starts with the thread `first`, and returns all that they
    /// have done.
    pub fn sync_warp(&mut self, first: usize) -> VectorClock {
        let Some(recorder) = &mut self.0 else { return VectorClock::default() };
        recorder.sync_warp(first, u32::MAX);
        recorder.timeline.history(first)
    }

    /// The same for the whole block.
    pub fn sync_block(&mut self) -> VectorClock {
        let Some(recorder) = &mut self.0 else { return VectorClock::default() };
        recorder.pass_barrier();
        recorder.timeline.history(0)
    }

    /// Orders what the thread `rank` has done or has waited for before later work of TMA and the tensor cores.
    pub fn fence_proxies(&mut self, rank: usize) {
        if let Some(recorder) = &mut self.0 {
            recorder.fenced.join(&recorder.timeline.history(rank));
        }
    }
}
