//! A reduction of groups of items, whose size is known only when the kernel runs.

use super::memory::Memory;
use super::shape::Shape1;
use super::threads::{THREADS, WARP, barrier, running};
use super::{Pure, Tile};
use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::position::{note_block_wide, note_same_in_block};

impl<T: Plain> Tile<T, Shape1<THREADS>> {
    /// Combines each group of items whose indices differ only in the bits of `mask`. A group's first
    /// item becomes its result, and the others become `None`.
    ///
    /// Seen as a matrix whose `width` is a power of two, the tile has its rows reduced by the mask
    /// `width - 1`, and its columns by `!(width - 1)`. The order is fixed by the mask.
    #[inline(always)]
    #[track_caller]
    pub fn group_reduce(
        mut self,
        mask: usize,
        combine: impl Fn(T, T) -> T + Pure,
    ) -> Tile<Option<T>, Shape1<THREADS>> {
        note_block_wide();
        note_same_in_block(mask);
        // Item `i` is in thread `i`, so the low bits of the mask are within a warp.
        let mask = mask as u32 % THREADS as u32;
        // On the CPU all kernels with this type of item share one copy, which is much quicker to compile.
        #[cfg(not(target_os = "cuda"))]
        let combine: &dyn Fn(T, T) -> T = &combine;
        self.combine_groups(mask, &combine);
        Tile::from_places(|place| {
            // SAFETY: `from_places` passes the places of this shape that the caller holds.
            (place.column as u32 & mask == 0).then_some(unsafe { self.get(place) })
        })
    }

    /// Leaves each group's result in its first item.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), inline(never))]
    #[track_caller]
    fn combine_groups(&mut self, mask: u32, combine: &impl Fn(T, T) -> T) {
        for flip in bits(mask % WARP as u32) {
            self.combine_lanes(flip, combine);
        }
        if mask >= WARP as u32 {
            self.combine_warps(mask, combine);
        }
    }

    /// Combines each item whose index lacks the bit `flip` with the one that has it. What becomes of the
    /// latter is not specified. This works in place, because on the CPU a tile is costly to copy.
    #[inline(always)]
    #[track_caller]
    fn combine_lanes(&mut self, flip: u32, combine: &impl Fn(T, T) -> T) {
        // SAFETY: each place is the caller's. A caller that runs the whole block holds all items, in the
        // order of their slots.
        Self::each_place(|place| unsafe {
            let own = self.get(place);
            let other = if cfg!(target_os = "cuda") || running().len() == 1 {
                platform::shuffle(Shuffle::Xor, u32::MAX, own, flip, WARP as u32).0
            } else if place.column as u32 & flip == 0 {
                self.get(place.lane(flip as usize))
            } else {
                return;
            };
            self.set(place, combine(own, other));
        });
    }

    /// The same for the bits of `mask` that tell warps apart. Each halves the items that are left.
    #[inline(always)]
    #[track_caller]
    fn combine_warps(&mut self, mask: u32, combine: &impl Fn(T, T) -> T) {
        let memory = Memory::<T>::new(THREADS);
        let slot = |item: u32| memory.data().wrapping_add(item as usize);
        barrier();
        for flip in bits(mask & !(WARP as u32 - 1)) {
            let so_far = mask & (2 * flip - 1);
            // SAFETY: each place is the caller's. An item's slot is written only in the round of its
            // lowest bit in the mask, and is read after that round's barrier.
            unsafe {
                Self::each_place(|place| {
                    if place.column as u32 & so_far == flip {
                        slot(place.column as u32).write(self.get(place));
                    }
                });
                barrier();
                Self::each_place(|place| {
                    if place.column as u32 & so_far == 0 {
                        let other = slot(place.column as u32 | flip).read();
                        self.set(place, combine(self.get(place), other));
                    }
                });
            }
        }
    }
}

/// Each bit that is set in `mask`, from the lowest on.
#[inline(always)]
fn bits(mut mask: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let lowest = mask & mask.wrapping_neg();
        mask ^= lowest;
        (lowest != 0).then_some(lowest)
    })
}
