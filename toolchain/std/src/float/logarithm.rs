//! The logarithms. Each writes its argument as `2^n (1 + f)`, with a small `f`.
//!
//! Most then use `ln(1 + f) = 2 atanh(s / 2)` with `s = f / (1 + f / 2)`, whose series is short.

use core::f32::consts::FRAC_1_SQRT_2;

use super::exponential::{LN_2_HIGH, LN_2_LOW};
use super::primitives;
use super::real::*;
use super::tables::{LN, LN_1P, LN_2, LN_PRECISE, LOG2, LOG2_E, LOG10, LOG10_2, LOG10_E, TWELFTH};
use crate::platform::quick_mul_add;

/// Returns `m` and `scale`, where `x = m / 2^scale` and `m` is not subnormal.
#[inline(always)]
fn normalised<F: Real>(x: F) -> (F, i32) {
    let is_subnormal = x.high_word() < 1 << F::SHIFT;
    if is_subnormal { (x * power_of_two(F::PRECISION - 1), F::PRECISION - 1) } else { (x, 0) }
}

/// Any logarithm of an `x` that is not both positive and finite.
#[inline(always)]
pub fn of_special<F: Real>(x: F) -> F {
    let beyond = if x > lit(0.0) { x } else { lit(f64::NAN) };
    if x == lit(0.0) { lit(f64::NEG_INFINITY) } else { beyond }
}

/// `result` if `x` is a positive normal float, and otherwise its logarithm. It is not subnormal.
#[inline(always)]
pub fn unless_special<F: Real>(x: F, result: F) -> F {
    let special = match F::IS_DOUBLE {
        true => of_special(x),
        false => F::from(primitives::ln_of_special(x.into() as f32)),
    };
    if is_positive_normal(x) { result } else { special }
}

/// Extends a logarithm that takes what [`normalised`] returns to all arguments.
#[inline(always)]
fn for_any<F: Real>(x: F, logarithm: impl Fn(F, i32) -> F) -> F {
    let (normal, scale) = normalised(x);
    unless_special(normal, logarithm(normal, scale))
}

/// Returns `n` and `f`, where `x / 2^scale = 2^n (1 + f)` and `1 + f` is from `least` to twice that.
#[inline(always)]
fn split<F: Real>(x: F, scale: i32, least: f64) -> (F, F) {
    let n = x.high_word().wrapping_sub(lit::<F>(least).high_word()) >> F::SHIFT;
    (from_integer(n - scale), add_to_exponent(x, -n) - lit(1.0))
}

/// `2 atanh(s / 2)` for `s = rough + remainder * inverse`, which is at most 0.402 in size.
#[inline(always)]
pub fn twice_atanh_of_half<F: Real>(rough: F, remainder: F, inverse: F) -> Pair<F> {
    let s = fma(remainder, inverse, rough);
    let square = s * s;
    Pair { high: rough, low: fma(s * square, LN.at(square), remainder * inverse) }
}

/// `ln(1 + f)` for `f` from -¼ to ½.
#[inline(always)]
fn near_one<F: Real>(f: F) -> Pair<F> {
    let half = f * lit(0.5);
    let inverse = rough_reciprocal(half + lit(1.0));
    let rough = f * inverse;
    twice_atanh_of_half(rough, fma(-rough, half, f - rough), inverse)
}

/// `n ln 2 + rest`.
#[inline(always)]
pub fn plus_octaves<F: Real>(n: F, rest: Pair<F>) -> Pair<F> {
    let high = fma(n, LN_2.part(0), rest.high);
    let lost = fma(n, LN_2.part(0), -high) + rest.high;
    Pair { high, low: lost + fma(n, LN_2.part(1), rest.low) }
}

/// The logarithm of `x / 2^scale`, for a positive normal `x`.
#[inline(always)]
pub fn natural<F: Real>(x: F, scale: i32) -> Pair<F> {
    let (n, f) = split(x, scale, 0.75);
    plus_octaves(n, near_one(f))
}

/// The logarithm of a positive, finite `x`, with a few more bits than a float has.
#[inline(always)]
pub fn ln_pair<F: Real>(x: F) -> Pair<F> {
    let (x, scale) = normalised(x);
    natural(x, scale)
}

/// The logarithm of a positive, finite `x`, with enough bits to be the argument of an exponential.
#[inline(always)]
pub fn ln_precise<F: Real>(x: F) -> Pair<F> {
    let (x, scale) = normalised(x);
    let (n, f) = split(x, scale, core::f64::consts::FRAC_1_SQRT_2);
    let half = f * lit(0.5);
    let inverse = reciprocal(half + lit(1.0));
    let s = f * inverse;
    let s_low = fma(-s, half, f - s) * inverse;
    // The series is s + s³/12 + ..., and its first two terms need more than a float's precision.
    let square = Pair::product(s, s);
    let cube = square.times(s);
    let twelfth = TWELFTH.part(0);
    let high = fma(cube.high, twelfth, s);
    let low = fma(cube.high, twelfth, s - high);
    let low = low + fma(fma(square.high, lit(0.25), lit(1.0)), s_low, cube.low * twelfth);
    let later_terms = fma(square.high, LN_PRECISE.at(square.high), TWELFTH.part(1));
    let sum = plus_octaves(n, Pair { high, low: fma(cube.high, later_terms, low) });
    Pair::sum(sum.high, sum.low)
}

#[inline(always)]
pub fn ln_f64(x: f64) -> f64 {
    for_any(
        x,
        #[inline(always)]
        |x, scale| natural(x, scale).rounded(),
    )
}

/// The logarithm to another base, given the logarithms of `e` and of 2 to that base.
#[inline(always)]
fn in_base<F: Real>(x: F, of_e: Table, of_two: Pair<F>, series: Table) -> F {
    for_any(
        x,
        #[inline(always)]
        |x, scale| {
            if F::IS_DOUBLE {
                let Pair { high, low } = natural(x, scale);
                return fma(high, of_e.part(0), fma(low, of_e.part(0), high * of_e.part(1)));
            }
            // For an `f32`, a series in `f` itself is shorter than the reciprocal.
            let (n, f) = split(x, scale, FRAC_1_SQRT_2.into());
            let tail = fma(f, series.at(f), of_e.part(1));
            let tail = if of_two.low == lit(0.0) { f * tail } else { fma(f, tail, n * of_two.low) };
            fma(n, of_two.high, fma(f, of_e.part(0), tail))
        },
    )
}

#[inline(always)]
pub fn log2<F: Real>(x: F) -> F {
    in_base(x, LOG2_E, Pair { high: lit(1.0), low: lit(0.0) }, LOG2)
}

#[inline(always)]
pub fn log10<F: Real>(x: F) -> F {
    in_base(x, LOG10_E, Pair { high: LOG10_2.part(0), low: LOG10_2.part(1) }, LOG10)
}

/// `ln(1 + x)`, for a finite `x` above -1. `sum` is about `1 + x`, and only chooses `n`.
#[inline(always)]
fn ln_of_sum<F: Real>(x: F, sum: F) -> F {
    // Here `n` stays in the place of an exponent.
    let word = sum.high_word().wrapping_sub(lit::<F>(0.75).high_word());
    let n = word & (-1 << F::SHIFT);
    let over_2_to_the_n = |x: F| x.with_high_word(x.high_word().wrapping_sub(n));
    // The factor of 4 keeps `2^-n` from being subnormal.
    let f = over_2_to_the_n(x) + fma(over_2_to_the_n(lit(4.0)), lit(0.25), lit(-1.0));
    if F::IS_DOUBLE {
        return plus_octaves(from_integer(n >> F::SHIFT), near_one(f)).rounded();
    }
    // For an `f32`, a series in `f` itself is shorter than the reciprocal.
    let octave = LN_2.part::<F>(0) * power_of_two(-F::SHIFT);
    fma(from_integer(n), octave, fma(f * LN_1P.at(f), f, f))
}

/// `ln(1 + x)` for a finite `x` above -1, as a step of a function that may be off by over an ulp.
#[inline(always)]
pub fn ln_1p_of_finite<F: Real>(x: F) -> F {
    ln_of_sum(x, x + lit(1.0))
}

#[inline(always)]
pub fn ln_1p<F: Real>(x: F) -> F {
    let sum = x + lit(1.0);
    // The float just below ½ has a sum of 1.5. That would choose an `n` for which `f` is not exact.
    let lower = from_high_word(sum.high_word().wrapping_sub((x.high_word() >= 0).into()));
    unless_special(sum, ln_of_sum(x, lower)).copysign(x)
}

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

/// It needs no reciprocal and can do without FMA, so that a CPU can vectorise it.
#[inline(always)]
pub fn ln_f32<const QUICK: bool>(x: f32) -> f32 {
    for_any(
        x,
        #[inline(always)]
        |x, scale| ln_of_normal::<QUICK>(x, scale as u32),
    )
}

/// The logarithm of `x / 2^scale`, for an `x` that is positive, finite and not subnormal.
/// The normal random numbers depend on its every bit.
#[inline(always)]
pub fn ln_of_normal<const QUICK: bool>(x: f32, scale: u32) -> f32 {
    let fma = |a, b, c| if QUICK { quick_mul_add(a, b, c) } else { fma(a, b, c) };
    // x is 2^exponent * (1 + f), with 1 + f between √½ and √2.
    let bits = x.to_bits() as i32;
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> FRACTION_BITS;
    let f = f32::from_bits(bits.wrapping_sub(exponent << FRACTION_BITS) as u32) - 1.0;
    let n = (exponent - scale as i32) as f32;
    let tail = TAIL[1..].iter().fold(TAIL[0], |sum, &factor| fma(sum, f, factor));
    let small = fma(f * f, fma(f, tail, -0.5), n * LN_2_LOW);
    fma(n, LN_2_HIGH, f + small)
}
