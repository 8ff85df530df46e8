//! How a thread walks an output of one axis.

use crate::platform;
use crate::position::ThreadPosition;
use crate::walk::Walk;

/// A grid-stride loop over vectors. Its positions are in bounds, and only increase.
pub(super) struct Flat(Walk);

impl Flat {
    #[inline(always)]
    pub(super) fn new(len: usize, thread: ThreadPosition) -> Self {
        let (thread, threads) = thread.in_grid();
        // Vectors must not leave most threads idle. This also keeps `threads * lanes` below 2^63.
        let lanes = platform::lanes();
        let lanes = if (threads as usize) < len / lanes * 2 { lanes } else { 1 };
        Self(Walk::new(len, (thread as usize, threads as usize), lanes))
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<usize> {
        self.0.next()
    }
}
