//! What a tile can be sorted by.

use core::cmp::Reverse;
use core::ops::{BitOr, BitXor, Not, Shl, Shr};

use crate::{Plain, bf16, f8e4m3, f8e5m2, f16};

/// A number of up to 64 bits, or the [`Reverse`] of one, which sorts downwards.
///
/// Floats are ordered as NumPy sorts them: every NaN is larger than infinity, and the two zeros are equal.
pub trait Key: sealed::Key {}

impl<K: sealed::Key> Key for K {}

pub(super) mod sealed {
    use super::{BitOr, BitXor, Not, Plain, Shl, Shr};

    #[diagnostic::on_unimplemented(
        message = "a tile cannot be sorted by `{Self}`",
        note = "use `sort_by_key` or `top_k_by_key` with a number, or with `core::cmp::Reverse` of one"
    )]
    pub trait Key: Copy {
        type Rank: Plain
            + Ord
            + From<u8>
            + Into<u64>
            + BitXor<Output = Self::Rank>
            + BitOr<Output = Self::Rank>
            + Not<Output = Self::Rank>
            + Shl<u32, Output = Self::Rank>
            + Shr<u32, Output = Self::Rank>;
        /// How many of a rank's low bits are used.
        const BITS: u32;

        /// An unsigned integer that is ordered as the key is.
        fn rank(self) -> Self::Rank;
    }
}

macro_rules! keys {
    ($($unsigned:ty => $rank:ty: [$($signed:ty),*] [$($float:ident::$highest:ident),*];)*) => {$(
        keys!(@one $unsigned, $rank, |key| key as $rank);
        $(keys!(@one $signed, $rank, |key| (key ^ <$signed>::MIN) as $unsigned as $rank);)*
        $(keys!(@one $float, $rank, |key| {
            let sign = !(<$unsigned>::MAX >> 1);
            let (magnitude, is_negative) = (key.to_bits() & !sign, key.to_bits() >= sign);
            let rank = if is_negative { sign - magnitude } else { sign | magnitude };
            (if magnitude > $float::$highest.to_bits() { <$unsigned>::MAX } else { rank }) as $rank
        });)*
    )*};
    (@one $key:ty, $rank:ty, |$name:ident| $value:expr) => {
        impl sealed::Key for $key {
            type Rank = $rank;
            const BITS: u32 = 8 * size_of::<$key>() as u32;

            #[inline(always)]
            #[allow(clippy::unnecessary_cast, reason = "some keys are as wide as their ranks")]
            fn rank(self) -> $rank {
                let $name = self;
                $value
            }
        }
    };
}

keys! {
    u8 => u32: [i8] [f8e4m3::MAX, f8e5m2::INFINITY];
    u16 => u32: [i16] [f16::INFINITY, bf16::INFINITY];
    u32 => u32: [i32] [f32::INFINITY];
    u64 => u64: [i64] [f64::INFINITY];
    usize => u64: [isize] [];
}

impl<K: Key> sealed::Key for Reverse<K> {
    type Rank = K::Rank;
    const BITS: u32 = K::BITS;

    #[inline(always)]
    fn rank(self) -> K::Rank {
        let unused = 8 * size_of::<K::Rank>() as u32 - K::BITS;
        !(self.0.rank() << unused) >> unused
    }
}
