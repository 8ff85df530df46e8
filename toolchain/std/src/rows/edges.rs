//! The part of a pass that visits a row's edges: the head before its whole vectors, and the tail after them.
//!
//! An edge has few items, but a whole warp waits while one of its threads visits them. In a short row that can
//! take as long as all the vectors, so each kind of pass takes the cheapest way that it may.

use super::Inputs;
use super::pass::Pass;
use super::vectors::Vectors;
use super::visitors::Visitor;
use crate::platform;

/// In each method, the inputs must have the row's length, and `L` must be the row's number of lanes.
impl<I: Inputs, V: Visitor<I::Item>> Pass<'_, I, V> {
    /// Visits what comes before this thread's whole vectors.
    ///
    /// # Safety
    /// See above.
    #[inline(always)]
    pub unsafe fn visit_edges_before<const L: usize>(&mut self) {
        // SAFETY: the caller guarantees the inputs, and a head is visited only by its owner.
        unsafe {
            if const { V::IS_TOTAL } {
                if !self.is_tiny::<L>() {
                    self.share_edges::<L>();
                }
            } else if self.visitor.needs_order() && self.has_head() {
                // A head ends where a vector starts, so pieces of growing size are each aligned.
                let count = L - self.vectors.shift;
                self.visit_piece::<L, 1>(0, count);
                self.visit_piece::<L, 2>(count & 1, count);
                self.visit_piece::<L, 4>(count & 3, count);
            }
        }
    }

    /// Visits what comes after them.
    ///
    /// # Safety
    /// `column` must be the start of this thread's first vector that is not whole.
    #[inline(always)]
    pub unsafe fn visit_edges_after<const L: usize>(&mut self, column: usize) {
        let Vectors { team, len, shift, .. } = self.vectors;
        if (V::IS_TOTAL && !self.is_tiny::<L>()) || team.edge_bits == 0 {
            return;
        }
        // If the order is free, the head's owner and the tail's run the same instructions side by side.
        // Only a thread that has both goes round twice.
        let mut has_head = !self.visitor.needs_order() && self.has_head();
        let mut has_tail = team.is_below(column, len);
        while has_head | has_tail {
            platform::keep_rolled();
            let (start, end) = if has_head { (0, L - shift) } else { (column, len) };
            let (start, count) = (team.narrow(start), team.narrow(end - start));
            // A piece comes after the smaller ones in a head, and after the larger ones in a tail.
            let place =
                |size: usize| start + (count & if has_head { size - 1 } else { !(2 * size - 1) });
            // SAFETY: the pieces are the columns of an edge that is this thread's, and each is aligned.
            unsafe {
                self.visit_piece::<L, 4>(place(4), count);
                self.visit_piece::<L, 2>(place(2), count);
                self.visit_piece::<L, 1>(place(1), count);
            }
            (has_head, has_tail) = (false, has_head & has_tail);
        }
    }

    /// Whether the row is shorter than a vector. Its team is then one thread as a rule, for which pieces
    /// are faster than single items.
    #[inline(always)]
    fn is_tiny<const L: usize>(&self) -> bool {
        let Vectors { team, len, .. } = self.vectors;
        // The first form is a launch constant.
        if team.is_usual { team.held == 0 } else { len < L }
    }

    /// Whether the row has a head, and it is this thread's.
    #[inline(always)]
    fn has_head(&self) -> bool {
        let Vectors { team, shift, .. } = self.vectors;
        (team.rank + 1 == team.size) & (shift != 0)
    }

    /// Deals the items of both edges out to the team's threads, one at a time.
    ///
    /// # Safety
    /// See above.
    #[inline(always)]
    unsafe fn share_edges<const L: usize>(&mut self) {
        let Vectors { team, len, shift, .. } = self.vectors;
        let head = shift.wrapping_neg() % L;
        let in_vectors = (len - head) / L * L;
        let (count, mut item) = ((len - in_vectors) as u32, team.rank);
        while (team.edge_bits != 0) & (item < count) {
            platform::keep_rolled();
            let column = item as usize + if item < head as u32 { 0 } else { in_vectors };
            // SAFETY: the edges have `count` columns, which are in the row. This visitor takes any thread's.
            unsafe { self.visit_items::<1>(column) };
            item += team.size;
        }
    }

    /// An edge of `count` columns has a piece for each bit of that number. This visits the piece of `P`
    /// columns, if there is one.
    ///
    /// # Safety
    /// If so, it must start at `column`, which is a multiple of `P` into a vector, and be this thread's.
    #[inline(always)]
    unsafe fn visit_piece<const L: usize, const P: usize>(&mut self, column: usize, count: usize) {
        let team = self.vectors.team;
        if const { P < L } && count as u32 & team.edge_bits & P as u32 != 0 {
            // SAFETY: the caller guarantees the columns.
            unsafe { self.visit_items::<P>(column) };
        }
    }

    /// # Safety
    /// The `P` columns from `column` on must be in the row, and suit the visitor.
    #[inline(always)]
    unsafe fn visit_items<const P: usize>(&mut self, column: usize) {
        let column = self.vectors.team.narrow(column);
        // SAFETY: the caller guarantees the columns.
        unsafe { self.visitor.visit(column, self.inputs.load_items::<P>(column, self.vectors)) }
    }
}
