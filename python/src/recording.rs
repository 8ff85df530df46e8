//! The state of an `fk.Graph`, and the graph that each thread is recording.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrokern::Stream;
use ferrokern::untyped::{DynArray, Recording};

#[derive(Default)]
pub enum State {
    #[default]
    New,
    /// One recording for each device whose stream was requested. Only one of them may end up with
    /// work.
    Recording(Vec<Recording>),
    /// `None` if nothing was recorded.
    Ready(Option<Arc<Recorded>>),
    Failed,
}

pub struct Recorded {
    pub graph: ferrokern::Graph,
    /// The arrays that the graph uses, and whether it writes each.
    pub arrays: Vec<(DynArray, bool)>,
}

#[derive(Clone, Default)]
pub struct Shared(pub Arc<Mutex<State>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

thread_local! {
    /// The graph whose `with` block this thread entered last. A generator can leave the block on
    /// another thread, so only the graph's state says whether it is still recording.
    pub static ENTERED: RefCell<Option<Shared>> = const { RefCell::new(None) };
}

/// Whether this thread is recording a graph.
pub fn is_recording() -> bool {
    let is_recording = |graph: &Shared| matches!(*graph.lock(), State::Recording(_));
    ENTERED.with_borrow(|entered| entered.as_ref().is_some_and(is_recording))
}

/// The stream that records this thread's work in place of `stream`, if there is one.
pub fn recorder_for(stream: &Stream) -> Option<Stream> {
    ENTERED.with_borrow(|entered| {
        let State::Recording(recordings) = &mut *entered.as_ref()?.lock() else { return None };
        let known = recordings.iter().position(|each| each.stream().device() == stream.device());
        let position = known.unwrap_or_else(|| {
            recordings.push(Recording::new(stream));
            recordings.len() - 1
        });
        Some(recordings[position].stream().clone())
    })
}
