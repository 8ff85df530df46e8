//! Tells whether a kernel multiplies tiles, in which case its entry point runs it in several roles.

use core::marker::PhantomData;

pub use crate::tile::product::play_roles;
use crate::tile::{Products, Shape2, Sums};

/// `ROWS` is that of the tiles of a parameter of type `T`, if it is `Products` or `Sums`. As with `Take`, an inherent
/// constant comes before the trait's.
pub struct TileRows<T>(PhantomData<T>);

pub trait NoTileRows {
    const ROWS: usize = 0;
}

impl<T> NoTileRows for TileRows<T> {}

impl<T, const N: usize, const R: usize, const C: usize> TileRows<Products<'_, T, N, Shape2<R, C>>> {
    pub const ROWS: usize = checked(R);
}

impl<T, const N: usize, const R: usize, const C: usize> TileRows<Sums<'_, T, N, Shape2<R, C>>> {
    pub const ROWS: usize = checked(R);
}

const fn checked(rows: usize) -> usize {
    assert!(
        matches!(rows, 64 | 128 | 192 | 256),
        "a tile of `Products` has 64, 128, 192 or 256 rows, and so does one of `Sums`"
    );
    rows
}

/// The rows that all of a kernel's `Products` and `Sums` have, or zero if it has none.
pub const fn common_rows(mut all: &[usize]) -> usize {
    let mut common = 0;
    while let [rows, rest @ ..] = all {
        if *rows != 0 {
            assert!(
                common == 0 || common == *rows,
                "the tiles of all `Products` must have the same rows, and so must those of `Sums`"
            );
            common = *rows;
        }
        all = rest;
    }
    common
}
