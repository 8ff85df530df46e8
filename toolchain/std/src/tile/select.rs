//! Picks items from each row of a tile: those that pass a test, or the largest.

use core::cmp::Reverse;
use core::hint::select_unpredictable;
use core::ops::Add;

use super::key::Key;
use super::layout::Place;
use super::shape::Shape;
use super::threads::rolled;
use super::{Pure, Shared, Tile};
use crate::Plain;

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
        let least = kth_largest::<By, S>(ranks, K as u32);
        // A row has fewer than 2^16 items, so one word counts those above the threshold and those at it.
        // SAFETY: `from_places` passes the caller's places.
        let flags = Tile::<u32, S>::from_places(|place| unsafe {
            let (rank, least) = (ranks.get(place), of_row::<_, S>(&least, place));
            u32::from(rank > least) << 16 | u32::from(rank == least)
        });
        let (counts, before) = (flags.row_sum(), flags.exclusive_scan(0, Add::add));
        // SAFETY: these are the caller's places. Fewer than `K` items of a row are above its threshold, and
        // enough are at it to fill the remaining columns.
        let chosen: Shared<T, S::WithColumns<K>> = unsafe {
            self.scatter(|place| {
                let (flag, before) = (flags.get(place), before.get(place));
                let among_equals = (of_row::<_, S>(&counts, place) >> 16) + (before & 0xffff);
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

/// A radix select, one bit at a time: the largest threshold that `k` ranks of each row reach.
#[inline(always)]
#[track_caller]
fn kth_largest<By: Key, S: Shape>(ranks: Tile<By::Rank, S>, k: u32) -> Shared<By::Rank, S::Rows> {
    let mut least = Tile::<_, S::Rows>::splat(By::Rank::from(0)).share();
    for bit in rolled(By::BITS).rev() {
        crate::platform::keep_rolled();
        let raised = |rank| rank | By::Rank::from(1) << bit;
        // SAFETY: `from_places` passes the caller's places.
        let reaches = Tile::<u32, S>::from_places(|place| {
            u32::from(unsafe { ranks.get(place) } >= raised(of_row::<_, S>(&least, place)))
        });
        let pairs = least.to_tile().zip(reaches.row_sum().to_tile());
        // SAFETY: `from_places` passes the caller's places.
        least.set(Tile::from_places(|place| match unsafe { pairs.get(place) } {
            (rank, count) if count >= k => raised(rank),
            (rank, _) => rank,
        }));
    }
    least
}

/// The item of `values` for the row that `place` of a tile of the shape `S` is in.
#[inline(always)]
fn of_row<V: Plain, S: Shape>(values: &Shared<V, S::Rows>, place: Place) -> V {
    let [plane, row, _] = place.coordinates();
    // SAFETY: the callers pass places of `S`, whose planes and rows are the coordinates of `S::Rows`.
    unsafe { *values.get_unchecked([0, plane, row]) }
}
