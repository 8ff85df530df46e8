//! Which launches an array's contents come from.
//!
//! Stream order cannot tell this: two threads that share a stream do not depend on each other, and
//! a result still depends on a launch long after that has ended.

use std::sync::Mutex;

use smallvec::SmallVec;

use super::channel::Delivery;
use super::{PanicTracker, watcher};
use crate::base::fork::lock;
use crate::base::{Error, Result};
use crate::runtime::memory::{Access, Storage};
use crate::runtime::stream::Stream;

/// For some channels, the last launch that counts. Each earlier one of the channel counts too.
///
/// Launch numbers only grow, so an entry is harmless once its channel has been reused.
#[derive(Clone, Default)]
pub struct Sources(SmallVec<[(usize, u64); 2]>);

impl Sources {
    fn add(&mut self, channel: usize, launch: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == channel) {
            Some((_, last)) => *last = launch.max(*last),
            None => self.0.push((channel, launch)),
        }
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(channel, launch)| self.add(channel, launch));
    }

    pub fn contains(&self, channel: usize, launch: u64) -> bool {
        self.0.iter().any(|&(known, last)| known == channel && launch <= last)
    }
}

/// The launches that an array, or the work on a stream, depends on.
#[derive(Default)]
pub struct Lineage(Mutex<Sources>);

impl Lineage {
    pub(super) fn add(&self, channel: usize, launch: u64) {
        lock(&self.0).add(channel, launch);
    }

    pub(super) fn sources(&self) -> Sources {
        lock(&self.0).clone()
    }
}

impl PanicTracker {
    /// Notes that work on `stream` is about to compute the written arrays from all of them.
    pub fn inherit<'a>(
        &self,
        stream: &Stream,
        uses: impl Iterator<Item = (&'a Storage, Access)> + Clone,
    ) -> Result<()> {
        if !self.is_active() {
            return Ok(());
        }
        let mut sources = Sources::default();
        uses.clone().for_each(|(storage, _)| sources.merge(&lock(&storage.lineage.0)));
        if sources.0.is_empty() {
            return Ok(());
        }
        lock(&stream.lineage().0).merge(&sources);
        for (storage, _) in uses.filter(|(_, access)| *access == Access::Write) {
            if storage.is_exposed() {
                self.expose_sources(&sources)?;
            }
            lock(&storage.lineage.0).merge(&sources);
        }
        Ok(())
    }

    /// Notes that later work on `stream` follows all that `other` has queued.
    pub fn follow(&self, stream: &Stream, other: &Stream) {
        if !self.is_active() || stream.device() != other.device() {
            return;
        }
        let mut sources = other.lineage().sources();
        self.table.with(|table| {
            for (position, channel) in table.channels.iter().enumerate() {
                if channel.stream == Some(other.handle()) {
                    sources.add(position, channel.launch);
                }
            }
        });
        lock(&stream.lineage().0).merge(&sources);
    }

    /// Prepares for another library to read `storage`, whose waits cannot raise our errors.
    pub fn expose(&self, storage: &Storage) -> Result<()> {
        if self.is_active() { self.expose_sources(&storage.lineage.sources()) } else { Ok(()) }
    }

    /// A panic that is still to come will interrupt. One whose kernel has not waited for that is
    /// the error, since nothing would hold the other library back.
    fn expose_sources(&self, sources: &Sources) -> Result<()> {
        if sources.0.is_empty() || !watcher::start() {
            return Ok(());
        }
        let missed = self.table.with(|table| {
            sources.0.iter().find_map(|&(position, last)| {
                let channel = &mut table.channels[position];
                let held = channel.inbox.held_until();
                channel.inbox.hold_until_answered(last);
                let pending = channel.pending().filter(|pending| pending.launch <= last)?;
                let is_missed = pending.launch > held || pending.delivery == Delivery::ByWait;
                is_missed.then(|| channel.take())?
            })
        });
        missed.map_or(Ok(()), |panic| Err(Error::KernelPanic(Box::new(panic))))
    }
}
