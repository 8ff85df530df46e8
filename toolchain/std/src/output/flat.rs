//! How a thread walks an output of one axis.

use crate::position::ThreadPosition;

/// A grid-stride loop. Its positions are in bounds, and only increase.
pub(super) struct Flat {
    next: usize,
    step: usize,
    len: usize,
}

impl Flat {
    #[inline(always)]
    pub(super) fn new(len: usize, thread: ThreadPosition) -> Self {
        let (first, step) = thread.in_grid();
        // A launch has fewer than 2^63 threads, and an array has fewer than 2^63 elements, so
        // adding a step never overflows.
        Self { next: first as usize, step: step as usize, len: len.min(isize::MAX as usize) }
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<usize> {
        let position = self.next;
        let is_inside = position < self.len;
        self.next += if is_inside { self.step } else { 0 };
        is_inside.then_some(position)
    }
}
