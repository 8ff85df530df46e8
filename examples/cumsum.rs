//! The cumulative sum of a whole array: reduce, and then scan. No block waits for another, and the order of
//! the additions is fixed, so every run gives the same bits.

use core::ops::Add;

use ferrokern_std::prelude::*;
use ferrokern_std::tile;

#[kernel(T = [f32, i64])]
pub fn totals<T: Plain + Default + Add<Output = T>>(x: &[T], totals: Tiles<T, 1, Shape1<1>>) {
    tile::scan_totals(x, totals, T::default(), T::add);
}

#[kernel(T = [f32, i64])]
pub fn scan<T: Plain + Default + Add<Output = T>>(x: &[T], totals: &[T], out: tile::ScanOutput<T>) {
    tile::scan_parts(x, totals, out, T::default(), T::add);
}
