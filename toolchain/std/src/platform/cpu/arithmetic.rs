//! The arithmetic and the conversions for which a GPU has instructions.

use crate::{Float, Float8, bf16, f16};

#[inline(always)]
pub fn scale(count: isize, stride: isize, _is_short: bool) -> isize {
    count.wrapping_mul(stride)
}

#[inline(always)]
pub fn absolute(x: f32) -> f32 {
    x.abs()
}

#[inline(always)]
pub fn minimum(a: u32, b: u32) -> u32 {
    a.min(b)
}

#[inline]
pub fn f16_to_f32(value: f16) -> f32 {
    value.to_f32()
}

#[inline]
pub fn f32_to_f16(value: f32) -> f16 {
    f16::from_f32(value)
}

#[inline]
pub fn maximum_f32(a: f32, b: f32) -> f32 {
    crate::GpuFloat::maximum(a, b)
}

/// This has no branch, so that a loop of them is vectorised.
#[inline(always)]
pub fn f32_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
    bf16::from_bits(if value.is_nan() { 0x7fff } else { rounded as u16 })
}

fn word_of([low, high]: [u16; 2]) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

pub fn f16_pair(low: f32, high: f32) -> u32 {
    word_of([low, high].map(|value| f32_to_f16(value).to_bits()))
}

pub fn bf16_pair(low: f32, high: f32) -> u32 {
    word_of([low, high].map(|value| f32_to_bf16(value).to_bits()))
}

/// `a * b + c` for 16-bit floats, rounded once.
fn fused<T: Float<Accumulator = f32>>(operands: [T; 3]) -> T {
    let [a, b, c] = operands.map(|value| f64::from(value.widen()));
    // The product is exact, and Knuth's two-sum gives the error of the sum.
    let (product, sum) = (a * b, a * b + c);
    let error = (product - (sum - (sum - product))) + (c - (sum - product));
    // An inexact sum is rounded to odd, so that it cannot look like a tie between two 16-bit floats.
    T::narrow_f64(match sum.to_bits() % 2 {
        0 if error > 0.0 => sum.next_up(),
        0 if error < 0.0 => sum.next_down(),
        _ => sum,
    })
}

pub fn fma_f16_pairs(a: u32, b: u32, c: u32) -> u32 {
    let halves = |shift: u32| [a, b, c].map(|word| f16::from_bits((word >> shift) as u16));
    word_of([0, 16].map(|shift| fused(halves(shift)).to_bits()))
}

pub fn fma_bf16_pairs(a: u32, b: u32, c: u32) -> u32 {
    let halves = |shift: u32| [a, b, c].map(|word| bf16::from_bits((word >> shift) as u16));
    word_of([0, 16].map(|shift| fused(halves(shift)).to_bits()))
}

/// Rounds to nearest, and saturates. It has no branch, so that a loop of them is vectorised.
#[inline(always)]
pub fn f32_to_float8<T: Float8>(value: f32) -> u8 {
    let (dropped, least_exponent) = (23 - T::MANTISSA_BITS, (128 - T::BIAS) << 23);
    let size = value.abs().min(T::LARGEST);
    let exponent = (size.to_bits() & 0x7f80_0000).max(least_exponent);
    // The last place of this power of two is that of the result. So the addition does the rounding, and
    // leaves the result's mantissa, with its leading one, in the low bits.
    let mantissa = (size + f32::from_bits(exponent + (dropped << 23))).to_bits();
    let magnitude = (mantissa + ((exponent - least_exponent) >> dropped)) as u8;
    if value.is_nan() { 0x7f } else { magnitude | (value.to_bits() >> 24) as u8 & 0x80 }
}

#[inline(always)]
pub fn float8_to_f32<T: Float8>(bits: u8) -> f32 {
    let magnitude = bits & 0x7f;
    let least = f32::from_bits((128 - T::BIAS - T::MANTISSA_BITS) << 23);
    let normal = (u32::from(magnitude) << (23 - T::MANTISSA_BITS)) + ((127 - T::BIAS) << 23);
    let size = match magnitude {
        _ if magnitude < 1 << T::MANTISSA_BITS => f32::from(magnitude) * least,
        _ if magnitude <= T::MAX_BITS => f32::from_bits(normal),
        0x7c => f32::INFINITY,
        _ => f32::NAN,
    };
    f32::from_bits(size.to_bits() | u32::from(bits & 0x80) << 24)
}

pub fn float8_pair_to_f16<T: Float8>(pair: u16) -> u32 {
    let [low, high] = pair.to_le_bytes().map(float8_to_f32::<T>);
    f16_pair(low, high)
}

#[inline(always)]
pub fn wide_product(a: u32, b: u32) -> [u32; 2] {
    a.carrying_mul(b, 0).into()
}

macro_rules! arithmetic {
    ($float:ident, $fma:ident, $sqrt:ident) => {
        #[inline]
        pub fn $fma(a: $float, b: $float, c: $float) -> $float {
            a.mul_add(b, c)
        }

        #[inline]
        pub fn $sqrt(value: $float) -> $float {
            value.sqrt()
        }
    };
}

arithmetic!(f32, fmaf32, sqrtf32);
arithmetic!(f64, fmaf64, sqrtf64);

pub use libm::{
    ceil as ceilf64, ceilf as ceilf32, cosf as fast_cos, exp2f as fast_exp2, expf as fast_exp,
    floor as floorf64, floorf as floorf32, logf as fast_ln, rint as round_ties_even_f64,
    rintf as round_ties_even_f32, sinf as fast_sin, tanhf as fast_tanh, trunc as truncf64,
    truncf as truncf32,
};

pub fn fast_rsqrt(x: f32) -> f32 {
    1.0 / x.sqrt()
}

pub fn fast_div(a: f32, b: f32) -> f32 {
    a / b
}

/// An unfused `a * b + c`. Not every CPU has FMA, and a library call would keep the loop from being
/// vectorised.
#[inline(always)]
pub fn quick_mul_add(a: f32, b: f32, c: f32) -> f32 {
    a * b + c
}

/// Runs `work` with each `mul_add` as one instruction, if this CPU has FMA. Not every x86-64 does,
/// so in ordinary code each is a call to the C library. The result is the same.
#[inline(always)]
pub fn with_fma<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(all(target_arch = "x86_64", not(target_feature = "fma")))]
    {
        #[target_feature(enable = "fma")]
        fn fused<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[cold]
        #[inline(never)]
        fn emulated<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        match std::is_x86_feature_detected!("fma") {
            // SAFETY: this CPU has FMA.
            true => unsafe { fused(work) },
            false => emulated(work),
        }
    }
    #[cfg(not(all(target_arch = "x86_64", not(target_feature = "fma"))))]
    work()
}
