//! What the math functions are built from, for both widths.
//!
//! Every operation here is correctly rounded or works on bits, so it has the same result on every
//! device.

use super::{GpuFloat, primitives};

/// `f32` or `f64`, with access to its bits.
///
/// A GPU's integer instructions have 32 bits, so exponents are handled in the *high word*: all of
/// an `f32`, or the upper half of an `f64`.
pub trait Real: GpuFloat {
    const IS_DOUBLE: bool;
    /// The number of bits in the significand.
    const PRECISION: i32;
    /// The position of the exponent in the high word.
    const SHIFT: i32;
    const BIAS: i32;

    fn high_word(self) -> i32;
    fn low_word(self) -> i32;
    fn with_high_word(self, word: i32) -> Self;
    fn values_of(table: Table) -> &'static [Self];
}

macro_rules! real {
    ($float:ident, $bits:ident, $field:ident) => {
        impl Real for $float {
            const IS_DOUBLE: bool = $bits::BITS == 64;
            const PRECISION: i32 = $float::MANTISSA_DIGITS as i32;
            const SHIFT: i32 = (Self::PRECISION - 1) % 32;
            const BIAS: i32 = $float::MAX_EXP - 1;

            #[inline(always)]
            fn high_word(self) -> i32 {
                (self.to_bits() >> ($bits::BITS - 32)) as i32
            }

            #[inline(always)]
            fn low_word(self) -> i32 {
                self.to_bits() as i32
            }

            #[inline(always)]
            fn with_high_word(self, word: i32) -> Self {
                let shift = $bits::BITS - 32;
                Self::from_bits((word as $bits) << shift | self.to_bits() & ((1 << shift) - 1))
            }

            #[inline(always)]
            fn values_of(table: Table) -> &'static [Self] {
                table.$field
            }
        }
    };
}

real!(f32, u32, single);
real!(f64, u64, double);

/// For each width, either a polynomial's coefficients, from the constant term up, or floats that
/// add up to a constant, from the largest down.
#[derive(Clone, Copy)]
pub struct Table {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

impl Table {
    #[inline(always)]
    pub fn part<F: Real>(self, index: usize) -> F {
        F::values_of(self)[index]
    }

    /// The polynomial's value.
    #[inline(always)]
    pub fn at<F: Real>(self, x: F) -> F {
        horner(F::values_of(self), x, fma)
    }
}

#[inline(always)]
pub fn horner<F: Real>(terms: &[F], x: F, fma: impl Fn(F, F, F) -> F) -> F {
    let mut index = terms.len() - 1;
    let mut sum = terms[index];
    while index > 0 {
        index -= 1;
        sum = fma(sum, x, terms[index]);
    }
    sum
}

/// A number with more precision than one float has, as the sum of two.
#[derive(Clone, Copy)]
pub struct Pair<F> {
    pub high: F,
    pub low: F,
}

impl<F: Real> Pair<F> {
    /// The exact sum, if `small` has no larger exponent than `large`.
    #[inline(always)]
    pub fn sum(large: F, small: F) -> Self {
        let high = large + small;
        Self { high, low: (large - high) + small }
    }

    /// The exact product.
    #[inline(always)]
    pub fn product(a: F, b: F) -> Self {
        let high = a * b;
        Self { high, low: fma(a, b, -high) }
    }

    #[inline(always)]
    pub fn times(self, factor: F) -> Self {
        let Self { high, low } = Self::product(self.high, factor);
        Self { high, low: fma(self.low, factor, low) }
    }

    #[inline(always)]
    pub fn rounded(self) -> F {
        self.high + self.low
    }
}

#[inline(always)]
pub fn fma<F: Real>(a: F, b: F, c: F) -> F {
    a.mul_add(b, c)
}

/// A literal in generic code.
#[inline(always)]
pub fn lit<F: Real>(value: f64) -> F {
    F::narrow_f64(value)
}

/// A literal that depends on the width.
#[inline(always)]
pub fn by_width<F: Real>(single: f64, double: f64) -> F {
    lit(if F::IS_DOUBLE { double } else { single })
}

#[inline(always)]
pub fn from_integer<F: Real>(n: i32) -> F {
    if F::IS_DOUBLE { lit(n.into()) } else { F::from(n as f32) }
}

#[inline(always)]
pub fn from_high_word<F: Real>(word: i32) -> F {
    lit::<F>(0.0).with_high_word(word)
}

/// `|x| < limit`, where only the high word of `limit` is not zero. Comparing those words as `f32` spares a
/// GPU's scarce units for `f64`. The largest `f64` look like NaNs then, and are not within it either.
#[inline(always)]
pub fn is_within<F: Real>(x: F, limit: F) -> bool {
    f32::from_bits(x.high_word() as u32).abs() < f32::from_bits(limit.high_word() as u32)
}

/// `2^n`, which must be a normal float.
#[inline(always)]
pub fn power_of_two<F: Real>(n: i32) -> F {
    from_high_word((n << F::SHIFT).wrapping_add(F::BIAS << F::SHIFT))
}

/// `x 2^n`, where both it and `x` are normal floats.
#[inline(always)]
pub fn add_to_exponent<F: Real>(x: F, n: i32) -> F {
    x.with_high_word(x.high_word().wrapping_add(n << F::SHIFT))
}

/// `x 2^n`, for an `x` near 1. It takes two factors to reach the subnormals and infinity.
#[inline(always)]
pub fn scaled<F: Real>(x: F, n: i32) -> F {
    x * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

/// The smaller of the two, or NaN if `x` is.
#[inline(always)]
pub fn at_most<F: Real>(x: F, limit: F) -> F {
    if x > limit { limit } else { x }
}

/// The larger of the two, or NaN if `x` is.
#[inline(always)]
pub fn at_least<F: Real>(x: F, limit: F) -> F {
    if x < limit { limit } else { x }
}

/// Whether `x` is positive, finite and not subnormal, in one comparison.
#[inline(always)]
pub fn is_positive_normal<F: Real>(x: F) -> bool {
    (x.high_word().wrapping_sub(1 << F::SHIFT) as u32) < ((2 * F::BIAS) << F::SHIFT) as u32
}

/// Adding this to a small float leaves that float's nearest integer in the low word of the sum,
/// which is faster on a GPU than the instructions that round and convert.
#[inline(always)]
pub fn rounder<F: Real>() -> F {
    lit((3u64 << (F::PRECISION - 2)) as f64)
}

/// The integer nearest to `x * factor`, which must be below `2^(PRECISION - 2)`: as a float, and
/// modulo 2^32.
#[inline(always)]
pub fn nearest_integer<F: Real>(x: F, factor: F) -> (F, i32) {
    let shifted = fma(x, factor, rounder());
    (shifted - rounder(), shifted.low_word().wrapping_sub(rounder::<F>().low_word()))
}

/// `1 / x` to 24 bits, where both are in the normal range of an `f32`.
#[inline(always)]
fn single_reciprocal<F: Real>(x: F) -> F {
    F::from(primitives::reciprocal(x.into() as f32))
}

/// Like [`reciprocal`], but only to 46 bits for an `f64`.
#[inline(always)]
pub fn rough_reciprocal<F: Real>(x: F) -> F {
    let y = single_reciprocal(x);
    if F::IS_DOUBLE { fma(y, fma(-x, y, lit(1.0)), y) } else { y }
}

/// `1 / x` to about half an ulp, where both are in the normal range of an `f32`. Unlike a division
/// it has no branch.
#[inline(always)]
pub fn reciprocal<F: Real>(x: F) -> F {
    let y = single_reciprocal(x);
    let error = fma(-x, y, lit(1.0));
    if F::IS_DOUBLE { fma(y, fma(error, error, error), y) } else { y }
}

/// `√x`, for a finite `x` that is at least 2^-64 in size. Unlike `sqrt`, it has no branch for an `f32`.
#[inline(always)]
pub fn square_root_of_positive<F: Real>(x: F) -> F {
    if F::IS_DOUBLE { x.sqrt() } else { F::from(primitives::square_root(x.into() as f32, false)) }
}

/// The same for an `x` that may also be zero.
#[inline(always)]
pub fn square_root<F: Real>(x: F) -> F {
    if F::IS_DOUBLE { x.sqrt() } else { F::from(primitives::square_root(x.into() as f32, true)) }
}

/// `1 / x` to 13%, and exact for a power of two. That is enough to scale a rounding error.
#[inline(always)]
pub fn crude_reciprocal<F: Real>(x: F) -> F {
    from_high_word(((2 * F::BIAS) << F::SHIFT).wrapping_sub(x.high_word()))
}
