//! A stable radix sort of the rows of a matrix, one byte at a time, and binary search.
//!
//! Rows that fit a tile are sorted in shared memory by one launch. For longer ones each byte takes three: a count of the
//! digits in each tile, a cumulative sum of those counts, and a pass that moves each key. A *place* is the column that
//! a key came from, which is what `argsort` gives. An output that is empty is not wanted.

use core::hint::select_unpredictable;

use ferrokern_std::prelude::*;
use ferrokern_std::tile::{self, Pure};

use super::load;
use crate::order::{Key, Order, position};

const DIGITS: usize = 256;

/// Both are within a tile, so 32 bits suffice.
#[inline(always)]
fn is_before(index: usize, count: usize) -> bool {
    (index as u32) < count as u32
}

/// What follows a tile's `count` keys has the highest digit, and so stays at its end.
#[inline(always)]
fn or_last(digit: u8, index: usize, count: usize) -> u8 {
    select_unpredictable(is_before(index, count), digit, u8::MAX)
}

/// Visits `0..count`, so that neighbouring threads have neighbouring numbers and their stores are coalesced.
#[inline(always)]
#[allow_unroll]
fn each_index<const TILE: usize>(count: usize, visit: impl Fn(usize) + Pure) {
    Tile::<_, Shape1<{ tile::THREADS }>>::from_fn(|[thread]| thread).for_each(|thread| {
        #[unroll]
        for round in 0..TILE / tile::THREADS {
            if is_before(round * tile::THREADS + thread, count) {
                visit(round * tile::THREADS + thread);
            }
        }
    });
}

/// Sorts rows of at most `TILE` keys. A block takes as many as fit, sorts them as one, and then by their rows.
#[kernel((T, TILE) = [(u8, 4096), (u16, 4096), (u32, 4096), (u64, 2048)], min_blocks = 2)]
pub fn sort_short_rows<T: Key, const TILE: usize>(
    keys: &[T],
    len: u32,
    order: Order,
    sorted: Scatter<T>,
    places: Scatter<i64>,
) {
    let (key_bytes, rows) = (size_of::<T>() as u32, TILE as u32 / len);
    let passes = key_bytes + u32::from(rows > 1) + u32::from(rows > DIGITS as u32);
    let share = (rows * len) as usize;

    let start = thread::block_idx_x() as usize * share;
    let count = share.min(keys.len() - start);
    let keys = load::<T, TILE>(&keys[start..][..count]).indexed();
    // Beside each key is its row in the upper half of a word, and its place in the lower.
    let mut entries =
        keys.map(|([i], key)| (key, (i as u32 / len) << 16 | (i as u32 % len))).share();
    for pass in 0..passes {
        entries.sort_by_digit(|i, (key, origin)| {
            let of_row = origin.wrapping_shr(8 * (pass + 2).wrapping_sub(key_bytes)) as u8;
            let digit = if pass < key_bytes { key.digit(order, pass) } else { of_row };
            or_last(digit, i, count)
        });
    }
    if !sorted.is_empty() {
        each_index::<TILE>(count, |i| sorted.set(start + i, entries[[i]].0));
    }
    if !places.is_empty() {
        each_index::<TILE>(count, |i| places.set(start + i, (entries[[i]].1 & 0xffff).into()));
    }
}

/// One tile of a long row.
#[derive(Clone, Copy)]
struct Part {
    /// The index of its first key among all keys.
    start: usize,
    /// That key's column.
    column: usize,
    /// How many keys it has.
    count: usize,
    /// The counts are in the order of the row, the digit and the tile, so their cumulative sum says where each run of keys ends.
    first_count: usize,
    tiles_in_row: usize,
}

impl Part {
    /// The grid must have a block for each tile of each row of `len` keys.
    #[inline(always)]
    fn of_block<const TILE: usize>(len: usize) -> Self {
        let (block, tiles_in_row) = (thread::block_idx_x(), len.div_ceil(TILE).max(1) as u32);
        let (row, tile) = ((block / tiles_in_row) as usize, (block % tiles_in_row) as usize);
        let (column, tiles_in_row) = (tile * TILE, tiles_in_row as usize);
        let (count, first_count) = (TILE.min(len - column), row * DIGITS * tiles_in_row + tile);
        Self { start: row * len + column, column, count, first_count, tiles_in_row }
    }

    #[inline(always)]
    fn count_of(self, digit: usize) -> usize {
        self.first_count + digit * self.tiles_in_row
    }

    /// Calls `write` with each of the tile's `entries`, and with the index where it belongs after this pass.
    #[inline(always)]
    fn distribute<E: Plain, const TILE: usize>(
        self,
        entries: Tile<E, Shape1<TILE>>,
        ends: &[i64],
        digit: impl Fn(E) -> u8 + Pure,
        write: impl Fn(usize, E) + Pure,
    ) {
        let targets = Tile::<_, Shape1<DIGITS>>::from_fn(|[digit]| {
            self.count_of(digit).checked_sub(1).map_or(0, |before| ends[before] as usize)
        });
        let mut entries = entries.share();
        let starts = entries.sort_by_digit(|i, entry| or_last(digit(entry), i, self.count));
        let shifts =
            targets.zip(starts.to_tile()).map(|(to, from)| to.wrapping_sub(from as usize)).share();
        each_index::<TILE>(self.count, |i| {
            let entry = entries[[i]];
            write(shifts[[digit(entry).into()]].wrapping_add(i), entry);
        });
    }
}

/// Counts the values of one `byte` in each tile.
#[kernel((T, TILE) = [(u8, 4096), (u16, 4096), (u32, 4096), (u64, 2048)], min_blocks = 5)]
pub fn sort_count<T: Key, const TILE: usize>(
    keys: &[T],
    len: usize,
    order: Order,
    byte: u32,
    counts: Scatter<i64>,
) {
    let part = Part::of_block::<TILE>(len);
    let keys = load::<T, TILE>(&keys[part.start..][..part.count]);
    let histogram = Histogram::<DIGITS>::new();
    keys.indexed().for_each(|([i], key)| {
        if is_before(i, part.count) {
            histogram.count(key.digit(order, byte).into());
        }
    });
    let found = histogram.counts().to_tile().indexed();
    found.for_each(|([digit], count)| counts.set(part.count_of(digit), count.into()));
}

/// Moves the keys into the order of one `byte`. `ends` is the cumulative sum of what [`sort_count`] gave.
#[kernel((T, TILE) = [(u8, 4096), (u16, 4096), (u32, 4096), (u64, 2048)], min_blocks = 3)]
pub fn sort_keys<T: Key, const TILE: usize>(
    keys: &[T],
    len: usize,
    order: Order,
    byte: u32,
    ends: &[i64],
    sorted: Scatter<T>,
) {
    let part = Part::of_block::<TILE>(len);
    let keys = load::<T, TILE>(&keys[part.start..][..part.count]);
    part.distribute(keys, ends, |key| key.digit(order, byte), |to, key| sorted.set(to, key));
}

/// The same, and it moves the `places` along. The first pass has none, since each key is still in its own.
#[kernel((T, TILE) = [(u8, 4096), (u16, 4096), (u32, 4096), (u64, 2048)], min_blocks = 2)]
#[expect(clippy::too_many_arguments, reason = "a kernel's arrays cannot be in a struct")]
pub fn sort_places<T: Key, const TILE: usize>(
    keys: &[T],
    len: usize,
    order: Order,
    byte: u32,
    ends: &[i64],
    sorted: Scatter<T>,
    places: Option<&[u32]>,
    sorted_places: Scatter<u32>,
) {
    let part = Part::of_block::<TILE>(len);
    let keys = load::<T, TILE>(&keys[part.start..][..part.count]);
    let places = match places {
        Some(places) => load(&places[part.start..][..part.count]),
        None => Tile::from_fn(|[i]| (part.column + i) as u32),
    };
    let write = |to: usize, (key, place)| {
        if !sorted.is_empty() {
            sorted.set(to, key);
        }
        sorted_places.set(to, place);
    };
    part.distribute(keys.zip(places), ends, |(key, _)| key.digit(order, byte), write);
}

/// Finds where each of the `needles` would go among the `sorted` keys.
#[kernel(T = [u8, u16, u32, u64])]
pub fn search<T: Key>(sorted: &[T], needles: &[T], order: Order, is_right: bool, out: Output<i64>) {
    for (i, slot) in out {
        *slot = position(sorted, needles[i], order, is_right);
    }
}

list_kernels!(
    SORT_SHORT_ROWS_KERNEL,
    SORT_COUNT_KERNEL,
    SORT_KEYS_KERNEL,
    SORT_PLACES_KERNEL,
    SEARCH_KERNEL
);
