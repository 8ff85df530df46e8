//! Borrowed arrays that nobody holds any more, but that queued work may still use.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Owner, Usage};
use crate::base::fork::ForkSafeMutex;
use crate::driver::Event;
use crate::runtime::stream::Stream;

/// The host can run far ahead of the GPU. Past this much it waits, or a loop's dead temporaries
/// would fill the lender's memory.
const MOST_BYTES: usize = 1 << 30;
/// Finding out whether a loan has ended takes an event, which costs about as much as a launch. So a
/// launch does that only once this many new loans have gathered, or this many bytes in all.
const BATCH_LOANS: usize = 32;
const BATCH_BYTES: usize = 64 << 20;

struct Loan {
    usage: Usage,
    /// One for each stream in `usage`, once there has been a chance to record them.
    events: Option<Vec<Arc<Event>>>,
    bytes: usize,
    _owner: Owner,
}

/// The events of one pass over the loans, so that loans which share an event cost one driver call.
#[derive(Default)]
struct Pass {
    recorded: Vec<(Stream, Arc<Event>)>,
    last_done: Option<Arc<Event>>,
}

impl Pass {
    fn record(&mut self, stream: &Stream) -> Option<Arc<Event>> {
        if let Some((_, event)) = self.recorded.iter().find(|(known, _)| known == stream) {
            return Some(event.clone());
        }
        let event = Arc::new(stream.raw()?.record().ok()?);
        self.recorded.push((stream.clone(), event.clone()));
        Some(event)
    }

    /// An error counts as done: after one, the GPU runs nothing more.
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
    loans: VecDeque<Loan>,
    bytes: usize,
    /// How many have come since the last pass.
    new: usize,
}

#[derive(Default)]
pub struct Loans {
    any: AtomicBool,
    are_due: AtomicBool,
    queue: ForkSafeMutex<Queue>,
}

impl Loans {
    /// Drops `owner` now if its memory is known to be idle, and otherwise later.
    pub fn return_after(&self, usage: Usage, owner: Owner, bytes: usize) {
        if usage.pending().next().is_some() {
            self.change(|queue| {
                queue.loans.push_back(Loan { usage, events: None, bytes, _owner: owner });
                queue.bytes += bytes;
                queue.new += 1;
            });
        }
    }

    /// Whether enough have gathered that a launch should call `return_finished`.
    pub fn are_due(&self) -> bool {
        self.are_due.load(Ordering::Relaxed)
    }

    /// Drops the owners whose memory has become idle. That runs other libraries' code, so the
    /// caller must hold no lock.
    pub fn return_finished(&self) {
        if !self.any.load(Ordering::Relaxed) {
            return;
        }
        let Queue { mut loans, bytes: mut later_bytes, .. } = self.change(std::mem::take);
        let mut pass = Pass::default();
        let mut blocked = false;
        loans.retain_mut(|loan| {
            later_bytes -= loan.bytes;
            if loan.usage.pending().next().is_none() {
                return false;
            }
            let record =
                || loan.usage.pending().filter_map(|mark| pass.record(&mark.stream)).collect();
            let events = loan.events.get_or_insert_with(record);
            let wait = later_bytes > MOST_BYTES;
            // Loans mostly end in order, so the driver is not asked about those behind a busy one.
            blocked = blocked || !events.iter().all(|event| pass.is_done(event, wait));
            blocked
        });
        self.change(|queue| {
            queue.bytes += loans.iter().map(|loan| loan.bytes).sum::<usize>();
            loans.append(&mut queue.loans);
            queue.loans = loans;
        });
    }

    fn change<R>(&self, action: impl FnOnce(&mut Queue) -> R) -> R {
        self.queue.with(|queue| {
            let result = action(queue);
            let are_due = queue.new >= BATCH_LOANS || queue.bytes >= BATCH_BYTES;
            self.any.store(!queue.loans.is_empty(), Ordering::Relaxed);
            self.are_due.store(are_due, Ordering::Relaxed);
            result
        })
    }
}
