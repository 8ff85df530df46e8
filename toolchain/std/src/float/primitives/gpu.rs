//! The primitives, by the approximate instructions of the GPU's special function units.

use crate::float::real::{fma, from_high_word, power_of_two, rounder};
use crate::float::tables::LOG2_E;
use crate::platform;
pub(crate) use crate::platform::{
    approximate_rsqrt as rsqrt, fast_exp2 as exp2_of_positive,
    fast_reciprocal as approximate_reciprocal, rough_rsqrt,
};

/// The correctly rounded `1 / x`, where both are normal floats. Unlike a division it has no branch.
#[inline(always)]
pub fn reciprocal(x: f32) -> f32 {
    let y = platform::fast_reciprocal(x);
    fma(y, fma(-x, y, 1.0), y)
}

/// The correctly rounded `√x`, for a finite `x` that is at least 2^-64 in size, or perhaps zero.
#[inline(always)]
pub fn square_root(x: f32, may_be_zero: bool) -> f32 {
    // The addition changes only a zero, whose reciprocal root would be infinite.
    let y = platform::fast_rsqrt(if may_be_zero { x + f32::MIN_POSITIVE } else { x });
    let root = x * y;
    fma(fma(-root, root, x), y * 0.5, root)
}

/// Any logarithm of an `x` that is zero, infinite, NaN, or a negative normal float.
#[inline(always)]
pub fn ln_of_special(x: f32) -> f32 {
    platform::fast_log2(x)
}

/// `|x|^(-2/3)` to at least 15 bits, for a normal float.
#[inline(always)]
pub fn rough_inverse_cbrt_squared(x: f32) -> f32 {
    platform::fast_exp2(platform::fast_log2(x.abs()) * (-2.0 / 3.0))
}

/// `ex2.approx` without `.ftz` takes as many steps, but is not exact at -127.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    let is_subnormal = x < -126.0;
    let y = platform::fast_exp2(if is_subnormal { x + 64.0 } else { x });
    if is_subnormal { y * power_of_two::<f32>(-64) } else { y }
}

/// This is `2^n 2^r`. Where `n` stops at an end of the normal exponents, `r` takes the rest, and so
/// the product is subnormal, zero or infinite as it should be.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    const STEPS: f32 = 253.0;
    // `ex2.approx` is less accurate below zero, so `n` is rounded down, with a margin.
    const AT_ZERO: f32 = (126.0 - 0.501) / STEPS;
    // Clamping to [0, 1] is free. So 0 stands for an `n` of -126, and 1 for 127.
    let position = platform::saturating_mul_add(x, LOG2_E.part::<f32>(0) / STEPS, AT_ZERO);
    let biased = fma(position, STEPS, rounder::<f32>() + 1.0);
    let n = biased - (rounder::<f32>() + 127.0);
    let r = fma(x, LOG2_E.part(1), fma(x, LOG2_E.part(0), -n));
    platform::fast_exp2(r) * from_high_word::<f32>((biased.to_bits() << 23) as i32)
}
