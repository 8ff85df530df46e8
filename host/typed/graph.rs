//! Graphs, which write arrays without borrowing them.

use std::sync::{PoisonError, RwLock};

use crate::base::Result;
use crate::runtime::graph::Recording;
use crate::runtime::{Graph, Stream};

/// Held for writing by a replay, and for reading by all other work.
static ELEMENTS: RwLock<()> = RwLock::new(());

/// Runs `work`, which reads or writes arrays or queues work that does, while no graph is being
/// replayed. `work` must not call this function again, which could deadlock.
pub(super) fn between_replays<T>(work: impl FnOnce() -> T) -> T {
    let _reading = ELEMENTS.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

impl Stream {
    /// Records the work that `record` queues on the stream that it is given. None of it runs.
    ///
    /// Arrays that are made meanwhile hold zeros until the first replay. Copies from and to the
    /// host are errors, except for a single number as an operand, which the graph stores.
    ///
    /// ```
    /// use ferrokern::{Array, Device};
    ///
    /// let stream = Device::preferred()?.default_stream();
    /// let mut x = Array::from_slice(&stream, &[1, 2], &[2])?;
    /// let graph = stream.capture(|stream| ferrokern::multiply_assign(stream, &mut x, 2))?;
    /// graph.replay(&stream, 3)?;
    /// assert_eq!(x.to_vec(&stream)?, [8, 16]);
    /// # Ok::<(), ferrokern::Error>(())
    /// ```
    pub fn capture(&self, record: impl FnOnce(&Self) -> Result<()>) -> Result<Graph> {
        let recording = Recording::new(self);
        record(recording.stream())?;
        recording.finish()
    }
}

impl Graph {
    /// Queues the work `times` times, after all other work on its arrays.
    pub fn replay(&self, stream: &Stream, times: u64) -> Result<()> {
        let _alone = ELEMENTS.write().unwrap_or_else(PoisonError::into_inner);
        self.replay_unguarded(stream, times)
    }
}
