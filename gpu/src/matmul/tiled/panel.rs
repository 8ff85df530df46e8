//! One operand's way from global memory, through registers, into shared memory.

use core::array::from_fn;

use ferrokern_std::{thread, vector};

use super::{PATCH, SQUARE};
use crate::THREADS;
use crate::element::read;
use crate::matmul::{Factor, Operand, Piece};

/// The elements from one value of K to the next in shared memory. The padding spreads a
/// transposing write over all banks.
pub const fn pitch(outer: usize) -> usize {
    outer + PATCH
}

/// `K` values of K by `SQUARES * 64` of the outer axis. In shared memory the outer axis is the
/// contiguous one, whatever it is in global memory. There are two buffers.
pub struct Panel<'a, T: Factor, const SQUARES: usize, const K: usize> {
    operand: &'a Operand,
    /// Whether a thread's vectors run along K, rather than along the outer axis.
    along_k: bool,
    /// Whether vector loads can be used wherever K has a whole step left.
    whole: bool,
    /// The thread's first vector: its place in the panel, and in the next step in global memory.
    outer: u32,
    k: u32,
    source: *const u8,
    /// How much of the outer axis lies inside the matrix.
    outer_inside: u32,
    /// Only the first `VECTORS` are used.
    fetched: [[T; PATCH]; SQUARES],
    shared: *mut T::Accumulator,
}

impl<'a, T: Factor, const SQUARES: usize, const K: usize> Panel<'a, T, SQUARES, K> {
    const OUTER: usize = SQUARES * SQUARE;
    const PITCH: usize = pitch(Self::OUTER);
    const VECTORS: usize = Self::OUTER * K / PATCH / THREADS as usize;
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
        const { assert!(1 <= Self::VECTORS && Self::VECTORS <= SQUARES) };
        let along_k = operand.along_k();
        let thread = thread::thread_idx_x() as usize;
        let (outer, k) = match along_k {
            true => (thread / (K / PATCH), thread % (K / PATCH) * PATCH),
            false => (thread % (Self::SPACING / PATCH) * PATCH, thread / (Self::SPACING / PATCH)),
        };
        let offset = i64::from(piece.batch) * operand.batch_stride
            + (first as i64 + outer as i64) * operand.outer_stride
            + (piece.k_start as i64 + k as i64) * operand.k_stride;
        let outer_inside = (operand.outer - first).min(Self::OUTER as u64) as u32;
        Self {
            operand,
            along_k,
            whole: vectors && outer_inside == Self::OUTER as u32,
            outer: outer as u32,
            k: k as u32,
            source: operand.address.wrapping_offset(offset as isize),
            outer_inside,
            fetched: [[T::ZERO; PATCH]; SQUARES],
            shared,
        }
    }

    /// Where this panel's shared memory ends.
    #[inline(always)]
    pub fn end(&self) -> *mut T::Accumulator {
        self.shared.wrapping_add(2 * K * Self::PITCH)
    }

    /// Reads the next step into registers, given how much of K is `left`. What lies outside the
    /// matrix reads as zero.
    ///
    /// # Safety
    /// `left` must be true of the operand.
    #[inline(always)]
    pub unsafe fn fetch(&mut self, left: i64) {
        let Operand { outer_stride, k_stride, .. } = *self.operand;
        let source = self.source;
        let vector_at =
            |i: usize| source.wrapping_offset((i * Self::SPACING) as isize * outer_stride as isize);
        if self.whole && left >= K as i64 {
            for i in 0..Self::VECTORS {
                // SAFETY: the whole panel is inside the matrix, and aligned.
                self.fetched[i] = unsafe { vector::load(vector_at(i).cast()) };
            }
        } else {
            let k_room = left.clamp(0, K as i64) as i32 - self.k as i32;
            for i in 0..Self::VECTORS {
                let outer_room =
                    self.outer_inside as i32 - (self.outer as usize + i * Self::SPACING) as i32;
                let (stride, along, across) = match self.along_k {
                    true => (k_stride, k_room, outer_room),
                    false => (outer_stride, outer_room, k_room),
                };
                let count = if across > 0 { along } else { 0 };
                self.fetched[i] = from_fn(|lane| match (lane as i32) < count {
                    // SAFETY: inside the matrix along both axes.
                    true => unsafe { read(vector_at(i), stride, lane as u32) },
                    false => T::ZERO,
                });
            }
        }
        self.source = source.wrapping_offset(K as isize * k_stride as isize);
    }

    /// Writes what was fetched to one of the buffers.
    ///
    /// # Safety
    /// No thread may be reading that buffer.
    #[inline(always)]
    pub unsafe fn publish(&self, buffer: usize) {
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

    /// The values at `k` for the patch that starts at `outer` in each square.
    ///
    /// # Safety
    /// The buffer must have been published, with a barrier since.
    #[inline(always)]
    pub unsafe fn fragment(
        &self,
        buffer: usize,
        k: usize,
        outer: usize,
    ) -> [[T::Accumulator; PATCH]; SQUARES] {
        // SAFETY: the caller's promise.
        from_fn(|square| unsafe { vector::load(self.at(buffer, k, outer + square * SQUARE)) })
    }

    #[inline(always)]
    fn at(&self, buffer: usize, k: usize, outer: usize) -> *mut T::Accumulator {
        self.shared.wrapping_add((buffer * K + k) * Self::PITCH + outer)
    }
}
