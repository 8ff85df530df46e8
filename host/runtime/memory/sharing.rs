//! Memory that another library uses too, on its own streams or in a CUDA graph that it captures.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::base::fork::lock;
use crate::base::{Error, Result};
use crate::runtime::stream::{Stream, StreamHint};

/// One weak reference for each captured CUDA graph. It is alive for as long as the graph may be
/// replayed.
pub type CapturedGraphs = Vec<Weak<()>>;

/// What is known about other libraries' use of one allocation.
#[derive(Default)]
pub struct Sharing {
    /// Whether another library has the address, and so may use it on streams that we never see.
    is_shared: AtomicBool,
    /// The stream that it was last exported for. Our work waits for that stream, and that stream
    /// for our work.
    consumer: Mutex<Option<Stream>>,
    consumer_hint: StreamHint,
    graphs: Mutex<CapturedGraphs>,
}

impl Sharing {
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Ordering::Relaxed)
    }

    pub fn mark_shared(&self) {
        self.is_shared.store(true, Ordering::Relaxed);
    }

    pub fn consumer(&self) -> Option<Stream> {
        self.consumer_hint.is_set().then(|| lock(&self.consumer).clone()).flatten()
    }

    /// The consumer's stream, if work on `stream` has to be ordered with it.
    #[inline]
    pub fn consumer_beside(&self, stream: &Stream) -> Option<Stream> {
        if !self.consumer_hint.is_set() || self.consumer_hint.is(stream) {
            return None;
        }
        // A CUDA graph cannot depend on work outside it, nor the reverse.
        self.consumer()
            .filter(|other| other != stream && other.is_captured() == stream.is_captured())
    }

    /// Sets the consumer. It is made to wait for the previous one, so that only one has to be
    /// remembered.
    pub fn set_consumer(&self, stream: &Stream) -> Result<()> {
        if self.consumer_hint.is(stream) {
            return Ok(());
        }
        self.consumer_beside(stream).map_or(Ok(()), |earlier| stream.order_after(&earlier))?;
        // Dropping another library's stream must not happen under the lock.
        let earlier = {
            let mut consumer = lock(&self.consumer);
            self.consumer_hint.set(Some(stream));
            consumer.replace(stream.without_allocator())
        };
        drop(earlier);
        Ok(())
    }

    /// If `stream` is being captured, notes that its graph uses the memory in every replay.
    pub fn note_capture(&self, stream: &Stream) -> Result<()> {
        let Some(raw) = stream.raw().filter(|raw| raw.is_captured()) else { return Ok(()) };
        let token = Arc::new(());
        let graph = Arc::downgrade(&token);
        raw.give_to_captured_graph(token)?;
        self.mark_shared();
        let mut graphs = lock(&self.graphs);
        graphs.retain(|graph| graph.strong_count() > 0);
        graphs.push(graph);
        Ok(())
    }

    pub fn take_graphs(&self) -> CapturedGraphs {
        std::mem::take(&mut lock(&self.graphs))
    }
}

/// Makes `stream` wait for `other`. It fails if the dependency would cross the boundary of a stream
/// capture, which would invalidate the capture.
pub fn order_unless_captured(stream: &Stream, other: &Stream) -> Result<()> {
    // Any stream but the default one joins a capture by waiting for it.
    let crosses = match stream.handle() {
        0 => other.is_captured(),
        _ => stream.is_captured() && !other.is_captured(),
    };
    if crosses {
        return Err(Error::Invalid(
            "an array is used on a stream outside the CUDA graph that is being captured; call \
             `synchronize` before the capture, and pass tensors rather than views of them"
                .into(),
        ));
    }
    stream.order_after(other)
}

impl Stream {
    /// Calls `queue`, which puts work on this stream. That work runs after all that `others` have
    /// queued so far, and before all that they queue later.
    #[doc(hidden)]
    pub fn ordered_with<T>(&self, others: &[Self], queue: impl FnOnce() -> Result<T>) -> Result<T> {
        // What a captured graph does at a replay cannot be ordered with other streams now.
        let others = others.iter().filter(|other| !self.is_captured() || other.is_captured());
        others.clone().try_for_each(|other| order_unless_captured(self, other))?;
        let outcome = queue();
        let rejoined = others.into_iter().try_for_each(|other| other.order_after(self));
        outcome.and_then(|value| rejoined.map(|()| value))
    }
}
