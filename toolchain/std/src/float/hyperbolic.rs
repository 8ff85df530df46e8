//! The hyperbolic functions and their inverses.
//!
//! Most of the former write `|x|` as `y + r`, where `exp y` or `exp 2y` is a power of two, and apply
//! the addition theorem. So one formula serves all arguments, and a warp does not diverge.

use core::hint::cold_path;

use super::exponential::reduce;
use super::logarithm::{ln_1p_of_finite, plus_octaves, twice_atanh_of_half, unless_special};
use super::primitives;
use super::real::*;
use super::tables::{COSH, LN_2, LOG2_E, SINH, TANH};
use crate::platform::quick_mul_add;

/// What `sinh` and `cosh` share, with `|x| = y + r`.
struct Terms<F> {
    /// `2 exp(-2y)`. So `sinh y` is `(2 - decay) * scale`, and `cosh y` is `(2 + decay) * scale`.
    decay: F,
    scale: F,
    sinh_r: Pair<F>,
    /// `cosh r - 1`.
    cosh_excess: F,
}

#[inline(always)]
fn terms<F: Real>(x: F) -> Terms<F> {
    // The results overflow just below this limit.
    let (n, r) = reduce(Pair { high: at_most(x.abs(), by_width(89.5, 710.5)), low: lit(-0.0) });
    let square = r.rounded() * r.rounded();
    Terms {
        decay: power_of_two(1i32.wrapping_sub(n.min(60).wrapping_mul(2))),
        scale: power_of_two(n.wrapping_sub(2)),
        sinh_r: Pair { high: r.high, low: fma(r.rounded() * square, SINH.at(square), r.low) },
        cosh_excess: square * COSH.at(square),
    }
}

#[inline(always)]
pub fn sinh<F: Real>(x: F) -> F {
    let Terms { decay, scale, sinh_r, cosh_excess } = terms(x);
    let (sinh_y, cosh_y) = (lit::<F>(2.0) - decay, lit::<F>(2.0) + decay);
    let rest = fma(cosh_y, sinh_r.high, fma(cosh_y, sinh_r.low, sinh_y * cosh_excess));
    ((sinh_y + rest) * scale).copysign(x)
}

#[inline(always)]
pub fn cosh_f32(x: f32) -> f32 {
    // The result overflows just below this limit.
    let size = at_most(x.abs(), 89.5);
    let (n, exponent) = nearest_integer(size, LOG2_E.part(0));
    let r = fma(-n, LN_2.part(1), fma(-n, LN_2.part(0), size));
    let square = r * r;
    // These are `exp r - 1` and `exp(-r) - 1`.
    let (odd, even) = (fma(r * square, SINH.at(square), r), COSH.at(square));
    let (rising, falling) = (fma(square, even, odd), fma(square, even, -odd));
    // With `scale = 2^(n - 2)` the result is `2 scale (exp r + exp(-r) / (4 scale)²)`.
    let scale: f32 = power_of_two(exponent.wrapping_sub(2));
    let inverse = crude_reciprocal(scale);
    let excess = fma(fma(falling, 0.0625, 0.0625) * inverse, inverse, rising);
    fma(excess, 2.0, 2.0) * scale
}

#[inline(always)]
pub fn cosh_f64(x: f64) -> f64 {
    let Terms { decay, scale, sinh_r, cosh_excess } = terms(x);
    let (sinh_y, cosh_y) = (2.0 - decay, 2.0 + decay);
    let small = fma(sinh_y, sinh_r.low, fma(cosh_y, cosh_excess, decay));
    let two = 2.0;
    // To stay within one ulp, this keeps the rounding error of the large terms.
    let large = fma(sinh_y, sinh_r.high, two);
    (large + (fma(sinh_y, sinh_r.high, two - large) + small)) * scale
}

/// Away from zero this is `1 - 2 / (exp 2|x| + 1)`. It needs no FMA, so that a CPU can vectorise it.
#[inline(always)]
pub fn tanh_f32(x: f32) -> f32 {
    let (size, square) = (x.abs(), x * x);
    let near = quick_mul_add(size * square, horner(TANH.single, square, quick_mul_add), size);
    let growth = primitives::exp2_of_positive(size * (2.0 * LOG2_E.part::<f32>(0)));
    let far = quick_mul_add(primitives::approximate_reciprocal(growth + 1.0), -2.0, 1.0);
    if size < 0.75 { near } else { far }.copysign(x)
}

#[inline(always)]
pub fn tanh_f64(x: f64) -> f64 {
    let size = at_most(x.abs(), 20.0);
    let (n, exponent) = nearest_integer(size, 2.0 * LOG2_E.part::<f64>(0));
    let r = fma(n, -0.5 * LN_2.part::<f64>(0), size);
    let square = r * r;
    let tail = fma(r * square, TANH.at(square), n * (-0.5 * LN_2.part::<f64>(1)));
    // tanh y is `below / above`. Their difference stays 2 when they are too large to be exact.
    let above = power_of_two::<f64>(exponent) + 1.0;
    let below = above - 2.0;
    let inverse = rough_reciprocal(fma(below, r + tail, above));
    // The first quotient is cut short, so that its products in the remainder are exact.
    let rough: f64 = from_high_word((fma(above, r + tail, below) * inverse).high_word());
    let slope = fma(-rough, below, above);
    let remainder = fma(slope, tail, fma(slope, r, fma(-rough, above, below)));
    fma(remainder, inverse, rough).copysign(x)
}

/// `ln(1 + sum)`, which is what `asinh x` and `acosh x` come to. The square of a huge `x` could
/// overflow, but then they are `ln x + ln 2`.
#[inline(always)]
fn area<F: Real>(x: F, sum: F) -> F {
    let is_moderate = x.abs() < power_of_two(60);
    let ln = ln_1p_of_finite(if is_moderate { sum } else { x });
    if is_moderate { ln } else { ln + LN_2.part(0) }
}

/// This is `ln(1 + |x| + (√(1 + x²) - 1))`.
#[inline(always)]
pub fn asinh<F: Real>(x: F) -> F {
    let one = lit(1.0);
    let root = square_root_of_positive(fma(x, x, one));
    // One Newton step recovers what rounding `1 + x²` has lost.
    let remainder = fma(x, x, fma(-root, root, one));
    let excess = fma(remainder, add_to_exponent(crude_reciprocal(root), -1), root - one);
    let size = area(x.abs(), x.abs() + excess);
    if x.abs() < lit(f64::INFINITY) { size.copysign(x) } else { x }
}

/// This is `ln(1 + (x - 1) + √(x² - 1))`.
#[inline(always)]
pub fn acosh<F: Real>(x: F) -> F {
    let size = area(x, x - lit(1.0) + square_root(fma(x, x, lit(-1.0))));
    let size = if x < lit(f64::INFINITY) { size } else { x };
    if x < lit(1.0) { lit(f64::NAN) } else { size }
}

/// With `a = |x|`, this is half of `ln(1 + 2a + 2a² / (1 - a))`.
#[inline(always)]
pub fn atanh_f32(x: f32) -> f32 {
    let (a, gap) = (x.abs(), 1.0 - x.abs());
    let ln = ln_1p_of_finite(fma(a + a, a * reciprocal(gap), a + a));
    (unless_special(gap, ln) * 0.5).copysign(x)
}

/// With `a = |x|`, this is half of `ln((1 + a) / (1 - a))`. Dividing that ratio by a power of two
/// near it gives `atanh a = n ln(2) / 2 + atanh z`, with a small `z`.
#[inline(always)]
pub fn atanh_f64(x: f64) -> f64 {
    let a = x.abs();
    if a >= 1.0 {
        cold_path();
        return if a == 1.0 { x * f64::INFINITY } else { f64::NAN };
    }
    let octaves = (1.0 + a).high_word().wrapping_sub((1.0 - a).high_word());
    let n = octaves.wrapping_add(1 << (f64::SHIFT - 1)) >> f64::SHIFT;
    let scale = power_of_two::<f64>(n);
    // The numerator is `(1 + a) - 2^n (1 - a)`, in a form that rounds only once.
    let (offset, base) = if a < 0.5 { (a, 1.0 - scale) } else { (a - 1.0, 2.0) };
    let numerator = fma(offset, scale + 1.0, base);
    let denominator = fma(numerator, -0.5, a) + 1.0;
    let inverse = rough_reciprocal(denominator);
    let rough = numerator * inverse;
    let twice_z = twice_atanh_of_half(rough, fma(-rough, denominator, numerator), inverse);
    (plus_octaves(from_integer(n), twice_z).rounded() * 0.5).copysign(x)
}
