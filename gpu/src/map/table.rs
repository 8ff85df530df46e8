//! The table of built-in elementwise functions.

/// Passes the table of elementwise functions to the macro `$then`.
///
/// The kernels, the CPU loops, the host's plans, and the Rust and Python functions are all expanded
/// from it. A [family](crate::map::Family) has a kernel for each of its dtypes and each of its engines:
///
/// ```text
/// Name: [its dtypes; the number of operands; its engines] -> the result's type { rows }
/// ```
///
/// The engines are `every` or `flat`. The result's type is `T`, for the dtype that is computed in, `real` for that of
/// its absolute value, or `bool`. A row adds no kernel:
///
/// ```text
/// /// The documentation, for Rust and for Python.
/// name, name_into(parameters): its dtypes, its promotion rule = the expression;
/// ```
///
/// The dtypes are one of the sets of `with_types!`. The expression must compile for all dtypes of the
/// family, and sees the names that `functions.rs` imports. The rule is one of the host's `Rule`s.
#[macro_export]
macro_rules! elementwise_table {
    ($then:ident) => {
        $then! {
            Binary: [all; 2; every] -> T {
                /// The sum of each pair of elements. Integers wrap, and for `bool` it is "or".
                add, add_into(a, b): all, Same = a.plus(b);
                /// The difference of each pair of elements.
                subtract, subtract_into(a, b): numbers, Same = a.minus(b);
                /// The product of each pair of elements. For `bool` it is "and".
                multiply, multiply_into(a, b): all, Same = a.times(b);
                /// The larger of each pair of elements, or NaN if either is.
                maximum, maximum_into(a, b): all, Same = larger(a, b);
                /// The smaller of each pair of elements, or NaN if either is.
                minimum, minimum_into(a, b): all, Same = smaller(a, b);
            }
            Division: [inexact; 2; every] -> T {
                /// The quotient of each pair of elements. In Python, integers give float64.
                divide, divide_into(a, b): inexact, Quotient = Analytic::over(a, b);
            }
            Flooring: [reals; 2; flat] -> T {
                /// Each quotient, rounded down. An integer over zero gives zero.
                floor_divide, floor_divide_into(a, b): reals, Numeric = a.floor_quotient(b);
                /// What `floor_divide` leaves. It has the sign of `b`, as with Python's `%`.
                remainder, remainder_into(a, b): reals, Numeric = a.floor_remainder(b);
            }
            Power: [numbers; 2; flat] -> T {
                /// `a` to the power of `b`. Integers wrap, and a negative power of one is truncated towards zero.
                pow, pow_into(a, b): numbers, Numeric = a.power(b);
            }
            Unary: [all; 1; every] -> T {
                /// Each element with its sign changed.
                negative, negative_into(x): numbers, Same = x.negated();
                /// The square of each element.
                square, square_into(x): numbers, Numeric = x.times(x);
            }
            Magnitude: [all; 1; every] -> real {
                /// The absolute value of each element.
                abs, abs_into(x): all, Same = x.magnitude();
            }
            Rounding: [numbers; 1; flat] -> T {
                /// Each element, rounded up to an integer.
                ceil, ceil_into(x): reals, Numeric = x.rounded(Direction::Up);
                /// Each element, rounded down to an integer.
                floor, floor_into(x): reals, Numeric = x.rounded(Direction::Down);
                /// Each element, rounded towards zero to an integer.
                trunc, trunc_into(x): reals, Numeric = x.rounded(Direction::TowardsZero);
                /// Each element, rounded to the nearest integer, and to the even one in a tie.
                round, round_into(x): numbers, Numeric = x.rounded(Direction::Nearest);
                /// Each element over its absolute value, or zero for zero.
                sign, sign_into(x): numbers, Same = x.sign();
                /// The complex conjugate of each element. A real number stays as it is.
                conj, conj_into(x): numbers, Numeric = x.conjugate();
                /// One over each element. For an integer that is truncated towards zero.
                reciprocal, reciprocal_into(x): numbers, Numeric = x.reciprocal();
            }
            Clamping: [ordered; 3; flat] -> T {
                /// Each element, but at least `min` and then at most `max`. It is NaN if any of the three is.
                clip, clip_into(x, min, max): ordered, Same = smaller(larger(x, min), max);
            }
            Math: [inexact; 1; every] -> T {
                /// The square root of each element.
                sqrt, sqrt_into(x): inexact, Float = Analytic::sqrt(x);
                /// e to the power of each element.
                exp, exp_into(x): inexact, Float = Analytic::exp(x);
                /// The natural logarithm of each element.
                log, log_into(x): inexact, Float = Analytic::ln(x);
                /// The hyperbolic tangent of each element.
                tanh, tanh_into(x): inexact, Float = Analytic::tanh(x);
            }
            Logarithms: [inexact; 1; flat] -> T {
                /// `exp(x) - 1`, which is accurate near zero too.
                expm1, expm1_into(x): inexact, Float = Analytic::exp_m1(x);
                /// `log(1 + x)`, which is accurate near zero too.
                log1p, log1p_into(x): inexact, Float = Analytic::ln_1p(x);
                /// The logarithm of each element to base 2.
                log2, log2_into(x): inexact, Float = Analytic::log2(x);
                /// The logarithm of each element to base 10.
                log10, log10_into(x): inexact, Float = Analytic::log10(x);
            }
            Circular: [inexact; 1; flat] -> T {
                /// The sine of each element, which is in radians.
                sin, sin_into(x): inexact, Float = Analytic::sin(x);
                /// The cosine of each element, which is in radians.
                cos, cos_into(x): inexact, Float = Analytic::cos(x);
                /// The tangent of each element, which is in radians.
                tan, tan_into(x): inexact, Float = Analytic::tan(x);
            }
            Arcs: [inexact; 1; flat] -> T {
                /// The arcsine of each element, in radians.
                asin, asin_into(x): inexact, Float = Analytic::asin(x);
                /// The arccosine of each element, in radians.
                acos, acos_into(x): inexact, Float = Analytic::acos(x);
                /// The arctangent of each element, in radians.
                atan, atan_into(x): inexact, Float = Analytic::atan(x);
            }
            Hyperbolic: [inexact; 1; flat] -> T {
                /// The hyperbolic sine of each element.
                sinh, sinh_into(x): inexact, Float = Analytic::sinh(x);
                /// The hyperbolic cosine of each element.
                cosh, cosh_into(x): inexact, Float = Analytic::cosh(x);
            }
            Areas: [inexact; 1; flat] -> T {
                /// The inverse hyperbolic sine of each element.
                asinh, asinh_into(x): inexact, Float = Analytic::asinh(x);
                /// The inverse hyperbolic cosine of each element.
                acosh, acosh_into(x): inexact, Float = Analytic::acosh(x);
                /// The inverse hyperbolic tangent of each element.
                atanh, atanh_into(x): inexact, Float = Analytic::atanh(x);
            }
            Pairs: [floats; 2; flat] -> T {
                /// The angle of each point `(b, a)`, in radians from -π to π.
                atan2, atan2_into(a, b): floats, Float = widened(a, b, GpuFloat::atan2);
                /// The length of each vector `(a, b)`, which does not overflow on the way.
                hypot, hypot_into(a, b): floats, Float = widened(a, b, GpuFloat::hypot);
                /// `log(exp(a) + exp(b))`, which does not overflow on the way.
                logaddexp, logaddexp_into(a, b): floats, Float = widened(a, b, log_add_exp);
                /// Each element of `a`, with the sign of `b`.
                copysign, copysign_into(a, b): floats, Float = with_sign_of(a, b);
                /// The next float after each element of `a`, in the direction of `b`.
                nextafter, nextafter_into(a, b): floats, Float = next_towards(a, b);
            }
            Bitwise: [bits; 2; flat] -> T {
                /// The bits that are set in both elements of each pair.
                bitwise_and, bitwise_and_into(a, b): bits, Same = a.bitwise(b, BitAnd::bitand);
                /// The bits that are set in either element of each pair.
                bitwise_or, bitwise_or_into(a, b): bits, Same = a.bitwise(b, BitOr::bitor);
                /// The bits that are set in exactly one element of each pair.
                bitwise_xor, bitwise_xor_into(a, b): bits, Same = a.bitwise(b, BitXor::bitxor);
                /// `a << b`. A negative `b`, or one of the dtype's width or more, shifts all bits out.
                bitwise_left_shift, bitwise_left_shift_into(a, b): integers, Numeric = a.shifted_left(b);
                /// `a >> b`, which keeps the sign. A negative `b`, or one of the dtype's width or more, shifts all bits out.
                bitwise_right_shift, bitwise_right_shift_into(a, b): integers, Numeric = a.shifted_right(b);
            }
            Inversion: [bits; 1; flat] -> T {
                /// Each element with all of its bits flipped. For `bool` it is "not".
                bitwise_invert, bitwise_invert_into(x): bits, Same = x.bitwise(x, |bits, _| !bits);
            }
            Comparison: [all; 2; every] -> bool {
                /// Whether `a == b`, for each pair of elements. NaN equals nothing.
                equal, equal_into(a, b): all, Exact = a.equals(b);
                /// Whether `a != b`, for each pair of elements. NaN differs from everything.
                not_equal, not_equal_into(a, b): all, Exact = !a.equals(b);
                /// Whether `a < b`, for each pair of elements. It is false if either is NaN.
                less, less_into(a, b): all, Exact = a.is_below(b);
                /// Whether `a <= b`, for each pair of elements. It is false if either is NaN.
                less_equal, less_equal_into(a, b): all, Exact = a.is_at_most(b);
                /// Whether `a > b`, for each pair of elements. It is false if either is NaN.
                greater, greater_into(a, b): all, Exact = b.is_below(a);
                /// Whether `a >= b`, for each pair of elements. It is false if either is NaN.
                greater_equal, greater_equal_into(a, b): all, Exact = b.is_at_most(a);
            }
            Logic: [all; 2; flat] -> bool {
                /// Whether both elements of each pair are true, which is anything but zero.
                logical_and, logical_and_into(a, b): all, Truth = a.is_true() & b.is_true();
                /// Whether either element of each pair is true, which is anything but zero.
                logical_or, logical_or_into(a, b): all, Truth = a.is_true() | b.is_true();
                /// Whether exactly one element of each pair is true, which is anything but zero.
                logical_xor, logical_xor_into(a, b): all, Truth = a.is_true() ^ b.is_true();
            }
            Negation: [all; 1; flat] -> bool {
                /// Whether each element is zero, or false.
                logical_not, logical_not_into(x): all, Truth = !x.is_true();
            }
            Classification: [inexact; 1; every] -> bool {
                /// Whether each element is NaN, or has a part that is.
                isnan, isnan_into(x): inexact, Float = !x.equals(x);
                /// Whether each element is infinite, or has a part that is.
                isinf, isinf_into(x): inexact, Float = x.has_infinity();
                /// Whether each element is neither infinite nor NaN.
                isfinite, isfinite_into(x): inexact, Float = x.equals(x) & !x.has_infinity();
                /// Whether the sign bit of each element is set, as it is for -0.0.
                signbit, signbit_into(x): floats, Float = has_sign_bit(x);
            }
        }
    };
}
