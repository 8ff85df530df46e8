//! One pass over a thread's columns of a row, a vector at a time.
//!
//! If a row fits in its team's registers, each pass loads it in the same way, with no loop. The link step
//! merges equal loads of an input, so the row is read only once.

use core::array::from_fn;

use super::Inputs;
use super::vectors::Vectors;
use super::visitors::Visitor;
use crate::platform;

pub(super) struct Pass<'v, I, V> {
    pub inputs: I,
    pub visitor: &'v mut V,
    pub vectors: Vectors,
}

/// In each method, the inputs must have the row's length, and `L` must be the row's number of lanes.
impl<I: Inputs, V: Visitor<I::Item>> Pass<'_, I, V> {
    /// A thread holds at most `HELD` vectors.
    ///
    /// # Safety
    /// See above.
    #[inline]
    pub unsafe fn run<const L: usize, const HELD: usize>(mut self) {
        // Loading far ahead hides the memory's latency, but wide inputs take many registers. Those that the
        // last pass is the first to read are weights as a rule, which are in the cache.
        // SAFETY: the caller guarantees the same.
        unsafe {
            if const { size_of::<[I::Item; L]>() <= 16 } {
                self.run_with::<L, HELD, HELD, 4>();
            } else if const { V::IS_LAST } {
                self.run_with::<L, HELD, 2, 2>();
            } else if const { size_of::<[I::Item; L]>() <= 32 } {
                self.run_with::<L, HELD, HELD, 2>();
            } else {
                self.run_with::<L, HELD, 4, 2>();
            }
        }
    }

    /// # Safety
    /// See above.
    #[inline(always)]
    unsafe fn run_with<
        const L: usize,
        const HELD: usize,
        const AHEAD: usize,
        const BATCH: usize,
    >(
        &mut self,
    ) {
        // SAFETY: the caller guarantees the same.
        unsafe {
            match self.vectors.team.is_usual {
                true => self.run_held::<L, HELD, AHEAD>(),
                false => self.run_in_batches::<L, BATCH>(),
            }
        }
    }

    /// For a usual row. It is loaded `AHEAD` vectors before it is visited.
    ///
    /// # Safety
    /// See above.
    #[inline(always)]
    unsafe fn run_held<const L: usize, const HELD: usize, const AHEAD: usize>(&mut self) {
        let vectors @ Vectors { first, .. } = self.vectors;
        // SAFETY: the row has only whole vectors, and these columns start this thread's, each once.
        unsafe {
            let mut queue = self.load_batch::<L, AHEAD>(first);
            if !self.has_vectors::<L>() {
                self.visit_slowly::<L>(first);
                return;
            }
            for index in 0..HELD {
                // Shifting the queue keeps it in registers even if this loop is too long to unroll.
                let (column, items) = (vectors.after(first, index), queue[0]);
                queue = from_fn(|place| queue[(place + 1).min(AHEAD - 1)]);
                if index + AHEAD < HELD {
                    queue[AHEAD - 1] = self.inputs.load_if(vectors.after(column, AHEAD), vectors);
                }
                if !vectors.is_whole(column) {
                    break;
                }
                self.visitor.visit(column, items);
            }
        }
    }

    /// For any row. All `BATCH` vectors are loaded before any of them is visited.
    ///
    /// # Safety
    /// See above.
    #[inline(always)]
    unsafe fn run_in_batches<const L: usize, const BATCH: usize>(&mut self) {
        let vectors = self.vectors;
        // SAFETY: `column` goes through the starts of this thread's vectors, each once. Of one that is
        // not whole, only the columns in the row are visited.
        unsafe {
            let mut column = self.visit_head::<L>();
            if self.has_vectors::<L>() {
                while vectors.is_whole(column) {
                    platform::keep_rolled();
                    let mut queue = self.load_batch::<L, BATCH>(column);
                    for _ in 0..BATCH {
                        if !vectors.is_whole(column) {
                            break;
                        }
                        self.visitor.visit(column, queue[0]);
                        queue = from_fn(|place| queue[(place + 1).min(BATCH - 1)]);
                        column = vectors.after(column, 1);
                    }
                }
            } else {
                column = self.visit_slowly::<L>(column);
            }
            self.visit_singly(column, vectors.len);
        }
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(&self) -> bool {
        self.inputs.has_vectors::<L>(self.vectors.shift) & self.visitor.takes_vectors()
    }

    /// # Safety
    /// `first` must be the start of one of this thread's vectors.
    #[inline(always)]
    unsafe fn load_batch<const L: usize, const B: usize>(&self, first: usize) -> [[I::Item; L]; B] {
        // SAFETY: each column starts a later vector of this thread's.
        from_fn(|index| unsafe {
            self.inputs.load_if(self.vectors.after(first, index), self.vectors)
        })
    }

    /// Visits the row's first vector if it is this thread's and is cut short. Returns the start of the
    /// thread's next vector.
    ///
    /// # Safety
    /// See above.
    #[inline(always)]
    unsafe fn visit_head<const L: usize>(&mut self) -> usize {
        let vectors @ Vectors { team, len, shift, first, .. } = self.vectors;
        if (team.rank != 0) | (shift == 0) {
            return first;
        }
        // SAFETY: the first thread has the first vector, of which these columns are in the row.
        unsafe { self.visit_singly(0, len.min(L - shift)) };
        vectors.after(first, 1)
    }

    /// Visits whole vectors from `column` on, whatever their layout. Returns the start of the next.
    ///
    /// # Safety
    /// `column` must be the start of one of this thread's vectors.
    #[inline(always)]
    unsafe fn visit_slowly<const L: usize>(&mut self, mut column: usize) -> usize {
        while self.vectors.is_whole(column) {
            platform::keep_rolled();
            // SAFETY: this is one of the thread's vectors, and all of it is in the row.
            unsafe {
                self.visitor.visit(column, self.inputs.load::<L>(column, self.vectors.shift))
            };
            column = self.vectors.after(column, 1);
        }
        column
    }

    /// # Safety
    /// The columns from `column` to `end` must be this thread's, and in the row.
    #[inline(always)]
    unsafe fn visit_singly(&mut self, mut column: usize, end: usize) {
        while self.vectors.team.is_below(column, end) {
            platform::keep_rolled();
            // SAFETY: the caller guarantees that the column is this thread's, and in bounds.
            unsafe { self.visitor.visit(column, self.inputs.load::<1>(column, 0)) };
            column = self.vectors.team.narrow(column + 1);
        }
    }
}
