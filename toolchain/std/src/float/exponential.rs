//! `exp` and `tanh` for `f32`, without branches.
//!
//! libm's versions take a different branch for each range of inputs. A divergent warp runs all of
//! those branches in turn, which makes `tanh` eight times slower than a memory-bound kernel. The
//! branches also keep a CPU from vectorising them.

use core::f32::consts::LOG2_E;

use crate::platform::quick_mul_add;

/// ln 2 as the sum of two floats. The first has so few significant bits that its product with any
/// exponent is exact.
pub const LN_2_HIGH: f32 = 355.0 / 512.0;
pub const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// Adding this to a small float leaves that float's nearest integer in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

/// Range reduction. Returns `n` and `e^r - 1`, where `x = n ln 2 + r` and `|r|` is as small as
/// possible.
#[inline(always)]
fn reduce(x: f32) -> (i32, f32) {
    let shifted = quick_mul_add(x, LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = quick_mul_add(n, -LN_2_LOW, quick_mul_add(n, -LN_2_HIGH, x));
    let taylor = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 1.0 / 2.0];
    let tail = taylor.into_iter().fold(1.0 / 5040.0, |sum, factor| quick_mul_add(sum, r, factor));
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, quick_mul_add(r * r, tail, r))
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Beyond these bounds the result is zero or infinite anyway. NaN passes through.
    let (n, excess) = reduce(x.clamp(-104.0, 89.0));
    // 2^n is applied as two factors, because a single normal float cannot scale the result down to
    // the subnormals or up to the largest exponent.
    (1.0 + excess) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (n, excess) = reduce(2.0 * x.abs().clamp(0.0, 10.0));
    let scale = power_of_two(n);
    let grown = scale * excess + (scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}
