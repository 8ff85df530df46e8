//! Sums and scans that span blocks.
//!
//! Blocks cannot wait for each other, so each of these takes two launches. The first leaves one partial
//! result for each block, and the second combines those in a fixed order. Floats then give the same bits on
//! every run and device, which atomics would not.

use core::ops::Add;

use super::{Edge, Pure, Shape1, Shape2, Tile, Tiles};
use crate::{Plain, View};

/// The items of a scan that a block has in registers at a time.
const STEP: usize = 4096;

/// The items of a scan that one block takes. An array of `n` has `n.div_ceil(SCAN_PART)` totals.
pub const SCAN_PART: usize = 8 * STEP;

/// The output of [`scan_parts`].
pub type ScanOutput<'launch, T> = Tiles<'launch, T, 1, Shape1<SCAN_PART>>;

/// The first half of a scan of a whole array: combines each part of `items` into one of `totals`.
///
/// `combine` should be associative, and leave an item as it is if the other is `identity`.
///
/// # Panics
/// Unless there is one total for each [`SCAN_PART`] items, or fewer at the end.
#[inline(always)]
#[track_caller]
pub fn scan_totals<T: Plain>(
    items: &[T],
    totals: Tiles<'_, T, 1, Shape1<1>>,
    identity: T,
    combine: impl Fn(T, T) -> T + Pure,
) {
    check_totals(items.len(), totals.shape()[0]);
    for total in totals {
        let part = &items[total.origin()[0] * SCAN_PART..];
        total.store(Tile::splat(fold(&part[..part.len().min(SCAN_PART)], identity, &combine)));
    }
}

/// The second half: writes the inclusive scan of `items`, from the `totals` that [`scan_totals`] has left.
///
/// # Panics
/// If `out` is not as long as `items`, or the number of totals is wrong.
#[inline(always)]
#[track_caller]
pub fn scan_parts<T: Plain>(
    items: &[T],
    totals: &[T],
    out: ScanOutput<'_, T>,
    identity: T,
    combine: impl Fn(T, T) -> T + Pure,
) {
    check_totals(items.len(), totals.len());
    check!(
        out.shape()[0] == items.len(),
        "a scan of {} items cannot fill an output of {}",
        items.len(),
        out.shape()[0]
    );
    for part in out {
        let mut carry = fold(&totals[..part.origin()[0] / SCAN_PART], identity, &combine);
        for out in part.split::<Shape1<STEP>>() {
            let scanned;
            (scanned, carry) = Tile::load(items, out.origin(), Edge::Fill(identity)).scan(
                Some(carry),
                true,
                &combine,
            );
            out.store(scanned);
        }
    }
}

#[inline(always)]
#[track_caller]
fn check_totals(items: usize, totals: usize) {
    let parts = items.div_ceil(SCAN_PART);
    check!(totals == parts, "this scan needs {} totals, but has {}", parts, totals);
}

/// Combines all `items`, in their order.
#[inline(always)]
#[track_caller]
fn fold<T: Plain>(items: &[T], identity: T, combine: &impl Fn(T, T) -> T) -> T {
    let mut all = identity;
    for step in 0..items.len().div_ceil(STEP) {
        let tile = Tile::<T, Shape1<STEP>>::load(items, [step * STEP], Edge::Fill(identity));
        all = tile.scan(Some(all), true, combine).1;
    }
    all
}

/// The output of [`column_sums`].
pub type SumsOutput<'launch, T> = Tiles<'launch, T, 2, Shape1<32>>;

/// Sums the columns of `items`. Its rows are divided into as many bands as `sums` has rows, and each of those
/// gets the sums of one band.
///
/// With one row of sums, one launch gives the result, and has a block for every 32 columns. If that is too few
/// for the GPU, sum into a few hundred rows first, and then sum those.
///
/// # Panics
/// If the two have different numbers of columns.
#[inline(always)]
#[track_caller]
pub fn column_sums<T: Plain + Add<Output = T> + Default>(
    items: View<'_, T, 2>,
    sums: SumsOutput<'_, T>,
) {
    const ROWS: usize = 128;
    let ([rows, columns], [bands, width]) = (items.shape(), sums.shape());
    check!(columns == width, "the sums of {} columns cannot fill rows of {}", columns, width);
    let steps = rows.div_ceil(ROWS);
    let each = steps.div_ceil(bands.max(1));
    for out in sums {
        let [band, column] = out.origin();
        let mut partial = Tile::<T, Shape2<ROWS, 32>>::splat(T::default());
        for step in band * each..steps.min((band + 1) * each) {
            partial = partial + Tile::load(items, [step * ROWS, column], Edge::Fill(T::default()));
        }
        out.store(partial.column_sum().to_tile());
    }
}
