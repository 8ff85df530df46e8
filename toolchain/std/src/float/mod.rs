//! Floating-point arithmetic, which `core` leaves out, and the 16-bit and 8-bit formats.

mod arc;
#[cfg(all(ferrokern_loaded, target_arch = "x86_64"))]
mod c_symbols;
mod eight;
mod erf;
pub(crate) mod exact;
mod exponential;
mod extension;
mod gamma;
mod hyperbolic;
mod logarithm;
mod math;
mod power;
mod primitives;
mod real;
mod rounding;
mod tables;
mod trigonometric;

pub use eight::{Float8, f8e4m3, f8e5m2};
pub use extension::FloatExt;
pub(crate) use logarithm::ln_of_normal;
pub use math::GpuFloat;

use core::convert::identity;

use rounding::{Integer, f64_for_half};

use crate::{Plain, bf16, f16, platform};

/// A float as it is stored: `f8e4m3`, `f8e5m2`, `f16`, `bf16`, `f32` or `f64`.
///
/// Compute in the [`Accumulator`](Self::Accumulator), and round once at the end. On the GPU
/// [`widen`](Self::widen) and [`narrow`](Self::narrow) use its conversion instructions, which
/// `half`'s own methods do not.
pub trait Float: Plain + PartialOrd {
    /// `f64` for `f64`, and `f32` for the others.
    type Accumulator: GpuFloat;

    /// Converts to the accumulator's type, which is exact.
    fn widen(self) -> Self::Accumulator;

    /// The nearest value, with ties to even.
    fn narrow(value: Self::Accumulator) -> Self;

    /// The nearest value, with ties to even. Going through `as f32` would round twice, and `half`'s
    /// own `from_f64` ignores the low 32 bits.
    fn narrow_f64(value: f64) -> Self;

    /// The nearest value, with ties to even. Going through `as f32` would round twice.
    fn narrow_i64(value: i64) -> Self;

    /// The nearest value, with ties to even. Going through `as f32` would round twice.
    fn narrow_u64(value: u64) -> Self;
}

/// A 16-bit float, which tensor cores multiply.
pub trait Half: Float<Accumulator = f32> {
    /// Whether this is `bf16` rather than `f16`.
    const IS_BF16: bool;

    /// Narrows two values and packs them into one word, with `first` in the low half.
    fn narrow_pair(first: f32, second: f32) -> u32;

    /// `a * b + c` for both halves of these words, in one instruction that rounds once. Turing has none for
    /// `bf16`, and rounds to `f32` first.
    fn mul_add_pairs(a: u32, b: u32, c: u32) -> u32;
}

macro_rules! stored {
    ($ty:ident, $accumulator:ident, $widen:expr, $narrow:expr, $from_f64:expr, $from_integer:expr) => {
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

            #[inline(always)]
            fn narrow_f64(value: f64) -> Self {
                $narrow($from_f64(value))
            }

            #[inline(always)]
            fn narrow_i64(value: i64) -> Self {
                $narrow($from_integer(value))
            }

            #[inline(always)]
            fn narrow_u64(value: u64) -> Self {
                $narrow($from_integer(value))
            }
        }
    };
}

stored!(f8e4m3, f32, f8e4m3::to_f32, f8e4m3::from_f32, f64_for_half, |value| value as f32);
stored!(f8e5m2, f32, f8e5m2::to_f32, f8e5m2::from_f32, f64_for_half, |value| value as f32);
stored!(f16, f32, platform::f16_to_f32, platform::f32_to_f16, f64_for_half, |value| value as f32);
stored!(bf16, f32, widen_bf16, platform::f32_to_bf16, f64_for_half, Integer::for_bf16);
stored!(f32, f32, identity, identity, |value| value as f32, |value| value as f32);
stored!(f64, f64, identity, identity, identity, |value| value as f64);

impl Half for f16 {
    const IS_BF16: bool = false;

    #[inline(always)]
    fn narrow_pair(first: f32, second: f32) -> u32 {
        platform::f16_pair(first, second)
    }

    #[inline(always)]
    fn mul_add_pairs(a: u32, b: u32, c: u32) -> u32 {
        platform::fma_f16_pairs(a, b, c)
    }
}

impl Half for bf16 {
    const IS_BF16: bool = true;

    #[inline(always)]
    fn narrow_pair(first: f32, second: f32) -> u32 {
        platform::bf16_pair(first, second)
    }

    #[inline(always)]
    fn mul_add_pairs(a: u32, b: u32, c: u32) -> u32 {
        platform::fma_bf16_pairs(a, b, c)
    }
}

#[inline(always)]
fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}
