//! The table of built-in elementwise functions.

/// Passes the table of elementwise functions to the macro `$then`.
///
/// The kernels, the CPU loops, the host's plans, and the Rust and Python functions are all expanded
/// from it. A [family](crate::map::Family) has a kernel for each of its dtypes and each engine:
///
/// ```text
/// Name: [its dtypes; the number of operands] -> the result's type { rows }
/// ```
///
/// The result's type is `T`, for the dtype that is computed in, or `bool`. A row adds no kernel:
///
/// ```text
/// /// The documentation, for Rust and for Python.
/// name, name_into(parameters): its dtypes, its promotion rule = the expression;
/// ```
///
/// The dtypes are `all`, `numbers` or `floats`. The expression must compile for all dtypes of the
/// family, and sees the names that `functions.rs` imports. The rule is one of the host's `Rule`s.
#[macro_export]
macro_rules! elementwise_table {
    ($then:ident) => {
        $then! {
            Binary: [all; 2] -> T {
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
            Division: [floats; 2] -> T {
                /// The quotient of each pair of elements. In Python, integers give float64.
                divide, divide_into(a, b): floats, Quotient = in_accumulator(a, b, Div::div);
            }
            Unary: [all; 1] -> T {
                /// Each element with its sign changed.
                negative, negative_into(x): numbers, Same = x.negated();
                /// The absolute value of each element.
                abs, abs_into(x): all, Same = x.magnitude();
                /// The square of each element.
                square, square_into(x): numbers, Numeric = x.times(x);
            }
            Math: [floats; 1] -> T {
                /// The square root of each element.
                sqrt, sqrt_into(x): floats, Float = widened(x, GpuFloat::sqrt);
                /// e to the power of each element.
                exp, exp_into(x): floats, Float = widened(x, GpuFloat::exp);
                /// The natural logarithm of each element.
                log, log_into(x): floats, Float = widened(x, GpuFloat::quick_ln);
                /// The hyperbolic tangent of each element.
                tanh, tanh_into(x): floats, Float = widened(x, GpuFloat::tanh);
            }
            Comparison: [all; 2] -> bool {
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
            Classification: [floats; 1] -> bool {
                /// Whether each element is NaN.
                isnan, isnan_into(x): floats, Float = x.widen().is_nan();
            }
        }
    };
}
