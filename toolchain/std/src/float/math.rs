//! The mathematical functions, as methods.

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, Sub, SubAssign};

use super::exact::exact_unless_basic;
use super::{Float, exponential, logarithm};
use crate::platform;

/// Declares each function once, for the trait and for both of its implementations.
macro_rules! math {
    ($(#[doc = $doc:literal] fn $name:ident($($argument:ident),*) = $single:path, $double:path;)*) => {
        /// The methods that `std` gives to `f32` and `f64`, for the GPU.
        ///
        /// Basic arithmetic, `sqrt` and `mul_add` are correctly rounded. The rest are within a few
        /// units in the last place. On the CPU, `std`'s own methods take precedence where they
        /// exist.
        pub trait GpuFloat:
            Float<Accumulator = Self>
            + Default
            + From<f32>
            + Into<f64>
            + Neg<Output = Self>
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + Rem<Output = Self>
            + AddAssign
            + SubAssign
            + MulAssign
            + DivAssign
        {
            $(#[doc = $doc] fn $name(self $(, $argument: Self)*) -> Self;)*

            /// The sine and the cosine.
            #[inline(always)]
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }

            /// `self` to the power of `n`, by repeated squaring.
            #[inline(always)]
            fn powi(mut self, n: i32) -> Self {
                let mut power = Self::from(1.0);
                let mut bits = n.unsigned_abs();
                while bits > 0 {
                    if bits & 1 == 1 {
                        power *= self;
                    }
                    self = self * self;
                    bits >>= 1;
                }
                if n < 0 { Self::from(1.0) / power } else { power }
            }

            /// The logarithm to `base`.
            #[inline(always)]
            fn log(self, base: Self) -> Self {
                self.ln() / base.ln()
            }

            /// The fractional part, which [`trunc`](Self::trunc) removes.
            #[inline(always)]
            fn fract(self) -> Self {
                self - self.trunc()
            }

            /// The remainder that is not negative.
            #[inline(always)]
            fn rem_euclid(self, divisor: Self) -> Self {
                let remainder = self % divisor;
                if remainder < Self::from(0.0) { remainder + divisor.abs() } else { remainder }
            }

            /// The quotient that goes with [`rem_euclid`](Self::rem_euclid).
            #[inline(always)]
            fn div_euclid(self, divisor: Self) -> Self {
                let quotient = (self / divisor).trunc();
                if self % divisor < Self::from(0.0) { quotient - Self::from(1.0).copysign(divisor) } else { quotient }
            }

            /// Whether this is a NaN.
            #[inline(always)]
            fn is_nan(self) -> bool {
                self.partial_cmp(&self).is_none()
            }

            /// The larger value, or NaN if either is. `max` would skip the NaN.
            #[inline(always)]
            fn maximum(self, other: Self) -> Self {
                if self >= other || self.is_nan() { self } else { other }
            }

            /// The smaller value, or NaN if either is. `min` would skip the NaN.
            #[inline(always)]
            fn minimum(self, other: Self) -> Self {
                if self <= other || self.is_nan() { self } else { other }
            }
        }

        impl GpuFloat for f32 {
            $(#[inline(always)]
            fn $name(self $(, $argument: Self)*) -> Self { exact_unless_basic!($name, $single(self $(, $argument)*)) })*
        }

        impl GpuFloat for f64 {
            $(#[inline(always)]
            fn $name(self $(, $argument: Self)*) -> Self { exact_unless_basic!($name, $double(self $(, $argument)*)) })*
        }
    };
}

math! {
    /// `self * a + b` with one rounding. Only `fast_math` lets the compiler fuse the two.
    fn mul_add(a, b) = platform::fmaf32, platform::fmaf64;
    /// The square root.
    fn sqrt() = platform::sqrtf32, platform::sqrtf64;
    /// One over the square root.
    fn rsqrt() = rsqrt, rsqrt;
    /// The absolute value.
    fn abs() = f32::abs, f64::abs;
    /// The same magnitude, with the sign of `sign`.
    fn copysign(sign) = f32::copysign, f64::copysign;
    /// The next integer down.
    fn floor() = platform::floorf32, platform::floorf64;
    /// The next integer up.
    fn ceil() = platform::ceilf32, platform::ceilf64;
    /// The next integer towards zero.
    fn trunc() = platform::truncf32, platform::truncf64;
    /// The nearest integer, with ties away from zero.
    fn round() = libm::roundf, libm::round;
    /// The nearest integer, with ties to even.
    fn round_ties_even() = platform::round_ties_even_f32, platform::round_ties_even_f64;
    /// `e` to the power of `self`.
    fn exp() = exponential::exp, libm::exp;
    /// The hyperbolic tangent.
    fn tanh() = exponential::tanh, libm::tanh;
    /// 2 to the power of `self`.
    fn exp2() = libm::exp2f, libm::exp2;
    /// `self.exp() - 1`, accurate near zero.
    fn exp_m1() = libm::expm1f, libm::expm1;
    /// The natural logarithm.
    fn ln() = logarithm::ln, libm::log;
    /// `(1 + self).ln()`, accurate near zero.
    fn ln_1p() = libm::log1pf, libm::log1p;
    /// The logarithm to base 2.
    fn log2() = libm::log2f, libm::log2;
    /// The logarithm to base 10.
    fn log10() = libm::log10f, libm::log10;
    /// `self` to the power of `exponent`.
    fn powf(exponent) = libm::powf, libm::pow;
    /// The cube root.
    fn cbrt() = libm::cbrtf, libm::cbrt;
    /// The length of `(self, other)`.
    fn hypot(other) = libm::hypotf, libm::hypot;
    /// The sine.
    fn sin() = libm::sinf, libm::sin;
    /// The cosine.
    fn cos() = libm::cosf, libm::cos;
    /// The tangent.
    fn tan() = libm::tanf, libm::tan;
    /// The arcsine.
    fn asin() = libm::asinf, libm::asin;
    /// The arccosine.
    fn acos() = libm::acosf, libm::acos;
    /// The arctangent.
    fn atan() = libm::atanf, libm::atan;
    /// The angle of the point `(x, self)`.
    fn atan2(x) = libm::atan2f, libm::atan2;
    /// The hyperbolic sine.
    fn sinh() = libm::sinhf, libm::sinh;
    /// The hyperbolic cosine.
    fn cosh() = libm::coshf, libm::cosh;
    /// The inverse hyperbolic sine.
    fn asinh() = libm::asinhf, libm::asinh;
    /// The inverse hyperbolic cosine.
    fn acosh() = acosh_f32, acosh_f64;
    /// The inverse hyperbolic tangent.
    fn atanh() = libm::atanhf, libm::atanh;
    /// The error function.
    fn erf() = libm::erff, libm::erf;
    /// `exp`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_exp() = platform::fast_exp, libm::exp;
    /// `ln`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_ln() = platform::fast_ln, libm::log;
    /// `sin`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_sin() = platform::fast_sin, libm::sin;
    /// `cos`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_cos() = platform::fast_cos, libm::cos;
    /// `rsqrt`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_rsqrt() = platform::fast_rsqrt, rsqrt;
    /// `/`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_div(divisor) = platform::fast_div, Div::div;
}

#[inline(always)]
fn rsqrt<F: GpuFloat>(x: F) -> F {
    F::from(1.0) / x.sqrt()
}

// For a large negative argument, libm returns a number where it should return NaN.

#[inline(always)]
fn acosh_f32(x: f32) -> f32 {
    if x < 1.0 { f32::NAN } else { libm::acoshf(x) }
}

#[inline(always)]
fn acosh_f64(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}
