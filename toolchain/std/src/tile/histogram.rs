//! Counters and sums that are private to a block.

use core::panic::RefUnwindSafe;

use super::memory::{Memory, is_in_closure};
use super::threads::{THREADS, barrier, each_of, running};
use super::{Shape1, Shared};
use crate::atomic::{AtomicF32, AtomicF64, AtomicI32, AtomicI64, AtomicU32, AtomicU64, Ordering};
use crate::position::{note_block_wide, note_same_in_block};
use crate::{Plain, platform};

/// What a [`Histogram`] can add up: an integer or a float of 32 or 64 bits.
pub trait Weight: sealed::Weight {}

impl<T: sealed::Weight> Weight for T {}

mod sealed {
    pub trait Weight: super::Plain + Default + PartialEq + From<u8> {
        /// It has the size and the alignment of `Self`.
        type Atomic;

        fn add_to(self, sum: &Self::Atomic);
    }
}

macro_rules! weights {
    ($($weight:ty: $atomic:ty),*) => {$(
        impl sealed::Weight for $weight {
            type Atomic = $atomic;

            #[inline(always)]
            fn add_to(self, sum: &$atomic) {
                sum.fetch_add(self, Ordering::Relaxed);
            }
        }
    )*};
}

weights!(u32: AtomicU32, i32: AtomicI32, f32: AtomicF32, u64: AtomicU64, i64: AtomicI64, f64: AtomicF64);

/// The link step knows this function by its name. Unlike a kernel's own atomics, it does not keep one thread
/// from standing for the block on `cpu`.
///
/// # Safety
/// `sum` must be in the block's shared memory, and be accessed only as an atomic until the next barrier.
#[inline]
#[cfg_attr(target_os = "cuda", rustc_no_mir_inline)]
pub(super) unsafe fn add_in_block<T: Weight>(sum: *mut T, weight: T) {
    // SAFETY: the caller guarantees the memory, and the atomic has the layout of `T`.
    weight.add_to(unsafe { &*sum.cast() });
}

/// `BINS` sums in shared memory, which start at zero.
///
/// An atomic there is many times faster than one in global memory that all blocks contend for. So each
/// block counts for itself, and adds its counts to the whole at the end. As with any atomics, the rounding
/// of floats can differ between runs.
pub struct Histogram<const BINS: usize, T = u32> {
    memory: Memory<T>,
}

impl<const BINS: usize, T> RefUnwindSafe for Histogram<BINS, T> {}

impl<const BINS: usize, T: Weight> Histogram<BINS, T> {
    /// A histogram with nothing counted.
    #[inline(always)]
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it is a block-wide operation, not a value")]
    pub fn new() -> Self {
        // SAFETY: each bin is in the memory, and goes to one thread.
        let clear =
            |data: *mut T| each_of(BINS, |bin| unsafe { data.add(bin).write(T::default()) });
        Self { memory: Memory::written(Shared::<T, Shape1<BINS>>::GEOMETRY.len(), clear) }
    }

    /// Adds one to a bin. See [`add`](Self::add).
    #[inline(always)]
    #[track_caller]
    pub fn count(&self, bin: usize) {
        self.add(bin, T::from(1));
    }

    /// Adds `weight` to a bin. Call it from a tile's closure, such as that of [`for_each`](super::Tile::for_each).
    ///
    /// # Panics
    /// If there is no such bin.
    #[inline(always)]
    #[track_caller]
    pub fn add(&self, bin: usize, weight: T) {
        check!(bin < BINS, "there is no bin {} among {}", bin, BINS);
        let text = &"add to a histogram in a tile's closure, or in `tile::once`, because every thread runs the rest of a kernel";
        platform::require(is_in_closure(), text);
        // SAFETY: the bin exists, and between `new` and `counts` it is accessed only as an atomic.
        unsafe { add_in_block(self.memory.data().add(bin), weight) };
    }

    /// The sums, once every thread has finished adding.
    #[inline(always)]
    #[track_caller]
    pub fn counts(self) -> Shared<T, Shape1<BINS>> {
        note_block_wide();
        // A thread that finished another histogram could go on counting in this one.
        note_same_in_block(self.memory.data().addr());
        barrier();
        Shared::in_memory(self.memory)
    }

    /// Adds the sums to `totals`, which all blocks share.
    ///
    /// # Panics
    /// If `totals` is shorter, and a bin that it lacks is not zero.
    #[inline(always)]
    #[track_caller]
    pub fn merge_into(self, totals: &[T::Atomic]) {
        let counts = self.counts();
        for thread in running() {
            for bin in (thread..BINS).step_by(THREADS).filter(|&bin| counts[[bin]] != T::default())
            {
                check!(
                    bin < totals.len(),
                    "bin {} is not empty, but there are only {} totals",
                    bin,
                    totals.len()
                );
                counts[[bin]].add_to(&totals[bin]);
            }
        }
    }
}
