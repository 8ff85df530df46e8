//! The text that kernels have printed, until it is written.
//!
//! It is written at the end of each of our waits. A program may wait only through another library,
//! or a kernel may never end, so a background thread also writes whatever has been here for a moment.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, ThreadId};
use std::time::Duration;

use once_cell::race::OnceBox;

use crate::base::fork::{PerProcess, lock};

/// How long the background thread leaves text to a wait.
const DELAY: Duration = Duration::from_millis(50);
/// The most text that is kept while nothing can be written. Kernels never wait for the output,
/// because the thread that blocks it may be waiting for them.
const MOST_BYTES: usize = 256 << 20;

static IS_PENDING: AtomicBool = AtomicBool::new(false);
static REDIRECTED: OnceBox<fn()> = OnceBox::new();

#[derive(Default)]
struct State {
    backlog: Backlog,
    /// The thread that has a [`Batch`].
    writer: Option<ThreadId>,
    has_background_thread: bool,
}

/// A forked child starts with none of its parent's text.
fn state() -> MutexGuard<'static, State> {
    static STATE: PerProcess<Mutex<State>> = PerProcess::new();
    lock(STATE.get(|| Some(Mutex::default())).expect("it is always made"))
}

/// Keeps the text from standard output, except for what is left at exit. The background thread calls
/// `write` instead, which should [`take`] it. The caller must do the same after each wait.
pub fn redirect(write: fn()) {
    REDIRECTED.get_or_init(|| Box::new(write));
}

/// Whether there is text that has not been written in full. This is a single load.
#[inline]
pub fn is_pending() -> bool {
    IS_PENDING.load(Ordering::Acquire)
}

pub(super) fn push(text: &str) {
    if text.is_empty() {
        return;
    }
    let mut state = state();
    state.backlog.push(text, MOST_BYTES);
    IS_PENDING.store(true, Ordering::Release);
    if !state.has_background_thread {
        // If there is no room for a thread now, the next text tries again.
        let thread = thread::Builder::new().name("ferrokern-print".into());
        state.has_background_thread = thread.spawn(write_in_background).is_ok();
    }
}

/// The thread ends when there is nothing more to write.
fn write_in_background() {
    loop {
        thread::sleep(DELAY);
        REDIRECTED.get().map_or_else(flush, |write| write());
        let mut state = state();
        if state.backlog.is_empty() {
            state.has_background_thread = false;
            return;
        }
    }
}

/// Writes the text to standard output, unless it is [`redirect`]ed.
pub(super) fn flush() {
    if REDIRECTED.get().is_none() {
        write_to_stdout();
    }
}

pub(crate) fn write_to_stdout() {
    if is_pending() {
        // The lock keeps the order. It comes first, because the calling thread may have it already.
        let mut stdout = std::io::stdout().lock();
        let batch = Batch::new(state());
        // Text that cannot be written does not fail a launch.
        let _ = write!(stdout, "{}", batch.text).and_then(|()| stdout.flush());
    }
}

/// Waits until no other thread is writing, and takes all text. The result is `None` if this thread is
/// itself writing, as when the output's own code waits for a GPU.
pub fn take() -> Option<Batch> {
    loop {
        let state = state();
        match state.writer {
            None => return Some(Batch::new(state)),
            Some(writer) if writer == thread::current().id() => return None,
            Some(_) => drop(state),
        }
        thread::sleep(Duration::from_micros(200));
    }
}

/// Text that one thread is writing. Until it is dropped, no other can [`take`] what comes after it.
pub struct Batch {
    /// It is made of whole `print!`s, and may be empty.
    pub text: String,
}

impl Batch {
    fn new(mut state: MutexGuard<'_, State>) -> Self {
        state.writer = Some(thread::current().id());
        Self { text: state.backlog.take() }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let mut state = state();
        state.writer = None;
        IS_PENDING.store(!state.backlog.is_empty(), Ordering::Release);
    }
}

#[derive(Default)]
struct Backlog {
    text: String,
    /// The bytes that came after `text`, and had no room.
    dropped: usize,
}

impl Backlog {
    fn push(&mut self, text: &str, limit: usize) {
        match self.text.len() < limit {
            true => self.text += text,
            false => self.dropped += text.len(),
        }
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    fn take(&mut self) -> String {
        let Self { mut text, dropped } = std::mem::take(self);
        if dropped > 0 {
            text += &format!(
                "[ferrokern: {dropped} bytes were dropped here, because kernels printed faster than \
                 their text could be written]\n"
            );
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::Backlog;

    #[test]
    fn a_full_backlog_says_how_much_it_has_dropped() {
        let mut backlog = Backlog::default();
        ["one\n", "two\n", "three\n", "four\n"].iter().for_each(|line| backlog.push(line, 6));
        assert!(backlog.take().starts_with("one\ntwo\n[ferrokern: 11 bytes were dropped here"));
        backlog.push("five\n", 6);
        assert_eq!(backlog.take(), "five\n");
    }
}
