//! Matrix products.

use super::{run, run_into};
use crate::base::Result;
use crate::ops::{Matmul, Precision};
use crate::runtime::Stream;
use crate::typed::access::{Access, Writable};
use crate::typed::array::Array;
use crate::typed::element::Value;

macro_rules! functions {
    ($($(#[doc = $doc:literal])* $name:ident, $into:ident = $precision:ident;)*) => {$(
        $(#[doc = $doc])*
        pub fn $name<T: Value>(
            stream: &Stream,
            a: &Array<T, impl Access>,
            b: &Array<T, impl Access>,
        ) -> Result<Array<T>> {
            run(stream, &Matmul::plan(&a.untyped, &b.untyped, Precision::$precision)?)
        }

        #[doc = concat!("[`", stringify!($name), "`], written to `out`.")]
        pub fn $into<T: Value>(
            stream: &Stream,
            a: &Array<T, impl Access>,
            b: &Array<T, impl Access>,
            out: &mut Array<T, impl Writable>,
        ) -> Result<()> {
            run_into(stream, &Matmul::plan(&a.untyped, &b.untyped, Precision::$precision)?, out)
        }
    )*};
}

functions! {
    /// The matrix product, of vectors, matrices, or stacks of matrices that broadcast.
    ///
    /// On Hopper, `f32` is multiplied on tensor cores wherever that is faster and no less accurate.
    matmul, matmul_into = Fastest;
    /// As [`matmul`], but `f32` is never multiplied on tensor cores.
    matmul_ieee, matmul_ieee_into = Ieee;
}
