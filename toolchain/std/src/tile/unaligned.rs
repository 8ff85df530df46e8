//! Loads and stores of a tile whose rows are contiguous but not aligned, as in a matrix of odd width.
//!
//! These take only a tile that lies wholly inside its array, so they test no bounds. They give the same
//! result as the general accesses, which are all that the CPU has.

use core::array::from_fn;

use super::Tile;
use super::addresses::Addresses;
use super::shape::Shape;
use crate::{Plain, vector};

impl<T: Plain, S: Shape> Tile<T, S> {
    /// Whether they apply to this tile. Its vectors must have four items, each aligned to its size.
    pub(super) const HAS_UNALIGNED_PATHS: bool =
        cfg!(target_os = "cuda") && Self::LAYOUT.lanes == 4 && size_of::<T>() == align_of::<T>();

    /// With no branch between its loads, a thread has all of them in flight before it packs narrow items
    /// into words.
    ///
    /// # Safety
    /// The tile must lie inside the array, whose rows must be contiguous.
    /// [`HAS_UNALIGNED_PATHS`](Self::HAS_UNALIGNED_PATHS) must hold.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn load_unaligned<const N: usize>(addresses: Addresses<T, N>) -> Self {
        let mut tile = Self::uninit();
        // SAFETY: the caller guarantees the vector's items in the array, and its length.
        Self::LAYOUT.each_vector(|place| unsafe {
            let first = addresses.row(place.coordinates()).add(place.column);
            tile.set_vector::<4>(place, from_fn(|lane| first.add(lane).read()));
        });
        tile
    }

    /// Each store that fills only a part of a sector is a transaction of its own in the L2 cache. So this
    /// stores aligned pairs of items, which takes two or three stores for a vector in place of four.
    ///
    /// # Safety
    /// As for [`load_unaligned`](Self::load_unaligned), and the caller's items there must be its to write.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn store_unaligned<const N: usize>(&self, addresses: Addresses<T, N>) {
        // SAFETY: the caller guarantees the vector's items in the array, and its length. Each pair starts
        // at a multiple of its size.
        Self::LAYOUT.each_vector(|place| unsafe {
            let first = addresses.row(place.coordinates()).add(place.column).cast_mut();
            let [a, b, c, d] = self.get_vector(place);
            if vector::is_aligned::<T, 2>(first) {
                vector::store(first, [a, b]);
                vector::store(first.add(2), [c, d]);
            } else {
                first.write(a);
                vector::store(first.add(1), [b, c]);
                first.add(3).write(d);
            }
        });
    }
}
