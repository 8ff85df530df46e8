//! Sorts a tile's rows, by a bitonic network in shared memory.

use super::key::Key;
use super::layout::Layout;
use super::memory::Memory;
use super::shape::Shape;
use super::threads::{barrier, each_of, not_unrolled};
use super::{Pure, Tile};
use crate::Plain;

impl<T: Plain, S: Shape> Tile<T, S> {
    /// Sorts each row upwards.
    #[inline(always)]
    #[track_caller]
    pub fn sort(self) -> Self
    where
        T: Key,
    {
        self.sort_by_key(|item| item)
    }

    /// Sorts each row upwards by `key`. Items with equal keys keep their order.
    ///
    /// To sort values by their keys, zip the two tiles and sort the pairs.
    #[inline(always)]
    #[track_caller]
    pub fn sort_by_key<K: Key>(self, key: impl Fn(T) -> K + Pure) -> Self {
        let Layout { rows, columns, .. } = Self::LAYOUT;
        // With its column, each entry is different from all others. That makes the sort stable.
        let entries = Memory::written(rows * columns, |data: *mut (K::Rank, u32)| {
            // SAFETY: the place is this thread's, and its row-major position is its own.
            Self::LAYOUT.each_item(|place| unsafe {
                let entry = (key(self.get(place)).rank(), place.column as u32);
                data.add(place.row * columns + place.column).write(entry);
            });
        });
        sort_rows(entries.data(), rows, columns);
        // SAFETY: each entry was written before the last barrier.
        let sources = Tile::<u32, S>::from_places(|place| unsafe {
            entries.data().add(place.row * columns + place.column).read().1
        });
        drop(entries);
        let items = self.share();
        Self::from_places(|place| {
            let [plane, row, _] = place.coordinates();
            // SAFETY: the place is the caller's. The entries of a row hold its columns, in another order.
            unsafe { *items.get_unchecked([plane, row, sources.get(place) as usize]) }
        })
    }
}

/// Every comparison of this network puts the smaller entry first. So a row can be of any length: what it
/// lacks to a power of two counts as larger than all else, and never moves.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
fn sort_rows<E: Copy + Ord>(entries: *mut E, rows: usize, columns: usize) {
    let pairs = columns.next_power_of_two() as u32 / 2;
    for merge in not_unrolled(columns.next_power_of_two().ilog2()) {
        for level in (0..merge + 1).rev() {
            crate::platform::keep_rolled();
            // The first level of a merge compares each entry with its mirror image in the other half.
            let (distance, flip) =
                (1 << level, if level == merge { (2 << level) - 1 } else { 1 << level });
            each_of(rows * pairs as usize, |pair| {
                let (row, pair) = (pair as u32 / pairs, pair as u32 % pairs);
                let low = 2 * pair - (pair & (distance - 1));
                if low ^ flip < columns as u32 {
                    // SAFETY: both entries are in the row, and in no other pair of this level. A barrier
                    // separates the levels.
                    unsafe {
                        let [low, high] = [low, low ^ flip]
                            .map(|column| entries.add(row as usize * columns + column as usize));
                        if high.read() < low.read() {
                            low.swap(high);
                        }
                    }
                }
            });
            barrier();
        }
    }
}
