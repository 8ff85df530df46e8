//! The types that an array can hold.

use std::fmt::Debug;

use crate::base::DType;
use ferrokern_std::{bf16, f16};

/// `bool`, an integer of 8 to 64 bits, [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
pub trait Element:
    sealed::Sealed + Copy + Debug + Default + PartialEq + Send + Sync + 'static
{
    /// What [`sum`](crate::sum) gives: 64 bits for `bool` and integers, and a float's own type.
    type Sum: Number;
    /// What [`mean`](crate::mean) gives: `f64` for `bool` and integers, and a float's own type.
    type Mean: Float;
}

/// Any [`Element`] but `bool`.
pub trait Number: Element {}

/// The four floating-point [`Element`]s.
pub trait Float: Number + Element<Sum = Self, Mean = Self> {}

pub(super) mod sealed {
    pub trait Sealed {
        /// A trait bound brings this constant into scope, so its name must not clash with a user's.
        const FERROKERN_DTYPE: super::DType;
    }
}

macro_rules! elements {
    ($($ty:ty: $dtype:ident, $sum:ty, $mean:ty $(, $class:ident)*;)*) => {$(
        impl sealed::Sealed for $ty {
            const FERROKERN_DTYPE: DType = DType::$dtype;
        }

        impl Element for $ty {
            type Sum = $sum;
            type Mean = $mean;
        }

        $(impl $class for $ty {})*
    )*};
}

elements! {
    bool: Bool, i64, f64;
    i8: I8, i64, f64, Number;
    i16: I16, i64, f64, Number;
    i32: I32, i64, f64, Number;
    i64: I64, i64, f64, Number;
    u8: U8, u64, f64, Number;
    u16: U16, u64, f64, Number;
    u32: U32, u64, f64, Number;
    u64: U64, u64, f64, Number;
    f16: F16, f16, f16, Number, Float;
    bf16: BF16, bf16, bf16, Number, Float;
    f32: F32, f32, f32, Number, Float;
    f64: F64, f64, f64, Number, Float;
}
