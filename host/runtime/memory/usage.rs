//! The streams that have work on one piece of memory.

use smallvec::SmallVec;

use crate::runtime::stream::{Mark, Stream};

pub type Streams = SmallVec<[Stream; 2]>;

/// What work does with memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// No event is recorded until a second stream comes along, so one stream pays nothing.
#[derive(Default)]
pub struct Usage {
    /// The last write. It follows every earlier access.
    write: Option<Mark>,
    /// The last read on each stream since then.
    reads: SmallVec<[Mark; 1]>,
}

impl Usage {
    /// The accesses that are not known to be done.
    pub fn pending(&self) -> impl Iterator<Item = &Mark> {
        self.write.iter().chain(&self.reads).filter(|mark| !mark.is_passed())
    }

    /// The streams that a new access must follow, if it comes from `stream` or from the host.
    pub fn blockers(&self, stream: Option<&Stream>, access: Access) -> Streams {
        let is_ours = |mark: &Mark| Some(&mark.stream) == stream;
        // A stream that has read since the write has already waited for it.
        let write = self.write.iter().filter(|_| !self.reads.iter().any(is_ours));
        let reads = if access == Access::Write { &self.reads[..] } else { &[] };
        let mut streams = Streams::new();
        for mark in write.chain(reads).filter(|mark| !is_ours(mark) && !mark.is_passed()) {
            streams.push(mark.stream.clone());
        }
        streams
    }

    /// Notes an access that has followed its blockers, and returns the marks that it supersedes.
    pub fn record(&mut self, mark: &Mark, access: Access) -> Self {
        if access == Access::Write {
            return std::mem::replace(
                self,
                Self { write: Some(mark.clone()), reads: SmallVec::new() },
            );
        }
        if let [only] = &mut self.reads[..]
            && only.stream == mark.stream
        {
            return Self { write: None, reads: [std::mem::replace(only, mark.clone())].into() };
        }
        // Unless the driver is asked, every short-lived stream that ever read stays listed.
        let crowded = self.reads.len() >= 16;
        let (old, kept) = std::mem::take(&mut self.reads).into_iter().partition(|read: &Mark| {
            read.stream == mark.stream
                || read.is_passed()
                || (crowded && read.stream.is_idle().unwrap_or(false))
        });
        self.reads = kept;
        self.reads.push(mark.clone());
        Self { write: None, reads: old }
    }
}
