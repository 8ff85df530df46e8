//! One operand's way from global memory, through registers, into shared memory.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_std::{thread, vector};

use super::{PATCH, Shape};
use crate::THREADS;
use crate::access::read;
use crate::matmul::{Factor, Operand, Piece};

/// The elements from one value of K to the next in shared memory. The padding spreads a
/// transposing write over all banks.
pub const fn pitch(outer: usize) -> usize {
    outer + PATCH
}

const MAX_VECTORS: usize = 4;

/// A step of K by `SHEETS` sheets of the outer axis. `SIDE` is 0 for A, and 1 for B. In shared
/// memory the outer axis is the contiguous one, whatever it is in global memory. There are two
/// buffers.
pub(super) struct Panel<'a, T: Factor, S, const SIDE: usize, const SHEETS: usize> {
    operand: &'a Operand,
    /// Whether a thread's vectors run along K, rather than along the outer axis.
    along_k: bool,
    /// Whether vector loads can be used wherever K has a whole step left: none crosses an edge.
    whole: bool,
    /// The thread's first vector: its place in the panel, and in the next step in global memory.
    outer: u32,
    k: u32,
    source: *const u8,
    /// How much of the outer axis lies inside the matrix.
    outer_inside: u32,
    /// Only the first `VECTORS` are used.
    fetched: [[T; PATCH]; MAX_VECTORS],
    shared: *mut T::Accumulator,
    shape: PhantomData<S>,
}

impl<'a, T: Factor, S: Shape, const SIDE: usize, const SHEETS: usize>
    Panel<'a, T, S, SIDE, SHEETS>
{
    const K: usize = S::TILE.k;
    const OUTER: usize = SHEETS * S::SHEET[SIDE];
    const PITCH: usize = pitch(Self::OUTER);
    const ALL_VECTORS: usize = Self::OUTER * Self::K / PATCH;
    const VECTORS: usize = Self::ALL_VECTORS.div_ceil(THREADS as usize);
    /// A thread's vectors lie this far apart along the outer axis.
    const SPACING: usize = Self::OUTER / Self::VECTORS;

    #[inline(always)]
    pub fn new(
        operand: &'a Operand,
        vectors: bool,
        piece: &Piece,
        first: u64,
        shared: *mut T::Accumulator,
    ) -> Self {
        const { assert!(Self::VECTORS <= MAX_VECTORS) };
        let along_k = operand.along_k();
        let thread = thread::thread_idx_x() as usize;
        let (outer, k) = match along_k {
            true => (thread / (Self::K / PATCH), thread % (Self::K / PATCH) * PATCH),
            false => (thread % (Self::SPACING / PATCH) * PATCH, thread / (Self::SPACING / PATCH)),
        };
        let outer_inside = (operand.outer - first).min(Self::OUTER as u64) as u32;
        Self {
            operand,
            along_k,
            whole: vectors && (along_k || outer_inside.is_multiple_of(PATCH as u32)),
            outer: outer as u32,
            k: k as u32,
            source: operand.at(piece.batch, first + outer as u64, piece.k_start + k as u64),
            outer_inside,
            fetched: [[T::ZERO; PATCH]; MAX_VECTORS],
            shared,
            shape: PhantomData,
        }
    }

    /// A thin panel has fewer vectors than the block has threads.
    #[inline(always)]
    fn is_idle() -> bool {
        Self::ALL_VECTORS < THREADS as usize && thread::thread_idx_x() as usize >= Self::ALL_VECTORS
    }

    /// Where this panel's shared memory ends.
    #[inline(always)]
    pub fn end(&self) -> *mut T::Accumulator {
        self.shared.wrapping_add(2 * Self::K * Self::PITCH)
    }

    /// Reads the next step into registers, given how much of K is `left`. What lies past that
    /// reads as zero.
    ///
    /// # Safety
    /// `left` must be true of the operand.
    #[inline(always)]
    pub unsafe fn fetch(&mut self, left: i64) {
        if Self::is_idle() {
            return;
        }
        let Operand { outer_stride, k_stride, .. } = *self.operand;
        let source = self.source;
        let vector_at =
            |i: usize| source.wrapping_offset((i * Self::SPACING) as isize * outer_stride as isize);
        if self.whole && left >= Self::K as i64 {
            for i in 0..Self::VECTORS {
                let outer = self.outer + (i * Self::SPACING) as u32;
                // Past the edge the panel's first vector stands in. It feeds only sums that are
                // dropped.
                let back = if outer >= self.outer_inside { outer } else { 0 };
                let first = vector_at(i).wrapping_offset(-(back as isize) * outer_stride as isize);
                // SAFETY: that vector is inside the matrix, and aligned.
                self.fetched[i] = unsafe { vector::load(first.cast()) };
            }
        } else {
            let k_room = left.clamp(0, Self::K as i64) as i32 - self.k as i32;
            // What depends on `left` is not computed before the loop, and kept in registers.
            let outer_room =
                if k_room > 0 { self.outer_inside as i32 - self.outer as i32 } else { 0 };
            let stride = if self.along_k { k_stride } else { outer_stride };
            let stride = if k_room > 0 { stride } else { 0 };
            for i in 0..Self::VECTORS {
                let outer_room = outer_room - (i * Self::SPACING) as i32;
                let count = if self.along_k && outer_room > 0 { k_room } else { outer_room };
                self.fetched[i] = from_fn(|lane| match (lane as i32) < count {
                    // SAFETY: inside the matrix along both axes.
                    true => unsafe { read(vector_at(i), stride, lane as u32) },
                    false => T::ZERO,
                });
            }
        }
        self.source = source.wrapping_offset(Self::K as isize * k_stride as isize);
    }

    /// Writes what was fetched to one of the buffers.
    ///
    /// # Safety
    /// No thread may be reading that buffer.
    #[inline(always)]
    pub unsafe fn publish(&self, buffer: usize) {
        if Self::is_idle() {
            return;
        }
        let first = self.at(buffer, self.k as usize, self.outer as usize);
        for i in 0..Self::VECTORS {
            let values = self.fetched[i].map(T::cast);
            // SAFETY: the threads' vectors tile the buffer.
            unsafe {
                let first = first.add(i * Self::SPACING);
                if self.along_k {
                    for lane in 0..PATCH {
                        first.add(lane * Self::PITCH).write(values[lane]);
                    }
                } else {
                    vector::store(first, values);
                }
            }
        }
    }

    /// The values at `k` for the patch that starts at `outer` in each sheet.
    ///
    /// # Safety
    /// The buffer must have been published, with a barrier since.
    #[inline(always)]
    pub unsafe fn fragment(
        &self,
        buffer: usize,
        k: usize,
        outer: usize,
    ) -> [[T::Accumulator; PATCH]; SHEETS] {
        // SAFETY: the caller's promise.
        from_fn(|sheet| unsafe { vector::load(self.at(buffer, k, outer + sheet * S::SHEET[SIDE])) })
    }

    #[inline(always)]
    fn at(&self, buffer: usize, k: usize, outer: usize) -> *mut T::Accumulator {
        self.shared.wrapping_add((buffer * Self::K + k) * Self::PITCH + outer)
    }
}
