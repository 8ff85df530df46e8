//! The further math functions of rust-cuda's `FloatExt`.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2};

use super::GpuFloat;

macro_rules! float_ext {
    (
        own { $(#[doc = $own_doc:literal] fn $own:ident() = $method:path;)* }
        wide { $(#[doc = $doc:literal] fn $name:ident($($integer:ident)?) = $function:expr;)* }
    ) => {
        /// Special functions of `f32` and `f64`, under the names that rust-cuda has for them.
        ///
        /// Those that [`GpuFloat`] lacks are computed in `f64`, which is slow on consumer cards.
        pub trait FloatExt: GpuFloat {
            $(#[doc = $own_doc]
            #[inline(always)]
            fn $own(self) -> Self {
                $method(self)
            })*

            $(#[doc = $doc]
            #[inline]
            fn $name(self $(, $integer: i32)?) -> Self {
                Self::narrow_f64($function(self.into() $(, $integer)?))
            })*

            /// The sine and the cosine of π times the number.
            #[inline]
            fn sincospi(self) -> (Self, Self) {
                let (sine, cosine) = sin_cos_pi(self.into());
                (Self::narrow_f64(sine), Self::narrow_f64(cosine))
            }

            /// The fraction, whose size is in `[0.5, 1)`, and the power of two that it is multiplied by.
            #[inline]
            fn frexp(self) -> (Self, i32) {
                let (fraction, exponent) = libm::frexp(self.into());
                (Self::narrow_f64(fraction), exponent)
            }

            /// The exponent of the highest set bit, as from C's `ilogb`.
            #[inline]
            fn unbiased_exp(self) -> i32 {
                libm::ilogb(self.into())
            }
        }
    };
}

float_ext! {
    own {
        /// The error function.
        fn error_function() = GpuFloat::erf;
        /// One minus the error function.
        fn complementary_error_function() = GpuFloat::erfc;
        /// The gamma function.
        fn gamma() = GpuFloat::tgamma;
        /// The logarithm of the gamma function's absolute value.
        fn log_gamma() = GpuFloat::lgamma;
        /// The logarithm of one plus the number.
        fn log1p() = GpuFloat::ln_1p;
    }
    wide {
        /// The sine of π times the number.
        fn sinpi() = |x| sin_cos_pi(x).0;
        /// The cosine of π times the number.
        fn cospi() = |x| sin_cos_pi(x).1;
        /// One over the cube root.
        fn rcbrt() = |x| 1.0 / GpuFloat::cbrt(x);
        /// The number limited to `[0, 1]`. NaN gives zero, as the GPU's instruction does.
        fn saturate() = |x: f64| if x > 0.0 { x.min(1.0) } else { 0.0 };
        /// The number times two to the power of `exponent`.
        fn ldexp(exponent) = libm::scalbn;
        /// The same as [`ldexp`](Self::ldexp).
        fn scale_by_n(exponent) = libm::scalbn;
        /// `exp(x * x) * erfc(x)`, which does not underflow for a large `x`.
        fn scaled_complementary_error_function() = scaled_erfc;
        /// The inverse of `erfc`, for a number from 0 to 2.
        fn inv_complementary_error_function() = inverse_erfc;
        /// The standard normal distribution's cumulative function.
        fn norm_cdf() = normal_cdf;
        /// The inverse of [`norm_cdf`](Self::norm_cdf), for a number from 0 to 1.
        fn inv_norm_cdf() = |p| 0.0 - SQRT_2 * inverse_erfc(2.0 * p);
        /// The Bessel function of the first kind, of order 0.
        fn j0() = libm::j0;
        /// The Bessel function of the first kind, of order 1.
        fn j1() = libm::j1;
        /// The Bessel function of the first kind, of any order.
        fn jn(order) = |x, order| libm::jn(order, x);
        /// The Bessel function of the second kind, of order 0.
        fn y0() = libm::y0;
        /// The Bessel function of the second kind, of order 1.
        fn y1() = libm::y1;
        /// The Bessel function of the second kind, of any order.
        fn yn(order) = |x, order| libm::yn(order, x);
    }
}

impl FloatExt for f32 {}
impl FloatExt for f64 {}

#[inline]
fn sin_cos_pi(x: f64) -> (f64, f64) {
    // Both reductions are exact, so the multiples of a half give exact results.
    let within_turn = x - 2.0 * GpuFloat::round(x / 2.0);
    let quarters = GpuFloat::round(2.0 * within_turn);
    let (sine, cosine) = GpuFloat::sin_cos(PI * (within_turn - quarters / 2.0));
    let (sine, cosine) = match quarters as i32 & 3 {
        0 => (sine, cosine),
        1 => (cosine, -sine),
        2 => (-sine, -cosine),
        _ => (-cosine, sine),
    };
    // IEEE 754 gives a sine of zero the sign of `x`, and makes a cosine of zero positive.
    (if sine == 0.0 { 0f64.copysign(x) } else { sine }, cosine + 0.0)
}

/// `exp(factor * x * x)`, for a `factor` that is a power of two. The exponential would magnify the rounding of the square.
#[inline]
fn exp_of_square(x: f64, factor: f64) -> f64 {
    let square = x * x;
    let rough = GpuFloat::exp(factor * square);
    match rough.is_normal() {
        true => GpuFloat::mul_add(rough, factor * GpuFloat::mul_add(x, x, -square), rough),
        false => rough,
    }
}

#[inline]
fn scaled_erfc(x: f64) -> f64 {
    // A little above this, `erfc` is subnormal.
    if x < 26.0 {
        return exp_of_square(x, 1.0) * GpuFloat::erfc(x);
    }
    // The asymptotic series. Its first omitted term is below 2^-60.
    let step = 0.5 / (x * x);
    let series = (0..7).rev().fold(1.0, |rest, k| 1.0 - f64::from(2 * k + 1) * step * rest);
    series * (FRAC_2_SQRT_PI / 2.0) / x
}

#[inline]
fn normal_cdf(x: f64) -> f64 {
    let argument = -x * FRAC_1_SQRT_2;
    // In the tail, `erfc` would magnify the rounding of its argument, and the scaled function does not.
    match x < -1.0 {
        true => 0.5 * scaled_erfc(argument) * exp_of_square(x, -0.5),
        false => 0.5 * GpuFloat::erfc(argument),
    }
}

/// Newton's method, on `erf` near the centre and on the logarithm of `erfc` in the tails. Both are concave there, so it
/// converges from one side.
#[inline]
fn inverse_erfc(y: f64) -> f64 {
    const STEPS: usize = 6;
    let tail = if y > 1.0 { 2.0 - y } else { y };
    let size = if tail >= 0.5 {
        (0..STEPS).fold(0.0, |x: f64, _| {
            x - (GpuFloat::erf(x) - (1.0 - tail)) * GpuFloat::exp(x * x) / FRAC_2_SQRT_PI
        })
    } else if tail == 0.0 {
        f64::INFINITY
    } else {
        let target = GpuFloat::ln(tail);
        (0..STEPS).fold(GpuFloat::sqrt(-target), |x, _| {
            let scaled = scaled_erfc(x);
            x + (GpuFloat::ln(scaled) - GpuFloat::mul_add(x, x, target)) * scaled / FRAC_2_SQRT_PI
        })
    };
    if y > 1.0 { -size } else { size }
}
