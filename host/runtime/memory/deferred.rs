//! Keeps another library's memory alive after our last array over it is gone, until the work that
//! we queued on it is complete.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::usage::Usage;
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, PerDevice, Result};
use crate::driver::Event;
use crate::runtime::stream::Stream;

/// The host can run far ahead of the GPU. With more than this waiting to be dropped, the host waits
/// for the GPU, or a loop's dead temporaries would fill the other library's memory.
const MAX_BYTES: usize = 1 << 30;
/// Finding out whether memory is idle takes an event, which costs about as much as a launch. So a
/// launch checks only when this many entries are new, or when all entries add up to this many bytes.
const BATCH_ENTRIES: usize = 32;
const BATCH_BYTES: usize = 64 << 20;

/// The object that keeps foreign memory alive. Dropping it may free the memory.
pub type Owner = Box<dyn Any + Send + Sync>;

struct Entry {
    usage: Usage,
    /// One event for each stream in `usage`. The first sweep records them, since `Drop` must not.
    events: Option<Vec<Arc<Event>>>,
    bytes: usize,
    _owner: Owner,
}

/// The events of one sweep over the entries. Entries on the same stream share an event, and so cost
/// one driver call together.
#[derive(Default)]
struct Sweep {
    recorded: Vec<(Stream, Arc<Event>)>,
    last_done: Option<Arc<Event>>,
}

impl Sweep {
    fn record(&mut self, stream: &Stream) -> Option<Arc<Event>> {
        if let Some((_, event)) = self.recorded.iter().find(|(known, _)| known == stream) {
            return Some(event.clone());
        }
        let event = Arc::new(stream.raw()?.record().ok()?);
        self.recorded.push((stream.clone(), event.clone()));
        Some(event)
    }

    /// An error counts as done, because the GPU runs nothing more after one.
    fn is_done(&mut self, event: &Arc<Event>, wait: bool) -> bool {
        let is_done = self.last_done.as_ref().is_some_and(|done| Arc::ptr_eq(done, event))
            || match wait {
                true => event.synchronize().map_or(true, |()| true),
                false => event.is_done().unwrap_or(true),
            };
        if is_done {
            self.last_done = Some(event.clone());
        }
        is_done
    }
}

#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// How many entries were added since the last sweep.
    new: usize,
}

/// The owners of foreign memory on one device that are waiting to be dropped.
#[derive(Default)]
pub struct DeferredDrops {
    /// These two summarise `queue`, so that most calls need not lock it.
    has_entries: AtomicBool,
    are_due: AtomicBool,
    queue: ForkSafeMutex<Queue>,
}

impl DeferredDrops {
    pub fn of(device: Device) -> &'static Self {
        static ALL: PerDevice<DeferredDrops> = PerDevice::new();
        ALL.get_or_init(device, Self::default)
    }

    /// Drops `owner` now if the work in `usage` is known to be complete, and otherwise later.
    pub fn drop_after(&self, usage: Usage, owner: Owner, bytes: usize) {
        if usage.pending().next().is_some() {
            self.change(|queue| {
                queue.entries.push_back(Entry { usage, events: None, bytes, _owner: owner });
                queue.bytes += bytes;
                queue.new += 1;
            });
        }
    }

    /// Whether so much has accumulated that a launch should call `drop_finished`.
    pub fn are_due(&self) -> bool {
        self.are_due.load(Ordering::Relaxed)
    }

    /// Drops the owners whose memory has become idle. That runs other libraries' code, so the
    /// caller must hold no lock.
    pub fn drop_finished(&self) {
        if !self.has_entries.load(Ordering::Relaxed) {
            return;
        }
        let Queue { mut entries, bytes: mut later_bytes, .. } = self.change(std::mem::take);
        let mut sweep = Sweep::default();
        let mut blocked = false;
        entries.retain_mut(|entry| {
            later_bytes -= entry.bytes;
            if entry.usage.pending().next().is_none() {
                return false;
            }
            let record = || {
                entry.usage.pending().filter_map(|access| sweep.record(&access.stream)).collect()
            };
            let events = entry.events.get_or_insert_with(record);
            let wait = later_bytes > MAX_BYTES;
            // Entries mostly finish in order, so those behind a busy one are not queried.
            blocked = blocked || !events.iter().all(|event| sweep.is_done(event, wait));
            blocked
        });
        self.change(|queue| {
            queue.bytes += entries.iter().map(|entry| entry.bytes).sum::<usize>();
            entries.append(&mut queue.entries);
            queue.entries = entries;
        });
    }

    fn change<R>(&self, action: impl FnOnce(&mut Queue) -> R) -> R {
        self.queue.with(|queue| {
            let result = action(queue);
            let are_due = queue.new >= BATCH_ENTRIES || queue.bytes >= BATCH_BYTES;
            self.has_entries.store(!queue.entries.is_empty(), Ordering::Relaxed);
            self.are_due.store(are_due, Ordering::Relaxed);
            result
        })
    }
}

impl Device {
    /// Waits for all work on the device, and releases the foreign memory that the work was using. It
    /// is for callers that could not pass a kernel's panic on.
    pub(crate) fn wait_ignoring_panics(self) -> Result<()> {
        if self.gpu().is_some() {
            self.drain_streams()?;
            DeferredDrops::of(self).drop_finished();
        }
        Ok(())
    }
}

impl Stream {
    /// Waits for all work on the stream, and releases the foreign memory that has become idle. It is
    /// for callers that could not pass a kernel's panic on.
    pub(crate) fn wait_ignoring_panics(&self) -> Result<()> {
        let outcome = self.drain_queue();
        DeferredDrops::of(self.device()).drop_finished();
        outcome
    }
}
