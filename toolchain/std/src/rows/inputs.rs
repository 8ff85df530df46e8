//! The inputs that a row's reductions and `fill` can read.

use core::array::from_fn;

use crate::{Plain, View};

/// A slice, a [`View`] of one axis, or a tuple of up to four of those. Its item is an element, or a
/// tuple of them.
pub trait Inputs: sealed::Inputs {}

impl<I: sealed::Inputs> Inputs for I {}

pub(super) mod sealed {
    pub trait Inputs: Copy {
        type Item: Copy;

        fn has_len(self, len: usize) -> bool;

        /// Whether the elements are contiguous, and each group of `L` from the start is aligned for
        /// a vectorised load.
        fn has_vectors<const L: usize>(self) -> bool;

        /// # Safety
        /// The `L` columns from `column` on must be in bounds. If `is_vector` is set,
        /// `has_vectors::<L>` must be true and `column` must be a multiple of `L`.
        unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [Self::Item; L];
    }
}

impl<T: Plain> sealed::Inputs for View<'_, T, 1> {
    type Item = T;

    #[inline(always)]
    fn has_len(self, len: usize) -> bool {
        self.len() == len
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self) -> bool {
        View::has_vectors::<L>(&self)
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [T; L] {
        // SAFETY: the caller guarantees that the columns are in bounds. With `is_vector`, the view
        // is contiguous and aligned, and `column` starts a vector.
        unsafe { self.load_unchecked([column], is_vector) }
    }
}

impl<T: Plain> sealed::Inputs for &[T] {
    type Item = T;

    #[inline(always)]
    fn has_len(self, len: usize) -> bool {
        self.len() == len
    }

    #[inline(always)]
    fn has_vectors<const L: usize>(self) -> bool {
        View::new(self, [self.len()]).has_vectors::<L>()
    }

    #[inline(always)]
    unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [T; L] {
        // SAFETY: the view has the slice's elements. The caller guarantees that the columns are in
        // bounds and, with `is_vector`, that `column` starts an aligned vector.
        unsafe { View::new(self, [self.len()]).load_unchecked([column], is_vector) }
    }
}

macro_rules! tuples {
    ($($($name:ident $field:tt),*;)*) => {$(
        impl<$($name: Inputs),*> sealed::Inputs for ($($name,)*) {
            type Item = ($($name::Item,)*);

            #[inline(always)]
            fn has_len(self, len: usize) -> bool {
                $(self.$field.has_len(len))&*
            }

            #[inline(always)]
            fn has_vectors<const L: usize>(self) -> bool {
                $(self.$field.has_vectors::<L>())&*
            }

            #[inline(always)]
            unsafe fn load<const L: usize>(self, column: usize, is_vector: bool) -> [Self::Item; L] {
                // SAFETY: a tuple's `has_len` and `has_vectors` hold only if they hold for each
                // field, so the caller's bounds and alignment apply to every field.
                let vectors = unsafe { ($(self.$field.load::<L>(column, is_vector),)*) };
                from_fn(|i| ($(vectors.$field[i],)*))
            }
        }
    )*};
}

tuples! {
    A 0, B 1;
    A 0, B 1, C 2;
    A 0, B 1, C 2, D 3;
}
