//! Cumulative sums and products along the rows of a matrix, in a single pass.
//!
//! Each block scans one tile, publishes its total, and then waits for the totals of the tiles before it. That cannot
//! hang, because a GPU starts blocks in the order of their numbers, and a block publishes before it waits. The usual
//! decoupled look-back stops at whichever prefix happens to be ready, so its floats differ from run to run. Here a block
//! always combines the same values: the totals of the earlier tiles in its [`GROUP`], and that of all earlier groups.

use ferrokern_std::atomic::{AtomicU64, Ordering::Relaxed};
use ferrokern_std::prelude::*;
use ferrokern_std::tile::Pure;

use crate::element::Word;
use crate::scan::{
    Combine, ComplexProduct, DoubleProduct, DoubleSum, GROUP, IntegerProduct, IntegerSum, SingleSum,
};

/// The words of the chain that hold the item in this `slot`.
#[inline(always)]
fn words<T>(chain: &[AtomicU64], slot: usize) -> &[AtomicU64] {
    &chain[slot * size_of::<T>() / 4..][..size_of::<T>() / 4]
}

/// Each word says by itself that it has been written, so no fence is needed.
#[inline(always)]
fn publish<Scan: Combine>(chain: &[AtomicU64], slot: usize, item: Scan::Item) {
    for (i, word) in words::<Scan::Item>(chain, slot).iter().enumerate() {
        word.store(1 << 32 | u64::from((Scan::to_word(item) >> (32 * i)) as u32), Relaxed);
    }
}

#[inline(always)]
fn wait_for<Scan: Combine>(chain: &[AtomicU64], slot: usize) -> Scan::Item {
    let mut bits = 0;
    for (i, word) in words::<Scan::Item>(chain, slot).iter().enumerate() {
        let mut seen = 0;
        while seen == 0 {
            seen = word.load(Relaxed);
        }
        bits |= Word::from(seen as u32) << (32 * i);
    }
    Scan::from_word(bits)
}

/// `x` has rows of `len` items, or with `ROWS` false only one. `chain` must be zeros, and the grid have a block for each tile.
#[kernel((Scan, TILE, ROWS) = [
    (SingleSum, 8192, false),
    (SingleSum, 4096, true),
    (DoubleSum, 4096, false),
    (DoubleSum, 2048, true),
    (IntegerSum, 4096, false),
    (IntegerSum, 2048, true),
    (DoubleProduct, 2048, true),
    (IntegerProduct, 2048, true),
    (ComplexProduct, 2048, true),
], min_blocks = if TILE == 8192 { 3 } else { 2 })]
pub fn scan<Scan: Combine, const TILE: usize, const ROWS: bool>(
    x: &[<Scan as Combine>::Item],
    len: usize,
    chain: &[AtomicU64],
    out: Tiles<<Scan as Combine>::Item, 1, Shape1<TILE>>,
) {
    let tiles = x.len().div_ceil(TILE);
    // With a loop here, the compiler would keep every address of a tile in registers.
    let Some(out) = out.into_iter().next() else { return };
    let [start] = out.origin();
    let column = if ROWS { start % len } else { start };
    // The items before this one continue a row from an earlier tile.
    let first_row = if ROWS { ((len - column) % len).min(TILE) } else { TILE };
    let items = Tile::<_, Shape1<TILE>>::load(x, [start], Edge::Fill(Scan::IDENTITY));
    let scanned = match ROWS {
        true => scan_rows::<Scan, TILE>(items, first_row as u32, len.min(TILE) as u32),
        false => items.inclusive_scan(Scan::combine),
    };
    let tile = start / TILE;
    with_last(scanned, |total| publish::<Scan>(chain, tile, total));

    let (group, member, row_tile) = (tile / GROUP, tile % GROUP, (start - column) / TILE);
    let earlier = Tile::<_, Shape1<{ GROUP + 1 }>>::from_fn(|[k]| match group * GROUP + k {
        after if k > member || after <= row_tile => Scan::IDENTITY,
        after => wait_for::<Scan>(chain, if k == 0 { tiles + group } else { after - 1 }),
    });
    let carry = earlier.reduce(Scan::combine);
    let continued = if column == 0 { 0 } else { first_row };
    let results = scanned.indexed().map(|([i], item)| match i < continued {
        true => Scan::combine(carry, item),
        false => item,
    });
    if member == GROUP - 1 {
        with_last(results, |total| publish::<Scan>(chain, tiles + group + 1, total));
    }
    out.store(results);
}

/// A segmented scan: it starts afresh at the index `first`, and after every `len` items from there.
#[inline(always)]
fn scan_rows<Scan: Combine, const TILE: usize>(
    items: Tile<Scan::Item, Shape1<TILE>>,
    first: u32,
    len: u32,
) -> Tile<Scan::Item, Shape1<TILE>> {
    let starts_row = |i: u32| i >= first && (i - first).is_multiple_of(len);
    let flagged = items.indexed().map(|([i], item)| (item, u32::from(starts_row(i as u32))));
    let scanned = flagged.inclusive_scan(|(a, a_starts), (b, b_starts)| {
        (if b_starts == 0 { Scan::combine(a, b) } else { b }, a_starts | b_starts)
    });
    scanned.map(|(item, _)| item)
}

#[inline(always)]
fn with_last<T: Copy, const TILE: usize>(tile: Tile<T, Shape1<TILE>>, visit: impl Fn(T) + Pure) {
    tile.indexed().for_each(|([i], item)| {
        if i == TILE - 1 {
            visit(item);
        }
    });
}

list_kernels!(SCAN_KERNEL);
