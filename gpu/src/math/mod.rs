//! What the elementwise functions compute, where that is more than an operation of [`Element`].
//!
//! A kernel has a copy of its function for each element that a thread takes. Only for `f32` is that worth the code
//! and the driver's time, so for the other types the longer functions are calls.

mod complex;
pub mod floats;
mod integers;

use crate::element::Element;

/// Which integer to round to.
#[derive(Clone, Copy)]
pub enum Direction {
    Up,
    Down,
    TowardsZero,
    Nearest,
}

/// Any element but `bool`.
pub trait Arithmetic: Element {
    fn rounded(self, direction: Direction) -> Self;
    fn sign(self) -> Self;
    fn reciprocal(self) -> Self;
    fn power(self, exponent: Self) -> Self;

    #[inline(always)]
    fn conjugate(self) -> Self {
        self
    }
}

/// Python's `//` and `%`, for integers and real floats.
pub trait Flooring: Element {
    fn floor_quotient(self, divisor: Self) -> Self;
    fn floor_remainder(self, divisor: Self) -> Self;
}

/// `bool` or an integer.
pub trait Bits: Element {
    /// Applies an `operation` that treats each bit by itself. A `bool` has one bit.
    fn bitwise(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self;
    fn shifted_left(self, count: Self) -> Self;
    fn shifted_right(self, count: Self) -> Self;
}

/// A real or a complex float.
pub trait Analytic: Element {
    fn has_infinity(self) -> bool;
    fn over(self, divisor: Self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    fn log2(self) -> Self;
    fn log10(self) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;
    fn tan(self) -> Self;
    fn asin(self) -> Self;
    fn acos(self) -> Self;
    fn atan(self) -> Self;
    fn sinh(self) -> Self;
    fn cosh(self) -> Self;
    fn tanh(self) -> Self;
    fn asinh(self) -> Self;
    fn acosh(self) -> Self;
    fn atanh(self) -> Self;
}
