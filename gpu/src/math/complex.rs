//! The functions of complex floats.
//!
//! Their branch cuts, signed zeros and infinities are those of Annex G of the C standard, which NumPy and the Array API
//! standard follow. `num_complex` has functions of the same names, but they overflow early and lose those cases. The
//! inverse functions use the formulas of Kahan's "Branch Cuts for Complex Elementary Functions".

use core::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use ferrokern_std::{Complex, GpuFloat};

use super::floats::{is_finite, is_infinite, round};
use super::{Analytic, Arithmetic, Direction};
use crate::element::Element;

/// `f32` or `f64`.
trait Part: GpuFloat {
    const MAX: Self;
    const MIN_POSITIVE: Self;
    const EPSILON: Self;
    /// A little under the logarithm of `MAX`.
    const LARGEST_EXPONENT: Self;
}

macro_rules! parts {
    ($($ty:ident $largest_exponent:literal),*) => {$(
        impl Part for $ty {
            const MAX: Self = $ty::MAX;
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;
            const EPSILON: Self = $ty::EPSILON;
            const LARGEST_EXPONENT: Self = $largest_exponent;
        }
    )*};
}

parts!(f32 88.0, f64 709.0);

#[inline(always)]
fn lit<F: Part>(value: f64) -> F {
    F::narrow_f64(value)
}

#[inline(always)]
fn nan<F: Part>() -> F {
    lit(f64::NAN)
}

#[inline(always)]
fn new<F>(re: F, im: F) -> Complex<F> {
    Complex { re, im }
}

/// `-i function(i z)`, which turns a hyperbolic function into its circular twin.
#[inline(always)]
fn rotated<F: Part>(z: Complex<F>, function: impl Fn(Complex<F>) -> Complex<F>) -> Complex<F> {
    let Complex { re, im } = function(new(-z.im, z.re));
    new(im, -re)
}

/// An even power of two, and its root, that brings the parts to where their `hypot` neither overflows nor is subnormal.
#[inline(always)]
fn scale_for<F: Part>(x: F, y: F) -> (F, F) {
    match x.abs().maximum(y.abs()) {
        largest if largest > F::MAX * lit(0.25) => (lit(0.25), lit(0.5)),
        largest if largest < F::MIN_POSITIVE * lit(4.0) => {
            (lit((1u64 << 54) as f64), lit((1 << 27) as f64))
        }
        _ => (lit(1.0), lit(1.0)),
    }
}

/// Smith's method, which scales by the divisor's larger part.
#[inline(never)]
fn divide<F: Part>(a: Complex<F>, b: Complex<F>) -> Complex<F> {
    if b.re == lit(0.0) && b.im == lit(0.0) {
        return new(a.re / b.re.abs(), a.im / b.re.abs());
    }
    // Multiplying both by -i exchanges the divisor's parts.
    let (a, b) =
        if b.re.abs() >= b.im.abs() { (a, b) } else { (new(a.im, -a.re), new(b.im, -b.re)) };
    let ((scale_a, _), (scale_b, _)) = (scale_for(a.re, a.im), scale_for(b.re, b.im));
    let (a, b) = (new(a.re * scale_a, a.im * scale_a), new(b.re * scale_b, b.im * scale_b));
    let ratio = b.im / b.re;
    let (length, back) = (b.im.mul_add(ratio, b.re), scale_b / scale_a);
    new(a.im.mul_add(ratio, a.re) / length * back, (-a.re).mul_add(ratio, a.im) / length * back)
}

#[inline(never)]
fn sign<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    let (scale, _) = scale_for(x, y);
    let length = (x * scale).hypot(y * scale);
    match (is_infinite(x), is_infinite(y)) {
        (true, false) if is_finite(y) => new(lit::<F>(1.0).copysign(x), lit(0.0)),
        (false, true) if is_finite(x) => new(lit(0.0), lit::<F>(1.0).copysign(y)),
        _ if length == lit(0.0) => new(lit(0.0), lit(0.0)),
        _ => new(x * scale / length, y * scale / length),
    }
}

#[inline(never)]
fn sqrt<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    if is_infinite(y) {
        return new(y.abs(), y);
    }
    if x == lit(0.0) && y == lit(0.0) {
        return new(lit(0.0), y);
    }
    let (scale, root) = scale_for(x, y);
    let larger = ((x.abs() * scale + (x * scale).hypot(y * scale)) * lit(0.5)).sqrt() / root;
    let smaller = y.abs() / (larger + larger);
    match x < lit(0.0) {
        true => new(smaller, larger.copysign(y)),
        false => new(larger, smaller.copysign(y)),
    }
}

/// `factor * exp(x) * (cos, sin)`. Each product may be finite where `exp(x)` is not.
#[inline(always)]
fn times_exp<F: Part>(x: F, factor: F, (sin, cos): (F, F)) -> Complex<F> {
    let is_large = x > F::LARGEST_EXPONENT;
    let first = (if is_large { x * lit(0.25) } else { x }).exp();
    let rest = if is_large { first } else { lit(1.0) };
    new(cos * first * factor * rest * rest * rest, sin * first * factor * rest * rest * rest)
}

#[inline(never)]
fn exp<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    if y == lit(0.0) {
        return new(x.exp(), y);
    }
    if is_infinite(x) && !is_finite(y) {
        return if x < lit(0.0) { new(lit(0.0), lit::<F>(0.0).copysign(y)) } else { new(x, nan()) };
    }
    times_exp(x, lit(1.0), y.sin_cos())
}

#[inline(never)]
fn exp_m1<F: Part>(z @ Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    if x.abs() < lit(1.0) {
        let (sin, cos) = (y * lit(0.5)).sin_cos();
        let (versine, grown) = (lit::<F>(2.0) * sin * sin, x.exp_m1());
        let size = grown + lit(1.0);
        // Adding zero turns -0 into 0, as the standard has it.
        return new(grown - versine * size + lit(0.0), size * lit(2.0) * sin * cos);
    }
    let Complex { re, im } = exp(z);
    new(re - lit(1.0), im)
}

#[inline(never)]
fn ln<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    let (scale, _) = scale_for(x, y);
    let length = (x * scale).hypot(y * scale);
    let re = if length > lit(0.7) && length < lit(1.7) {
        // Near the unit circle, the logarithm would magnify the rounding of the length.
        let (larger, smaller) = (x.abs().maximum(y.abs()), x.abs().minimum(y.abs()));
        (larger - lit(1.0)).mul_add(larger + lit(1.0), smaller * smaller).ln_1p() * lit(0.5)
    } else {
        length.ln() - scale.ln()
    };
    new(re, y.atan2(x))
}

#[inline(never)]
fn ln_1p<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    let Complex { re, im } = ln(new(x + lit(1.0), y));
    let is_small = x.abs() < lit(0.5) && y.abs() < lit(0.5);
    new(if is_small { x.mul_add(x + lit(2.0), y * y).ln_1p() * lit(0.5) } else { re }, im)
}

/// `(sinh x cos y, cosh x sin y)` for `sinh`, and otherwise `(cosh x cos y, sinh x sin y)`.
#[inline(never)]
fn hyperbolic<F: Part>(Complex { re: x, im: y }: Complex<F>, is_sinh: bool) -> Complex<F> {
    let choose = |odd: F, even: F| if is_sinh { (odd, even) } else { (even, odd) };
    let (first, second) = choose(x.sinh(), x.cosh());
    let (first_sign, second_sign) = choose(lit::<F>(1.0).copysign(x), lit(1.0));
    if y == lit(0.0) {
        return new(first, y * second_sign);
    }
    if !is_finite(y) && x == lit(0.0) {
        let (re, im) = choose(x, nan());
        return new(re, im);
    }
    if !is_finite(y) {
        return new(if is_infinite(x) { first } else { nan() }, nan());
    }
    let (sin, cos) = y.sin_cos();
    match x.abs() > F::LARGEST_EXPONENT {
        true => times_exp(x.abs(), lit(0.5), (sin * second_sign, cos * first_sign)),
        false => new(first * cos, second * sin),
    }
}

#[inline(never)]
fn tanh<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    let one = lit::<F>(1.0);
    if is_infinite(x) {
        return new(one.copysign(x), lit::<F>(0.0).copysign(y));
    }
    if y == lit(0.0) {
        return new(x.tanh(), y);
    }
    if !is_finite(y) {
        return new(if x == lit(0.0) { x } else { nan() }, nan());
    }
    let (sin, cos) = y.sin_cos();
    if x.abs() > lit(20.0) {
        return new(one.copysign(x), lit::<F>(4.0) * sin * cos * (x.abs() * lit(-2.0)).exp());
    }
    let sinh = x.sinh();
    let length = sinh.mul_add(sinh, cos * cos);
    new(sinh * sinh.mul_add(sinh, one).sqrt() / length, sin * cos / length)
}

/// Whether 1 is lost beside the square of this number.
#[inline(always)]
fn is_large<F: Part>(x: F, y: F) -> bool {
    x.abs() > lit::<F>(1.0) / F::EPSILON || y.abs() > lit::<F>(1.0) / F::EPSILON
}

#[inline(never)]
fn asinh<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    if is_large(x, y) {
        let Complex { re, im } = ln(new(x.abs(), y));
        return new((re + lit(LN_2)).copysign(x), im);
    }
    if x.is_nan() && y == lit(0.0) {
        return new(x, y);
    }
    let (a, b) = (sqrt(new(y + lit(1.0), -x)), sqrt(new(lit::<F>(1.0) - y, x)));
    new((a.re * b.im - b.re * a.im).asinh(), y.atan2(a.re * b.re - a.im * b.im))
}

#[inline(never)]
fn acos<F: Part>(Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    if is_large(x, y) {
        let Complex { re, im } = ln(new(x, y.abs()));
        return new(im, (re + lit(LN_2)).copysign(-y));
    }
    if x == lit(0.0) && y.is_nan() {
        return new(lit(FRAC_PI_2), y);
    }
    let (a, b) = (sqrt(new(lit::<F>(1.0) - x, -y)), sqrt(new(x + lit(1.0), y)));
    new(a.re.atan2(b.re) * lit(2.0), (b.re * a.im - b.im * a.re).asinh())
}

#[inline(never)]
fn atanh<F: Part>(z @ Complex { re: x, im: y }: Complex<F>) -> Complex<F> {
    let (one, size) = (lit::<F>(1.0), x.abs());
    if is_large(x, y) {
        let is_unknown = y.is_nan() || (x.is_nan() && is_finite(y));
        let is_unbounded = is_infinite(x) || is_infinite(y);
        let re = if is_unbounded { lit(0.0) } else { divide(new(one, lit(0.0)), z).re };
        return new(
            re.copysign(x),
            if is_unknown { nan() } else { lit::<F>(FRAC_PI_2).copysign(y) },
        );
    }
    let re = if size == lit(0.0) {
        size
    } else if size == one && y.abs() < F::EPSILON {
        (lit::<F>(LN_2) - y.abs().ln()) * lit(0.5)
    } else {
        (size * lit(4.0) / (one - size).mul_add(one - size, y * y)).ln_1p() * lit(0.25)
    };
    new(re.copysign(x), (y + y).atan2((one - size).mul_add(one + size, -y * y)) * lit(0.5))
}

#[inline(always)]
fn multiply<F: Part>(a: Complex<F>, b: Complex<F>) -> Complex<F> {
    new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
}

#[inline(never)]
fn power<F: Part>(mut base: Complex<F>, exponent: Complex<F>) -> Complex<F> {
    let (zero, one) = (lit::<F>(0.0), new(lit(1.0), lit(0.0)));
    if exponent.re == zero && exponent.im == zero {
        return one;
    }
    if base.re == zero && base.im == zero {
        return if exponent.re > zero { new(zero, zero) } else { new(nan(), nan()) };
    }
    if exponent.im != zero || exponent.re != exponent.re.trunc() || exponent.re.abs() >= lit(100.0)
    {
        return exp(multiply(exponent, ln(base)));
    }
    // As in NumPy, a small integer power is a product, so that the square of i is exactly -1.
    let mut bits = exponent.re.abs().into() as u32;
    while bits & 1 == 0 {
        (base, bits) = (multiply(base, base), bits >> 1);
    }
    let mut product = base;
    while bits > 1 {
        (base, bits) = (multiply(base, base), bits >> 1);
        product = if bits & 1 == 1 { multiply(product, base) } else { product };
    }
    if exponent.re < zero { divide(one, product) } else { product }
}

/// Writes methods of one expression each.
macro_rules! methods {
    ($z:ident: $($name:ident = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            let $z = self;
            $body
        }
    )*};
}

macro_rules! complex {
    ($($part:ident),*) => {$(
        impl Analytic for Complex<$part> {
            #[inline(always)]
            fn has_infinity(self) -> bool {
                is_infinite(self.re) | is_infinite(self.im)
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                divide(self, divisor)
            }

            methods! { z:
                sqrt = sqrt(z);
                exp = exp(z);
                exp_m1 = exp_m1(z);
                ln = ln(z);
                ln_1p = ln_1p(z);
                log2 = ln(z).scale(lit(LOG2_E));
                log10 = ln(z).scale(lit(LOG10_E));
                sin = rotated(z, Analytic::sinh);
                cos = hyperbolic(new(-z.im, z.re), false);
                tan = rotated(z, tanh);
                asin = rotated(z, asinh);
                acos = acos(z);
                atan = rotated(z, atanh);
                sinh = hyperbolic(z, true);
                cosh = hyperbolic(z, false);
                tanh = tanh(z);
                asinh = asinh(z);
                acosh = {
                    let angle = acos(z);
                    new(angle.im.abs(), angle.re.copysign(z.im))
                };
                atanh = atanh(z);
            }
        }

        impl Arithmetic for Complex<$part> {
            #[inline(always)]
            fn rounded(self, direction: Direction) -> Self {
                new(round(self.re, direction), round(self.im, direction))
            }

            #[inline(always)]
            fn power(self, exponent: Self) -> Self {
                power(self, exponent)
            }

            methods! { z:
                sign = sign(z);
                reciprocal = divide(1u8.cast(), z);
                conjugate = z.conj();
            }
        }
    )*};
}

complex!(f32, f64);
