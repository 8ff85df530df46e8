//! Powers and roots.

use core::f64::consts::LOG2_E;
use core::hint::cold_path;

use super::exponential::{exp_unscaled, scaled_or_saturated};
use super::logarithm::ln_precise;
use super::real::*;

/// This is `exp(y ln |x|)`, followed by the special cases of C99's Annex F.
#[inline(always)]
pub fn powf<F: Real>(x: F, y: F) -> F {
    let (zero, one, infinity) = (lit::<F>(0.0), lit::<F>(1.0), lit::<F>(f64::INFINITY));
    let exponent = ln_precise(x.abs()).times(y);
    let (m, n) = exp_unscaled(exponent);
    if is_positive_normal(x) & (exponent.high.abs() < by_width(85.0, 706.0)) {
        return add_to_exponent(m, n);
    }
    cold_path();
    let mut size = scaled_or_saturated(m, n, exponent.high, LOG2_E);
    if (x == zero) | (x.abs() == infinity) {
        size = if (x == zero) == (y < zero) { infinity } else { zero };
    }
    if x.is_nan() | y.is_nan() {
        size = x + y;
    }
    if (y == zero) | (x == one) | ((x == -one) & !y.is_nan()) {
        size = one;
    }
    let half = y * lit(0.5);
    if y.trunc() != y {
        if (x < zero) & (x > -infinity) { lit(f64::NAN) } else { size }
    } else if half.trunc() != half {
        size.copysign(x)
    } else {
        size
    }
}

/// `x^(-1 / degree)` to about 4%, from the bits of `x`, which are nearly linear in its logarithm.
#[inline(always)]
fn inverse_root_estimate<F: Real>(x: F, degree: u32) -> F {
    let one = (f64::from(F::BIAS) - 0.0475) * f64::from(1 << F::SHIFT);
    let origin = (one + one / f64::from(degree)) as u32;
    from_high_word(origin.wrapping_sub(x.high_word() as u32 / degree) as i32)
}

#[inline(always)]
pub fn cbrt<F: Real>(x: F) -> F {
    // Scaling a tiny argument keeps the last remainder from underflowing.
    let is_tiny = x.abs() < power_of_two(32 - F::BIAS);
    let a = if is_tiny { x.abs() * power_of_two(96) } else { x.abs() };
    let third = lit(1.0 / 3.0);
    // With `e = 1 - a y³`, the inverse root is `y (1 - e)^(-1/3)`. These are terms of its series.
    let mut y = inverse_root_estimate(a, 3);
    let e = fma(-(a * y), y * y, lit(1.0));
    let series = fma(fma(e, F::from(14.0 / 81.0), F::from(2.0 / 9.0)), e, third);
    y = fma(y * e, series, y);
    if F::IS_DOUBLE {
        y = fma(y * third, fma(-(a * y), y * y, lit(1.0)), y);
    }
    let root = a * (y * y);
    let root = fma(fma(-(root * root), root, a), y * y * third, root);
    let root = if is_tiny { root * power_of_two(-32) } else { root };
    if is_positive_normal(a) { root.copysign(x) } else { x }
}

#[inline(always)]
pub fn rsqrt_f32(x: f32) -> f32 {
    1.0 / crate::platform::sqrtf32(x)
}

/// Dividing by the square root would round twice, and be off by up to 1.5 ulps.
#[inline(always)]
pub fn rsqrt_f64(x: f64) -> f64 {
    let (mut a, mut scale) = (x, 0);
    if !is_positive_normal(x) {
        cold_path();
        (a, scale) = (x * power_of_two::<f64>(64), 32);
        if !is_positive_normal(a) {
            let beyond = if x > 0.0 { 0.0 } else { f64::NAN };
            return if x == 0.0 { f64::INFINITY.copysign(x) } else { beyond };
        }
    }
    // With `e = 1 - a y²`, the result is `y (1 - e)^(-1/2)`. These are terms of its series.
    let mut y = inverse_root_estimate(a, 2);
    for _ in 0..2 {
        // Without its low word, `y` has an exact square.
        y = from_high_word(y.high_word());
        let e = fma(-a, y * y, 1.0);
        y = fma(y * e, fma(fma(e, 0.3125, 0.375), e, 0.5), y);
    }
    add_to_exponent(y, scale)
}

#[inline(always)]
pub fn hypot<F: Real>(x: F, y: F) -> F {
    // Scaling the larger side to about 1 keeps the squares from overflowing and underflowing.
    let exponent = |side: F| side.high_word() & ((2 * F::BIAS + 1) << F::SHIFT);
    let word = exponent(x).max(exponent(y)).clamp(1 << F::SHIFT, (2 * F::BIAS - 1) << F::SHIFT);
    let scale = from_high_word::<F>(word);
    let (a, b) = (x * crude_reciprocal(scale), y * crude_reciprocal(scale));
    let length = fma(a, a, b * b).sqrt() * scale;
    let infinity = lit(f64::INFINITY);
    if (x.abs() == infinity) | (y.abs() == infinity) { infinity } else { length }
}
