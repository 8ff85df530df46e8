//! The exponentials. Each writes its argument as `n ln 2 + r`, and scales `exp r` by `2^n`.

use core::hint::{cold_path, select_unpredictable as select};

use super::real::*;
use super::tables::{EXP, EXP_M1, EXP2, LN_2, LOG2_E};
use crate::platform;

/// ln 2 as the sum of two `f32`. The first has so few significant bits that its product with any
/// exponent is exact, even without FMA.
pub const LN_2_HIGH: f32 = 355.0 / 512.0;
pub const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// Returns `n` and `r`, where `x = n ln 2 + r` and `|r|` is as small as possible.
#[inline(always)]
pub fn reduce<F: Real>(x: Pair<F>) -> (i32, Pair<F>) {
    let (n, exponent) = nearest_integer(x.high, LOG2_E.part(0));
    (exponent, Pair { high: fma(-n, LN_2.part(0), x.high), low: fma(-n, LN_2.part(1), x.low) })
}

/// Returns `m` and `n`, where `exp x = m 2^n`, and `m` is near 1 and almost correctly rounded.
#[inline(always)]
pub fn exp_unscaled<F: Real>(x: Pair<F>) -> (F, i32) {
    let (n, r) = reduce(x);
    let x = r.rounded();
    let Pair { high, low } = Pair::sum(lit(1.0), r.high);
    (high + (low + fma(x * x, EXP.at(x), r.low)), n)
}

/// `m 2^n`, which is 2 to the power of `x * octaves`. If `x` is huge, `m` and `n` may be anything.
#[inline(always)]
pub fn scaled_or_saturated<F: Real>(m: F, n: i32, x: F, octaves: f64) -> F {
    if is_within(x, lit((f64::from(F::BIAS - 3) / octaves) as i32 as f64)) {
        return add_to_exponent(m, n);
    }
    cold_path();
    let limit = lit((1.5 * f64::from(F::BIAS) / octaves) as i32 as f64);
    if x.abs() < limit {
        scaled(m, n)
    } else if x < lit(0.0) {
        lit(0.0)
    } else {
        x * lit(f64::INFINITY)
    }
}

#[inline(always)]
pub fn exp_f64(x: f64) -> f64 {
    let (n, exponent) = nearest_integer(x, LOG2_E.part(0));
    let r = fma(-n, LN_2.part(1), fma(-n, LN_2.part(0), x));
    let m = fma(fma(EXP.at(r), r, 1.0), r, 1.0);
    // This has no branch, with which ptxas would keep the coefficients out of uniform registers in an
    // unrolled loop. Two factors reach the subnormals, and any `x` that is out of range times 2^1023 overflows.
    // `n` stands for `x` here, since a NaN that arithmetic has produced shows in its high word.
    let size = platform::absolute(f32::from_bits(n.high_word() as u32));
    let is_in_range = size < f32::from_bits(1534f64.high_word() as u32);
    let (is_negative, half) = (n.high_word() <= f64::NEG_INFINITY.high_word(), exponent >> 1);
    let first = select(is_in_range, add_to_exponent(m, half), select(is_negative, 0.0, n));
    first * power_of_two::<f64>(select(is_in_range, exponent - half, f64::BIAS))
}

#[inline(always)]
pub fn exp2<F: Real>(x: F) -> F {
    let (n, exponent) = nearest_integer(x, lit(1.0));
    let r = x - n;
    scaled_or_saturated(fma(EXP2.at(r), r, lit(1.0)), exponent, x, 1.0)
}

/// This is `2^n ((1 - 2^-n) + (exp r - 1))`.
#[inline(always)]
pub fn exp_m1<F: Real>(x: F) -> F {
    let (n, r) = reduce(Pair { high: x, low: lit(-0.0) });
    // The two terms can cancel, which would expose the rounding error of `r` in its square.
    let tail = if F::IS_DOUBLE {
        let square = fma(r.high, r.high, r.low * (r.high + r.rounded()));
        fma(square, EXP_M1.at(r.rounded()), r.low)
    } else {
        // An `f32` is so near ln 2 that the low part matters only to first order.
        fma(r.high * r.high, EXP_M1.at(r.high), fma(r.low, r.high, r.low))
    };
    if x.abs() < by_width(16.9, 37.0) {
        // Here `1 - 2^-n` is exact.
        let Pair { high, low } = Pair::sum(lit::<F>(1.0) - power_of_two(-n), r.high);
        return add_to_exponent(high + (low + tail), n).copysign(x);
    }
    cold_path();
    let Pair { high, low } = Pair::sum(lit(1.0), r.high);
    let m = high + (low + tail - power_of_two(n.min(64).wrapping_neg()));
    // The result overflows just below this limit.
    let is_finite = x < by_width(89.0, 710.0);
    let large =
        if is_finite { (m + m) * power_of_two(n.wrapping_sub(1)) } else { x * lit(f64::INFINITY) };
    if x < lit(0.0) { lit(-1.0) } else { large }
}
