//! Powers and roots.

use core::f64::consts::LOG2_E;
use core::hint::cold_path;

use super::exponential::{exp_unscaled, scaled_or_saturated};
use super::logarithm::ln_precise;
use super::primitives;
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

/// `|x|^(-2/3)` for a normal float, to 15 bits for an `f32` and 30 for an `f64`.
#[inline(always)]
pub fn inverse_cbrt_squared<F: Real>(x: F) -> F {
    let (a, third) = (x.abs(), lit(1.0 / 3.0));
    // A float's bits are nearly linear in its logarithm, which gives the inverse root to about 4%.
    let one = (f64::from(F::BIAS) - 0.0475) * f64::from(1 << F::SHIFT);
    let word = ((one + one / 3.0) as u32).wrapping_sub(a.high_word() as u32 / 3);
    let mut y: F = from_high_word(word as i32);
    // With `e = 1 - a y³`, the inverse root is `y (1 - e)^(-1/3)`. These are terms of its series.
    let e = fma(-(a * y), y * y, lit(1.0));
    let series = fma(fma(e, F::from(14.0 / 81.0), F::from(2.0 / 9.0)), e, third);
    y = fma(y * e, series, y);
    if F::IS_DOUBLE {
        y = fma(y * third, fma(-(a * y), y * y, lit(1.0)), y);
    }
    y * y
}

#[inline(always)]
pub fn cbrt<F: Real>(x: F) -> F {
    // Scaling a tiny argument keeps the last remainder from underflowing.
    let is_tiny = x.abs() < power_of_two(32 - F::BIAS);
    let a = if is_tiny { x * power_of_two(96) } else { x };
    let inverse = match F::IS_DOUBLE {
        true => inverse_cbrt_squared(a),
        false => F::from(primitives::rough_inverse_cbrt_squared(a.into() as f32)),
    };
    let root = a * inverse;
    let root = fma(fma(root * root, root, -a), inverse * lit(-1.0 / 3.0), root);
    let root = if is_tiny { root * power_of_two(-32) } else { root };
    // An infinity comes to NaN, and on a GPU so does a zero. Both are their own roots.
    if root.is_nan() { x } else { root }
}

/// Dividing by the square root would round twice, and be off by up to 1.5 ulps.
#[inline(always)]
pub fn rsqrt_f64(x: f64) -> f64 {
    // With `e = 1 - x y²`, the result is `y (1 - e)^(-1/2)`. These are terms of its series.
    let of_normal = |x: f64| {
        let y = primitives::rough_rsqrt(x);
        // Without a low word, `y` has an exact square.
        let e = fma(-x, y * y, 1.0);
        fma(y * e, fma(e, 0.375, 0.5), y)
    };
    let result = of_normal(x);
    if is_positive_normal(x) {
        return result;
    }
    cold_path();
    let larger = x * power_of_two::<f64>(64);
    if is_positive_normal(larger) {
        add_to_exponent(of_normal(larger), 32)
    } else {
        primitives::rough_rsqrt(larger)
    }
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
