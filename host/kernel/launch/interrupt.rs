//! Lets the user stop a compiler, or a kernel that runs on the CPU.

use std::cell::Cell;
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;

static INTERRUPTED: OnceBox<fn() -> bool> = OnceBox::new();

/// Registers `interrupted`, which is polled several times a second while a compiler runs, or while
/// a kernel runs on the CPU. If it returns true, that work is stopped and the call fails with
/// [`Interrupted`](crate::Error::Interrupted). Only the first registration takes effect.
pub fn on_interrupt(interrupted: fn() -> bool) {
    let _ = INTERRUPTED.set(Box::new(interrupted));
}

pub(super) fn interrupted() -> bool {
    // A worker must not wait for the GIL, since the thread that holds it may be waiting for the
    // worker.
    rayon::current_thread_index().is_none()
        && INTERRUPTED.get().is_some_and(|interrupted| interrupted())
}

/// Whether the user wants this thread's launch stopped, as by Ctrl-C.
pub fn is_interrupted() -> bool {
    /// Polling takes Python's GIL, which a busy Python thread releases only after 5 ms.
    const INTERVAL: Duration = Duration::from_millis(200);
    thread_local! {
        static LAST_ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    let is_due = LAST_ASKED.get().is_none_or(|last| last.elapsed() >= INTERVAL);
    if !is_due {
        return false;
    }
    LAST_ASKED.set(Some(Instant::now()));
    interrupted()
}
