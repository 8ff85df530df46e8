//! How threads share out the positions of an output or a row.

use crate::platform;

/// One thread's positions. They are divided into vectors of `lanes` consecutive ones, and thread `t`
/// of `n` gets the vectors `t`, `t + n` and so on. So its positions only increase, and no other thread
/// that was given the same `lanes` has any of them.
///
/// The link step recognises a loop over these, and turns the accesses of each vector into one.
#[derive(Clone, Debug)]
pub(crate) struct Walk {
    /// The position before the next one. At first it may have wrapped below zero.
    previous: usize,
    lanes: usize,
    /// The number of other threads' positions between two of this thread's vectors.
    skip: usize,
    end: usize,
    /// Set at the end, after which further steps could wrap around.
    is_done: bool,
}

impl Walk {
    /// `lanes` must be a power of two, and `threads * lanes` below 2^63, so that no step overflows.
    #[inline(always)]
    pub fn new(end: usize, (thread, threads): (usize, usize), lanes: usize) -> Self {
        let skip = (threads - 1) * lanes;
        let previous = (thread * lanes).wrapping_sub(skip + 1);
        Self { previous, lanes, skip, end: end.min(isize::MAX as usize), is_done: false }
    }

    /// For the first thread: leaves out the positions before `first`, which is less than `lanes`.
    #[inline(always)]
    pub fn starting_at(self, first: usize) -> Self {
        Self { previous: if first == 0 { self.previous } else { first - 1 }, ..self }
    }

    /// The step comes before the test, so that LLVM makes a loop with a single counter of it.
    #[inline(always)]
    pub fn next(&mut self) -> Option<usize> {
        self.previous = platform::next_item(self.previous, self.lanes, self.skip, self.end);
        self.is_done |= self.previous >= self.end;
        (!self.is_done).then_some(self.previous)
    }
}
