//! `sin`, `cos` and `tan`. Each subtracts a multiple of π/2, and evaluates a polynomial on the rest.

use core::f64::consts::{FRAC_2_PI, FRAC_PI_2};
use core::hint::cold_path;

use super::real::*;
use super::tables::{COS, HALF_PI, QUADRANT, SIN, TAN, TURNS_PER_RADIAN};
use crate::Aligned;

/// An angle of `quadrant * π/2 + rest`, modulo 2π, where `rest` is within about π/4 of zero.
struct Reduced<F> {
    quadrant: i32,
    rest: Pair<F>,
}

/// Cody-Waite reduction. The rest has a low part only if `precise` is set, or `x` is huge.
#[inline(always)]
fn reduce<F: Real>(x: F, precise: bool) -> Reduced<F> {
    if !is_within(x, by_width(131072.0, (1u64 << 40) as f64)) {
        cold_path();
        return reduce_huge(x);
    }
    let shifted = fma(x, lit(FRAC_2_PI), rounder());
    let n = shifted - rounder();
    // This is exact. Since all parts are positive, subtracting them keeps the sign of a zero.
    let first = fma(-n, QUADRANT.part(0), x);
    let rest = if precise {
        let second = Pair::product(-n, QUADRANT.part(1));
        let Pair { high, low } = Pair::sum(first, second.high);
        Pair { high, low: low + fma(-n, QUADRANT.part(2), second.low) }
    } else {
        Pair { high: fma(-n, QUADRANT.part(2), fma(-n, QUADRANT.part(1), first)), low: lit(0.0) }
    };
    Reduced { quadrant: shifted.low_word(), rest }
}

/// Payne-Hanek reduction. `x` is an integer times `2^e`, so the first `e` bits of 1/2π contribute
/// only whole turns. The integer's product with the bits that follow is the fraction of a turn.
#[inline(always)]
fn reduce_huge<F: Real>(x: F) -> Reduced<F> {
    let bits = x.into().to_bits();
    let integer = (bits << 11 | 1 << 63) >> (64 - F::PRECISION);
    let exponent = (x.high_word() >> F::SHIFT & (2 * F::BIAS + 1)) - F::BIAS - (F::PRECISION - 1);
    let start = (exponent + 64) as usize;
    let times_word = |offset: usize| {
        // The index is in range already. The mask and the minimum let the compiler see that.
        let index = ((start / 64) & 31).min(16) + offset;
        let [first, second] = [TURNS_PER_RADIAN[index], TURNS_PER_RADIAN[index + 1]];
        u128::from(first << (start % 64) | second >> 1 >> (63 - start % 64)) * u128::from(integer)
    };
    let mut turns = (times_word(0) << 64).wrapping_add(times_word(1));
    if F::IS_DOUBLE {
        turns = turns.wrapping_add(times_word(2) >> 64);
    }
    let quadrant = (turns.wrapping_add(1 << 125) >> 126) as i32;
    let fraction = (turns << 2) as i128;
    // The angle's sign, or NaN if it is infinite.
    let sign = fma(x, lit(0.0), lit::<F>(1.0).copysign(x));
    let rest = if F::IS_DOUBLE {
        let piece = |bits: i128, n| lit::<F>(bits as i64 as f64) * power_of_two(n);
        let middle = piece(fraction >> 22 & ((1 << 53) - 1), -106);
        let sum = Pair::sum(piece(fraction >> 75, -53), middle);
        let sum = Pair { high: sum.high, low: sum.low + piece(fraction & ((1 << 22) - 1), -128) };
        let Pair { high, low } = sum.times(HALF_PI.part(0));
        Pair::sum(high * sign, fma(sum.high, HALF_PI.part(1), low) * sign)
    } else {
        let radians = (fraction >> 64) as i64 as f64 * (FRAC_PI_2 / (1u128 << 64) as f64);
        Pair { high: lit::<F>(radians) * sign, low: lit(0.0) }
    };
    Reduced { quadrant: if x < lit(0.0) { -quadrant } else { quadrant }, rest }
}

/// The sine and the cosine of a reduced angle.
#[inline(always)]
fn near_zero<F: Real>(x: F) -> (F, F) {
    let square = x * x;
    // Adding zero makes the cube of -0 positive, so that the sine of -0 is -0.
    (fma(SIN.at(square), fma(x, square, lit(0.0)), x), fma(COS.at(square), square, lit(1.0)))
}

/// Negates `x` in the third and fourth quadrants.
#[inline(always)]
fn signed<F: Real>(x: F, quadrant: i32) -> F {
    x.with_high_word(x.high_word() ^ (quadrant << 30 & i32::MIN))
}

/// The coefficients of the sine and of the cosine for `f64`, padded with zeros.
static POLYNOMIALS: [Aligned<[f64; 8]>; 2] = {
    let mut rows = [Aligned([0.0; 8]); 2];
    rows[0].0.split_at_mut(SIN.double.len()).0.copy_from_slice(SIN.double);
    rows[1].0.split_at_mut(COS.double.len()).0.copy_from_slice(COS.double);
    rows
};

#[inline(always)]
fn sine_in<F: Real>(quadrant: i32, x: F) -> F {
    let is_cosine = quadrant & 1 == 1;
    let value = if F::IS_DOUBLE {
        // Loading one polynomial is cheaper than evaluating both, and gives the same bits.
        let square = x * x;
        let terms = &POLYNOMIALS[usize::from(is_cosine)].0[..COS.double.len()];
        let first = if is_cosine { lit(1.0) } else { x };
        fma(lit(horner(terms, square.into(), fma)), fma(first, square, lit(0.0)), first)
    } else {
        let (sine, cosine) = near_zero(x);
        if is_cosine { cosine } else { sine }
    };
    signed(value, quadrant)
}

#[inline(always)]
pub fn sin<F: Real>(x: F) -> F {
    let Reduced { quadrant, rest } = reduce(x, false);
    sine_in(quadrant, rest.high)
}

#[inline(always)]
pub fn cos<F: Real>(x: F) -> F {
    let Reduced { quadrant, rest } = reduce(x, false);
    sine_in(quadrant.wrapping_add(1), rest.high)
}

#[inline(always)]
pub fn sin_cos<F: Real>(x: F) -> (F, F) {
    let Reduced { quadrant, rest } = reduce(x, false);
    let (sine, cosine) = near_zero(rest.high);
    let (sine, cosine) = if quadrant & 1 == 1 { (cosine, sine) } else { (sine, cosine) };
    (signed(sine, quadrant), signed(cosine, quadrant.wrapping_add(1)))
}

/// In odd quadrants, the tangent is `-1 / tan(rest)`.
#[inline(always)]
pub fn tan<F: Real>(x: F) -> F {
    let Reduced { quadrant, rest } = reduce(x, F::IS_DOUBLE);
    let square = rest.high * rest.high;
    let cube = rest.high * square;
    if !F::IS_DOUBLE {
        let tangent = fma(TAN.at(square), cube, rest.high);
        return if quadrant & 1 == 1 { reciprocal(-tangent) } else { tangent };
    }
    let tail = fma(TAN.at(square), cube, fma(rest.low, square, rest.low));
    let tangent = Pair::sum(rest.high, tail);
    if quadrant & 1 == 1 {
        let y = rough_reciprocal(-tangent.high);
        fma(y, fma(tangent.low, y, fma(tangent.high, y, lit(1.0))), y)
    } else {
        tangent.high.copysign(rest.high)
    }
}
