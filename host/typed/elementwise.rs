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
use crate::typed::element::{Element, Float, Number};

/// Defines one function and its `_into` form, with the bound on `T` that stands for the row's dtypes.
macro_rules! function {
    (all $($row:tt)*) => { function!(@Element $($row)*); };
    (numbers $($row:tt)*) => { function!(@Number $($row)*); };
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
    add_assign<Element> = add;
    /// `a -= b`.
    subtract_assign<Number> = subtract;
    /// `a *= b`.
    multiply_assign<Element> = multiply;
    /// `a /= b`.
    divide_assign<Float> = divide;
}
