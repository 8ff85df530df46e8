//! Arithmetic on the items of matrices.

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::Matrix;
use super::fragments::Place;

/// The right side of an operator on a [`Matrix`] of `R` by `C`: a number, or a matrix or a reference to
/// one that has the same shape or broadcasts to it.
pub trait Broadcast<T, const R: usize, const C: usize>: Items<T, R, C> {}

impl<T, const R: usize, const C: usize, B: Items<T, R, C>> Broadcast<T, R, C> for B {}

pub trait Items<T, const R: usize, const C: usize> {
    /// The result may be called only by a consumer, with its own places of that shape.
    fn items(&self) -> impl Fn(Place) -> T;
}

impl<T: Copy, const R: usize, const C: usize> Items<T, R, C> for T {
    #[inline(always)]
    fn items(&self) -> impl Fn(Place) -> T {
        |_| *self
    }
}

macro_rules! matrices {
    ($($ty:ty),*) => {$(
        impl<T: Copy, const R: usize, const C: usize, const ROWS: usize, const COLUMNS: usize>
            Items<T, R, C> for $ty
        {
            #[inline(always)]
            #[track_caller]
            fn items(&self) -> impl Fn(Place) -> T {
                let items = self.broadcast::<R, C>();
                // SAFETY: only this module can make a `Place`, and it passes a consumer's, of that shape.
                move |place| unsafe { items.get(place) }
            }
        }
    )*};
}

matrices!(Matrix<T, ROWS, COLUMNS>, &Matrix<T, ROWS, COLUMNS>);

impl<T: Copy + Neg<Output = T>, const R: usize, const C: usize> Neg for Matrix<T, R, C> {
    type Output = Self;

    #[inline(always)]
    #[track_caller]
    fn neg(self) -> Self {
        self.map(T::neg)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $assigning:ident $assign:ident),*) => {$(
        impl<T, const R: usize, const C: usize, B> $name<B> for &Matrix<T, R, C>
        where
            T: Copy + $name<Output = T>,
            B: Broadcast<T, R, C>,
        {
            type Output = Matrix<T, R, C>;

            #[inline(always)]
            #[track_caller]
            fn $method(self, right: B) -> Self::Output {
                let (left, right) = (Items::<T, R, C>::items(self), right.items());
                Matrix::from_closure(|place| left(place).$method(right(place)))
            }
        }

        impl<T, const R: usize, const C: usize, B> $name<B> for Matrix<T, R, C>
        where
            T: Copy + $name<Output = T>,
            B: Broadcast<T, R, C>,
        {
            type Output = Self;

            #[inline(always)]
            #[track_caller]
            fn $method(self, right: B) -> Self {
                (&self).$method(right)
            }
        }

        impl<T, const R: usize, const C: usize, B> $assigning<B> for Matrix<T, R, C>
        where
            T: Copy + $name<Output = T>,
            B: Broadcast<T, R, C>,
        {
            #[inline(always)]
            #[track_caller]
            fn $assign(&mut self, right: B) {
                *self = (&*self).$method(right);
            }
        }
    )*};
}

operators!(
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign
);
