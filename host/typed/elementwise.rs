//! Operations on each element.

use super::operand::Operand;
use super::operand::sealed::Private;
use super::{between_replays, run, run_into};
use crate::base::Result;
use crate::ops::Operand::Array as Untyped;
use crate::ops::{self, Planned};
use crate::runtime::Stream;
use crate::typed::access::Writable;
use crate::typed::array::Array;
use crate::typed::element::{Element, Float, Number};

macro_rules! functions {
    ($(
        #[doc = $doc:literal]
        $name:ident, $into:ident<$bound:ident>($($operand:ident),*) = $operation:ident;
    )*) => {$(
        #[doc = $doc]
        pub fn $name<T: $bound>(stream: &Stream, $($operand: impl Operand<T>),*) -> Result<Array<T>> {
            run(stream, &ops::$operation.plan([$(Untyped(&*$operand.to_untyped(Private)?)),*])?)
        }

        #[doc = concat!("[`", stringify!($name), "`], written to `out`, to whose shape it broadcasts.")]
        pub fn $into<T: $bound>(
            stream: &Stream,
            $($operand: impl Operand<T>,)*
            out: &mut Array<T, impl Writable>,
        ) -> Result<()> {
            run_into(stream, &ops::$operation.plan([$(Untyped(&*$operand.to_untyped(Private)?)),*])?, out)
        }
    )*};
}

functions! {
    /// The sum of each pair of elements. Integers wrap, and for `bool` it is "or".
    add, add_into<Element>(a, b) = ADD;
    /// The difference of each pair of elements.
    subtract, subtract_into<Number>(a, b) = SUBTRACT;
    /// The product of each pair of elements. For `bool` it is "and".
    multiply, multiply_into<Element>(a, b) = MULTIPLY;
    /// The quotient of each pair of elements.
    divide, divide_into<Float>(a, b) = DIVIDE;
    /// The larger of each pair of elements, or NaN if either is.
    maximum, maximum_into<Element>(a, b) = MAXIMUM;
    /// The smaller of each pair of elements, or NaN if either is.
    minimum, minimum_into<Element>(a, b) = MINIMUM;
    /// Each element with its sign changed.
    negative, negative_into<Number>(x) = NEGATIVE;
    /// The absolute value of each element.
    abs, abs_into<Number>(x) = ABS;
    /// The square of each element.
    square, square_into<Number>(x) = SQUARE;
    /// The square root of each element.
    sqrt, sqrt_into<Float>(x) = SQRT;
    /// e to the power of each element.
    exp, exp_into<Float>(x) = EXP;
    /// The natural logarithm of each element.
    log, log_into<Float>(x) = LOG;
    /// The hyperbolic tangent of each element.
    tanh, tanh_into<Float>(x) = TANH;
}

macro_rules! in_place {
    ($(#[doc = $doc:literal] $name:ident<$bound:ident> = $operation:ident;)*) => {$(
        #[doc = $doc]
        pub fn $name<T: $bound>(
            stream: &Stream,
            a: &mut Array<T, impl Writable>,
            b: impl Operand<T>,
        ) -> Result<()> {
            let (a, b) = (&a.untyped, b.to_untyped(Private)?);
            between_replays(|| ops::$operation.plan([Untyped(a), Untyped(&b)])?.run(stream, a))
        }
    )*};
}

in_place! {
    /// `a += b`.
    add_assign<Element> = ADD;
    /// `a -= b`.
    subtract_assign<Number> = SUBTRACT;
    /// `a *= b`.
    multiply_assign<Element> = MULTIPLY;
    /// `a /= b`.
    divide_assign<Float> = DIVIDE;
}
