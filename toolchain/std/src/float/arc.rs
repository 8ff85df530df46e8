//! The inverse trigonometric functions.

use core::hint::{cold_path, select_unpredictable};

use super::real::*;
use super::tables::{ASIN, ATAN, HALF_PI, HALF_PI_FACTORS};

/// `quadrants * π/2 + factor * angle`, where the factor is a power of two or its negative.
#[inline(always)]
fn turned<F: Real>(quadrants: F, factor: F, angle: Pair<F>) -> F {
    fma(factor, angle.high, quadrants * HALF_PI.part(0))
        + fma(factor, angle.low, quadrants * HALF_PI.part(1))
}

/// The arcsine of `x` if `|x| <= ½`. Otherwise it is half of the arccosine of `|x|`, which is the
/// arcsine of `√((1 - |x|) / 2)`.
#[inline(always)]
fn small_arcsine<F: Real>(x: F, is_large: bool) -> Pair<F> {
    let half_gap = fma(x.abs(), lit(-0.5), lit(0.5));
    let (sine, square) = match F::IS_DOUBLE && !is_large {
        // The root of an `f64` is long enough to be worth a branch.
        true => (x, x * x),
        false => select_unpredictable(is_large, (square_root(half_gap), half_gap), (x, x * x)),
    };
    Pair { high: sine, low: sine * square * ASIN.at(square) }
}

#[inline(always)]
pub fn asin<F: Real>(x: F) -> F {
    let is_large = x.abs() > lit(0.5);
    let angle = small_arcsine(x, is_large);
    // With π/2 split at 1.5, the first term is exact wherever the result is below 1.
    let rest = HALF_PI.part::<F>(0) - lit(1.5) + HALF_PI.part(1);
    let large = fma(angle.high, lit(-2.0), lit(1.5)) + fma(angle.low, lit(-2.0), rest);
    if is_large { large } else { angle.rounded() }.copysign(x)
}

#[inline(always)]
pub fn acos<F: Real>(x: F) -> F {
    let is_large = x.abs() > lit(0.5);
    let angle = small_arcsine(x, is_large).rounded();
    let angle = if x > lit(0.5) { angle } else { HALF_PI.part::<F>(1) - angle + HALF_PI.part(0) };
    if is_large { angle + angle } else { angle }
}

/// The arctangent of a number from 0 to 1.
#[inline(always)]
fn small_arctangent<F: Real>(x: F) -> Pair<F> {
    let square = x * x;
    Pair { high: x, low: x * square * ATAN.at(square) }
}

#[inline(always)]
pub fn atan<F: Real>(x: F) -> F {
    // This limit keeps the reciprocal in its range, and does not change the result.
    let size = at_most(x.abs(), power_of_two(64));
    let is_steep = size > lit(1.0);
    let slope = select_unpredictable(is_steep, reciprocal(size), size);
    let square = slope * slope;
    let angle = fma(slope * square, ATAN.at(square), slope);
    let complement = fma(HALF_PI_FACTORS.part(0), HALF_PI_FACTORS.part(1), -angle);
    if is_steep { complement } else { angle }.copysign(x)
}

#[inline(always)]
pub fn atan2<F: Real>(y: F, x: F) -> F {
    let is_steep = y.abs() > x.abs();
    let (rise, run) = if is_steep { (x, y) } else { (y, x) };
    let mut slope = (rise / run).abs();
    if slope.is_nan() {
        cold_path();
        // Two zeros lie on the axis, and two infinities on the diagonal.
        if x.abs() == y.abs() {
            slope = at_most(x.abs(), lit(1.0));
        }
    }
    let is_left = x.high_word() < 0;
    let quadrants = if is_left { lit(2.0) } else { lit(0.0) };
    let quadrants = if is_steep { lit(1.0) } else { quadrants };
    let direction = if is_steep == is_left { lit(1.0) } else { lit(-1.0) };
    turned(quadrants, direction, small_arctangent(slope)).copysign(y)
}
