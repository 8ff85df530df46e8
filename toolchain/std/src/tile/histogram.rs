//! Counters that are private to a block.

use core::panic::RefUnwindSafe;

use super::memory::{Memory, is_apart};
use super::threads::{THREADS, barrier, each_of, running};
use super::{Shape1, Shared};
use crate::atomic::{AtomicU32, Ordering::Relaxed};
use crate::platform;
use crate::position::{note_block_wide, note_same_in_block};

/// `BINS` counters in shared memory, which start at zero.
///
/// An atomic there is many times faster than one in global memory that all blocks contend for. So each
/// block counts for itself, and adds its counts to the whole at the end.
pub struct Histogram<const BINS: usize> {
    memory: Memory<u32>,
}

impl<const BINS: usize> RefUnwindSafe for Histogram<BINS> {}

impl<const BINS: usize> Histogram<BINS> {
    /// A histogram with nothing counted.
    #[inline(always)]
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it is a block-wide operation, not a value")]
    pub fn new() -> Self {
        let len = Shared::<u32, Shape1<BINS>>::GEOMETRY.len();
        // SAFETY: each bin is in the memory, and goes to one thread.
        let clear = |data: *mut u32| each_of(BINS, |bin| unsafe { data.add(bin).write(0) });
        Self { memory: Memory::written(len, clear) }
    }

    /// Counts one item. Call it from a tile's closure, such as that of [`Tile::for_each`](super::Tile::for_each).
    ///
    /// # Panics
    /// If there is no such bin.
    #[inline(always)]
    #[track_caller]
    pub fn count(&self, bin: usize) {
        check!(bin < BINS, "there is no bin {} among {}", bin, BINS);
        let text = &"`count` must be in a tile's closure, or in `tile::once`: every thread runs the rest of a kernel";
        platform::require(is_apart(), text);
        // SAFETY: the bin exists, and between `new` and `counts` it is accessed only as an atomic.
        unsafe { AtomicU32::from_ptr(self.memory.data().add(bin)) }.fetch_add(1, Relaxed);
    }

    /// The counts, once every thread has finished counting.
    #[inline(always)]
    #[track_caller]
    pub fn counts(self) -> Shared<u32, Shape1<BINS>> {
        note_block_wide();
        // A thread that finished another histogram could go on counting in this one.
        note_same_in_block(self.memory.data().addr());
        barrier();
        Shared::in_memory(self.memory)
    }

    /// Adds the counts to `totals`, which all blocks share.
    ///
    /// # Panics
    /// If `totals` is shorter, and a bin that it lacks is not empty.
    #[inline(always)]
    #[track_caller]
    pub fn merge_into(self, totals: &[AtomicU32]) {
        let counts = self.counts();
        for thread in running() {
            for bin in (thread..BINS).step_by(THREADS).filter(|&bin| counts[[bin]] > 0) {
                check!(
                    bin < totals.len(),
                    "bin {} is not empty, but there are only {} totals",
                    bin,
                    totals.len()
                );
                totals[bin].fetch_add(counts[[bin]], Relaxed);
            }
        }
    }
}
