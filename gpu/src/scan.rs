//! The operations of cumulative sums and products.

use ferrokern_std::Plain;

use crate::element::{Complex64, Element, Word};

/// How many tiles of a scan are in a group. With the total of all earlier groups, a block has one to fetch for each thread.
pub const GROUP: usize = 255;

/// The `u64`s through which the blocks of a scan pass on their totals, for items of this size. Each holds four bytes.
pub const fn chain_len(tiles: usize, size: usize) -> usize {
    (tiles + tiles / GROUP + 1) * (size / 4)
}

/// The items that one block scans. Where there are rows, each item has a flag beside it in the registers.
pub const fn tile_len(size: usize, has_rows: bool) -> usize {
    match (size, has_rows) {
        (4, false) => 8192,
        (4, true) | (8, false) => 4096,
        _ => 2048,
    }
}

/// An associative and commutative operation on one type.
pub trait Combine {
    /// That type.
    type Item: Plain;
    /// It leaves any other item as it is.
    const IDENTITY: Self::Item;

    /// Applies the operation.
    fn combine(a: Self::Item, b: Self::Item) -> Self::Item;
    /// The item's bits.
    fn to_word(item: Self::Item) -> Word;
    /// The inverse of [`to_word`](Self::to_word).
    fn from_word(word: Word) -> Self::Item;
}

macro_rules! operations {
    ($(#[doc = $doc:literal] $name:ident: $item:ty = $identity:expr, $method:ident;)*) => {$(
        #[doc = $doc]
        pub enum $name {}

        impl Combine for $name {
            type Item = $item;
            const IDENTITY: $item = $identity;

            #[inline(always)]
            fn combine(a: $item, b: $item) -> $item {
                a.$method(b)
            }

            #[inline(always)]
            fn to_word(item: $item) -> Word {
                item.to_word()
            }

            #[inline(always)]
            fn from_word(word: Word) -> $item {
                <$item>::from_word(word)
            }
        }
    )*};
}

operations! {
    /// Sums of integers, which wrap.
    IntegerSum: i64 = 0, plus;
    /// Sums in `f32`.
    SingleSum: f32 = -0.0, plus;
    /// Sums in `f64`.
    DoubleSum: f64 = -0.0, plus;
    /// Products of integers, which wrap.
    IntegerProduct: i64 = 1, times;
    /// Products of any floats. In `f32`, the product of a part could overflow where no prefix does.
    DoubleProduct: f64 = 1.0, times;
}

/// Products of complex numbers. They are passed as pairs, since the build would take longer to read the layout of a struct.
pub enum ComplexProduct {}

impl Combine for ComplexProduct {
    type Item = [f64; 2];
    const IDENTITY: [f64; 2] = [1.0, 0.0];

    #[inline(always)]
    fn combine([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
        [a * c - b * d, a * d + b * c]
    }

    #[inline(always)]
    fn to_word([re, im]: [f64; 2]) -> Word {
        Complex64::new(re, im).to_word()
    }

    #[inline(always)]
    fn from_word(word: Word) -> [f64; 2] {
        let Complex64 { re, im } = Element::from_word(word);
        [re, im]
    }
}
