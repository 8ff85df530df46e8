//! The order in which elements are sorted. A sort sees them as unsigned integers of their size, so that one kernel
//! serves all dtypes of that size, in both directions.

use ferrokern_abi::Kind;
use ferrokern_std::Plain;

use crate::element::{DType, Element};

/// The bits to flip in each rank, and for floats the bits of infinity, or else zero.
pub type Order = [u64; 2];

/// NumPy's order of a real `dtype`, or its reverse: NaN is above infinity, and the two zeros are equal.
pub fn order_of(dtype: DType, is_descending: bool) -> Order {
    let sign = if dtype.kind() == Kind::Signed { 1 << (8 * dtype.size() - 1) } else { 0 };
    let infinity = with_element!(dtype, T => T::HIGHEST.to_word() as u64);
    [
        if is_descending { !sign } else { sign },
        if dtype.kind() == Kind::Float { infinity } else { 0 },
    ]
}

/// The keys of this size that one block sorts. With their places they must fit the 64 KiB of the oldest GPU.
pub const fn tile_len(size: usize) -> usize {
    if size == 8 { 2048 } else { 4096 }
}

/// The bits of an element.
pub trait Key: Plain + Ord + Default {
    /// An integer that is ordered as the element is.
    fn rank(self, order: Order) -> Self;

    /// One byte of the rank, counted from the lowest.
    fn digit(self, order: Order, byte: u32) -> u8;
}

macro_rules! keys {
    ($($ty:ident),*) => {$(
        impl Key for $ty {
            #[inline(always)]
            fn rank(self, [flip, infinity]: Order) -> Self {
                let sign = !(Self::MAX >> 1);
                let magnitude = self & !sign;
                let rank = if self >= sign { sign - magnitude } else { self | sign };
                let of_float = if magnitude > infinity as Self { Self::MAX } else { rank };
                (if infinity == 0 { self } else { of_float }) ^ flip as Self
            }

            #[inline(always)]
            fn digit(self, order: Order, byte: u32) -> u8 {
                self.rank(order).wrapping_shr(8 * byte) as u8
            }
        }
    )*};
}

keys!(u8, u16, u32, u64);

/// How many of the `sorted` keys are below `needle`, or with `is_right` at most that.
#[inline(always)]
pub fn position<K: Key>(sorted: &[K], needle: K, order: Order, is_right: bool) -> i64 {
    let needle = needle.rank(order);
    sorted
        .partition_point(|key| key.rank(order) < needle || (is_right && key.rank(order) == needle))
        as i64
}
