//! Writes a matrix from registers to its tile, without TMA.
//!
//! The array's rows are aligned to 16 bytes, and own their last 16. So a vector whose first item is inside the
//! array can be stored whole, and a clipped tile needs no code of its own.

use core::array::from_fn;
use core::hint::select_unpredictable;
use core::mem::transmute_copy;

use super::ProductTile;
use super::current::is_alone;
use super::fragments::{Fragments, Place, WARPGROUP_ROWS};
use super::matrix::Reader;
use super::roles::{lane, reconverge};
use crate::entry::unrolled;
use crate::platform::{self, Shuffle};
use crate::{Plain, vector};

impl<T: Plain, const N: usize, const R: usize, const C: usize> ProductTile<'_, T, N, R, C> {
    /// # Safety
    /// The whole warp must make this call, as a consumer.
    #[inline(always)]
    pub(super) unsafe fn store_from_registers(&self, items: Reader<'_, T, R, C>) {
        if is_alone() {
            return Fragments::<R, C>::each(|place| {
                if let Some(item) = self.address(place) {
                    // SAFETY: the thread has every place, and the item is inside its own tile.
                    unsafe { item.write(items.get(place)) };
                }
            });
        }
        // SAFETY: the caller guarantees the warp, and `C` is a multiple of 16.
        unsafe {
            // The pairs of four lanes would fill only half of a sector of 32 bytes with 16-bit items.
            if const { size_of::<T>() != 2 } {
                self.store_vectors::<1>(items);
            } else if const { C.is_multiple_of(32) } {
                self.store_vectors::<4>(items);
            } else {
                self.store_vectors::<2>(items);
            }
        }
    }

    /// Stores so many `PAIRS` of a row at a time, which a lane gathers from its neighbours.
    ///
    /// # Safety
    /// The whole warp must make this call, as a consumer. `8 * PAIRS` must divide `C`, and there can be more
    /// than one only for 16-bit items.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
    unsafe fn store_vectors<const PAIRS: usize>(&self, items: Reader<'_, T, R, C>) {
        // What follows from the lane would otherwise be kept in registers during the products.
        let lane = platform::computed(lane() as u32) as usize;
        let row = Fragments::<R, C>::warp_row(0) + lane / 4;
        let column = lane % PAIRS * 8 + lane % 4 / PAIRS * PAIRS * 2;
        let (mut index, room) = (self.origin(), self.shape());
        (index[N - 2], index[N - 1]) = (index[N - 2] + row, index[N - 1] + column);
        let first = self.array.address(index.map(usize::cast_signed));
        let (rows, columns) = (room[N - 2] as i32 - row as i32, room[N - 1] as i32 - column as i32);
        for down in unrolled(0..Fragments::<R, C>::HEIGHT) {
            let row = down / 2 * WARPGROUP_ROWS + down % 2 * 8;
            // These stay ahead of the conditions, so that each store is one predicated instruction.
            let offset = platform::computed(self.array.strides[N - 2].wrapping_mul(row as isize));
            let columns = platform::computed(if (row as i32) < rows { columns } else { 0 });
            for number in unrolled(0..C / 8 / PAIRS) {
                let column = number * PAIRS * 8;
                let target = first.wrapping_byte_offset(offset).wrapping_add(column);
                let place = |at: usize| Place { down, across: 2 * (number * PAIRS + at) };
                // SAFETY: the places are the lane's own, and no other lane stores this vector of the tile. A
                // pair of 16-bit items is a `u32`.
                unsafe {
                    if const { PAIRS > 1 } {
                        let own = from_fn(|at| transmute_copy(&items.pair(place(at))));
                        let words = transpose::<PAIRS>(own, lane);
                        if (column as i32) < columns {
                            vector::store(target.cast(), words);
                        }
                    } else {
                        let own = platform::computed(items.pair(place(0)));
                        if (column as i32) < columns {
                            vector::store(target, own);
                        }
                    }
                }
            }
        }
        reconverge();
    }
}

/// Among each `L` neighbouring lanes, word `j` of lane `i` becomes word `i` of lane `j`.
#[inline(always)]
fn transpose<const L: usize>(mut words: [u32; L], lane: usize) -> [u32; L] {
    for exchange in unrolled(0..L.ilog2() as usize * L / 2) {
        let (bit, number) = (1 << (exchange / (L / 2)), exchange % (L / 2));
        let low = number / bit * 2 * bit + number % bit;
        let (first, second, is_high) = (words[low], words[low + bit], lane & bit != 0);
        let given = select_unpredictable(is_high, first, second);
        let taken = platform::shuffle(Shuffle::Xor, u32::MAX, given, bit as u32, 32).0;
        words[low] = select_unpredictable(is_high, taken, first);
        words[low + bit] = select_unpredictable(is_high, second, taken);
    }
    words
}
