//! NumPy's `bincount`. A bin that `totals` does not have is passed over.
//!
//! Each block keeps the first bins in shared memory. Where there are more, few threads meet in any one of them.

use ferrokern_std::atomic::{AtomicF64, AtomicI64, Ordering::Relaxed};
use ferrokern_std::prelude::*;
use ferrokern_std::tile;

const PRIVATE_BINS: usize = 4096;

type Part = Shape1<2048>;

/// Adds one to a total for each of `bins`.
#[kernel]
pub fn count_bins(bins: &[i64], totals: &[AtomicI64]) {
    let private = Histogram::<PRIVATE_BINS>::new();
    for origin in tile::origins::<Part, 1>([bins.len()]) {
        Tile::<_, Part>::load(bins, origin, Edge::Fill(-1)).for_each(|bin| {
            match totals.get(bin as usize) {
                Some(_) if bin < PRIVATE_BINS as i64 => private.count(bin as usize),
                Some(total) => _ = total.fetch_add(1, Relaxed),
                None => {}
            }
        });
    }
    private.counts().to_tile().indexed().for_each(|([bin], count)| {
        if count != 0 {
            totals[bin].fetch_add(count.into(), Relaxed);
        }
    });
}

/// Adds each of `weights` to the total of its bin.
#[kernel]
pub fn weigh_bins(bins: &[i64], weights: &[f64], totals: &[AtomicF64]) {
    let private = Histogram::<PRIVATE_BINS, f64>::new();
    for origin in tile::origins::<Part, 1>([bins.len()]) {
        let bins = Tile::<_, Part>::load(bins, origin, Edge::Fill(-1));
        bins.zip(Tile::load(weights, origin, Edge::Zero)).for_each(|(bin, weight)| {
            match totals.get(bin as usize) {
                Some(_) if bin < PRIVATE_BINS as i64 => private.add(bin as usize, weight),
                Some(total) => _ = total.fetch_add(weight, Relaxed),
                None => {}
            }
        });
    }
    private.merge_into(totals);
}

list_kernels!(COUNT_BINS_KERNEL, WEIGH_BINS_KERNEL);
