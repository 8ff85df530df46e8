//! Picks items from each row of a tile: those that pass a test, or the largest.

use core::cmp::Reverse;
use core::hint::select_unpredictable;
use core::ops::Add;

use super::histogram::add_in_block;
use super::key::Key;
use super::layout::Place;
use super::shape::Shape;
use super::threads::{barrier, not_unrolled};
use super::{Pure, Shared, Tile};
use crate::{Plain, platform};

impl<T: Plain, S: Shape> Tile<T, S> {
    /// Stream compaction: moves the items to `keep` to the front of each row, and counts them. The others
    /// follow. Both kinds keep their order.
    #[inline(always)]
    #[track_caller]
    pub fn compact(self, keep: impl Fn(T) -> bool + Pure) -> (Shared<T, S>, Shared<u32, S::Rows>) {
        let flags = self.map(|item| u32::from(keep(item)));
        let (counts, kept_before) = (flags.row_sum(), flags.exclusive_scan(0, Add::add));
        // SAFETY: these are the caller's places. The kept items of a row fill its first columns, and the
        // others the rest.
        let items = unsafe {
            self.scatter(|place| {
                let before = kept_before.get(place);
                Some(if flags.get(place) == 1 {
                    before
                } else {
                    of_row::<_, S>(&counts, place) + place.column as u32 - before
                })
            })
        };
        (items, counts)
    }

    /// The `K` largest items of each row, with the largest first. A NaN counts as the largest of all.
    #[inline(always)]
    #[track_caller]
    pub fn top_k<const K: usize>(self) -> Tile<T, S::WithColumns<K>>
    where
        T: Key,
    {
        self.top_k_by_key(|item| item)
    }

    /// The `K` items of each row whose `key` is largest, with the largest first. Of items with equal keys,
    /// the earlier comes first.
    #[inline(always)]
    #[track_caller]
    pub fn top_k_by_key<const K: usize, By: Key>(
        self,
        key: impl Fn(T) -> By + Pure,
    ) -> Tile<T, S::WithColumns<K>> {
        const { assert!(K <= Self::LAYOUT.columns, "`top_k` cannot take more items than a row has") };
        let ranks = self.map(|item| key(item).rank());
        // Wider digits take fewer passes, but each row needs a counter for each of their values.
        let least = if const { Self::LAYOUT.rows <= 8 } {
            kth_largest::<By, S, 256>(ranks, K as u32)
        } else {
            kth_largest::<By, S, 4>(ranks, K as u32)
        };
        // A row has fewer than 2^16 items, so one word counts those above the threshold and those at it.
        // SAFETY: `from_places` passes the caller's places.
        let flags = Tile::<u32, S>::from_places(|place| unsafe {
            let (rank, least) = (ranks.get(place), of_row::<_, S>(&least, place).0);
            u32::from(rank > least) << 16 | u32::from(rank == least)
        });
        let before = flags.exclusive_scan(0, Add::add);
        // SAFETY: these are the caller's places. Fewer than `K` items of a row are above its threshold, and
        // enough are at it to fill the remaining columns.
        let chosen: Shared<T, S::WithColumns<K>> = unsafe {
            self.scatter(|place| {
                let (flag, before) = (flags.get(place), before.get(place));
                let among_equals = K as u32 - of_row::<_, S>(&least, place).1 + (before & 0xffff);
                let column = select_unpredictable(flag == 1, among_equals, before >> 16);
                ((flag != 0) & (column < K as u32)).then_some(column)
            })
        };
        chosen.to_tile().sort_by_key(|item| Reverse(key(item)))
    }

    /// Moves each item to the column that `target` gives for it, if any, in the same row.
    ///
    /// # Safety
    /// `Other` must have the rows of `S`, and each of its columns must get exactly one item of each row.
    #[inline(always)]
    #[track_caller]
    unsafe fn scatter<Other: Shape>(
        &self,
        target: impl Fn(Place) -> Option<u32>,
    ) -> Shared<T, Other> {
        Shared::written(|data: *mut T| {
            Self::LAYOUT.each_item(|place| {
                if let Some(column) = target(place) {
                    let [plane, row, _] = place.coordinates();
                    let position =
                        Shared::<T, Other>::GEOMETRY.locate([plane, row, column as usize]);
                    // SAFETY: the place is this thread's, and the caller guarantees that the position is its own.
                    unsafe { data.add(position).write(self.get(place)) };
                }
            });
        })
    }
}

/// A radix select, by digits of `BASE` values. For each row it gives the `k`th largest rank, and how many of the
/// `k` largest are equal to that.
#[inline(always)]
#[track_caller]
fn kth_largest<By: Key, S: Shape, const BASE: usize>(
    ranks: Tile<By::Rank, S>,
    k: u32,
) -> Shared<(By::Rank, u32), S::Rows> {
    let (bits, zero) = (BASE.ilog2(), By::Rank::from(0));
    // The digits that are settled, and the wanted rank's place among those that start with them.
    let found = Tile::<_, S::Rows>::splat((zero, k)).share();
    for pass in not_unrolled(By::BITS / bits) {
        platform::keep_rolled();
        let shift = By::BITS - bits * (pass + 1);
        // The first column counts the largest digit.
        let counters = Tile::<u32, S::WithColumns<BASE>>::splat(0).share();
        Tile::<By::Rank, S>::LAYOUT.each_item(|place| {
            // SAFETY: the place is the caller's. The counter is one of its row's, and until the next barrier
            // it is accessed only as an atomic.
            unsafe {
                let ([plane, row, _], rank) = (place.coordinates(), ranks.get(place));
                if (rank ^ of_row::<_, S>(&found, place).0) >> shift >> bits == zero {
                    let counter =
                        counters.address([plane, row, !(rank >> shift).into() as usize % BASE]);
                    add_in_block(counter, 1);
                }
            }
        });
        barrier();
        let counts = counters.to_tile();
        let old = Tile::from_places(|place| of_row::<_, S>(&found, place));
        let digits = counts.zip(counts.exclusive_scan(0, Add::add)).zip(old);
        // SAFETY: the place is the caller's, and the scan's barriers came after the last read of `found`. The
        // wanted rank has exactly one digit, so one thread writes each row's item.
        Tile::<u32, S::WithColumns<BASE>>::LAYOUT.each_item(|place| unsafe {
            let ([plane, row, column], ((count, larger), (settled, k))) =
                (place.coordinates(), digits.get(place));
            if larger < k && k <= larger + count {
                let digit = By::Rank::from((BASE - 1 - column) as u8);
                found.address([0, plane, row]).write((settled | digit << shift, k - larger));
            }
        });
        barrier();
    }
    found
}

/// The item of `values` for the row that `place` of a tile of the shape `S` is in.
#[inline(always)]
fn of_row<V: Plain, S: Shape>(values: &Shared<V, S::Rows>, place: Place) -> V {
    let [plane, row, _] = place.coordinates();
    // SAFETY: the callers pass places in the rows of `S`, whose planes and rows are the coordinates of `S::Rows`.
    unsafe { *values.get_unchecked([0, plane, row]) }
}
