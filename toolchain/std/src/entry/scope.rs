//! Keeps a safe kernel from claiming that its parameters outlive the launch.

use core::marker::PhantomData;

use crate::hopper::tma::{BoxShape, InputMap, OutputMap};
use crate::tile::{Operands, Products, Sums};
use crate::{Constant, Groups, Output, PerRow, Rows, Scatter, Tiles, View};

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
    ($([$($generics:tt)*] $long:ty => $short:ty;)*) => {$(
        impl<'long, $($generics)*> Scope<$long> {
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
    [T: ?Sized] &'long T => &'launch T;
    [T] Constant<'long, T> => Constant<'launch, T>;
    [T, const N: usize] View<'long, T, N> => View<'launch, T, N>;
    [T] Option<&'long [T]> => Option<&'launch [T]>;
    [T, const N: usize] Option<View<'long, T, N>> => Option<View<'launch, T, N>>;
    [T, const N: usize] Output<'long, T, N> => Output<'launch, T, N>;
    [T, const N: usize, S] Tiles<'long, T, N, S> => Tiles<'launch, T, N, S>;
    [T, const N: usize, S] Operands<'long, T, N, S> => Operands<'launch, T, N, S>;
    [T, const N: usize, S] Products<'long, T, N, S> => Products<'launch, T, N, S>;
    [T, const N: usize, S] Sums<'long, T, N, S> => Sums<'launch, T, N, S>;
    [T] Rows<'long, T> => Rows<'launch, T>;
    [T] PerRow<'long, T> => PerRow<'launch, T>;
    [T, const LANES: usize] Groups<'long, T, LANES> => Groups<'launch, T, LANES>;
    [T, const N: usize] Scatter<'long, T, N> => Scatter<'launch, T, N>;
    [T, const N: usize, B: BoxShape<N>] InputMap<'long, T, N, B> => InputMap<'launch, T, N, B>;
    [T, const N: usize, B: BoxShape<N>]
        Option<InputMap<'long, T, N, B>> => Option<InputMap<'launch, T, N, B>>;
    [T, const N: usize, B: BoxShape<N>] OutputMap<'long, T, N, B> => OutputMap<'launch, T, N, B>;
    [T, const N: usize, B: BoxShape<N>]
        Option<OutputMap<'long, T, N, B>> => Option<OutputMap<'launch, T, N, B>>;
}
