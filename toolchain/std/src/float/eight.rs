//! The two 8-bit floats that tensor cores multiply.

use core::cmp::Ordering;
use core::fmt;
use core::ops::Neg;

use super::Float;
use crate::platform;

const SIGN: u8 = 0x80;

mod sealed {
    pub trait Format {
        /// The bits of a number that follow its sign and its exponent.
        const MANTISSA_BITS: u32;
        /// The bits of the largest finite number.
        const MAX_BITS: u8;
        /// What is added to an exponent before it is stored.
        const BIAS: u32 = (1 << (6 - Self::MANTISSA_BITS)) - 1;
        const IS_E5M2: bool = Self::MANTISSA_BITS == 2;
    }
}

/// An 8-bit float: [`f8e4m3`] or [`f8e5m2`].
///
/// These types have no arithmetic. [`widen`](Float::widen) them, or multiply their tiles.
pub trait Float8: Float<Accumulator = f32> + sealed::Format {
    /// The largest finite number.
    const LARGEST: f32;

    /// As [`narrow`](Float::narrow), but anything beyond [`LARGEST`](Self::LARGEST), even an infinity,
    /// becomes that number with its sign. NaN stays NaN. This is the conversion for quantisation, and the
    /// one for which GPUs have an instruction.
    fn narrow_saturating(value: f32) -> Self;
}

macro_rules! float8 {
    ($(#[$doc:meta])* $ty:ident: $mantissa:literal, $max_bits:literal = $largest:literal, $last_in_range:expr) => {
        $(#[$doc])*
        #[allow(non_camel_case_types)]
        #[repr(transparent)]
        #[derive(Clone, Copy, Default)]
        pub struct $ty(u8);

        impl sealed::Format for $ty {
            const MANTISSA_BITS: u32 = $mantissa;
            const MAX_BITS: u8 = $max_bits;
        }

        impl Float8 for $ty {
            const LARGEST: f32 = $largest;

            #[inline(always)]
            fn narrow_saturating(value: f32) -> Self {
                Self(platform::f32_to_float8::<Self>(value))
            }
        }

        impl $ty {
            /// The largest finite number.
            pub const MAX: Self = Self($max_bits);
            /// The lowest finite number.
            pub const MIN: Self = Self(SIGN | $max_bits);
            /// Not a number.
            pub const NAN: Self = Self(!SIGN);

            /// The number that has these bits.
            #[inline(always)]
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            #[inline(always)]
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest number, with ties to even. The type's description says what an overflow gives.
            #[inline(always)]
            pub fn from_f32(value: f32) -> Self {
                // In both formats, the result of an overflow has the bits that follow the largest number's.
                let overflows = platform::absolute(value) > $last_in_range;
                Self(Self::narrow_saturating(value).0 + u8::from(overflows))
            }

            /// Converts to `f32`, which is exact.
            #[inline(always)]
            pub fn to_f32(self) -> f32 {
                platform::float8_to_f32::<Self>(self.0)
            }

            /// Whether it is neither infinite nor NaN.
            #[inline(always)]
            pub const fn is_finite(self) -> bool {
                self.0 & !SIGN <= $max_bits
            }

            /// Whether it is NaN.
            #[inline(always)]
            pub const fn is_nan(self) -> bool {
                self.0 & !SIGN > $max_bits + <Self as sealed::Format>::IS_E5M2 as u8
            }
        }

        impl From<$ty> for f32 {
            #[inline(always)]
            fn from(value: $ty) -> f32 {
                value.to_f32()
            }
        }

        impl Neg for $ty {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                Self(self.0 ^ SIGN)
            }
        }

        impl PartialEq for $ty {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $ty {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        float8!(@formats $ty: Debug Display LowerExp UpperExp);
    };
    (@formats $ty:ident: $($format:ident)*) => {$(
        impl fmt::$format for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.to_f32(), f)
            }
        }
    )*};
}

// Halfway to the next step is 464, a tie that rounds down to the even 448.
float8! {
    /// `float8_e4m3fn`, with 4 bits of exponent and 3 of mantissa. Its largest number is 448. It has no
    /// infinity, so an overflow gives NaN.
    f8e4m3: 3, 0x7e = 448.0, 464.0
}

// Halfway to the next step is 61440, a tie that rounds up.
float8! {
    /// `float8_e5m2`, with 5 bits of exponent and 2 of mantissa: the upper half of an `f16`. Its largest
    /// finite number is 57344, and an overflow gives infinity.
    f8e5m2: 2, 0x7b = 57344.0, const { 61440f32.next_down() }
}

impl f8e5m2 {
    /// Infinity.
    pub const INFINITY: Self = Self(0x7c);
    /// Minus infinity.
    pub const NEG_INFINITY: Self = Self(SIGN | 0x7c);
}
