//! Floating-point arithmetic, which `core` leaves out, and the 16-bit formats.

mod exponential;

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use crate::{Plain, bf16, f16, platform};

/// A float as it is stored: `f16`, `bf16`, `f32` or `f64`.
///
/// Compute in the [`Accumulator`](Self::Accumulator), and round once at the end. On the GPU
/// [`widen`](Self::widen) and [`narrow`](Self::narrow) use its conversion instructions, which
/// `half`'s own methods do not.
pub trait Float: Plain + PartialOrd {
    /// `f64` for `f64`, and `f32` for the others.
    type Accumulator: GpuFloat;

    /// The same value, exactly.
    fn widen(self) -> Self::Accumulator;

    /// The nearest value, with ties to even.
    fn narrow(value: Self::Accumulator) -> Self;
}

/// A 16-bit float, which tensor cores multiply.
pub trait Half: Float<Accumulator = f32> {
    /// Whether this is `bf16` rather than `f16`.
    const IS_BF16: bool;

    /// Narrows two values into one word, as they would lie in memory.
    fn narrow_pair(first: f32, second: f32) -> u32;
}

macro_rules! stored {
    ($ty:ident, $accumulator:ident, $widen:expr, $narrow:expr) => {
        impl Float for $ty {
            type Accumulator = $accumulator;

            #[inline(always)]
            fn widen(self) -> $accumulator {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(value: $accumulator) -> Self {
                $narrow(value)
            }
        }
    };
}

stored!(f16, f32, platform::f16_to_f32, platform::f32_to_f16);
stored!(bf16, f32, widen_bf16, platform::f32_to_bf16);
stored!(f32, f32, core::convert::identity, core::convert::identity);
stored!(f64, f64, core::convert::identity, core::convert::identity);

impl Half for f16 {
    const IS_BF16: bool = false;

    #[inline(always)]
    fn narrow_pair(first: f32, second: f32) -> u32 {
        platform::f16_pair(first, second)
    }
}

impl Half for bf16 {
    const IS_BF16: bool = true;

    #[inline(always)]
    fn narrow_pair(first: f32, second: f32) -> u32 {
        platform::bf16_pair(first, second)
    }
}

#[inline(always)]
fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

/// Rounds without a branch, for processors that have no instruction for it.
#[inline(always)]
pub(crate) fn round_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
    bf16::from_bits(if value.is_nan() { 0x7fff } else { rounded as u16 })
}

/// Declares each function once, for the trait and for both of its implementations.
macro_rules! math {
    ($(#[doc = $doc:literal] fn $name:ident($($argument:ident),*) = $single:path, $double:path;)*) => {
        /// The methods that `std` gives to `f32` and `f64`, for the GPU.
        ///
        /// Basic arithmetic, `sqrt` and `mul_add` are correctly rounded. The rest are within a
        /// few units in the last place, and give the same bits on the GPU and the CPU.
        pub trait GpuFloat:
            Float<Accumulator = Self>
            + Default
            + From<f32>
            + Into<f64>
            + Neg<Output = Self>
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + AddAssign
            + SubAssign
            + MulAssign
            + DivAssign
        {
            $(#[doc = $doc] fn $name(self $(, $argument: Self)*) -> Self;)*

            /// Whether this is a NaN.
            #[inline(always)]
            fn is_nan(self) -> bool {
                self.partial_cmp(&self).is_none()
            }

            /// The larger value, or NaN if either is. `max` would skip the NaN.
            #[inline(always)]
            fn maximum(self, other: Self) -> Self {
                if self >= other || self.is_nan() { self } else { other }
            }

            /// The smaller value, or NaN if either is. `min` would skip the NaN.
            #[inline(always)]
            fn minimum(self, other: Self) -> Self {
                if self <= other || self.is_nan() { self } else { other }
            }
        }

        impl GpuFloat for f32 {
            $(#[inline(always)]
            fn $name(self $(, $argument: Self)*) -> Self { $single(self $(, $argument)*) })*
        }

        impl GpuFloat for f64 {
            $(#[inline(always)]
            fn $name(self $(, $argument: Self)*) -> Self { $double(self $(, $argument)*) })*
        }
    };
}

math! {
    /// `self * a + b` with one rounding. The compiler never fuses the two by itself.
    fn mul_add(a, b) = platform::fmaf32, platform::fmaf64;
    /// The square root.
    fn sqrt() = platform::sqrtf32, platform::sqrtf64;
    /// The absolute value.
    fn abs() = f32::abs, f64::abs;
    /// `e` to the power of `self`.
    fn exp() = exponential::exp, libm::exp;
    /// The natural logarithm.
    fn ln() = libm::logf, libm::log;
    /// The hyperbolic tangent.
    fn tanh() = exponential::tanh, libm::tanh;
}
