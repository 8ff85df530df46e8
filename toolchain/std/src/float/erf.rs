//! The error function and its complement.

use super::exponential::exp_unscaled;
use super::real::*;
use super::tables::{ERF_FAR, ERF_NEAR, ERFC};

#[inline(always)]
pub fn erf<F: Real>(x: F) -> F {
    let near = fma(x, ERF_NEAR.at(x * x), x);
    // The fourth root of erfc decays slowly enough for a polynomial, which saves an exponential.
    let root = ERF_FAR.at(at_most(x.abs(), by_width(4.0, 6.0)) - lit(1.0));
    let far = fma(-(root * root), root * root, lit(1.0)).copysign(x);
    if x.abs() < lit(1.0) { near } else { far }
}

/// For a positive `x`, this is `exp(-x²) y P(y)` with `y = 1 / (x + 3)`.
#[inline(always)]
pub fn erfc<F: Real>(x: F) -> F {
    // The result underflows to zero just below this limit.
    let a = at_most(x.abs(), by_width(10.25, 27.5));
    let sum = a + lit(3.0);
    let y = reciprocal(sum);
    // `y P(y)` magnifies the relative error of `y` by about `1 + 7y`. The exponent makes up for it.
    let error = fma(y, a - (sum - lit(3.0)), fma(y, sum, lit(-1.0)));
    let Pair { high, low } = Pair::product(-a, a);
    let (m, n) = exp_unscaled(Pair { high, low: fma(error, fma(y, lit(-7.0), lit(-1.0)), low) });
    let tail = scaled(ERFC.at(y - lit(3.0 / 16.0)) * y * m, n);
    if x < lit(0.0) { lit::<F>(2.0) - tail } else { tail }
}
