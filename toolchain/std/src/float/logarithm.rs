//! `ln` for `f32`, without branches or a division. libm's has both, which makes a kernel
//! compute-bound.

use core::f32::consts::FRAC_1_SQRT_2;

use super::exponential::{LN_2_HIGH, LN_2_LOW};
use crate::platform::quick_mul_add;

/// A least-squares fit of `(ln(1 + f) - f + f² / 2) / f³`, the highest power first. It adds under a
/// tenth of an epsilon to the error.
const TAIL: [f32; 8] = [
    -0.07661063,
    0.12786669,
    -0.13161673,
    0.14197835,
    -0.16622742,
    0.20001414,
    -0.25000846,
    0.33333328,
];

const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let scale = if x < f32::MIN_POSITIVE { FRACTION_BITS } else { 0 };
    let result = ln_of_normal(x * (1 << scale) as f32, scale);
    let result = if x > 0.0 { result } else { f32::NAN };
    let result = if x == 0.0 { f32::NEG_INFINITY } else { result };
    if x == f32::INFINITY { x } else { result }
}

/// The logarithm of `x / 2^scale`, for an `x` that is positive, finite and not subnormal.
#[inline(always)]
pub fn ln_of_normal(x: f32, scale: u32) -> f32 {
    // x is 2^exponent * (1 + f), with 1 + f between √½ and √2.
    let bits = x.to_bits() as i32;
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> FRACTION_BITS;
    let f = f32::from_bits(bits.wrapping_sub(exponent << FRACTION_BITS) as u32) - 1.0;
    let n = (exponent - scale as i32) as f32;
    let tail = TAIL[1..].iter().fold(TAIL[0], |sum, &factor| quick_mul_add(sum, f, factor));
    let small = quick_mul_add(f * f, quick_mul_add(f, tail, -0.5), n * LN_2_LOW);
    quick_mul_add(n, LN_2_HIGH, f + small)
}
