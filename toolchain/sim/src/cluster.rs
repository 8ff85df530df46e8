//! Schedules the blocks of one cluster, which run at the same time and can wait for each other.
//!
//! A kernel without clusters has one block in each.

use ferrokern_abi::Dim3;

use crate::block::{Block, Progress};
use crate::clock::{Clock, Halt};
use crate::hopper::{Unit, deadlock};
use crate::races::{Recorder, VectorClock};
use crate::stack::Stacks;
use crate::{Launch, Options};

/// If every `try_wait` has failed this often with no other instruction in between, then the loops
/// around them count as waits that never end.
const MOST_FAILED_POLLS: u32 = 4096;

pub struct Cluster<'a> {
    options: &'a Options,
    blocks: Vec<Block<'a>>,
    failed_polls: u32,
}

impl<'a> Cluster<'a> {
    pub fn new(launch: &'a Launch<'a>, options: &'a Options) -> Self {
        let blocks = (0..options.blocks_per_cluster()).map(|_| Block::new(launch, options));
        Self { options, blocks: blocks.collect(), failed_polls: 0 }
    }

    /// Reuses this for the cluster at `position` among the clusters, which has not started yet.
    pub fn reset(&mut self, position: Dim3, recorder: Option<&'a Recorder>) {
        let first = position.x * self.options.blocks_per_cluster();
        for (x, block) in (first..).zip(&mut self.blocks) {
            block.reset(Dim3::new(x, position.y, position.z), recorder);
        }
        self.failed_polls = 0;
    }

    pub fn has_ended(&self) -> bool {
        self.blocks.iter().all(Block::has_ended)
    }

    /// Runs the cluster to its end, or until other clusters should have a turn. It is never `Held`.
    ///
    /// # Safety
    /// As for [`Block::turn`].
    pub unsafe fn turn(
        &mut self,
        stacks: &mut Stacks,
        clock: &mut Clock<'_>,
    ) -> Result<Progress, Halt> {
        let slices = clock.slices;
        loop {
            let mut progress = Progress::Ended;
            for index in self.options.order.turns(self.blocks.len() as u64).map(|it| it as usize) {
                if !self.blocks[index].has_ended() {
                    // SAFETY: the caller guarantees the arguments and the statics.
                    progress = progress.max(unsafe { self.blocks[index].turn(stacks, clock) }?);
                    self.deliver_from(index)?;
                }
            }
            match progress {
                Progress::Ended => return Ok(progress),
                Progress::Held => self.unblock()?,
                Progress::Computing | Progress::Spinning => {
                    // The threads that still run may be polling for what a held thread will write.
                    if !self.finish_awaited_work() {
                        self.fail_polls();
                    }
                    return Ok(progress);
                }
            }
            if clock.slices != slices {
                return Ok(Progress::Computing);
            }
        }
    }

    fn deliver_from(&mut self, index: usize) -> Result<(), Halt> {
        let Some(unit) = &mut self.blocks[index].unit else { return Ok(()) };
        if std::mem::take(&mut unit.has_signalled) {
            self.failed_polls = 0;
        }
        for message in std::mem::take(&mut unit.outbox) {
            match &mut self.blocks[message.to] {
                block if block.has_ended() => return Err(message.undeliverable()),
                block => block.inbox.push(message),
            }
        }
        Ok(())
    }

    /// Lets some thread go on, when all are waiting.
    fn unblock(&mut self) -> Result<(), Halt> {
        if self.blocks.iter().any(|block| !block.inbox.is_empty())
            || self.pass_barrier()
            || self.finish_awaited_work()
        {
            return Ok(());
        }
        self.failed_polls += 1;
        match self.failed_polls <= MOST_FAILED_POLLS && self.fail_polls() {
            true => Ok(()),
            false => Err(deadlock(self.blocks.iter().filter_map(|block| block.unit.as_deref()))),
        }
    }

    /// Passes the cluster's barrier, if all threads that have not ended are there.
    fn pass_barrier(&mut self) -> bool {
        let arrived =
            |block: &Block<'_>| block.unit.as_ref().map_or(0, |it| it.at_cluster_barrier().len());
        if self.blocks.iter().any(|block| arrived(block) < block.live_threads()) {
            return false;
        }
        let mut released = VectorClock::default();
        self.blocks.iter_mut().for_each(|block| released.join(&block.trace().sync_block()));
        self.blocks.iter_mut().for_each(|block| block.trace().acquire_in_block(&released));
        self.units().for_each(Unit::pass_cluster_barrier);
        true
    }

    /// Has each block end the work that its threads wait for. Returns whether there is any.
    fn finish_awaited_work(&mut self) -> bool {
        for block in &mut self.blocks {
            block.must_finish_work = block.unit.as_deref().is_some_and(Unit::has_awaited_work);
        }
        self.blocks.iter().any(|block| block.must_finish_work)
    }

    fn fail_polls(&mut self) -> bool {
        self.units().fold(false, |any, unit| unit.fail_polls() | any)
    }

    fn units(&mut self) -> impl Iterator<Item = &mut Unit> {
        self.blocks.iter_mut().filter_map(|block| block.unit.as_deref_mut())
    }

    /// Ends the remaining threads, after the launch has failed or was stopped.
    pub fn abandon(&mut self, stacks: &mut Stacks) {
        self.blocks.iter_mut().for_each(|block| block.abandon(stacks));
    }
}
