//! The gamma function and its logarithm.
//!
//! A moderate argument is moved next to 1 or 2 by `Γ(x + 1) = x Γ(x)`. A large one takes Stirling's
//! series, and if it is negative, also the reflection formula `Γ(x) Γ(1 - x) = π / sin πx`.

use super::exponential::exp_unscaled;
use super::logarithm::{ln_pair, ln_precise, natural};
use super::real::*;
use super::tables::{INVERSE_GAMMA, LN_GAMMA, LN_SQRT_TAU, SIN_PI, SQRT_TAU, STIRLING};

/// The recurrence goes this far, which covers every factorial that a float holds exactly.
#[inline(always)]
fn moderate<F: Real>() -> F {
    by_width(14.5, 23.5)
}

/// The factors between `Γ(x)` and `Γ(x - steps)`. Their product is the ratio of the two if `steps`
/// is positive, and its inverse otherwise.
#[inline(always)]
fn recurrence<F: Real>(x: F, steps: i32) -> Pair<F> {
    let (mut factor, step) = if steps > 0 { (x - lit(1.0), lit(-1.0)) } else { (x, lit(1.0)) };
    let mut product = Pair { high: lit(1.0), low: lit(0.0) };
    for _ in 0..steps.unsigned_abs() {
        product = product.times(factor);
        factor += step;
    }
    product
}

/// The terms of Stirling's series that vanish at infinity.
#[inline(always)]
fn stirling<F: Real>(x: F) -> F {
    let inverse = reciprocal(at_most(x.abs(), power_of_two(60))).copysign(x);
    inverse * STIRLING.at(inverse * inverse)
}

/// `sin(πx) / π`, which is NaN for an infinite `x`.
#[inline(always)]
fn sine_over_pi<F: Real>(x: F) -> F {
    let n = x.round_ties_even();
    let r = x - n;
    let sine = fma(r * (r * r), SIN_PI.at(r * r), r);
    if (n * lit(0.5)).trunc() == n * lit(0.5) { sine } else { -sine }
}

#[inline(always)]
pub fn tgamma<F: Real>(x: F) -> F {
    let (zero, one) = (lit::<F>(0.0), lit::<F>(1.0));
    if x.abs() < moderate() {
        let (nearest, n) = nearest_integer(x, one);
        let r = x - nearest;
        let inverse = fma(INVERSE_GAMMA.at(r), r, one);
        let Pair { high, low } = recurrence(x, n - 1);
        let (numerator, denominator) = match n > 0 {
            true => (high + low, inverse),
            false => (one, fma(high, inverse, low * inverse).copysign(high)),
        };
        return if (r == zero) & (n < 0) { lit(f64::NAN) } else { numerator / denominator };
    }
    // Beyond these bounds the result is zero or infinite anyway.
    let bounded = at_least(at_most(x, by_width(36.0, 172.0)), by_width(-46.0, -190.0));
    // The exponent is x (ln |x| - 1) - ln |x| / 2, and then the series.
    let ln = ln_precise(bounded.abs());
    let product = Pair { high: ln.high - one, low: ln.low }.times(bounded);
    let sum = Pair::sum(product.high, ln.high * lit(-0.5));
    let low = fma(ln.low, lit(-0.5), sum.low + product.low) + stirling(bounded);
    let (m, n) = exp_unscaled(Pair::sum(sum.high, low));
    if x > zero {
        return scaled(m * SQRT_TAU.part(0), n);
    }
    let sine = sine_over_pi(x);
    if sine == zero { lit(f64::NAN) } else { scaled(m / (sine * SQRT_TAU.part(0)), n) }
}

#[inline(always)]
pub fn lgamma<F: Real>(x: F) -> F {
    let (zero, one, infinity) = (lit::<F>(0.0), lit::<F>(1.0), lit::<F>(f64::INFINITY));
    // For a positive `x`, and with reflection for a negative one, this is all but `x (ln |x| - 1)`.
    let small_terms = |ln: Pair<F>| fma(ln.high, lit(-0.5), fma(x - lit(0.5), ln.low, stirling(x)));
    if x >= lit(3.0) {
        let ln = natural(x, 0);
        let sum = fma(x, ln.high - one, small_terms(ln) + LN_SQRT_TAU.part(0));
        return if x == infinity { x } else { sum };
    }
    if x > -moderate::<F>() {
        // Leaning to the left of 2 lessens the cancellation around the minimum at 1.46.
        let (nearest, n) = nearest_integer(x + lit(0.125), one);
        let r = x - nearest;
        // A positive `x` is at most two steps from 2, and so needs no loop.
        let (below, above) =
            (if n == 0 { fma(x, x, x) } else { x }, if n == 2 { one } else { x - one });
        let product = match x > zero {
            true => Pair { high: if n < 2 { below } else { above }, low: zero },
            false => recurrence(x, n - 2),
        };
        let ln = ln_pair(product.high.abs());
        let low = fma(product.low, crude_reciprocal(product.high), ln.low);
        let sign = if n < 2 { -one } else { one };
        let sum = fma(low, sign, fma(r, LN_GAMMA.at(r), ln.high * sign));
        return if product.high == zero { infinity } else { sum };
    }
    let ln = natural(-x, 0);
    let sine = sine_over_pi(x).abs();
    let reflection = ln_pair(sine);
    let sum = fma(x, ln.high - one, -reflection.high);
    let sum = sum + (small_terms(ln) - (reflection.low + LN_SQRT_TAU.part(0)));
    if (sine == zero) | (x == -infinity) { infinity } else { sum }
}
