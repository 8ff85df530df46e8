//! Mbarriers, and the copies to shared memory that they count.
//!
//! A copy's bytes count at once, so a phase can end while its tile is still poison. The bytes land
//! when a thread waits for that phase.

use ferrokern_abi::hopper::{Instruction, SmallCopy};

use super::memory::{Chunk, Chunks, Memory, addresses};
use super::{Origin, Result, Unit};
use crate::AccessKind;
use crate::block::POISON;
use crate::races::{Actor, Channel, Trace, VectorClock};

/// The most arrivals or bytes that a barrier can count.
const LARGEST_COUNT: u32 = (1 << 20) - 1;

/// What a barrier's own bytes hold. Its state is kept apart, so this only shows an overwrite.
const MARK: [u8; 8] = *b"mbarrier";

/// A copy on its way to shared memory.
pub struct Write {
    pub origin: Origin,
    pub chunks: Chunks,
    /// What the race detector orders before those who wait for it.
    pub completion: VectorClock,
    /// Whether it is a `cp.async`, and not TMA's.
    pub is_small: bool,
}

impl Write {
    fn land(self, memory: &mut Memory) -> Result {
        for chunk in &self.chunks.0 {
            let place = chunk.place(memory).expect("the copy has poisoned this place");
            if place.iter().any(|&byte| byte != POISON) {
                let what = "has started a copy whose target was written before the wait for it";
                return Err(self.origin.fail(what));
            }
            place.copy_from_slice(&chunk.bytes[..place.len()]);
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Barrier {
    arrivals: u32,
    /// The arrivals that the current phase still lacks.
    pending: u32,
    /// The bytes that it still lacks. A copy may come before its bytes are expected.
    bytes: i64,
    parity: u32,
    /// The copies of the current phase.
    writes: Vec<Write>,
    /// Those of the phase before, until a thread waits for it.
    unseen: Vec<Write>,
    /// The rank and the parity of each thread that is held here.
    waiters: Vec<(usize, u32)>,
    /// What has been released to it so far, and what had been when the last phase ended.
    released: VectorClock,
    completed: VectorClock,
}

impl Barrier {
    pub fn has_awaited_writes(&self) -> bool {
        !self.unseen.is_empty() && self.waiters.iter().any(|&(_, parity)| parity != self.parity)
    }

    pub fn origins_of_writes(&self) -> impl Iterator<Item = &Origin> {
        self.unseen.iter().chain(&self.writes).map(|write| &write.origin)
    }

    /// What keeps the current phase from ending.
    pub fn describe(&self) -> String {
        let Self { arrivals, pending, bytes, .. } = *self;
        match pending {
            0 => format!("all arrivals, but lacks {bytes} bytes"),
            _ => format!("{} of its {arrivals} arrivals", arrivals - pending),
        }
    }

    /// Counts `arrivals` and `bytes` off the current phase, and ends it if it lacks no more.
    fn count(&mut self, origin: &Origin, arrivals: u32, bytes: i64) -> Result {
        if arrivals > 0 && !self.unseen.is_empty() {
            let what = "arrives at an mbarrier whose last phase may not have ended, since no thread has waited for its copies";
            return Err(origin.fail(what));
        }
        if arrivals > self.pending {
            return Err(origin.fail(format!("arrives at an mbarrier that has {}", self.describe())));
        }
        self.pending -= arrivals;
        self.bytes -= bytes;
        if self.bytes.unsigned_abs() > LARGEST_COUNT.into() {
            return Err(origin.fail(format!("makes an mbarrier count over {LARGEST_COUNT} bytes")));
        }
        if self.pending == 0 && self.bytes < 0 {
            let excess = -self.bytes;
            return Err(
                origin.fail(format!("leaves an mbarrier with {excess} bytes more than it expects"))
            );
        }
        if self.pending == 0 && self.bytes == 0 {
            (self.pending, self.parity) = (self.arrivals, self.parity ^ 1);
            self.unseen.append(&mut self.writes);
            self.completed = self.released.clone();
        }
        Ok(())
    }
}

impl Unit {
    pub(super) fn init(
        &mut self,
        origin: Origin,
        address: u32,
        arrivals: u32,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        if !(1..=LARGEST_COUNT).contains(&arrivals) {
            let what =
                format!("gives an mbarrier {arrivals} arrivals, not from 1 to {LARGEST_COUNT}");
            return Err(origin.fail(what));
        }
        let place = self.memory.bytes(address, MARK.len()).filter(|_| address.is_multiple_of(8));
        let what = "puts an mbarrier in a place that is not 8 aligned bytes of shared memory";
        let place = place.ok_or_else(|| origin.fail(what))?;
        place.copy_from_slice(&MARK);
        let actor = trace.thread(origin.rank);
        trace.access(&actor, AccessKind::Write, addresses(place));
        let new = Barrier { arrivals, pending: arrivals, ..Barrier::default() };
        match self.barriers.insert(address, new) {
            Some(old) if !old.waiters.is_empty() || old.origins_of_writes().next().is_some() => {
                Err(origin.fail("initialises an mbarrier that is in use"))
            }
            _ => Ok(()),
        }
    }

    fn barrier(
        &mut self,
        origin: &Origin,
        address: u32,
        actor: &Actor,
        trace: &mut Trace<'_, '_>,
    ) -> Result<&mut Barrier> {
        let place = self.memory.bytes(address, MARK.len());
        let (Some(barrier), Some(place)) = (self.barriers.get_mut(&address), place) else {
            return Err(origin.fail("uses an mbarrier that has not been initialised"));
        };
        if *place != MARK {
            return Err(origin.fail("uses an mbarrier that has been overwritten"));
        }
        trace.access(actor, AccessKind::AtomicUpdate, addresses(place));
        Ok(barrier)
    }

    pub(super) fn arrive(
        &mut self,
        origin: Origin,
        address: u32,
        expected_bytes: u32,
        actor: &Actor,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        let barrier = self.barrier(&origin, address, actor, trace)?;
        barrier.released.join(actor.released());
        barrier.count(&origin, 1, -i64::from(expected_bytes))?;
        self.wake(address, trace);
        Ok(())
    }

    /// Poisons the target of a copy, and leaves the copy with the barrier at `address`.
    pub(super) fn start_load(
        &mut self,
        address: u32,
        write: Write,
        actor: &Actor,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        let origin = write.origin;
        for chunk in &write.chunks.0 {
            let place = chunk.place(&mut self.memory);
            let place = place.ok_or_else(|| origin.fail("copies to outside shared memory"))?;
            place.fill(POISON);
            trace.access(actor, AccessKind::Write, addresses(place));
        }
        let barrier = self.barrier(&origin, address, actor, trace)?;
        let bytes = if write.is_small { 0 } else { 16 * write.chunks.0.len() };
        barrier.released.join(&write.completion);
        barrier.writes.push(write);
        barrier.count(&origin, 0, bytes as i64)
    }

    pub(super) fn arrive_after_copies(
        &mut self,
        origin: Origin,
        address: u32,
        copies: &[SmallCopy],
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        let actor = trace.background(&[origin.rank], Channel::SmallCopies(origin.rank));
        if !copies.is_empty() {
            let chunk =
                |it: &SmallCopy| Chunk { address: it.target, len: it.len as u8, bytes: it.bytes };
            let chunks = Chunks(copies.iter().map(chunk).collect());
            let write =
                Write { origin, chunks, completion: actor.released().clone(), is_small: true };
            self.start_load(address, write, &actor, trace)?;
        }
        // This arrival releases only the copies, and not the thread's other writes.
        self.arrive(origin, address, 0, &actor, trace)
    }

    /// Lands the `cp.async` copies that barriers have taken over from the thread `rank`.
    pub(super) fn land_own_copies(&mut self, rank: usize, trace: &mut Trace<'_, '_>) -> Result {
        let all = self.barriers.values_mut().flat_map(|it| [&mut it.unseen, &mut it.writes]);
        let is_own = |write: &mut Write| write.is_small && write.origin.rank == rank;
        for write in all.flat_map(|writes| writes.extract_if(.., is_own)) {
            trace.acquire(rank, &write.completion);
            write.land(&mut self.memory)?;
        }
        let addresses: Vec<_> = self.barriers.keys().copied().collect();
        addresses.into_iter().for_each(|address| self.wake(address, trace));
        Ok(())
    }

    pub(super) fn wait(
        &mut self,
        origin: Origin,
        address: u32,
        parity: u32,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        if parity > 1 {
            return Err(origin.fail(format!("waits for the parity {parity}, which is not 0 or 1")));
        }
        let barrier = self.barrier(&origin, address, &trace.thread(origin.rank), trace)?;
        if parity != barrier.parity && barrier.unseen.is_empty() {
            trace.acquire(origin.rank, &barrier.completed);
            self.release(origin.rank);
        } else {
            barrier.waiters.push((origin.rank, parity));
        }
        Ok(())
    }

    /// Releases the threads whose phase has ended, unless its copies have yet to land.
    fn wake(&mut self, address: u32, trace: &mut Trace<'_, '_>) {
        let Some(barrier) = self.barriers.get_mut(&address).filter(|it| it.unseen.is_empty())
        else {
            return;
        };
        for (rank, _) in barrier.waiters.extract_if(.., |(_, parity)| *parity != barrier.parity) {
            trace.acquire(rank, &barrier.completed);
            self.held[rank] = None;
            self.released.push(rank);
        }
    }

    pub(super) fn finish_loads(&mut self, trace: &mut Trace<'_, '_>) -> Result {
        while let Some((&address, barrier)) =
            self.barriers.iter_mut().find(|(_, it)| it.has_awaited_writes())
        {
            barrier.unseen.drain(..).try_for_each(|write| write.land(&mut self.memory))?;
            self.wake(address, trace);
        }
        Ok(())
    }

    /// Makes each `try_wait` give up. Returns whether there was one.
    pub fn fail_polls(&mut self) -> bool {
        let polls = self.held_by(|it| matches!(it, Instruction::Wait { may_fail: true, .. }));
        for &rank in &polls {
            // SAFETY: the thread is paused, so its request is valid.
            unsafe { (*self.held_at(rank).call.request).has_failed = true };
            self.release(rank);
        }
        for barrier in self.barriers.values_mut() {
            barrier.waiters.retain(|&(rank, _)| self.held[rank].is_some());
        }
        !polls.is_empty()
    }
}
