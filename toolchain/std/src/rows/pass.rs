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
        let Vectors { team, first, .. } = self.vectors;
        // SAFETY: each step starts at the vector of this thread's before which the last one has stopped.
        unsafe {
            let queue = from_fn(|index| self.load_held::<L>(index));
            self.visit_edges_before::<L>();
            let column = if self.has_vectors::<L>() {
                let column = self.visit_held::<L, HELD, AHEAD>(queue);
                if team.is_long { self.visit_in_batches::<L, BATCH>(column) } else { column }
            } else {
                self.visit_slowly::<L>(first)
            };
            self.visit_edges_after::<L>(team.narrow(column));
        }
    }

    /// This thread's vector of that `index`, if it is one that stays in registers.
    ///
    /// # Safety
    /// See above.
    #[inline(always)]
    unsafe fn load_held<const L: usize>(&self, index: usize) -> [I::Item; L] {
        let vectors @ Vectors { first, .. } = self.vectors;
        // SAFETY: the column starts one of this thread's vectors.
        unsafe { self.inputs.load_if(vectors.after(first, index), vectors.for_held(index)) }
    }

    /// Visits the vectors that stay in registers, and returns the start of the next. Each is loaded `AHEAD`
    /// vectors before it is visited.
    ///
    /// # Safety
    /// The inputs must have vectors, and `queue` must hold the first.
    #[inline(always)]
    unsafe fn visit_held<const L: usize, const HELD: usize, const AHEAD: usize>(
        &mut self,
        mut queue: [[I::Item; L]; AHEAD],
    ) -> usize {
        let vectors @ Vectors { first, .. } = self.vectors;
        for index in 0..HELD {
            // Shifting the queue keeps it in registers even if this loop is too long to unroll.
            let (column, items) = (vectors.after(first, index), queue[0]);
            queue = from_fn(|place| queue[(place + 1).min(AHEAD - 1)]);
            if index + AHEAD < HELD {
                // SAFETY: the caller guarantees the inputs' length.
                queue[AHEAD - 1] = unsafe { self.load_held(index + AHEAD) };
            }
            if !vectors.for_held(index).is_whole(column) {
                return column;
            }
            // SAFETY: this is one of the thread's vectors, and all of it is in the row.
            unsafe { self.visitor.visit(column, items) };
        }
        vectors.after(first, HELD)
    }

    /// Visits whole vectors from `column` on, and returns the start of the next. All `BATCH` vectors are
    /// loaded before any of them is visited.
    ///
    /// # Safety
    /// The inputs must have vectors, and `column` must be the start of one of this thread's.
    #[inline(always)]
    unsafe fn visit_in_batches<const L: usize, const BATCH: usize>(
        &mut self,
        mut column: usize,
    ) -> usize {
        let vectors = self.vectors;
        while vectors.is_whole(column) {
            platform::keep_rolled();
            // SAFETY: each column starts a later vector of this thread's.
            let load =
                |index| unsafe { self.inputs.load_if(vectors.after(column, index), vectors) };
            let mut queue: [[I::Item; L]; BATCH] = from_fn(load);
            for _ in 0..BATCH {
                if !vectors.is_whole(column) {
                    break;
                }
                // SAFETY: this is one of the thread's vectors, and all of it is in the row.
                unsafe { self.visitor.visit(column, queue[0]) };
                queue = from_fn(|place| queue[(place + 1).min(BATCH - 1)]);
                column = vectors.after(column, 1);
            }
        }
        column
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(&self) -> bool {
        self.inputs.has_vectors::<L>(self.vectors.shift) & self.visitor.takes_vectors()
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
}
