//! Operations on each element.

use super::operand::Operand;
use super::operand::sealed::Private;
use super::{between_replays, run, run_into};
use crate::base::Result;
use crate::ops::Operand::Array as Untyped;
use crate::ops::{Planned, functions};
use crate::runtime::Stream;
use crate::typed::access::Writable;
use crate::typed::array::Array;
use crate::typed::element::{Arithmetic, Bits, Element, Float, Inexact, Integer, Number, Value};

/// Defines one function and its `_into` form, with the bound on `T` that stands for the row's dtypes.
macro_rules! function {
    ($dtypes:ident $docs:tt $name:ident, $into:ident $operands:tt -> real) => {
        function!($dtypes $docs $name, $into $operands -> T::Real);
    };
    (all $($row:tt)*) => { function!(@Value $($row)*); };
    (ordered $($row:tt)*) => { function!(@Element $($row)*); };
    (numbers $($row:tt)*) => { function!(@Arithmetic $($row)*); };
    (reals $($row:tt)*) => { function!(@Number $($row)*); };
    (bits $($row:tt)*) => { function!(@Bits $($row)*); };
    (integers $($row:tt)*) => { function!(@Integer $($row)*); };
    (inexact $($row:tt)*) => { function!(@Inexact $($row)*); };
    (floats $($row:tt)*) => { function!(@Float $($row)*); };
    (@$bound:ident [$($doc:literal)+] $name:ident, $into:ident($($operand:ident),*) -> $output:ty) => {
        $(#[doc = $doc])+
        pub fn $name<T: $bound>(
            stream: &Stream,
            $($operand: impl Operand<T>),*
        ) -> Result<Array<$output>> {
            run(stream, &functions::$name.plan([$(Untyped(&*$operand.to_untyped(Private)?)),*])?)
        }

        #[doc = concat!("[`", stringify!($name), "`], written to `out`, to whose shape it broadcasts.")]
        pub fn $into<T: $bound>(
            stream: &Stream,
            $($operand: impl Operand<T>,)*
            out: &mut Array<$output, impl Writable>,
        ) -> Result<()> {
            run_into(stream, &functions::$name.plan([$(Untyped(&*$operand.to_untyped(Private)?)),*])?, out)
        }
    };
}

macro_rules! functions {
    ($($_family:ident: $_kernels:tt -> $output:ident {$(
        $(#[doc = $doc:literal])+
        $name:ident, $into:ident $operands:tt: $dtypes:ident, $_rule:ident = $_body:expr;
    )*})*) => {
        $($(function!($dtypes [$($doc)+] $name, $into $operands -> $output);)*)*
    };
}

ferrokern_gpu::elementwise_table!(functions);

/// Each element of `a` where the `condition` is true, and otherwise that of `b`. It is NumPy's `where`.
pub fn select<T: Value>(
    stream: &Stream,
    condition: impl Operand<bool>,
    a: impl Operand<T>,
    b: impl Operand<T>,
) -> Result<Array<T>> {
    let operands = [condition.to_untyped(Private)?, a.to_untyped(Private)?, b.to_untyped(Private)?];
    run(stream, &functions::r#where.plan(operands.each_ref().map(|operand| Untyped(operand)))?)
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
            between_replays(|| functions::$operation.plan([Untyped(a), Untyped(&b)])?.run(stream, a))
        }
    )*};
}

in_place! {
    /// `a += b`.
    add_assign<Value> = add;
    /// `a -= b`.
    subtract_assign<Arithmetic> = subtract;
    /// `a *= b`.
    multiply_assign<Value> = multiply;
    /// `a /= b`.
    divide_assign<Inexact> = divide;
}
