//! Tracks the queued reads and writes of one allocation, to find the hazards between streams.

use smallvec::SmallVec;

use crate::runtime::stream::{Stream, StreamPosition};

pub type Streams = SmallVec<[Stream; 2]>;

/// What work does with memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// The last accesses to an allocation. No event is recorded until a second stream uses it, so a
/// program with one stream pays for none.
#[derive(Default)]
pub struct Usage {
    /// The last write. It follows every earlier access.
    write: Option<StreamPosition>,
    /// The last read on each stream since then.
    reads: SmallVec<[StreamPosition; 1]>,
}

impl Usage {
    /// The accesses that are not known to be done.
    pub fn pending(&self) -> impl Iterator<Item = &StreamPosition> {
        self.write.iter().chain(&self.reads).filter(|position| !position.is_complete())
    }

    /// The stream of all its accesses, if there is exactly one.
    pub fn only_stream(&self) -> Option<&Stream> {
        match (&self.write, &self.reads[..]) {
            (Some(only), []) | (None, [only]) => Some(&only.stream),
            (Some(write), [read]) if write.stream == read.stream => Some(&read.stream),
            _ => None,
        }
    }

    /// The streams that a new access must wait for. It comes from `stream`, or from the host if
    /// that is `None`.
    pub fn blockers(&self, stream: Option<&Stream>, access: Access) -> Streams {
        let is_ours = |position: &StreamPosition| Some(&position.stream) == stream;
        // A stream that has read since the write has already waited for it.
        let write = self.write.iter().filter(|_| !self.reads.iter().any(is_ours));
        let reads = if access == Access::Write { &self.reads[..] } else { &[] };
        let mut streams = Streams::new();
        for position in
            write.chain(reads).filter(|position| !is_ours(position) && !position.is_complete())
        {
            streams.push(position.stream.clone());
        }
        streams
    }

    /// Notes an access that has waited for its blockers, and returns the accesses that it
    /// supersedes.
    pub fn record(&mut self, position: &StreamPosition, access: Access) -> Self {
        if access == Access::Write {
            let write = match &mut self.write {
                Some(write) => write.move_to(position),
                None => self.write.replace(position.clone()),
            };
            return Self { write, reads: std::mem::take(&mut self.reads) };
        }
        if let [only] = &mut self.reads[..]
            && only.stream == position.stream
        {
            return Self {
                write: None,
                reads: only.move_to(position).map_or_else(SmallVec::new, |old| [old].into()),
            };
        }
        // Unless the driver is asked, every short-lived stream that ever read stays listed.
        let crowded = self.reads.len() >= 16;
        let (old, kept) =
            std::mem::take(&mut self.reads).into_iter().partition(|read: &StreamPosition| {
                read.stream == position.stream
                    || read.is_complete()
                    || (crowded && read.stream.is_idle().unwrap_or(false))
            });
        self.reads = kept;
        self.reads.push(position.clone());
        Self { write: None, reads: old }
    }
}
