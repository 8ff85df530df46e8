//! The types that the built-in functions compute with.

use std::fmt::Debug;

use ferrokern_std::{Item, bf16, f8e4m3, f8e5m2, f16};

/// What [`Array::cast`](crate::Array::cast) converts: any [`Element`], [`f8e4m3`] or [`f8e5m2`].
pub trait Cast: sealed::Sealed + Item {}

impl<T: sealed::Sealed + Item> Cast for T {}

impl sealed::Sealed for f8e4m3 {}
impl sealed::Sealed for f8e5m2 {}

/// `bool`, an integer of 8 to 64 bits, [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "the built-in functions do not compute with `{Self}`",
    note = "convert an array of 8-bit floats first, as with `cast::<f32>`"
)]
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
