//! The types that the built-in functions compute with.

use std::fmt::Debug;

use ferrokern_std::{Complex, Item, bf16, f8e4m3, f8e5m2, f16};

/// What [`Array::cast`](crate::Array::cast) converts: any [`Value`], [`f8e4m3`] or [`f8e5m2`].
pub trait Cast: sealed::Sealed + Item {}

impl<T: sealed::Sealed + Item> Cast for T {}

impl sealed::Sealed for f8e4m3 {}
impl sealed::Sealed for f8e5m2 {}

/// Any [`Element`], or a [`Complex`] of `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "the built-in functions do not compute with `{Self}`",
    note = "convert an array of 8-bit floats first, as with `cast::<f32>`"
)]
pub trait Value: sealed::Sealed + Item + Debug + Default + PartialEq {
    /// What [`abs`](crate::abs) gives: the type of a complex number's parts, and any other type itself.
    type Real: Element;
    /// What [`sum`](crate::sum) gives: 64 bits for `bool` and integers, and a float's own type.
    type Sum: Arithmetic;
    /// What [`mean`](crate::mean) gives: `f64` for `bool` and integers, and a float's own type.
    type Mean: Inexact;
}

/// `bool`, an integer of 8 to 64 bits, [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "this built-in function does not compute with `{Self}`",
    note = "convert the array first, as with `cast::<f32>`"
)]
pub trait Element: Value<Real = Self> {}

/// Any [`Value`] but `bool`.
pub trait Arithmetic: Value {}

/// Any [`Element`] but `bool`.
pub trait Number: Arithmetic + Element {}

/// `bool` or an integer.
pub trait Bits: Element {}

/// An integer of 8 to 64 bits.
pub trait Integer: Number + Bits {}

/// A real or a complex float.
pub trait Inexact: Arithmetic + Value<Sum = Self, Mean = Self> {}

/// The four floating-point [`Element`]s.
pub trait Float: Number + Inexact {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! classes {
    ($ty:ty [$($class:ident),*]) => {
        $(impl $class for $ty {})*
    };
}

macro_rules! values {
    ($($($ty:ty),*: $real:ty, $sum:ty, $mean:ty => $classes:tt;)*) => {$($(
        impl sealed::Sealed for $ty {}

        impl Value for $ty {
            type Real = $real;
            type Sum = $sum;
            type Mean = $mean;
        }

        classes!($ty $classes);
    )*)*};
}

values! {
    bool: Self, i64, f64 => [Element, Bits];
    i8, i16, i32, i64: Self, i64, f64 => [Element, Arithmetic, Number, Bits, Integer];
    u8, u16, u32, u64: Self, u64, f64 => [Element, Arithmetic, Number, Bits, Integer];
    f16, bf16, f32, f64: Self, Self, Self => [Element, Arithmetic, Number, Inexact, Float];
    Complex<f32>: f32, Self, Self => [Arithmetic, Inexact];
    Complex<f64>: f64, Self, Self => [Arithmetic, Inexact];
}
