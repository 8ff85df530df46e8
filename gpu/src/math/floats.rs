//! The functions of real floats. The 16-bit ones are computed in `f32`, and rounded once.

use core::ops::Div;

use ferrokern_std::{Float, GpuFloat, bf16, f16};

use super::{Analytic, Arithmetic, Direction, Flooring};
use crate::element::{DType, Element, Word, in_accumulator};

/// Applies a long `function` of two operands.
#[inline(always)]
pub fn widened<T: Float + Element>(
    a: T,
    b: T,
    function: impl Fn(T::Accumulator, T::Accumulator) -> T::Accumulator,
) -> T {
    match T::DTYPE {
        DType::F32 => in_accumulator(a, b, function),
        _ => in_accumulator(a, b, |a, b| call(a, b, &function)),
    }
}

#[inline(never)]
fn call<F>(a: F, b: F, function: impl Fn(F, F) -> F) -> F {
    function(a, b)
}

#[inline(always)]
fn sign_bit<T>() -> Word {
    1 << (8 * size_of::<T>() - 1)
}

#[inline(always)]
pub fn has_sign_bit<T: Element>(x: T) -> bool {
    x.to_word() & sign_bit::<T>() != 0
}

#[inline(always)]
pub fn with_sign_of<T: Element>(x: T, sign: T) -> T {
    T::from_word(x.to_word() & !sign_bit::<T>() | sign.to_word() & sign_bit::<T>())
}

/// The bits of a float count up with its absolute value.
#[inline(always)]
pub fn next_towards<T: Element>(x: T, target: T) -> T {
    let (is_upwards, is_downwards) = (x.is_below(target), target.is_below(x));
    if !is_upwards && !is_downwards {
        // They are equal, or one is NaN.
        return if x.equals(x) { target } else { x };
    }
    if !x.is_true() {
        return with_sign_of(T::from_word(1), target);
    }
    let is_outwards = is_upwards != has_sign_bit(x);
    T::from_word(if is_outwards { x.to_word() + 1 } else { x.to_word() - 1 })
}

#[inline(always)]
pub fn log_add_exp<F: GpuFloat>(a: F, b: F) -> F {
    // Two equal infinities have no difference.
    let distance = if a == b { F::from(0.0) } else { (a - b).abs() };
    a.maximum(b) + (-distance).exp().ln_1p()
}

/// The two most common powers are correctly rounded, as they are in NumPy.
#[inline(always)]
fn power<F: GpuFloat>(x: F, exponent: F) -> F {
    if exponent == F::from(2.0) {
        x * x
    } else if exponent == F::from(0.5) && x > F::from(0.0) {
        x.sqrt()
    } else {
        x.powf(exponent)
    }
}

#[inline(always)]
pub fn is_finite<F: GpuFloat>(x: F) -> bool {
    x.abs() < F::from(f32::INFINITY)
}

#[inline(always)]
pub fn is_infinite<F: GpuFloat>(x: F) -> bool {
    x.abs() == F::from(f32::INFINITY)
}

#[inline(always)]
pub fn round<F: GpuFloat>(x: F, direction: Direction) -> F {
    match direction {
        Direction::Up => x.ceil(),
        Direction::Down => x.floor(),
        Direction::TowardsZero => x.trunc(),
        Direction::Nearest => x.round_ties_even(),
    }
}

/// The rounded-down quotient and its remainder, with Python's values. Where an operand is infinite, the quotient is that
/// of the Array API standard instead, which is the plain one.
#[inline(always)]
fn floor_divide<F: GpuFloat>(a: F, b: F) -> (F, F) {
    let (zero, one) = (F::from(0.0), F::from(1.0));
    let plain = a / b;
    let (truncated, rest) = if plain.abs() < F::from(SMALL_QUOTIENT) && is_finite(b) {
        let (times, rest) = short_division(a.abs(), b.abs());
        (times.copysign(plain), rest.copysign(a))
    } else {
        long_division(a, b)
    };
    match rest != zero && (rest < zero) != (b < zero) {
        true => (if is_finite(b) { truncated - one } else { truncated }, rest + b),
        false => (truncated, rest.copysign(b)),
    }
}

/// Every integer up to well above this is an `f32`.
const SMALL_QUOTIENT: f32 = (1 << 20) as f32;

/// The whole quotient and the exact remainder of two sizes, whose quotient is small.
#[inline(always)]
fn short_division<F: GpuFloat>(a: F, b: F) -> (F, F) {
    // The quotient may have been rounded up to an integer. In either case the fused remainder is exact.
    let times = (a / b).trunc();
    let rest = (-times).mul_add(b, a);
    if rest < F::from(0.0) { (times - F::from(1.0), rest + b) } else { (times, rest) }
}

/// The quotient, truncated towards zero, and the exact remainder of any two floats. `%` could panic, as far as the
/// compiler can tell.
#[cold]
#[inline(never)]
fn long_division<F: GpuFloat>(a: F, b: F) -> (F, F) {
    let plain = a / b;
    if !is_finite(a) || !is_finite(b) || b == F::from(0.0) {
        return (plain, if is_finite(a) && is_infinite(b) { a } else { F::from(f32::NAN) });
    }
    let (mut rest, mut step, factor) = (a.abs(), b.abs(), F::from(SMALL_QUOTIENT));
    while step * factor <= rest {
        step *= factor;
    }
    while step >= b.abs() {
        (rest, step) = (short_division(rest, step).1, step / factor);
    }
    (((a - rest.copysign(a)) / b).round_ties_even(), rest.copysign(a))
}

/// Writes methods that apply the `GpuFloat` method on the right.
macro_rules! forward {
    (#[$inline:meta] $($name:ident = $method:ident),*) => {$(
        #[$inline]
        fn $name(self) -> Self {
            Self::narrow(GpuFloat::$method(self.widen()))
        }
    )*};
}

macro_rules! floats {
    ($(#[$inline:meta] $ty:ident)*) => {$(
        impl Analytic for $ty {
            #[inline(always)]
            fn has_infinity(self) -> bool {
                is_infinite(self.widen())
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                in_accumulator(self, divisor, Div::div)
            }

            forward!(#[inline(always)] sqrt = sqrt, exp = exp, ln = quick_ln, tanh = tanh);
            forward!(#[$inline] exp_m1 = exp_m1, ln_1p = ln_1p, log2 = log2, log10 = log10);
            forward!(#[$inline] sin = sin, cos = cos, tan = tan, asin = asin, acos = acos, atan = atan);
            forward!(#[$inline] sinh = sinh, cosh = cosh, asinh = asinh, acosh = acosh, atanh = atanh);
        }

        impl Flooring for $ty {
            #[inline(always)]
            fn floor_quotient(self, divisor: Self) -> Self {
                widened(self, divisor, |a, b| floor_divide(a, b).0)
            }

            #[inline(always)]
            fn floor_remainder(self, divisor: Self) -> Self {
                widened(self, divisor, |a, b| floor_divide(a, b).1)
            }
        }

        impl Arithmetic for $ty {
            #[inline(always)]
            fn rounded(self, direction: Direction) -> Self {
                Self::narrow(round(self.widen(), direction))
            }

            #[inline(always)]
            fn sign(self) -> Self {
                let sign = i8::from(Self::ZERO.is_below(self)) - i8::from(self.is_below(Self::ZERO));
                if self.equals(self) { sign.cast() } else { self }
            }

            #[inline(always)]
            fn reciprocal(self) -> Self {
                Self::narrow(1.0 / self.widen())
            }

            #[inline(always)]
            fn power(self, exponent: Self) -> Self {
                widened(self, exponent, power)
            }
        }
    )*};
}

floats!(#[inline(never)] f16 #[inline(never)] bf16 #[inline(always)] f32 #[inline(never)] f64);
