//! Propagates lineage, the set of launches that data depends on, from a launch's inputs to its
//! outputs and from one stream to another.

use super::channel::Delivery;
use super::{PanicTracker, monitor};
use crate::base::{Error, Result};
use crate::runtime::lineage::LaunchSet;
use crate::runtime::memory::{Access, Storage};
use crate::runtime::stream::Stream;

impl PanicTracker {
    /// Notes that work on `stream` is about to compute the written arrays from all the arrays that
    /// it uses.
    pub fn inherit<'a>(
        &self,
        stream: &Stream,
        uses: impl Iterator<Item = (&'a Storage, Access)> + Clone,
    ) -> Result<()> {
        if !self.is_active() {
            return Ok(());
        }
        let mut sources = LaunchSet::default();
        uses.clone().for_each(|(storage, _)| storage.lineage.add_to(&mut sources));
        if sources.is_empty() {
            return Ok(());
        }
        stream.lineage().extend(&sources);
        for (storage, _) in uses.filter(|(_, access)| *access == Access::Write) {
            if storage.is_exposed() {
                self.expose_sources(&sources)?;
            }
            storage.lineage.extend(&sources);
        }
        Ok(())
    }

    /// Notes that later work on `stream` follows all that `other` has queued.
    pub fn follow(&self, stream: &Stream, other: &Stream) {
        if !self.is_active() || stream.device() != other.device() {
            return;
        }
        let mut sources = other.lineage().launches();
        self.table.with(|table| {
            for (position, channel) in table.channels.iter().enumerate() {
                if channel.stream == Some(other.handle()) {
                    sources.add(position, channel.launch);
                }
            }
        });
        stream.lineage().extend(&sources);
    }

    /// Prepares for another library to read `storage`, whose waits cannot raise our errors.
    pub fn expose(&self, storage: &Storage) -> Result<()> {
        if self.is_active() { self.expose_sources(&storage.lineage.launches()) } else { Ok(()) }
    }

    /// Makes a future panic in these launches wait for the monitor, which will interrupt a thread.
    /// A panic that has already happened without waiting is returned as the error, since nothing
    /// would stop the other library from reading the result.
    fn expose_sources(&self, sources: &LaunchSet) -> Result<()> {
        if sources.is_empty() || !monitor::start() {
            return Ok(());
        }
        let missed = self.table.with(|table| {
            sources.iter().find_map(|(position, last)| {
                let channel = &mut table.channels[position];
                let held = channel.inbox.held_until();
                channel.inbox.hold_until_answered(last);
                let pending = channel.pending().filter(|pending| pending.launch <= last)?;
                let is_missed = pending.launch > held || pending.delivery == Delivery::ByWait;
                is_missed.then(|| channel.take())?
            })
        });
        missed.map_or(Ok(()), |panic| Err(Error::from(panic)))
    }
}
