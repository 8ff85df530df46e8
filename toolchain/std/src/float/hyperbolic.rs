//! The hyperbolic functions and their inverses.
//!
//! The former write `|x|` as `y + r`, where `exp y` or `exp 2y` is a power of two, and apply the
//! addition theorem. So one formula serves all arguments, and a warp does not diverge.

use core::hint::cold_path;

use super::exponential::reduce;
use super::logarithm::{ln_1p_plus_octaves, plus_octaves, twice_atanh_of_half};
use super::real::*;
use super::tables::{COSH, LN_2, LOG2_E, SINH, TANH};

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
pub fn cosh<F: Real>(x: F) -> F {
    let Terms { decay, scale, sinh_r, cosh_excess } = terms(x);
    let (sinh_y, cosh_y) = (lit::<F>(2.0) - decay, lit::<F>(2.0) + decay);
    let small = fma(sinh_y, sinh_r.low, fma(cosh_y, cosh_excess, decay));
    let two = lit(2.0);
    if !F::IS_DOUBLE {
        return (fma(sinh_y, sinh_r.high, small) + two) * scale;
    }
    // To stay within one ulp, this keeps the rounding error of the large terms.
    let large = fma(sinh_y, sinh_r.high, two);
    (large + (fma(sinh_y, sinh_r.high, two - large) + small)) * scale
}

/// For an `f32` it can do without FMA, so that a CPU can vectorise it.
#[inline(always)]
pub fn tanh<F: Real, const QUICK: bool>(x: F) -> F {
    let fma = fma_or_quick::<F, QUICK>;
    let size = at_most(x.abs(), by_width(10.0, 20.0));
    let shifted = fma(size, LOG2_E.part::<F>(0) * lit(2.0), rounder());
    let n = shifted - rounder();
    let r = fma(n, LN_2.part::<F>(0) * lit(-0.5), size);
    let square = r * r;
    let series = horner(F::values_of(TANH), square, fma);
    let tail = match F::IS_DOUBLE {
        true => fma(r * square, series, n * (LN_2.part::<F>(1) * lit(-0.5))),
        false => r * square * series,
    };
    // tanh y is `below / above`. Their difference stays 2 when they are too large to be exact.
    let above = power_of_two::<F>(shifted.low_word()) + lit(1.0);
    let below = above - lit(2.0);
    let inverse = rough_reciprocal(fma(below, r + tail, above), fma);
    // The first quotient is cut short, so that its products in the remainder are exact.
    let rough = fma(above, r + tail, below) * inverse;
    let rough: F = from_high_word(rough.high_word() & if F::IS_DOUBLE { !0 } else { !0xff });
    let slope = fma(-rough, below, above);
    let remainder = fma(slope, tail, fma(slope, r, fma(-rough, above, below)));
    fma(remainder, inverse, rough).copysign(x)
}

/// From here on, `asinh x` and `acosh x` are `ln 2x`. The square of a smaller `x` cannot overflow.
#[inline(always)]
fn huge<F: Real>() -> F {
    power_of_two(60)
}

/// This is `ln(1 + |x| + (√(1 + x²) - 1))`.
#[inline(always)]
pub fn asinh<F: Real>(x: F) -> F {
    let size = x.abs();
    let root = fma(x, x, lit(1.0)).sqrt();
    let excess = root - lit(1.0);
    // One Newton step recovers what rounding `1 + x²` has lost.
    let remainder = fma(-excess, excess, fma(x, x, -(excess + excess)));
    let excess = fma(remainder, add_to_exponent(crude_reciprocal(root), -1), excess);
    let is_huge = size > huge();
    ln_1p_plus_octaves(if is_huge { size } else { size + excess }, is_huge.into()).copysign(x)
}

/// This is `ln(1 + (x - 1) + √(x² - 1))`.
#[inline(always)]
pub fn acosh<F: Real>(x: F) -> F {
    let is_huge = x > huge();
    let sum = if is_huge { x } else { x - lit(1.0) + fma(x, x, lit(-1.0)).sqrt() };
    ln_1p_plus_octaves(if x < lit(1.0) { lit(f64::NAN) } else { sum }, is_huge.into())
}

/// With `a = |x|`, this is half of `ln((1 + a) / (1 - a))`. Dividing that ratio by a power of two
/// near it gives `atanh a = n ln(2) / 2 + atanh z`, with a small `z`.
#[inline(always)]
pub fn atanh<F: Real>(x: F) -> F {
    let (a, one) = (x.abs(), lit::<F>(1.0));
    if a >= one {
        cold_path();
        return if a == one { x * lit(f64::INFINITY) } else { lit(f64::NAN) };
    }
    let octaves = (one + a).high_word().wrapping_sub((one - a).high_word());
    let n = octaves.wrapping_add(1 << (F::SHIFT - 1)) >> F::SHIFT;
    let scale = power_of_two::<F>(n);
    // The numerator is `(1 + a) - 2^n (1 - a)`, in a form that rounds only once.
    let (offset, base) = if a < lit(0.5) { (a, one - scale) } else { (a - one, lit(2.0)) };
    let numerator = fma(offset, scale + one, base);
    let denominator = fma(numerator, lit(-0.5), a) + one;
    let inverse = rough_reciprocal(denominator, fma);
    let rough = numerator * inverse;
    let twice_z = twice_atanh_of_half(rough, fma(-rough, denominator, numerator), inverse);
    (plus_octaves(from_integer(n), twice_z).rounded() * lit(0.5)).copysign(x)
}
