//! The mathematical functions, as methods.

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, Sub, SubAssign};

use super::exact::exactly;
use super::real::{Real, by_width};
use super::{
    Float, arc, erf, exponential, gamma, hyperbolic, logarithm, power, primitives, trigonometric,
};
use crate::platform;

/// Implements one method, which is of one of three kinds:
///
/// - `basic` is one or two operations, which `fast_math` may approximate.
/// - `exact` is left alone by `fast_math`.
/// - `fused` is too, and is built from many `mul_add`. Unless the target is known to have FMA it
///   cannot be inlined anyway, so it is compiled once here and not with every kernel.
macro_rules! method {
    (basic $name:ident($($argument:ident),*) -> $result:ty = $function:path) => {
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> $result {
            $function(self $(, $argument)*)
        }
    };
    (exact $name:ident($($argument:ident),*) -> $result:ty = $function:path) => {
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> $result {
            exactly(#[inline(always)] move || $function(self $(, $argument)*))
        }
    };
    (fused $name:ident($($argument:ident),*) -> $result:ty = $function:path) => {
        #[cfg_attr(any(target_os = "cuda", target_feature = "fma"), inline(always))]
        #[cfg_attr(not(any(target_os = "cuda", target_feature = "fma")), inline(never))]
        fn $name(self $(, $argument: Self)*) -> $result {
            platform::with_fma(#[inline(always)] move || {
                exactly(#[inline(always)] move || $function(self $(, $argument)*))
            })
        }
    };
}

/// Declares each function once, for the trait and for both of its implementations.
macro_rules! math {
    ($(
        #[doc = $doc:literal]
        $(#[doc($hidden:ident)])?
        fn $name:ident($($argument:ident),*) =
            $how_single:ident $single:path, $how_double:ident $double:path;
    )*) => {
        /// The methods that `std` gives to `f32` and `f64`, for the GPU.
        ///
        /// Basic arithmetic, `sqrt` and `mul_add` are correctly rounded. The rest are within a few
        /// units in the last place, which docs/numerics.md lists. It also says which give the same
        /// bits on every device. On the CPU, `std`'s own methods take precedence where the type is
        /// not generic; that page says when it matters.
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
            $(#[doc = $doc] $(#[doc($hidden)])? fn $name(self $(, $argument: Self)*) -> Self;)*

            /// The sine and the cosine.
            fn sin_cos(self) -> (Self, Self);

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
            $(method!($how_single $name($($argument),*) -> Self = $single);)*
            method!(fused sin_cos() -> (Self, Self) = trigonometric::sin_cos);
        }

        impl GpuFloat for f64 {
            $(method!($how_double $name($($argument),*) -> Self = $double);)*
            method!(fused sin_cos() -> (Self, Self) = trigonometric::sin_cos);
        }
    };
}

math! {
    /// `self * a + b` with one rounding. Only `fast_math` lets the compiler fuse the two.
    fn mul_add(a, b) = basic platform::fmaf32, basic platform::fmaf64;
    /// The square root.
    fn sqrt() = basic platform::sqrtf32, basic platform::sqrtf64;
    /// One over the square root.
    fn rsqrt() = basic primitives::rsqrt, fused power::rsqrt_f64;
    /// The absolute value.
    fn abs() = basic f32::abs, basic f64::abs;
    /// The same magnitude, with the sign of `sign`.
    fn copysign(sign) = basic f32::copysign, basic f64::copysign;
    /// The next integer down.
    fn floor() = exact platform::floorf32, exact platform::floorf64;
    /// The next integer up.
    fn ceil() = exact platform::ceilf32, exact platform::ceilf64;
    /// The next integer towards zero.
    fn trunc() = exact platform::truncf32, exact platform::truncf64;
    /// The nearest integer, with ties away from zero.
    fn round() = exact round, exact round;
    /// The nearest integer, with ties to even.
    fn round_ties_even() = exact platform::round_ties_even_f32, exact platform::round_ties_even_f64;
    /// `e` to the power of `self`.
    fn exp() = exact primitives::exp, fused exponential::exp_f64;
    /// The hyperbolic tangent.
    fn tanh() = exact hyperbolic::tanh_f32, fused hyperbolic::tanh_f64;
    /// 2 to the power of `self`.
    fn exp2() = fused primitives::exp2, fused exponential::exp2;
    /// `self.exp() - 1`, accurate near zero.
    fn exp_m1() = fused exponential::exp_m1, fused exponential::exp_m1;
    /// The natural logarithm.
    fn ln() = fused logarithm::ln_f32::<false>, fused logarithm::ln_f64;
    /// `(1 + self).ln()`, accurate near zero.
    fn ln_1p() = fused logarithm::ln_1p, fused logarithm::ln_1p;
    /// The logarithm to base 2.
    fn log2() = fused logarithm::log2, fused logarithm::log2;
    /// The logarithm to base 10.
    fn log10() = fused logarithm::log10, fused logarithm::log10;
    /// `self` to the power of `exponent`.
    fn powf(exponent) = fused power::powf, fused power::powf;
    /// The cube root.
    fn cbrt() = fused power::cbrt, fused power::cbrt;
    /// The length of `(self, other)`.
    fn hypot(other) = fused power::hypot, fused power::hypot;
    /// The sine.
    fn sin() = fused trigonometric::sin, fused trigonometric::sin;
    /// The cosine.
    fn cos() = fused trigonometric::cos, fused trigonometric::cos;
    /// The tangent.
    fn tan() = fused trigonometric::tan, fused trigonometric::tan;
    /// The arcsine.
    fn asin() = fused arc::asin, fused arc::asin;
    /// The arccosine.
    fn acos() = fused arc::acos, fused arc::acos;
    /// The arctangent.
    fn atan() = fused arc::atan, fused arc::atan;
    /// The angle of the point `(x, self)`.
    fn atan2(x) = fused arc::atan2, fused arc::atan2;
    /// The hyperbolic sine.
    fn sinh() = fused hyperbolic::sinh, fused hyperbolic::sinh;
    /// The hyperbolic cosine.
    fn cosh() = fused hyperbolic::cosh_f32, fused hyperbolic::cosh_f64;
    /// The inverse hyperbolic sine.
    fn asinh() = fused hyperbolic::asinh, fused hyperbolic::asinh;
    /// The inverse hyperbolic cosine.
    fn acosh() = fused hyperbolic::acosh, fused hyperbolic::acosh;
    /// The inverse hyperbolic tangent.
    fn atanh() = fused hyperbolic::atanh_f32, fused hyperbolic::atanh_f64;
    /// The error function.
    fn erf() = fused erf::erf, fused erf::erf;
    /// `1 - self.erf()`, accurate where that is near zero.
    fn erfc() = fused erf::erfc, fused erf::erfc;
    /// The gamma function.
    fn tgamma() = fused gamma::tgamma, fused gamma::tgamma;
    /// The natural logarithm of the gamma function's absolute value.
    fn lgamma() = fused gamma::lgamma, fused gamma::lgamma;
    /// `exp`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_exp() = exact platform::fast_exp, exact GpuFloat::exp;
    /// `exp2`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_exp2() = exact platform::fast_exp2, exact GpuFloat::exp2;
    /// `ln`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_ln() = exact platform::fast_ln, exact GpuFloat::ln;
    /// `sin`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_sin() = exact platform::fast_sin, exact GpuFloat::sin;
    /// `cos`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_cos() = exact platform::fast_cos, exact GpuFloat::cos;
    /// `tanh`, by the GPU's approximate instruction if this is an `f32`. That has about 11 correct bits.
    fn fast_tanh() = exact platform::fast_tanh, exact GpuFloat::tanh;
    /// `rsqrt`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_rsqrt() = exact platform::fast_rsqrt, exact GpuFloat::rsqrt;
    /// `/`, by the GPU's approximate instruction if this is an `f32`.
    fn fast_div(divisor) = exact platform::fast_div, exact Div::div;
    /// `ln` for a loop that a CPU should vectorise. There an `f32` may differ in its last bits.
    #[doc(hidden)]
    fn quick_ln() = exact logarithm::ln_f32::<true>, exact GpuFloat::ln;
}

/// Adding ½ itself would round the float just below ½ up to 1.
#[inline(always)]
fn round<F: Real>(x: F) -> F {
    let almost_half: F = by_width(0.5f32.next_down().into(), 0.5f64.next_down());
    (x + almost_half.copysign(x)).trunc()
}
