//! Keeps a safe kernel from claiming that its parameters outlive the launch.

use core::marker::PhantomData;

use crate::{Constant, Output};

/// Shortens the lifetime in a parameter of type `T` to that of a local. As with `Take`, an inherent
/// `limit` comes before the trait's.
pub struct Scope<T>(PhantomData<T>);

pub trait Unscoped<T> {
    #[inline(always)]
    fn limit(value: T, _: &()) -> T {
        value
    }
}

impl<T> Unscoped<T> for Scope<T> {}

macro_rules! scoped {
    ($($long:ty => $short:ty $(where T: ?$unsized:ident)?;)*) => {$(
        impl<'long, T $(: ?$unsized)?> Scope<$long> {
            #[inline(always)]
            pub fn limit<'launch>(value: $long, _: &'launch ()) -> $short
            where
                'long: 'launch,
            {
                value
            }
        }
    )*};
}

scoped! {
    &'long T => &'launch T where T: ?Sized;
    Constant<'long, T> => Constant<'launch, T>;
    Output<'long, T> => Output<'launch, T>;
}
