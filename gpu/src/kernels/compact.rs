//! Stream compaction: the items for which a mask is not zero, in their order.

use core::ops::Add;

use ferrokern_std::prelude::*;

use super::load;
use crate::COMPACTION_TILE;
use crate::element::Element;

type Part = Shape1<COMPACTION_TILE>;

#[inline(always)]
fn flags(mask: &[u8], start: usize) -> Tile<u32, Part> {
    Tile::load(mask, [start], Edge::Zero).map(|byte| u32::from(byte != 0))
}

/// Counts the selected items of each tile.
#[kernel]
pub fn count_selected(mask: &[u8], counts: Tiles<i64, 1, Shape1<1>>) {
    for count in counts {
        let selected = flags(mask, count.origin()[0] * COMPACTION_TILE).sum();
        count.store(Tile::splat(selected.into()));
    }
}

/// Writes the selected items of `x`, or without it their indices. `ends` is the cumulative sum of the counts, and
/// the grid has a block for each.
#[kernel(T = [u8, u16, u32, u64], min_blocks = if size_of::<T>() == 8 { 2 } else { 3 })]
pub fn compact<T: Element + Default>(mask: &[u8], ends: &[i64], x: Option<&[T]>, out: Scatter<T>) {
    let start = thread::block_idx_x() as usize * COMPACTION_TILE;
    let first = (start / COMPACTION_TILE).checked_sub(1).map_or(0, |tile| ends[tile] as usize);
    let flags = flags(mask, start);
    let items = match x {
        Some(x) => load(&x[start..]),
        None => Tile::from_fn(|[i]| ((start + i) as u64).cast()),
    };
    items.zip(flags.zip(flags.exclusive_scan(0, Add::add))).for_each(|(item, (flag, earlier))| {
        if flag == 1 {
            out.set(first + earlier as usize, item);
        }
    });
}

list_kernels!(COUNT_SELECTED_KERNEL, COMPACT_KERNEL);
