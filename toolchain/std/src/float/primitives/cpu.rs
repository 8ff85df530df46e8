//! The primitives on a CPU, which are at least as accurate as the GPU's.
//!
//! Those behind the built-in `exp` and `tanh` have no branch and do without FMA, which not every
//! x86-64 has, so that their loops are vectorised.

pub(crate) use crate::float::exponential::exp2;
use crate::float::exponential::{LN_2_HIGH, LN_2_LOW};
pub(crate) use crate::float::logarithm::of_special as ln_of_special;
pub(crate) use crate::float::power::inverse_cbrt_squared as rough_inverse_cbrt_squared;
use crate::float::real::*;
use crate::float::tables::{EXP, EXP2, LOG2_E};
use crate::platform::quick_mul_add;
pub(crate) use reciprocal as approximate_reciprocal;

#[inline(always)]
pub fn reciprocal(x: f32) -> f32 {
    1.0 / x
}

#[inline(always)]
pub fn square_root(x: f32, _may_be_zero: bool) -> f32 {
    x.sqrt()
}

#[inline(always)]
pub fn rsqrt(x: f32) -> f32 {
    1.0 / x.sqrt()
}

/// As on the GPU, the low word is zero.
#[inline(always)]
pub fn rough_rsqrt(x: f64) -> f64 {
    from_high_word((1.0 / x.sqrt()).high_word())
}

/// `2^x`, but no more than 2^64.
#[inline(always)]
pub fn exp2_of_positive(x: f32) -> f32 {
    let x = at_most(x, 64.0);
    let shifted = x + rounder::<f32>();
    let r = x - (shifted - rounder::<f32>());
    (horner(EXP2.single, r, quick_mul_add) * r + 1.0) * power_of_two::<f32>(shifted.low_word())
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Beyond these bounds the result is zero or infinite anyway. NaN passes through.
    let x = x.clamp(-104.0, 89.0);
    let shifted = x * LOG2_E.part::<f32>(0) + rounder::<f32>();
    let n = shifted - rounder::<f32>();
    let r = x - n * LN_2_HIGH - n * LN_2_LOW;
    let m = horner(EXP.single, r, quick_mul_add) * (r * r) + r + 1.0;
    // A single factor cannot reach the subnormals or the largest exponent. These two multiply to
    // 2^n, and the rounder's own bits are shifted out.
    let first = if x < 0.0 { power_of_two::<f32>(-64) } else { power_of_two(64) };
    let second = (shifted.to_bits() << 23).wrapping_add(254 << 23).wrapping_sub(first.to_bits());
    m * first * f32::from_bits(second)
}
