//! The types that the built-in functions compute with.

use std::fmt::Debug;

use ferrokern_std::{Item, bf16, f16};

/// `bool`, an integer of 8 to 64 bits, [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
pub trait Element: sealed::Sealed + Item + Debug + Default + PartialEq {
    /// What [`sum`](crate::sum) gives: 64 bits for `bool` and integers, and a float's own type.
    type Sum: Number;
    /// What [`mean`](crate::mean) gives: `f64` for `bool` and integers, and a float's own type.
    type Mean: Float;
}

/// Any [`Element`] but `bool`.
pub trait Number: Element {}

/// The four floating-point [`Element`]s.
pub trait Float: Number + Element<Sum = Self, Mean = Self> {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($ty:ty: $sum:ty, $mean:ty $(, $class:ident)*;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Element for $ty {
            type Sum = $sum;
            type Mean = $mean;
        }

        $(impl $class for $ty {})*
    )*};
}

elements! {
    bool: i64, f64;
    i8: i64, f64, Number;
    i16: i64, f64, Number;
    i32: i64, f64, Number;
    i64: i64, f64, Number;
    u8: u64, f64, Number;
    u16: u64, f64, Number;
    u32: u64, f64, Number;
    u64: u64, f64, Number;
    f16: f16, f16, Number, Float;
    bf16: bf16, bf16, Number, Float;
    f32: f32, f32, Number, Float;
    f64: f64, f64, Number, Float;
}
