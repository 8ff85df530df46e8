//! Borrowed arrays that nobody holds any more, but that queued work may still use.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Owner, Usage};
use crate::driver::Event;
use crate::fork::ForkSafeMutex;

/// The host can run far ahead of the GPU. Past this much it waits, or a loop's dead temporaries
/// would fill the lender's memory.
const MOST_BYTES: usize = 1 << 30;

struct Loan {
    usage: Usage,
    /// One for each stream in `usage`, once there has been a chance to record them.
    events: Option<Vec<Event>>,
    bytes: usize,
    _owner: Owner,
}

impl Loan {
    /// An error counts as done: after one, the GPU runs nothing more.
    fn is_done(&mut self, wait: bool) -> bool {
        let record = || {
            let streams = self.usage.pending().filter_map(|mark| mark.stream.raw());
            streams.filter_map(|stream| stream.record().ok()).collect()
        };
        self.events.get_or_insert_with(record).iter().all(|event| match wait {
            true => event.synchronize().map_or(true, |()| true),
            false => event.is_done().unwrap_or(true),
        }) || self.usage.pending().next().is_none()
    }
}

#[derive(Default)]
pub struct Loans {
    any: AtomicBool,
    queue: ForkSafeMutex<VecDeque<Loan>>,
}

impl Loans {
    /// Drops `owner` now if its memory is known to be idle, and otherwise later.
    pub fn return_after(&self, usage: Usage, owner: Owner, bytes: usize) {
        if usage.pending().next().is_some() {
            self.queue
                .with(|queue| queue.push_back(Loan { usage, events: None, bytes, _owner: owner }));
            self.any.store(true, Ordering::Release);
        }
    }

    pub fn any(&self) -> bool {
        self.any.load(Ordering::Relaxed)
    }

    /// Drops the owners whose memory has become idle. That runs other libraries' code, so the
    /// caller must hold no lock.
    pub fn return_finished(&self) {
        if !self.any() || !self.any.swap(false, Ordering::AcqRel) {
            return;
        }
        let mut loans = self.queue.with(std::mem::take);
        let mut later_bytes: usize = loans.iter().map(|loan| loan.bytes).sum();
        let mut blocked = false;
        loans.retain_mut(|loan| {
            later_bytes -= loan.bytes;
            // Loans mostly end in order, so the driver is not asked about those behind a busy one.
            let skip = blocked && loan.events.is_some() && loan.usage.pending().next().is_some();
            let keep = skip || !loan.is_done(later_bytes > MOST_BYTES);
            blocked |= keep;
            keep
        });
        if !loans.is_empty() {
            self.queue.with(|queue| {
                loans.append(queue);
                *queue = loans;
            });
            self.any.store(true, Ordering::Release);
        }
    }
}
